"""S3. A key is the target of one multipart upload, ever, so what it holds cannot change."""

import base64
import hashlib
import mimetypes
import os
import posixpath
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import quote
from uuid import UUID

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError, HTTPClientError, IncompleteReadError
from botocore.exceptions import ConnectionError as NoConnection
from django.conf import settings

from ingest import names
from ingest.errors import PartsRefused, StoreAway, StoreError
from ingest.models import Transfer

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

MAX_SIZE = 5 * 2**40
AWAY = 500, 502, 503, 504
# What S3 and MinIO answer when an upload's parts are not what its completion says they are.
BAD_PARTS = "BadDigest", "EntityTooSmall", "InvalidPart", "XAmzContentChecksumMismatch"
BINARY = "application/octet-stream"

_creating = threading.Lock()


class Part(NamedTuple):
    etag: str
    crc32: str


def client() -> "S3Client":
    aws = tuple(item for item in os.environ.items() if item[0].startswith("AWS_"))
    with _creating:
        return _client(os.getpid(), aws, settings.INGEST_TIMEOUT_SECONDS)


@lru_cache(maxsize=1)
def _client(pid: int, environment: object, timeout: float) -> "S3Client":
    """One for each process and configuration: a forked child must not share sockets."""
    config = Config(
        connect_timeout=timeout,
        read_timeout=timeout * 2,
        retries={"mode": "standard", "total_max_attempts": 3},
        max_pool_connections=150,
        signature_version="s3v4",  # For links too: S3 takes no other for an object under KMS.
        # Each part carries a signed CRC-32. Hashing it again for the signature would add nothing.
        s3={"payload_signing_enabled": False},
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
    )
    return boto3.Session().client("s3", config=config)


@contextmanager
def translate_errors() -> Iterator[None]:
    try:
        yield
    except (BotoCoreError, ClientError) as error:
        raise _kind(error)(f"S3 failed: {error}{_remedy(str(error).lower())}") from error


def _kind(error: Exception) -> type[StoreError]:
    if not isinstance(error, ClientError):
        away = isinstance(error, NoConnection | HTTPClientError | IncompleteReadError)
    elif error.operation_name == "CompleteMultipartUpload" and _code(error) in BAD_PARTS:
        return PartsRefused
    else:
        away = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode") in AWAY
    return StoreAway if away else StoreError


def _code(error: ClientError) -> str:
    return error.response.get("Error", {}).get("Code", "")


def _remedy(complaint: str) -> str:
    if "kms" in complaint:
        return " Check the KMS key, and the rights kms:GenerateDataKey and kms:Decrypt on it."
    if "createmultipartupload" in complaint and re.search("checksum|notimplemented", complaint):
        return " If this store has no whole-object CRC-32, set INGEST_S3_CHECKSUMS=false."
    return ""


@contextmanager
def _unless(*codes: str) -> Iterator[None]:
    try:
        yield
    except ClientError as error:
        if _code(error) not in codes:
            raise


def _if_crc32(**parameters: Any) -> dict[str, Any]:
    return parameters if settings.INGEST_S3_CHECKSUMS else {}


def encode_crc32(value: int) -> str:
    return base64.b64encode(value.to_bytes(4)).decode()


def parse_key(key: str) -> tuple[UUID, int] | None:
    """The transfer and attempt that made a key, if it is one of ours."""
    match = re.search(r"/([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})/(\d+)/[^/]+$", key)
    if match and key.startswith(settings.INGEST_PREFIX):
        return UUID(match[1]), int(match[2])
    return None


class _Body:
    """A part as a file. Given the bytes themselves, botocore would copy them all, twice."""

    def __init__(self, data: memoryview) -> None:
        self._data, self._position = data, 0

    def read(self, count: int = -1) -> memoryview:
        taken = self._data[self._position :][: count if count >= 0 else None]
        self._position += len(taken)
        return taken

    def seek(self, offset: int, whence: int = 0) -> int:
        self._position = offset + (0, self._position, len(self._data))[whence]
        return self._position

    def tell(self) -> int:
        return self._position


