"""What needs attention, and why a run waits. Each query follows the work in hand, not history."""

from datetime import timedelta
from functools import cached_property

from django.db.models import DurationField, Exists, F, OuterRef, Q, QuerySet, Subquery, Value
from django.db.models.functions import Coalesce, Greatest, Now

from showrunner.scheduler import sql
from showrunner.scheduler.conf import lease
from showrunner.scheduler.models import (
    Attempt,
    Gate,
    Group,
    Job,
    Origin,
    Process,
    Run,
    State,
    pauses,
)
from showrunner.scheduler.models.runs import DEAD_LETTER, INLINE
from showrunner.scheduler.monitoring import presence
from showrunner.scheduler.runs import rate_limits
from showrunner.scheduler.runs.endings import FINAL

LATE = timedelta(minutes=1)
# For a job with no timeout of its own.
FAR_TOO_LONG = timedelta(hours=6)

QUEUES_IN_USE = f"""
    SELECT value FROM {sql.distinct("queue", "gate = 'queue'")} waiting UNION
    SELECT value FROM {sql.distinct("queue", "state = 'queued' AND lease_until IS NOT NULL")} sent
"""


def dead_letters() -> QuerySet[Run]:
    return Run.objects.filter(DEAD_LETTER)


def unfinished() -> QuerySet[Run]:
    return Run.objects.filter(finished_at=None)


def in_state(state: str) -> Q:
    """Spelled so that an index serves it, however rare the state is in the history."""
    return Q(state=state) if state in FINAL else Q(state=state, finished_at=None)


def late_runs() -> QuerySet[Run]:
    """Due for over a minute and held by no limit or pause of ours: a beat or a worker is wanted."""
    free = Q(gate__in=[Gate.TIME, Gate.QUEUE]) | Q(state=State.QUEUED)
    return unfinished().filter(free, due_at__lt=Now() - LATE)


def stuck_runs() -> QuerySet[Run]:
    """Running far too long, in a process that is frozen, or on a lost worker that no beat saw."""
    running = Run.objects.filter(state=State.RUNNING, lease_until__isnull=False)
    attempt = Attempt.objects.filter(run=OuterRef("pk"), finished_at=None)
    limit = Coalesce(OuterRef("job__timeout"), Value(FAR_TOO_LONG), output_field=DurationField())
    frozen = Q(heard_at__lt=Now() - 4 * lease())
    too_long = Exists(attempt.filter(frozen | Q(started_at__lt=Now() - LATE - limit)))
    return running.filter(too_long | Q(lease_until__lt=Now() - lease()))


def unfired_jobs() -> QuerySet[Job]:
    """Due for over a minute with no run recorded: no beat is firing, or it is far behind."""
    return Job.objects.filter(next_due_at__lt=Now() - LATE)


def flagged_jobs() -> QuerySet[Job]:
    """Their stored schedule cannot be read, and `error` says why."""
    return Job.objects.exclude(error="")


def paused_groups() -> QuerySet[Group]:
    """Everything is among them, while it is paused."""
    return Group.objects.filter(pauses.PAUSED)


def is_paused() -> Q:
    """Selects the jobs that are paused on their own, with their group or with everything."""
    names = list(paused_groups().values_list("name", flat=True))
    return Q(pk__isnull=False) if Group.EVERYTHING in names else pauses.PAUSED | Q(group__in=names)


def paused_jobs() -> QuerySet[Job]:
    return Job.objects.filter(is_paused())


def upcoming_jobs() -> QuerySet[Job]:
    return Job.objects.filter(next_due_at__isnull=False).exclude(is_paused())


def left_over_jobs() -> QuerySet[Job]:
    """Their entries or their code have gone, and they still fire."""
    return Job.objects.filter(
        origin__in=[Origin.LEFT_OVER, Origin.RETIRED], periodic_task__enabled=True
    )


def last_success() -> Subquery:
    """When a job's latest successful run ended. `sql.latest_first` says why it is so phrased."""
    successes = Run.objects.filter(job__gte=OuterRef("pk"), job__lte=OuterRef("pk"))
    latest = successes.filter(state=State.SUCCEEDED).order_by("-job_id", "-slot", "-id")
    return Subquery(latest.values("finished_at")[:1])


