from django.db import models


class Versioned(models.Model):
    """A trigger raises `version` at every change, however it is made."""

    version = models.PositiveIntegerField(default=1, editable=False)

    class Meta:
        abstract = True
