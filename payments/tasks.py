import json
import logging
from typing import Any

from celery import shared_task
from celery.contrib.django.task import DjangoTask
from django.conf import settings
from django.core.serializers.json import DjangoJSONEncoder

from payments import mrr
from payments.charging import lookups, renewals
from payments.customers import notices, reminders
from payments.gateway import NoAnswer, Throttled
from payments.importing import uploads
from payments.models import PaymentAttempt, Upload
from payments.reporting import reconciliation
from payments.reporting.report import daily_totals
from payments.reversals import refunds
from showrunner.core.errors import Refused
from showrunner.scheduler import context
from showrunner.scheduler.jobs.dormancy import Prerequisite
from streaming.models import Customer

logger = logging.getLogger(__name__)

PREREQUISITES = [
    Prerequisite(
        "payments.import_subscribers", Upload.objects.all, "It starts once a file is uploaded."
    ),
    Prerequisite("payments.*", Customer.objects.all, "It starts once there is a customer."),
]


@shared_task(name="payments.charge_due", base=DjangoTask, outages=(NoAnswer, Throttled))
def charge_due(dry_run: bool = False) -> Any:
    """Renew every subscription that is due."""
    if dry_run:
        return _result(list(renewals.preview()))
    outcomes = renewals.charge_due()
    _send_notices_if_unscheduled()
    return _result(outcomes)


@shared_task(name="payments.settle_unknown", send_events=False, ignore_result=True)
def settle_unknown() -> Any:
    """Ask the gateway about payments and refunds of unknown outcome."""
    outcomes = lookups.look_up(lookups.neglected()) + refunds.settle_unknown()
    _send_notices_if_unscheduled()
    return _result(outcomes)


@shared_task(name="payments.reconcile")
def reconcile(days: int | None = None) -> Any:
    """Compare our ledger with the gateway's: since the last time, and at least the last `days`."""
    if not settings.STRIPE_API_KEY and not PaymentAttempt.objects.exists():
        return _result({})
    found = reconciliation.reconcile(days)
    return _result(found if any(found.values()) else {})


@shared_task(name="payments.report")
def report(days: int = 1) -> Any:
    """Collected, failed, recovered and overdue, per day and currency."""
    return _result(daily_totals(days))


@shared_task(name="payments.record_mrr")
def record_mrr() -> Any:
    """Enter in MRR the changes that were made past billing, and count them."""
    return _result(mrr.record_all())


@shared_task(name="payments.queue_reminders")
def queue_reminders() -> Any:
    """Remind customers of a trial's end or an annual renewal."""
    queued = reminders.queue_due()
    _send_notices_if_unscheduled()
    return _result(queued)


@shared_task(name="payments.send_notices", send_events=False, ignore_result=True)
def send_notices() -> Any:
    """Send the emails that customers are owed."""
    return _result(notices.send_due())


@shared_task(name="payments.import_subscribers")
def import_subscribers(upload: int | None = None) -> Any:
    """Check or import a file that was given to the admin. Given none, delete the old ones."""
    return _result(uploads.prune() if upload is None else uploads.process(upload))


def _send_notices_if_unscheduled() -> None:
    """With no scheduler there is no `send-notices` job to do it."""
    if context.current_run() is None:
        try:
            notices.send_due()
        except Refused as error:
            logger.warning("The customers' emails are kept for later. %s", error)


def _result(value: Any) -> Any:
    if not value:
        context.nothing_to_do()
    return json.loads(json.dumps(value, cls=DjangoJSONEncoder))
