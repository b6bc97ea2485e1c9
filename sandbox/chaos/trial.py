"""One seed: start everything, load it, strike, wait for it to recover, and judge."""

import shutil
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from django.conf import settings
from django.contrib.auth.models import User
from django.core.management import call_command
from django.db import connections

from sandbox.chaos import aftermath, schedule
from sandbox.chaos.billing import Billing
from sandbox.chaos.events import Events
from sandbox.chaos.hazards import Hazards
from sandbox.chaos.jobs import Jobs
from sandbox.chaos.load import Client, Load
from sandbox.chaos.options import LOADS, Options
from sandbox.chaos.outcome import Outcome
from sandbox.chaos.overwrites import OverwrittenVideos
from sandbox.chaos.schedule import Blow
from sandbox.chaos.stage import LONER, PROCESSES, SPARE, Stage
from sandbox.chaos.tally import Tally
from showrunner.console import tokens

KINDS = Jobs, Hazards, Events, OverwrittenVideos, Billing
SETTING_UP = 4
WARMING_UP = 4
# After everything is done, so that a repeat has time to show.
LINGERING = 5
DISTURB_EVERY = 2


class Trial:
    def __init__(self, stage: Stage, seed: int, options: Options, say: Callable[[str], None]):
        self.stage = stage
        self.seed = seed
        self.options = options
        self.say = say
        faults = schedule.choose(options.only, options.loads)
        lease = settings.SCHEDULER_LEASE_SECONDS
        self.blows = schedule.plan(seed, faults, options.seconds, lease, options.faults)
        self.loads: dict[str, Load] = stage.loads
        self.recovery: dict[str, float] = {}
        self._owing: set[str] = set()
        self._stopped = threading.Event()

    def run(self) -> Outcome:
        passed = False
        with self.stage, ThreadPoolExecutor(len(self.blows) + 16) as self._pool:
            try:
                outcome = self._run()
                passed = not any(outcome.failures())
                return outcome
            finally:
                self._stopped.set()
                connections.close_all()
                if self.options.logs or not passed:
                    self._keep_logs()

    def _run(self) -> Outcome:
        call_command("migrate", verbosity=0)
        self.stage.start_product(self._processes())
        # A long storm has more subscriptions to create.
        start = round(time.time() + SETTING_UP + self.options.seconds / 100)
        end = start + WARMING_UP + round(self.options.seconds)
        drivers = self._start_load(start, end)
        disturbing = self._pool.submit(self._disturb)
        connections.close_all()

        self.say(f"Seed {self.seed}: {len(self.blows)} faults in {self.options.seconds:g} s")
        strikes = [self._pool.submit(self._strike, each, start + WARMING_UP) for each in self.blows]
        self._supervise_until(lambda: all(each.done() and each.result() for each in strikes))
        calm = max(strike.result() for strike in strikes)
        self._supervise_until(lambda: time.time() > end)

        self.say(f"Seed {self.seed}: waiting for it to recover")
        deadline = calm + self.options.patience
        self._supervise_until(lambda: self._recovered(calm, drivers) or time.time() > deadline)
        if self._owing:
            aftermath.log_stacks(self.stage)
        linger = time.time() + LINGERING
        self._supervise_until(lambda: time.time() > linger)
        if disturbing.done():
            disturbing.result()
        aftermath.log_unfinished_runs(self.stage)
        return Outcome(
            faults=Counter(blow.fault.name for blow in self.blows),
            tallies=dict(self._judge(calm)),
            recovery=self.recovery,
            tracebacks=aftermath.tracebacks(self.stage),
        )

    def _processes(self) -> set[str]:
        names = set(PROCESSES)
        if self.options.small:
            names &= {"beat", "web", SPARE, *(blow.fault.target for blow in self.blows)}
        return names | {LONER} if "hazards" in self.options.loads else names

    def _start_load(self, start: int, end: int) -> list[Future[None]]:
        token = tokens.create(User.objects.create_superuser("chaos"))
        client = Client(self.stage.url, token, self._stopped)
        for name, kind in zip(LOADS, KINDS, strict=True):
            if name in self.options.loads:
                lighter = self.options.lighter
                self.loads[name] = kind(self.stage, client, self.seed, start, end, lighter)
        drivers = [driver for load in self.loads.values() for driver in load.prepare()]
        return [self._pool.submit(driver) for driver in drivers]

    def _disturb(self) -> None:
        while not self._stopped.wait(DISTURB_EVERY):
            for load in self.loads.values():
                load.disturb()

    def _strike(self, blow: Blow, storm: float) -> float:
        """Returns when the fault was lifted."""
        self._stopped.wait(storm + blow.at - time.time())
        stage, fault = self.stage, blow.fault
        with stage.locks[fault.target]:
            if not self._stopped.is_set():
                with stage.striking(fault.target, fault.verb), fault.strike(stage, fault.target):
                    self._stopped.wait(blow.seconds)
        return time.time()

    def _supervise_until(self, condition: Callable[[], bool]) -> None:
        while True:
            began = time.thread_time()
            if condition():
                return
            self.stage.supervise()
            for load in self.loads.values():
                load.watch()
            # Judging must not take from the product the processor that it needs to recover.
            time.sleep(1 + min(2, 4 * (time.thread_time() - began)))

    def _keep_logs(self) -> None:
        folder = self.options.logs or Path(tempfile.mkdtemp(prefix="showrunner-chaos-"))
        kept = folder / f"seed-{self.seed}"
        shutil.copytree(self.stage.fleet.logs, kept, dirs_exist_ok=True)
        self.say(f"Seed {self.seed}: its logs are in {kept}")

    def _recovered(self, calm: float, drivers: list[Future[None]]) -> bool:
        """Each kind's time is that of the first look after the last one that found work owed."""
        asking = not all(driver.done() and not driver.result() for driver in drivers)
        for name, tally in self._judge(calm):
            if name in self._owing or name not in self.recovery:
                self.recovery[name] = time.time() - calm
            (self._owing.add if tally.owed else self._owing.discard)(name)
        return not asking and not self._owing

    def _judge(self, calm: float) -> Iterator[tuple[str, Tally]]:
        for load in self.loads.values():
            yield from load.judge().items()
        yield from aftermath.judge(self.stage, calm).items()
