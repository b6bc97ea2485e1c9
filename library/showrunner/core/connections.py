"""Connections that behave alike whatever the project's pool, pooler or failover does to them."""

import logging
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

from django.db import Error, InterfaceError, OperationalError, connections
from django.db.backends.signals import connection_created

from showrunner.core import db

logger = logging.getLogger("scheduler.worker.line")

T = TypeVar("T")

# A key of an entry in DATABASES: PostgreSQL settings for each of its sessions.
SETTINGS = "SESSION_SETTINGS"
READ_ONLY = "25006"
IDLE = 0  # libpq's word for a connection that is in no transaction.

# For the connections that are the scheduler's alone. A frozen process must let go of its rows.
# And statistics always lag tables that fill and empty within seconds, so they are overruled.
TUNED = {
    "idle_in_transaction_session_timeout": "5s",
    "tcp_user_timeout": "10s",
    **{f"enable_{plan}": "off" for plan in ("seqscan", "bitmapscan", "hashjoin", "mergejoin")},
    "jit": "off",
}
# For a connection that makes the same few statements for ever, and so prepares them.
PREPARED = TUNED | {"plan_cache_mode": "force_generic_plan"}


def dedicated(settings: Mapping[str, str] = TUNED) -> Any:
    """A connection to our database that is in no pool, and stays open until it breaks."""
    connection = db.connection().copy()
    connection.settings_dict["OPTIONS"].pop("pool", None)
    connection.settings_dict |= {"CONN_MAX_AGE": None, "CONN_HEALTH_CHECKS": False}
    connection.settings_dict[SETTINGS] = settings
    connection.inc_thread_sharing()
    return connection


@contextmanager
def using(connection: Any) -> Iterator[None]:
    """Send this thread's queries of our database, the ORM's included, to a dedicated connection."""
    usual, connections[connection.alias] = connections[connection.alias], connection
    try:
        yield
    except Exception:
        # One that still works is kept, since the server may have no room for another.
        if connection.connection is not None and (
            connection.close_at or not connection.is_usable()
        ):
            connection.close()
        raise
    except BaseException:
        connection.close()  # It may be half-way through a query.
        raise
    finally:
        connections[connection.alias] = usual


def is_behind_pooler(connection: Any) -> bool:
    """If so, its next transaction may be in another session, so nothing may be left in this one."""
    connection.ensure_connection()
    return bool(getattr(connection, "behind_pooler", False))


def is_outage(error: BaseException) -> bool:
    """Whether the database is away or takes no writes, so that the same work may succeed later."""
    # The server may end a session with an error of any class, such as for an idle transaction.
    details = getattr(error.__cause__, "diag", None)
    ended = getattr(details, "severity_nonlocalized", None) == "FATAL"
    return ended or isinstance(error, OperationalError | InterfaceError) or _is_read_only(error)


def persistently(work: Callable[[], T], seconds: float) -> T:
    """Do `work`, waiting up to `seconds` for the end of an outage."""
    deadline, pause = time.monotonic() + seconds, 0.0
    while True:
        try:
            return work()
        except Error as error:
            if not is_outage(error) or time.monotonic() > deadline:
                raise
            logger.warning("The database did not answer, and is asked again: %s", error)
            connections.close_all()
            time.sleep(pause)
            pause = min(pause + 0.25, 2)


@contextmanager
def statement(connection: Any) -> Iterator[None]:
    """What goes around each statement, whether Django sends it or we do."""
    try:
        with connection.wrap_database_errors:
            raw = connection.connection
            pooled = getattr(connection, "behind_pooler", False)
            if pooled and not raw.autocommit and raw.info.transaction_status == IDLE:
                _apply_settings(connection, "SET LOCAL")
            yield
    except Error as error:
        if _is_read_only(error):
            # It answers Django's health check, and after a failover it would do so for ever.
            connection.close_at = time.monotonic()
        raise


def install() -> None:
    connection_created.connect(_on_connect)


def _on_connect(connection: Any, **_: Any) -> None:
    if connection.vendor != "postgresql":
        return
    if _wrapper not in connection.execute_wrappers:
        connection.execute_wrappers.insert(0, _wrapper)  # `execute_wrapper` pops the last.
    raw = connection.connection
    reported = map(raw.info.parameter_status, ["in_hot_standby", "default_transaction_read_only"])
    if "on" in reported and connection.alias == db.alias():
        connection.close_at = time.monotonic()  # It serves one task or request, and is not kept.
    if not connection.settings_dict.get(SETTINGS):
        return
    with connection.wrap_database_errors:
        # A pooler invents the process id that it gives its clients.
        (backend,) = raw.execute("SELECT pg_backend_pid()").fetchone()
        connection.behind_pooler = backend != raw.info.backend_pid
        if connection.behind_pooler:
            connection.settings_dict["DISABLE_SERVER_SIDE_CURSORS"] = True
        else:
            _apply_settings(connection, "SET")


def _wrapper(execute: Callable[..., T], sql: str, params: Any, many: bool, context: Any) -> T:
    with statement(context["connection"]):
        return execute(sql, params, many, context)


def _apply_settings(connection: Any, verb: str) -> None:
    settings = connection.settings_dict[SETTINGS].items()
    connection.connection.execute("; ".join(f"{verb} {name} = '{to}'" for name, to in settings))


def _is_read_only(error: BaseException) -> bool:
    return getattr(error.__cause__, "sqlstate", None) == READ_ONLY
