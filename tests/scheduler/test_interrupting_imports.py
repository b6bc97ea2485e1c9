"""Threads of one worker share its modules, so a task is not interrupted in an import."""

import sys
import threading
from contextlib import suppress
from importlib import import_module
from types import SimpleNamespace

import pytest

from showrunner.scheduler.errors import Interrupted
from showrunner.scheduler.worker import interruption
from tests.support import wait_until


@pytest.fixture
def gate(tmp_path, monkeypatch):
    """The import of `slow_module` lasts until `gate.open` is true."""
    gate = SimpleNamespace(open=False, loads=0)
    source = "import gate, time\ngate.loads += 1\nwhile not gate.open: time.sleep(0.01)\n"
    (tmp_path / "slow_module.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, "gate", gate)
    yield gate
    gate.open = True
    sys.modules.pop("slow_module", None)


def waits_for_a_lock(thread):
    return sys._current_frames()[thread.ident].f_code.co_name == "acquire"


@pytest.mark.parametrize("victim", ["the importer", "the first to wait"])
def test_a_task_is_interrupted_after_its_import_and_no_other_is_harmed(gate, victim):
    def task():
        with suppress(Interrupted):
            import_module("slow_module")
            imported.append(threading.current_thread().name)
            wait_until(lambda: threading.current_thread().name != victim)

    imported, threads = [], {}
    for name in "the importer", "the first to wait", "the next":
        threads[name] = thread = threading.Thread(target=task, name=name, daemon=True)
        thread.start()
        wait_until(lambda each=thread: gate.loads and (len(threads) == 1 or waits_for_a_lock(each)))

    raised = interruption.raise_in(threads[victim].ident, Interrupted)
    gate.open = True
    wait_until(lambda: raised or interruption.raise_in(threads[victim].ident, Interrupted))
    wait_until(lambda: not any(each.is_alive() for each in threads.values()), timeout=10)

    assert threads.keys() - {victim} <= set(imported)
    assert (raised, gate.loads) == (False, 1)
