"""A gateway that fails, and chargers that race. The judge is the gateway's own ledger."""

from collections import Counter
from datetime import timedelta

import pytest

from payments import tasks
from payments.charging import charger, lookups, preconfirm
from payments.charging.renewals import charge_due
from payments.gateway import stripe
from payments.models import Mismatch, PaymentAttempt
from payments.reporting import status
from payments.subscriptions import changes
from showrunner.core import clock
from showrunner.core.errors import Refused
from streaming.entitlement import may_watch
from streaming.models import Status, Subscription


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(charger, "PAUSE_WHEN_THROTTLED", 0.001)
    monkeypatch.setattr(stripe, "READ_PAUSES", (0, 0, 0))


@pytest.fixture
def before_clearing(monkeypatch):
    """Call it with what should happen once, after an intent is made and before it is stored."""

    def arrange(interference):
        real = preconfirm.approve

        def approve(intent_ids):
            monkeypatch.setattr(preconfirm, "approve", real)
            interference()
            return real(intent_ids)

        monkeypatch.setattr(preconfirm, "approve", approve)

    return arrange


def states():
    return list(PaymentAttempt.objects.order_by("requested_at").values_list("state", flat=True))


@pytest.mark.parametrize("ignore_keys", [False, True])
@pytest.mark.parametrize("effect", ["lose_answer", "error_after"])
def test_a_charge_whose_answer_is_lost_is_unknown_then_paid(
    gateway, subscribe, travel, effect, ignore_keys
):
    subscription = subscribe()
    gateway.set_faults({"on": "confirm", "effect": effect}, ignore_idempotency=ignore_keys)

    assert charge_due() == {"unknown": 1}
    assert status.unknown_payments().count() == 1
    assert may_watch("c1")

    travel(days=5)
    assert tasks.settle_unknown() == {"succeeded": 1}
    assert charge_due() == {}
    assert len(gateway.charges()) == len(gateway.ledger("confirmation")) == 1
    assert subscription.invoices.get().state == "paid"


def test_an_attempt_that_cannot_be_settled_blocks_for_good_and_only_itself(
    gateway, subscribe, travel
):
    subscribe()
    gateway.set_faults({"on": "confirm", "effect": "lose_answer"})
    charge_due()
    gateway.set_faults({"on": "retrieve", "effect": "error"})
    subscribe()

    for days in (1, 90):
        travel(days=days)
        assert charge_due() == {"waiting": 1, "succeeded": 1}

    assert Counter(each["customer"] for each in gateway.charges()) == {"cus_1": 1, "cus_2": 2}
    assert status.unknown_payments().get().subscription.customer.external_id == "c1"


@pytest.mark.parametrize("effect", ["drop", "error"])
def test_a_confirm_that_never_arrived_is_cancelled_before_another_is_made(
    gateway, subscribe, effect
):
    subscription = subscribe()
    gateway.set_faults({"on": "confirm", "effect": effect, "times": 1})

    charge_due()
    charge_due()

    assert states() == ["abandoned", "succeeded"]
    assert [each["status"] for each in gateway.ledger("payment_intent")] == [
        "canceled",
        "succeeded",
    ]
    assert [notice.kind for notice in subscription.notices.all()] == ["receipt"]


def test_a_lost_answer_to_create_leaves_only_an_unconfirmed_intent(gateway, subscribe):
    subscribe()
    gateway.set_faults(
        {"on": "create", "effect": "lose_answer", "times": 1}, ignore_idempotency=True
    )

    assert charge_due() == {"succeeded": 1}
    intents = gateway.ledger("payment_intent")
    assert [each["status"] for each in intents] == ["requires_confirmation", "succeeded"]


def test_429s_slow_charging_down_and_lose_nothing(gateway, subscribe):
    for _ in range(20):
        subscribe()
    gateway.set_faults(
        *({"on": step, "effect": "throttle", "chance": 0.3} for step in ("create", "confirm"))
    )

    assert charge_due() == {"succeeded": 20}
    assert gateway.seen("throttle") > 0
    assert len(gateway.charges()) == 20


