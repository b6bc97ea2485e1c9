"""Partners' videos."""

from typing import Any

INGEST_JOBS: list[dict[str, Any]] = []
