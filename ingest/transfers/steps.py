"""A transfer from any step to its end. Each step starts from what the database says."""

from uuid import UUID

from ingest.bucket import storage, unfinished_uploads
from ingest.errors import InvalidFile, PartsRefused, SourceChanged, StoreError, describe
from ingest.media.inspection import NoPicture, inspect
from ingest.models import Kind, Partner, Step, Transfer
from ingest.models.transfers import ACTIVE, UNSTORED
from ingest.remote import manifests
from ingest.remote.connections import Connection
from ingest.remote.sftp import File, Session
from ingest.transfers import checksums, copying, source_cleanup, sources, videos
from ingest.transfers.claims import Claim, ClaimLost, claim
from showrunner.core import clock

FIRST_MEDIA_FIELDS = ("duration", "width", "height", "video_codec", "audio_codec")


def advance(transfer_id: UUID, connection: Connection) -> Transfer:
    """Do all that can be done now. A failure is recorded on the transfer, and raised."""
    with claim(transfer_id) as held:
        transfer = held.transfer
        try:
            with storage.translate_errors():
                _advance(held, connection)
        except Exception as error:
            if _is_failure(held, error):
                raise
    unfinished_uploads.discard_leftover(transfer)
    return transfer


def _is_failure(held: Claim, error: Exception) -> bool:
    """Record the error, unless the transfer has passed out of this attempt's hands."""
    try:
        held.write(error=describe(error))
    except ClaimLost:
        held.transfer.refresh_from_db()
        if held.transfer.step in ACTIVE:
            raise
        return False
    return True


def _advance(held: Claim, connection: Connection) -> None:
    transfer = held.transfer
    copied_aside = False
    if transfer.step in UNSTORED:
        try:
            if transfer.kind == Kind.MANIFEST and not transfer.delivery_id:
                checksums.check_stored_videos(held, connection.sftp)
            else:
                copied_aside = _store(held, connection) and bool(transfer.aside)
        except SourceChanged as change:
            if transfer.aside:
                source_cleanup.clear_sidecars(connection.sftp, transfer)
            held.finish(Step.DROPPED, str(change), present=False)
        except InvalidFile as flaw:
            held.quarantine(str(flaw))
    if transfer.step not in (Step.STORED, Step.RETIRING):
        return
    if transfer.partner.afterwards == Partner.Afterwards.KEEP:
        held.finish(Step.DONE, transfer.reason, retire_at=None)
    elif transfer.retire_at and transfer.retire_at > clock.now():
        held.write(due_at=transfer.retire_at)
    else:
        source_cleanup.retire(held, connection.sftp, copied_aside=copied_aside)


def _store(held: Claim, connection: Connection) -> bool:
    """Returns whether this attempt read the source itself."""
    transfer = held.transfer
    # An earlier attempt may have completed the upload, and died before it could publish.
    if transfer.step == Step.VERIFYING and transfer.upload_id and _verify(held):
        _publish(held)
        return False

    if transfer.aside:
        source_cleanup.take(held, connection.sftp)
    _inspect(held, connection.sftp)
    if transfer.kind == Kind.MARKER:
        with sources.opened(connection.sftp, transfer) as file:
            sums = {name: sources.digest(file, transfer.size, name) for name in ("sha256", "md5")}
        held.finish(Step.VERIFIED, **sums)
        return True
    parts = _copy(held, connection)
    if not _reuse_object(held):
        _complete(held, parts)
        if not _verify(held):
            raise StoreError("S3 has no object for the completed upload.")
        _publish(held)
    return True


def _inspect(held: Claim, sftp: Session) -> None:
    transfer = held.transfer
    if transfer.step == Step.QUEUED:
        held.write(step=Step.INSPECTING)
    with sources.opened(sftp, transfer) as file:
        if transfer.fingerprint:
            sources.check_fingerprint(file, transfer)
        else:
            held.write(fingerprint=sources.fingerprint(file, transfer.size))
        is_unjudged = transfer.step == Step.INSPECTING and transfer.kind == Kind.VIDEO
        facts = _judge(file, transfer) if is_unjudged else {}
    held.write(step=Step.COPYING, error="", **facts)


