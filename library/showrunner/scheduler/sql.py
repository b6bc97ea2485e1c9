"""What the scheduler's statements share: their batch size, parameters and subqueries."""

import json
from collections.abc import Iterable
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Any

from showrunner.core.statements import fetch

__all__ = ["BATCH", "array", "distinct", "fetch", "latest_first", "loadable", "records"]

BATCH = 1000


def array(ids: Iterable[int]) -> str:
    return f"{{{','.join(map(str, ids))}}}"


def records(rows: list[dict[str, Any]] | dict[int, Any]) -> str:
    """Many rows as one parameter: a list for `json_to_recordset`, or an object by key."""
    encode = json.JSONEncoder(default=_literal, check_circular=False).encode
    # Row by row, since Python 3.11 holds each token apart until the end, in far more space.
    return encode(rows) if isinstance(rows, dict) else f"[{','.join(map(encode, rows))}]"


def loadable(column: str) -> str:
    """An instant that others write, kept within Python's years. One 'infinity' fails a batch."""
    return f"""CASE WHEN {column} > '9999-01-01Z' THEN '9999-01-01Z'
        WHEN {column} < '0002-01-01Z' THEN '0002-01-01Z' ELSE {column} END"""


def distinct(column: str, where: str) -> str:
    """A subquery of the values of a run's `column`, at one index probe per value, not per row."""
    first = f"SELECT {column} FROM scheduler_run WHERE {where}"
    return f"""(
        WITH RECURSIVE walk(value) AS (
            ({first} ORDER BY {column} LIMIT 1)
            UNION ALL
            SELECT ({first} AND {column} > walk.value ORDER BY {column} LIMIT 1)
            FROM walk WHERE value IS NOT NULL
        ) SELECT value FROM walk WHERE value IS NOT NULL
    )"""


def latest_first(job_id: str, where: str = "true") -> str:
    """The FROM, WHERE and ORDER BY of one job's runs, which only the job's own index can serve.

    Given a plain `job_id =`, the planner may walk all of history in the hope of meeting one soon.
    """
    return f"""FROM scheduler_run WHERE job_id = ANY(ARRAY[{job_id}]) AND {where}
        ORDER BY job_id DESC, slot DESC, id DESC"""


@lru_cache(maxsize=1024)  # A batch is mostly the same few instants.
def _literal(value: datetime | timedelta) -> str:
    return value.isoformat() if isinstance(value, datetime) else f"{value.total_seconds():f} s"
