"""One whole pass in this process, with no beat, worker or broker."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from multiprocessing.pool import ThreadPool
from typing import TypeVar
from uuid import UUID

from django import db
from django.db.models import Q

from ingest.errors import Busy, describe
from ingest.models import DeliveryState, Kind, Partner, Step, Transfer
from ingest.models.transfers import ACTIVE, UNSTORED
from ingest.remote.connections import Connection, acquire
from ingest.scanning.scans import scan
from ingest.transfers.steps import advance
from showrunner.core import clock
from showrunner.core.errors import Refused

log = logging.getLogger("ingest.passes")

T = TypeVar("T")
MAX_TRANSFERS = 50
OUTCOMES = ("stored", "duplicate", "quarantined", "dropped", "arriving")


class Pass:
    """Files that need a quiet period get one, once. Those that go on changing are left."""

    def __init__(self) -> None:
        self.outcomes: list[str] = []
        self.copied: list[UUID] = []
        self.failures: list[str] = []
        self.tried: set[tuple[UUID, bool]] = set()
        self.capacity = threading.Semaphore(MAX_TRANSFERS)

    def run(self, partners: Sequence[Partner]) -> dict[str, int]:
        """Counts of what became of the files. Does all it can before it raises any failure."""
        _in_parallel([partial(self._run_partner, partner) for partner in partners])
        copied = Transfer.objects.filter(pk__in=self.copied).select_related("delivery")
        counts = Counter(self.outcomes) + Counter(map(outcome, copied))
        if self.failures:
            heading = f"Stored {counts['stored']}, but {len(self.failures)} failed:"
            raise Refused("\n".join([heading, *self.failures]))
        return {outcome: counts[outcome] for outcome in OUTCOMES}

    def _run_partner(self, partner: Partner) -> None:
        arriving = partner.transfers.filter(step=Step.ARRIVING).select_related("delivery")
        with self._recording_failure(partner):
            self._scan_and_transfer(partner)
            if ends := [end for each in arriving.all() if (end := each.complete_at)]:
                wait = max((max(ends) - clock.now()).total_seconds(), 0)
                log.info("%s: waiting %.0f s for %d files to stay quiet.", partner, wait, len(ends))
                time.sleep(wait)
                self._scan_and_transfer(partner)
            self.outcomes += ["arriving"] * arriving.count()
            if partner.warning:
                log.warning("%s: %s", partner, partner.warning)

    def _scan_and_transfer(self, partner: Partner) -> None:
        self._round(partner)
        if partner.deliveries.filter(state=DeliveryState.COPYING).exists():
            self._round(partner)  # Its scan publishes them, and then their sources go.

    def _round(self, partner: Partner) -> None:
        with _connected(partner, range(partner.connections)) as connection:
            scan(connection)
        partner.refresh_from_db()
        kept = Q(step=Step.STORED, retire_at__gt=clock.now())
        due = partner.transfers.filter(step__in=ACTIVE).exclude(kept).order_by("-created_at")
        queue = [transfer for transfer in due if _stage(transfer) not in self.tried]
        self.tried.update(map(_stage, queue))
        threads = min(len(queue), len(partner.transfer_slots))
        _in_parallel([partial(self._drain, partner, queue)] * threads)

    def _drain(self, partner: Partner, queue: list[Transfer]) -> None:
        slots = partner.transfer_slots
        with self.capacity, _connected(partner, slots) as connection, suppress(IndexError):
            while transfer := queue.pop():
                with self._recording_failure(transfer):
                    _retry_while_busy(partial(advance, transfer.pk, connection))
                    if transfer.step in UNSTORED:
                        self.copied.append(transfer.pk)

    @contextmanager
    def _recording_failure(self, subject: object) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.failures.append(f"{subject}: {describe(error)}")


def finish(transfer_id: UUID) -> Transfer:
    """One transfer alone."""
    partner = Partner.objects.get(transfers=transfer_id)
    with _connected(partner, partner.transfer_slots) as connection:
        return _retry_while_busy(partial(advance, transfer_id, connection))


def outcome(transfer: Transfer) -> str:
    if transfer.kind == Kind.MARKER:
        return Kind.MARKER
    if transfer.delivery and transfer.delivery.state == DeliveryState.QUARANTINED:
        return DeliveryState.QUARANTINED
    if transfer.video_id:
        return "stored" if transfer.video_id == transfer.pk else "duplicate"
    if transfer.delivery_id and transfer.step in (Step.STORED, Step.RETIRING, Step.DONE):
        return "stored" if str(transfer.pk) in transfer.key else "duplicate"
    return transfer.step


def _stage(transfer: Transfer) -> tuple[UUID, bool]:
    """A delivery's file is worked on twice: to copy it, and later to remove its source."""
    return transfer.pk, bool(transfer.delivery_id) and transfer.step in UNSTORED


@contextmanager
def _connected(partner: Partner, slots: range) -> Iterator[Connection]:
    with ExitStack() as stack:
        yield _retry_while_busy(lambda: stack.enter_context(acquire(partner, slots)))


def _retry_while_busy(attempt: Callable[[], T]) -> T:
    """Wait for whoever is in the way to finish, or for their lock to lapse."""
    while True:
        with suppress(Busy):
            return attempt()
        time.sleep(0.2)


def _in_parallel(calls: Sequence[Callable[[], None]]) -> None:
    def call_and_close(call: Callable[[], None]) -> None:
        try:
            call()
        finally:
            db.connection.close()

    if len(calls) == 1:
        calls[0]()
    elif calls:
        # Unlike an executor's, these threads do not keep the process alive after Ctrl-C.
        with ThreadPool(len(calls)) as pool:
            pool.map(call_and_close, calls, chunksize=1)
