"""Faults of the database, the broker and the task itself, on real processes with short leases."""

import os
import signal

import psycopg
import pytest
from django.db import connection
from django_celery_results.models import TaskResult

from config.celery import app
from showrunner.console import health
from showrunner.scheduler import runs
from showrunner.scheduler.beat import dispatch
from showrunner.scheduler.models import Run
from showrunner.scheduler.monitoring import serializers, status
from tests.cron.support import is_alive
from tests.scheduler.support import ended, outcomes, outlast, start
from tests.support import wait_until

pytestmark = pytest.mark.slow

LEASE = 6


@pytest.fixture(autouse=True)
def beat(rig, processes, monkeypatch, settings):
    settings.SCHEDULER_LEASE_SECONDS = LEASE
    monkeypatch.setenv("SCHEDULER_LEASE_SECONDS", str(LEASE))
    monkeypatch.setenv("BUILT_IN_JOBS", "off")
    return processes.beat()


@pytest.fixture
def held(rig, tmp_path):
    """Starts a run that lasts until `held.release()`."""

    def hold(name, **fields):
        run = start(rig, name, "t.wait_for_file", args=[str(tmp_path / "go")], **fields)
        wait_until(lambda: rig.notes(job=name))
        return run

    hold.release = (tmp_path / "go").touch
    return hold


def test_lost_runs_are_sent_again_behind_any_number_of_other_messages(rig, valkey, beat):
    run = start(rig, "job", "t.note")
    wait_until(lambda: rig.publisher.runs_in("celery"))
    beat.freeze()
    valkey.wipe()
    for n in range(50):
        app.send_task("t.add", [n])
    beat.thaw()
    assert wait_until(lambda: rig.publisher.runs_in("celery")) == {(run.pk, 1)}
    outlast(LEASE)
    assert rig.publisher.depth("celery") == 51


def test_a_task_that_holds_the_gil_runs_once_and_still_times_out(rig, processes):
    processes.worker("-c", 3).wait_for("ready.")
    sound = start(rig, "sound", "t.hold_gil", args=[2 * LEASE])
    endless = start(rig, "endless", "t.hold_gil", args=[600], timeout="1s")
    cancelled = start(rig, "cancelled", "t.hold_gil", args=[600])
    wait_until(lambda: rig.notes(job="cancelled"))
    runs.cancel(Run.objects.filter(pk=cancelled.pk))

    assert (ended(endless).cause, outcomes(endless)) == ("timeout", ["timeout"])
    assert (ended(cancelled).state, outcomes(cancelled)) == ("cancelled", ["cancelled"])
    assert (ended(sound).state, outcomes(sound)) == ("succeeded", ["succeeded"])
    assert len(rig.notes(what="began")) == 3
    wait_until(lambda: not is_alive(rig.notes(job="endless")[0]["pid"]))


@pytest.mark.parametrize("pool", ["threads", "prefork"])
def test_an_interruption_leaves_no_log_handler_locked(rig, processes, monkeypatch, pool):
    monkeypatch.setenv("SCHEDULER_LEASE_SECONDS", "30")  # For a longer grace.
    processes.worker("-P", pool, "-c", 2).wait_for("ready.")
    run = start(rig, "job", "t.queue_for_the_log", timeout="1s")
    assert ended(run).cause == "timeout"
    assert [note["others_can_log"] for note in rig.notes(what="cleaned up")] == [True]


def test_a_frozen_child_shows_as_stuck_and_children_die_with_their_supervisor(
    rig, processes, held, settings
):
    worker = processes.worker("-c", 2).wait_for("ready.")
    frozen, _ = held("frozen"), held("sound")
    pids = [note["pid"] for note in rig.notes()]
    os.kill(pids[0], signal.SIGSTOP)
    settings.SCHEDULER_LEASE_SECONDS = LEASE / 3  # Only to shorten what counts as stuck.
    assert wait_until(lambda: list(status.stuck_runs())) == [frozen]
    assert outcomes(frozen) == [""]
    worker.send(signal.SIGKILL)
    wait_until(lambda: not any(map(is_alive, pids)))


