"""File names: as text, as S3 keys, and while they are set aside."""

import posixpath
import re
import unicodedata
from uuid import UUID

ASIDE = re.compile(r"\.showrunner-([0-9a-f]{32})-(\d+)")
_ESCAPE = rb"\\(?=x(?:5c|[89a-f][0-9a-f]))"


def to_text(name: bytes) -> str:
    r"""A byte that is not UTF-8 becomes `\xe9`. `to_bytes` gives the same name back."""
    return re.sub(_ESCAPE, rb"\\x5c", name).decode(errors="backslashreplace")


def to_bytes(name: str) -> bytes:
    return re.sub(_ESCAPE + rb"x(..)", lambda hit: bytes([int(hit[1], 16)]), name.encode())


def can_exist(path: str) -> bool:
    return len(to_bytes(posixpath.basename(path))) <= 255


def for_key(path: str) -> str:
    """The file's name, cut down to what needs no escaping in a URL or a shell."""
    plain = unicodedata.normalize("NFKD", posixpath.basename(path))
    plain = "".join(letter for letter in plain if not unicodedata.combining(letter))
    stem, extension = posixpath.splitext(re.sub(r"[^A-Za-z0-9._-]+", "_", plain))
    return stem[:100] + extension[:21].lower()


def aside(source: str, transfer_id: UUID, attempt: int) -> str:
    """A hidden name beside the source. It is the target of one rename, ever."""
    return posixpath.join(posixpath.dirname(source), f".showrunner-{transfer_id.hex}-{attempt}")
