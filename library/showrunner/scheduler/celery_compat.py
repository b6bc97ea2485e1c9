"""Every use of what Celery, kombu and billiard do not promise to keep, for Celery 5.5 to 5.7.

`tests/scheduler/test_celery_compat.py` fails if any of it moves.
"""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache, wraps
from queue import Empty
from typing import Any, NamedTuple

import redis
from billiard.einfo import ExceptionInfo
from billiard.process import current_process
from celery import VERSION, Task, beat, current_app, signals, states
from celery.app.routes import MapRoute
from celery.app.task import Context
from celery.app.trace import TraceInfo, build_tracer, task_has_custom, trace_ok_t
from celery.concurrency.asynpool import AsynPool
from celery.exceptions import Ignore
from celery.worker import state, strategy
from celery.worker.request import Request
from kombu.exceptions import OperationalError
from kombu.transport import virtual
from kombu.transport.redis import Channel

logger = logging.getLogger("scheduler.worker.reconnection")

Tracer = Callable[[str, Any, Any, dict[str, Any]], Any]

# Options of `apply_async` that say how a message travels.
TRANSPORT = ("queue", "exchange", "routing_key", "serializer", "compression", "delivery_mode")
# What stock beat adds to each message, in the versions that do.
BEAT_HEADERS = (
    {"celery_beat_task": True}
    if "celery_beat_task" in beat.Scheduler.apply_async.__code__.co_consts
    else {}
)
CONNECTION_ERRORS = (ConnectionError, TimeoutError, OperationalError, redis.RedisError)
PAGE = 1000

# Sending


class Message(NamedTuple):
    name: str
    headers: dict[str, Any]
    properties: dict[str, Any]
    body: Any
    sent_event: dict[str, Any] | None
    options: dict[str, Any]


_catching: ContextVar[tuple[str, list[Message]] | None] = ContextVar("catching", default=None)


def task_options(task: Any) -> dict[str, Any]:
    return {name: value for name, value in task._get_exec_options().items() if value is not None}


def router() -> Any:
    return current_app.amqp.router


def routes_by_name_alone(router: Any) -> bool:
    return all(isinstance(route, MapRoute) for route in router.routes)


def batch(producer: Any, size: int) -> AbstractContextManager[Any]:
    """Before kombu 5.7, each message takes a round trip."""
    return producer.batch(size) if hasattr(producer, "batch") else nullcontext()


def publish(app: Any, producer: Any, message: Message, *, declare: bool) -> None:
    options = message.options | {"priority": message.options.get("priority") or 0}
    declared: list[Any] | None = None if declare else []
    app.amqp.send_task_message(
        producer, message.name, message[1:5], retry=False, declare=declared, **options
    )


def is_sending_hooked(app: Any, task: Any) -> bool:
    """Whether anything that stock beat calls to send this task has been overridden or wrapped."""
    methods = [beat.Scheduler.apply_entry, beat.Scheduler.apply_async, app.send_task]
    methods += [task.apply_async] if task else []
    # `functools.wraps` copies a function's module, but not the globals in which it runs.
    homes = (getattr(method, "__globals__", {}).get("__name__", "") for method in methods)
    return not all(home.startswith("celery.") for home in homes)


def is_publishing_watched(app: Any) -> bool:
    """Whether something expects to hear of each task's message, and may add headers to it."""
    heard = signals.before_task_publish, signals.after_task_publish, signals.task_sent
    return bool(app.conf.task_send_sent_event or any(each.receivers for each in heard))


def has_usual_options(app: Any, options: dict[str, Any]) -> bool:
    """Whether a batch's own message gives what these options of `apply_async` ask for."""
    limits = options.get("time_limit"), options.get("soft_time_limit")
    return limits in ((None, None), _time_limits(app)) and not options.get("shadow")


@cache
def _time_limits(app: Any) -> tuple[Any, Any]:
    return app.conf.task_time_limit, app.conf.task_soft_time_limit


@contextmanager
def catching(app: Any, task: str) -> Iterator[list[Message]]:
    """Catch, and do not publish, the first message for `task` that this thread sends."""
    _let_catch(app.amqp)
    caught: list[Message] = []
    token = _catching.set((task, caught))
    try:
        yield caught
    finally:
        _catching.reset(token)


@cache
def _let_catch(amqp: Any) -> None:
    send = amqp.send_task_message

    def catch_or_send(producer: Any, name: str, message: Any, **options: Any) -> Any:
        wanted, caught = _catching.get() or ("", [])
        if name != wanted or caught:
            return send(producer, name, message, **options)
        headers, properties, body, event = message
        kept = {each: options[each] for each in (*TRANSPORT, "priority") if options.get(each)}
        kept = {each: getattr(value, "name", value) for each, value in kept.items()}
        headers = headers | (options.get("headers") or {})
        return caught.append(Message(name, headers, properties, list(body), event, kept))

    amqp.send_task_message = catch_or_send


