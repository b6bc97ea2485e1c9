"""Our ledger against the gateway's, in both directions."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime, timedelta

from django.conf import settings
from django.db.models import QuerySet

from payments import gateway
from payments.batches import pages
from payments.charging import catch_up, lookups, selftest, settlement
from payments.charging.metadata import Metadata
from payments.gateway import Gateway, Intent, Rejected
from payments.models import UNRESOLVED, Dispute, Mismatch, PaymentAttempt, Refund
from payments.privacy import erasure
from payments.reporting import status
from payments.reversals import disputes, refunds
from payments.unit_of_work import record_mismatch, unit_of_work
from showrunner.core import audit, clock
from showrunner.core.audit import Actor
from streaming import money
from streaming.models import Subscription

Kind = Mismatch.Kind
RECONCILED = "reconciled"


def reconcile(days: int | None = None) -> dict[str, int]:
    """Compare everything since the last comparison, and at least the last `days`.

    What the gateway's word settles is settled. The rest is recorded as mismatches for a person.
    """
    began, reached = clock.now(), catch_up.safe_mark()
    since = min(catch_up.read_mark(RECONCILED), began - timedelta(days=days or 0))
    stripe = gateway.connect()
    lookups.look_up(lookups.neglected())
    comparison = Comparison()
    restored = catch_up.adopt_all(comparison.check(stripe.intents(since)))
    comparison.check_strangers()
    _check_our_payments(stripe, since, began, comparison.paid)
    tally = Counter(payments=len(comparison.paid), restored=restored)
    tally["refunds"] = _check_refunds(stripe, since, began)
    tally["disputes"] = _check_disputes(stripe, since)
    erasure.erase_again(comparison.erased)
    for mark in (RECONCILED, catch_up.CAUGHT_UP):
        catch_up.set_mark(mark, reached)
    return {**tally, "mismatches": status.open_mismatches().count()}


def resolve(mismatches: QuerySet[Mismatch], *, by: Actor) -> int:
    with unit_of_work() as work:
        unresolved = list(mismatches.filter(resolved_at=None))
        for mismatch in unresolved:
            mismatch.resolved_at, mismatch.resolved_by = work.now, str(by or "")
            work.save(mismatch)
            audit.record("resolve", mismatch, by=by)
    return len(unresolved)


class Comparison:
    """The direction from the gateway's payments to ours."""

    def __init__(self) -> None:
        self.paid: set[str] = set()
        self.erased: list[str] = []  # The intents of customers who were erased.
        self._strangers: list[Intent] = []

    def check(self, intents: Iterator[Intent]) -> Iterator[Intent]:
        """Check the intents that we know, and yield the others."""
        for page in pages(intents):
            known = PaymentAttempt.objects.filter(intent_id__in=[intent.id for intent in page])
            attempts = {attempt.intent_id: attempt for attempt in known}
            for intent in page:
                attempt = attempts.get(intent.id)
                if erasure.is_marked(intent):
                    self.erased.append(intent.id)
                if attempt is None:
                    yield intent
                if intent.status != "succeeded":
                    continue
                self.paid.add(intent.id)
                if attempt:
                    _compare(attempt, intent)
                elif selftest.MARKER not in intent.metadata:
                    self._strangers.append(intent)

    def check_strangers(self) -> None:
        """Flag the payments that are still not in our ledger, unless they are another biller's."""
        for page in pages(self._strangers):
            adopted = PaymentAttempt.objects.filter(intent_id__in=[intent.id for intent in page])
            flagged = Mismatch.objects.filter(gateway_id__in=[intent.id for intent in page])
            done = {
                *adopted.values_list("intent_id", flat=True),
                *flagged.values_list("gateway_id", flat=True),
            }
            customers = {intent.customer for intent in page} - {""}
            theirs = Subscription.objects.filter(customer__gateway_customer__in=customers)
            owners = {
                each.customer.gateway_customer: each
                for each in theirs.select_related("customer").order_by("pk")
            }
            for intent in page:
                if intent.id not in done:
                    _flag_stranger(intent, owners.get(intent.customer))


