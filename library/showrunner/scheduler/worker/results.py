"""A successful task's row in django-celery-results, held back to be saved with its batch's.

That backend takes four statements to store one result, which is more than all the rest of a run.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from typing import Any

from celery import states
from django.apps import apps
from django.db import Error, router
from django.db.models.signals import post_save, pre_save

from showrunner.core import connections, db
from showrunner.scheduler import celery_compat, sql
from showrunner.scheduler.worker.bookkeeping import bookkeeping

logger = logging.getLogger("scheduler.worker.wrapping")

Row = dict[str, Any]

# It need not wait for the disk, since the runs' own record follows it and does.
SAVE = """
    INSERT INTO {table} ({columns}, date_created, date_done)
    SELECT {columns}, now(), now() FROM json_populate_recordset(NULL::{table}, %(rows)s)
    WHERE (SELECT set_config('synchronous_commit', 'off', true)) = 'off'
    ON CONFLICT (task_id) DO UPDATE SET {updates}, date_done = now() RETURNING 1 AS saved
"""


@dataclass
class Held:
    task_id: str
    row: Row | None = None


_held: ContextVar[Held | None] = ContextVar("held", default=None)


@contextmanager
def holding(task: Any, task_id: str) -> Iterator[Held]:
    held = Held(task_id)
    token = _held.set(held if _may_hold(task) else None)
    try:
        yield held
    finally:
        _held.reset(token)


def save(rows: list[Row]) -> None:
    if not rows:
        return
    try:
        bookkeeping.together("results", _save, {row["task_id"]: row for row in rows})
    except Error as error:
        if len(rows) == 1 or connections.is_outage(error):
            logger.warning("A result was not stored: %r", error)
            return
        for row in rows:
            save([row])


def _save(by_task: dict[str, Row]) -> dict[str, None]:
    rows = list(by_task.values())
    statement = SAVE.format(
        table=_model()._meta.db_table,
        columns=", ".join(rows[0]),
        updates=", ".join(f"{column} = excluded.{column}" for column in rows[0]),
    )
    sql.fetch(statement, rows=sql.records(rows))
    return {}


@cache
def _may_hold(task: Any) -> bool:
    """Not if any of the project's code could tell."""
    model = _model()
    return (
        model is not None
        and router.db_for_write(model) == db.alias()
        and type(task.backend).__module__.startswith("django_celery_results.")
        and not (pre_save.has_listeners(model) or post_save.has_listeners(model))
        and not celery_compat.is_result_watched(task)
    )


@cache
def _model() -> Any:
    """The backend's model if it is installed, with its manager wrapped."""
    if not apps.is_installed("django_celery_results"):
        return None
    model = apps.get_model("django_celery_results", "TaskResult")
    manager: Any = type(model._default_manager)
    store = manager.store_result

    def hold_or_store(self: Any, *args: Any, using: str | None = None, **row: Any) -> Any:
        if (held := _held.get()) and row.get("task_id") == held.task_id:
            held.row = row if row.get("status") == states.SUCCESS and not (args or using) else None
            if held.row:
                return None
        return store(self, *args, using=using, **row)

    manager.store_result = hold_or_store
    return model
