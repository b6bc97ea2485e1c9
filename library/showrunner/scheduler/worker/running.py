"""The attempts that this process is executing: stopping them, and saving their logs."""

import os
import signal
import sys
import threading
import time
import zlib
from collections.abc import Callable
from datetime import timedelta
from types import FrameType
from typing import Any, TypeVar

from showrunner.core import durations
from showrunner.core.polling import PollingThread
from showrunner.scheduler import sql
from showrunner.scheduler.conf import lease
from showrunner.scheduler.context import RunContext
from showrunner.scheduler.errors import Interrupted
from showrunner.scheduler.models import Cause
from showrunner.scheduler.runs.attempts import Outcome
from showrunner.scheduler.runs.transitions import Invitation
from showrunner.scheduler.worker import interruption
from showrunner.scheduler.worker.board import Board, Post
from showrunner.scheduler.worker.bookkeeping import bookkeeping
from showrunner.scheduler.worker.interruption import INTERRUPT

EVERY_SECONDS = 0.5

REPORT = """
    UPDATE scheduler_attempt a
    SET heard_at = clock_timestamp(), log = coalesce(n.log, a.log), progress = n.progress,
        trace = n.trace
    FROM json_to_recordset(%(attempts)s)
         AS n(id bigint, attempt int, log text, progress jsonb, trace jsonb)
    WHERE a.run_id = n.id AND a.number = n.attempt AND a.finished_at IS NULL
    RETURNING n.id, n.attempt
"""


def verdict(cause: str, post: Post) -> Outcome:
    """The outcome of an attempt that was stopped for this cause."""
    if cause == Cause.TIMEOUT:
        timeout = durations.spell(timedelta(seconds=post.timeout))
        return Outcome(cause, f"It reached its timeout of {timeout}.")
    return Outcome(cause, "It lost its lease." if cause == Cause.LOST else "It was cancelled.")


class Running:
    """One attempt in this process."""

    run: RunContext
    holds_slot = True

    def __init__(self, post: Post, publish: Callable[[Post], None]) -> None:
        self.post = post
        # Why it was told to stop, if it was.
        self.cause = ""
        self.interrupted = False
        self.when_slow: Callable[[], None] | None = None
        self.log_saved, self.reported_at = 0, time.monotonic()
        self.columns_saved: dict[str, Any] = {}
        self._publish = publish
        self._lock = threading.RLock()
        self._thread = threading.get_ident()
        self._greenlet = _current_greenlet()
        publish(post)

    def take_ticket(self) -> None:
        """Date its arrival once its neighbours can see it, as in Lamport's bakery. Or two that
        arrive together could each find the other absent or behind."""
        self._update(arrived_at=time.monotonic())

    def begin(
        self,
        run: RunContext,
        timeout: timedelta | None,
        when_slow: Callable[[], None] | None = None,
    ) -> None:
        """Another thread calls `when_slow` if the task outlasts EVERY_SECONDS."""
        self.run, self.when_slow = run, when_slow
        self._update(claimed_at=time.monotonic(), timeout=timeout.total_seconds() if timeout else 0)

    def enter_task(self) -> None:
        self._update(in_task=True)

    def leave_task(self) -> None:
        with self._lock:
            self._update(in_task=False)
            if self.cause:
                interruption.take_back(self._thread)

    def stop(self, cause: str) -> None:
        """Call it until the task ends. It interrupts once, as soon as it finds that safe."""
        with self._lock:
            if self.interrupted or not self.post.in_task:
                return
            self.cause = self.cause or cause
            if self._greenlet:
                self.interrupted = True
                sys.modules["gevent"].get_hub().loop.run_callback(self._throw)
            elif self._thread == threading.main_thread().ident:
                signal.pthread_kill(self._thread, INTERRUPT)  # This also ends a blocking call.
            else:
                self.interrupted = interruption.raise_in(self._thread, Interrupted)

    def is_forked(self) -> bool:
        """Whether this is a copy of the process, which the task has made."""
        return os.getpid() != self.post.pid

    def _throw(self) -> None:
        if self.post.in_task:
            self._greenlet.throw(Interrupted)

    def _update(self, **fields: Any) -> None:
        self.post = self.post._replace(**fields)
        self._publish(self.post)


R = TypeVar("R", bound=Running)


