"""Starts the product's processes on one environment, and ends them together."""

import os
import subprocess
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from sandbox import roles
from sandbox.ports import HOST, free_port
from sandbox.process import Process
from sandbox.servers.base import http_status

Env = Mapping[str, str] | None
PROBES = {"web": "/healthz?check=database", "flower": "/healthcheck"}


class Site(Process):
    """A process that serves HTTP."""

    def __init__(self, *args: Any, port: int, probe: str, **options: Any) -> None:
        super().__init__(*args, **options)
        self.probe = probe
        self.port = port
        self.url = f"http://{HOST}:{port}"

    def ready(self) -> bool:
        return http_status(self.port, self.probe) is not None


class Fleet:
    """Each process gets `os.environ` as it is when the process is made, and then its own `env`."""

    def __init__(self, logs: Path) -> None:
        self.logs = logs
        self.members: list[Process] = []
        self._names: Counter[str] = Counter()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for process in self.members:
            process.kill()

    def spawn(self, *argv: object, env: Env = None, name: str = "process") -> Process:
        process = Process(**self._describe(name, [str(part) for part in argv], env))
        self.members.append(process)
        return process.launch()

    def role(self, name: str, *, env: Env = None) -> Process:
        """One of `roles.COMMANDS`, exactly as it is deployed."""
        return self.spawn(*roles.resolve(roles.COMMANDS[name]), env=env, name=name)

    def worker(self, *flags: object, env: Env = None) -> Process:
        """A worker for every queue, unless told otherwise. It prints "ready." once it listens."""
        node = f"worker{self._names['worker'] + 1}@%h"
        return self.spawn(*roles.resolve(roles.WORKER), "-n", node, *flags, env=env, name="worker")

    def beat(self, *flags: object, env: Env = None) -> Process:
        return self.spawn(*roles.resolve(roles.COMMANDS["beat"]), *flags, env=env, name="beat")

    def web(self, *, port: int | None = None, env: Env = None, wait: bool = True) -> Site:
        port = port or free_port()
        address = {"GUNICORN_CMD_ARGS": f"--bind {HOST}:{port}"}
        return self._site("web", port, {**address, **(env or {})}, wait)

    def flower(self, *, port: int | None = None, env: Env = None, wait: bool = True) -> Site:
        port = port or free_port()
        address = {"FLOWER_ADDRESS": HOST, "FLOWER_PORT": str(port)}
        return self._site("flower", port, {**address, **(env or {})}, wait)

    def command(
        self, *argv: object, env: Env = None, timeout: float = 120, **options: Any
    ) -> subprocess.CompletedProcess[str]:
        """Run `showrunner ARGV` to its end. `options` are passed to `subprocess.run`."""
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        return subprocess.run(
            roles.resolve(["showrunner", *map(str, argv)]),
            env=_environment(env),
            capture_output=True,
            text=True,
            timeout=timeout,
            **options,
        )

    def _site(self, name: str, port: int, env: Env, wait: bool) -> Site:
        argv = roles.resolve(roles.COMMANDS[name])
        site = Site(**self._describe(name, argv, env), port=port, probe=PROBES[name])
        self.members.append(site)
        return site.start() if wait else site.launch()

    def _describe(self, name: str, argv: Sequence[str], env: Env) -> dict[str, Any]:
        self._names[name] += 1
        if self._names[name] > 1:
            name = f"{name}-{self._names[name]}"
        return {
            "name": name,
            "argv": roles.resolve(argv),
            "env": _environment(env),
            "log": self.logs / f"{name}.log",
        }


def _environment(extra: Env) -> dict[str, str]:
    return {**os.environ, "PYTHONUNBUFFERED": "1", **(extra or {})}
