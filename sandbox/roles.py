"""The product's processes. `showrunner up`, docker-compose.yml and the tests run these lines.

Addresses come from the environment, so that a line is the same wherever it runs.
"""

import shlex
import sys
from collections.abc import Sequence

WORKER = "celery -A config worker --loglevel INFO --without-gossip --without-mingle"

# Threads suit work that waits on the network. The default queue runs anyone's code, so it gets
# processes. Each thread or child holds one database connection.
POOLS = {
    "celery": ("prefork", 4),
    "billing": ("threads", 16),
    "ingest": ("threads", 8),
    "transfers": ("threads", 50),
    "events": ("threads", 8),
}

WORKERS = {
    f"worker-{queue}": f"{WORKER} -Q {queue} -n {queue}@%h --pool {pool} --concurrency {size}"
    for queue, (pool, size) in POOLS.items()
}

COMMANDS = {
    "migrate": "showrunner migrate --no-input",
    "web": "gunicorn config.wsgi:application --workers 2 --threads 4 --preload --no-control-socket",
    **WORKERS,
    "beat": "celery -A config beat --loglevel INFO",
    "flower": "celery -A config flower",
}

MODULES = {"showrunner": "config.cli", "celery": "celery", "gunicorn": "gunicorn"}


def resolve(command: str | Sequence[str]) -> list[str]:
    """Arguments that run one of our programs on this interpreter, whatever is on PATH."""
    program, *arguments = shlex.split(command) if isinstance(command, str) else command
    if program in MODULES:
        return [sys.executable, "-P", "-m", MODULES[program], *arguments]
    return [program, *arguments]