def queue_length(connection: Any, queue: str) -> int:
    if isinstance(connection.default_channel, Channel):
        return int(connection.default_channel._size(queue))
    with connection.channel() as channel:  # AMQP closes one that asks for a missing queue.
        return int(channel.queue_declare(queue, passive=True).message_count)


def peek(connection: Any, queue: str, most: int) -> Iterator[bytes] | None:
    """The raw messages in a queue. None if there are over `most`, or the broker is not Redis."""
    channel = connection.default_channel
    if not isinstance(channel, Channel) or queue_length(connection, queue) > most:
        return None
    return _pages(channel, queue)


def _pages(channel: Any, queue: str) -> Iterator[bytes]:
    client = redis.Redis(connection_pool=channel.pool)  # kombu's own prefixes only some commands.
    for priority in channel.priority_steps:
        key, start = channel.global_keyprefix + channel._q_for_pri(queue, priority), 0
        # Messages come in at the start, so one may be read twice but none is passed over.
        while page := client.lrange(key, start, start + PAGE - 1):
            yield from page  # type: ignore[misc]
            start += PAGE


# Running tasks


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


def acknowledge(ack: Callable[..., None], consumer: Any) -> None:
    ack(logger, consumer.connection_errors)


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


# Keeping a worker up


def harden(consumer: Any, on_undecodable: Callable[[Any, Exception], None]) -> None:
    """Make one message's fault, or a Redis that is unwell for a moment, cost the worker nothing."""
    tidy_up, drop = consumer.on_connection_error_after_connected, consumer.on_decode_error

    def tidy_up_and_go_on(loss: Exception) -> None:
        # If the worker holds a message while it waits for another, kombu tries to put it back
        # through a transport that it has already taken apart.
        try:
            tidy_up(loss)
        except Exception as error:
            logger.warning("The lost connection to the broker did not close: %r", error)
        if isinstance(loss, redis.ResponseError):
            time.sleep(1)  # A replica accepts the next connection at once, so Celery would spin.

    def report_and_drop(message: Any, error: Exception) -> None:
        on_undecodable(message, error)
        drop(message, error)

    consumer.on_connection_error_after_connected = tidy_up_and_go_on
    consumer.on_decode_error = report_and_drop
    # A replica answers a worker's every request with an error, which kombu takes as fatal.
    consumer.connection_errors += (redis.ResponseError, OperationalError)
    _drop_malformed_messages()
    _pass_over_dead_children()
    _free_unacknowledged_slots()


@cache
def _pass_over_dead_children() -> None:
    """On reconnecting, the pool watches its children again, and fails on one that it saw die."""
    track = AsynPool._track_child_process  # type: ignore[attr-defined]

    def track_the_living(pool: Any, child: Any, hub: Any) -> None:
        if getattr(child, "_sentinel_poll", True) is not None:
            track(pool, child, hub)

    AsynPool._track_child_process = track_the_living  # type: ignore[attr-defined]


@cache
def _drop_malformed_messages() -> None:
    read = Channel._brpop_read  # type: ignore[attr-defined]

    def read_or_drop(channel: Any, **options: Any) -> Any:
        try:
            return read(channel, **options)
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
            logger.exception("A message that is not Celery's was dropped.")
            raise Empty from None

    Channel._brpop_read = read_or_drop  # type: ignore[attr-defined]


@cache
def _free_unacknowledged_slots() -> None:
    """A message whose acknowledgement Redis refused would count against the prefetch limit for
    ever. A worker that had fetched its fill then reads no more, and so never reconnects."""

    def freeing(settle: Callable[..., None]) -> Callable[..., None]:
        @wraps(settle)
        def settle_and_free(qos: Any, delivery_tag: str, *args: Any, **kwargs: Any) -> None:
            try:
                settle(qos, delivery_tag, *args, **kwargs)
            except redis.RedisError:
                virtual.QoS.ack(qos, delivery_tag)
                raise
            except AttributeError:
                # kombu has taken the transport apart, and Celery survives only a connection error.
                if getattr(qos.channel.connection, "client", None) is None:
                    raise redis.ConnectionError("The connection that it came on is lost.") from None
                raise

        return settle_and_free

    for name in "ack", "reject":
        setattr(Channel.QoS, name, freeing(getattr(Channel.QoS, name)))
