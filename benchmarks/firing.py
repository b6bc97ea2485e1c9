"""Beat alone, with no worker and no window, beside RedBeat and django-celery-beat."""

import time
from datetime import timedelta
from typing import NamedTuple

from django.db.models import Min
from django_celery_beat.models import IntervalSchedule, PeriodicTask
from redbeat import RedBeatSchedulerEntry

from benchmarks import harness, peers, setups
from showrunner.core import clock
from showrunner.scheduler import locks, sql
from showrunner.scheduler.models import Run
from showrunner.scheduler.slots import planning

PEER_SECONDS = 15
FEW = 1000
# Daily jobs, spread over every minute of the day except the next two hours.
STORE = """
    WITH crontabs AS (
        INSERT INTO django_celery_beat_crontabschedule
            (minute, hour, day_of_month, month_of_year, day_of_week, timezone)
        SELECT extract(minute FROM at)::text, extract(hour FROM at)::text, '*', '*', '*', 'UTC'
        FROM generate_series(now() + '2 h', now() + '23 h', '1 min') AS at RETURNING id
    )
    INSERT INTO django_celery_beat_periodictask (
        name, task, args, kwargs, headers, description, enabled, one_off, total_run_count,
        date_changed, crontab_id
    )
    SELECT 'job ' || n, 'bench.empty', '[]', '{}', '{}', '', true, false, 0, now(),
           (SELECT min(id) FROM crontabs) + n %% (SELECT count(*) FROM crontabs)
    FROM generate_series(%(first)s::int, %(last)s::int) AS n
"""
MAKE_DUE = """
    UPDATE scheduler_job SET next_slot = %(at)s, next_due_at = %(at)s, overlap = 'skip'
    WHERE id %% %(step)s = 0
      AND id IN (SELECT id FROM django_celery_beat_periodictask WHERE task = 'bench.empty')
"""
WEIGHT = """
    SELECT sum(pg_total_relation_size(name))::float AS bytes
    FROM unnest(
        '{django_celery_beat_periodictask, scheduler_job, scheduler_jobname}'::regclass[]
    ) AS name
"""


class Firing(NamedTuple):
    rate: float
    # Seconds from starting beat to its first message.
    first: float
    megabytes: float


def main(scale: float) -> None:
    setups.configure()
    due = round(100_000 * scale)
    setups.reset()
    _store(1, FEW)
    stock = _stock_rate(FEW)
    harness.record(f"django-celery-beat, {FEW:,} stored", stock, "runs/s")
    harness.record("  Showrunner against it", _our_rate(FEW, step=1).rate / stock, "times")
    _store(FEW + 1, due)
    stock = _stock_rate(due)
    harness.record(f"django-celery-beat, {due:,} stored", stock, "runs/s")
    redbeat = _redbeat_rate(due)
    harness.record(f"RedBeat, {due:,} stored", redbeat, "runs/s")
    before = _our_rate(due, step=1)
    harness.record(f"Showrunner, {due:,} stored", before.rate, "runs/s")
    harness.record("  against RedBeat", before.rate / redbeat, "times", at_least=10)
    harness.record("  against django-celery-beat", before.rate / stock, "times")
    for step in 10, 100:
        _store(due * step // 10 + 1, due * step)
        now = _our_rate(due, step)
        harness.record(f"Showrunner, {due:,} due of {due * step:,} stored", now.rate, "runs/s")
        harness.record("  against a tenth as many", now.rate / before.rate, "times", at_least=0.8)
        harness.record("  beat's peak memory", now.megabytes, "MB", at_most=150)
        harness.record("  from starting beat to its first message", now.first, "s", at_most=5)
        before = now
    harness.record("Bytes for a schedule", sql.fetch(WEIGHT)[0].bytes / (due * 100))


def _our_rate(due: int, step: int) -> Firing:
    """The rate is from the first run's being recorded to the last one's being in Redis."""
    locks.client().flushall()
    sql.fetch("TRUNCATE scheduler_run, scheduler_attempt")
    while planning.plan_changed():
        pass
    sql.fetch(MAKE_DUE, at=clock.now(), step=step)
    for statement in "VACUUM ANALYZE", "CHECKPOINT":
        sql.fetch(statement)
    with harness.processes() as fleet:
        launched, memory = time.monotonic(), 0.0
        beat = fleet.beat(*setups.QUIET, env={"SCHEDULER_WINDOW": "0"})
        harness.wait_until(setups.depth, interval=0.02)
        first = time.monotonic() - launched
        while setups.depth() < due:
            assert beat.alive, beat.output
            memory = max(memory, harness.memory_mb(beat))
            time.sleep(0.1)
        ended = clock.now()
    assert setups.depth() == Run.objects.count() == due
    # From just before its first batch was claimed.
    began = PeriodicTask.objects.aggregate(at=Min("last_run_at"))["at"]
    PeriodicTask.objects.exclude(last_run_at=None).update(last_run_at=None)
    return Firing(due / (ended - began).total_seconds(), first, memory)


def _redbeat_rate(due: int) -> float:
    locks.client().flushall()
    yesterday = clock.now() - timedelta(days=1, hours=1)
    for n in range(due):
        entry = RedBeatSchedulerEntry(
            f"job {n}", "bench.empty", timedelta(days=1), app=peers.app, last_run_at=yesterday
        )
        entry.save()
    return _peer_rate("redbeat.RedBeatScheduler", due)


def _stock_rate(due: int) -> float:
    """On the same rows, all overdue. They are put back as they were."""
    table = "django_celery_beat_periodictask"
    sql.fetch("DROP TABLE IF EXISTS kept")
    sql.fetch(f"CREATE TEMPORARY TABLE kept AS SELECT id, crontab_id FROM {table}")
    PeriodicTask.objects.update(
        crontab=None,
        interval=IntervalSchedule.objects.get_or_create(every=1, period="days")[0],
        last_run_at=clock.now() - timedelta(hours=25),
    )
    rate = _peer_rate("django_celery_beat.schedulers:DatabaseScheduler", due)
    sql.fetch(f"""
        UPDATE {table} p SET crontab_id = kept.crontab_id, interval_id = NULL, last_run_at = NULL
        FROM kept WHERE p.id = kept.id
    """)
    return rate


def _peer_rate(scheduler: str, due: int) -> float:
    """From its first message, so its loading is not counted, for up to PEER_SECONDS."""
    with harness.processes() as fleet:
        setups.peer(fleet, "beat", "--scheduler", scheduler)
        before = harness.wait_until(setups.depth, interval=0.02)
        began = time.monotonic()
        harness.wait_until(lambda: setups.depth() >= due or time.monotonic() - began > PEER_SECONDS)
        return (setups.depth() - before) / (time.monotonic() - began)


def _store(first: int, last: int) -> None:
    """With ids that have no gap, so that every `step`th job is as many as is meant."""
    PeriodicTask.objects.exclude(task="bench.empty").delete()
    sql.fetch("SELECT setval('django_celery_beat_periodictask_id_seq', %(id)s, false)", id=first)
    for start in range(first, last + 1, 1_000_000):
        sql.fetch(STORE, first=start, last=min(last, start + 999_999))
