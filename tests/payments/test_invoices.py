import io
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from decimal import Decimal
from uuid import uuid4

import pytest
from django.core.management import call_command
from django.db import IntegrityError, connection, transaction
from django.test.utils import CaptureQueriesContext

from payments import signup, upgrades
from payments.charging.renewals import charge_due
from payments.issuing import account_credit, numbering
from payments.models import CreditNote, Invoice, Series
from payments.reporting.reconciliation import reconcile
from payments.reversals import refunds
from payments.subscriptions import changes, discounts
from showrunner.outbox.models import Event
from streaming import coupons, customers
from streaming.models import Plan, Subscription
from tests.support import wait_until


def counts(rows=None):
    numbered = (Invoice.objects if rows is None else rows).exclude(number="")
    return sorted(int(each.number[-6:]) for each in numbered)


def test_nothing_is_numbered_until_there_is_a_seller(gateway, subscribe):
    subscription = subscribe()
    charge_due()
    refunds.refund(subscription.attempts.get(), None, key=uuid4(), by=None)

    assert (counts(), Series.objects.count(), CreditNote.objects.count()) == ([], 0, 0)
    assert not Event.objects.filter(type__endswith=".issued").exists()


def test_lines_tax_and_parties_are_frozen(gateway, taxed, settings, events):
    address = {"line1": "Weg 2", "postal_code": "50667", "city": "Köln"}
    subscription = taxed(customer=address)
    charge_due()
    customers.change(subscription.customer, name="Other", country="FR", by=None)
    Plan.objects.update(name="Renamed", price=20)

    invoice = Invoice.objects.get()
    assert invoice.lines == [{"kind": "plan", "name": "basic", "amount": "10.00"}]
    assert invoice.buyer == {
        "name": "Ana Roß",
        "address": ["Weg 2", "50667 Köln"],
        "country": "DE",
        "tax_id": "",
    }
    assert invoice.seller["address"] == ["Hauptstraße 1", "10115 Berlin"]
    for change in ({"amount": 1}, {"tax": 0}, {"buyer": {}}, {"number": ""}):
        with pytest.raises(IntegrityError, match="frozen"), transaction.atomic():
            Invoice.objects.update(**change)
    assert events("invoice.paid")[0].items() >= {"number": invoice.number, "tax": "1.90"}.items()
    everything = str(list(Event.objects.values_list("payload")))
    assert not any(word in everything for word in ("Roß", "Weg 2", "Köln", "Other"))


def test_a_sale_that_never_happened_takes_no_number(
    gateway, taxed, django_capture_on_commit_callbacks
):
    card = {
        "gateway_customer": "cus_x",
        "payment_method": "pm_declined",
        "details": {"country": "DE"},
    }
    with django_capture_on_commit_callbacks(execute=True):
        signup.sign_up("x", "x@example.com", Plan.objects.get(), **card, by=None)
    taxed(price=0), taxed()
    charge_due()

    assert (Invoice.objects.count(), counts(), CreditNote.objects.count()) == (3, [1], 0)


def test_a_debt_that_is_given_up_has_a_credit_note_and_can_be_owed_again(gateway, taxed):
    subscription = taxed("pm_a")
    account_credit.give(subscription.customer, Decimal(2), "EUR", by=None)
    gateway.set_card("pm_a", "insufficient_funds")
    charge_due()
    assert account_credit.balance(subscription.customer_id, "EUR") == 0

    changes.amend(
        subscription, {"paid_until": subscription.paid_until + timedelta(days=9)}, by=None
    )

    note = CreditNote.objects.get()
    assert (note.amount, note.credit_returned, note.tax) == (Decimal("9.9"), 2, Decimal("1.9"))
    changes.amend(subscription, {"paid_until": subscription.paid_until}, by=None)
    gateway.set_card("pm_a", "succeeds")
    charge_due()
    assert [each["amount"] for each in gateway.charges()] == [1190]
    assert (counts(), account_credit.balance(subscription.customer_id, "EUR")) == ([1, 2], 2)


