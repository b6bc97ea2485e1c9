"""A job, its PeriodicTask and its schedule as one flat row, read a batch at a time."""

import json
import zlib
from collections.abc import Iterable
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any, NamedTuple

from showrunner.core.errors import Refused
from showrunner.scheduler import sql
from showrunner.scheduler.calendars import (
    EPOCH,
    Bounded,
    Calendar,
    Cron,
    Every,
    Once,
    Solar,
    limited,
)
from showrunner.scheduler.calendars.rules import STAND_IN, Rules
from showrunner.scheduler.models import Dialect, When
from showrunner.scheduler.queues import check_name

SHORTEST_INTERVAL = timedelta(seconds=0.1)


class Definition(NamedTuple):
    """The fields are the columns of READ, in its order."""

    id: int
    group: str
    owner: str
    dialect: str
    jitter: timedelta
    when: When
    overlap: str
    missed: str
    missed_max_age: timedelta | None
    shadow: bool
    paused_at: datetime | None
    resumed_at: datetime | None
    paused_until: datetime | None
    paused_by: str
    pause_reason: str
    changed_at: datetime
    planned: bool
    last_slot: datetime | None
    next_slot: datetime | None
    gap_id: int | None
    lane: int
    countdown: timedelta
    refusal: str
    rate_limit: str | None
    # When another scheduler last fired it, if that was after our next slot came due.
    fired_elsewhere_at: datetime | None
    name: str
    task: str
    args: str
    kwargs: str
    queue: str | None
    exchange: str | None
    routing_key: str | None
    priority: int | None
    enabled: bool
    one_off: bool
    expire_seconds: int | None
    start_time: datetime | None
    expires: datetime | None
    # One of these four kinds of schedule, or none.
    at: datetime | None
    every: int | None
    period: str
    event: str | None
    latitude: Decimal
    longitude: Decimal
    tz: str
    cron: str | None
    # What those rows cannot hold, as JSON.
    rules: str | None


# We set `last_run_at` just before we record a run, so a later value is not ours.
# Every job has a PeriodicTask. The join is an outer one so that it starts from the jobs, whatever
# the planner believes after a bulk load.
READ = f"""
    SELECT j.id, j."group", j.owner, j.dialect, j.jitter, j."when", j.overlap, j.missed,
           j.missed_max_age, j.shadow, j.paused_at, j.resumed_at, j.paused_until, j.paused_by,
           j.pause_reason, j.changed_at, j.planned,
           j.last_slot, j.next_slot, j.gap_id, j.lane, j.countdown, j.refusal, j.rate_limit,
           CASE WHEN (p.last_run_at BETWEEN j.next_slot AND now()) IS TRUE
                 AND p.last_run_at > coalesce((
                     SELECT created_at {sql.latest_first("j.id", "source = 'schedule'")} LIMIT 1
                 ), '-infinity') THEN p.last_run_at END AS fired_elsewhere_at,
           p.name, p.task, p.args, p.kwargs, p.queue, p.exchange, p.routing_key, p.priority,
           p.enabled AND j.dormant = '' AS enabled, p.one_off, p.expire_seconds,
           {sql.loadable("p.start_time")} AS start_time, {sql.loadable("p.expires")} AS expires,
           {sql.loadable("k.clocked_time")} AS at,
           i.every, i.period, s.event, s.latitude, s.longitude, c.timezone AS tz,
           replace(translate(
               c.minute || '|' || c.hour || '|' || c.day_of_month || '|' || c.month_of_year
               || '|' || c.day_of_week, ' ', ''), '|', ' ') AS cron,
           j.rules::text
    FROM scheduler_job j
    LEFT JOIN django_celery_beat_periodictask p USING (id)
    LEFT JOIN django_celery_beat_intervalschedule i ON i.id = p.interval_id
    LEFT JOIN django_celery_beat_crontabschedule c ON c.id = p.crontab_id
    LEFT JOIN django_celery_beat_solarschedule s ON s.id = p.solar_id
    LEFT JOIN django_celery_beat_clockedschedule k ON k.id = p.clocked_id
    WHERE j.id = ANY(%(ids)s::int[])
"""


def read(ids: Iterable[int]) -> list[Definition]:
    """To act on what is read, lock the jobs in an earlier statement: a statement that locks as
    it joins sees the other tables as they were before it got the lock."""
    return sql.fetch(READ, Definition, ids=sql.array(ids))


def stand_in(name: str, task: str) -> Definition:
    """What takes the place of a job for a task that is enqueued with none."""
    nothing: Any = dict.fromkeys(Definition._fields)
    identity = {"id": stand_in_id(name), "name": name, "task": task}
    return Definition(**nothing | identity | {"group": "", "owner": "", "shadow": False})


def stand_in_id(name: str) -> int:
    """Stored runs and their keys are found by it, so it must never change."""
    return -1 - (zlib.crc32(name.encode(errors="replace")) >> 1)


def check(job: Definition) -> None:
    """Refuse a stored row whose runs could not be sent, or would do harm."""
    check_name(job.queue or "")
    if job.every:
        check_interval(period(job.every, job.period))
    for field, text, kind in ("args", job.args, list), ("kwargs", job.kwargs, dict):
        if not text or text == repr(kind()):
            continue
        try:
            value = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise Refused(f"{field} is not JSON: {error}.", field=field) from None
        if value and not isinstance(value, kind):
            raise Refused(f"{field} must be a JSON {'array' if kind is list else 'object'}.")


def check_interval(every: timedelta) -> None:
    if timedelta(0) < every < SHORTEST_INTERVAL:
        raise Refused("An interval is 0.1 s or more.")


def calendar(job: Definition, anchor: datetime | None = None) -> Calendar | None:
    """The job's slots, None if it has no schedule, or Refused if the stored one is bad."""
    inner: Calendar
    celery = job.dialect == Dialect.CELERY
    rules = Rules.load(job.rules) if job.rules else None
    if job.every is not None:
        # django-celery-beat counts an interval from the last run, so it keeps the phase it has.
        phase = (anchor or job.next_slot or job.last_slot) if celery else None
        inner = Every(period(job.every, job.period), phase or job.start_time or EPOCH)
    elif rules and job.cron == STAND_IN:
        inner = rules.schedule(job.tz, job.start_time)
    elif job.cron is not None:
        inner = Cron.parse(job.cron, job.tz, celery)
    elif job.event is not None:
        inner = Solar(job.event, float(job.latitude), float(job.longitude))
    elif job.at is not None:
        inner = Once(max(job.at, job.start_time or job.at))
    else:
        return None
    if rules and job.at is None:
        return limited(inner, job.start_time, job.expires, rules.off(job.tz or rules.tz))
    return Bounded(inner, job.start_time, job.expires) if job.start_time or job.expires else inner


def period(every: int, unit: str) -> timedelta:
    try:
        return timedelta(**{unit: every})
    except (TypeError, OverflowError):
        raise Refused(f"Every {every} {unit} is not an interval.") from None


def offset(job: Definition) -> timedelta:
    """How long after each slot the job comes due: its countdown, and its own share of jitter."""
    share = zlib.crc32(job.name.encode()) / 2**32 if job.jitter else 0
    return job.jitter * share + job.countdown


def lane(job: Definition) -> int:
    return zlib.crc32((job.owner or job.task).encode()) >> 1
