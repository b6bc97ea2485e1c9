"""Ordinary Celery tasks. What they do goes to a file, which tests trust over our own tables."""

import ctypes
import json
import logging
import os
import signal
import sys
import threading
import time
from pathlib import Path

import psycopg
from celery import Task, shared_task
from celery.exceptions import Reject
from django.db import OperationalError, connection
from django_celery_beat.models import PeriodicTask

from showrunner.outbox.writing.events import emit
from showrunner.scheduler import context, sql
from showrunner.scheduler.errors import GiveUp, Postpone, TryAgain
from showrunner.scheduler.models import Run
from showrunner.scheduler.worker.bookkeeping import bookkeeping

logger = logging.getLogger(__name__)


def note(what, **more):
    run = context.current_run()
    entry = {"what": what, "pid": os.getpid(), "time": time.time(), **more}
    if run:
        entry |= {"job": run.job, "slot": run.slot.isoformat(), "attempt": run.attempt}
        entry["key"] = run.idempotency_key
    with Path(os.environ["TEST_NOTES"]).open("a") as notes:
        notes.write(json.dumps(entry) + "\n")


@shared_task(name="t.note")
def note_arguments(*args, **kwargs):
    note("ran", args=args, kwargs=kwargs)
    return {"args": args}


@shared_task(name="t.add")
def add(x, y=1):
    return x + y


@shared_task(name="t.routed", queue="special")
def routed():
    note("ran")


@shared_task(name="t.late", acks_late=True)
def late():
    note("ran")


@shared_task(name="t.fail")
def fail(times=1000, how="error"):
    note("ran")
    if context.current_run().attempt <= times:
        errors = {
            "error": ValueError("no good"),
            "give up": GiveUp("hopeless"),
            "postpone": Postpone(600, "the partner is busy"),
            "try again": TryAgain("slow down", 900),
            "requeue": Reject("not here", requeue=True),
            "reject": Reject("never", requeue=False),
            "nul": ValueError("a\0b"),
        }
        raise errors[how]


@shared_task(name="t.patient", outages=(ConnectionError,))
def patient(how):
    errors = {"its own": ConnectionError, "database": OperationalError, "bug": ValueError}
    raise errors[how]("away")


@shared_task(name="t.retrying", bind=True, max_retries=2)
def retrying(self, n, throw=True, countdown=3600):
    note("ran", n=n, retries=self.request.retries, id=self.request.id)
    self.retry(args=[n + 1], countdown=countdown, throw=throw, exc=OSError("not yet"))


@shared_task(name="t.auto", autoretry_for=(OSError,), retry_backoff=100, retry_jitter=False)
def auto():
    raise OSError("flaky")


class Hooked(Task):
    def __call__(self, *args, **kwargs):
        note("called")
        return super().__call__(*args, **kwargs)

    def before_start(self, *args):
        note("before")

    def on_success(self, *args):
        note("success")


@shared_task(name="t.hooked", base=Hooked)
def hooked():
    note("ran")


@shared_task(name="t.sleep")
def sleep(seconds, only_first=False, step=None):
    note("began")
    logger.warning("going to sleep")
    if not only_first or context.current_run().attempt == 1:
        for _ in range(round(seconds / step) if step else 1):
            time.sleep(step or seconds)
    note("ended")


@shared_task(name="t.stubborn")
def stubborn():
    note("began")
    for _ in range(600):
        try:
            time.sleep(0.1)
        except BaseException:
            continue


class SlowHandler(logging.Handler):
    def emit(self, record):
        time.sleep(record.seconds)


@shared_task(name="t.queue_for_the_log")
def queue_for_the_log():
    """Its timeout comes while it waits for a handler that another thread is using."""
    handler = SlowHandler()

    def log(seconds):
        thread = threading.Thread(
            target=handler.handle, args=[logging.makeLogRecord({"seconds": seconds})], daemon=True
        )
        thread.start()
        thread.join(0.2)
        return thread

    log(1.8)
    try:
        handler.handle(logging.makeLogRecord({"seconds": 0}))
        for _ in range(600):
            time.sleep(0.1)
    finally:
        time.sleep(0.6)  # It is not interrupted twice.
        note("cleaned up", others_can_log=not log(0).is_alive())


@shared_task(name="t.die")
def die():
    note("ran")
    os.kill(os.getpid(), signal.SIGKILL)


@shared_task(name="t.chatter")
def chatter():
    for number in range(5000):
        logger.warning("line %s \0 of chatter", number)
    return object()


@shared_task(name="t.disconnect")
def disconnect():
    """End this process's sessions from the server's side, as a restart does."""
    with psycopg.connect(os.environ["DATABASE_URL"]) as other:
        sessions = [connection.cursor().connection.info.backend_pid]
        sessions.append(bookkeeping.do(lambda: sql.fetch("SELECT pg_backend_pid() AS pid"))[0].pid)
        other.execute(
            "SELECT pg_terminate_backend(pid, 5000) FROM unnest(%s::int[]) pid", [sessions]
        )


@shared_task(name="t.idle")
def idle():
    context.nothing_to_do()


@shared_task(name="t.picky")
def picky(video, size=0, event=None):
    note("ran", video=video, size=size, type=event["type"])


@shared_task(name="t.echo")
def echo():
    emit("echo.heard", "echo/1", {})


@shared_task(name="t.unencodable", serializer="not-installed")
def unencodable():
    note("ran")


@shared_task(name="t.retry_with", bind=True)
def retry_with(self, what):
    self.retry(args=[{"nul": "a\0b", "nan": float("nan")}[what]])


@shared_task(name="t.hold_gil")
def hold_gil(seconds):
    note("began")
    libc = ctypes.PyDLL(None)  # Its calls keep the GIL.
    libc.sigblock(-1)  # Or a signal would cut the sleep short, which it does not to a computation.
    libc.sleep(seconds)
    libc.sigsetmask(0)
    note("ended")


@shared_task(name="t.wait_for_file")
def wait_for_file(path):
    note("began")
    logger.warning("waiting")
    while not Path(path).exists():
        time.sleep(0.05)
    note("ended")


@shared_task(name="t.out_of_memory")
def out_of_memory():
    note("ran")
    raise MemoryError


@shared_task(name="t.fork")
def fork(how):
    if pid := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    if how == "exit":
        sys.exit(3)
    if how == "raise":
        raise ValueError("in the copy")
    return "the copy's result"


@shared_task(name="t.pickled", serializer="pickle")
def pickled():
    note("ran")


@shared_task(name="t.retry_elsewhere", bind=True)
def retry_elsewhere(self, queue=None, delete=None):
    note("ran", retries=self.request.retries)
    if not self.request.retries:
        PeriodicTask.objects.filter(name=delete).delete()
        self.retry(countdown=600, queue=queue)


@shared_task(name="t.request", bind=True)
def request(self, n):
    own = self.request
    note("ran", id=own.id, args=own.args, tenant=own.get("tenant"), name=own.periodic_task_name)
    return n


@shared_task(name="t.count_running")
def count_running(n):
    note("ran", running=Run.objects.filter(state="running").count())


class ReadsResult(Task):
    def on_success(self, value, task_id, *args):
        note("success", stored=self.AsyncResult(task_id).state)


@shared_task(name="t.reads_result", base=ReadsResult)
def reads_result(n):
    pass


@shared_task(name="t.usually_short")
def usually_short(n, then=None, *args):
    """`then` names another of these tasks, whose code it runs."""
    note("ran", n=n)
    if then:
        globals()[then].run(*args)
