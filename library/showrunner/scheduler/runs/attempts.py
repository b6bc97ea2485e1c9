"""Ending an attempt, and deciding what becomes of its run."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from django.db.models import QuerySet

from showrunner.core import backoff, clock, db, durations
from showrunner.scheduler.logs import bounded
from showrunner.scheduler.models import Cause, Job, Run, Source, State
from showrunner.scheduler.runs import endings, policy, transitions
from showrunner.scheduler.runs.transitions import Ending

LONGEST_BACKOFF = timedelta(hours=1)
# For this long from a run's start, an outage uses up no retry and does not double the wait.
PATIENCE = timedelta(minutes=10)
# Restarts that a run gets whatever its retries. The death of the one process that ran it is
# likely the task's doing; that of a whole worker is likely not.
RESTARTS = {Cause.CRASHED: 1, Cause.LOST: 5}

# A run's id and an attempt's number.
Key = tuple[int, int]


@dataclass
class Outcome:
    """How an attempt ended. No cause means success."""

    cause: str = ""
    error: str = ""
    traceback: str = ""
    result: Any = None
    final: bool = False
    # Whether the task says that this error means that something it needs is away.
    outage: bool = False
    # The earliest that the next attempt may start: seconds from now, or an instant.
    not_before: float | datetime = 0
    # What `self.retry` asked for, as columns of the run: its arguments and its queue.
    retry: dict[str, Any] = field(default_factory=dict)
    idle: bool = False
    # Whether Celery has called the hooks of the task's class.
    reported: bool = False
    # None keeps what has been saved so far.
    log: str | None = None
    touched: list[tuple[str, str]] = field(default_factory=list)
    # More columns of the attempt, from `RunContext.reported`.
    columns: dict[str, Any] = field(default_factory=dict)
    # When the task began and ended, by `time.monotonic`. A batch is claimed before and saved after.
    span: tuple[float, float] | None = None


@db.atomic()
def finish_all(outcomes: Mapping[Key, Outcome]) -> set[int]:
    """End these attempts, and give the runs that they still owned. The rest change nothing."""
    decided = _after_failures({key: each for key, each in outcomes.items() if each.cause})
    now = time.monotonic()
    records = {
        id: _record(attempt, outcome, now) | decided.get(id, {})
        for (id, attempt), outcome in outcomes.items()
        if id in decided or not outcome.cause
    }
    finished = transitions.finish(records)
    heard = {state for state in endings.FINAL if endings.is_wanted(state)}
    endings.announce(
        [
            id
            for id, followed in finished.items()
            if (state := records[id]["state"]) != State.WAITING
            if followed or (state in heard and "idle" not in records[id])
        ]
    )
    return set(finished)


def finish(id: int, attempt: int, outcome: Outcome) -> bool:
    """False if the attempt no longer owns its run, and so changed nothing."""
    return bool(finish_all({(id, attempt): outcome}))


@db.atomic()
def finish_one_of(runs: QuerySet[Run], outcome: Outcome) -> bool:
    """End the attempt of a running run that `runs` selects, on behalf of its silent worker."""
    running = runs.filter(state=State.RUNNING).select_for_update(no_key=True)
    return any(
        finish(id, attempt, outcome) for id, attempt in running.values_list("pk", "attempt")[:1]
    )


def _record(attempt: int, outcome: Outcome, now: float) -> dict[str, Any]:
    """An attempt's account, as if it left its run succeeded. What is empty is left out."""
    record = {"attempt": attempt, "state": "succeeded", "reported": outcome.reported}
    record |= {"result": outcome.result, "log": outcome.log, "touched": outcome.touched}
    record |= outcome.columns
    if outcome.span:
        record["began"], record["ended"] = (round(now - at, 6) for at in outcome.span)
    if outcome.cause:
        texts = {"error": bounded(outcome.error), "traceback": bounded(outcome.traceback)}
        return record | texts | {"outcome": outcome.cause}
    return record | {"idle": True} if outcome.idle else record


def _after_failures(outcomes: Mapping[Key, Outcome]) -> dict[int, dict[str, Any]]:
    """What becomes of each run that a failed attempt still owns."""
    if not outcomes:
        return {}
    running = Run.objects.filter(pk__in=[id for id, _ in outcomes], state=State.RUNNING)
    runs = list(running.order_by("pk").select_for_update(no_key=True))
    jobs, now = Job.objects.in_bulk({run.job_id for run in runs}), clock.now()
    return {
        run.pk: _after_failure(run, jobs.get(run.job_id), outcome, now)
        for run in runs
        if (outcome := outcomes.get((run.pk, run.attempt)))
    }


def _after_failure(run: Run, job: Job | None, outcome: Outcome, now: datetime) -> dict[str, Any]:
    """Count the failure against the run, and set the time of its next attempt if it has one."""
    if run.stopping:
        return Ending(State.CANCELLED, run.cause, run.reason)._asdict()
    run.reason = bounded(outcome.error[:500])
    job = policy.of_retries(run, job)
    delay = _delay(run, job, outcome, now) if job else None
    state = _final_state(outcome.cause) if delay is None else State.WAITING
    changes = Ending(state, outcome.cause, run.reason)._asdict()
    changes |= {"failures": run.failures, "deaths": run.deaths}
    if delay is not None:
        changes["due_at"] = _next_time(outcome, delay, now)
        if outcome.retry:
            Run.objects.filter(pk=run.pk).update(**outcome.retry, task_retries=run.task_retries + 1)
    return changes


def _delay(run: Run, job: Job, outcome: Outcome, now: datetime) -> timedelta | None:
    """The backoff before the next attempt, or None if there is to be none."""
    # An outside scheduler is told of the failure, and retrying is its business.
    if outcome.final or run.source == Source.OUTSIDE:
        return None
    if outcome.cause == Cause.POSTPONED:
        return timedelta(0)
    if outcome.cause in RESTARTS:
        attempt = run.attempts.filter(number=run.attempt).first()
        # A batch's death may be any of its runs' doing. Each goes alone next, and is judged then.
        run.deaths += not (attempt and attempt.batch and run.attempt == 1)
        if attempt and attempt.at_most_once:
            run.reason += " Under at-most-once delivery it is not repeated."
            return None
        restarts = max(job.retries, RESTARTS[Cause(outcome.cause)])
        return timedelta(0) if run.deaths <= restarts else None
    first: timedelta = job.retry_delay
    if outcome.outage and job.retries and now - (run.started_at or now) < PATIENCE:
        return first
    run.failures += 1
    if run.failures > job.retries:
        return None
    return backoff.delay(run.failures, first, max(LONGEST_BACKOFF, first))


def _next_time(outcome: Outcome, delay: timedelta, now: datetime) -> datetime:
    asked = outcome.not_before
    if not isinstance(asked, datetime):
        asked = now + timedelta(seconds=min(asked, durations.LONGEST.total_seconds()))
    return max(asked, now + delay)


def _final_state(cause: str) -> State:
    if cause in (Cause.SHADOW, Cause.EXPIRED):
        return State.SKIPPED
    return State.CANCELLED if cause == Cause.CANCELLED else State.FAILED
