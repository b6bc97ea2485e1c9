"""Making a stored object known: its Video and its event, in one transaction."""

import hashlib
import logging
from datetime import datetime, timedelta

from django.conf import settings
from django.db import transaction
from django.db.models import Q

from ingest import names, sidecars
from ingest.bucket import storage
from ingest.errors import InvalidFile, SourceChanged
from ingest.models import Partner, Step, Transfer
from ingest.transfers.claims import Claim
from showrunner.core import clock
from showrunner.outbox.writing.events import emit
from showrunner.scheduler import context
from streaming.models import Video

log = logging.getLogger("ingest.publishing")

MAX_REPEATS = 3
REPEAT_WINDOW = timedelta(minutes=10)


def latest_version(partner: Partner, path: str) -> Video | None:
    return Video.objects.filter(partner=partner.name, path=path).order_by("version").last()


def find_duplicate(transfer: Transfer, latest: Video | None) -> Video | None:
    """Not one that is withdrawn, or whose object is lost: sending it again is how to mend it."""
    video = latest
    if video is None and transfer.renamed_from:
        video = Video.objects.filter(transfers=transfer.renamed_from).first()
    if (
        video
        and _same_bytes(transfer, video)
        and storage.matches(video.bucket, video.key, transfer)
    ):
        return video
    return None


def _same_bytes(transfer: Transfer, video: Video) -> bool:
    return video.sha256 == transfer.sha256 and not video.withdrawn_at


def stop_loop(transfer: Transfer) -> None:
    """Quarantine a file that keeps coming back, since a quarantined file is left alone."""
    earlier = transfer.partner.transfers.filter(
        Q(source__contains=names.OURS) | Q(updated_at__gt=clock.now() - REPEAT_WINDOW),
        path=transfer.path,
        sha256=transfer.sha256,
        step=Step.DONE,
    )
    if not transfer.released and earlier.exclude(aside="").count() > MAX_REPEATS:
        raise InvalidFile(
            f"The file is stored, but has come back {MAX_REPEATS + 1} times after its removal. "
            f"Check that the server really renames and deletes, then remove {transfer.source}."
        )


def publish(claim: Claim) -> None:
    transfer = claim.transfer
    checked = latest_version(transfer.partner, transfer.path)
    if duplicate := find_duplicate(transfer, checked):
        mark_stored(claim, duplicate)
        return
    with transaction.atomic():
        _lock(transfer.partner)
        latest = latest_version(transfer.partner, transfer.path)
        if latest and latest != checked and _same_bytes(transfer, latest):
            mark_stored(claim, latest)
            return
        if latest and latest.transfers.filter(created_at__gt=transfer.created_at).exists():
            raise SourceChanged("A newer upload was stored first.")
        video = create(transfer, latest)
        mark_stored(claim, video)
    context.touched(video)
    log.info("Stored %r as s3://%s/%s.", str(video), video.bucket, video.key)


def create(transfer: Transfer, latest: Video | None) -> Video:
    """The path's next version, and its event. The caller read `latest` under the partner's lock."""
    video = Video.objects.create(
        id=transfer.pk,
        partner=transfer.partner.name,
        path=transfer.path,
        version=latest.version + 1 if latest else 1,
        bucket=transfer.bucket,
        key=transfer.key,
        size=transfer.size,
        sha256=transfer.sha256,
        **transfer.media | transfer.media_details,
    )
    _announce("video.stored", transfer.partner, video)
    return video


def mark_stored(claim: Claim, video: Video) -> None:
    """Record that `video` holds the transfer's bytes, and when the source may go."""
    transfer = claim.transfer
    is_own = video.pk == transfer.pk
    twin = f"version {video.version}" if video.path == transfer.path else video.path
    claim.write(
        step=Step.STORED,
        video=video,
        upload_id="" if is_own else transfer.upload_id,
        reason="" if is_own else f"The same bytes as {twin}: nothing new to store.",
        error="",
        retire_at=retirement(transfer),
    )


def retirement(transfer: Transfer) -> datetime:
    """Silence does not prove that an upload is over: it may have stalled, and go on."""
    return clock.now() + timedelta(seconds=0 if transfer.proven else settings.INGEST_KEEP_SECONDS)


def can_withdraw(video: Video) -> bool:
    """Once a video has matched a checksum, another that differs is about another upload."""
    return not video.withdrawn_at and not any(
        each.checked or each.released or sidecars.checksums(each.sidecars)
        for each in video.transfers.all()
    )


@transaction.atomic
def withdraw(partner: Partner, video: Video, reason: str) -> None:
    """Mark a video that a later checksum contradicts. Its object stays."""
    _lock(partner)
    video.refresh_from_db()
    if can_withdraw(video):
        video.withdrawn_at, video.withdrawn_reason = clock.now(), reason
        video.save(update_fields=["withdrawn_at", "withdrawn_reason"])
        _announce("video.withdrawn", partner, video)
        log.warning("%r is withdrawn. %s", str(video), reason)


def ordering_key(partner: Partner, path: str) -> str:
    """Shared by every event of a path, or of a delivery's folder and the videos in it."""
    if partner.by_folder:
        path = names.title_folder(path) or path
    return f"ingest/{partner.pk}/{hashlib.sha256(path.encode()).hexdigest()}"


def _announce(type: str, partner: Partner, video: Video) -> None:
    order = ordering_key(partner, video.path)
    emit(type, f"video/{video.pk}", video.describe(), ordering_key=order)


def _lock(partner: Partner) -> None:
    """Numbers the versions of a path, and its events, one at a time. A scan takes it first too."""
    Partner.objects.select_for_update(no_key=True).values("pk").get(pk=partner.pk)