def _compare(attempt: PaymentAttempt, intent: Intent) -> None:
    if attempt.state in UNRESOLVED:
        settlement.settle([intent])
    elif attempt.state != PaymentAttempt.State.SUCCEEDED:
        detail = f"The gateway took {_amount(intent)} for an attempt that is {attempt.state}."
        record_mismatch(Kind.ONLY_AT_GATEWAY, intent.id, detail, attempt.subscription_id)
    if (attempt.amount, attempt.currency) != (intent.amount, intent.currency):
        detail = f"The gateway took {_amount(intent)}, and we recorded {_amount(attempt)}."
        record_mismatch(Kind.AMOUNT, intent.id, detail, attempt.subscription_id)


def _flag_stranger(intent: Intent, owner: Subscription | None) -> None:
    if owner is None:
        if not settings.BILLING_SHARED_ACCOUNT:
            detail = f"The gateway took {_amount(intent)} from someone who is no customer of ours."
            record_mismatch(Kind.ONLY_AT_GATEWAY, intent.id, detail)
        return
    ours_since = owner.switched_on_at and owner.switched_on_at.replace(microsecond=0)
    if Metadata.read(intent) or (ours_since and intent.created and intent.created >= ours_since):
        detail = f"Another system took {_amount(intent)} from {owner.customer}, whom we bill."
        record_mismatch(Kind.ONLY_AT_GATEWAY, intent.id, detail, owner.pk)


def _check_our_payments(stripe: Gateway, since: datetime, began: datetime, paid: set[str]) -> None:
    ours = PaymentAttempt.objects.filter(
        state=PaymentAttempt.State.SUCCEEDED, requested_at__gte=since, acknowledged_at__lt=began
    )
    for attempt in ours.iterator():
        if (intent_id := str(attempt.intent_id)) in paid:
            continue
        try:  # The two clocks may disagree about the window's edge.
            state = stripe.intent(intent_id).status
        except Rejected:
            state = "not there"
        if state != "succeeded":
            detail = f"We recorded {_amount(attempt)} as paid. At the gateway it is {state}."
            record_mismatch(Kind.NOT_AT_GATEWAY, intent_id, detail, attempt.subscription_id)


def _check_refunds(stripe: Gateway, since: datetime, began: datetime) -> int:
    seen: set[str] = set()
    for page in pages(stripe.refunds(since)):
        ids = {theirs.id for theirs in page}
        states = dict(Refund.objects.filter(gateway_id__in=ids).values_list("gateway_id", "state"))
        for theirs in page:
            if states.get(theirs.id) != theirs.status:  # Recording locks its subscription.
                refunds.record(theirs)
        seen |= ids
    refunds.settle_unknown(processing_too=True)
    ours = Refund.objects.filter(
        state=Refund.State.SUCCEEDED, requested_at__gte=since, acknowledged_at__lt=began
    )
    for refund in ours.select_related("attempt"):
        if refund.gateway_id in seen:
            continue
        try:
            found = {each.id for each in stripe.refunds(intent_id=str(refund.attempt.intent_id))}
        except Rejected:
            found = set()
        if refund.gateway_id not in found:
            detail = f"We recorded a refund of {_amount(refund)} that the gateway does not have."
            owner = refund.attempt.subscription_id
            record_mismatch(Kind.NOT_AT_GATEWAY, str(refund.gateway_id), detail, owner)
    return len(seen)


def _check_disputes(stripe: Gateway, since: datetime) -> int:
    recent = list(stripe.disputes(since))
    for theirs in recent:
        disputes.record(theirs)
    undecided = Dispute.objects.filter(opened_at__lt=since).exclude(status__in=Dispute.CLOSED)
    for intent_id in undecided.values_list("attempt__intent_id", flat=True):
        disputes.look_up(str(intent_id))
    return len(recent)


def _amount(item: Intent | PaymentAttempt | Refund) -> str:
    return money.show(item.amount, item.currency)
