"""Finding a job's latest runs must not read the others', even where a few jobs have nearly all."""

from datetime import timedelta
from itertools import cycle

import pytest
from django.db import connection

from showrunner.console.metrics import Metrics
from showrunner.scheduler import definitions, jobs, retention, sql
from showrunner.scheduler.beat.pruning import runs, trims
from showrunner.scheduler.models import Job, JobName, Run, Trim
from showrunner.scheduler.monitoring import listing, status
from tests.scheduler.records import add, ago, run_of
from tests.support import rows_read

BUSY_RUNS = 5000


@pytest.fixture
def rare(db):
    """A job whose one run is older than all those of three busy jobs."""
    Job.objects.all().delete()
    busy = cycle([add(f"busy {number}", every=1) for number in range(3)])
    rare = add("rare", every=1, alert_after="30d", keep_last=5)
    run_of(rare, slot=ago(days=2), finished_at=ago(days=2))
    instants = [ago(hours=1, seconds=BUSY_RUNS - n) for n in range(BUSY_RUNS)]
    Run.objects.bulk_create(
        Run(job=job, key=str(at), source="schedule", state="succeeded", slot=at, finished_at=at)
        for job, at in zip(busy, instants, strict=False)
    )
    connection.cursor().execute("ANALYZE scheduler_run")
    return rare


def fire(job):
    Job.objects.filter(pk=job.pk).update(next_slot=ago(days=1))
    job.periodic_task.last_run_at = at = ago(hours=1)
    job.periodic_task.save()
    Run.objects.filter(job=job).update(created_at=ago(days=2))
    assert definitions.read([job.pk])[0].fired_elsewhere_at == at


def list_it(job):
    assert len(listing.latest_runs([job.pk], 10)[job.pk]) == 1


def watch(job):
    assert not status.overdue_jobs()


def measure(job):
    [gauge] = [each for each in Metrics().collect() if "last_success" in each.name]
    assert gauge.samples[0].value == job.runs.get().finished_at.timestamp()


def trim(job):
    Trim.objects.create(job_id=job.pk)
    assert trims.step(retention.policy()).deleted == 0


def prune(job):
    ids = sql.array(job.runs.values_list("pk", flat=True))
    assert runs.delete(ids, retention.policy(), surplus=ids) == 0  # Its alert needs it.


def remove(job):
    jobs.remove(Job.objects.filter(pk=job.pk))
    assert JobName.objects.get(name="rare").removed_at


@pytest.mark.parametrize("work", [fire, list_it, watch, measure, trim, prune, remove])
def test_a_busy_jobs_history_is_not_read_on_behalf_of_a_rare_one(rare, work):
    before = rows_read("scheduler_run")
    work(rare)
    assert rows_read("scheduler_run") - before < 100


@pytest.mark.parametrize("others", [0, BUSY_RUNS])
def test_only_the_latest_of_a_busy_jobs_own_runs_are_read(rare, others, monkeypatch):
    """Whether the planner takes jobs to have many runs each, or one."""
    busy = jobs.get("busy 0")
    Job.objects.filter(pk=busy.pk).update(alert_after=timedelta(days=30), keep_last=BUSY_RUNS)
    Run.objects.bulk_create(
        Run(job_id=-number, key="a", state="succeeded", slot=at, finished_at=at)
        for number, at in enumerate([ago(hours=1)] * others, 1)
    )
    connection.cursor().execute("ANALYZE scheduler_run")
    early = busy.runs.order_by("slot")[20]
    Trim.objects.all().delete()
    Trim.objects.create(job_id=busy.pk, slot=early.slot, run_id=early.pk)
    monkeypatch.setattr(sql, "BATCH", 10)
    before = rows_read("scheduler_run")
    assert len(listing.latest_runs([busy.pk], 10)[busy.pk]) == 10
    assert not status.overdue_jobs()
    assert trims.step(retention.policy()).behind
    assert rows_read("scheduler_run") - before < 100
