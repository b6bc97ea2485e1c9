"""A signing secret for each owner, derived from one key so that none is stored."""

import base64
import logging
import secrets
import time
from datetime import timedelta
from functools import lru_cache

from django.conf import settings
from django.db import Error
from django.db.models.functions import Now
from django.utils.crypto import salted_hmac

from showrunner.core import audit, db
from showrunner.core.audit import Actor
from showrunner.core.errors import Refused
from showrunner.outbox.transports import signing
from showrunner.scheduler import sql
from showrunner.scheduler.models import Job, Rotation
from showrunner.scheduler.worker.bookkeeping import bookkeeping

logger = logging.getLogger("scheduler.signing")

# A secret that has been replaced signs beside the new one for this long.
OVERLAP = timedelta(days=1)
REFRESH_SECONDS = 5.0

SALTS = """
    SELECT owner, CASE WHEN old_until > now() THEN ARRAY[salt, old_salt] ELSE ARRAY[salt] END
    FROM scheduler_rotation
"""


class Salts:
    """A process's copy of every rotation, so that signing a request costs no query."""

    def __init__(self) -> None:
        self._by_owner: dict[str, list[str]] | None = None
        self._stale_at = 0.0

    def of(self, owner: str) -> list[str]:
        if self._by_owner is None or time.monotonic() > self._stale_at:
            self._by_owner = self._read()
            self._stale_at = time.monotonic() + REFRESH_SECONDS
        return self._by_owner.get(owner, [""])

    def _read(self) -> dict[str, list[str]]:
        try:
            return dict(bookkeeping.do(lambda: sql.fetch(SALTS), 1))
        except Error as error:
            if self._by_owner is None:
                raise
            logger.warning("Signing with the secrets that were last read: %s", error)
            return self._by_owner


salts = Salts()


def secret_of(owner: str) -> str:
    """What the owner's receivers verify with. It tells nothing of the key, or of another's."""
    rotation = Rotation.objects.filter(pk=owner).first()
    return _secrets(owner, [rotation.salt if rotation else ""])[0]


@db.atomic()
def rotate(owner: str, *, by: Actor = None) -> None:
    """Give one owner a new secret. An owner that has no job is taken for a slip."""
    if owner and not Job.objects.filter(owner=owner).exists():
        raise Refused(f"No job has the owner {owner!r}.", field="owner")
    rows = Rotation.objects.select_for_update()
    rotation, _ = rows.get_or_create(owner=owner, defaults={"old_until": Now()})
    rotation.old_salt, rotation.salt = rotation.salt, secrets.token_hex(16)
    rotation.old_until = Now() + OVERLAP
    rotation.save()
    audit.record("rotate", rotation, by=by)


def secrets_of(owner: str) -> list[str]:
    """Those that sign the owner's requests now."""
    return _secrets(owner, salts.of(owner))


def signed_with(secrets: list[str], id: str, body: bytes) -> dict[str, str]:
    """Standard Webhooks headers, with a signature under each secret while one replaces another."""
    signed = [signing.headers(secret, id, body) for secret in secrets]
    if len({each["webhook-timestamp"] for each in signed}) > 1:
        return signed_with(secrets, id, body)  # The second turned between two signatures.
    return signed[0] | {"webhook-signature": " ".join(each["webhook-signature"] for each in signed)}


def _secrets(owner: str, its_salts: list[str]) -> list[str]:
    """The newest first. An owner's first secret has the empty salt."""
    keys = getattr(settings, "SCHEDULER_SIGNING_KEYS", None)
    keys = keys or [settings.SECRET_KEY, *settings.SECRET_KEY_FALLBACKS]
    return [_derived(owner, salt, key) for salt in its_salts for key in keys]


@lru_cache(maxsize=1024)
def _derived(owner: str, salt: str, key: str) -> str:
    digest = salted_hmac(f"showrunner.http{salt}", owner, secret=key, algorithm="sha256").digest()
    return signing.PREFIX + base64.b64encode(digest).decode()
