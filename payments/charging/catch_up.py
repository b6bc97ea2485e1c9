"""The safeguard against a restored backup: before charging, ask the gateway what it has taken.

The mark that says how far we have read is in the database, so a restore winds it back together
with the payments that it loses. Nobody has to notice the restore, or tell us of it.
"""

import logging
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from itertools import islice
from typing import TypeVar

from django.db.migrations.recorder import MigrationRecorder
from django.db.models import Min

from groundwork import clock
from payments import lifecycle
from payments.books import Books, books_of, flag
from payments.charging import lookups, settling
from payments.charging.metadata import Label
from payments.gateway import Gateway, Intent
from payments.models import UNRESOLVED, Invoice, Mark, Mismatch, PaymentAttempt
from streaming import money
from streaming.models import Plan, Subscription

logger = logging.getLogger(__name__)

T = TypeVar("T")

CAUGHT_UP = "caught up"
CLOCK_SKEW = timedelta(minutes=10)
TOOK_MONEY = ("succeeded", "processing")


def catch_up(gateway: Gateway, subscription: Subscription | None = None) -> int:
    """Record the payments that only the gateway knows of, everyone's or one subscriber's."""
    since = read_mark(CAUGHT_UP)
    if subscription:
        return adopt_all(gateway.intents(since, subscription.customer.gateway_customer))
    reached = safe_mark()
    adopted = adopt_all(gateway.intents(since))
    set_mark(CAUGHT_UP, reached)
    return adopted


def read_mark(name: str) -> datetime:
    mark = Mark.objects.filter(name=name).first()
    installed = MigrationRecorder.Migration.objects.filter(app="payments")
    return (mark.at if mark else installed.earliest("applied").applied) - CLOCK_SKEW


def set_mark(name: str, at: datetime) -> None:
    Mark.objects.update_or_create(name=name, defaults={"at": at})


def safe_mark() -> datetime:
    """An instant before every intent that a backup taken from now on might not know."""
    now = clock.now()
    unrecorded = PaymentAttempt.objects.filter(state__in=UNRESOLVED, intent_id=None)
    return min(now, unrecorded.aggregate(at=Min("requested_at"))["at"] or now)


def pages(items: Iterable[T], size: int = 500) -> Iterator[list[T]]:
    items = iter(items)
    while page := list(islice(items, size)):
        yield page


def adopt_all(intents: Iterable[Intent]) -> int:
    forgotten: list[tuple[Intent, Label]] = []
    for page in pages(intents):
        paid = {intent.id: intent for intent in page if intent.status in TOOK_MONEY}
        known = PaymentAttempt.objects.filter(intent_id__in=list(paid))
        for id in paid.keys() - set(known.values_list("intent_id", flat=True)):
            if label := Label.read(paid[id]):
                forgotten.append((paid[id], label))
    forgotten.sort(key=lambda each: each[1].period_start)
    adopted = sum(_adopt(intent, label) for intent, label in forgotten)
    if adopted:
        logger.warning("Recorded %d payments that only the gateway knew of.", adopted)
    return adopted


def _adopt(intent: Intent, label: Label) -> bool:
    what = f"{money.show(intent.amount, intent.currency)} from {label.period_start:%Y-%m-%d}"
    subscription = Subscription.objects.filter(key=label.subscription).first()
    if subscription is None:
        whose = intent.metadata.get("customer_id")
        detail = f"Customer {whose} paid {what}, for a subscription that is not in this database."
        flag(Mismatch.Kind.ONLY_AT_GATEWAY, intent.id, detail)
        return False
    # The backup may hold an attempt that was under way. What became of it comes first.
    lookups.look_up(subscription.attempts.exclude(intent_id=intent.id), impatient=True)
    with books_of(subscription.pk) as (books, subscription):
        if PaymentAttempt.objects.filter(intent_id=intent.id).exists():
            return False
        invoice = _invoice(books, subscription, intent, label)
        if invoice.state == Invoice.State.PAID:
            detail = f"{what} was paid, though another payment had settled that period."
            flag(Mismatch.Kind.PAID_TWICE, intent.id, detail, subscription.pk)
            return False
        if subscription.attempts.filter(state__in=UNRESOLVED).exists():
            # That attempt blocks the subscription, but only until it is settled.
            detail = f"{what} was paid beside an unsettled attempt. Its billing is switched off."
            flag(Mismatch.Kind.ONLY_AT_GATEWAY, intent.id, detail, subscription.pk)
            subscription.switched_on_at = None
            books.save(subscription)
            books.announce("subscription.switched_off", subscription)
            return False
        if label.period_end > subscription.paid_until:
            _restore_terms(books, subscription, intent, label)
        books.save(invoice)
        attempt = PaymentAttempt(
            id=label.attempt,
            invoice=invoice,
            subscription=subscription,
            amount=intent.amount,
            currency=intent.currency,
            payment_method=intent.payment_method,
            intent_id=intent.id,
            requested_at=intent.created or books.now,
            confirmed_at=intent.created,
        )
        settling.apply(books, attempt, intent)
    return True


def _invoice(books: Books, subscription: Subscription, intent: Intent, label: Label) -> Invoice:
    return subscription.invoices.filter(period_start=label.period_start).first() or Invoice(
        subscription=subscription,
        plan=Plan.objects.filter(code=label.plan).first() or subscription.plan,
        period_start=label.period_start,
        period_end=label.period_end,
        amount=intent.amount,
        currency=intent.currency,
        created_at=books.now,
    )


def _restore_terms(books: Books, subscription: Subscription, intent: Intent, label: Label) -> None:
    """The payment also shows the plan, anchor and card that the subscription had come to have."""
    earlier = subscription.invoices.filter(
        state=Invoice.State.OPEN, period_start__lt=label.period_start
    )
    for invoice in earlier:
        lifecycle.close(books, subscription, invoice, Invoice.State.UNBILLED)
    plan = Plan.objects.filter(code=label.plan).first()
    if plan and plan != subscription.plan:
        lifecycle.switch_plan(books, subscription, plan)
    subscription.anchor = label.anchor
    known_cards = ["", subscription.payment_method, *subscription.former_payment_methods]
    if intent.payment_method not in known_cards:
        lifecycle.replace_card(books, subscription, intent.payment_method)
    if not subscription.customer.gateway_customer:
        subscription.customer.gateway_customer = intent.customer
        subscription.customer.save(update_fields=["gateway_customer"])
    books.save(subscription)