def _judge(file: File, transfer: Transfer) -> dict[str, object]:
    try:
        details = inspect(file.read, transfer.size)
    except InvalidFile as flaw:
        if isinstance(flaw, NoPicture) and transfer.delivery_id:
            return {"kind": Kind.DUB if flaw.has_sound else Kind.OTHER}
        if transfer.released:
            return {}
        raise
    media = {name: details.pop(name) for name in FIRST_MEDIA_FIELDS}
    return {"media": media, "media_details": details}


def _copy(held: Claim, connection: Connection) -> list[storage.Part]:
    """Upload the parts, and compare what was read with the partner's checksums."""
    transfer = held.transfer
    stated = checksums.stated(held, connection.sftp)
    if not (stated or transfer.aside):
        source_cleanup.take_before_copy(held, connection.sftp)
    # A delivery's manifest may yet change, or list this file again in a later version.
    algorithms = {"md5"} if transfer.delivery_id else _algorithms(stated)
    parts, sums = copying.copy(held, connection, algorithms)
    if len(parts) > 1:  # A checksum may have arrived during a long copy.
        stated = checksums.stated(held, connection.sftp) or stated
    with sources.opened(connection.sftp, transfer) as file:
        sources.check_fingerprint(file, transfer)
        for name in _algorithms(stated) - sums.keys():
            sums[name] = sources.digest(file, transfer.size, name)
    if fault := checksums.mismatch(stated, sums):
        latest = videos.latest_version(transfer.partner, transfer.path)
        if latest and latest.sha256 == sums["sha256"]:
            videos.withdraw(transfer.partner, latest, fault)
        raise InvalidFile(fault)
    checked = bool(stated)
    held.write(step=Step.VERIFYING, checked=checked, proven=transfer.proven or checked, **sums)
    return parts


def _complete(held: Claim, parts: list[storage.Part]) -> None:
    transfer = held.transfer
    try:
        with storage.translate_errors():
            storage.Upload.of(transfer).complete(parts, transfer.size, transfer.crc32)
    except PartsRefused:
        copying.abandon_upload(held)
        raise


def _algorithms(stated: checksums.Stated) -> set[str]:
    return {manifests.algorithm(digest) for _, digest in stated}


def _reuse_object(held: Claim) -> bool:
    """Bytes that are stored already make no second object."""
    transfer = held.transfer
    if transfer.delivery is None:
        latest = videos.latest_version(transfer.partner, transfer.path)
        if video := videos.find_duplicate(transfer, latest):
            videos.stop_loop(transfer)
            videos.mark_stored(held, video)
        return bool(video)
    asset = transfer.delivery.latest_assets().get(transfer.path)
    if not asset or asset.sha256 != transfer.sha256 or (asset.video and asset.video.withdrawn_at):
        return False
    if not storage.matches(asset.bucket, asset.key, transfer):
        return False
    videos.stop_loop(transfer)
    copying.abandon_upload(held)
    reused = {"bucket": asset.bucket, "key": asset.key, "kind": asset.kind}
    held.finish(Step.VERIFIED, copied=transfer.size, **reused)
    return True


def _publish(held: Claim) -> None:
    if held.transfer.delivery_id:
        held.finish(Step.VERIFIED)
    else:
        videos.publish(held)


def _verify(held: Claim) -> bool:
    """False if there is no object yet. A wrong one is discarded, and fails the attempt."""
    transfer = held.transfer
    verdict = storage.matches(transfer.bucket, transfer.key, transfer)
    if verdict is False:
        copying.abandon_upload(held)
        raise StoreError("S3 kept other bytes than were sent. The object was discarded.")
    held.verified = transfer.key if verdict else ""
    return bool(verdict)
