"""The state that a storm leaves the product itself in."""

import json
import re
import signal
from collections import Counter
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import NamedTuple

from payments.charging import holds
from payments.models import Mismatch
from sandbox.chaos import blame, evidence, tasks
from sandbox.chaos.blame import UNEXPLAINED, Exit, Strike
from sandbox.chaos.stage import BEATS, Stage
from sandbox.chaos.tally import Tally
from sandbox.servers.base import http_status
from showrunner.outbox.models import DeadLetter
from showrunner.scheduler.models import Process, Run
from showrunner.scheduler.models.runs import DEAD_LETTER

# The line that names the exception, after the frames, unless another exception follows from it.
TRACEBACK = re.compile(r"^Traceback .*\n(?: .*\n)+([\w.]+).*\n(?!\n(?:During|The above))", re.M)
# What the built-in jobs of each queue talk to, besides PostgreSQL and Redis.
SERVICES = {
    "billing": ["gateway"],
    "ingest": ["sftp", "s3"],
    "transfers": ["sftp", "s3"],
    "events": ["webhook", "kafka"],
}


class Failure(NamedTuple):
    """A built-in job's dead letter, and its last attempt."""

    what: str
    queue: str
    worker: str = ""
    since: float = 0
    until: float = 0


def judge(stage: Stage, calm: float) -> dict[str, Tally]:
    return {
        "processes": _signs_of_life(stage, calm) + judge_exits(stage.exits, stage.strikes),
        "left for a person": judge_failures(_failures(), stage.strikes) + judge_alarms(),
    }


def _signs_of_life(stage: Stage, calm: float) -> Tally:
    """Each must be seen at work since `calm`, or its twin could hide that it has hung."""
    reporting = Process.objects.filter(seen_at__gt=datetime.fromtimestamp(calm, UTC))
    pids = {int(each.name.rpartition(":")[2]) for each in reporting}
    # A worker may report and still take no work, so where there are jobs it has to run one.
    reporters = BEATS if "jobs" in stage.loads else stage.processes
    working = {name for name, each in stage.processes.items() if each.pid in pids} & {*reporters}
    working |= {entry.worker for entry in evidence.read(stage.diary) if entry.at > calm}
    if http_status(stage.web_port, "/healthz?check=database") == 200:
        working.add("web")
    tally = Tally()
    for name in stage.processes:
        tally.expect_once(f"a sign of life from {name}", name in working)
    return tally


def judge_exits(exits: Iterable[Exit], strikes: list[Strike]) -> Tally:
    tally = Tally()
    for exit in exits:
        if blame.explains_exit(strikes, exit):
            tally.shown += 1
        else:
            when = f"{datetime.fromtimestamp(exit.at, UTC):%T}"
            what = f"{exit.process} exited with status {exit.status} at {when}"
            tally.wrong.append(f"{what}, {UNEXPLAINED}")
    return tally


def judge_failures(failures: Iterable[Failure], strikes: list[Strike]) -> Tally:
    tally = Tally()
    for failure in failures:
        targets = [failure.worker, "postgres", "valkey", *SERVICES.get(failure.queue, [])]
        if blame.struck(strikes, targets, failure.since - blame.SLACK, failure.until):
            tally.shown += 1
        else:
            tally.wrong.append(f"{failure.what}, {UNEXPLAINED}")
    return tally


def judge_alarms() -> Tally:
    """No fault excuses these."""
    found = [f"a billing mismatch, {each}" for each in Mismatch.objects.all()]
    found += [f"a dead letter for {each.subscriber}" for each in DeadLetter.objects.all()]
    if hold := holds.active():
        found.append(f"a billing hold, {hold}")
    return Tally(wrong=found)


def _failures() -> Iterable[Failure]:
    for run in Run.objects.filter(DEAD_LETTER).exclude(**evidence.OURS):
        what = f"{run} is a dead letter ({run.reason[:100]!r})"
        if (last := run.attempts.order_by("number").last()) and last.finished_at:
            times = last.started_at.timestamp(), last.finished_at.timestamp()
            yield Failure(what, run.queue, tasks.worker_of(last.worker), *times)
        else:
            yield Failure(what, run.queue)


def log_unfinished_runs(stage: Stage) -> None:
    """The database goes with the stage, and these rows say what a lost run was waiting for."""
    with (stage.fleet.logs / "unfinished-runs.jsonl").open("w") as log:
        for run in Run.objects.filter(finished_at=None).order_by("pk").values():
            print(json.dumps(run, default=str), file=log)


def log_stacks(stage: Stage) -> None:
    """Have each worker print what its threads are doing, which shows where one has hung."""
    for name, process in stage.processes.items():
        if name.startswith("worker") and " ready." in process.output:
            process.send(signal.SIGUSR1)


def tracebacks(stage: Stage) -> Counter[str]:
    return Counter(
        exception
        for process in stage.processes.values()
        for exception in TRACEBACK.findall(process.log.read_text(errors="replace"))
    )
