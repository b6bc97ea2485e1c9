"""The right to move one transfer on."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models.functions import Now

from ingest.errors import Busy
from ingest.models import Step, Transfer
from ingest.models.transfers import ACTIVE
from ingest.remote.connections import LOCK_SECONDS
from showrunner.outbox.writing.events import emit
from showrunner.scheduler import locks

log = logging.getLogger("ingest.claims")


class ClaimLost(Busy):
    """A later attempt or a scan has written to the transfer, so this attempt may not."""


class Claim:
    def __init__(self, transfer: Transfer) -> None:
        self.transfer = transfer
        # The key of an object that this attempt has found to hold the transfer's bytes.
        self.verified = ""

    def write(self, **changes: Any) -> None:
        transfer = self.transfer
        ours = Transfer.objects.filter(pk=transfer.pk, attempt=transfer.attempt, step=transfer.step)
        if not ours.update(**changes, updated_at=Now()):
            raise ClaimLost("Another worker has taken the transfer over.")
        for name, value in changes.items():
            setattr(transfer, name, value)

    def quarantine(self, reason: str) -> None:
        """A delivery has one event for all its files, once the last is judged."""
        transfer = self.transfer
        # From here on a file that we have renamed is watched under its new name.
        moved = {"source": transfer.aside, "mtime": transfer.mtime, "present": True, "aside": ""}
        if transfer.aside:
            reason += f" The file is kept as {transfer.aside}."
        with transaction.atomic():
            self.finish(Step.QUARANTINED, reason, **moved if transfer.aside else {})
            if not transfer.delivery_id:
                data = {name: getattr(transfer, name) for name in ("id", "path", "size", "reason")}
                data["partner"] = transfer.partner.name
                emit("transfer.quarantined", f"transfer/{transfer.pk}", data)

    def finish(self, step: Step, reason: str = "", **changes: Any) -> None:
        self.write(step=step, reason=reason, error="", due_at=None, **changes)
        if reason:
            level = logging.WARNING if step == Step.QUARANTINED else logging.INFO
            log.log(level, "%r is %s. %s", str(self.transfer), step, reason)


@contextmanager
def claim(transfer_id: UUID) -> Iterator[Claim]:
    """The lock only saves work. The attempt's number is what shuts out an earlier holder."""
    with locks.hold(f"ingest:transfer:{transfer_id}", ttl=LOCK_SECONDS) as lock:
        if lock is None:
            raise Busy("Another worker has the transfer.")
        with transaction.atomic():
            rows = Transfer.objects.select_related("partner").select_for_update(of=["self"])
            transfer = rows.get(pk=transfer_id)
            if transfer.step in ACTIVE:
                transfer.attempt += 1
                transfer.save(update_fields=["attempt"])
        yield Claim(transfer)
