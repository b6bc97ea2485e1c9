"""Running the few statements that are too hot, or too set-wise, for the ORM."""

import time
from typing import Any

import psycopg
from psycopg.pq import Format
from psycopg.rows import namedtuple_row

from showrunner.core import connections, db

# As a threshold, it prepares only the statements that ask for it.
NEVER = 2**62
# For a few rows, planning takes longer than running. But a plan that was made while a table was
# small must not outlive that for long.
PLAN_SECONDS = 5
# psycopg's own loader, in C. Django puts one in Python in its place.
FAST_INSTANTS: Any = psycopg.adapters.get_loader(
    psycopg.adapters.types["timestamptz"].oid, Format.TEXT
)


def fetch(statement: str, shape: Any = None, /, **params: Any) -> list[Any]:
    """Run `statement` on Django's connection. Gives its rows as named tuples, of `shape` if any.

    It is prepared if the connection asks for that, and its session is ours alone.
    """
    connection = db.connection()
    wanted = "plan_cache_mode" in connection.settings_dict.get(connections.SETTINGS, {})
    prepare = not connections.is_behind_pooler(connection) and wanted
    with connections.statement(connection):
        cursor = _kept_cursor(connection, statement) if prepare else _cursor(connection.connection)
        if shape:
            cursor.row_factory = lambda _: shape._make
        cursor.execute(statement, params, prepare=prepare)
        if cursor.rownumber is None or cursor.pgresult is None:
            return []
        rows = cursor.fetchall()
        cursor.pgresult.clear()  # Or a kept cursor would hold them until it is next used.
        return rows


def _kept_cursor(connection: Any, statement: str) -> psycopg.Cursor[Any]:
    """A cursor that runs the same statement again keeps its adapters, which halves its cost."""
    raw, now = connection.connection, time.monotonic()
    if now > getattr(connection, "plans_expire_at", 0):
        raw.execute("DISCARD PLANS")
        connection.plans_expire_at = now + PLAN_SECONDS
    cursors: dict[str, psycopg.Cursor[Any]] = vars(connection).setdefault("kept_cursors", {})
    if statement not in cursors or cursors[statement].connection is not raw:
        cursors[statement] = _cursor(raw)
        raw.prepare_threshold = NEVER
    return cursors[statement]


def _cursor(on: psycopg.Connection[Any]) -> psycopg.Cursor[Any]:
    cursor = psycopg.Cursor(on, row_factory=namedtuple_row)
    cursor.adapters.register_loader("timestamptz", FAST_INSTANTS)
    return cursor
