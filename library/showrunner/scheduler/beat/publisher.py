"""Sending runs to the broker, many to a round trip where the transport allows."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from celery import Celery
from django.db import Error
from django.db.models import QuerySet
from kombu.exceptions import ChannelError, EncodeError, SerializerNotInstalled

from showrunner.scheduler import celery_compat, queues
from showrunner.scheduler.beat.batching import Packer, Parcel, Workers
from showrunner.scheduler.beat.composing import Composer
from showrunner.scheduler.celery_compat import Message
from showrunner.scheduler.models import Cause, Run, State
from showrunner.scheduler.monitoring import presence
from showrunner.scheduler.runs import endings
from showrunner.scheduler.runs.messages import (
    BATCH_HEADER,
    HEADER,
    Outgoing,
)

logger = logging.getLogger("scheduler.dispatch")
stock_logger = logging.getLogger("celery.beat")

SENDING = "Scheduler: Sending due task %s (%s)"
# More lines than this go out as one record, since a record costs a tenth of a message.
MOST_RECORDS = 50
# Messages that are made and sent together. More would save no time, and would take memory.
ROUND_TRIP = 200
# A queue that is longer than this is not searched for our messages.
MOST_SEARCHED = 20_000
CLAIMABLE = re.compile(rf'"(?:{HEADER}|{BATCH_HEADER})": ?([\[\]\d, ]+)'.encode())
PAIR = re.compile(rb"(\d+), ?(\d+)")


class Publisher:
    """One connection to the broker, opened when needed. For one thread."""

    def __init__(self, app: Celery) -> None:
        self._app: Any = app
        self._producer: Any = None
        self._composer = Composer(app)
        self._packer = Packer(self._composer.shared_route)
        self._workers: dict[str, Workers] = {}

    def survey(self) -> None:
        """Learn who listens to each queue."""
        listening = presence.workers_by_queue()
        self._workers = {queue: Workers.of(each) for queue, each in listening.items()}

    def workers(self, queue: str) -> Workers:
        return self._workers.get(queue, Workers())

    def pack(self, queue: str, runs: list[Outgoing], queued: int = 0) -> list[Parcel]:
        self._composer.reread_settings()
        watched = celery_compat.is_publishing_watched(self._app)
        return self._packer.pack(runs, Workers() if watched else self.workers(queue), queued)

    def send(self, parcels: list[Parcel]) -> None:
        """Publish queued runs. One that cannot be made into a message fails, and alone."""
        for start in range(0, len(parcels), ROUND_TRIP):
            self._send(parcels[start : start + ROUND_TRIP])

    def depth(self, queue: str) -> int:
        """How many messages wait in the broker. Those that a worker has fetched do not count."""
        with self._connected() as producer:
            try:
                return celery_compat.queue_length(producer.connection, queue)
            except ChannelError:
                return 0  # It has yet to be declared.

    def runs_in(self, queue: str) -> set[tuple[int, int]] | None:
        """The attempts that messages in the queue could claim. None if the broker cannot say."""
        with self._connected() as producer:
            waiting = celery_compat.peek(producer.connection, queue, MOST_SEARCHED)
            if waiting is None:
                return None
            lists = (found for raw in waiting for found in CLAIMABLE.findall(raw))
            return {(int(id), int(n)) for found in lists for id, n in PAIR.findall(found)}

    @contextmanager
    def confined_to(self, queue: str) -> Iterator[None]:
        """A queue that the broker refuses must not stop the others. Its messages count as lost."""
        try:
            yield
        except Error:
            raise
        except Exception as error:
            self.depth(self._app.conf.task_default_queue)  # Raises if the broker is away.
            logger.error("The broker refuses the queue %s: %r", queue, error)

    def close(self) -> None:
        producer, self._producer = self._producer, None
        if producer:
            producer.connection.collect()

    def _send(self, parcels: list[Parcel]) -> None:
        plain = []
        with self._connected() as producer:
            made = [(each.runs, one) for each in parcels if (one := self._make(each, producer))]
            with celery_compat.publishing(self._app, producer, [m for _, m in made]) as publish:
                for runs, message in made:
                    try:
                        publish(message)
                    except (EncodeError, SerializerNotInstalled) as error:
                        _fail(runs, error)
                        continue
                    if not self._composer.is_logged(runs[0]):
                        plain += runs
        _log([(run.job_name, run.task) for run in plain])

    def _make(self, parcel: Parcel, producer: Any) -> Message | None:
        run = parcel.runs[0]
        if run.task is None:
            endings.end(_queued([run]), *endings.JOB_REMOVED)
            return None
        try:
            queues.check_name(run.queue)
            return self._composer.message(parcel, producer)
        except Error:
            raise
        except celery_compat.CONNECTION_ERRORS as error:
            logger.warning("Run %s will be sent later: %r", run.id, error)
        except Exception as error:
            _fail(parcel.runs, error)
        return None

    @contextmanager
    def _connected(self) -> Iterator[Any]:
        try:
            if self._producer is None:
                connection = self._app.connection_for_write()
                connection.ensure_connection(max_retries=0)
                self._producer = self._app.amqp.Producer(connection, auto_declare=False)
            yield self._producer
        except BaseException:
            self.close()
            raise


def _queued(runs: list[Outgoing]) -> QuerySet[Run]:
    return Run.objects.filter(pk__in=[run.id for run in runs], state=State.QUEUED)


def _fail(runs: list[Outgoing], error: Exception) -> None:
    reason = f"It could not be sent: {type(error).__name__}: {error}"
    endings.end(_queued(runs), State.FAILED, Cause.ERROR, reason)


def _log(sent: list[tuple[str, str]]) -> None:
    if len(sent) <= MOST_RECORDS:
        for names in sent:
            stock_logger.info(SENDING, *names)
    elif stock_logger.isEnabledFor(logging.INFO):
        stock_logger.info("%s", "\n".join(SENDING % names for names in sent))
