import time
import uuid
from datetime import timedelta

import pytest
from django.db import connection
from django.db.models.functions import Now
from standardwebhooks.webhooks import Webhook

from showrunner.core import clock
from showrunner.outbox import status, subscribers
from showrunner.outbox.delivery import backlog, redelivery, worker
from showrunner.outbox.models import DeadLetter, Delivery, Subscriber
from showrunner.outbox.routing import router
from showrunner.outbox.transports import kinds
from showrunner.outbox.transports.kinds import Receipt
from showrunner.outbox.writing.events import emit, emit_many
from tests.outbox.support import backdate, emit_aged, first_arrivals, skip_waits
from tests.support import rows_read, wait_until


@pytest.fixture(autouse=True)
def long_waits(settings):
    """So that nothing is retried until a test says so."""
    settings.OUTBOX_RETRY_DELAY = 50


def test_a_webhook_is_signed_and_keeps_its_id_when_sent_again(hook, receiver, deliver):
    event = emit("video.stored", "video/1", {"title": "Amélie 🎬"})
    receiver.answer = lambda request: 500
    deliver()
    receiver.answer = lambda request: 200
    skip_waits()
    deliver()
    assert len(receiver.requests) == 2
    for request in receiver.requests:
        verifier = Webhook(subscribers.secret_of(hook))
        assert verifier.verify(request.body, request.headers) == event.payload
        assert request.headers["webhook-id"] == str(event.id)
        assert request.headers["Content-Type"] == "application/cloudevents+json"
    assert not Delivery.objects.exists()


def test_each_subject_arrives_in_order(hook, receiver, deliver):
    emit_many(("a", f"s/{n % 9}", n) for n in range(230))
    wait_until(lambda: deliver() or len(receiver.accepted) == 230)
    assert first_arrivals(receiver.accepted) == {f"s/{n}": [*range(n, 230, 9)] for n in range(9)}


def test_a_failing_event_holds_back_only_its_subject(hook, receiver, deliver):
    receiver.answer = lambda request: 500 if request.event["data"] == "bad" else 204
    emit_many([("a", "x", "bad"), ("a", "x", "held"), ("a", "y", "free")])
    deliver()
    skip_waits()
    deliver()
    emit_many([("a", "x", "held too"), ("a", "z", "free too")])
    deliver()
    assert receiver.data == ["free", "free too"]
    assert list(status.failing()) == [hook]


def test_retries_back_off_and_end_in_a_dead_letter(hook, receiver, deliver):
    subscribers.change("hook", retries=5)
    receiver.answer = lambda request: 503 if request.event["data"] == "bad" else 204
    bad, _ = emit_many([("a", "x", "bad"), ("a", "x", "next")])
    for expected in [50, 100, 200, 400, 600]:
        before = clock.now()
        deliver()
        retry_at = Delivery.objects.get(event=bad).retry_at
        assert before <= retry_at - timedelta(seconds=expected) <= clock.now()
        skip_waits()
    deliver()
    letter = status.dead_letters().get()
    assert (letter.event, letter.attempts) == (bad, 6)
    assert letter.error == "HTTP 503 Service Unavailable"
    assert receiver.data == ["next"]

    receiver.answer = lambda request: 204
    assert redelivery.retry(DeadLetter.objects.all()) == 1
    deliver()
    assert receiver.data == ["next", "bad"]
    assert not DeadLetter.objects.exists()


def test_a_receiver_in_trouble_is_left_alone_until_resumed(hook, receiver, deliver):
    receiver.answer = lambda request: 500
    emit_many(("a", f"s/{n}", n) for n in range(100))
    deliver()
    deliver()
    assert len(receiver.requests) < 10
    receiver.answer = lambda request: 204
    subscribers.resume("hook")
    wait_until(lambda: deliver() or len(receiver.accepted) == 100)
    assert not status.failing()


def test_rejected_events_do_not_slow_the_rest(hook, receiver, deliver):
    receiver.answer = lambda request: 422 if request.event["type"] == "unknown" else 204
    emit_many([*(("unknown", f"s/{n}", n) for n in range(30)), ("a", "s/0", "held")])
    emit("a", "t", "free")
    wait_until(lambda: deliver() or len(receiver.requests) == 31, timeout=30)
    assert receiver.data == ["free"]
    assert subscribers.get("hook").not_before is None


def test_retries_and_new_events_take_turns(hook, receiver, deliver):
    receiver.answer = lambda request: 500 if request.event["type"] == "bad" else 204
    subscribers.change("hook", retries=10_000)
    emit_many([*(("bad", f"s/{n}", n) for n in range(12)), ("a", "t", "last in line")])
    for _ in range(30):
        if skip_waits() or deliver() or receiver.data:
            break
    assert receiver.data == ["last in line"]
    assert Delivery.objects.filter(attempts__gt=1).exists()


