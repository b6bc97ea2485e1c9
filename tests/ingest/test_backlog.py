"""A backlog gets runs as the partner's connections come free."""

from datetime import timedelta

import pytest
from django.db import connection
from django.db.models.functions import Now

from ingest import transfers
from ingest.models import Step, Transfer
from ingest.transfers import worker
from showrunner.core import clock
from showrunner.scheduler import runs
from showrunner.scheduler.models import Attempt, Gate, Run, State
from tests.support import rows_read, wait_until


@pytest.fixture
def backlog(new_drop, clip):
    """Six files for two connections, beside the scan's."""
    drop = new_drop(connections=3)
    for number in range(6):
        drop.put(f"{number}.mp4", clip(number))
    drop.scan()
    return drop


def requested(drop):
    """How many of its transfers have been given a run, after one more look."""
    transfers.request_due(drop.partner)
    return drop.partner.transfers.exclude(run_id=None).count()


def test_each_transfer_that_ends_requests_the_next(backlog):
    assert requested(backlog) == requested(backlog) == 2
    counts = []
    while transfer := Transfer.objects.filter(step=Step.QUEUED, due_at=None).first():
        assert worker.perform(transfer.pk).step == Step.DONE
        counts.append(Run.objects.count())
    assert counts == [3, 4, 5, 6, 6, 6]
    assert backlog.files() == []


def test_a_source_that_is_kept_for_a_day_holds_no_connection(backlog):
    Transfer.objects.update(proven=False)
    requested(backlog)
    assert worker.perform(Transfer.objects.filter(due_at=None)[0].pk).step == Step.STORED
    assert Run.objects.count() == 3


def test_the_file_that_has_waited_longest_goes_first(backlog):
    oldest = Transfer.objects.filter(path__in=["3.mp4", "5.mp4"])
    oldest.update(due_at=Now() - timedelta(minutes=1))
    assert requested(backlog) == oldest.exclude(run_id=None).count() == 2


@pytest.mark.parametrize(("seconds", "given"), [(60, 4), (1, 2)])
def test_a_run_that_backs_off_makes_way_until_it_is_about_to_come_back(backlog, seconds, given):
    requested(backlog)
    Run.objects.update(gate=Gate.TIME, due_at=Now() + timedelta(seconds=seconds))
    assert requested(backlog) == given


@pytest.mark.parametrize("end", [runs.cancel, lambda each: each.delete()])
def test_a_run_that_was_cancelled_or_pruned_makes_way(backlog, end):
    requested(backlog)
    end(Run.objects.all())
    assert requested(backlog) == 4


@pytest.mark.parametrize("operation", [transfers.release, transfers.recheck, transfers.retry])
def test_files_that_an_operator_sends_back_get_the_next_free_connections(backlog, operation):
    stuck = Transfer.objects.filter(path__in=["3.mp4", "5.mp4"])
    step = Step.COPYING if operation is transfers.retry else Step.QUARANTINED
    stuck.update(step=step, due_at=None, created_at=Now() - timedelta(minutes=1))
    requested(backlog)

    assert operation(stuck, by="ada") == 2
    assert Run.objects.count() == 2

    runs.cancel(Run.objects.all())
    assert requested(backlog) == 4
    assert stuck.exclude(run_id=None).count() == 2


def test_a_partner_with_one_connection_gets_a_run_whatever_another_has(backlog, new_drop, clip):
    requested(backlog)
    other = new_drop("other", connections=1)
    for name in "ab":
        other.put(f"{name}.mp4", clip())
    other.scan()
    assert requested(other) == 1


def test_a_request_reads_no_backlog_and_no_history(backlog, new_drop):
    now, other = clock.now(), new_drop("other").partner
    crowds = [
        (other, Step.QUEUED, now - timedelta(hours=1)),
        (backlog.partner, Step.QUEUED, now),
        (backlog.partner, Step.STORED, now + timedelta(days=1)),
        (backlog.partner, Step.DONE, None),
    ]
    alike = {"size": 1, "mtime": 1, "present": False, "kind": "other"}
    Transfer.objects.bulk_create(
        Transfer(partner=partner, path=str(number), step=step, due_at=due_at, **alike)
        for partner, step, due_at in crowds
        for number in range(1000)
    )
    connection.cursor().execute("ANALYZE ingest_transfer")
    before = rows_read("ingest_transfer")
    transfers.request_due(backlog.partner)
    assert rows_read("ingest_transfer") - before < 50
    assert Run.objects.count() == 2


@pytest.mark.slow
def test_under_beat_no_run_of_a_backlog_starts_only_to_be_put_off(processes, backlog):
    for _ in range(2):
        processes.worker("-P", "threads", "-c", 8)
    processes.beat()

    wait_until(lambda: Run.objects.filter(source="request", state=State.SUCCEEDED).count() == 6)

    assert backlog.files() == []
    assert Attempt.objects.filter(run__source="request").count() == 6
