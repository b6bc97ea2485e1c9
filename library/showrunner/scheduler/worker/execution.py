"""One claimed attempt, from start to outcome, around the tracer with which Celery runs a task."""

import logging
import os
import time
import traceback
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from celery.exceptions import Retry, TaskRevokedError
from django.db import connections

from showrunner.core.errors import Refused
from showrunner.outbox.writing import events
from showrunner.scheduler import celery_compat, context, tracing
from showrunner.scheduler.celery_compat import Tracer
from showrunner.scheduler.errors import Interrupted
from showrunner.scheduler.jobs import listeners
from showrunner.scheduler.models import Cause
from showrunner.scheduler.runs import endings
from showrunner.scheduler.runs.attempts import Outcome
from showrunner.scheduler.runs.messages import HEADER, OWNER_HEADER
from showrunner.scheduler.runs.transitions import Invitation
from showrunner.scheduler.worker import claims, outcomes, results, task_events
from showrunner.scheduler.worker.claims import Claim
from showrunner.scheduler.worker.running import Running, registry, verdict

logger = logging.getLogger("scheduler.worker.execution")

LOST = "Attempt %s of run %s ended after losing its lease."

# The attempt of this thread, and what `self.retry` has asked for during it.
current: ContextVar[tuple[Running, list[Retry]] | None] = ContextVar("attempt", default=None)


@dataclass(eq=False)
class Call:
    """A task's tracer and what it is to be given."""

    task: Any
    tracer: Tracer
    args: Any
    kwargs: Any
    request: dict[str, Any]
    # Whether it may be claimed before its turn. If its process dies, it can simply be run again.
    repeatable: bool = False
    # Whether its task events are ours to send, since Celery's main process does not know of it.
    announced: bool = False

    def __post_init__(self) -> None:
        id, attempt = self.request[HEADER]
        self.invitation = Invitation(id, attempt, self.request["id"], bool(self.task.acks_late))
        self.owner: str = self.request.get(OWNER_HEADER) or ""
        self.node: str = self.request.get("hostname") or ""


class Ended(NamedTuple):
    """An attempt whose outcome has yet to be recorded."""

    running: Running
    outcome: Outcome
    traced: Any
    result: results.Row | None = None


def attempt(call: Call, claim: Claim, running: Running) -> Ended:
    task, args, kwargs, request = call.task, call.args, call.kwargs, call.request
    if outcome := _instead(claim, task, args, kwargs):
        return Ended(running, outcome, celery_compat.ignored())
    if claim.run.event:
        kwargs = listeners.arguments_from(claim.run.event, task, args) | kwargs
    trace = partial(call.tracer, request["id"], args, kwargs, request)
    fail = partial(celery_compat.failed, task, args, kwargs, request)
    with results.holding(task, request["id"]) as held, tracing.within(claim.run, request):
        traced, outcome = _trace(running, trace, fail)
    outcome.outage = outcome.cause == Cause.ERROR and outcomes.is_outage(task, traced)
    failed = outcome.cause not in ("", Cause.POSTPONED)
    tracing.end(claim.run, outcome.cause or "succeeded", outcome.error if failed else None)
    outcome.span = running.post.claimed_at, time.monotonic()
    if call.announced:
        task_events.ended(request, traced, outcome.span[1] - outcome.span[0])
    return Ended(running, outcome, traced, held.row)


def record(ended: Sequence[Ended]) -> None:
    """Save these attempts' results and outcomes, and stop supervising them."""
    try:
        if ended:
            results.save([each.result for each in ended if each.result])
            owned = claims.finish_all([(each.running.run, each.outcome) for each in ended])
            for run in (each.running.run for each in ended if each.running.run.id not in owned):
                logger.warning(LOST, run.attempt, run.id)
    finally:
        registry.discard(*(each.running for each in ended))
        task_events.flush()


def _instead(claim: Claim, task: Any, args: Any, kwargs: Any) -> Outcome | None:
    """The outcome of a run whose task is not to be called."""
    if claim.stopping:
        return Outcome(Cause.CANCELLED, "It was cancelled before it began.")
    if claim.expired:
        return Outcome(Cause.EXPIRED, endings.EXPIRED.reason, final=True)
    if claim.shadow:
        # A task may define `rehearse` to say, with no effect, whether it could run here.
        try:
            report = task.rehearse(*args, **kwargs) if hasattr(task, "rehearse") else ""
        except Exception as error:
            report = outcomes.describe(error)
        return Outcome(Cause.SHADOW, f"In shadow, so not executed. {report}".strip(), final=True)
    return None


def _trace(
    running: Running, call: Callable[[], Any], fail: Callable[[Exception], Any]
) -> tuple[Any, Outcome]:
    asked: list[Retry] = []
    token = current.set((running, asked))
    with context.inside(running.run), events.caused_at(running.run.depth):
        try:
            traced = _call(running, call)
        except Interrupted:
            running.leave_task()  # Again, in case that is where the interruption landed.
            outcome = verdict(running.cause or Cause.CANCELLED, running.post)
            outcome.traceback = traceback.format_exc()
            connections.close_all()  # One may be half-way through a query.
            if outcome.cause == Cause.LOST:
                return celery_compat.ignored(), outcome  # Its result is a later attempt's to give.
            kind = TimeoutError if outcome.cause == Cause.TIMEOUT else TaskRevokedError
            outcome.reported = True
            return fail(kind(outcome.error)), outcome
        except BaseException as error:
            # Such as SystemExit, after which Celery replaces the process.
            outcome = Outcome(Cause.CRASHED, outcomes.describe(error), traceback.format_exc())
            tracing.end(running.run, outcome.cause, outcome.error)
            claims.finish(running.run, outcome)
            raise
        finally:
            current.reset(token)
    try:
        outcome = outcomes.of_trace(traced, asked[-1] if asked else None)
    except (TypeError, ValueError, Refused) as error:
        outcome = Outcome(Cause.ERROR, f"Its retry cannot be stored: {error}", final=True)
    if running.cause and outcome.cause:  # A task may turn the interruption into an error.
        outcome = verdict(running.cause, running.post)
    outcome.reported = outcome.cause != Cause.POSTPONED
    return traced, outcome


def _call(running: Running, call: Callable[[], Any]) -> Any:
    """A process that the task forks ends here, and leaves the run and the pool to its parent."""
    status = 1
    try:
        running.enter_task()
        traced = call()
        status = int(traced.info is not None)
        return traced
    except SystemExit as exit:
        status = exit.code if isinstance(exit.code, int) else int(exit.code is not None)
        raise
    finally:
        if running.is_forked():
            os._exit(status)
        running.leave_task()
