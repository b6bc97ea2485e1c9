from dataclasses import dataclass
from pathlib import Path

RECOVERY_SECONDS = 60


@dataclass(frozen=True)
class Options:
    seconds: float = 70  # Of each storm.
    patience: float = 150  # After the storm. What is still not done then is lost.
    lease: float | None = None  # None keeps production's.
    lighter: int = 1  # Divides the load of billing, videos and outside events.
    only: tuple[str, ...] = ("*",)  # Patterns for the names of faults.
    logs: Path | None = None
