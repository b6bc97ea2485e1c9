"""Cleans up after a process that had no chance to, because it was killed with SIGKILL.

This file also runs as a script, in a session of its own. It is told what to look after through a
pipe, and acts when the pipe closes, which the kernel sees to however the writer ends.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

GRACE_SECONDS = 5


def watch(group: int, stop_signal: int) -> None:
    _tell("watch", group, stop_signal)


def forget(group: int) -> None:
    _tell("forget", group)


def temporary_folder() -> Path:
    """A private folder that is removed after this process and its children have ended."""
    folder = tempfile.mkdtemp(prefix="showrunner-")
    _tell("remove", folder)
    return Path(folder)


def signal_group(group: int, number: int) -> bool:
    """Signal a process group, and say whether it still exists."""
    try:
        os.killpg(group, number)
    except (ProcessLookupError, PermissionError):  # macOS gives the latter for zombies.
        return False
    return True


def _tell(*message: object) -> None:
    os.write(_pipe(), json.dumps(message).encode() + b"\n")


@cache
def _pipe() -> int:
    read, write = os.pipe()
    # The shell forks and exits, so the reaper is not a child that anyone has to wait for.
    subprocess.run(
        ["/bin/sh", "-c", 'exec 3<&0; "$@" <&3 &', "sh", sys.executable, "-I", "-S", __file__],
        stdin=read,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
        check=True,
    )
    os.close(read)
    return write


def _reap() -> None:
    groups: dict[int, int] = {}
    folders: list[str] = []
    for line in sys.stdin:
        match json.loads(line):
            case ["watch", group, stop_signal]:
                groups[group] = stop_signal
            case ["forget", group]:
                groups.pop(group, None)
            case ["remove", folder]:
                folders.append(folder)

    for group, stop_signal in groups.items():
        signal_group(group, stop_signal)
        signal_group(group, signal.SIGCONT)
    deadline = time.monotonic() + GRACE_SECONDS
    remaining = list(groups)
    while remaining and time.monotonic() < deadline:
        time.sleep(0.05)
        remaining = [group for group in remaining if signal_group(group, 0)]
    for group in remaining:
        signal_group(group, signal.SIGKILL)
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _reap()
