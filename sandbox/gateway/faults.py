"""The switches that make the stand-in slow, strict or broken."""

import random
import threading
import time
from collections import defaultdict, deque
from dataclasses import dataclass, field

EFFECTS = {
    "error": "answer 500 and do nothing",
    "error_after": "do the work, then answer 500",
    "drop": "close the connection and do nothing",
    "lose_answer": "do the work, then close the connection",
    "throttle": "answer 429",
    "unauthorized": "answer 401",
    "stall": "wait until the faults are set again, or for `seconds`, then do the work",
    "stall_after": "do the work, then wait likewise",
}


@dataclass
class Rule:
    effect: str
    on: str = "*"  # The name of a route, such as `create` or `confirm`.
    times: int | None = None
    chance: float = 1.0
    seconds: float = 60.0

    def __post_init__(self) -> None:
        if self.effect not in EFFECTS:
            raise ValueError(f"an effect is one of {', '.join(EFFECTS)}")


@dataclass
class Faults:
    latency: float = 0.0
    rate_limit: int = 0  # Requests a second to each route; 0 for no limit.
    ignore_idempotency: bool = False
    webhooks: str = "after"  # Or `before` the answer, or `never`.
    webhook_copies: int = 1
    seed: int = 0
    rules: list[Rule] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.lifted = threading.Event()
        self._random = random.Random(self.seed)
        self._recent: defaultdict[str, deque[float]] = defaultdict(deque)

    def pick(self, route: str) -> Rule | None:
        """What goes wrong with this request, if anything."""
        if self.rate_limit and self._over_limit(route):
            return Rule("throttle")
        for rule in self.rules:
            if rule.on in ("*", route) and rule.times != 0 and self._random.random() < rule.chance:
                if rule.times:
                    rule.times -= 1
                return rule
        return None

    def _over_limit(self, route: str) -> bool:
        now, recent = time.monotonic(), self._recent[route]
        while recent and recent[0] <= now - 1:
            recent.popleft()
        if len(recent) >= self.rate_limit:
            return True
        recent.append(now)
        return False
