"""The tasks: as a single pass, as runs, and under real beat and worker processes."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import timedelta

import pytest
from django.db import connection
from django.utils import timezone

from ingest import tasks, transfers
from ingest.models import Partner, Step, Transfer
from ingest.remote import ssh
from ingest.remote.connections import acquire
from ingest.scanning import watcher
from ingest.transfers import worker
from sandbox.ports import free_port
from showrunner.core.errors import Refused
from showrunner.scheduler import context, runs
from showrunner.scheduler.errors import Postpone
from showrunner.scheduler.models import Run, Source, State
from streaming.models import Video
from tests.ingest.conftest import MIB
from tests.support import wait_until


def test_a_pass_waits_out_the_quiet_period_and_reports(new_drop, clip):
    drop = new_drop(complete="quiet", quiet_seconds=1, connections=1)
    drop.put("a.mp4", clip())
    drop.put("b.mp4", b"text")

    counts = tasks.move_videos()

    assert counts == {"stored": 1, "duplicate": 0, "quarantined": 1, "dropped": 0, "arriving": 0}
    assert not any(tasks.move_videos().values())
    drop.assert_stored(clip())


def test_one_transfer_can_be_run_by_itself(drop, clip):
    drop.put("a.mp4", clip())
    assert tasks.transfer(str(drop.scan().pk)) == "stored"
    drop.assert_stored(clip())


def test_passes_race_within_the_connection_limit(transactional_db, new_drop, clip, monkeypatch):
    def counting(partner):
        sessions.append(opened := connect(partner))
        open_at_once.append(sum(not session.channel.closed for session in sessions))
        if opened is not sessions[0]:  # After the scan, or one could move all as another logs in.
            wait_until(lambda: max(open_at_once) > 1)
        return opened

    def one_pass(_):
        try:
            return tasks.move_videos()
        finally:
            connection.close()

    sessions, open_at_once, connect = [], [], ssh.connect
    monkeypatch.setattr(ssh, "connect", counting)
    drop = new_drop(connections=3)
    for number in range(8):
        drop.put(f"{number}.mp4", clip())

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(one_pass, range(3)))

    drop.assert_stored(*[clip()] * 8)
    assert drop.files() == []
    assert 2 <= max(open_at_once) <= 3


def test_the_command_moves_what_it_can_and_fails_with_the_cause(processes, new_drop, clip):
    drop = new_drop()
    drop.put("a.mp4", clip())
    new_drop("down", port=free_port())

    result = processes.command("run", "ingest.move_videos")

    assert result.returncode != 0
    assert "down: Cannot reach" in result.stderr
    assert "Traceback" not in result.stderr
    drop.assert_stored(clip())


@contextmanager
def as_a_run(run_id=0):
    run = context.RunContext(run_id, "job", timezone.now(), 1, "key")
    with context.inside(run):
        yield run


def test_a_run_from_an_outside_scheduler_does_a_whole_pass(drop, clip):
    drop.put("a.mp4", clip())
    run = runs.trigger("move-videos", source=Source.OUTSIDE)
    with as_a_run(run.pk):
        assert tasks.move_videos()["stored"] == 1


def test_retrying_revives_the_transfers_own_run(drop, clip):
    drop.put("a.mp4", clip())
    drop.scan()
    transfers.request_due(drop.partner)
    runs.cancel(Run.objects.all())

    assert transfers.retry(Transfer.objects.all(), by="operator") == 1
    assert Run.objects.get().state == State.WAITING


def test_with_no_bucket_the_job_is_idle_and_a_pass_says_why(drop, settings, monkeypatch):
    settings.INGEST_BUCKET = ""
    monkeypatch.delattr(watcher, "wake_all")
    for task in (tasks.move_videos, tasks.clean_up_uploads):
        with as_a_run() as run:
            task()
        assert run.idle
    with pytest.raises(Refused, match="Set INGEST_BUCKET"):
        tasks.move_videos()


def test_a_transfer_is_requested_once_and_again_when_its_source_may_go(new_drop, clip):
    drop = new_drop(complete="quiet", quiet_seconds=0)
    drop.put("a.mp4", clip())
    for _ in range(3):
        drop.scan()
        transfers.request_due(drop.partner)
    transfer = worker.perform(Transfer.objects.get().pk)
    transfers.request_due(drop.partner)
    assert (transfer.step, Run.objects.count()) == (Step.STORED, 1)

    drop.let_pass(days=1)
    transfers.request_due(drop.partner)
    assert Run.objects.count() == 2
    assert worker.perform(transfer.pk).step == Step.DONE


def test_a_run_that_would_wait_gives_its_worker_back(new_drop, clip):
    drop = new_drop(connections=2)
    drop.put("a.mp4", clip())
    queued = drop.scan()
    with acquire(drop.partner, [1]), pytest.raises(Postpone, match="Every connection"):
        worker.perform(queued.pk)
    drop.configure(failing_since=timezone.now(), error="Cannot reach it.")
    with pytest.raises(Postpone, match="Cannot reach it"):
        worker.perform(queued.pk)


@pytest.mark.parametrize(("outage", "wait"), [(0, 1), (60, 12), (300, 60), (86_400, 60)])
def test_a_failing_partner_is_tried_again_after_a_fifth_of_its_outage(outage, wait):
    now = timezone.now()
    partner = Partner(failing_since=now - timedelta(seconds=outage))
    assert partner.retry_delay(now) == timedelta(seconds=wait)


@pytest.mark.parametrize(("next_scan", "wait"), [(20, 20), (-2, 2), (-3600, 60)])
def test_after_a_long_outage_a_run_comes_back_with_the_scan(drop, clip, next_scan, wait):
    drop.put("a.mp4", clip())
    queued, now = drop.scan(), timezone.now()
    since, retry_at = now - timedelta(days=1), now + timedelta(seconds=next_scan)
    drop.configure(failing_since=since, retry_at=retry_at, error="Cannot reach it.")
    with pytest.raises(Postpone) as postponed:
        worker.perform(queued.pk)
    assert postponed.value.when == pytest.approx(wait, abs=5)


def done(count):
    return lambda: Transfer.objects.filter(step=Step.DONE).count() == count


@pytest.mark.slow
def test_under_beat_a_mute_partner_delays_no_other_and_the_scan_keeps_its_connection(
    processes, new_drop, server, proxy, clip
):
    between = proxy(server.port)
    with socket.create_server(("127.0.0.1", 0)) as mute:
        new_drop("mute", port=mute.getsockname()[1])
        drop = new_drop(port=between.port)
        drop.put("a.mp4", clip(1))
        processes.worker("-c", 2, env={"INGEST_TIMEOUT_SECONDS": "600"})
        processes.beat()
        wait_until(done(1))
        scans = set()
        wait_until(lambda: scans.add(Partner.objects.get(name="acme").scanned_at) or len(scans) > 2)
        assert between.connections == 2

        between.cut()
        drop.put("b.mp4", clip(2))
        wait_until(done(2))

    drop.assert_stored(clip(1), clip(2))
    assert drop.files() == []
    wait_until(lambda: Run.objects.filter(source="request", state=State.SUCCEEDED).count() == 2)


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["kill", "freeze"])
def test_workers_take_over_from_one_that_stops_mid_copy_as_redis_is_wiped(
    processes, new_drop, server, proxy, clip, wipe_redis, fault
):
    between, content = proxy(server.port), clip(size=30 * MIB)
    drop = new_drop(port=between.port)
    for number in range(3):
        drop.put(f"{number}.mp4", content)
    between.stall(after=45 * MIB)
    first = processes.worker("-P", "threads", "-c", 8)
    processes.beat()
    wait_until(lambda: between.stalled)

    getattr(first, fault)()
    wipe_redis()
    between.heal()
    for _ in range(2):
        processes.worker("-P", "threads", "-c", 8)
    wait_until(done(3), timeout=150)
    if fault == "freeze":
        first.thaw()
        first.stop()

    drop.assert_stored(*[content] * 3)
    assert drop.files() == []


@pytest.mark.slow
def test_failures_are_retried_and_then_become_a_dead_letter(processes, drop, clip):
    drop.put("a.mp4", clip())
    assert processes.command("jobs", "edit", transfers.JOB, "--retries", 1).returncode == 0
    processes.worker("-P", "threads", env={"INGEST_BUCKET": "not-made-yet"})
    processes.beat()

    run = wait_until(Run.objects.filter(source="request", state=State.FAILED).first)
    assert run.attempt == 2
    assert "NoSuchBucket" in Transfer.objects.get().error
    assert drop.files() == ["a.mp4"]

    result = processes.command("run", "ingest.move_videos")
    assert json.loads(result.stdout)["stored"] == Video.objects.count() == 1
