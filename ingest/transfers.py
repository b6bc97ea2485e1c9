"""Handing transfers to workers, and what an operator can do about one that is stuck."""

import random
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet
from django.db.models.functions import Now
from scheduler.errors import Postpone
from scheduler.models import Run

from groundwork import audit, clock
from groundwork.audit import Actor
from ingest.connections import borrow, transfer_slots
from ingest.errors import Busy
from ingest.models import Partner, Step, Transfer
from ingest.models.transfers import ACTIVE
from ingest.steps import advance
from scheduler import context, runs

JOB = "transfer-video"
BATCH = 200


def request_due(partner: Partner) -> None:
    with transaction.atomic():
        due = partner.transfers.filter(due_at__lte=clock.now()).order_by("due_at")
        for transfer in due.select_for_update(skip_locked=True)[:BATCH]:
            _request(transfer)


def perform(transfer_id: UUID) -> Transfer:
    """The work of one run. It gives its worker back at once when it would have to wait."""
    transfer = Transfer.objects.select_related("partner").get(pk=transfer_id)
    partner = transfer.partner
    context.touched(transfer)
    if transfer.step not in ACTIVE:
        return transfer
    if not partner.enabled:
        raise Postpone(60, f"{partner} is switched off.")
    # Its scan will find out when it is back. Until then its transfers tie up no worker.
    if partner.failing_since:
        outage = (clock.now() - partner.failing_since).total_seconds()
        raise Postpone(min(2 + outage / 2, 60), f"{partner} is failing: {partner.error}")
    try:
        with borrow(partner, transfer_slots(partner)) as link:
            return advance(transfer.pk, link)
    except Busy as busy:
        # However long the line, only so many come back each second to ask again.
        line = partner.transfers.filter(step=Step.QUEUED)[:2000].count()
        raise Postpone(random.uniform(0.5, 1.5) * (1 + line / 30), str(busy)) from None


def release(transfers: QuerySet[Transfer], *, by: Actor) -> int:
    """Store quarantined files as they are, whatever their content or checksum."""
    count = 0
    for key in transfers.filter(step=Step.QUARANTINED).values_list("pk", flat=True):
        with transaction.atomic():
            # Its old upload may be in the midst of being discarded, so it starts a new one.
            if Transfer.objects.filter(pk=key, step=Step.QUARANTINED).update(
                step=Step.QUEUED, released=True, reason="", key="", upload_id="", updated_at=Now()
            ):
                transfer = Transfer.objects.get(pk=key)
                _request(transfer)
                audit.record("release", transfer, by=by)
                count += 1
    return count


def retry(transfers: QuerySet[Transfer], *, by: Actor) -> int:
    """Try now those that failed, or whose run was cancelled."""
    count = 0
    for transfer in transfers.filter(step__in=ACTIVE):
        with transaction.atomic():
            run = Run.objects.filter(pk=transfer.run_id or 0)
            # The same run if possible, so that its dead letter goes too.
            if not runs.retry(run) and not run.filter(finished_at=None).exists():
                _request(transfer)
            audit.record("retry", transfer, by=by)
            count += 1
    return count


def _request(transfer: Transfer) -> None:
    run = runs.request(JOB, key=f"{transfer.pk} {clock.now()}", args=[str(transfer.pk)])
    Transfer.objects.filter(pk=transfer.pk).update(due_at=None, run_id=run.pk)
