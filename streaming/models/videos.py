import uuid

from django.db import models
from django.db.models.functions import Now


class Video(models.Model):
    """One version of a partner's file, stored whole in S3."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    partner = models.CharField(max_length=100)
    path = models.TextField()
    version = models.PositiveIntegerField(default=1)
    bucket = models.CharField(max_length=255)
    key = models.TextField()
    size = models.PositiveBigIntegerField()
    sha256 = models.CharField("SHA-256", max_length=64)
    created_at = models.DateTimeField(db_default=Now())

    def __str__(self) -> str:
        return f"{self.partner}: {self.path}"
