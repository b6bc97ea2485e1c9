"""What an operator can do about a transfer that is stuck."""

from django.db import transaction
from django.db.models import QuerySet
from django.db.models.functions import Now

from ingest.models import Delivery, DeliveryState, Partner, Step, Transfer
from ingest.models.transfers import ACTIVE
from ingest.transfers.requests import rejoin_line
from showrunner.core import audit
from showrunner.core.audit import Actor
from showrunner.scheduler import runs
from showrunner.scheduler.models import Run


def release(transfers: QuerySet[Transfer], *, by: Actor) -> int:
    """Store quarantined files as they are, whatever their content or checksum."""
    return _requeue(transfers, "release", by, released=True)


def recheck(transfers: QuerySet[Transfer], *, by: Actor) -> int:
    """Put quarantined files through every check again. One that passes is stored."""
    return _requeue(transfers, "check again", by, released=False)


@transaction.atomic
def dismiss(transfers: QuerySet[Transfer], *, by: Actor) -> int:
    """Leave files in quarantine, and on their server, without asking for attention."""
    waiting = transfers.filter(step=Step.QUARANTINED, dismissed_at=None)
    audit.record_each("dismiss", waiting, by=by)
    return waiting.update(dismissed_at=Now())


def release_deliveries(deliveries: QuerySet[Delivery], *, by: Actor) -> int:
    """Store deliveries that are waiting or quarantined with the files that they have now."""
    count = 0
    for delivery in deliveries.filter(
        state__in=[DeliveryState.ARRIVING, DeliveryState.QUARANTINED]
    ):
        with transaction.atomic():
            Partner.objects.select_for_update(no_key=True).get(pk=delivery.partner_id)
            # Only as the operator saw it: any change of its files ends the release.
            same = Delivery.objects.filter(pk=delivery.pk, signature=delivery.signature)
            if same.filter(state=delivery.state).update(
                state=DeliveryState.ARRIVING, released=True
            ):
                release(delivery.transfers.all(), by=by)
                audit.record("release", delivery, by=by)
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
                rejoin_line(transfer)
            audit.record("retry", transfer, by=by)
            count += 1
    return count


def _requeue(transfers: QuerySet[Transfer], action: str, by: Actor, *, released: bool) -> int:
    count = 0
    # Its old upload may be in the midst of being discarded, so it starts a new one.
    afresh = {"reason": "", "key": "", "upload_id": "", "dismissed_at": None, "updated_at": Now()}
    for key in transfers.filter(step=Step.QUARANTINED).values_list("pk", flat=True):
        with transaction.atomic():
            quarantined = Transfer.objects.filter(pk=key, step=Step.QUARANTINED)
            if quarantined.update(step=Step.QUEUED, released=released, **afresh):
                transfer = Transfer.objects.select_related("partner").get(pk=key)
                rejoin_line(transfer)
                audit.record(action, transfer, by=by)
                count += 1
    return count
