"""Renewing leases and enforcing timeouts, in a worker's main process.

Under prefork no task runs in that process, so none can stall it. Its connection is opened ahead,
and is used for nothing that could wait on another table or on a row.
"""

import logging
import os
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from showrunner.core import connections
from showrunner.core.polling import PollingThread
from showrunner.scheduler import sql
from showrunner.scheduler.conf import lease
from showrunner.scheduler.models import Cause
from showrunner.scheduler.runs import attempts
from showrunner.scheduler.runs.attempts import Key, Outcome
from showrunner.scheduler.worker import claims
from showrunner.scheduler.worker.board import Board, Post
from showrunner.scheduler.worker.bookkeeping import bookkeeping
from showrunner.scheduler.worker.interruption import INTERRUPT
from showrunner.scheduler.worker.running import EVERY_SECONDS, Running, registry, verdict

logger = logging.getLogger("scheduler.worker.keeper")

# One statement for them all. A run that someone is changing right now is renewed next time.
RENEW = """
    WITH ours AS (
        SELECT r.id, r.attempt, r.stopping
        FROM json_to_recordset(%(attempts)s) AS n(id bigint, attempt int)
        JOIN scheduler_run r USING (id, attempt) WHERE r.state = 'running'
    ), renewed AS (
        UPDATE scheduler_run r SET lease_until = clock_timestamp() + %(lease)s
        WHERE id = ANY(ARRAY(
            SELECT r.id FROM ours JOIN scheduler_run r USING (id, attempt)
            WHERE r.state = 'running' AND r.lease_until < clock_timestamp() + %(lease)s * 0.9
            FOR NO KEY UPDATE OF r SKIP LOCKED
        ))
    )
    TABLE ours
"""


class Ward(NamedTuple):
    """An attempt in this process or in a child, and the means to end it."""

    post: Post
    interrupt: Callable[[str], None]
    # For one that does not stop when it is interrupted.
    abandon: Callable[[Outcome], None]


class Supervisor:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._started = False
        self._renewed_at = 0.0
        # What the database last said of attempts that are to stop.
        self._wanted: dict[Key, str] = {}
        self._interrupted: dict[Key, tuple[str, float]] = {}
        # The outcomes of attempts whose child we have killed, until they are recorded.
        self.killed: dict[Key, Outcome] = {}

    def start(self) -> None:
        with self._lock:
            if not self._started:
                self._started = True
                # Apart, so that a timeout holds while the database is away.
                PollingThread("Keeping leases", self._renew, connections.PREPARED).start()
                PollingThread("Enforcing timeouts", self._enforce).start()

    def run_ids(self) -> list[int]:
        return [ward.post.run_id for ward in self._wards()]

    def _wards(self) -> list[Ward]:
        wards = [Ward(each.post, each.stop, partial(_give_up, each)) for each in registry.all()]
        if (board := registry.board) and board.is_ours():
            wards += [
                Ward(post, partial(_signal, board, row, post), partial(self._kill, post))
                for row, post in board.posts()
            ]
        return [ward for ward in wards if ward.post.claimed_at]

    def _renew(self) -> float:
        now = time.monotonic()
        # Most attempts are over before they need it.
        keys = [w.post.key for w in self._wards() if now - w.post.claimed_at > EVERY_SECONDS]
        if (board := registry.board) and board.is_ours():
            # A child whose task holds the GIL cannot record what its batch had done before.
            slow = [row for row, post in board.posts() if post.key in keys]
            keys += [key for row in slow for key in board.ended(row)]
        # With none, a worker still asks now and then, to have a sound connection when one comes.
        if keys or (registry.board and now - self._renewed_at > lease().total_seconds() / 3):
            rows = sql.records([{"id": id, "attempt": attempt} for id, attempt in keys])
            ours = sql.fetch(RENEW, attempts=rows, lease=lease())
            stopping = {(row.id, row.attempt): row.stopping for row in ours}
            self._wanted = {
                key: Cause.CANCELLED if key in stopping else Cause.LOST
                for key in keys
                if stopping.get(key, True)
            }
            self._renewed_at = now
        return EVERY_SECONDS

    def _enforce(self) -> float:
        now, grace = time.monotonic(), lease().total_seconds() / 3
        earlier, self._interrupted = self._interrupted, {}
        for post, interrupt, abandon in self._wards():
            if not post.in_task or post.key in self.killed:
                continue
            late = post.timeout and now - post.claimed_at >= post.timeout
            wanted = Cause.TIMEOUT if late else self._wanted.get(post.key, "")
            cause, since = earlier.get(post.key, (wanted, now))
            if not cause:
                continue
            self._interrupted[post.key] = cause, since
            if now - since > grace:
                logger.error("Run %s did not stop when it was interrupted.", post.run_id)
                abandon(verdict(cause, post))
            else:
                interrupt(cause)
        return EVERY_SECONDS / 2

    def _kill(self, post: Post, outcome: Outcome) -> None:
        """The pool replaces the child. It dies first, so that no retry can run beside it."""

        def record() -> None:
            try:
                finish = partial(attempts.finish, *post.key, outcome)
                bookkeeping.do(finish, claims.FINISH_SECONDS)
            finally:
                del self.killed[post.key]

        self.killed[post.key] = outcome
        with suppress(ProcessLookupError):
            os.kill(post.pid, signal.SIGKILL)
        threading.Thread(target=record, daemon=True).start()


def _signal(board: Board, row: int, post: Post, cause: str) -> None:
    board.order_stop(row, post, cause)
    with suppress(ProcessLookupError):
        os.kill(post.pid, INTERRUPT)


def _give_up(running: Running, outcome: Outcome) -> None:
    """A thread cannot be killed, so its run goes on without it."""
    registry.discard(running)
    threading.Thread(target=claims.finish, args=[running.run, outcome], daemon=True).start()


supervisor = Supervisor()
os.register_at_fork(after_in_child=supervisor.__init__)  # type: ignore[misc]
