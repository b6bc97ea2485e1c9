from decimal import Decimal
from uuid import uuid4

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from payments import tasks
from payments.charging.renewals import charge_due
from payments.reporting.reconciliation import reconcile
from payments.reversals import refunds
from showrunner.core.errors import Refused


@pytest.fixture
def payment(gateway, subscribe):
    subscription = subscribe()
    charge_due()
    return subscription.attempts.get()


def refund(payment, amount=None, key=None):
    return refunds.refund(payment, amount and Decimal(amount), key=key or uuid4(), by="ana")


def refunded(gateway):
    return [each["amount"] for each in gateway.ledger("refund")]


def test_partial_refunds_add_up_to_the_payment_and_no_more(gateway, payment):
    assert refund(payment, "4").state == "succeeded"
    with pytest.raises(Refused, match=r"at most 5\.99 USD"):
        refund(payment, "6")
    with pytest.raises(Refused, match=r"multiple of 0\.01"):
        refund(payment, "1.005")
    refund(payment)
    with pytest.raises(Refused, match="Nothing of this payment is left"):
        refund(payment)

    assert refunded(gateway) == [400, 599]


def test_a_repeated_refund_is_sent_once(gateway, payment):
    gateway.set_faults(ignore_idempotency=True)
    key = uuid4()

    assert refund(payment, "2", key) == refund(payment, "2", key)
    assert refunded(gateway) == [200]


def test_a_refund_whose_answer_is_lost_is_found_and_never_sent_again(gateway, payment):
    gateway.set_faults({"on": "refund", "effect": "lose_answer"}, ignore_idempotency=True)
    key = uuid4()

    assert refund(payment, "2", key).state == refund(payment, "2", key).state == "unknown"
    with pytest.raises(Refused, match="settled first"):
        refund(payment, "2")

    assert tasks.settle_unknown() == {"refund succeeded": 1}
    assert refunded(gateway) == [200]


def test_a_refund_that_never_arrived_waits_for_a_person(gateway, payment, travel):
    gateway.set_faults({"on": "refund", "effect": "drop", "times": 1})
    lost = refund(payment)
    with pytest.raises(Refused, match="may still be on its way"):
        refunds.write_off(lost, by="ana")
    travel(days=1)
    assert tasks.settle_unknown() == {"refund unknown": 1}

    assert refunds.write_off(lost, by="ana").state == "failed"
    refund(payment)

    assert refunded(gateway) == [999]


def test_a_refund_that_the_gateway_refuses_can_be_made_again(gateway, payment):
    gateway.set_faults({"on": "refund", "effect": "throttle", "times": 1})

    assert [refund(payment).state for _ in range(2)] == ["failed", "succeeded"]


def test_reconciliation_locks_a_payment_only_for_a_refund_that_is_new_or_has_changed(
    gateway, payment
):
    def locks():
        with CaptureQueriesContext(connection) as queries:
            assert reconcile(1)["refunds"] == 1
        return sum('UPDATE OF "streaming_subscription"' in each["sql"] for each in queries)

    made = gateway.post("/v1/refunds", payment_intent=payment.intent_id, amount=300)
    assert (locks(), locks(), payment.refunds.get().state) == (1, 0, "succeeded")
    gateway.post(f"/sandbox/refunds/{made['id']}/fail")
    assert (locks(), locks(), payment.refunds.get().state) == (1, 0, "failed")


def test_a_dashboard_refund_and_its_later_failure_reach_the_ledger(gateway, payment, deliver):
    made = gateway.post("/v1/refunds", payment_intent=payment.intent_id, amount=300)
    deliver(gateway.ledger("event")[-1])
    assert refunds.refundable(payment) == Decimal("6.99")

    gateway.post(f"/sandbox/refunds/{made['id']}/fail")
    for event in reversed(gateway.ledger("event")):
        deliver(event)

    assert payment.refunds.get().state == "failed"
