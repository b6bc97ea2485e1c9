"""Messages that we write to Redis ourselves are those that Celery and kombu would have written."""

import json
import uuid
from datetime import UTC, datetime
from decimal import Decimal
from functools import wraps

import pytest
from celery import signals
from kombu import Exchange, Producer, Queue
from kombu.common import Broadcast

from config.celery import app
from showrunner.scheduler import celery_compat, locks

PLAIN = Queue("plain", routing_key="plain", exchange=Exchange("tasks"))
FLEETING = Queue("plain", Exchange("tasks", delivery_mode="transient"))
TOPICAL = Queue("plain", Exchange("topics", "topic"), routing_key="a.b")
ARGUMENTS = ['é\N{PILE OF POO}"\\', 2**70, Decimal("1.10"), datetime(2026, 1, 1, tzinfo=UTC)]


def messages(options, count=3):
    for number in range(count):
        id = str(uuid.UUID(int=number))
        headers, *rest = app.amqp.as_task_v2(id, "t.add", ARGUMENTS, {"n": number}, origin="here")
        yield celery_compat.Message("t.add", headers | {"mine": ARGUMENTS}, *rest, options)


def drain(prefix=""):
    """What is in each list, and then the delivery tags, which differ every time."""
    client, lists, tags = locks.client(), {}, []
    for key in client.keys(f"{prefix}plain*"):
        lists[key] = [json.loads(raw) for raw in client.lrange(key, 0, -1)]
        tags += [uuid.UUID(each["properties"].pop("delivery_tag")) for each in lists[key]]
        client.delete(key)
    return lists, tags


def pushes():
    return locks.client().info("commandstats").get("cmdstat_lpush", {"calls": 0})["calls"]


def compare(options, **transport):
    """Publish one by one and then in bulk. Says how many commands the second took."""
    prefix = transport.get("global_keyprefix", "")
    with app.connection_for_write(transport_options=transport) as connection:
        producer = app.amqp.Producer(connection, auto_declare=False)
        for message in messages(options):
            celery_compat.publish(app, producer, message, declare=True)
        (expected, _), before = drain(prefix), pushes()
        made = list(messages(options))
        with celery_compat.publishing(app, producer, made) as publish:
            for message in made:
                publish(message)
    found, tags = drain(prefix)
    assert found == expected
    assert len(set(tags)) == 3
    return pushes() - before


@pytest.mark.parametrize(
    ("options", "transport"),
    [
        ({"queue": PLAIN}, {}),
        ({"queue": FLEETING, "priority": None}, {}),
        ({"queue": PLAIN, "priority": 7, "serializer": "json"}, {}),
        ({"queue": PLAIN, "priority": 255, "serializer": "pickle"}, {"global_keyprefix": "app:"}),
        ({"queue": PLAIN, "priority": 4}, {"priority_steps": list(range(10)), "sep": ":"}),
    ],
)
def test_plain_messages_take_one_command(rig, options, transport):
    assert compare(options, **transport) == 1


@pytest.mark.parametrize(
    "options",
    [
        {"queue": "plain"},
        {"queue": TOPICAL},
        {"queue": Queue("plain", Exchange("tasks"), expires=60)},
        {"queue": PLAIN, "compression": "zlib"},
        {"queue": PLAIN, "exchange": "tasks", "routing_key": "plain"},
    ],
)
def test_any_other_route_is_left_to_kombu(rig, options):
    assert compare(options) == 3


def test_a_broadcast_is_put_in_no_list(rig):
    made = list(messages({"queue": Broadcast("everyone", queue="plain")}))
    with app.producer_or_acquire() as p, celery_compat.publishing(app, p, made) as publish:
        publish(made[0])
    assert drain() == ({}, [])


def test_a_receiver_of_celerys_signal_hears_of_each_message(rig):
    def stamp(headers, **_):
        headers["stamped"] = True

    signals.before_task_publish.connect(stamp)
    try:
        assert compare({"queue": PLAIN}) == 3
    finally:
        signals.before_task_publish.disconnect(stamp)


def test_a_wrapper_of_kombus_producer_sees_each_message(rig, monkeypatch):
    stock = Producer.publish

    @wraps(stock)
    def traced(self, body, headers, **options):
        return stock(self, body, headers=headers | {"traced": True}, **options)

    monkeypatch.setattr(Producer, "publish", traced)
    assert compare({"queue": PLAIN}) == 3


def test_having_caught_a_message_does_not_slow_the_others(rig):
    with celery_compat.catching(app, "t.other"):
        assert compare({"queue": PLAIN}) == 1
