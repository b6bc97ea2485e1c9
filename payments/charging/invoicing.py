"""The first step of a charge: lock what is due, and commit an invoice and an attempt for it."""

import logging
from datetime import timedelta

from django.db import connection

from payments.charging import holds
from payments.gateway import Decline
from payments.issuing import account_credit
from payments.models import UNRESOLVED, Invoice, PaymentAttempt
from payments.pricing import drafts
from payments.pricing.tax import UNKNOWN, TaxUnknown, reading_once
from payments.subscriptions import lifecycle, upcoming
from payments.unit_of_work import UnitOfWork, unit_of_work
from showrunner.core import clock, connections
from streaming.models import Status, Subscription
from streaming.models.subscriptions import SubscriptionQuerySet

logger = logging.getLogger("payments.charging.opening")

# A subscription that is being charged, or cannot be, steps out of the line for this long.
LOOK_AGAIN = timedelta(minutes=30)
NO_CARD = Decline("no_payment_method", "There is no card on file.", hard=True)

# What became of one subscription: an attempt to carry out, or a word for the tally.
Opened = PaymentAttempt | str


def open_due(due: SubscriptionQuerySet, limit: int, *, present: bool = False) -> list[Opened]:
    """Deal with the oldest `limit` of `due`. Nothing is returned once none is left."""
    subscriptions: list[Subscription] = []
    try:
        with unit_of_work() as work, reading_once():
            subscriptions = list(due.locked(skip_locked=True)[:limit])
            opened = _open_all(work, subscriptions, present)
            pid = session_pid() if opened else None
            for attempt in opened:
                if isinstance(attempt, PaymentAttempt):
                    attempt.session_pid = pid
            return opened
    except Exception as error:
        if not subscriptions or connections.is_outage(error):
            raise
        if len(subscriptions) == 1:
            return [_set_aside(subscriptions[0], error)]
    # One of them is bad, and must stop only itself.
    alone = (due.filter(pk=each.pk) for each in subscriptions)
    return [opened for one in alone for opened in open_due(one, 1, present=present)]


def ending(subscription: Subscription) -> Status | None:
    """The state in which a due subscription ends, if it is not to be renewed."""
    if subscription.in_last_period:
        return Status.CANCELLED if subscription.cancel_at_period_end else Status.FINISHED
    # It fell due again because its grace is over. Its retries were all made, however late.
    return Status.LAPSED if subscription.needs_new_card else None


def session_pid() -> int | None:
    """The server process that lives exactly as long as our connection, if there is one.

    A pooler invents the id that the driver sees, and keeps or closes the real process as it likes.
    """
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_backend_pid()")
        pid: int = cursor.fetchone()[0]
    return pid if pid == connection.connection.info.backend_pid else None


def _open_all(work: UnitOfWork, subscriptions: list[Subscription], present: bool) -> list[Opened]:
    # Read after the locks were taken, so that these are not older than the subscriptions.
    attempts = PaymentAttempt.objects.filter(subscription__in=subscriptions, state__in=UNRESOLVED)
    blocked = set(attempts.values_list("subscription", flat=True))
    unpaid = Invoice.objects.filter(subscription__in=subscriptions, state=Invoice.State.OPEN)
    invoices = {invoice.subscription_id: invoice for invoice in unpaid}
    credit = account_credit.balances(each.customer_id for each in subscriptions)
    opened: list[Opened] = []
    for subscription in subscriptions:
        if subscription.pk in blocked:
            subscription.retry_at = work.now + LOOK_AGAIN
            work.save(subscription)
            opened.append("waiting")
        elif status := ending(subscription):
            lifecycle.end(work, subscription, status, subscription.paid_until)
            opened.append("ended")
        elif subscription.pause_at_period_end:
            lifecycle.move(work, subscription, Status.PAUSED)
            opened.append("paused")
        else:
            try:
                invoice = _invoice(work, subscription, invoices.get(subscription.pk), credit)
            except TaxUnknown as error:
                opened.append(_leave_untaxed(work, subscription, error))
                continue
            if invoice is None:
                return [*opened, "held"]
            opened.append(_collect(work, subscription, invoice, present))
    return opened


def _invoice(
    work: UnitOfWork,
    subscription: Subscription,
    unpaid: Invoice | None,
    credit: account_credit.Balances,
) -> Invoice | None:
    """The invoice for the period that contains now, unless the brake objects to its price."""
    if unpaid and work.now < unpaid.period_end:
        return unpaid
    *missed, period = upcoming.periods_due(subscription, work.now)
    lifecycle.begin_next_terms(work, subscription, period.start)
    if holds.stops_price(subscription):
        return None
    if unpaid and unpaid.issued_at:  # Closing it gives its credit back.
        credit[subscription.customer_id, unpaid.currency] += unpaid.credit_applied
    plan, price = subscription.plan, subscription.current_price
    balance = credit[subscription.customer_id, plan.currency]
    current = drafts.renewal(subscription, period, work.now, balance)
    if unpaid:
        lifecycle.close(work, subscription, unpaid, Invoice.State.UNBILLED)
    if subscription.status == Status.INCOMPLETE:
        subscription.anchor = subscription.paid_until = work.now
    if missed:
        recorded = set(subscription.invoices.values_list("period_start", flat=True))
        for each in missed:
            if each.start not in recorded:
                invoice = drafts.blank(subscription, plan, each, price, work.now)
                lifecycle.close(work, subscription, invoice, Invoice.State.UNBILLED)
    if subscription.problem.startswith(UNKNOWN):
        subscription.problem = ""
    work.save(current)
    work.emit("invoice.created", subscription, current)
    return current


def _leave_untaxed(work: UnitOfWork, subscription: Subscription, error: TaxUnknown) -> str:
    if subscription.problem != str(error):
        work.emit("subscription.tax_unknown", subscription)
    subscription.problem, subscription.retry_at = str(error), work.now + LOOK_AGAIN
    work.save(subscription)
    return "untaxed"


def _collect(
    work: UnitOfWork, subscription: Subscription, invoice: Invoice, present: bool
) -> Opened:
    if not invoice.amount:
        lifecycle.paid(work, subscription, invoice)
        return "free"
    if not subscription.payment_method:
        lifecycle.declined(work, subscription, invoice, NO_CARD, card="")
        return PaymentAttempt.State.DECLINED
    attempt = new_attempt(work, subscription, invoice, present=present)
    subscription.retry_at = work.now + LOOK_AGAIN
    work.save(subscription)
    return attempt


def new_attempt(
    work: UnitOfWork, subscription: Subscription, invoice: Invoice, *, present: bool = False
) -> PaymentAttempt:
    attempt = PaymentAttempt(
        invoice=invoice,
        subscription=subscription,
        number=subscription.declines + 1,
        amount=invoice.amount,
        currency=invoice.currency,
        payment_method=subscription.payment_method,
        customer_present=present,
        requested_at=work.now,
    )
    work.save(attempt)
    return attempt


def _set_aside(subscription: Subscription, error: Exception) -> str:
    logger.error("Subscription %s could not be renewed", subscription.key, exc_info=error)
    Subscription.objects.filter(pk=subscription.pk, version=subscription.version).update(
        problem=f"{type(error).__name__}: {error}", retry_at=clock.now() + LOOK_AGAIN
    )
    return "broken"
