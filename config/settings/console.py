"""The admin, alerts and logs."""

from typing import Any

CONSOLE_JOBS: list[dict[str, Any]] = []
