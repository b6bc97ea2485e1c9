"""Outcomes. An answer, a look-up and a webhook all go through `settle`."""

from collections.abc import Iterable
from datetime import timedelta
from uuid import UUID

from payments.charging import holds
from payments.charging.row_locks import lock_attempts
from payments.gateway import Decline, Intent, Rejected
from payments.issuing import numbering
from payments.models import FAILED, UNRESOLVED, Invoice, Mismatch, PaymentAttempt
from payments.subscriptions import lifecycle
from payments.unit_of_work import UnitOfWork, record_mismatch, unit_of_work
from streaming.models import Status

State = PaymentAttempt.State

AUTHENTICATE = Decline("authentication_required", "The bank wants 3-D Secure.", hard=True)
TIME_TO_AUTHENTICATE = timedelta(minutes=15)
# How long staff have to mend an unexplained rejection before the customer is asked for a card.
TIME_TO_MEND = timedelta(days=3)


def settle(intents: Iterable[Intent]) -> list[PaymentAttempt]:
    """Apply what the gateway said of these intents, however late or often it said it.

    Only `succeeded` and `canceled` end an attempt, since any other intent could still be confirmed.
    Returns the attempts concerned. One left pending or unknown needs its intent cancelled.
    """
    told = {intent.id: intent for intent in intents}
    with unit_of_work() as work, numbering.counting_here():
        attempts = lock_attempts(intent_id__in=list(told))
        for attempt in attempts:
            if attempt.state in UNRESOLVED:
                apply(work, attempt, told[str(attempt.intent_id)])
    if any(attempt.state in FAILED for attempt in attempts):
        holds.check_declines()
    return attempts


def apply(work: UnitOfWork, attempt: PaymentAttempt, intent: Intent) -> None:
    attempt.checked_at = work.now
    work.save(attempt)
    if intent.decline and intent.status != "succeeded":
        _note(attempt, intent.decline)  # Cancelling the intent will erase it.
    if intent.status == "succeeded":
        _succeed(work, attempt)
    elif intent.status == "canceled":
        _fail(work, attempt)
    elif intent.status == "processing" and not attempt.decline_code:
        attempt.state = State.PROCESSING
    elif intent.status == "requires_action" and _customer_is_at_bank(work, attempt):
        attempt.state, attempt.action_url = State.AUTHENTICATING, intent.action_url
        if attempt.subscription.status == Status.INCOMPLETE:
            # The wait is the customer's own now, and buys no access.
            attempt.subscription.failing_since = work.now
            work.save(attempt.subscription)
    else:
        if intent.status == "requires_action":
            _note(attempt, AUTHENTICATE)
        if attempt.state != State.PENDING:
            attempt.state = State.UNKNOWN


def give_up(
    attempt_id: UUID, reason: str, rejection: Rejected | None = None
) -> list[PaymentAttempt]:
    """Stop working on an attempt.

    With no intent on record it ends here, and `preconfirm` will store none on it. With one, it
    stays unknown until the gateway says what became of that.
    """
    with unit_of_work() as work:
        attempts = lock_attempts(pk=attempt_id)
        for attempt in attempts:
            if attempt.state not in (State.PENDING, State.UNKNOWN):
                continue
            attempt.state, attempt.detail = State.UNKNOWN, reason
            work.save(attempt)
            attempt.rejected |= rejection is not None
            if rejection and (decline := rejection.decline or _lasting(work, attempt)):
                _note(attempt, decline)
                attempt.confirmed_at = attempt.confirmed_at or work.now
            if attempt.intent_id is None:
                _fail(work, attempt)
    if rejection:
        holds.check_declines()
    return attempts


def _lasting(work: UnitOfWork, attempt: PaymentAttempt) -> Decline | None:
    """A rejection that goes on counts as a decline, or the customer would never hear of it."""
    earlier = attempt.invoice.attempts.filter(
        rejected=True, requested_at__lte=work.now - TIME_TO_MEND
    )
    return Decline("request_rejected", attempt.detail, hard=False) if earlier.exists() else None


def _customer_is_at_bank(work: UnitOfWork, attempt: PaymentAttempt) -> bool:
    return (
        attempt.customer_present
        and not attempt.decline_code
        and work.now < attempt.requested_at + TIME_TO_AUTHENTICATE
    )


def _note(attempt: PaymentAttempt, decline: Decline) -> None:
    attempt.decline_code, attempt.detail = decline.code[:100], decline.message
    attempt.hard_decline = attempt.hard_decline or decline.hard


def _succeed(work: UnitOfWork, attempt: PaymentAttempt) -> None:
    subscription, invoice = attempt.subscription, attempt.invoice
    attempt.state, attempt.acknowledged_at = State.SUCCEEDED, work.now
    # A backup can be older than the confirm.
    attempt.confirmed_at = attempt.confirmed_at or attempt.requested_at
    attempt.decline_code = attempt.detail = attempt.action_url = ""
    if invoice.state == Invoice.State.VOID:
        detail = f"The invoice of {invoice} was voided while its payment was on the way."
        record_mismatch(Mismatch.Kind.NOT_OWED, str(attempt.intent_id), detail, subscription.pk)
    lifecycle.paid(work, subscription, invoice)


def _fail(work: UnitOfWork, attempt: PaymentAttempt) -> None:
    subscription, invoice = attempt.subscription, attempt.invoice
    attempt.acknowledged_at, attempt.action_url = work.now, ""
    if attempt.state == State.AUTHENTICATING and not attempt.decline_code:
        _note(attempt, AUTHENTICATE)
    if not attempt.decline_code:
        attempt.state = State.ABANDONED
    elif attempt.decline_code == AUTHENTICATE.code:
        attempt.state = State.NEEDS_ACTION
    else:
        attempt.state = State.DECLINED
    if invoice.state != Invoice.State.OPEN:
        return
    if invoice.kind == Invoice.Kind.UPGRADE:  # The subscription stays just as it was.
        lifecycle.close(work, subscription, invoice, Invoice.State.VOID)
        code = attempt.decline_code or None
        work.emit("subscription.upgrade_failed", subscription, invoice, decline_code=code)
    elif attempt.decline_code:
        decline = Decline(attempt.decline_code, attempt.detail, attempt.hard_decline)
        lifecycle.declined(work, subscription, invoice, decline, attempt.payment_method)
    else:
        # The fault is ours, so it costs the customer no retry. The next run tries again.
        subscription.retry_at, subscription.problem = work.now, attempt.detail
        work.save(subscription)
