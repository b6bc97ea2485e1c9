"""Every kind of fault. Each is a context manager: it strikes on entry and is lifted on exit."""

import os
import signal
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from sandbox.chaos.stage import PROCESSES, Stage


@dataclass(frozen=True)
class Fault:
    target: str
    verb: str
    strike: Callable[[Stage, str], AbstractContextManager[None]]
    longest: float  # Seconds.
    times: int = 1  # In each storm.

    @property
    def name(self) -> str:
        return f"{self.target}:{self.verb}"


@contextmanager
def kill(stage: Stage, target: str) -> Iterator[None]:
    process = stage.process(target)
    process.kill()
    yield
    process.launch()


@contextmanager
def kill_children(stage: Stage, target: str) -> Iterator[None]:
    """As the kernel does when memory runs out. Their parent has to replace them."""
    pid = stage.process(target).pid
    with suppress(FileNotFoundError, ProcessLookupError):
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            os.kill(int(child), signal.SIGKILL)
    yield


@contextmanager
def freeze(stage: Stage, target: str) -> Iterator[None]:
    stage.process(target).freeze()
    yield
    stage.process(target).thaw()


@contextmanager
def take_down(stage: Stage, target: str, *, cleanly: bool = False) -> Iterator[None]:
    server = stage.process(target)
    if cleanly:
        server.stop()
    server.kill()
    yield
    server.start()
    if server is stage.gateway:
        stage.steer_gateway()


@contextmanager
def wipe(stage: Stage, target: str) -> Iterator[None]:
    stage.valkey.wipe()
    yield


@contextmanager
def upset_gateway(stage: Stage, target: str, *, effects: list[str], on: str) -> Iterator[None]:
    """Requests share the effects equally. No webhook tells of what an answer did not."""
    rules: list[dict[str, object]] = [
        {"effect": effect, "on": route, "chance": 1 / (len(effects) - index)}
        for route in on.split()
        for index, effect in enumerate(effects)
    ]
    stage.steer_gateway(*rules, webhooks="never")
    yield
    stage.steer_gateway()


@contextmanager
def refuse(stage: Stage, target: str) -> Iterator[None]:
    stage.proxies[target].refuse()
    yield
    stage.proxies[target].heal()


@contextmanager
def stall(stage: Stage, target: str) -> Iterator[None]:
    stage.proxies[target].stall()
    yield
    stage.proxies[target].heal()


@contextmanager
def lose_answers(stage: Stage, target: str, *, to: bytes = b"") -> Iterator[None]:
    stage.proxies[target].lose_answers(4, to=to)
    yield
    stage.proxies[target].heal()


@contextmanager
def answer_503(stage: Stage, target: str) -> Iterator[None]:
    stage.webhook.failing = True
    yield
    stage.webhook.failing = False


@contextmanager
def stop_brokers(stage: Stage, target: str) -> Iterator[None]:
    stage.kafka.down()
    yield
    stage.kafka.up()


def _gateway(verb: str, effects: str, on: str, longest: float) -> Fault:
    return Fault("gateway", verb, partial(upset_gateway, effects=effects.split(), on=on), longest)


FAULTS = [
    *(Fault(name, "kill", kill, 2) for name in PROCESSES),
    *(Fault(name, "freeze", freeze, 12) for name in PROCESSES),
    *(Fault(name, "kill-children", kill_children, 0, times=2) for name in ("worker-celery", "web")),
    Fault("valkey", "wipe", wipe, 0, times=5),
    Fault("valkey", "kill", take_down, 4),
    Fault("valkey", "freeze", freeze, 6),
    Fault("postgres", "restart", partial(take_down, cleanly=True), 3),
    Fault("postgres", "kill", take_down, 3),
    Fault("postgres", "freeze", freeze, 6),
    Fault("gateway", "kill", take_down, 4),
    _gateway("fail", "error throttle drop", "*", 6),
    _gateway("stall", "stall stall_after", "*", 10),
    _gateway("lose-answers", "lose_answer error_after", "confirm cancel refund", 12),
    *(Fault(name, "refuse", refuse, 6) for name in ("sftp", "s3", "webhook")),
    *(Fault(name, "stall", stall, 10) for name in ("sftp", "s3", "webhook")),
    Fault("sftp", "lose-answers", lose_answers, 4, times=2),
    Fault("s3", "lose-answers", partial(lose_answers, to=b"POST /"), 6, times=2),
    Fault("s3", "lose-part-answers", partial(lose_answers, to=b"PUT /"), 6),
    Fault("webhook", "lose-answers", lose_answers, 4),
    Fault("webhook", "fail", answer_503, 6),
    Fault("kafka", "down", stop_brokers, 10),
]
