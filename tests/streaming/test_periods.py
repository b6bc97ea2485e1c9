from datetime import UTC, datetime, timedelta
from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from streaming.periods import owed


def day(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


def ends(anchor, interval, paid_until, now):
    periods = owed(day(anchor), interval, day(paid_until), day(now))
    return [f"{period.end:%Y-%m-%d}" for period in periods]


def test_monthly_from_31_january_2028():
    assert ends("2028-01-31", "month", "2028-01-31", "2028-04-01") == [
        "2028-02-29",
        "2028-03-31",
        "2028-04-30",
    ]


def test_yearly_from_a_leap_day_returns_to_it():
    assert ends("2028-02-29", "year", "2030-02-28", "2031-03-01") == ["2031-02-28", "2032-02-29"]


def test_the_stub_before_a_boundary_is_not_sold_as_a_period():
    assert ends("2027-01-15T09:30", "month", "2027-03-15", "2027-03-15") == ["2027-04-15"]


@given(
    st.datetimes(datetime(2000, 1, 1), datetime(2090, 1, 1), timezones=st.just(UTC)),  # noqa: DTZ001
    st.integers(0, 1500),
)
def test_periods_follow_each_other_and_never_drift(anchor, days):
    now = anchor + timedelta(days=days)

    periods = list(owed(anchor, "month", anchor, now))

    assert periods[-1].start <= now < periods[-1].end
    assert all(earlier.end == later.start for earlier, later in pairwise(periods))
    for start, end in periods:
        assert 28 <= (end - start).days <= 31
        assert end.time() == anchor.time()
        assert end.day == anchor.day or (end + timedelta(days=1)).day == 1