def test_the_credit_notes_of_partial_refunds_add_up_to_the_invoice(gateway, taxed):
    subscription = taxed()
    charge_due()
    payment = subscription.attempts.get()
    for amount in ("3.97", "3.97"):
        refunds.refund(payment, Decimal(amount), key=uuid4(), by=None)
    gateway.post("/v1/refunds", payment_intent=payment.intent_id, amount=396)
    reconcile(1), reconcile(1)

    notes = CreditNote.objects.order_by("number")
    assert [float(note.tax) for note in notes] == [0.63, 0.64, 0.63]
    assert counts(notes) == [1, 2, 3]


def test_a_number_that_is_rolled_back_is_given_out_again(db, seller):
    numbering.take("invoice")
    with transaction.atomic():
        lost = numbering.take("invoice")
        transaction.set_rollback(True)
    assert numbering.take("invoice") == lost


def test_a_batch_takes_its_numbers_in_two_statements(db, seller, django_assert_num_queries):
    numbering.take("invoice")
    with django_assert_num_queries(2), numbering.counting_here():
        taken = [numbering.take("invoice") for _ in range(10)]
    taken.append(numbering.take("invoice"))
    assert [int(number[-6:]) for _, number in taken] == list(range(2, 13))


def test_a_batch_reads_its_tax_rate_once(gateway, taxed):
    for _ in range(12):
        taxed()
    with CaptureQueriesContext(connection) as queries:
        assert charge_due() == {"succeeded": 12}
    assert sum("payments_taxrate" in query["sql"] for query in queries) == 1
    assert counts() == list(range(1, 13))


def test_many_chargers_and_a_new_series_leave_no_gap(transactional_db, gateway, taxed, settings):
    settings.BILLING_CONCURRENCY = 2
    for _ in range(40):
        taxed()

    def work(turn):
        try:
            if turn:
                return charge_due()
            wait_until(lambda: len(counts()) >= 5, timeout=60)
            return numbering.new_series("Midway", by=None)
        finally:
            connection.close()

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(work, range(6)))

    assert (Series.objects.count(), len(counts())) == (2, 40)
    for series in Series.objects.all():
        assert counts(Invoice.objects.filter(series=series)) == [*range(1, series.last_invoice + 1)]


def test_after_a_restore_forgotten_invoices_come_back_in_a_new_series(gateway, taxed, travel):
    plus = Plan.objects.create(code="plus", price=Decimal(20), currency="EUR", tax="exclusive")
    taxed()
    charge_due()
    subscription = taxed()
    coupons.add(code="HALF", percent=50, by=None)
    discounts.set_coupon(subscription, "half", by=None)
    account_credit.give(subscription.customer, Decimal(1), "EUR", by=None)
    columns = ["kind", "plan", "lines", "tax", "amount", "credit_applied", "coupon", "mrr", "buyer"]
    theirs = subscription.invoices.order_by("period_start")

    with transaction.atomic():
        charge_due()
        travel(days=10)
        quote = upgrades.preview(Subscription.objects.get(pk=subscription.pk), plus)
        upgrades.upgrade(subscription, plus, at=quote.period_start, amount=quote.amount, by=None)
        before, used = list(theirs.values(*columns)), {each.number for each in theirs.all()}
        transaction.set_rollback(True)

    assert charge_due() == {"restored": 2}
    reconcile(30)
    assert list(theirs.values(*columns)) == before
    assert not used & set(Invoice.objects.values_list("number", flat=True))
    assert (Series.objects.count(), len(gateway.charges())) == (2, 3)
    subscription.refresh_from_db()
    assert (subscription.plan, subscription.coupon) == (plus, None)
    assert account_credit.balance(subscription.customer_id, "EUR") == 0


def test_restoring_one_backup_twice_never_repeats_a_series(db, seller):
    names = set()
    for _ in range(2):
        with transaction.atomic():
            call_command("billing", "new-series", "Restored", stdout=io.StringIO())
            names.add(numbering.take("invoice")[1])
            transaction.set_rollback(True)
    assert len(names) == 2
