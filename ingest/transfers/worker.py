"""A transfer as a worker's run."""

import random
from uuid import UUID

from ingest.bucket import unfinished_uploads
from ingest.errors import Busy
from ingest.models import Partner, Transfer
from ingest.models.partners import SLOWEST_RETRY
from ingest.models.transfers import ACTIVE
from ingest.remote.connections import acquire
from ingest.transfers import requests
from ingest.transfers.steps import advance
from showrunner.core import clock
from showrunner.scheduler import context
from showrunner.scheduler.errors import Postpone


def perform(transfer_id: UUID) -> Transfer:
    """It gives its worker back at once when it would have to wait."""
    transfer = Transfer.objects.select_related("partner").get(pk=transfer_id)
    partner = transfer.partner
    context.touched(transfer)
    if transfer.step not in ACTIVE:
        unfinished_uploads.discard_leftover(transfer)
        return transfer
    if not partner.enabled:
        raise Postpone(60, f"{partner} is switched off.")
    # Its scan will find out when it is back. Until then its transfers tie up no worker.
    if partner.failing_since:
        # Just after the scan's next try or, if that is overdue, for as long as it has been.
        gap = abs((partner.retry_at or partner.failing_since) - clock.now())
        seconds = min(gap, SLOWEST_RETRY).total_seconds() + _spread(partner)
        raise Postpone(seconds, f"{partner} is failing: {partner.error}")
    try:
        with acquire(partner, partner.transfer_slots) as connection:
            transfer = advance(transfer.pk, connection)
    except Busy as busy:
        raise Postpone(_spread(partner), str(busy)) from None
    requests.request_due(partner)
    return transfer


def _spread(partner: Partner) -> float:
    """Seconds to wait, so that only so many of a backlog come back each second to ask again."""
    backlog = requests.unfinished_runs(partner).count()
    return random.uniform(0.5, 1.5) * (1 + backlog / 30)
