"""Ingest beside rclone, from the same SFTP server to the same MinIO."""

import os
import secrets
import shutil
import statistics
import subprocess
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path

import httpx
import psutil
from django.db import connection
from django.test.utils import CaptureQueriesContext

from benchmarks import harness
from ingest import partners
from ingest.models import Partner, Step
from ingest.remote.connections import Connection
from ingest.run_once import Pass
from ingest.scanning.scans import scan
from sandbox.clips import write_clip
from sandbox.ports import HOST, free_port
from sandbox.process import Process
from sandbox.programs import program
from sandbox.servers import Bucket, Sftp
from sandbox.servers.base import http_status
from sandbox.servers.openssh import OpenSsh
from showrunner.outbox.models import Event

MIB = 2**20
ROUNDS = 3
# What partners run, if it is installed. Otherwise the sandbox's server, which is rclone's.
SERVER = (OpenSsh if OpenSsh.can_run() else Sftp)(harness.home())

Move = Callable[[Partner, Bucket], object]


def main(scale: float) -> None:
    large = max(int(1024 * scale), 64)
    with SERVER:
        beside_rclone("one", 1, large, at_least=0.9)
        beside_rclone("many", max(int(50 * scale), 8), 20, at_least=0.9)
        beside_rclone("small", max(int(200 * scale), 16), 1)
        for mebibytes in (large, 10 * large):
            memory(mebibytes)
        kept_files(max(int(10_000 * scale), 100))
        rename_to_event(max(int(20 * scale), 5))


def beside_rclone(name: str, count: int, mebibytes: int, *, at_least: float | None = None) -> None:
    """Each moves the same files in turn, and deletes the sources.

    Both are timed warm, as a daemon is, and then both with the start-up of a process. Ours is a
    single pass, and last the runs that beat gives to workers.
    """
    originals = [
        write_clip(harness.home() / "clips" / f"{seed}.mp4", seed, size=mebibytes * MIB)
        for seed in range(count)
    ]
    what, total = f"{count} x {mebibytes} MiB from {SERVER.name}", count * mebibytes

    def seconds(move: Move, files: list[Path] = originals) -> float:
        bucket, partner = harness.bucket(), add_partner(f"{name}-{uuid.uuid4().hex[:8]}")
        taken = timed_move(files, partner, bucket, move)
        switch_off(partner)
        return taken

    def undisturbed_rclone() -> float:
        with frozen(processes):
            return seconds(warm_rclone)

    with rclone_daemon() as warm_rclone:
        for move in warm_rclone, one_pass:
            seconds(move, [write_clip(harness.home() / "clips" / "first.mp4", size=MIB)])
        theirs, ours = in_turn(partial(seconds, warm_rclone), partial(seconds, one_pass))
        harness.record(f"{what}, rclone", total / theirs, "MiB/s")
        harness.record(f"{what}, Showrunner", total / ours, "MiB/s")
        harness.record(f"{what}, against rclone", theirs / ours, "x", at_least=at_least)
        harness.record("  each with its start-up", seconds(rclone) / seconds(one_process), "x")

        bucket, partner = harness.bucket(), add_partner(f"{name}-under-beat")
        with deployed() as processes:
            timed_arrival(originals[:8], partner, bucket)
            under_beat = partial(timed_arrival, originals, partner, bucket)
            theirs, ours = in_turn(undisturbed_rclone, under_beat)
        switch_off(partner)
        harness.record("  under beat", theirs / ours, "x", at_least=at_least)
    shutil.rmtree(harness.home() / "clips")


def in_turn(*timed: Callable[[], float]) -> Iterator[float]:
    """The median of each."""
    rounds = [[each() for each in timed] for _ in range(ROUNDS)]
    return map(statistics.median, zip(*rounds, strict=True))


def timed_arrival(files: list[Path], partner: Partner, bucket: Bucket) -> float:
    """From the instant at which they all appear, so the wait for a scan counts."""
    name = uuid.uuid4().hex
    (hidden := folder(partner) / f".{name}").mkdir()
    for file in files:
        os.link(file, hidden / file.name)
    os.sync()
    started = time.monotonic()
    harness.wait_until(partial(is_empty, hidden.rename(hidden.with_name(name))), interval=0.02)
    seconds = time.monotonic() - started
    assert empty(bucket) == len(files)
    return seconds


@contextmanager
def deployed() -> Iterator[list[Process]]:
    with harness.processes() as processes:
        yield [processes.role(role) for role in ("beat", "worker-ingest", "worker-transfers")]


@contextmanager
def frozen(processes: list[Process]) -> Iterator[None]:
    with ExitStack() as stack:
        for each in processes:
            each.freeze()
            stack.callback(each.thaw)
        yield


def timed_move(files: list[Path], partner: Partner, bucket: Bucket, move: Move) -> float:
    for file in files:
        os.link(file, folder(partner) / file.name)
    os.sync()  # So that neither pays for the other's writes.
    started = time.monotonic()
    move(partner, bucket)
    seconds = time.monotonic() - started
    assert is_empty(folder(partner))
    assert empty(bucket) == len(files)
    return seconds