@pytest.mark.parametrize(
    "lock",
    [
        "LOCK scheduler_attempt",
        "LOCK scheduler_run IN SHARE MODE",
        "SELECT FROM scheduler_run FOR UPDATE",
    ],
)
def test_healthy_runs_go_on_under_a_long_lock(rig, processes, postgres, held, lock):
    processes.worker("-c", 2).wait_for("ready.")
    run = held("job")
    with postgres.connect() as migration, migration.transaction():
        migration.execute(lock)
        outlast(1.5 * LEASE)
    outlast(LEASE / 2)
    held.release()
    assert (ended(run).state, outcomes(run)) == ("succeeded", ["succeeded"])


def test_healthy_runs_go_on_while_the_database_takes_no_new_connection(
    rig, processes, postgres, held
):
    processes.worker("-c", 2).wait_for("ready.")
    run = held("job", store_result=False)
    with postgres.connect("postgres") as admin:
        admin.execute("ALTER DATABASE showrunner ALLOW_CONNECTIONS false")
        try:
            with pytest.raises(psycopg.OperationalError):
                postgres.connect()
            outlast(1.5 * LEASE)
            held.release()
            assert (ended(run).state, outcomes(run)) == ("succeeded", ["succeeded"])
        finally:
            admin.execute("ALTER DATABASE showrunner ALLOW_CONNECTIONS true")


def test_every_process_lets_go_of_a_read_only_connection(rig, processes, postgres, held):
    processes.worker("-c", 2).wait_for("ready.")
    once = held("once", delivery="at-most-once")
    with postgres.connect("postgres") as admin:
        # As on a standby, the sessions made meanwhile stay read-only for as long as they last.
        admin.execute("ALTER DATABASE showrunner SET default_transaction_read_only = on")
        try:
            admin.execute(
                "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = %s",
                [postgres.database],
            )
            held.release()
            outlast(1.5 * LEASE)
        finally:
            admin.execute("ALTER DATABASE showrunner RESET default_transaction_read_only")
    connection.close()
    assert (ended(once).state, outcomes(once)) == ("succeeded", ["succeeded"])
    later = start(rig, "later", "t.note")
    assert ended(later).state == "succeeded"
    assert TaskResult.objects.get(task_id=later.task_id).status == "SUCCESS"
    wait_until(lambda: status.live_beats() and status.live_workers())


def test_a_run_waits_for_a_worker_that_knows_its_task(rig, processes):
    old = processes.worker("-c", 1, env={"CELERY_IMPORTS": ""}).wait_for("ready.")
    run = start(rig, "job", "t.note", delivery="at-most-once")
    wait_until(lambda: old.output.count("Received unregistered task") >= 2)
    assert "t.note is not registered" in serializers.of_run(rig.runs()[0])["reason"]
    assert not status.dead_letters()
    processes.worker("-c", 1)
    assert (ended(run).state, outcomes(run)) == ("succeeded", ["succeeded"])


def test_no_owner_holds_all_of_a_queue(rig, processes, tmp_path):
    processes.worker("-c", 4, "-Q", "celery").wait_for("ready.")
    slow = {"args": [str(tmp_path / "go")], "owner": "acme"}
    hogs = [start(rig, f"hog{n}", "t.wait_for_file", **slow) for n in range(8)]
    wait_until(lambda: len(rig.notes(what="began")) >= 3)
    for name, owner in ("ours", ""), ("theirs", "other"):
        assert ended(start(rig, name, "t.note", owner=owner)).state == "succeeded"
    assert len(rig.notes(what="began")) == 3
    (tmp_path / "go").touch()
    assert [outcomes(ended(run)) for run in hogs] == [["succeeded"]] * 8


