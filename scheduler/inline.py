"""Running a job in this process, for an outside scheduler: no beat, worker or broker."""

import time
from typing import Any

from celery.app.trace import build_tracer
from django.db import transaction
from django.db.models import Q, QuerySet
from django.db.models.functions import Now
from kombu.utils.json import loads

from groundwork.audit import Actor
from groundwork.errors import Refused
from scheduler import endings, gates, jobs, pauses, recovery, runs
from scheduler.conf import lease
from scheduler.models import Cause, Gate, Job, Run, Source, State
from scheduler.publishing import HEADER
from scheduler.routing import find_task
from scheduler.worker import wrapping

POLL_SECONDS = 0.25


def run_now(name: str, *, key: str | None = None, by: Actor = None) -> Run:
    """Record a run, wait until its job's and group's limits let it start, and see it to its end."""
    job = jobs.get(name)
    if (task := find_task(job.periodic_task.task)) is None:
        raise Refused(f"The task {job.periodic_task.task} is not registered in this process.")
    _clear_up_after_the_dead(job)
    with transaction.atomic():
        run = runs.trigger(name, key=key, source=Source.OUTSIDE, by=by)
        mine = Run.objects.filter(pk=run.pk, state=State.WAITING)
        if pauses.is_paused(job):
            endings.end(mine, State.SKIPPED, Cause.PAUSED, pauses.REASON)
        # Out of beat's reach for as long as this process keeps moving the time on.
        mine.update(gate=Gate.TIME, due_at=Now() + lease())
    while not run.finished_at:
        if _take_seat(job, mine):
            _execute(task, job, run)
        else:
            time.sleep(POLL_SECONDS)
            _clear_up_after_the_dead(job)
        run.refresh_from_db()
    return run


@transaction.atomic
def _take_seat(job: Job, mine: QuerySet[Run]) -> bool:
    Job.objects.select_for_update(no_key=True).get(pk=job.pk)
    mine = mine.filter(gate=Gate.TIME)
    if not gates.has_a_seat(job.pk):
        mine.update(due_at=Now() + lease())
        return False
    return bool(mine.update(state=State.QUEUED, gate="", due_at=Now(), lease_until=Now() + lease()))


def _execute(task: Any, job: Job, run: Run) -> None:
    stored = job.periodic_task
    wrapping.wrap_tasks()
    wrapping.capture_logs()
    task.__trace__ = build_tracer(task.name, task, app=task.app)
    request = {"id": str(run.task_id), "task": task.name, HEADER: [run.pk, run.attempt + 1]}
    request |= {"periodic_task_name": job.name} | (
        {} if job.store_result else {"ignore_result": True}
    )
    task.__trace__(request["id"], loads(stored.args or "[]"), loads(stored.kwargs or "{}"), request)


def _clear_up_after_the_dead(job: Job) -> None:
    """With no beat, nothing else would, and a killed run would overlap every later one."""
    outside = Run.objects.filter(job=job, finished_at=None, source=Source.OUTSIDE)
    recovery.recover_lost(outside)
    left = Q(gate=Gate.TIME, due_at__lt=Now()) | Q(state=State.QUEUED, lease_until__lt=Now())
    endings.end(outside.filter(left), State.FAILED, Cause.LOST, "Its process died before it began.")
