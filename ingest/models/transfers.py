import uuid
from datetime import datetime, timedelta

from django.conf import settings
from django.contrib.postgres.indexes import HashIndex
from django.db import models
from django.db.models import Exists, F, Q
from django.db.models.functions import MD5, Coalesce, Now

from ingest import names, sidecars
from ingest.models.deliveries import Delivery, Kind
from ingest.models.partners import Partner
from showrunner.scheduler.models import Run, State
from streaming.models import Video


class Step(models.TextChoices):
    ARRIVING = "arriving"
    QUEUED = "queued"
    INSPECTING = "inspecting"
    COPYING = "copying"
    VERIFYING = "verifying"
    VERIFIED = "verified"  # It waits for the rest of its delivery.
    STORED = "stored"
    RETIRING = "retiring"
    DONE = "done"
    QUARANTINED = "quarantined"
    DROPPED = "dropped"


# The steps at which a worker has something to do.
UNSTORED = [Step.QUEUED, Step.INSPECTING, Step.COPYING, Step.VERIFYING]
ACTIVE = [*UNSTORED, Step.STORED, Step.RETIRING]
# The steps at which its upload is still wanted.
UNPUBLISHED = [*UNSTORED, Step.VERIFIED]

JOB = "transfer-video"


class Transfers(models.QuerySet["Transfer"]):
    def mark_gone(self, reason: str) -> None:
        """These files are no longer at their source. A worker finds out at its next write."""
        rows = self.filter(present=True)
        ended = {"present": False, "reason": reason, "error": "", "updated_at": Now()}
        rows.filter(step=Step.ARRIVING).delete()
        in_place = rows.filter(aside="")  # We moved the others ourselves.
        # A delivery takes only what is there. Due, so that a worker discards the object.
        copied = in_place.filter(step__in=[Step.VERIFYING, Step.VERIFIED]).exclude(delivery=None)
        copied.update(step=Step.DROPPED, due_at=Now(), **ended)
        unread = [Step.QUEUED, Step.INSPECTING, Step.COPYING, Step.QUARANTINED]
        in_place.filter(step__in=unread).update(step=Step.DROPPED, due_at=None, **ended)
        in_place.filter(step=Step.STORED).update(step=Step.DONE, due_at=None, **ended)
        rows.update(present=False)

    def stuck(self) -> "Transfers":
        """Those still arriving long after their last change, or a day after their first."""
        long_ago = Now() - timedelta(seconds=settings.INGEST_WAIT_SECONDS)
        quiet = F("partner__quiet_seconds") * timedelta(seconds=1)
        arriving = self.filter(step=Step.ARRIVING, partner__enabled=True)
        return arriving.alias(changed=Coalesce("delivery__updated_at", "updated_at")).filter(
            Q(changed__lt=long_ago - quiet) | Q(created_at__lt=long_ago - quiet - timedelta(days=1))
        )

    def stalled(self) -> "Transfers":
        """Those with work to do, while no worker is running any transfer or has lately."""
        lately = Now() - timedelta(seconds=settings.INGEST_STALL_SECONDS)
        runs = Run.objects.filter(job_name=JOB)
        running = runs.filter(state=State.RUNNING, lease_until__gt=Now())
        ended = runs.filter(idle=False, finished_at__gt=lately, state=State.SUCCEEDED)
        due = self.filter(step__in=ACTIVE, updated_at__lt=lately, error="")
        return due.exclude(retire_at__gt=lately).filter(~Exists(running), ~Exists(ended))


