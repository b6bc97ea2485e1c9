"""Making a delivery known: its version, assets, videos and events, under the partner's lock."""

import logging
import posixpath
from collections.abc import Mapping

from django.db.models import Max

from ingest.deliveries.verification import Statement
from ingest.models import Asset, Delivery, DeliveryState, Kind, Step, Transfer
from ingest.transfers import videos
from showrunner.core import clock
from showrunner.outbox.writing.events import emit

log = logging.getLogger("ingest.deliveries")

OBJECT = ("kind", "size", "sha256", "md5", "bucket", "key", "video_id")


def publish(delivery: Delivery, new: Mapping[str, Transfer], old: Mapping[str, Asset]) -> None:
    """From here on the sources may go. Every file in `new` is verified."""
    now, statements = clock.now(), delivery.manifests
    listed = {path for each in statements for path in each["digests"]}
    for path, file in new.items():
        if path in old and old[path].key == file.key:
            file.video_id, file.reason = old[path].video_id, "The same bytes as before."
        elif file.kind == Kind.VIDEO:
            file.video = videos.create(file, videos.latest_version(delivery.partner, path))
        file.checked = path in listed and not delivery.released
    # A manifest that every file matches proves them whole, whatever completed the delivery.
    proven = delivery.proven or all(
        file.checked for file in new.values() if file.kind not in (Kind.MANIFEST, Kind.MARKER)
    )
    for file in new.values():
        file.step, file.upload_id, file.proven, file.updated_at = Step.STORED, "", proven, now
        file.due_at = file.retire_at = videos.retirement(file)
    written = ["step", "video", "reason", "checked", "proven", "upload_id", "due_at", "retire_at"]
    Transfer.objects.bulk_update(new.values(), [*written, "updated_at"], batch_size=200)

    files: dict[str, Asset | Transfer] = {**_carried_over(statements, new, old), **new}
    files = {path: file for path, file in files.items() if file.kind != Kind.MARKER}
    delivery.reason, delivery.updated_at = "", now
    if _keys(files) == _keys(old):
        delivery.state, delivery.reason = DeliveryState.UNCHANGED, "It brought nothing new."
        delivery.save()
        return
    versions = delivery.partner.deliveries.filter(folder=delivery.folder)
    delivery.version = (versions.aggregate(last=Max("version"))["last"] or 0) + 1
    delivery.state, delivery.stored_at = DeliveryState.STORED, now
    delivery.save()
    Asset.objects.bulk_create(
        Asset(
            delivery=delivery,
            path=posixpath.relpath(path, delivery.folder),
            **{name: getattr(file, name) for name in OBJECT},
        )
        for path, file in files.items()
    )
    announce("delivery.stored", delivery)
    log.info("Stored version %d of %r: %d files.", delivery.version, str(delivery), len(files))


def announce(type: str, delivery: Delivery) -> None:
    order = videos.ordering_key(delivery.partner, delivery.folder)
    emit(type, f"delivery/{delivery.pk}", delivery.describe(), ordering_key=order)


def _carried_over(
    statements: list[Statement], new: Mapping[str, Transfer], old: Mapping[str, Asset]
) -> dict[str, Asset]:
    """The last version's files stay, so that a partner can send a correction alone.

    A manifest that also lists files that have not changed describes the whole of its folder, so
    what it omits is left out. An old manifest is left out once any file has changed.
    """
    changed = {
        path
        for path, file in new.items()
        if file.kind != Kind.MARKER and (path not in old or old[path].key != file.key)
    }
    if not changed:
        return dict(old)
    listed = {path for each in statements for path in each["digests"]}
    whole = tuple(
        f"{posixpath.dirname(each['path'])}/"
        for each in statements
        if not each["is_sidecar"] and each["digests"].keys() - changed
    )
    return {
        path: asset
        for path, asset in old.items()
        if path in listed or not (asset.kind == Kind.MANIFEST or path.startswith(whole))
    }


def _keys(files: Mapping[str, Asset | Transfer]) -> dict[str, str]:
    return {path: file.key for path, file in files.items()}
