"""The lists that the admin and the API share. Each costs what its page holds."""

from collections.abc import Callable
from datetime import datetime
from typing import Any

from django.db.models import Q, QuerySet

from showrunner.core import search
from showrunner.scheduler import definitions, jobs, sql
from showrunner.scheduler.models import Group, Job, JobName, Run, State, pauses
from showrunner.scheduler.monitoring import status

JOBS: dict[str, Callable[[], QuerySet[Job]]] = {
    "paused": status.paused_jobs,
    "overdue": status.overdue_jobs,
    "flagged": status.flagged_jobs,
    "unfired": status.unfired_jobs,
    "left-over": status.left_over_jobs,
}
RUNS: dict[str, Callable[[], QuerySet[Run]]] = {
    "dead": status.dead_letters,
    "late": status.late_runs,
    "stuck": status.stuck_runs,
    "unfinished": status.unfinished,
}

# One index probe per group, however many jobs it has.
GROUP_NAMES = f"""
    WITH RECURSIVE walk(name) AS (
        SELECT min("group") FROM scheduler_job WHERE "group" <> '' AND "group" > %(after)s
        UNION ALL
        SELECT (SELECT min("group") FROM scheduler_job WHERE "group" <> '' AND "group" > name)
        FROM walk WHERE name IS NOT NULL
    )
    (SELECT name FROM walk WHERE name IS NOT NULL LIMIT %(limit)s)
    UNION
    SELECT name FROM scheduler_group g
    WHERE name > %(after)s AND name <> '*'
      AND (num_nonnulls(concurrency, rate_limit, owner_rate_limit) > 0
           OR {pauses.IN_FORCE_SQL.format("g")})
    ORDER BY name LIMIT %(limit)s
"""
LATEST_RUNS = f"""
    SELECT r.* FROM unnest(%(ids)s::int[]) AS j(id), LATERAL (
        SELECT id, job_id, slot, state, cause, idle {sql.latest_first("j.id")} LIMIT %(count)s
    ) r
    ORDER BY r.slot, r.id
"""


def name_contains(term: str, field: str) -> Q:
    """`field` holds the id of a job, perhaps a removed one, with these words in its name."""
    names = JobName.objects.filter(search.containing(term, "name"))
    return search.among(field, names.values_list("pk", flat=True))


def runs_called(name: str) -> Q:
    """Those of the job with this name, and those of the task that were enqueued with no job."""
    jobless = JobName.objects.filter(pk=definitions.stand_in_id(name)).values_list("pk", flat=True)
    if ids := [*jobs.named(name).values_list("pk", flat=True), *jobless]:
        return Q(job__in=ids)
    raise Job.DoesNotExist(f"No job is called {name!r}.")


def runs_of_group(name: str) -> Q:
    """Through the group's jobs and its removed ones, since history has no index by group."""
    present, removed = (
        model._default_manager.filter(group=name).values_list("pk", flat=True)
        for model in (Job, JobName)
    )
    return search.among("job", present.union(removed, all=True))


def runs_since(instant: datetime) -> Q:
    """Those with a slot from then on. A gap that began earlier may reach that far."""
    gaps = Run.objects.filter(state=State.SKIPPED, slot__lt=instant, last_slot__gte=instant)
    ended_since = gaps.filter(idle=False, finished_at__gte=instant)
    return Q(slot__gte=instant) | search.among("pk", ended_since.values_list("pk", flat=True))


def groups(after: str, limit: int) -> list[Group]:
    """By name, those that have a job, a pause or a limit. One that needs no row comes unsaved."""
    names = [row.name for row in sql.fetch(GROUP_NAMES, after=after, limit=limit)]
    stored = Group.objects.in_bulk(names)
    return [stored.get(name) or Group(name=name) for name in names]


def group(name: str) -> Group:
    """As `groups.get`, for readers: it makes no row."""
    if stored := Group.objects.filter(pk=name).first():
        return stored
    if name == Group.EVERYTHING or (name and Job.objects.filter(group=name).exists()):
        return Group(name=name)
    raise Group.DoesNotExist(f"No job is in a group called {name!r}.")


def groups_of(jobs: list[Job]) -> dict[str, Group]:
    """What `pauses.is_paused` needs to know for these jobs."""
    return Group.objects.in_bulk({Group.EVERYTHING, *(job.group for job in jobs)})


def latest_runs(job_ids: list[int], count: int) -> dict[int, list[Any]]:
    """Each job's last runs, the oldest first."""
    latest: dict[int, list[Any]] = {id: [] for id in job_ids}
    for run in sql.fetch(LATEST_RUNS, ids=sql.array(latest), count=count):
        latest[run.job_id].append(run)
    return latest