@dataclass(frozen=True)
class Upload:
    bucket: str
    key: str
    upload_id: str

    @classmethod
    def of(cls, transfer: Transfer) -> "Upload":
        return cls(transfer.bucket, transfer.key, transfer.upload_id)

    @classmethod
    def start(cls, transfer: Transfer) -> "Upload":
        folder = f"{settings.INGEST_PREFIX}{transfer.partner}/{transfer.pk}/{transfer.attempt}"
        key = f"{folder}/{names.for_key(transfer.path)}"
        kind = mimetypes.guess_type(key)[0] or ""
        encryption: dict[str, Any] = {
            "ServerSideEncryption": settings.INGEST_ENCRYPTION,
            "SSEKMSKeyId": settings.INGEST_KMS_KEY_ID,
        }
        if settings.INGEST_KMS_KEY_ID and not settings.INGEST_ENCRYPTION:
            encryption["ServerSideEncryption"] = "aws:kms"
        created = client().create_multipart_upload(
            Bucket=settings.INGEST_BUCKET,
            Key=key,
            # Never a type that a browser would run.
            ContentType=kind if kind.startswith(("video/", "audio/")) else BINARY,
            **_if_crc32(ChecksumAlgorithm="CRC32", ChecksumType="FULL_OBJECT"),
            **{name: value for name, value in encryption.items() if value},
        )
        return cls(settings.INGEST_BUCKET, key, created["UploadId"])

    @property
    def _address(self) -> dict[str, Any]:
        return {"Bucket": self.bucket, "Key": self.key, "UploadId": self.upload_id}

    def stored_parts(self) -> dict[int, Part] | None:
        """None if the upload has been completed or aborted."""
        with _unless("NoSuchUpload"):
            return {
                part["PartNumber"]: Part(part["ETag"], part.get("ChecksumCRC32", ""))
                for page in client().get_paginator("list_parts").paginate(**self._address)
                for part in page.get("Parts", [])
            }
        return None

    def send(self, number: int, data: memoryview, crc32: str) -> Part:
        sent = client().upload_part(
            **self._address,
            PartNumber=number,
            Body=_Body(data),  # type: ignore[arg-type]
            **_if_crc32(ChecksumCRC32=crc32),
        )
        return Part(sent["ETag"], crc32)

    def complete(self, parts: list[Part], size: int, crc32: str) -> None:
        checks = _if_crc32(ChecksumType="FULL_OBJECT", MpuObjectSize=size)
        if size:  # MinIO refuses the CRC-32 of nothing.
            checks |= _if_crc32(ChecksumCRC32=crc32)
        listed: list[Any] = [
            {"PartNumber": number, "ETag": part.etag, **_if_crc32(ChecksumCRC32=part.crc32)}
            for number, part in enumerate(parts, 1)
        ]
        # Either refusal may answer a repeat of our own success. `matches` settles it.
        with _unless("PreconditionFailed", "NoSuchUpload"):
            client().complete_multipart_upload(
                **self._address,
                MultipartUpload={"Parts": listed},
                **checks,
                IfNoneMatch="*",
            )

    def abort(self) -> None:
        with _unless("NoSuchUpload"):
            client().abort_multipart_upload(**self._address)

    def discard(self) -> None:
        """Only for an upload that the database no longer lets anyone publish."""
        # In this order, so that a frozen worker cannot complete it after the delete.
        self.abort()
        with _unless("AccessDenied", "NoSuchKey"):
            client().delete_object(Bucket=self.bucket, Key=self.key)


def matches(bucket: str, key: str, transfer: Transfer, *, again: bool = False) -> bool | None:
    """Whether the object has the bytes that the transfer read. None if there is no object.

    `again`: it matched a moment ago, so its checksum will do in place of a second reading.
    """
    with _unless("404", "NoSuchKey"):
        head = client().head_object(Bucket=bucket, Key=key, **_if_crc32(ChecksumMode="ENABLED"))
        if head["ContentLength"] != transfer.size:
            return False
        crc32 = head.get("ChecksumCRC32", "")
        # A composite checksum is one of the parts' checksums, and often ends in their number.
        is_whole = len(crc32) == len(transfer.crc32) and head.get("ChecksumType") != "COMPOSITE"
        if is_whole and (again or transfer.size > settings.INGEST_REREAD_BYTES):
            return crc32 == transfer.crc32
        return digest(bucket, key, "sha256") == transfer.sha256
    return None


def digest(bucket: str, key: str, algorithm: str) -> str:
    """Reads the whole object."""
    found = hashlib.new(algorithm, usedforsecurity=False)
    for chunk in client().get_object(Bucket=bucket, Key=key)["Body"].iter_chunks(2**20):
        found.update(chunk)
    return found.hexdigest()


def signed_url(bucket: str, key: str, path: str) -> str:
    """A player shows what it leads to. A browser saves it, under the file's own name."""
    name = quote(posixpath.basename(path), safe="")
    disposition = f"attachment; filename*=UTF-8''{name}"
    return client().generate_presigned_url(
        "get_object",
        {"Bucket": bucket, "Key": key, "ResponseContentDisposition": disposition},
        ExpiresIn=settings.INGEST_LINK_SECONDS,
    )
