from datetime import timedelta

import pytest
from django_celery_beat.models import IntervalSchedule
from django_celery_results.models import TaskResult

from showrunner.scheduler import runs
from showrunner.scheduler.beat import recovery
from showrunner.scheduler.models import Attempt, Run
from showrunner.scheduler.monitoring import status
from showrunner.scheduler.runs.attempts import Outcome
from showrunner.scheduler.worker import claims
from tests.scheduler.rig import stock_task


def run_of(rig, task, **fields):
    rig.add(task=task, **fields)
    runs.trigger("job")
    rig.work()
    return rig.runs()[0]


def backoff(run):
    run.refresh_from_db()
    return round((run.due_at - run.attempts.latest("number").finished_at).total_seconds())


def test_a_result_is_kept_on_the_attempt_and_under_the_tasks_own_name(rig):
    run = run_of(rig, "t.add", args=[2], kwargs={"y": 3})
    attempt, result = run.attempts.get(), TaskResult.objects.get(task_id=run.task_id)
    assert (attempt.outcome, attempt.result) == ("succeeded", 5)
    assert attempt.worker.startswith("rig:")
    assert run.started_at <= attempt.started_at < attempt.finished_at
    assert (result.task_name, result.periodic_task_name, result.result) == ("t.add", "job", "5")


def test_storing_results_can_be_turned_off(rig):
    assert run_of(rig, "t.note", store_result=False).state == "succeeded"
    assert not TaskResult.objects.exists()


def test_a_connection_lost_during_the_task_loses_neither_outcome_nor_result(rig):
    assert run_of(rig, "t.disconnect").state == "succeeded"
    assert TaskResult.objects.get().status == "SUCCESS"


def test_a_duplicate_message_reaches_not_even_the_tasks_hooks(rig):
    rig.add(task="t.hooked")
    runs.trigger("job")
    rig.send()
    [message] = rig.take()
    rig.execute(message)
    rig.execute(message)
    assert [note["what"] for note in rig.notes()] == ["before", "called", "ran", "success"]
    assert TaskResult.objects.get().status == "SUCCESS"


def test_retries_back_off_then_end_in_a_dead_letter_that_can_be_retried(rig):
    run = run_of(rig, "t.fail", kwargs={"times": 3}, retries=2, retry_delay="10s")
    for expected in 10, 20:
        assert backoff(run) == expected
        rig.hurry()
        rig.work()
    assert list(status.dead_letters()) == [run]
    assert "raise errors[how]\nValueError: no good" in run.attempts.get(number=3).traceback
    assert runs.retry(Run.objects.all()) == 1
    rig.work()
    assert (rig.story(), list(status.dead_letters())) == (["succeeded"], [])
    assert {note["key"] for note in rig.notes()} == {run.idempotency_key}
    assert [note["attempt"] for note in rig.notes()] == [1, 2, 3, 4]


@pytest.mark.parametrize("how", ["its own", "database"])
def test_an_outage_costs_no_retry_and_no_longer_wait_for_ten_minutes(rig, how):
    run = run_of(rig, "t.patient", args=[how], retries=1, retry_delay="10s")
    for _ in range(3):
        assert (backoff(run), rig.runs()[0].failures) == (10, 0)
        rig.hurry()
        rig.work()
    Run.objects.update(started_at=run.started_at - timedelta(minutes=10))
    for _ in range(2):
        rig.hurry()
        rig.work()
    assert list(status.dead_letters()) == [run]
    assert list(run.attempts.values_list("outcome", flat=True)) == ["error"] * 6


@pytest.mark.parametrize(
    ("how", "retries", "state"), [("bug", 1, "waiting"), ("its own", 0, "failed")]
)
def test_another_error_counts_and_so_does_an_outage_with_no_retries(rig, how, retries, state):
    run = run_of(rig, "t.patient", args=[how], retries=retries)
    assert (run.state, run.failures) == (state, 1)


def test_a_dismissed_dead_letter_stays_failed(rig):
    run_of(rig, "t.fail", kwargs={"how": "nul"})
    assert (runs.dismiss(Run.objects.all()), runs.dismiss(Run.objects.all())) == (1, 0)
    assert (rig.story(), list(status.dead_letters())) == (["failed"], [])


