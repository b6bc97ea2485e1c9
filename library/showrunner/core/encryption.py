"""Secrets at rest, encrypted under SECRET_KEY. SECRET_KEY_FALLBACKS still open older ones.

The cipher is imported on first use. It weighs 6 MB, and beat never needs it.
"""

from base64 import urlsafe_b64encode
from typing import TYPE_CHECKING

from django.conf import settings
from django.utils.crypto import salted_hmac

from showrunner.core.errors import Refused

if TYPE_CHECKING:
    from cryptography.fernet import MultiFernet


def seal(secret: str) -> str:
    return _cipher().encrypt(secret.encode()).decode()


def unseal(sealed: str) -> str:
    from cryptography.fernet import InvalidToken

    try:
        return _cipher().decrypt(sealed).decode()
    except InvalidToken:
        raise Refused(
            "A stored secret was sealed under another SECRET_KEY. "
            "Put that key in SECRET_KEY_FALLBACKS, or enter the secret again."
        ) from None


def _cipher() -> "MultiFernet":
    from cryptography.fernet import Fernet, MultiFernet

    keys = (
        salted_hmac("showrunner.sealing", "", secret=key, algorithm="sha256").digest()
        for key in [settings.SECRET_KEY, *settings.SECRET_KEY_FALLBACKS]
    )
    return MultiFernet([Fernet(urlsafe_b64encode(key)) for key in keys])
