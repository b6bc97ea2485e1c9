"""Beat loads this module, so what needs paramiko, boto3 or PyAV is imported on first use."""

from uuid import UUID

from celery import shared_task
from celery.contrib.django.task import DjangoTask
from django.conf import settings

from ingest.errors import Disconnected, StoreAway
from ingest.models import Partner
from showrunner.core.errors import Refused
from showrunner.scheduler import context
from showrunner.scheduler.jobs.dormancy import Prerequisite
from showrunner.scheduler.models import Run, Source

PREREQUISITES = [
    Prerequisite(
        "ingest.move_videos",
        lambda: Partner.objects.filter(enabled=True),
        "It starts once a partner is added and switched on.",
    ),
    Prerequisite("ingest.*", Partner.objects.all, "It starts once a partner is added."),
]


@shared_task(name="ingest.move_videos", send_events=False, ignore_result=True)
def move_videos() -> dict[str, int] | None:
    """Move every partner's complete videos to S3."""
    run = context.current_run()
    # A run that an outside scheduler started has no worker to hand anything to.
    if run and not Run.objects.filter(pk=run.id, source=Source.OUTSIDE).exists():
        if settings.INGEST_BUCKET:
            from ingest.scanning import watcher

            watcher.wake_all()
        context.nothing_to_do()  # Each file that is found gets a run of its own.
        return None
    partners = list(Partner.objects.filter(enabled=True))
    if partners and not settings.INGEST_BUCKET:
        raise Refused("Set INGEST_BUCKET to the S3 bucket that videos are stored in.")
    from ingest.run_once import Pass

    return Pass().run(partners)


@shared_task(name="ingest.transfer", base=DjangoTask, outages=(Disconnected, StoreAway))
def transfer(transfer_id: str) -> str:
    """Take one transfer as far as it can go."""
    from ingest import run_once
    from ingest.transfers import worker

    perform = worker.perform if context.current_run() else run_once.finish
    return run_once.outcome(perform(UUID(transfer_id)))


@shared_task(name="ingest.clean_up_uploads")
def clean_up_uploads() -> int:
    """Abort the multipart uploads that no transfer will finish."""
    from ingest.bucket import unfinished_uploads

    in_use = settings.INGEST_BUCKET and Partner.objects.exists()
    aborted = unfinished_uploads.clean_up() if in_use else 0
    if not aborted:
        context.nothing_to_do()
    return aborted