class Registry:
    """This process's attempts. In a pool's child, each is also posted on the board."""

    # Set when a worker starts, and inherited by its children.
    board: Board | None = None
    concurrency = 1

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._attempts: set[Running] = set()
        self._in_main: Running | None = None
        self._reporter: PollingThread | None = None
        self._row: int | None = None

    def all(self) -> list[Running]:
        with self._lock:
            return list(self._attempts)

    def is_supervised_by_parent(self) -> bool:
        return self._row is not None

    def neighbours(self) -> list[Post]:
        """The attempts in all of this worker's slots."""
        if self.board and self._row is not None:
            return [post for _, post in self.board.posts()]
        return [running.post for running in self.all() if running.holds_slot]

    def add(self, kind: type[R], invitation: Invitation, owner: str) -> R:
        """The caller must `discard` it."""
        hashed = zlib.crc32(owner.encode()) + 1 if owner else 0
        post = Post(os.getpid(), invitation.id, invitation.attempt, hashed, time.monotonic())
        with self._lock:
            if self._reporter is None:
                self._row = self.board.own_row() if self.board else None
                self._list_ended(None)  # A child that died may have left some.
                self._reporter = PollingThread("Saving logs", self._report)
                self._reporter.start()
            running = kind(post, self._post)
            if threading.current_thread() is threading.main_thread():
                if self._in_main is None:
                    signal.signal(INTERRUPT, self._on_signal)
                self._in_main = running
            self._attempts.add(running)
        return running

    def keep(self, running: Running) -> None:
        """Its task has ended. Its lease is still renewed, while its batch goes on."""
        with self._lock:
            running.holds_slot = False
            self._list_ended(running.post.key)

    def discard(self, *attempts: Running) -> None:
        with self._lock:
            self._attempts.difference_update(attempts)
            if self._in_main in attempts:
                self._post(None)
            if self._row is not None:
                self._list_ended(None)
                for kept in (each for each in self._attempts if not each.holds_slot):
                    self._list_ended(kept.post.key)

    def _list_ended(self, key: tuple[int, int] | None) -> None:
        if self.board and self._row is not None:
            self.board.list_ended(self._row, key)

    def _post(self, post: Post | None) -> None:
        if self.board and self._row is not None:
            self.board.post(self._row, post)

    def _on_signal(self, _: int, frame: FrameType | None) -> None:
        if not (running := self._in_main) or not running.post.in_task:
            return
        if self.board and self._row is not None:
            running.cause = running.cause or self.board.order_for(self._row, running.post)
        if running.cause and not running.interrupted and interruption.is_safe_at(frame):
            running.interrupted = True
            raise Interrupted

    def _report(self) -> float:
        """Save logs and progress, and show that this process answers. It may wait for the table."""
        now, often = time.monotonic(), lease().total_seconds() / 3
        # Most attempts are over before they need any of this.
        slow = [r for r in self.all() if r.post.in_task and now - r.post.claimed_at > EVERY_SECONDS]
        for running in slow:
            when_slow, running.when_slow = running.when_slow, None
            if when_slow:
                when_slow()
        due = {
            running: (running.run.log.size, running.run.reported())
            for running in slow
            if running.run.log.size > running.log_saved
            or now - running.reported_at > often
            or running.run.reported() != running.columns_saved
        }
        if not due:
            return EVERY_SECONDS
        rows = [
            {"id": each.run.id, "attempt": each.run.attempt, **columns}
            | ({"log": str(each.run.log)} if size > each.log_saved else {})
            for each, (size, columns) in due.items()
        ]
        unfinished = bookkeeping.do(lambda: sql.fetch(REPORT, attempts=sql.records(rows)))
        for running, (size, columns) in due.items():
            running.log_saved, running.columns_saved, running.reported_at = size, columns, now
            if running.post.key not in unfinished:  # Its supervisor may be frozen, and not know.
                running.stop(Cause.LOST)
        return EVERY_SECONDS


def _current_greenlet() -> Any:
    monkey = sys.modules.get("gevent.monkey")
    patched = monkey and monkey.is_module_patched("threading")
    return sys.modules["gevent"].getcurrent() if patched else None


registry = Registry()
os.register_at_fork(after_in_child=registry.__init__)  # type: ignore[misc]