def test_retry_after_is_honoured(hook, receiver, deliver):
    receiver.answer = lambda request: (429, {"Retry-After": "900"})
    emit("a", "s", 1)
    deliver()
    assert subscribers.get("hook").not_before > clock.now() + timedelta(seconds=800)


def test_a_redirect_is_a_failure(hook, receiver, deliver):
    receiver.answer = lambda request: (307, {"Location": "/elsewhere"})
    emit("a", "s", 1)
    deliver()
    assert len(receiver.requests) == 1
    assert Delivery.objects.get().error.startswith("HTTP 307")


def test_stalled_subscribers_delay_no_other_even_in_one_process(
    receiver, deliver, settings, monkeypatch
):
    monkeypatch.setattr(worker, "TIME_BUDGET", 1.0)
    monkeypatch.setattr(kinds.get("webhook"), "batch_size", 1)
    settings.OUTBOX_TIMEOUT = 120
    for name in ["stalled1", "stalled2", "stalled3", "prompt"]:
        subscribers.create(name, kind="webhook", target=receiver.url + name)

    def answer(request):
        if request.path != "/prompt":
            return 204 if receiver.released.wait(30) else 500
        if request.event["data"] == 2:
            receiver.released.set()
        else:
            time.sleep(worker.TIME_BUDGET)
        return 204

    receiver.answer = answer
    emit_many([("a", "s", 1), ("a", "s", 2)])
    deliver()
    assert not Subscriber.objects.exclude(last_error="").exists()
    assert len(receiver.accepted) >= 5


def test_a_worker_that_lost_its_lease_records_nothing(hook):
    event, frozen, successor = emit("a", "s", 1), uuid.uuid4(), uuid.uuid4()
    router.route()
    assert worker.claim(frozen) == [hook]
    assert worker.claim(successor) == []
    Subscriber.objects.update(leased_until=Now())
    assert worker.claim(successor) == [hook]
    worker.finish(hook.pk, frozen, Receipt(failed={event: "timed out"}))
    assert Delivery.objects.get().attempts == 0
    assert subscribers.get("hook").lease == successor


def test_a_lease_is_renewed_while_a_batch_is_out(hook, receiver, deliver, settings, monkeypatch):
    settings.OUTBOX_LEASE = 0.3
    leases, wait = set(), worker.wait

    def watch(*args):
        leases.add(subscribers.get("hook").leased_until)
        if len(leases) == 3:
            receiver.released.set()
        return wait(*args)

    monkeypatch.setattr(worker, "wait", watch)
    receiver.answer = receiver.stall
    emit("a", "s", 1)
    deliver()
    assert receiver.data == [1]
    assert len(leases) >= 3


def test_a_paused_subscriber_keeps_its_events(hook, receiver, deliver):
    subscribers.pause("hook")
    emit("a", "s", 1)
    deliver()
    assert receiver.data == []
    subscribers.resume("hook")
    deliver()
    assert receiver.data == [1]


def test_a_secret_that_cannot_be_opened_is_reported(hook, deliver, settings):
    settings.SECRET_KEY = "another"
    emit("a", "s", 1)
    deliver()
    assert "SECRET_KEY_FALLBACKS" in subscribers.get("hook").last_error


def test_a_long_backlog_is_not_read_on_behalf_of_other_subscribers(hook, receiver):
    emit_many(("a", f"s/{n}", n) for n in range(router.BATCH))
    router.route()
    connection.cursor().execute("ANALYZE outbox_delivery")
    late = subscribers.create("late", kind="webhook", target=receiver.url)
    subscribers.create("idle", kind="webhook", target=receiver.url, patterns=["b"])
    emit("a", "s", 1)
    router.route()
    before = rows_read("outbox_delivery")
    assert set(backlog.due().for_worker) == {hook.pk, late.pk}
    assert len(backlog.next_batch(late)) == 1
    assert [status.state(row) for row in status.annotated()] == ["healthy"] * 3
    assert not status.behind()
    assert not status.failing()
    assert rows_read("outbox_delivery") - before < 100


def test_an_old_backlog_counts_as_behind(hook):
    backdate(hook)
    emit("a", "s", 1)
    router.route()
    assert not status.behind()
    Delivery.objects.all().delete()
    emit_aged(timedelta(minutes=6))
    router.route()
    assert [status.state(row) for row in status.behind()] == ["behind"]
    subscribers.pause("hook")
    assert not status.behind()
