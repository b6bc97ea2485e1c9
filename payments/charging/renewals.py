"""Charging whatever is due."""

import logging
from collections import Counter
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from django.conf import settings
from django.db.models import F, Q

from payments import gateway
from payments.batches import pages
from payments.charging import holds, invoicing, lookups
from payments.charging.catch_up import catch_up
from payments.charging.charger import Charger
from payments.issuing import account_credit
from payments.models import UNRESOLVED, Invoice, PaymentAttempt
from payments.pricing.tax import TaxUnknown
from payments.subscriptions import pauses, price_rises, upcoming
from showrunner.core import clock
from showrunner.core.errors import Refused
from showrunner.scheduler import context
from streaming import money
from streaming.models import Status, Subscription

logger = logging.getLogger("payments.renewals")

FREE = Q(price=0) | Q(price=None, plan__price=0)


def charge_due() -> dict[str, int]:
    """Renew, retry or end every due subscription, and count what became of them.

    Any number of these may run at once.
    """
    lookups.look_up(lookups.neglected())
    price_rises.advance()
    pauses.resume_due()
    due = Subscription.objects.due(clock.now())
    if not (total := due.count()):
        return {}
    if hold := holds.active():
        logger.warning("Charging is on hold, with %d due: %s", total, hold)
        return {"held": total}
    if not settings.STRIPE_API_KEY:
        # Free plans need no gateway, and should not wait for one.
        free = due.filter(FREE, next_plan=None).exclude(invoices__state=Invoice.State.OPEN)
        renewed = 0
        while opened := invoicing.open_due(free, 100):
            renewed += len(opened)
        if renewed == total:
            return {"free": renewed}
    stripe = gateway.connect()
    restored = catch_up(stripe)
    charger = Charger(stripe, due)
    tally = charger.run(lambda done: context.progress("Charging", done, max(done, total)))
    held = Subscription.objects.due(clock.now()).count() if holds.active() else 0
    tally += Counter(restored=restored, held=held)
    summary = ", ".join(f"{count} {outcome}" for outcome, count in tally.items())
    logger.info("Of %d due: %s", total, summary or "another charger took them all")
    if charger.fault:
        raise type(charger.fault)(f"Charging broke off ({summary}). {charger.fault}")
    return {str(outcome): count for outcome, count in tally.items()}


def charge_now(subscription: Subscription, return_url: str = "") -> None:
    """Charge one subscription if it is due. If the gateway fails, the hourly job will do it."""
    one = Subscription.objects.filter(pk=subscription.pk)
    try:
        at_bank = subscription.attempts.filter(state=PaymentAttempt.State.AUTHENTICATING)
        # Not the current card's: another request may have begun that one a moment ago.
        replaced = at_bank.exclude(payment_method=F("subscription__payment_method"))
        lookups.look_up(replaced, impatient=True)
        if one.due(clock.now()).exists() and not holds.active():
            stripe = gateway.connect()
            catch_up(stripe, one.get())
            Charger(stripe, one.due(clock.now()), return_url).run()
    except Refused as error:
        logger.warning("Subscription %s will be charged later. %s", subscription.key, error)


def preview() -> Iterator[dict[str, Any]]:
    """What `charge_due` would do now. Nothing is written, and the gateway is not called."""
    now = clock.now()
    resuming = Subscription.objects.filter(status=Status.PAUSED, resume_at__lte=now)
    due = (Subscription.objects.due(now) | resuming.exclude(switched_on_at=None)).select_related(
        "customer", "plan", "next_plan", "coupon"
    )
    for page in pages(due.iterator(500)):
        attempts = PaymentAttempt.objects.filter(subscription__in=page, state__in=UNRESOLVED)
        blocked = set(attempts.values_list("subscription", flat=True))
        invoices = Invoice.objects.filter(
            subscription__in=page, state=Invoice.State.OPEN, period_end__gt=now
        )
        unpaid = {invoice.subscription_id: invoice for invoice in invoices}
        credit = account_credit.balances(each.customer_id for each in page)
        for each in page:
            yield _foresee(each, unpaid.get(each.pk), each.pk in blocked, credit)


def _foresee(
    subscription: Subscription,
    unpaid: Invoice | None,
    blocked: bool,
    credit: account_credit.Balances,
) -> dict[str, Any]:
    plan = subscription.next_plan or subscription.plan
    amount, currency = Decimal(0), unpaid.currency if unpaid else plan.currency
    if blocked or invoicing.ending(subscription):
        action = "wait" if blocked else "end"
    elif subscription.pause_at_period_end and subscription.status != Status.PAUSED:
        action = "pause"
    else:
        try:
            balance = credit[subscription.customer_id, currency]
            amount = (unpaid or upcoming.next_invoice(subscription, balance)).amount
            action = "charge" if amount else "renew"
        except TaxUnknown:
            action = "untaxed"
    return {
        "customer_id": subscription.customer.external_id,
        "plan": plan.code,
        "paid_until": subscription.paid_until,
        "action": action,
        "amount": money.exact(amount, currency),
        "currency": currency,
    }
