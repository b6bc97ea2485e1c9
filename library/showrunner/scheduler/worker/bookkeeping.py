"""A process's connection for its runs' records, which all of its threads share."""

import os
import threading
from collections.abc import Callable, Hashable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, TypeVar

from showrunner.core import connections
from showrunner.scheduler.conf import lease

T = TypeVar("T")
K = TypeVar("K")
V = TypeVar("V")


@dataclass
class _Group:
    """The items of all the threads that wait to make one kind of statement."""

    items: dict[Any, Any] = field(default_factory=dict)
    answers: Future[Mapping[Any, Any]] = field(default_factory=Future)


class Bookkeeping:
    """It is apart from Django's, so that it stays open between tasks whatever the project's
    settings are, prepares its statements, and is never inside a task's transaction."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._connection: Any = None
        self._gathering = threading.Lock()
        self._groups: dict[Hashable, _Group] = {}

    def do(self, work: Callable[[], T], seconds: float | None = None) -> T:
        """Wait up to `seconds`, or else one lease, for a database that is away."""

        def attempt() -> T:
            with self._lock:
                if self._connection is None:
                    self._connection = connections.dedicated(connections.PREPARED)
                with connections.using(self._connection):
                    return work()

        return connections.persistently(attempt, seconds or lease().total_seconds())

    def together(
        self,
        kind: Hashable,
        work: Callable[[dict[K, V]], Mapping[K, T]],
        items: dict[K, V],
        seconds: float | None = None,
    ) -> dict[K, T]:
        """A group commit: the first thread to wait for the connection also does the work of those
        that come behind it with the same `kind`. Each gets the answers for its own items.

        So a thread waits for a few statements, however many threads the pool has.
        """
        with self._gathering:
            group = self._groups.get(kind)
            # One key has one answer, which two threads must not both take for theirs.
            if leads := group is None or not group.items.keys().isdisjoint(items):
                group = self._groups[kind] = _Group()
            assert group
            group.items |= items
        try:
            answers = self._lead(kind, group, work, seconds) if leads else group.answers.result()
        except Exception as error:
            if len(group.items) == len(items) or connections.is_outage(error):
                raise
            answers = self.do(lambda: work(items), seconds)  # It may be another's item that is bad.
        return {key: answers[key] for key in items if key in answers}

    def close(self) -> None:
        with self._lock:
            if self._connection:
                self._connection.close()

    def _lead(
        self,
        kind: Hashable,
        group: _Group,
        work: Callable[[dict[K, V]], Mapping[K, T]],
        seconds: float | None,
    ) -> Mapping[K, T]:
        try:
            answers = self.do(lambda: work(self._closed(kind, group)), seconds)
        except BaseException as error:
            self._closed(kind, group)
            # Being told to exit is this thread's business alone.
            group.answers.set_exception(error if isinstance(error, Exception) else RuntimeError())
            raise
        group.answers.set_result(answers)
        return answers

    def _closed(self, kind: Hashable, group: _Group) -> dict[Any, Any]:
        with self._gathering:
            if self._groups.get(kind) is group:
                del self._groups[kind]
        return group.items


bookkeeping = Bookkeeping()
os.register_at_fork(after_in_child=bookkeeping.__init__)  # type: ignore[misc]
