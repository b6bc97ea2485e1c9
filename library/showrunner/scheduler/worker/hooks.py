"""What a worker's main process learns before, or instead of, the process that runs a task."""

import gc
import logging
import random
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from typing import Any

from celery import bootsteps, signals
from celery.exceptions import TimeLimitExceeded, WorkerLostError
from django.db import Error, close_old_connections
from django.db.models import QuerySet

from showrunner.core import clock
from showrunner.core.polling import PollingThread
from showrunner.scheduler import celery_compat, routing, runs
from showrunner.scheduler.conf import setting
from showrunner.scheduler.models import Attempt, Cause, Process, Run, State
from showrunner.scheduler.monitoring import presence
from showrunner.scheduler.runs import attempts, endings, transitions
from showrunner.scheduler.runs.attempts import Outcome
from showrunner.scheduler.runs.messages import BATCH_HEADER, HEADER
from showrunner.scheduler.worker import receiving, wrapping
from showrunner.scheduler.worker.board import Board
from showrunner.scheduler.worker.bookkeeping import bookkeeping
from showrunner.scheduler.worker.event_loop import event_loop
from showrunner.scheduler.worker.running import registry
from showrunner.scheduler.worker.supervisor import supervisor

logger = logging.getLogger("scheduler.worker.hooks")

REVOKED = "Cancelled: it was revoked through Celery."
# Between offers of a run whose task no worker knows: half of its wait so far, within these.
SOONEST, LATEST = timedelta(seconds=1), timedelta(seconds=5)


def connect() -> None:
    celery_compat.show_request_on_failure()
    signals.worker_init.connect(_on_start)


class Presence(bootsteps.StartStopStep):
    """Reports the worker's queues, for as long as it is connected to the broker."""

    requires = ("celery.worker.consumer.tasks:Tasks",)
    thread: PollingThread | None = None

    def __init__(self, parent: Any, **options: Any) -> None:
        super().__init__(parent, **options)
        celery_compat.harden(parent, _on_undecodable)

    def start(self, parent: Any) -> None:
        name = presence.own_name(parent.hostname)

        def report() -> float:
            queues = [queue.name for queue in parent.task_consumer.queues]
            terms = receiving.terms(parent.controller)
            batching = terms._asdict() if terms else None
            abilities = {"tasks": parent.app.tasks, "batching": batching}
            presence.report(name, Process.Kind.WORKER, queues, registry.concurrency, **abilities)
            # A revoke sends no signal without `terminate`, nor for a run of a batch.
            if celery_compat.has_revoked():
                ours = Run.objects.filter(pk__in=supervisor.run_ids(), stopping=False)
                for task_id in map(str, ours.values_list("task_id", flat=True)):
                    if celery_compat.is_revoked(task_id):
                        runs.cancel(_held(task_id), reason=REVOKED)
            return presence.EVERY_SECONDS

        wrapping.capture_logs()
        supervisor.start()
        self.thread = PollingThread("Reporting", report)
        self.thread.start()

    def stop(self, parent: Any) -> None:
        if self.thread:
            self.thread.stop()
            self.thread.join(1)
            self.thread = None
            with suppress(Error):
                close_old_connections()
                presence.leave(presence.own_name(parent.hostname))

    shutdown = stop


def _on_start(sender: Any, **_: Any) -> None:
    wrapping.wrap_tasks()
    registry.concurrency = celery_compat.concurrency(sender)
    registry.board = Board(registry.concurrency)
    sender.app.steps["consumer"].add(Presence)
    signals.worker_process_init.connect(_on_child_start)
    signals.worker_shutdown.connect(_on_stop)
    signals.task_failure.connect(_on_failure)
    signals.task_revoked.connect(_on_revoked)
    signals.task_unknown.connect(_on_unknown)
    signals.task_rejected.connect(_on_rejected)
    gc.freeze()  # Or a task now and then would wait while the collector walks all of Django.


def _on_child_start(**_: Any) -> None:
    wrapping.capture_logs()


def _on_stop(**_: Any) -> None:
    if not celery_compat.is_stopping_at_once():
        event_loop.drain()


