"""The limit on calls a second, shared through the database by every process."""

import time

from django.conf import settings
from django.db import connection

# How far ahead turns are handed out. A hold takes effect as soon.
SHORTEST_HORIZON, LONGEST_HORIZON = 0.2, 2.0

# A mark is the next free turn. Take as many as are wanted and begin within the horizon.
TAKE_TURNS = """
WITH free AS (
    SELECT greatest(at, clock_timestamp()) AS start FROM payments_mark
    WHERE name = %(name)s FOR UPDATE
), offer AS (
    SELECT start, extract(epoch FROM start - clock_timestamp())::float AS wait FROM free
), taken AS (
    SELECT *, greatest(0, least(%(wanted)s, ceil((%(horizon)s - wait) * %(rate)s))) AS turns
    FROM offer
)
UPDATE payments_mark SET at = start + turns / %(rate)s * interval '1 second'
FROM taken WHERE name = %(name)s
RETURNING wait, turns::int
"""
FIRST_TURN = "INSERT INTO payments_mark VALUES (%(name)s, now()) ON CONFLICT DO NOTHING"


class Turns:
    """One charger's turns at one endpoint.

    It books as far ahead as it has gone without a turn. So slow rounds, on a busy machine or with
    a distant database, still use the whole rate, and one that is passed over soon comes first.
    """

    def __init__(self, endpoint: str) -> None:
        self._name = f"next {endpoint}"
        self._served_at = time.monotonic()

    def take(self, wanted: int) -> list[float]:
        """Up to `wanted` turns, each as the seconds to wait before making the call."""
        now = time.monotonic()
        horizon = max(SHORTEST_HORIZON, now - self._served_at + SHORTEST_HORIZON / 2)
        turns = _book(self._name, wanted, min(horizon, LONGEST_HORIZON))
        if turns or not wanted:
            self._served_at = now
        return turns


def _book(name: str, wanted: int, horizon: float) -> list[float]:
    rate = float(settings.BILLING_RATE)
    if not rate or not wanted:
        return [0.0] * wanted
    params = {"name": name, "wanted": wanted, "rate": rate, "horizon": horizon}
    with connection.cursor() as cursor:
        cursor.execute(TAKE_TURNS, params)  # type: ignore[arg-type]
        if not cursor.rowcount:
            cursor.execute(FIRST_TURN, params)  # type: ignore[arg-type]
            cursor.execute(TAKE_TURNS, params)  # type: ignore[arg-type]
        wait, turns = cursor.fetchone()
    return [wait + turn / rate for turn in range(turns)]
