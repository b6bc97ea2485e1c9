"""Keeping a worker up through bad messages and a broker that comes and goes."""

import logging
import time
from collections.abc import Callable
from functools import cache, wraps
from queue import Empty
from typing import Any

import redis
from celery.concurrency.asynpool import AsynPool
from kombu.exceptions import OperationalError
from kombu.transport import virtual
from kombu.transport.redis import Channel

logger = logging.getLogger("scheduler.worker.reconnection")


def acknowledge(ack: Callable[..., None], consumer: Any) -> None:
    ack(logger, consumer.connection_errors)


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
