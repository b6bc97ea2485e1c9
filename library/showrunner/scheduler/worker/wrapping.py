"""Making any Celery task a job, with no change to it.

Wrapping a task's tracer puts the claim before all that Celery does, so a duplicate message fires no
signal, calls no hook and overwrites no result. No supported hook of Celery's can stop a task.
"""

import logging
from functools import cache
from typing import Any

from celery import current_app, current_task
from celery.exceptions import BackendError
from django.db import Error, close_old_connections
from redis import RedisError

from showrunner.core.connections import persistently
from showrunner.scheduler import celery_compat
from showrunner.scheduler.celery_compat import Tracer
from showrunner.scheduler.conf import lease
from showrunner.scheduler.context import current_run
from showrunner.scheduler.runs.messages import HEADER
from showrunner.scheduler.worker import execution, receiving
from showrunner.scheduler.worker.batches import Batch
from showrunner.scheduler.worker.execution import Call
from showrunner.scheduler.worker.result_limit import limited

logger = logging.getLogger("scheduler.worker.wrapping")


class AttemptLog(logging.Handler):
    """Copies what a task logs or prints to its attempt."""

    def emit(self, record: logging.LogRecord) -> None:
        if (run := current_run()) and record.name != "celery.app.trace":
            try:
                run.log.write(self.format(record) + "\n")
            except Exception:
                self.handleError(record)

    def handle(self, record: logging.LogRecord) -> bool:
        self.emit(record)  # Without the handler's lock, since each attempt's log has its own.
        return True


@cache
def wrap_tasks() -> None:
    celery_compat.wrap_tracers(_claiming)
    backend = type(current_app.backend)
    backend.store_result = _forgiving(limited(backend.store_result))  # type: ignore[method-assign]


def capture_logs() -> None:
    for source in logging.getLogger(), logging.getLogger("celery.task"):
        reaches_root = source.parent and source.propagate
        if not reaches_root and not any(isinstance(each, AttemptLog) for each in source.handlers):
            handler = AttemptLog()
            handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
            source.addHandler(handler)


def _claiming(task: Any, tracer: Tracer) -> Tracer:
    def trace(id: str, args: Any, kwargs: Any, request: Any = None) -> Any:
        try:
            if request and receiving.RECEIPT in request:
                traced = receiving.run(task.app, args, request)
            elif request and HEADER in request:
                traced = Batch([Call(task, tracer, args, kwargs, request)]).run()
            else:
                close_old_connections()  # So that a kept one is checked before it is used again.
                traced = tracer(id, args, kwargs, request)
            if not (traced.info and isinstance(traced.info.retval, MemoryError)):
                return traced
        except MemoryError:
            pass
        except Error:  # A thread pool would say nothing of it.
            logger.exception("Message %s failed outside its task.", id)
            raise
        # Celery's main process would take the task's MemoryError for its own, and exit.
        return celery_compat.unrecorded(RuntimeError("The task ran out of memory."))

    trace.unclaimed = tracer  # type: ignore[attr-defined]
    task.retry = storing_retry(task)
    return trace


def _forgiving(store: Any) -> Any:
    """When a result cannot be stored, Celery fails the task or, outside one, ends the worker."""

    def store_result(*args: Any, **kwargs: Any) -> Any:
        if (attempt := execution.current.get()) and attempt[0].is_forked():
            return None
        if current_task and not current_run():
            return store(*args, **kwargs)
        seconds = lease().total_seconds() if current_run() else 1
        try:
            return persistently(lambda: store(*args, **kwargs), seconds)
        except (Error, UnicodeError, BackendError, RedisError) as error:
            logger.warning("A result was not stored: %r", error)

    return store_result


def storing_retry(task: Any) -> Any:
    def retry(*args: Any, **kwargs: Any) -> Any:
        request = task.request
        if request.called_directly or request.is_eager or not request.get(HEADER):
            return type(task).retry(task, *args, **kwargs)
        # Celery publishes nothing for an eager request, and hands back what it would have sent.
        request.is_eager = True
        try:
            asked = type(task).retry(task, *args, **kwargs)
        finally:
            request.is_eager = False
        if attempt := execution.current.get():
            attempt[1].append(asked)
        return asked

    return retry
