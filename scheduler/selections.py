"""Auditing an action on any number of rows."""

from typing import Any

from django.db.models import QuerySet

from groundwork import audit
from groundwork.audit import Actor

MOST_NAMED = 100


def audit_each(action: str, rows: QuerySet[Any], *, by: Actor) -> int:
    """An entry per row, or one for them all when there are many. Says how many there are."""
    count = rows.count()
    if by is not None and count > MOST_NAMED:
        label = f"{count:,} {rows.model._meta.verbose_name_plural}"
        audit.record(action, rows.model, by=by, label=label)
    elif by is not None:
        for row in rows:
            audit.record(action, row, by=by)
    return count