def overdue_jobs() -> QuerySet[Job]:
    """Not paused, and with no success within their `alert_after`."""
    paused_group = Group.objects.filter(
        pauses.PAUSED, Q(name=OuterRef("group")) | Q(name=Group.EVERYTHING)
    )
    return (
        Job.objects.filter(alert_after__isnull=False, periodic_task__enabled=True, shadow=False)
        .filter(dormant="")
        .exclude(pauses.PAUSED | Exists(paused_group))
        .alias(
            ok_at=Greatest(last_success(), "created_at", "resumed_at", "woken_at", "paused_until")
        )
        .filter(ok_at__lt=Now() - F("alert_after"))
    )


def live_beats() -> QuerySet[Process]:
    return presence.live(Process.Kind.BEAT)


def failing_loops() -> dict[str, str]:
    """The loops that keep failing in some live beat, each with its latest error."""
    reports = live_beats().filter(failing__isnull=False).values_list("failing", flat=True)
    return {loop: error for failing in reports for loop, error in sorted((failing or {}).items())}


def live_workers() -> QuerySet[Process]:
    return presence.live(Process.Kind.WORKER)


def unheard_queues() -> list[str]:
    """Queues that have runs to start and no worker."""
    return sorted(
        {row.value for row in sql.fetch(QUEUES_IN_USE)} - {INLINE, *presence.heard_queues()}
    )


class Explainer:
    """Gives runs' reasons. One serves a whole page, and asks who is alive only once."""

    @cached_property
    def _heard(self) -> set[str]:
        return presence.heard_queues()

    @cached_property
    def _has_beat(self) -> bool:
        return live_beats().exists()

    def reason(self, run: Run) -> str:
        if run.finished_at:
            return run.reason
        if run.stopping:
            return f"Being stopped. {run.reason}"
        if run.state == State.RUNNING:
            return ""
        reasons = [self._gate(run), run.reason if _deferred(run) else ""]
        if run.queue == INLINE:
            return reasons[0]
        if run.queue not in self._heard:
            reasons.insert(0, f"Not starting: no worker listens on the queue {run.queue}.")
        if run.state == State.WAITING and not self._has_beat:
            reasons.append("No beat is running to send it.")
        return " ".join(filter(None, reasons))

    def _gate(self, run: Run) -> str:
        match run.gate:
            case Gate.ITEMS:
                return "Waiting for its items to end."
            case Gate.TIME:
                failed = run.attempt and not _deferred(run)
                wait = f"Waiting until {run.due_at:%Y-%m-%d %H:%M:%S} UTC."
                return f"{wait} Attempt {run.attempt}: {run.reason}" if failed else wait
            case Gate.JOB:
                return _at_job_gate(run)
            case Gate.OWNER:
                names = Q(name__in=[run.group, Group.EVERYTHING], owner_rate_limit__isnull=False)
                rates = dict(Group.objects.filter(names).values_list("name", "owner_rate_limit"))
                rate = rates.get(run.group) or rates.get(Group.EVERYTHING)
                return (
                    f"Held by the rate limit of {rate} for the owner {run.owner}." if rate else ""
                )
            case Gate.GROUP:
                if rate := rate_limits.holding_group(run.group):
                    return f"Held by the rate limit of {rate} for the group {run.group}."
                return f"Waiting for room under the limit of the group {run.group}."
            case Gate.QUEUE:
                return f"Waiting for its turn in the queue {run.queue}."
        return ""


def _at_job_gate(run: Run) -> str:
    job = Job.objects.filter(pk=run.job_id).first()
    if not run.forced and (holders := pauses.in_force(job or Job(group=""))):
        return f"Waiting while its job is paused. {holders[0].pause_in_words}"
    if job is None:
        return ""
    if job.rate_limit and rate_limits.holding_job(job.pk):
        return f"Held by its job's rate limit of {job.rate_limit}."
    others = unfinished().filter(job=run.job_id).exclude(pk=run.pk)
    return "Waiting for an earlier run of its job to end." if others.exists() else ""


def _deferred(run: Run) -> bool:
    """Whether its reason is why it was taken back unclaimed, and not how an attempt ended."""
    return bool(run.unknown_since or (run.cause and not run.attempt))
