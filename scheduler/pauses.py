"""Pausing and resuming jobs, a group or everything.

A paused job's slots are skipped. Its runs that were already waiting are held until it resumes.
"""

from collections.abc import Mapping
from typing import Any

from django.db import transaction
from django.db.models import Q, QuerySet
from django.db.models.functions import Now
from django_celery_beat.models import PeriodicTask

from groundwork import audit
from groundwork.audit import Actor
from scheduler import groups
from scheduler.models import Group, Job
from scheduler.selections import audit_each
from scheduler.slots import Pause

REASON = "Skipped as paused: the job, its group or everything was paused."
PAUSED = Q(paused_at__isnull=False, resumed_at=None)
# Whether the job `j` is paused now, for statements that join it.
PAUSED_SQL = """(
    j.paused_at IS NOT NULL AND j.resumed_at IS NULL OR EXISTS (
        SELECT FROM scheduler_group g
        WHERE g.name IN (j."group", '*') AND g.paused_at IS NOT NULL AND g.resumed_at IS NULL
    )
)"""


@transaction.atomic
def pause(jobs: QuerySet[Job], *, by: Actor = None) -> int:
    """Say how many were not paused already."""
    changing = jobs.exclude(PAUSED)
    audit_each("pause", changing, by=by)
    return changing.update(paused_at=Now(), resumed_at=None)


@transaction.atomic
def resume(jobs: QuerySet[Job], *, by: Actor = None) -> int:
    """Also enables what was disabled through django-celery-beat, except a spent one-off."""
    disabled = Q(periodic_task__enabled=False) & ~Q(
        periodic_task__one_off=True, last_slot__isnull=False
    )
    count = audit_each("resume", jobs.filter(PAUSED | disabled), by=by)
    PeriodicTask.objects.filter(job__in=jobs.filter(disabled)).update(enabled=True)
    jobs.filter(PAUSED).update(resumed_at=Now())
    return count


@transaction.atomic
def pause_group(name: str = Group.EVERYTHING, *, by: Actor = None) -> None:
    """Jobs keep their own pauses, and a job that joins the group later is paused too."""
    group = groups.get(name)
    if Group.objects.filter(~PAUSED, pk=name).update(paused_at=Now(), resumed_at=None):
        audit.record("pause", group, by=by)


@transaction.atomic
def resume_group(name: str = Group.EVERYTHING, *, by: Actor = None) -> None:
    group = groups.get(name)
    if Group.objects.filter(PAUSED, pk=name).update(resumed_at=Now()):
        audit.record("resume", group, by=by)


def of(job: Any, groups: Mapping[str, Group]) -> list[Pause]:
    """The latest pause of the job, of its group and of everything."""
    holders = job, groups.get(job.group), groups.get(Group.EVERYTHING)
    return [(each.paused_at, each.resumed_at) for each in holders if each and each.paused_at]


def is_paused(job: Any, groups: Mapping[str, Group] | None = None) -> bool:
    """For a list of jobs, pass the groups in, and it costs no query."""
    if groups is None:
        groups = Group.objects.in_bulk([job.group, Group.EVERYTHING])
    return any(ended is None for _, ended in of(job, groups))
