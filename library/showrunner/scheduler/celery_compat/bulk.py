"""Publishing many messages in one round trip."""

import base64
import itertools
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

from kombu import Queue, serialization
from kombu.entity import maybe_delivery_mode
from kombu.transport.redis import Channel, SentinelChannel
from kombu.utils.json import JSONEncoder

from showrunner.scheduler.celery_compat import sending
from showrunner.scheduler.celery_compat.sending import Message

# The options that `_RedisLists` follows.
PLAIN = {"queue", "priority", "serializer"}

_encode = JSONEncoder(check_circular=False).encode


@contextmanager
def publishing(
    app: Any, producer: Any, messages: Sequence[Message]
) -> Iterator[Callable[[Message], None]]:
    """Gives what to call with each of `messages`. They have been sent when the block ends."""
    if _is_stock_redis(app, producer) and all(_is_plain(each.options) for each in messages):
        lists = _RedisLists(app, producer)
        yield lists.add
        lists.push()
        return
    declared = False

    def publish(message: Message) -> None:
        nonlocal declared
        sending.publish(app, producer, message, declare=not declared)
        declared = True

    # Before kombu 5.7, each message takes a round trip.
    with producer.batch(len(messages) or 1) if hasattr(producer, "batch") else nullcontext():
        yield publish


def _is_stock_redis(app: Any, producer: Any) -> bool:
    """Whether nothing but Celery and kombu would touch a message on its way to Redis."""
    channel, send = producer.channel, app.amqp.send_task_message
    return (
        type(channel) in (Channel, SentinelChannel)
        and channel.body_encoding == "base64"
        and not (app.conf.task_compression or sending.is_publishing_watched(app))
        and sending.are_from("celery", getattr(send, "passes_to", send))
        and sending.are_from("kombu", producer.publish, producer._publish)
    )


def _is_plain(options: dict[str, Any]) -> bool:
    """Whether a message goes, as it is, to the one list that its queue and priority name."""
    queue = options.get("queue")
    return (
        options.keys() <= PLAIN
        and isinstance(queue, Queue)
        and queue.exchange is not None
        and queue.exchange.type == "direct"
        and not (queue.expires or queue.queue_arguments)  # type: ignore[attr-defined]
    )


class _RedisLists:
    """Writes what Celery and kombu would, at far less cost, and with one command for a list."""

    def __init__(self, app: Any, producer: Any) -> None:
        self._producer = producer
        self._serializer = app.conf.task_serializer
        self._delivery_mode = app.conf.task_default_delivery_mode
        self._routes: dict[tuple[str, int], tuple[str, dict[str, Any]]] = {}
        self._envelopes: dict[str, list[str]] = {}
        self._tags = _tags()

    def add(self, message: Message) -> None:
        options = message.options
        key, properties = self._route(options["queue"], options.get("priority") or 0)
        kind, encoding, body = serialization.dumps(
            message.body, options.get("serializer") or self._serializer
        )
        envelope = {
            "body": base64.b64encode(body.encode() if isinstance(body, str) else body).decode(),
            "content-encoding": encoding,
            "content-type": kind,
            "headers": message.headers,
            "properties": message.properties | properties | {"delivery_tag": next(self._tags)},
        }
        self._envelopes.setdefault(key, []).append(_encode(envelope))

    def push(self) -> None:
        with self._producer.channel.conn_or_acquire() as client:
            for key, envelopes in self._envelopes.items():
                client.lpush(key, *envelopes)

    def _route(self, queue: Any, priority: int) -> tuple[str, dict[str, Any]]:
        """The key of the list, and the properties that all such messages have."""
        if (queue.name, priority) not in self._routes:
            self._producer.maybe_declare(queue)
            channel, mode = self._producer.channel, queue.exchange.delivery_mode
            properties = {
                "delivery_mode": maybe_delivery_mode(mode or self._delivery_mode),
                "delivery_info": {"exchange": "", "routing_key": queue.name},
                "priority": priority or channel.default_priority,
                "body_encoding": "base64",
            }
            step = channel._get_message_priority({"properties": properties})
            self._routes[queue.name, priority] = channel._q_for_pri(queue.name, step), properties
        return self._routes[queue.name, priority]


def _tags() -> Iterator[str]:
    """Unique, and shaped as kombu's are. A random one for each would cost a system call."""
    prefix = str(uuid.uuid4())[:-4]
    return (f"{prefix}{number:04x}" for number in itertools.count())