def one_pass(partner: Partner, _: Bucket) -> None:
    Pass().run([partner])


def one_process(*_: object) -> None:
    harness.processes().command("run", "ingest.move_videos", timeout=900, check=True)


def rclone(partner: Partner, bucket: Bucket) -> None:
    subprocess.run(rclone_command("move", *remotes(partner, bucket)), check=True, timeout=900)


@contextmanager
def rclone_daemon() -> Iterator[Move]:
    port, login = free_port(), ("bench", secrets.token_hex())

    def move(partner: Partner, bucket: Bucket) -> None:
        ends = dict(zip(("srcFs", "dstFs"), remotes(partner, bucket), strict=True))
        url = f"http://{HOST}:{port}/sync/move"
        httpx.post(url, json=ends, auth=login, timeout=900, trust_env=False).raise_for_status()

    with harness.processes() as processes:
        processes.spawn(
            *rclone_command("rcd", "--rc-addr", f"{HOST}:{port}"),
            env={"RCLONE_RC_USER": login[0], "RCLONE_RC_PASS": login[1]} | harness.minio().settings,
        )
        harness.wait_until(lambda: http_status(port, "/"), timeout=30)
        yield move


def remotes(partner: Partner, bucket: Bucket) -> tuple[str, str]:
    source = f":sftp,host={SERVER.host},port={SERVER.port},user={SERVER.user}:{partner.folder}"
    return source, f":s3,provider=Minio,env_auth:{bucket.name}"


def rclone_command(*arguments: str) -> list[str]:
    """With its default tuning."""
    return [
        *(program("rclone"), *arguments),
        *("--sftp-key-file", str(SERVER.key_file), "--s3-no-check-bucket"),
        *("--s3-endpoint", f"http://{harness.minio().host}:{harness.minio().port}"),
        # As with a partner's account, which has no shell to run md5sum in.
        *("--sftp-shell-type", "none", "--sftp-disable-hashcheck"),
        *("--config", os.devnull, "--quiet"),
    ]


def memory(mebibytes: int) -> None:
    """The peak of a whole process that moves one file, Django and its libraries included."""
    bucket, partner = harness.bucket(), add_partner(f"memory-{mebibytes}")
    os.truncate(write_clip(folder(partner) / "a.mp4"), mebibytes * MIB)
    peak = 0.0
    with harness.processes() as processes:
        process = processes.spawn("showrunner", "run", "ingest.move_videos")
        while process.alive:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, harness.memory_mb(process))
            time.sleep(0.05)
        assert empty(bucket) == 1, process.output
    switch_off(partner)
    harness.record(f"Peak memory, {mebibytes:,} MiB", peak, "MB", at_most=250)


def kept_files(count: int) -> None:
    partner = add_partner("kept")
    for number in range(count):
        (folder(partner) / f"{number}.mp4").write_bytes(b"x")
    with closing(Connection(partner)) as link:
        scan(link)
        partner.transfers.update(step=Step.QUARANTINED, due_at=None)
        started = time.monotonic()
        with CaptureQueriesContext(connection) as queries:
            scan(link)
        seconds = time.monotonic() - started
    switch_off(partner)
    harness.record(f"Scan of {count:,} known files", seconds * 1000, "ms")
    harness.record(f"Scan of {count:,} known files, queries", len(queries), at_most=15)


def rename_to_event(count: int) -> None:
    """Under beat, with the workers as they are deployed. The first file warms them up."""
    harness.bucket()
    partner, delays = add_partner("latency"), []
    with deployed():
        for seed in range(count + 1):
            draft = write_clip(folder(partner) / ".draft", seed, size=MIB)
            time.sleep(seed * 0.37 % 1)  # At any point between two scans.
            event = Event.objects.filter(
                payload__data__partner=partner.name, payload__data__path=f"{seed}.mp4"
            )
            started = time.monotonic()
            draft.rename(draft.with_name(f"{seed}.mp4"))
            harness.wait_until(event.exists, timeout=60, interval=0.02)
            delays.append(time.monotonic() - started)
    harness.record("Rename to event, median", statistics.median(delays[1:]), "s")
    harness.record(f"Rename to event, worst of {count}", max(delays[1:]), "s", at_most=3)


def add_partner(name: str) -> Partner:
    server = SERVER
    partner = Partner(name=name, folder=name, complete=Partner.Complete.RENAME)
    partner.host, partner.port = server.host, server.port
    partner.user, partner.host_key = server.user, server.host_key
    folder(partner).mkdir()
    return partners.save(partner, private_key=server.key_file.read_text(), by=None)


def switch_off(partner: Partner) -> None:
    Partner.objects.filter(pk=partner.pk).update(enabled=False)


def folder(partner: Partner) -> Path:
    return SERVER.root / partner.folder


def is_empty(path: Path) -> bool:
    return not any(path.iterdir())


def empty(bucket: Bucket) -> int:
    keys = bucket.list_keys()
    for key in keys:
        bucket.client.delete_object(Bucket=bucket.name, Key=key)
    return len(keys)
