"""Prometheus metrics. They are read from the database, so every web process gives the same."""

from collections.abc import Iterable, Iterator
from datetime import timedelta

from prometheus_client.core import GaugeMetricFamily

from showrunner.console import concerns, health, queues, sources, tallies
from showrunner.console.models import Incident
from showrunner.core import clock
from showrunner.scheduler.models import Job, State
from showrunner.scheduler.monitoring import status

RECENT = timedelta(minutes=5)
ENDINGS = [State.SUCCEEDED, State.FAILED, State.CANCELLED, State.SKIPPED]
MOST_JOBS = 200


class Metrics:
    def collect(self) -> Iterator[GaugeMetricFamily]:
        yield from _attention()
        yield from _queues()
        yield from _runs()


def _gauge(
    name: str, help: str, label: str, values: Iterable[tuple[str, float]]
) -> GaugeMetricFamily:
    family = GaugeMetricFamily(f"showrunner_{name}", help, labels=[label])
    for key, value in values:
        family.add_metric([key], value)
    return family


def _attention() -> Iterator[GaugeMetricFamily]:
    passes = [(name, not problem) for name, problem in health.problems().items()]
    yield _gauge("healthy", "1 if this check of /healthz passes.", "check", passes)
    counts = [(concern.key, concern.count()) for concern in concerns.registered()]
    yield _gauge("attention", "The overview's counts, up to 10,000.", "concern", counts)
    live = [("beat", status.live_beats().count()), ("worker", status.live_workers().count())]
    yield _gauge("processes", "Live beats and workers.", "kind", live)
    unresolved = Incident.objects.filter(resolved_at=None).count()
    yield GaugeMetricFamily("showrunner_open_incidents", "Incidents not yet over.", unresolved)


def _queues() -> Iterator[GaugeMetricFamily]:
    found = queues.survey()
    for field, help in [
        ("workers", "Workers that listen."),
        ("waiting", "Runs that wait for room in the broker, up to 10,000."),
        ("queued", "Runs in the broker."),
        ("running", "Runs that a worker has."),
        ("stalled", "1 if runs wait while none begins or ends."),
    ]:
        values = [(queue.name, getattr(queue, field)) for queue in found]
        yield _gauge(f"queue_{field}", help, "queue", values)
    waits = [(queue.name, queue.wait.total_seconds() if queue.wait else 0) for queue in found]
    yield _gauge("queue_wait_seconds", "How long the oldest message has been due.", "queue", waits)


def _runs() -> Iterator[GaugeMetricFamily]:
    now = clock.now()
    end = now.replace(second=0, microsecond=0)
    recent = [row for row in tallies.read(sources.RUNS, end - RECENT, now) if row.start < end]
    ended = [(state, sum(row.count for row in recent if row.series == state)) for state in ENDINGS]
    yield _gauge("recent_runs", "Runs that ended in the last five whole minutes.", "state", ended)
    worst = max((row.peak for row in recent), default=0)
    yield GaugeMetricFamily("showrunner_recent_lateness_seconds", "Their latest start.", worst)

    watched = Job.objects.filter(alert_after__isnull=False, owner="").values_list(
        "periodic_task__name", status.last_success()
    )
    yield _gauge(
        "job_last_success_timestamp_seconds",
        "Of each job that has alert_after; 0 if there is none.",
        "name",
        [(name, at.timestamp() if at else 0) for name, at in watched.order_by("pk")[:MOST_JOBS]],
    )
