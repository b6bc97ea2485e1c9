"""Numbers with no gap.

A number is taken by updating the open series' row, in the transaction that stores its document. So
a kill or a rollback gives it back, and the row's lock makes chargers take turns until they commit.
"""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal

from django.conf import settings
from django.db import connection, transaction

from payments.models import Series
from showrunner.core import advisory, audit, clock
from showrunner.core.audit import Actor
from showrunner.core.errors import Refused
from showrunner.outbox.writing.events import emit

OPENING_LOCK = "invoice series"
LETTERS = "0123456789ABCDEFGHJKMNPQRSTVWXYZ"  # None that looks like another.
TAKE = """
UPDATE payments_series SET last_{0} = last_{0} + 1 WHERE closed_at IS NULL RETURNING name, last_{0}
"""

# In `counting_here`: for each kind of document, the locked series and its last number.
_counts: ContextVar[dict[str, tuple[str, int]]] = ContextVar("counts")


def is_on() -> bool:
    return bool(settings.BILLING_SELLER_NAME)


def take(document: Literal["invoice", "credit_note"]) -> tuple[str, str]:
    """The series' name and the next number. Lock every subscription that you need first."""
    counts = _counts.get({})
    series, last = counts.get(document) or _advance(document)
    counts[document] = series, (count := last + 1)
    return series, f"{series}-{'C' if document == 'credit_note' else ''}{count:06}"


@contextmanager
def counting_here() -> Iterator[None]:
    """Take any number of numbers in two statements. The block is all inside one transaction,
    and rolls back to no savepoint."""
    counts: dict[str, tuple[str, int]] = {}
    token = _counts.set(counts)
    try:
        yield
    finally:
        _counts.reset(token)
    for document, (series, count) in counts.items():
        Series.objects.filter(name=series).update(**{f"last_{document}": count})


def _advance(document: str) -> tuple[str, int]:
    """Lock the open series and count one more. Returns its name, and the count before that."""
    with connection.cursor() as cursor:
        while not (taken := cursor.execute(TAKE.format(document)).fetchone()):
            # There is none yet, or it was closed while we waited and its successor is new to us.
            advisory.lock(OPENING_LOCK)
            if not Series.objects.filter(closed_at=None).exists():
                _open("The first numbered invoice.", None)
    series, count = taken
    return series, count - 1


@transaction.atomic
def new_series(reason: str, *, by: Actor) -> Series:
    """Close the open series. A restored database must, since it has forgotten some numbers."""
    if not is_on():
        raise Refused("Invoices are not numbered until BILLING_SELLER_NAME is set.")
    advisory.lock(OPENING_LOCK)
    Series.objects.filter(closed_at=None).update(closed_at=clock.now())
    return _open(reason, by)


def _open(reason: str, by: Actor) -> Series:
    """The name owes nothing to the database, which a restore would make repeat itself."""
    now = clock.now()
    name = f"{now:%y%m%d}" + "".join(secrets.choice(LETTERS) for _ in range(7))
    series = Series.objects.create(name=name, reason=reason[:200], opened_at=now)
    emit("billing.series_opened", f"series/{name}", {"series": name, "reason": series.reason})
    audit.record("create", series, by=by)
    return series
