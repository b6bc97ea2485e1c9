"""How far ahead a charger may book the turns that every process shares."""

from datetime import timedelta
from types import SimpleNamespace

import pytest

from payments.charging import rate_limit
from payments.models import Mark
from showrunner.core import clock


@pytest.fixture
def watch(db, settings, monkeypatch):
    settings.BILLING_RATE = 25
    watch = SimpleNamespace(now=0.0)
    monkeypatch.setattr(rate_limit, "time", SimpleNamespace(monotonic=lambda: watch.now))
    return watch


@pytest.mark.parametrize(("seconds", "count"), [(0.1, 5), (0.9, 25), (60, 50)])
def test_a_slow_round_takes_the_turns_that_it_lasts_for(watch, seconds, count):
    turns = rate_limit.Turns("create")
    watch.now += seconds
    taken = turns.take(64)
    assert len(taken) == pytest.approx(count, abs=1)
    assert taken[-1] - taken[0] == pytest.approx((len(taken) - 1) / 25)


def test_a_charger_with_nothing_to_send_saves_up_no_turns(watch):
    turns = rate_limit.Turns("confirm")
    watch.now += 60
    assert turns.take(0) == []
    assert len(turns.take(64)) == pytest.approx(5, abs=1)


def test_a_customer_is_not_kept_out_by_slow_chargers_that_book_ahead(watch):
    turns = rate_limit.Turns("create")

    def ask():
        booked_until = {"at": clock.now() + timedelta(seconds=1.9)}
        Mark.objects.update_or_create(name="next create", defaults=booked_until)
        return turns.take(1)

    assert not ask()
    watch.now += 2
    assert ask()
