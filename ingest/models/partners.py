import posixpath

from django.contrib.postgres.fields import ArrayField
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.db.models import Q


def video_extensions() -> list[str]:
    return ["mp4", "m4v", "mov", "mkv", "webm", "mxf", "avi", "ts", "m2ts", "mpg", "mpeg"]


class Partner(models.Model):
    """A folder on an SFTP server where someone drops videos."""

    class Complete(models.TextChoices):
        QUIET = "quiet", "When it stops changing"
        RENAME = "rename", "When it is renamed into place"
        MARKER = "marker", "When a marker file appears"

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
    def health(self) -> str:
        if not self.enabled:
            return "off"
        return "failing" if self.failing_since else "ok" if self.scanned_at else "not scanned"

    @property
    def login(self) -> tuple[object, ...]:
        """All that an open connection was made with."""
        return self.host, self.port, self.host_key, self.user, self.sealed_key, self.sealed_password

    def locate(self, path: str) -> str:
        """The server's name for a path below the folder."""
        return posixpath.normpath(posixpath.join(self.folder, path))
