"""Giving ended runs a fresh start, under their job as it is now. Their attempts are kept."""

from django.contrib.postgres.functions import RandomUUID
from django.db.models import Case, QuerySet, When
from django.db.models.functions import Now

from scheduler import definitions, pauses, recording
from scheduler.models import Gate, Run, Source, State
from scheduler.routing import Router

# Only these runs are given arguments. Any other that has some has them from `self.retry`.
GIVEN_ARGUMENTS = Source.MANUAL, Source.REQUEST, Source.OUTSIDE


def revive(runs: QuerySet[Run], *, despite_pause: bool = False) -> int:
    count, router = 0, Router()
    for job in definitions.read(set(runs.values_list("job", flat=True))):
        count += runs.filter(job=job.id).update(
            state=State.WAITING,
            gate=Gate.JOB,
            cause="",
            reason="",
            failures=0,
            deaths=0,
            task_retries=0,
            args=Case(When(source__in=GIVEN_ARGUMENTS, then="args")),
            kwargs=Case(When(source__in=GIVEN_ARGUMENTS, then="kwargs")),
            forced=despite_pause and pauses.is_paused(job),
            shadow=job.shadow,
            group=job.group,
            # Workers remember a revoked id, and would drop it again.
            task_id=RandomUUID(),
            turn=Now(),
            due_at=Now(),
            expires_at=None,
            finished_at=None,
            dismissed_at=None,
            **recording.placement(job, router),
        )
    return count
