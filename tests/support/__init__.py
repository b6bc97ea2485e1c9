"""What the tests of every area share."""

import time


def wait_until(condition, timeout=60, interval=0.05):
    """Return the condition's first true value, or fail the test."""
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"Still {value!r} after {timeout} s")
        time.sleep(interval)
    return value


def rows_read(table):
    """How many of the table's rows this transaction has read so far."""
    from django.db import connection

    query = "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables WHERE relname = %s"
    with connection.cursor() as cursor:
        return cursor.execute(query, [table]).fetchone()[0]