@pytest.mark.parametrize("seconds", [0.5, 0.7])
def test_a_newcomer_and_an_urgent_run_start_among_the_next_few(rig, processes, seconds):
    """At 0.7 s a run and its wait for its owner's share outlast a second, but it is not slow."""
    rig.add("flood", "t.sleep", args=[seconds], owner="a", overlap="allow")
    for n in range(600):
        runs.request("flood", key=str(n))
    processes.worker("-c", 2, "-Q", "celery")
    # Until then, the window is still the one that beat filled before it knew of any worker.
    wait_until(lambda: len(rig.notes(what="began")) >= dispatch.LEAST_WINDOW)
    late = [start(rig, "b", "t.note", owner="b"), start(rig, "urgent", "t.note", priority=0)]
    for run in map(ended, late):
        between = Run.objects.filter(started_at__range=(run.created_at, run.started_at))
        assert between.count() <= 12


@pytest.mark.parametrize("pool", ["prefork", "threads"])
def test_one_bad_task_or_message_costs_the_worker_nothing(rig, processes, valkey, pool):
    worker = processes.worker("-c", 2, "-P", pool).wait_for("ready.")
    with valkey.client() as client:
        client.lpush("celery", b"not JSON", b"\xff", b"[]", b"{}", b"5", b'{"properties": 1}')
    app.send_task("t.out_of_memory")
    hungry = start(rig, "hungry", "t.out_of_memory")
    assert (ended(hungry).state, ended(hungry).reason) == ("failed", "MemoryError")
    for how, exit_status in ("exit", 3), ("raise", 1), ("return", 0):
        forking = ended(start(rig, how, "t.fork", args=[how]))
        assert (outcomes(forking), forking.attempts.get().result) == (["succeeded"], exit_status)
    unreadable = ended(start(rig, "unreadable", "t.pickled"))
    assert unreadable.is_dead_letter
    assert "could not read its message" in unreadable.reason
    assert worker.alive


def test_a_message_that_cannot_be_decoded_is_a_dead_letter(rig, processes, valkey):
    run = start(rig, "job", "t.note")
    wait_until(lambda: rig.publisher.runs_in("celery"))
    with valkey.client() as client:
        client.lset("celery", 0, client.lindex("celery", 0).replace(b'"body": "W1', b'"body": "AA'))
    processes.worker("-c", 1)
    assert ended(run).is_dead_letter
    assert "DecodeError" in ended(run).reason


@pytest.mark.parametrize("pool", ["prefork", "threads"])
def test_a_worker_outlasts_a_redis_that_is_a_replica_for_a_while(
    rig, processes, valkey, held, pool
):
    worker = processes.worker("-c", 2, "-P", pool).wait_for("ready.")
    before = held("before")
    with valkey.client() as client:
        client.replicaof("127.0.0.1", 1)
        try:
            during = start(rig, "during", "t.note")
            held.release()
            outlast(LEASE)
        finally:
            client.replicaof("no", "one")
    assert [outcomes(ended(run)) for run in (before, during)] == [["succeeded"]] * 2
    assert worker.alive


def test_a_worker_that_could_not_acknowledge_its_fill_takes_more(rig, processes, valkey, tmp_path):
    worker = processes.worker("-c", 1, "--prefetch-multiplier", 1, "-Q", "celery").wait_for(
        "ready."
    )
    for _ in range(2):  # The second is fetched, and is acknowledged when the first ends.
        app.send_task("t.wait_for_file", [str(tmp_path / "go")])
    wait_until(lambda: worker.output.count("] received") == 2)
    with valkey.client() as client:
        client.replicaof("127.0.0.1", 1)
        try:
            (tmp_path / "go").touch()
            worker.wait_for("Couldn't ack")
        finally:
            client.replicaof("no", "one")
    assert ended(start(rig, "after", "t.note")).state == "succeeded"


def test_any_loop_of_beat_that_keeps_failing_turns_health_red(postgres):
    wait_until(lambda: not health.problems("beat")["beat"])
    with postgres.connect() as admin:
        admin.execute("ALTER TABLE outbox_unrouted RENAME TO gone")
        try:
            assert "relaying" in wait_until(lambda: health.problems("beat")["beat"])
        finally:
            admin.execute("ALTER TABLE gone RENAME TO outbox_unrouted")
    wait_until(lambda: not health.problems("beat")["beat"])
