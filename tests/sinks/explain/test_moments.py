import pytest

from tests.support.runs import T0, make_run
from wattkeep.model.errors import InputError
from wattkeep_sinks.views.explain.moments import find_tick, run_ticks

TEN_MINUTES = range(T0, T0 + 600)  # From 2027-01-15T08:00:00Z.


@pytest.mark.parametrize(
    ("text", "second"),
    [
        ("2027-01-15T08:01:30Z", 90),
        ("2027-01-15t08:01:30.9z", 90),
        ("2027-01-15T10:01:30+02:00", 90),
        ("2027-01-15 08:01:30", 90),
        ("08:01:30", 90),
        ("8:05", 300),
        (" 90s ", 90),
        ("5m", 300),
        ("0", 0),
        ("10m", 599),
    ],
)
def test_a_moment_is_a_date_a_clock_time_or_an_offset(text, second):
    assert find_tick(text, TEN_MINUTES) == T0 + second


def test_a_clock_time_after_midnight_is_on_the_next_day():
    midnight = T0 + 16 * 3600

    assert find_tick("00:01", range(midnight - 300, midnight + 300)) == midnight + 60


def test_a_clock_time_that_comes_twice_needs_a_date():
    with pytest.raises(InputError, match="comes 2 times in the run; add the date"):
        find_tick("09:00", range(T0, T0 + 2 * 86_400))


@pytest.mark.parametrize("text", ["601s", "07:59:59", "2027-01-15T08:10:00Z", "1e30"])
def test_a_time_outside_the_run_is_refused_with_the_span(text):
    with pytest.raises(InputError, match="from 2027-01-15T08:00:00Z to 2027-01-15T08:09:59Z"):
        find_tick(text, TEN_MINUTES)


@pytest.mark.parametrize("text", ["", "noon", "25:00", "-5s", "5 parsecs", "2027-13-01T00:00:00Z"])
def test_what_is_not_a_time_is_refused_with_examples(text):
    with pytest.raises(InputError, match="is not a time; write it like"):
        find_tick(text, TEN_MINUTES)


def test_a_run_with_no_seconds_is_refused(tmp_path):
    with pytest.raises(InputError, match="ended before its first second"):
        run_ticks(make_run(tmp_path, []))
