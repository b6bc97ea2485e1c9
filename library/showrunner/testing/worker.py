"""Executing a run with a worker's own code, on the test's connection and in the test's thread."""

import os
from collections.abc import Callable
from typing import Any
from unittest import mock

from django.test import TestCase
from kombu.utils.json import loads
from psycopg.pq import TransactionStatus

from showrunner.core import db
from showrunner.core.errors import Refused
from showrunner.scheduler import celery_compat
from showrunner.scheduler.models import Run
from showrunner.scheduler.routing import find_task
from showrunner.scheduler.runs import endings, messages, transitions
from showrunner.scheduler.worker import claims, execution, wrapping
from showrunner.scheduler.worker.board import Post
from showrunner.scheduler.worker.bookkeeping import bookkeeping
from showrunner.scheduler.worker.running import Running


def on_this_connection() -> Any:
    """A context in which a worker keeps its records where the test can see them."""

    def do(work: Callable[[], Any], seconds: float | None = None) -> Any:
        return work()

    return mock.patch.object(bookkeeping, "do", do)


def execute(id: int) -> tuple[Any, BaseException | None]:
    """Make one attempt at a waiting run. Gives what its task returned, or else what it raised."""
    [run] = messages.read([id])
    if run.task is None:
        endings.end(Run.objects.filter(pk=id), *endings.JOB_REMOVED)
        return None, None
    if (task := find_task(run.task)) is None:
        raise Refused(f"The task {run.task} is not registered in this process.")
    args, kwargs = loads(run.args or "[]"), loads(run.kwargs or "{}")
    request = loads(run.headers or "{}") | {
        "id": run.task_id,
        "task": task.name,
        "retries": run.task_retries,
        "hostname": "test",
        "periodic_task_name": run.job_name,
        "delivery_info": {},
        messages.HEADER: [id, run.attempt + 1],
    }
    call = execution.Call(task, celery_compat.eager_tracer(task), args, kwargs, request)
    transitions.enqueue([id])
    claim = claims.claim([call.invitation], call.node)[id]
    running = Running(Post(os.getpid(), id, claim.run.attempt, 0, 0), lambda post: None)
    running.begin(claim.run, claim.timeout)
    with (
        TestCase.captureOnCommitCallbacks(using=db.alias(), execute=True),
        mock.patch.object(task, "retry", wrapping.storing_retry(task)),
        db.atomic(),
    ):
        ended = execution.attempt(call, claim, running)
        # What a task wrote before it failed stays, as on a worker, unless a statement failed.
        if db.connection().connection.info.transaction_status == TransactionStatus.INERROR:
            db.set_rollback(True)
    ended.outcome.span = None  # No time has passed.
    claims.finish(claim.run, ended.outcome)
    if ended.traced.info is None:
        return ended.traced.retval, None
    return None, ended.traced.info.retval if ended.outcome.cause else None
