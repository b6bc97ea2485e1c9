"""Removing a source that is stored.

Checking a name and then deleting it could delete a newer upload. So the source is renamed to a
recorded name that is used once, every byte is read there, and only that name is deleted. If the
rename caught a newer upload it stays under that name, where the next scan takes it as a new file.

A large file that is known to be whole is renamed before its copy, so the copy is that reading.
"""

import posixpath
from contextlib import suppress

from django.conf import settings

from ingest import names
from ingest.bucket import storage
from ingest.errors import Disconnected, Missing, PartnerError, SourceChanged, StoreError
from ingest.models import Kind, Partner, Step, Transfer
from ingest.remote.sftp import Session
from ingest.transfers import sources
from ingest.transfers.claims import Claim, ClaimLost


def take_before_copy(claim: Claim, sftp: Session) -> None:
    """Rename the source now, if that spares a second reading and nothing can still reject it."""
    transfer = claim.transfer
    is_large = settings.INGEST_REREAD_BYTES < transfer.size <= storage.MAX_SIZE
    is_kept = transfer.partner.afterwards == Partner.Afterwards.KEEP
    if is_kept or transfer.delivery_id or not (is_large and transfer.proven):
        return
    try:
        take(claim, sftp)
    except PartnerError as error:
        if isinstance(error, Disconnected) or sftp.lstat(transfer.partner.locate(transfer.aside)):
            raise
        claim.write(aside="")  # A server that refuses the rename still gets its video stored.


def take(claim: Claim, sftp: Session) -> None:
    """Have the source under our own name, unless an earlier attempt has seen to that."""
    transfer, locate = claim.transfer, claim.transfer.partner.locate
    if not (transfer.aside and sftp.lstat(locate(transfer.aside))):
        _set_aside(claim, sftp)
    # From here on, whatever has the source's name is a new file.
    claim.write(present=False)
    # Where a rename is a copy, it changes the mtime. The content decides whether it is the same.
    if stat := sftp.lstat(locate(transfer.aside)):
        transfer.mtime = stat.mtime


def retire(claim: Claim, sftp: Session, *, copied_aside: bool) -> None:
    """`copied_aside`: this attempt has just read the whole source under our own name."""
    transfer = claim.transfer
    reason = transfer.reason
    try:
        _check_object(claim)
        if transfer.aside and transfer.step == Step.STORED:
            claim.write(step=Step.RETIRING)
            _hold_sidecars(claim, sftp)  # A checksum may have arrived during the copy.
        take(claim, sftp)
        with sources.opened(sftp, transfer) as file:
            if copied_aside:
                sources.check_fingerprint(file, transfer)
            else:
                sources.check_every_byte(file, transfer)
        with suppress(Missing):
            _dispose(sftp, transfer, transfer.aside, transfer.path)
    except SourceChanged as change:
        reason = reason or ("" if transfer.aside and _is_gone(sftp, transfer) else str(change))
    clear_sidecars(sftp, transfer)
    claim.finish(Step.DONE, reason, present=False)


def _check_object(claim: Claim) -> None:
    transfer = claim.transfer
    stored = transfer.video or transfer
    if transfer.kind == Kind.MARKER or storage.matches(
        stored.bucket, stored.key, transfer, again=stored.key == claim.verified
    ):
        return
    fault = f"s3://{stored.bucket}/{stored.key} is missing or has other bytes than were sent"
    if transfer.aside and transfer.step == Step.STORED:
        raise SourceChanged(f"{fault}, so the source is stored again.")
    raise StoreError(
        f"{fault}, so the source is kept. Touch it, or upload it again, to store a new version."
    )


def _is_gone(sftp: Session, transfer: Transfer) -> bool:
    """As after an attempt that deleted the source and died before it could say so."""
    return not any(
        sftp.lstat(transfer.partner.locate(path)) for path in (transfer.source, transfer.aside)
    )


def _set_aside(claim: Claim, sftp: Session) -> None:
    transfer, locate = claim.transfer, claim.transfer.partner.locate
    transfer.refresh_from_db(fields=["present", "sidecars"])
    if not transfer.present:
        raise SourceChanged("The source changed.")
    sources.check_stat(sftp, transfer, transfer.source)
    claim.write(
        step=Step.RETIRING if transfer.step == Step.STORED else transfer.step,
        aside=names.aside(transfer.source, transfer.pk, transfer.attempt),
    )
    # Sidecars go first: a marker left behind would vouch for the next upload of this name.
    _hold_sidecars(claim, sftp)
    claim.write()  # A worker that has been overtaken by now need not disturb a newer upload.
    with suppress(Missing), sftp.time_to_copy(transfer.size):
        sftp.rename(locate(transfer.source), locate(transfer.aside))


def _hold_sidecars(claim: Claim, sftp: Session) -> None:
    transfer, locate = claim.transfer, claim.transfer.partner.locate
    for path, stamp in transfer.sidecars.items():
        held = locate(_held_sidecar(transfer, path))
        if _stamp(sftp, locate(path)) != stamp or sftp.lstat(held):
            continue
        with suppress(Missing):
            sftp.rename(locate(path), held)
            if _stamp(sftp, held) != stamp:
                try:
                    claim.write()
                except ClaimLost:  # This worker was frozen, and caught a newer upload's.
                    sftp.rename(held, locate(path))
                    raise


def clear_sidecars(sftp: Session, transfer: Transfer) -> None:
    for path in transfer.sidecars:
        held = _held_sidecar(transfer, path)
        if sftp.lstat(transfer.partner.locate(held)):
            _dispose(sftp, transfer, held, path)


def _held_sidecar(transfer: Transfer, path: str) -> str:
    suffix = path.removeprefix(posixpath.splitext(transfer.source)[0])
    return posixpath.join(posixpath.dirname(path), f"{names.OURS}{transfer.pk.hex}{suffix}")


def _stamp(sftp: Session, path: str) -> list[int] | None:
    stat = sftp.lstat(path)
    return stat.stamp if stat else None


def _dispose(sftp: Session, transfer: Transfer, held: str, path: str) -> None:
    partner = transfer.partner
    if partner.afterwards == Partner.Afterwards.DELETE:
        sftp.remove(partner.locate(held))
        return
    target = partner.locate(posixpath.join(partner.move_to, path))
    if sftp.lstat(target):
        folder, name = posixpath.split(target)
        target = posixpath.join(folder, str(transfer.pk), name)
    _make_folder(sftp, posixpath.dirname(target))
    try:
        with sftp.time_to_copy(transfer.size):
            sftp.rename(partner.locate(held), target)
    except Missing as error:
        if sftp.lstat(partner.locate(held)):
            raise PartnerError(f"Cannot move {path} to {target}.") from error


def _make_folder(sftp: Session, folder: str) -> None:
    if folder.strip("/") and not sftp.lstat(folder):
        _make_folder(sftp, posixpath.dirname(folder))
        try:
            sftp.mkdir(folder)
        except PartnerError:
            if not sftp.lstat(folder):  # Another transfer may have been quicker.
                raise