def _on_failure(sender: Any, task_id: str, exception: BaseException, **_: Any) -> None:
    """A pool's child died under the task. No need to wait for its lease to run out."""
    if isinstance(exception, WorkerLostError):
        outcome = Outcome(Cause.CRASHED, f"Its process died. {exception}")
    elif isinstance(exception, TimeLimitExceeded):
        outcome = Outcome(Cause.TIMEOUT, "It reached the task's time limit.")
    else:
        return
    if receipt := sender.request.get(receiving.RECEIPT):
        ids = [id for id, _ in sender.request.get(BATCH_HEADER)]
        _record(lambda: _end_batch(ids, receipt["token"], f"Its batch's process died. {exception}"))
    elif (header := sender.request.get(HEADER)) and tuple(header) not in supervisor.killed:
        # By now the run may be in its next attempt, which has the same task id.
        _record(lambda: attempts.finish_one_of(_held(task_id).filter(attempt=header[1]), outcome))


def _end_batch(ids: list[int], token: int, why: str) -> None:
    begun = Attempt.objects.filter(run__in=ids, batch=token, finished_at=None)
    keys = set(begun.values_list("run", "number")) - supervisor.killed.keys()
    attempts.finish_all({key: Outcome(Cause.CRASHED, why) for key in keys})


def _on_revoked(request: Any, **_: Any) -> None:
    # A worker that is told to stop at once also terminates its tasks, and that cancels nothing.
    if request.get(HEADER) and celery_compat.is_revoked(request.id):
        _record(lambda: runs.cancel(_held(request.id), reason=REVOKED))
        _record(
            lambda: attempts.finish_one_of(_held(request.id), Outcome(Cause.CANCELLED, REVOKED))
        )


def _on_unknown(sender: Any, message: Any, name: str, **_: Any) -> None:
    """During a deploy another worker may know the task, or soon will. So the run waits."""
    reason = f"Unknown task: {name} is not registered on the worker {sender.hostname}."
    if (renamed := routing.current_name(name)) != name:
        reason = f"Its task is now called {renamed}."

    def put_off(unclaimed: QuerySet[Run]) -> None:
        now = clock.now()
        since = unclaimed.values_list("unknown_since", flat=True).first() or now
        if (now - since).total_seconds() >= setting("SCHEDULER_UNKNOWN_TASK_SECONDS"):
            endings.end(unclaimed, State.FAILED, Cause.ERROR, reason)
            return
        # At an even pace it would meet the same worker each time, since they poll by the second.
        again = now + min(max((now - since) / 2, SOONEST), LATEST) + SOONEST * random.random()
        transitions.defer(unclaimed, again, unknown_since=since, cause=Cause.UNKNOWN, reason=reason)

    _record(lambda: put_off(_unclaimed(message)))


def _on_rejected(message: Any, exc: Exception | None, **_: Any) -> None:
    if exc:
        _on_undecodable(message, exc)


def _on_undecodable(message: Any, error: Exception) -> None:
    reason = f"A worker could not read its message: {type(error).__name__}: {error}"
    _record(lambda: endings.end(_unclaimed(message), State.FAILED, Cause.ERROR, reason))


def _unclaimed(message: Any) -> QuerySet[Run]:
    match message.headers:
        case {"id": str(task_id), "showrunner_run": [int(id), int(attempt)]}:
            return _held(task_id).filter(pk=id, attempt=attempt - 1, state=State.QUEUED)
        case {"showrunner_runs": list(pairs)}:
            return Run.objects.filter(pk__in=[id for id, _ in pairs], state=State.QUEUED)
    return Run.objects.none()


def _held(task_id: str) -> QuerySet[Run]:
    return Run.objects.filter(lease_until__isnull=False, task_id=task_id)


def _record(change: Callable[[], object]) -> None:
    """This holds up the worker's event loop, so it waits little. Beat makes up for a failure."""
    try:
        bookkeeping.do(change, seconds=1)
    except Exception as error:
        logger.warning("What became of a message was not recorded: %r", error)
