import posixpath
from datetime import datetime, timedelta

from django.conf import settings
from django.contrib.postgres.fields import ArrayField
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.db.models import Q
from django.db.models.functions import Now
from django.utils import timezone

from showrunner.core import clock

FIRST_RETRY, SLOWEST_RETRY = timedelta(seconds=1), timedelta(minutes=1)


def video_extensions() -> list[str]:
    return ["mp4", "m4v", "mov", "mkv", "webm", "mxf", "avi", "ts", "m2ts", "mpg", "mpeg"]


class Partner(models.Model):
    """A folder on an SFTP server where someone drops videos."""

    class Complete(models.TextChoices):
        QUIET = "quiet", "When it stops changing"
        RENAME = "rename", "When it is renamed into place"
        MARKER = "marker", "When a marker file appears"
        MANIFEST = "manifest", "When it has all that its manifest lists (folders only)"

    class Layout(models.TextChoices):
        FILES = "files", "Single videos"
        FOLDERS = "folders", "A folder for each title"

    class Afterwards(models.TextChoices):
        DELETE = "delete", "Delete it"
        MOVE = "move", "Move it"
        KEEP = "keep", "Keep it"

    name = models.SlugField(
        max_length=100, unique=True, help_text="Part of every S3 key and event. It cannot change."
    )
    enabled = models.BooleanField(default=True)

    host = models.CharField(max_length=255)
    port = models.PositiveIntegerField(
        default=22, validators=[MinValueValidator(1), MaxValueValidator(65535)]
    )
    user = models.CharField(max_length=255)
    sealed_key = models.TextField(blank=True, editable=False)
    sealed_password = models.TextField(blank=True, editable=False)
    host_key = models.TextField(help_text="The server's public key: ssh-ed25519 AAAA…")
    connections = models.PositiveSmallIntegerField(
        default=8,
        validators=[MinValueValidator(1), MaxValueValidator(51)],
        help_text="The most that are open at once: one for scanning, and one for each transfer.",
    )

    folder = models.CharField(max_length=1000, help_text="Scanned with all that is below it.")
    layout = models.CharField(
        "delivers", max_length=10, choices=Layout, default=Layout.FILES, db_default=Layout.FILES
    )
    extensions = ArrayField(models.CharField(max_length=20), default=video_extensions)
    complete = models.CharField(
        "a file is complete", max_length=10, choices=Complete, default=Complete.QUIET
    )
    quiet_seconds = models.PositiveIntegerField(
        default=30,
        validators=[MaxValueValidator(86_400)],
        help_text="How long a file must stay unchanged, where nothing proves that it is whole.",
    )
    afterwards = models.CharField(
        "the source, once stored", max_length=10, choices=Afterwards, default=Afterwards.DELETE
    )
    move_to = models.CharField(
        max_length=1000, blank=True, help_text="Absolute, or relative to the folder. Not scanned."
    )

    created_at = models.DateTimeField(default=timezone.now, db_default=Now(), editable=False)
    scanned_at = models.DateTimeField("last scan", null=True, editable=False)
    warning = models.TextField(blank=True, editable=False)
    error = models.TextField(blank=True, editable=False)
    failing_since = models.DateTimeField(null=True, editable=False)
    retry_at = models.DateTimeField("next try", null=True, editable=False)

    class Meta:
        permissions = [("check_partner", "Can check a partner's connection")]
        constraints = [
            models.CheckConstraint(
                condition=~Q(afterwards="move", move_to=""),
                name="partner_move_has_target",
                violation_error_message="Say which folder the sources are moved to.",
            ),
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def by_folder(self) -> bool:
        return self.layout == self.Layout.FOLDERS

    @property
    def transfer_slots(self) -> range:
        """All its connections but the scan's, so a new file is seen however many are copied."""
        return range(1, self.connections) or range(1)

    @property
    def health(self) -> str:
        return self.diagnose()[0]

    @property
    def problem(self) -> str:
        return self.diagnose()[1]

    def diagnose(self) -> tuple[str, str]:
        """Its health, and what is wrong."""
        if not self.enabled:
            return "off", ""
        if self.failing_since:
            return "failing", self.error
        if stall := self.stall():
            return "stalled", stall
        if warning := self.held_up() or self.warning:
            return "warning", warning
        return "ok" if self.scanned_at else "not scanned", ""

    def stall(self) -> str:
        """Which of our own workers has stopped serving it."""
        limit = timedelta(seconds=settings.INGEST_STALL_SECONDS)
        if (self.scanned_at or self.created_at) < clock.now() - limit:
            return (
                "It is not being scanned. Check the worker of the ingest queue, that the job "
                "move-videos is not paused, and INGEST_BUCKET."
            )
        if self.transfers.stalled().exists():
            return "Its transfers are not running. Check the worker of the transfers queue."
        return ""

    def held_up(self) -> str:
        """What waits for the partner or for an operator."""
        if delivery := self.deliveries.filter(state="quarantined").first():
            return f"{delivery.folder} is quarantined. {delivery.reason}"
        if file := self.transfers.filter(step="quarantined", dismissed_at=None).first():
            return f"{file.path} is quarantined. {file.reason}"
        if file := self.transfers.stuck().first():
            return f"{file.path} is still arriving. {file.waits_for}".strip()
        return ""

    def retry_delay(self, now: datetime) -> timedelta:
        """While it is failing. Noticing its return adds at most a fifth to the outage."""
        outage = now - (self.failing_since or now)
        return min(max(outage / 5, FIRST_RETRY), SLOWEST_RETRY)

    @property
    def login(self) -> tuple[object, ...]:
        """All that an open connection was made with."""
        return self.host, self.port, self.host_key, self.user, self.sealed_key, self.sealed_password

    def locate(self, path: str) -> str:
        """The server's name for a path below the folder."""
        return posixpath.normpath(posixpath.join(self.folder, path))
