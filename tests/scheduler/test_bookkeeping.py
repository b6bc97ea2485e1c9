"""Threads that wait for their process's connection share one statement."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from django.db import DataError

from showrunner.core import db
from showrunner.scheduler import sql
from showrunner.scheduler.worker.bookkeeping import Bookkeeping
from tests.support import wait_until

DIVIDE = "SELECT n, 100 / n FROM unnest(%(numbers)s::int[]) AS n"


class Counter:
    """Its connection is busy until the end of `busy`, so that the callers pile up."""

    def __init__(self, threads):
        self.books, self.threads, self.statements = Bookkeeping(), threads, []

    @contextmanager
    def busy(self):
        taken, free = threading.Event(), threading.Event()
        self.threads.submit(self.books.do, lambda: (taken.set(), free.wait(30)))
        assert taken.wait(30)
        yield
        free.set()

    def ask(self, number, kind="divide"):
        token = object()
        asked = self.threads.submit(self.books.together, kind, self._divide, {number: token})
        groups = self.books._groups
        wait_until(lambda: kind in groups and groups[kind].items.get(number) is token)
        return asked

    def _divide(self, items):
        self.statements.append(sorted(items))
        return dict(sql.fetch(DIVIDE, numbers=sql.array(items)))


@pytest.fixture
def counter(transactional_db):
    with ThreadPoolExecutor(8) as threads:
        yield (counter := Counter(threads))
    counter.books.close()


def test_those_that_wait_share_a_statement_and_each_gets_its_own_answer(counter):
    with counter.busy():
        asked = [counter.ask(1), counter.ask(2), counter.ask(4), counter.ask(5, kind="another")]
    assert [each.result() for each in asked] == [{1: 100}, {2: 50}, {4: 25}, {5: 20}]
    assert sorted(counter.statements) == [[1, 2, 4], [5]]


def test_two_messages_for_one_run_never_share_its_claim(counter):
    with counter.busy():
        asked = [counter.ask(2), counter.ask(2)]
    assert [each.result() for each in asked] == [{2: 50}, {2: 50}]
    assert counter.statements == [[2], [2]]


@pytest.mark.parametrize("numbers", [(0, 1, 2), (1, 0, 2)])
def test_a_bad_item_fails_only_its_own_thread(counter, numbers):
    with counter.busy():
        asked = {number: counter.ask(number) for number in numbers}
    assert isinstance(asked[0].exception(), DataError)
    assert (asked[1].result(), asked[2].result()) == ({1: 100}, {2: 50})


def test_a_commit_that_meets_the_servers_idle_timeout_is_made_again(counter):
    """As when the server is frozen just before the commit reaches it."""
    tries = []

    @db.atomic()
    def work():
        tries.append(sql.fetch("SELECT pg_backend_pid() AS pid")[0].pid)
        if len(tries) == 1:
            sql.fetch("SET LOCAL idle_in_transaction_session_timeout = '20ms'")
            time.sleep(0.5)

    counter.books.do(work)
    assert len(tries) == len(set(tries)) == 2