class Transfer(models.Model):
    """One appearance of a file on a partner's server, from first sight to the source's removal."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    partner = models.ForeignKey(Partner, models.PROTECT, related_name="transfers", db_index=False)
    path = models.TextField(help_text="Below the partner's folder.")
    kind = models.CharField(max_length=10, choices=Kind, default=Kind.VIDEO, db_default=Kind.VIDEO)
    delivery = models.ForeignKey(Delivery, models.PROTECT, null=True, related_name="transfers")

    # What the scan saw.
    source = models.TextField(help_text="The path, unless the file was found set aside.")
    size = models.PositiveBigIntegerField()
    mtime = models.BigIntegerField()
    sidecars = models.JSONField(default=dict, help_text="Markers and checksums: size and mtime.")
    spent_markers = models.JSONField(default=dict, help_text="Those of an earlier upload.")
    renamed_from = models.UUIDField(null=True, help_text="Its transfer under a temporary name.")
    present = models.BooleanField(default=True, help_text="The source still holds this file.")
    proven = models.BooleanField(
        default=False, help_text="A rename, a marker or a checksum shows that the file is whole."
    )

    step = models.CharField(max_length=12, choices=Step, default=Step.ARRIVING)
    attempt = models.PositiveIntegerField(default=0, help_text="Only the latest may write.")
    reason = models.TextField(blank=True)
    error = models.TextField(blank=True, help_text="Why the last attempt failed.")
    released = models.BooleanField(default=False, help_text="An operator overruled a quarantine.")
    dismissed_at = models.DateTimeField(
        null=True, help_text="When an operator chose to leave it in quarantine."
    )
    due_at = models.DateTimeField(null=True, help_text="When a scan is to request its next run.")
    run_id = models.BigIntegerField(null=True, help_text="No foreign key, since runs are pruned.")

    # The copy.
    fingerprint = models.CharField(max_length=64, blank=True)
    media = models.JSONField(default=dict)
    # Apart, because a worker of the first release hands all of `media` to a Video.
    media_details = models.JSONField(default=dict, db_default={})
    bucket = models.CharField(max_length=255, blank=True)
    key = models.TextField(blank=True)
    upload_id = models.TextField(blank=True, help_text="Set until it is published or discarded.")
    copied = models.PositiveBigIntegerField(default=0)
    speed = models.PositiveBigIntegerField(default=0, help_text="Bytes a second.")
    sha256 = models.CharField("SHA-256", max_length=64, blank=True)
    crc32 = models.CharField("CRC-32", max_length=8, blank=True)
    md5 = models.CharField("MD5", max_length=32, blank=True, default="", db_default="")
    checked = models.BooleanField(default=False, db_default=False, help_text="A checksum matched.")
    video = models.ForeignKey(Video, models.PROTECT, null=True, related_name="transfers")

    retire_at = models.DateTimeField("source kept until", null=True)
    aside = models.TextField(blank=True, help_text="The name that the source is checked under.")

    created_at = models.DateTimeField("first seen", db_default=Now())
    updated_at = models.DateTimeField("last change", db_default=Now())

    objects = Transfers.as_manager()

    class Meta:
        default_permissions = ["view"]
        permissions = [
            ("release_transfer", "Can release a transfer from quarantine"),
            ("retry_transfer", "Can retry a transfer"),
        ]
        constraints = [
            # Hashed, because a path may be longer than a B-tree's entry. Also serves the scan.
            models.UniqueConstraint(
                "partner", MD5("source"), condition=Q(present=True), name="transfer_per_file"
            ),
            models.CheckConstraint(
                condition=Q(video__isnull=False)
                | ~Q(kind=Kind.VIDEO)
                | ~Q(step__in=[Step.STORED, Step.RETIRING, Step.DONE]),
                name="transfer_retires_after_video",
            ),
        ]
        indexes = [
            models.Index(fields=["created_at", "id"], name="transfer_newest"),
            models.Index(fields=["partner", "created_at"], name="transfer_newest_of_partner"),
            models.Index(fields=["step", "created_at"], name="transfer_newest_at_step"),
            # Those that wait for a run, and those that have one.
            models.Index(
                fields=["partner", "due_at"],
                condition=Q(due_at__isnull=False) | Q(step__in=ACTIVE),
                name="transfer_in_line",
            ),
            models.Index(fields=["created_at"], condition=~Q(error=""), name="transfer_failing"),
            models.Index(fields=["step"], condition=~Q(upload_id=""), name="transfer_uploading"),
            # The manifests that a single video is checked against.
            models.Index(
                fields=["partner"],
                condition=Q(kind=Kind.MANIFEST, present=True),
                name="transfer_manifests",
            ),
            # Earlier transfers of the same file.
            HashIndex(fields=["path"], name="transfer_of_path"),
        ]

    def __str__(self) -> str:
        return f"{self.partner}: {self.path}"

    @property
    def is_orphan(self) -> bool:
        """It was found under a name of ours: a rename meant for its predecessor caught it."""
        return self.source != self.path

    @property
    def is_proven(self) -> bool:
        """Whether an arriving video is complete without a quiet period."""
        if self.kind != Kind.VIDEO or self.waits_for:
            return False
        if self.partner.complete == Partner.Complete.MARKER:
            markers = sidecars.markers(self.sidecars)
            return any(self.spent_markers.get(path) != stamp for path, stamp in markers.items())
        return self.partner.complete == Partner.Complete.RENAME

    @property
    def waits_for(self) -> str:
        """What an arriving file needs, other than to stay unchanged."""
        if self.partner.by_folder:
            return self.delivery.reason if self.delivery else "It waits to be put in a folder."
        if self.kind != Kind.VIDEO or self.is_orphan:
            return ""
        if "/." in f"/{self.path}" and not names.ASIDE.search(self.path):
            return "It waits to be renamed: a name that begins with a dot is hidden."
        # A checksum, or the marker of an earlier upload, may be there before the video is whole,
        # so it stands in for a marker only after a quiet period.
        if self.sidecars:
            return ""
        if self.partner.complete == Partner.Complete.MARKER:
            return f"It waits for a marker, such as {self.path.rpartition('/')[2]}.done"
        why = names.why_unfinished(self.path)
        return why and f"It waits to be renamed: {why}."

    @property
    def complete_at(self) -> datetime | None:
        """When an arriving file counts as complete if it stays as it is."""
        if self.delivery:
            return self.delivery.complete_at
        quiet = timedelta(seconds=self.partner.quiet_seconds)
        return None if self.waits_for else self.updated_at + quiet
