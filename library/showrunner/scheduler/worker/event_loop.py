"""Runs that only wait on the network. They share one event loop, and hold no slot of the pool.

A task takes part by defining `wait_for(run, *args, **kwargs)`, which gives a coroutine. When that
is done, the task is traced as any other is, and finds what came of it in `current_run().awaited`.
All this happens in the worker's main process, where no other task can stall it.
"""

import asyncio
import threading
import time
from collections import Counter, deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any

from django.db import Error

from showrunner.core.polling import PollingThread
from showrunner.scheduler import context, queues, tracing
from showrunner.scheduler.conf import setting
from showrunner.scheduler.errors import Interrupted
from showrunner.scheduler.worker import claims, execution, task_events
from showrunner.scheduler.worker.claims import Claim
from showrunner.scheduler.worker.execution import Call
from showrunner.scheduler.worker.running import Running, registry

# Runs that end within this of each other are recorded together.
GATHER_SECONDS = 0.025
# The loop stands still while a step's runs begin or end, so a step is kept short.
MOST_IN_A_STEP = 100
LONGEST_HOLD_SECONDS = 0.1
# Threads for DNS look-ups, so that a few slow names do not hold up the rest.
RESOLVERS = 32


class Awaited(Running):
    """An attempt that is stopped by cancelling what it waits for."""

    holds_slot = False

    def stop(self, cause: str) -> None:
        with self._lock:
            if self.run.awaited and self.run.awaited.cancel():
                self.cause = cause

    def enter_task(self) -> None:
        self.leave_task()  # The wait is over, and what is left is not worth stopping.
        if self.cause:
            raise Interrupted

    def wait_for(self, future: Future[Any]) -> None:
        self.run.awaited = future
        super().enter_task()


class EventLoop:
    def __init__(self) -> None:
        self._arrived: deque[Call] = deque()
        # By run, with the time of arrival. They are not claimed until there is room.
        self._pending: dict[int, tuple[Call, float]] = {}
        self._waiting: dict[Awaited, tuple[Call, Claim]] = {}
        self._thread: PollingThread | None = None
        self._draining = False
        self._drained = threading.Event()

    def accept(self, calls: list[Call]) -> None:
        self._arrived += calls
        if self._thread is None:
            self._loop = asyncio.new_event_loop()
            self._loop.set_default_executor(ThreadPoolExecutor(RESOLVERS))
            threading.Thread(target=self._loop.run_forever, name="Waiting", daemon=True).start()
            self._thread = PollingThread("Running awaited tasks", self._step)
            self._thread.start()
        self._thread.wake()

    def drain(self) -> None:
        """Begin no more, and wait for those that have begun."""
        if self._thread:
            self._draining = True
            self._thread.wake()
            self._drained.wait()

    def _step(self) -> float:
        self._end()
        while self._arrived:
            call = self._arrived.popleft()
            self._pending[call.invitation.id] = call, time.monotonic()
        if not self._draining:
            self._begin(chosen := self._choose())
            if len(chosen) == MOST_IN_A_STEP:
                return 0
        elif not self._waiting:
            with suppress(Error):  # Or else beat sends them again, as it does any lost message.
                self._give_back(list(self._pending), seconds=1)
            self._drained.set()
        return GATHER_SECONDS if self._waiting or self._pending else 60

    def _choose(self) -> list[Call]:
        """Those for which there is room, in all and in their owner's share."""
        capacity = setting("SCHEDULER_HTTP_CONCURRENCY")
        room, share = capacity - len(self._waiting), queues.owners_share(capacity)
        held = Counter(call.owner for call, _ in self._waiting.values())
        chosen: list[Call] = []
        crowded = []
        for call, since in self._pending.values():
            if call.owner and held[call.owner] >= share:
                if time.monotonic() - since > claims.QUICK_SECONDS:
                    crowded.append(call.invitation.id)
            elif len(chosen) < min(room, MOST_IN_A_STEP):
                chosen.append(call)
                held[call.owner] += 1
            else:
                break
        self._give_back(crowded)
        return [self._pending.pop(call.invitation.id)[0] for call in chosen]

    def _give_back(self, ids: list[int], seconds: float | None = None) -> None:
        why = claims.UNTOUCHED if self._draining else claims.CROWDED
        claims.give_back([self._pending.pop(id)[0].invitation for id in ids], why, seconds=seconds)

    def _begin(self, calls: list[Call]) -> None:
        if not calls:
            return
        claimed = claims.claim([call.invitation for call in calls], calls[0].node, awaited=True)
        with self._loop_held():
            for call in calls:
                if claim := claimed.get(call.invitation.id):
                    self._begin_one(call, claim)
        task_events.flush()

    def _begin_one(self, call: Call, claim: Claim) -> None:
        running = registry.add(Awaited, call.invitation, call.owner)
        running.begin(claim.run, claim.timeout)
        self._waiting[running] = call, claim
        if not (claim.stopping or claim.expired or claim.shadow):
            # The coroutine runs in a copy of this context.
            with context.inside(claim.run), tracing.within(claim.run, call.request):
                running.wait_for(self._start(call, claim))
            if call.announced:
                task_events.started(call.task, call.request)

    @contextmanager
    def _loop_held(self) -> Iterator[None]:
        """Take turns with the loop's thread. Two busy threads spend more on passing the GIL, at
        each of the loop's system calls, than on their work."""
        held, over = threading.Event(), threading.Event()

        def hold() -> None:
            held.set()
            over.wait(LONGEST_HOLD_SECONDS)

        self._loop.call_soon_threadsafe(hold)
        try:
            held.wait(LONGEST_HOLD_SECONDS)
            yield
        finally:
            over.set()

    def _start(self, call: Call, claim: Claim) -> Future[Any]:
        try:
            coroutine = call.task.wait_for(claim.run, *call.args, **call.kwargs)
        except Exception as error:
            failed: Future[Any] = Future()
            failed.set_exception(error)
            return failed
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop)

    def _end(self) -> None:
        done = [each for each in self._waiting if not each.run.awaited or each.run.awaited.done()]
        if not done:
            return
        ended = []
        try:
            with self._loop_held():
                for running in done:
                    ended.append(execution.attempt(*self._waiting.pop(running), running))
        except BaseException:
            registry.discard(running)
            raise
        finally:
            execution.record(ended)


event_loop = EventLoop()
