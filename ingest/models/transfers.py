import uuid

from django.db import models
from django.db.models import Q
from django.db.models.functions import MD5, Now

from ingest.models.partners import Partner
from streaming.models import Video


class Step(models.TextChoices):
    ARRIVING = "arriving"
    QUEUED = "queued"
    INSPECTING = "inspecting"
    COPYING = "copying"
    VERIFYING = "verifying"
    STORED = "stored"
    RETIRING = "retiring"
    DONE = "done"
    QUARANTINED = "quarantined"
    DROPPED = "dropped"


# The steps at which a worker has something to do.
UNSTORED = [Step.QUEUED, Step.INSPECTING, Step.COPYING, Step.VERIFYING]
ACTIVE = [*UNSTORED, Step.STORED, Step.RETIRING]


class Transfer(models.Model):
    """One appearance of a file on a partner's server, from first sight to the source's removal."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    partner = models.ForeignKey(Partner, models.PROTECT, related_name="transfers", db_index=False)
    path = models.TextField(help_text="Below the partner's folder.")

    # What the scan saw.
    source = models.TextField(help_text="The path, unless the file was found set aside.")
    size = models.PositiveBigIntegerField()
    mtime = models.BigIntegerField()
    sidecars = models.JSONField(default=dict, help_text="Markers and checksums: size and mtime.")
    spent_markers = models.JSONField(default=dict, help_text="Those of an earlier upload.")
    present = models.BooleanField(default=True, help_text="The source still holds this file.")
    proven = models.BooleanField(
        default=False, help_text="A rename, a marker or a checksum shows that the file is whole."
    )

    step = models.CharField(max_length=12, choices=Step, default=Step.ARRIVING)
    attempt = models.PositiveIntegerField(default=0, help_text="Only the latest may write.")
    reason = models.TextField(blank=True)
    error = models.TextField(blank=True, help_text="Why the last attempt failed.")
    released = models.BooleanField(default=False, help_text="An operator overruled a quarantine.")
    due_at = models.DateTimeField(null=True, help_text="When a scan is to request its next run.")
    run_id = models.BigIntegerField(null=True, help_text="No foreign key, since runs are pruned.")

    # The copy.
    fingerprint = models.CharField(max_length=64, blank=True)
    media = models.JSONField(default=dict)
    bucket = models.CharField(max_length=255, blank=True)
    key = models.TextField(blank=True)
    upload_id = models.TextField(blank=True, help_text="Set until it is published or discarded.")
    copied = models.PositiveBigIntegerField(default=0)
    speed = models.PositiveBigIntegerField(default=0, help_text="Bytes a second.")
    sha256 = models.CharField("SHA-256", max_length=64, blank=True)
    crc32 = models.CharField("CRC-32", max_length=8, blank=True)
    video = models.ForeignKey(Video, models.PROTECT, null=True, related_name="transfers")

    retire_at = models.DateTimeField("source kept until", null=True)
    aside = models.TextField(blank=True, help_text="The name that the source is checked under.")

    created_at = models.DateTimeField("first seen", db_default=Now())
    updated_at = models.DateTimeField("last change", db_default=Now())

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
                | ~Q(step__in=[Step.STORED, Step.RETIRING, Step.DONE]),
                name="transfer_retires_after_video",
            ),
        ]
        indexes = [
            models.Index(fields=["created_at", "id"], name="transfer_newest"),
            models.Index(fields=["partner", "created_at"], name="transfer_newest_of_partner"),
            models.Index(fields=["step", "created_at"], name="transfer_newest_at_step"),
            models.Index(fields=["due_at"], condition=Q(due_at__isnull=False), name="transfer_due"),
            models.Index(fields=["created_at"], condition=~Q(error=""), name="transfer_failing"),
            models.Index(fields=["step"], condition=~Q(upload_id=""), name="transfer_uploading"),
        ]

    def __str__(self) -> str:
        return f"{self.partner}: {self.path}"