@pytest.mark.parametrize(
    ("how", "retries", "state", "failures", "wait"),
    [
        ("give up", 5, "failed", 0, None),
        ("postpone", 0, "waiting", 0, 600),
        ("try again", 1, "waiting", 1, 900),
    ],
)
def test_a_task_can_steer_its_retries(rig, how, retries, state, failures, wait):
    run = run_of(rig, "t.fail", kwargs={"how": how}, retries=retries)
    assert (run.state, run.failures, wait and backoff(run)) == (state, failures, wait)


@pytest.mark.parametrize("throw", [True, False])
def test_self_retry_stores_its_time_and_arguments_and_publishes_nothing(rig, throw):
    run = run_of(rig, "t.retrying", args=[7], kwargs={"throw": throw})
    assert (run.state, backoff(run), rig.take()) == ("waiting", 3600, [])
    for _ in range(2):
        rig.hurry()
        rig.work()
    assert [(note["n"], note["retries"]) for note in rig.notes()] == [(7, 0), (8, 1), (9, 2)]
    assert {note["id"] for note in rig.notes()} == {str(run.task_id)}
    assert (rig.story(), rig.runs()[0].reason) == (["failed"], "OSError: not yet")


def test_autoretry_goes_the_same_way(rig):
    run = run_of(rig, "t.auto")
    assert (backoff(run), rig.take()) == (100, [])
    assert TaskResult.objects.get().status == "RETRY"


def test_a_log_keeps_its_start_and_its_end(rig):
    attempt = run_of(rig, "t.chatter").attempts.get()
    assert "line 0 \\x00 of" in attempt.log
    assert "line 4999 " in attempt.log
    assert "characters left out" in attempt.log
    assert len(attempt.log) < 70_000
    assert attempt.error.startswith("kombu.exceptions.EncodeError")


@pytest.mark.parametrize("sent", [False, True])
def test_a_cancelled_run_never_starts(rig, sent):
    rig.add()
    runs.trigger("job")
    if sent:
        rig.send()
    assert runs.cancel(Run.objects.all()) == 1
    rig.work()
    assert (rig.story(), rig.notes()) == (["cancelled"], [])


def test_a_worker_that_lost_its_lease_cannot_finish_the_run(rig):
    rig.add()
    runs.trigger("job")
    [frozen] = rig.start()
    assert recovery.recover_lost() == 0
    rig.hurry()
    assert recovery.recover_lost() == 1
    [successor] = rig.start()
    assert not claims.finish(frozen.run, Outcome())
    assert not claims.finish(frozen.run, Outcome("error", "late"))
    assert claims.finish(successor.run, Outcome())
    assert list(Attempt.objects.order_by("number").values_list("outcome", flat=True)) == [
        "lost",
        "succeeded",
    ]


def test_a_run_that_keeps_losing_its_worker_ends_as_a_dead_letter(rig):
    rig.add()
    runs.trigger("job")
    while rig.start():
        rig.hurry()
        recovery.recover_lost()
    [run] = status.dead_letters()
    assert (run.attempt, run.cause) == (6, "lost")


@pytest.mark.parametrize(
    ("stock", "acks_late", "state"),
    [(False, True, "failed"), (True, False, "failed"), (True, True, "waiting")],
)
def test_under_at_most_once_a_lost_run_is_never_repeated(rig, stock, acks_late, state):
    if stock:
        stock_task("job", interval=IntervalSchedule.objects.create(every=1, period="days"))
    else:
        rig.add(delivery="at-most-once", retries=3)
    runs.trigger("job")
    rig.send()
    rig.claim(*rig.take(), acks_late=acks_late)
    rig.hurry()
    recovery.recover_lost()
    assert rig.story() == [state]


def test_after_a_database_outage_nobody_is_declared_dead_for_one_lease(db, settings, monkeypatch):
    settings.SCHEDULER_LEASE_SECONDS = 0.1
    watch, seconds = recovery.Recovery(), iter([0, 0.04, 5, 5.04, 5.08, 5.12])
    monkeypatch.setattr(recovery, "monotonic", lambda: next(seconds))
    assert [watch.leases_can_be_trusted() for _ in range(6)] == [
        True,
        True,
        False,
        False,
        False,
        True,
    ]
    settings.SCHEDULER_LEASE_SECONDS = timedelta(days=1).total_seconds()
    monkeypatch.undo()
    assert not recovery.Recovery().leases_can_be_trusted()  # The server is younger than that.


def test_a_run_in_shadow_is_recorded_and_not_executed(rig):
    assert run_of(rig, "t.note", shadow=True).cause == "shadow"
    assert (rig.story(), rig.notes()) == ([("shadow", 1)], [])
