"""`showrunner up` as a real process, on servers of its own."""

import json
import re
import signal
import socket
import subprocess
from pathlib import Path

import httpx
import psutil
import pytest

from sandbox import roles
from sandbox.process import Process
from tests.sandbox.test_process import running
from tests.support import wait_until

pytestmark = [pytest.mark.slow, pytest.mark.timeout(400)]


@pytest.fixture
def up(unconfigured, tmp_path):
    started = []

    def start(*flags, **variables):
        argv, log = roles.resolve(["showrunner", "up", *flags]), tmp_path / "up.log"
        started.append(Process("up", argv, env=unconfigured | variables, log=log, cwd=tmp_path))
        return started[-1].start().wait_for("Showrunner is up", timeout=240)

    yield start
    for process in started:
        process.stop()


@pytest.fixture
def showrunner(unconfigured):
    """A second terminal."""

    def run(*argv, **variables):
        argv = roles.resolve(["showrunner", *argv])
        return subprocess.run(argv, env=unconfigured | variables, capture_output=True, text=True)

    return run


def printed(sandbox, name):
    url, password = re.search(rf"{name} +(\S+) +\(login: admin / (\w+)\)", sandbox.output).groups()
    return url, password


def family(sandbox):
    return psutil.Process(sandbox.pid).children(recursive=True)


def child(sandbox, word):
    children = psutil.Process(sandbox.pid).children()
    return next((each for each in children if running(each) and word in each.cmdline()), None)


def can_log_in(url, password):
    with httpx.Client(base_url=url, follow_redirects=True, timeout=60) as browser:
        browser.get("login/")
        form = {"username": "admin", "password": password, "next": "/admin/"}
        page = browser.post(
            "login/", data=form | {"csrfmiddlewaretoken": browser.cookies["csrftoken"]}
        )
    return (page.status_code, page.url.path) == (200, "/admin/")


def test_up_serves_heals_keeps_its_data_and_leaves_nothing_behind(
    up, showrunner, unconfigured, valkey
):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        first = up("--port", port)
    assert f"Port {port} is taken" in first.output
    admin, password = printed(first, "Admin")
    assert can_log_in(admin, password)
    flower, _ = printed(first, "Flower")
    assert httpx.get(flower).status_code == 401
    workers = f"{flower}workers?json=1"
    wait_until(lambda: len(httpx.get(workers, auth=("admin", password)).json()["data"]) == 5)
    listening = [
        each.laddr.ip
        for process in family(first)
        for each in process.net_connections()
        if each.status == psutil.CONN_LISTEN
    ]
    assert len(listening) >= 7
    assert set(listening) <= {"127.0.0.1", "::1"}

    assert "already running" in showrunner("up").stderr
    assert showrunner("plans", "add", "kept", "--price", "5", "--currency", "USD").returncode == 0

    for word in ("beat", "-D"):  # The second is PostgreSQL.
        victim = child(first, word)
        victim.kill()
        wait_until(lambda word=word, victim=victim: child(first, word) not in (None, victim))
    health = admin.replace("admin/", "healthz")
    wait_until(lambda: httpx.get(health, timeout=60).status_code == 200, interval=0.5)

    orphans = family(first)
    first.kill()
    wait_until(lambda: not any(map(running, orphans)))

    # The second start finds PostgreSQL's port taken, and is given a Redis.
    state = json.loads(Path(unconfigured["SHOWRUNNER_HOME"], "sandbox.json").read_text())
    with socket.create_server(("127.0.0.1", state["ports"]["postgres"])):
        second = up(REDIS_URL=valkey.url)
    assert printed(second, "Admin")[1] == password
    assert '"code": "kept"' in showrunner("dumpdata", "streaming.plan", REDIS_URL=valkey.url).stdout
    assert not child(second, "valkey.conf")
    assert valkey.client().keys("_kombu.binding.*")

    everyone = family(second)
    second.send(signal.SIGINT)
    assert second.wait(120) == 0
    assert not any(map(running, everyone))
