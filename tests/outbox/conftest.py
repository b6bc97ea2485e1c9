from contextlib import closing

import pytest

from config.celery import app
from outbox import courier, kinds, relay, subscribers
from sandbox.kafka import Cluster
from tests.outbox.receiver import Receiver


@pytest.fixture
def receiver(settings, monkeypatch):
    settings.OUTBOX_ALLOWED_NETWORKS = ["127.0.0.1/32"]
    monkeypatch.setenv("OUTBOX_ALLOWED_NETWORKS", "127.0.0.1/32")
    with Receiver() as server:
        yield server


@pytest.fixture
def hook(db, receiver):
    """A subscriber to everything, at `receiver`."""
    return subscribers.create("hook", kind="webhook", target=receiver.url)


@pytest.fixture
def kafka(settings, monkeypatch):
    with closing(Cluster()) as cluster:
        settings.KAFKA_BOOTSTRAP_SERVERS = cluster.servers
        monkeypatch.setenv("KAFKA_BOOTSTRAP_SERVERS", cluster.servers)
        yield cluster
        kinds.get("kafka")._idle.clear()


@pytest.fixture
def deliver(db):
    """Call it for one turn of beat and then one of a worker, in this process."""

    def turn():
        relay.pump(app)
        courier.work()

    return turn
