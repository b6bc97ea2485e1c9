"""Streaming a source into a multipart upload, with no local copy."""

import hashlib
import logging
import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict
from functools import partial

from django.conf import settings
from zlib_ng import zlib_ng  # Its CRC-32 is several times as fast as zlib's.

from ingest.bucket.storage import MAX_SIZE, Part, Upload, encode_crc32
from ingest.errors import Disconnected, InvalidFile
from ingest.models import Transfer
from ingest.remote.connections import Connection
from ingest.remote.sftp import Range
from ingest.transfers import part_memory, sources
from ingest.transfers.claims import Claim
from showrunner.scheduler import context

log = logging.getLogger("ingest.copying")

MIB = 2**20
MAX_PARTS = 10_000
MAX_UPLOADS = 3
UPLOAD_MEMORY = 64 * MIB
REPORT_SECONDS = 0.5


def part_size(size: int) -> int:
    least = -(-size // (MAX_PARTS * MIB)) * MIB
    return max(int(settings.INGEST_PART_BYTES), 5 * MIB, least)


def copy(
    claim: Claim, connection: Connection, algorithms: set[str]
) -> tuple[list[Part], dict[str, str]]:
    """Upload the parts that S3 lacks. Returns all parts, and the whole file's checksums.

    An unfinished upload cannot be read back, nor a hash's state saved, so a resumed copy reads
    the stored prefix from the source again. That also shows, part by part, that it is unchanged.
    """
    transfer = claim.transfer
    if transfer.size > MAX_SIZE:
        raise InvalidFile("The file is larger than 5 TiB.")
    upload, stored = _resume_or_start(claim)
    length = part_size(transfer.size)
    uploads = max(1, min(MAX_UPLOADS, UPLOAD_MEMORY // length))
    digests = {name: hashlib.new(name, usedforsecurity=False) for name in {"sha256", *algorithms}}
    crc32, progress = 0, _Progress(claim)
    parts: list[Part] = []
    sending: deque[tuple[Future[Part], memoryview]] = deque()
    pool = ThreadPoolExecutor(uploads, "upload")
    try:
        for number, data in enumerate(_read(connection, transfer, length), 1):
            while len(sending) >= uploads or (sending and sending[0][0].done()):
                parts.append(_sent(*sending.popleft()))
                progress.report(len(parts) * length)
            sending.append((pool.submit(_send, upload, number, data, stored.get(number)), data))
            crc32 = zlib_ng.crc32(data, crc32)
            for digest in digests.values():
                digest.update(data)
        parts += [_sent(*each) for each in sending]
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    progress.report(transfer.size)
    sums = {name: digest.hexdigest() for name, digest in digests.items()}
    return parts, sums | {"crc32": encode_crc32(crc32)}


def abandon_upload(claim: Claim) -> None:
    upload = Upload.of(claim.transfer)
    # Forgotten first: from then on nobody can publish it, however late the delete lands.
    claim.write(key="", upload_id="", copied=0)
    upload.discard()


def _resume_or_start(claim: Claim) -> tuple[Upload, dict[int, Part]]:
    transfer = claim.transfer
    if transfer.upload_id:
        upload = Upload.of(transfer)
        stored = upload.stored_parts()
        if stored is not None:
            log.info("Resuming %r with %d parts stored.", str(transfer), len(stored))
            return upload, stored
        abandon_upload(claim)
    upload = Upload.start(transfer)
    claim.write(**asdict(upload))
    return upload, {}


def _read(connection: Connection, transfer: Transfer, length: int) -> Iterator[memoryview]:
    """The source in parts. A connection that is lost after some progress is made again."""
    ranges: deque[Range] = deque(sources.split(transfer.size, length))
    resumed = False
    while ranges:
        before = len(ranges)
        try:
            with sources.opened(connection.sftp, transfer) as file:
                if resumed:
                    sources.check_fingerprint(file, transfer)
                for data in file.stream(list(ranges), partial(part_memory.take, length)):
                    ranges.popleft()
                    yield data
        except Disconnected as error:
            if len(ranges) == before:
                raise
            log.warning("%s Reconnecting to go on with %r.", error, str(transfer))
            resumed = True


def _send(upload: Upload, number: int, data: memoryview, stored: Part | None) -> Part:
    crc32 = encode_crc32(zlib_ng.crc32(data))
    return stored if stored and stored.crc32 == crc32 else upload.send(number, data, crc32)


def _sent(sending: Future[Part], data: memoryview) -> Part:
    part = sending.result()
    part_memory.give_back(data)
    return part


class _Progress:
    """Each write of progress also finds out whether the transfer is still ours."""

    def __init__(self, claim: Claim) -> None:
        self.claim = claim
        self.started = self.written = time.monotonic()

    def report(self, copied: int) -> None:
        transfer, now = self.claim.transfer, time.monotonic()
        context.progress(str(transfer), copied, transfer.size)
        if copied == transfer.size or now - self.written >= REPORT_SECONDS:
            self.claim.write(copied=copied, speed=int(copied / (now - self.started)))
            self.written = now
