"""Charging whatever is due."""

import logging
from collections import Counter
from collections.abc import Iterator
from typing import Any

from django.conf import settings
from django.db.models import Exists, OuterRef, Prefetch, Q

from groundwork import clock
from groundwork.errors import Refused
from payments import gateway, holds
from payments.charging import lookups, opening
from payments.charging.catch_up import catch_up
from payments.charging.charger import Charger
from payments.models import UNRESOLVED, Invoice, PaymentAttempt
from scheduler import context
from streaming import money
from streaming.models import Subscription

logger = logging.getLogger(__name__)

FREE = Q(price=0) | Q(price=None, plan__price=0)


def charge_due() -> dict[str, int]:
    """Renew, retry or end every due subscription, and count what became of them.

    Any number of these may run at once.
    """
    lookups.look_up(lookups.neglected())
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
        while opened := opening.open_due(free, 100):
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
        raise Refused(f"Charging broke off ({summary}). {charger.fault}")
    return {str(outcome): count for outcome, count in tally.items()}


def charge_now(subscription: Subscription, return_url: str = "") -> None:
    """Charge one subscription if it is due. If the gateway fails, the hourly job will do it."""
    one = Subscription.objects.filter(pk=subscription.pk)
    try:
        at_bank = subscription.attempts.filter(state=PaymentAttempt.State.AUTHENTICATING)
        lookups.look_up(at_bank, impatient=True)
        if one.due(clock.now()).exists() and not holds.active():
            stripe = gateway.connect()
            catch_up(stripe, one.get())
            Charger(stripe, one.due(clock.now()), return_url).run()
    except Refused as error:
        logger.warning("Subscription %s will be charged later. %s", subscription.key, error)


def preview() -> Iterator[dict[str, Any]]:
    """What `charge_due` would do now. Nothing is written, and the gateway is not called."""
    now = clock.now()
    due = Subscription.objects.due(now).select_related("customer", "plan", "next_plan")
    unpaid = Invoice.objects.filter(state=Invoice.State.OPEN, period_end__gt=now)
    unresolved = PaymentAttempt.objects.filter(state__in=UNRESOLVED, subscription=OuterRef("pk"))
    rows = due.annotate(blocked=Exists(unresolved)).prefetch_related(
        Prefetch("invoices", unpaid, to_attr="unpaid")
    )
    for subscription in rows.iterator(1000):
        plan = subscription.next_plan or subscription.plan
        amount = plan.price if subscription.next_plan else subscription.current_price
        currency = plan.currency
        for invoice in subscription.unpaid:
            amount, currency = invoice.amount, invoice.currency
        action = "wait" if subscription.blocked else "end" if opening.ending(subscription) else ""
        yield {
            "customer_id": subscription.customer.external_id,
            "plan": plan.code,
            "paid_until": subscription.paid_until,
            "action": action or ("charge" if amount else "renew"),
            "amount": money.exact(amount * (not action), currency),
            "currency": currency,
        }
