"""Charging and the gateway."""

from typing import Any

BILLING_JOBS: list[dict[str, Any]] = []
