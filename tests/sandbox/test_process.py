import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from sandbox.fleet import Fleet
from tests.support import wait_until

PARENT = """
import time
from sandbox import reaper
from sandbox.process import Process

folder = reaper.temporary_folder()
family = Process("sh", ["sh", "-c", "sleep 300 & echo child; wait"], env={}, log=folder / "log")
family.start().wait_for("child").freeze()
print(folder, flush=True)
time.sleep(300)
"""


def running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.fixture
def fleet(tmp_path):
    with Fleet(tmp_path) as fleet:
        yield fleet


def test_nothing_outlives_a_parent_that_is_killed_not_even_a_frozen_grandchild(fleet):
    parent = fleet.spawn(sys.executable, "-c", PARENT).wait_for("showrunner-")
    descendants = psutil.Process(parent.pid).children(recursive=True)
    folder = Path(parent.output.strip())
    assert len(descendants) == 2
    assert folder.exists()
    parent.kill()
    wait_until(lambda: not any(map(running, descendants)) and not folder.exists())


def test_a_process_that_ignores_the_request_to_stop_is_killed(fleet):
    stubborn = fleet.spawn("sh", "-c", "trap '' TERM; echo set; sleep 300").wait_for("set")
    assert stubborn.stop(timeout=0.1) == -signal.SIGKILL


def test_a_restart_first_ends_the_children_of_the_last_life(fleet):
    process = fleet.spawn("sh", "-c", "sleep 300 & echo $!; wait").wait_for("\n")
    orphan = psutil.Process(int(process.output))
    process.send(signal.SIGKILL)
    process.wait()
    assert int(process.start().wait_for("\n").output) != orphan.pid
    wait_until(lambda: not running(orphan))


def test_the_tests_see_none_of_their_callers_services():
    names = ["DATABASE_URL", "STRIPE_API_KEY", "AWS_PROFILE", "ALERT_URLS", "https_proxy"]
    theirs = dict.fromkeys(names, "http://theirs.invalid")
    script = "import os, tests.support.environment; print(os.environ)"
    shown = subprocess.check_output([sys.executable, "-c", script], env=os.environ | theirs)
    assert b"DATABASE_URL" in shown
    assert b"theirs.invalid" not in shown
