"""Running tasks as a worker does, and what a worker knows of them."""

from collections.abc import Callable
from functools import cache
from typing import Any

from billiard.einfo import ExceptionInfo
from billiard.process import current_process
from celery import VERSION, Task, signals, states
from celery.app.task import Context
from celery.app.trace import TraceInfo, build_tracer, task_has_custom, trace_ok_t
from celery.exceptions import Ignore
from celery.worker import state, strategy
from celery.worker.request import Request

from showrunner.scheduler.celery_compat.sending import has_usual_options

Tracer = Callable[[str, Any, Any, dict[str, Any]], Any]


def wrap_tracers(wrap: Callable[[Any, Tracer], Tracer]) -> None:
    """A worker builds a tracer for each task, whatever its class, and stores it as `__trace__`."""

    class Wrapped:
        def __get__(self, task: Any, owner: type | None = None) -> Any:
            return task and task.__dict__.get("_run_tracer")

        def __set__(self, task: Any, tracer: Tracer | None) -> None:
            task._run_tracer = tracer and wrap(task, tracer)

    Task.__trace__ = Wrapped()


def trace(task: Any, args: Any, kwargs: Any, request: dict[str, Any]) -> Any:
    """Run a task in this process as a worker would."""
    task.__trace__ = build_tracer(task.name, task, app=task.app)
    return task.__trace__(request["id"], args, kwargs, request)


def eager_tracer(task: Any) -> Tracer:
    """One that calls the task's hooks and sends its signals, and stores no result."""
    tracer: Tracer = build_tracer(task.name, task, app=task.app, eager=True)
    return tracer


def needs_own_message(task: Any) -> bool:
    """Whether a worker's main process does something for each of this task's messages."""
    plain = task.Strategy == Task.Strategy and task.Request == Task.Request
    limits = {"time_limit": task.time_limit, "soft_time_limit": task.soft_time_limit}
    return bool(task.rate_limit) or not plain or not has_usual_options(task.app, limits)


def counts_messages(worker: Any) -> bool:
    """Whether a worker, or a receiver of its signals, takes each message for one task."""
    return bool(worker.max_tasks_per_child or signals.task_received.receivers)


def is_result_watched(task: Any) -> bool:
    """Whether a project's code runs after the result is stored, and so might look for it."""
    receivers = signals.task_postrun._live_receivers(task)  # type: ignore[attr-defined]
    return bool(
        signals.task_success.receivers
        or any(not str(getattr(each, "__module__", "")).startswith("celery.") for each in receivers)
        or any(task_has_custom(task, hook) for hook in ("on_success", "after_return"))
    )


def usual_strategy(task: Any, app: Any, consumer: Any) -> Callable[..., Any]:
    """The function to which a worker's main process gives each message for a task."""
    return strategy.default(task, app, consumer)


def sends_task_events(consumer: Any) -> bool:
    """Flower can switch them on in a running worker."""
    events = consumer.event_dispatcher
    return bool(events and events.enabled and (not events.groups or "task" in events.groups))


def publish_task_events(dispatcher: Any, events: list[dict[str, Any]]) -> None:
    """In one message, as a worker's main process does."""
    dispatcher._publish(events, dispatcher.producer, "task.multi")


def ignored() -> Any:
    """A tracer's result for which Celery acknowledges the message and records nothing."""
    return unrecorded(Ignore(), states.IGNORED)


def unrecorded(error: Exception, state: str = states.FAILURE) -> Any:
    """A tracer's result that tells the worker's main process of `error`, and nobody else."""
    try:
        raise error
    except Exception:
        return trace_ok_t(ExceptionInfo(internal=True), TraceInfo(state, error), 0.0, None)


def failed(task: Any, args: Any, kwargs: Any, request: dict[str, Any], error: Exception) -> Any:
    """A tracer's result for a failure, once the task's hooks and the backend have been told."""
    try:
        raise error
    except Exception:
        info, context = TraceInfo(states.FAILURE, error), Context(request, args=args, kwargs=kwargs)
        return trace_ok_t(info.handle_error_state(task, context), info, 0.0, None)


@cache
def show_request_on_failure() -> None:
    """Before 5.7, `task.request` is empty when the main process signals that a child has died."""
    if VERSION[:2] >= (5, 7):
        return
    report = Request.on_failure

    def report_in_context(request: Any, *args: Any, **kwargs: Any) -> Any:
        request.task.request_stack.push(request._context)
        try:
            return report(request, *args, **kwargs)
        finally:
            request.task.request_stack.pop()

    Request.on_failure = report_in_context  # type: ignore[method-assign,assignment]


def child_index() -> int | None:
    """This process's place in its prefork pool, which no other living child has."""
    return getattr(current_process(), "index", None)


def concurrency(worker: Any) -> int:
    """The most tasks that a starting worker will run at once."""
    if "solo" in str(worker.pool_cls):
        return 1
    scaling = worker.options.get("autoscale")
    most = scaling.split(",")[0] if isinstance(scaling, str) else scaling and scaling[0]
    return int(most or worker.concurrency)


def is_revoked(task_id: str) -> bool:
    return task_id in state.revoked


def has_revoked() -> bool:
    return bool(state.revoked)


def is_stopping_at_once() -> bool:
    return state.should_terminate is not None and state.should_terminate is not False