@pytest.mark.parametrize(
    ("effect", "on"),
    [("error", "*"), ("error", "create"), ("unauthorized", "*"), ("unauthorized", "confirm")],
)
def test_an_outage_or_a_bad_key_uses_no_retry_and_lapses_no_one(
    gateway, subscribe, travel, effect, on
):
    fresh, struggling = subscribe(), subscribe("pm_a", paid_until=clock.now() - timedelta(days=1))
    Subscription.objects.filter(pk=struggling.pk).update(
        status=Status.PAST_DUE, declines=1, failing_since=clock.now()
    )
    gateway.set_faults({"on": on, "effect": effect})

    for _ in range(2):
        with pytest.raises(Refused, match=r"gateway (failed|refused STRIPE_API_KEY)") as raised:
            charge_due()
        assert raised.errisinstance(tasks.charge_due.outages) == (effect == "error")
        travel(days=10)

    rows = Subscription.objects.order_by("pk").values_list("status", "declines")
    assert list(rows) == [(Status.ACTIVE, 0), (Status.PAST_DUE, 1)]
    assert may_watch("c1")
    assert may_watch("c2")
    assert not fresh.notices.exists()
    gateway.set_faults()
    assert charge_due() == {"succeeded": 2}


def test_a_customer_unknown_to_the_gateway_is_our_problem_and_is_shown(gateway, subscribe):
    subscription = subscribe(paid_until=clock.now() - timedelta(days=1))
    subscription.customer.gateway_customer = "cus_missing"
    subscription.customer.save()

    assert charge_due() == {"abandoned": 1}

    shown = status.charges_not_made().get()
    assert (shown.status, shown.declines) == (Status.ACTIVE, 0)
    assert "No such customer" in shown.problem


def test_a_worker_that_wakes_after_its_attempt_was_given_up_charges_nothing(
    gateway, subscribe, travel, before_clearing
):
    subscribe()

    def another_worker_takes_over():
        travel(minutes=5)
        assert charge_due() == {"succeeded": 1}

    before_clearing(another_worker_takes_over)
    charge_due()

    assert states() == ["abandoned", "succeeded"]
    assert [each["status"] for each in gateway.ledger("payment_intent")] == [
        "canceled",
        "succeeded",
    ]


def test_a_live_chargers_attempt_is_left_alone(gateway, subscribe, before_clearing):
    subscribe()
    seen = []
    before_clearing(lambda: seen.extend([lookups.neglected().count(), charge_due()]))

    assert charge_due() == {"succeeded": 1}
    assert seen == [0, {}]


@pytest.mark.parametrize("at_period_end", [True, False])
def test_cancelled_after_being_picked_is_not_charged_and_the_rest_go_on(
    gateway, subscribe, before_clearing, at_period_end
):
    leaver, _ = subscribe(), subscribe()
    before_clearing(lambda: changes.cancel(leaver, at_period_end=at_period_end, by=None))

    charge_due()

    assert [charge["customer"] for charge in gateway.charges()] == ["cus_2"]
    assert leaver.invoices.get().state == "void"


def test_a_payment_that_lands_after_a_cancellation_is_shown_to_a_person(gateway, subscribe):
    subscription = subscribe("pm_processing")
    charge_due()
    changes.cancel(subscription, at_period_end=False, by=None)
    gateway.finish(subscription.attempts.get().intent_id)

    lookups.look_up(subscription.attempts.all())

    subscription.refresh_from_db()
    assert subscription.status == Status.CANCELLED
    assert Mismatch.objects.get().kind == Mismatch.Kind.NOT_OWED


def test_an_interrupted_charger_hands_its_attempts_over_at_once(
    gateway, subscribe, before_clearing
):
    subscribe()

    def interrupt():
        raise KeyboardInterrupt

    before_clearing(interrupt)
    with pytest.raises(KeyboardInterrupt):
        charge_due()

    assert charge_due() == {"succeeded": 1}
    assert len(gateway.charges()) == 1
