"""Making, catching and publishing messages, and looking into the broker."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, NamedTuple

import redis
from celery import beat, current_app, signals
from celery.app.routes import MapRoute
from kombu.exceptions import OperationalError
from kombu.transport.redis import Channel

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
    return not are_from("celery", *methods)


def are_from(package: str, *functions: Any) -> bool:
    # `functools.wraps` copies a function's module, but not the globals in which it runs.
    homes = (getattr(each, "__globals__", {}).get("__name__", "") for each in functions)
    return all(home.startswith(f"{package}.") for home in homes)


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

    catch_or_send.passes_to = send  # type: ignore[attr-defined]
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
