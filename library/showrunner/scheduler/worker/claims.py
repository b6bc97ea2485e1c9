"""Claiming a run and giving it back. A message is only an invitation: the claim decides."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from django.db.models import F
from django.db.models.functions import Now

from showrunner.core import db
from showrunner.scheduler.context import RunContext
from showrunner.scheduler.models import Cause, Gate, Run
from showrunner.scheduler.models.runs import idempotency_key
from showrunner.scheduler.monitoring import presence
from showrunner.scheduler.runs import attempts, transitions
from showrunner.scheduler.runs.attempts import Outcome
from showrunner.scheduler.runs.transitions import Invitation
from showrunner.scheduler.worker.bookkeeping import bookkeeping

# An outcome is worth waiting out a database restart for: without it the run is done again.
FINISH_SECONDS = 300

# An owner's run waits for one of its owner's others to end, unless they are all older than this.
QUICK_SECONDS = 1.0
# Why a run is given back.
CROWDED = {
    "until": Now() + timedelta(seconds=QUICK_SECONDS),
    "cause": Cause.POSTPONED,
    "reason": "Its owner's runs hold their share of the workers.",
}
UNTOUCHED: dict[str, Any] = {"until": F("due_at"), "gate": Gate.QUEUE}
UNBATCHED = UNTOUCHED | {
    "cause": Cause.UNBATCHED,
    "reason": "Its batch did not begin it, so it is sent again by itself.",
}


@dataclass
class Claim:
    run: RunContext
    timeout: timedelta | None
    shadow: bool
    stopping: bool
    expired: bool


def claim(
    invitations: Sequence[Invitation], node: str, batch: int | None = None, awaited: bool = False
) -> dict[int, Claim]:
    """By run. One is missing if its message is a duplicate or is stale, or if it was cancelled."""
    by: dict[str, Any] = {"worker": presence.own_name(node), "batch": batch, "awaited": awaited}

    def claim_all(invited: dict[int, Invitation]) -> dict[int, Any]:
        return {row.id: row for row in transitions.claim(invited.values(), **by)}

    by_run = {each.id: each for each in invitations}
    rows = bookkeeping.together(("claim", *by.values()), claim_all, by_run)
    return {id: _claim(row) for id, row in rows.items()}


def give_back(
    invitations: Sequence[Invitation],
    why: Mapping[str, Any],
    batch: int | None = None,
    seconds: float | None = None,
) -> None:
    """Return runs whose tasks have not begun, whether or not `batch` has claimed them."""
    if not (ids := [each.id for each in invitations]):
        return
    ours = Run.objects.filter(pk__in=ids, task_id__in=[each.task_id for each in invitations])

    @db.atomic()
    def undo() -> None:
        if batch:
            transitions.unclaim(ids, batch)
        transitions.defer(ours, **why)

    bookkeeping.do(undo, seconds)


def finish_all(ended: Sequence[tuple[RunContext, Outcome]]) -> set[int]:
    """Gives the runs that these attempts still owned. The other attempts changed nothing."""
    for run, outcome in ended:
        outcome.idle, outcome.log, outcome.touched = run.idle, str(run.log), run.touched
        outcome.columns = run.reported()
    by_run = {run.id: (run.attempt, outcome) for run, outcome in ended}
    return set(bookkeeping.together("finish", _finish, by_run, FINISH_SECONDS))


def finish(run: RunContext, outcome: Outcome) -> bool:
    return bool(finish_all([(run, outcome)]))


def _finish(by_run: dict[int, tuple[int, Outcome]]) -> dict[int, None]:
    outcomes = {(id, attempt): outcome for id, (attempt, outcome) in by_run.items()}
    return dict.fromkeys(attempts.finish_all(outcomes))


def _claim(row: Any) -> Claim:
    key = idempotency_key(row.job_name, row.key)
    event = row.event and json.loads(row.event)
    run = RunContext(
        row.id, row.job_name, row.slot, row.attempt, key, event, row.depth, row.owner, row.manual
    )
    run.origins = row.origins and json.loads(row.origins)
    return Claim(run, row.timeout, row.shadow, row.stopping, bool(row.expired))
