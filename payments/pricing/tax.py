"""Which tax a customer owes. BILLING_TAX_CALCULATOR may name a function like `from_table`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from functools import cache

from django.conf import settings
from django.db.models import QuerySet
from django.db.models.functions import Now
from django.utils import timezone
from django.utils.module_loading import import_string

from payments.models import TaxRate
from showrunner.core.errors import Refused
from streaming.models import RENEWS, Customer, Plan, Subscription

UNKNOWN = "Tax cannot be worked out"

_reader: ContextVar[Callable[[str, str, date], TaxRate | None]] = ContextVar("reader")


class TaxUnknown(Refused):
    """The customer is not charged, and is shown to a person with this reason."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"{UNKNOWN}: {reason}")


@dataclass(frozen=True)
class Rate:
    name: str
    percent: Decimal
    country: str
    region: str = ""
    reverse_charge: bool = False  # The buyer owes the tax, so none is charged.


def rate_for(customer: Customer, plan: Plan, now: datetime) -> Rate:
    if not settings.BILLING_SELLER_NAME:
        raise TaxUnknown("BILLING_SELLER_NAME is not set.")
    path = settings.BILLING_TAX_CALCULATOR
    rate = (import_string(path) if path else from_table)(customer, plan, timezone.localdate(now))
    if not (
        isinstance(rate, Rate)
        and isinstance(rate.percent, Decimal | int)
        and 0 <= rate.percent <= 100
        and len(rate.country) == 2
    ):
        raise TaxUnknown(f"{path} gave no Rate with a country and a Decimal from 0 to 100.")
    return rate


def from_table(customer: Customer, plan: Plan, day: date) -> Rate:
    """The region's rate on that day, or else the country's. A missing row never means no tax."""
    if not customer.country:
        raise TaxUnknown("the customer has no country.")
    if not (row := _reader.get(_read)(customer.country, customer.region, day)):
        raise TaxUnknown("no rate in force covers the customer's country and region.")
    abroad = customer.country != settings.BILLING_SELLER_COUNTRY
    reverse_charge = row.reverse_charge and abroad and bool(customer.tax_id)
    return Rate(row.name, row.percent, row.country, row.region, reverse_charge)


@contextmanager
def reading_once() -> Iterator[None]:
    """Look each place up in the table only once, for a batch of customers."""
    token = _reader.set(cache(_read))
    try:
        yield
    finally:
        _reader.reset(token)


def _read(country: str, region: str, day: date) -> TaxRate | None:
    rates = TaxRate.objects.filter(country=country, region__in=[region, ""], starts_on__lte=day)
    return rates.order_by("region", "starts_on").last()


def untaxed() -> QuerySet[Subscription]:
    """Due, and not charged for want of a rate. Listed by `?attention=untaxed`."""
    return Subscription.objects.filter(RENEWS, paid_until__lte=Now(), problem__startswith=UNKNOWN)
