"""What we use of Celery's and kombu's private API is still there, and still means the same."""

import inspect
import logging

import pytest
from billiard.pool import Pool
from celery import Task, beat
from celery.app import trace
from celery.concurrency.asynpool import AsynPool
from celery.events.dispatcher import EventDispatcher
from celery.worker.consumer import Consumer
from kombu.transport.redis import Channel

from config.celery import app
from showrunner.scheduler import celery_compat
from tests.scheduler import tasks


def test_a_tasks_options_and_routes_are_read():
    assert celery_compat.task_options(tasks.routed)["queue"] == "special"
    assert celery_compat.routes_by_name_alone(celery_compat.router())


def test_a_message_is_caught_and_can_be_published_later(rig):
    with app.producer_or_acquire() as producer:
        with celery_compat.catching(app, "t.add") as caught:
            tasks.add.apply_async([1], headers={"a": 1}, priority=6, producer=producer)
        assert celery_compat.queue_length(producer.connection, "celery") == 0
        with celery_compat.publishing(app, producer, caught) as publish:
            publish(*caught)
        [raw] = celery_compat.peek(producer.connection, "celery", 1)
        assert celery_compat.peek(producer.connection, "celery", 0) is None
    [message] = rig.take()
    assert message.headers["id"].encode() in raw
    assert (message.headers["a"], message.properties["priority"], message.payload[0]) == (1, 6, [1])


def test_only_what_is_not_celerys_own_counts_as_a_hook(monkeypatch):
    assert not celery_compat.is_sending_hooked(app, tasks.hooked)
    monkeypatch.setattr(beat.Scheduler, "apply_entry", lambda *_: None)
    assert celery_compat.is_sending_hooked(app, None)


def test_a_tracers_result_has_the_fields_that_we_read():
    assert celery_compat.ignored()._fields == ("retval", "info", "runtime", "retstr")
    assert celery_compat.ignored().info.state == "IGNORED"


def test_the_worker_still_calls_what_we_wrap():
    assert "__trace__" in vars(Task)
    for caller, name in [
        (trace.fast_trace_task, ".__trace__("),
        (Consumer.update_strategies, ".__trace__ = "),
        (Consumer.start, "self.on_connection_error_after_connected("),
        (Consumer.start, "self.connection_errors"),
        (Consumer.create_task_handler, "self.on_decode_error("),
        (AsynPool.register_with_event_loop, "self._track_child_process("),
        (AsynPool._untrack_child_process, "._sentinel_poll"),
        (Channel.__init__, "self._brpop_read"),
        (Pool._create_worker_process, "w.index = i"),
        (Task.start_strategy, "instantiate(self.Strategy, self, app, consumer"),
        (Consumer.create_task_handler, "message.ack_log_error"),
        (EventDispatcher.flush, "self._publish("),
        (EventDispatcher.flush, ".multi"),
        (Channel.QoS.ack, "super().ack("),
    ]:
        assert name in inspect.getsource(caller)


def test_a_worker_takes_no_batch_of_a_task_that_its_main_process_acts_on(monkeypatch):
    assert not celery_compat.needs_own_message(tasks.add)
    for name, value in ("rate_limit", "1/s"), ("time_limit", 5), ("Request", "my:Request"):
        with monkeypatch.context() as patch:
            patch.setattr(app.tasks["t.add"], name, value)
            assert celery_compat.needs_own_message(tasks.add)


def test_only_the_projects_own_code_counts_as_watching_a_result():
    assert not celery_compat.is_result_watched(app.tasks["t.add"])
    assert celery_compat.is_result_watched(app.tasks["t.reads_result"])


@pytest.mark.parametrize("settle", ["ack_log_error", "reject_log_error"])
def test_settling_a_message_of_a_lost_connection_is_only_logged(rig, caplog, settle):
    """A task that was fetched before Redis went away is acknowledged after it has come back."""
    celery_compat.hardening._free_unacknowledged_slots()
    tasks.add.delay(1)
    connection = app.connection_for_read()
    errors, message = connection.connection_errors, connection.channel().basic_get("celery")
    connection.collect()
    message.channel._disconnect_pools()  # As they are left when Redis is away.
    getattr(message, settle)(logging.getLogger("worker"), errors)
    assert "The connection that it came on is lost." in caplog.text


def test_a_wrapper_that_kombu_made_counts_as_a_hook(monkeypatch):
    ensured = app.connection_for_write().ensure(app, app.send_task)
    monkeypatch.setattr(app, "send_task", ensured)
    assert celery_compat.is_sending_hooked(app, None)
