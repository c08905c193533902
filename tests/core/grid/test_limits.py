import numpy as np
import pytest

from tests.core.grid.loads import START, report, reports, sine, times
from wattkeep.core.grid.limits import LimitWatch
from wattkeep.schema.settings.grid import GridSettings

MW = 1e6


def watch(profile, *domains):
    """The watch at the end, its samples, and the seconds in which each rule held."""
    limits = LimitWatch(len(domains), GridSettings(profile=profile))
    samples, seconds = [], {}
    for second, each in enumerate(zip(*domains, strict=True)):
        samples += limits.step(START + second, [one for one in each if one is not None])
        for condition in limits.conditions:
            seconds.setdefault(condition.rule, []).append(second)
    return limits, samples, seconds


def test_a_swing_over_the_limit_holds_the_rule_until_it_stops():
    t = times(100, 20)
    half = 50 * MW + 3 * MW * sine(t) * ((t > 30) & (t < 60))

    _, _, seconds = watch("ercot", reports(half, 20), reports(half, 20, domain=1))

    assert list(seconds) == ["swing-limit"]
    assert 30 <= seconds["swing-limit"][0] <= 33
    assert 60 <= seconds["swing-limit"][-1] <= 71


def test_the_reading_is_for_the_limit_that_is_most_used():
    t = times(80, 120)
    power_w = 100 * MW + 4 * MW * sine(t) + 3 * MW * sine(13 * t)

    limits, _, seconds = watch("lipa", reports(power_w, 120))

    assert limits.swing.limit_w == 7 * MW
    # The present is an end of the record, where a little of the slower cycle gets through.
    assert limits.swing.swing_w == pytest.approx(6 * MW, rel=0.05)
    assert limits.swing.tick >= START + 78
    assert not seconds


def test_a_limit_by_share_follows_the_load():
    limits, _, _ = watch("ieso", reports(np.full(20, 100 * MW)))

    assert limits.swing.limit_w == pytest.approx(0.5 * MW)


def test_a_band_that_cannot_be_seen_has_no_reading():
    limits, _, _ = watch("ercot", reports(np.full(30, 100 * MW), interval_ms=10_000))

    assert limits.swing is None


def test_a_step_is_a_ramp_for_as_long_as_the_span():
    _, _, seconds = watch("aeso", reports(np.where(times(120) < 20, 50 * MW, 61 * MW)))

    assert seconds == {"ramp-limit": list(range(20, 80))}


def test_a_domain_that_comes_and_goes_is_no_swing_and_no_ramp():
    level = np.full(10, 50 * MW)
    steady = [report(second, level) for second in range(90)]
    flaky = [report(second, level, domain=1) if second % 6 > 2 else None for second in range(90)]

    limits, samples, seconds = watch("ieso", steady, flaky)

    assert not seconds
    assert limits.swing.swing_w == 0
    assert {each.power_w[0] for each in samples if each.tick > START + 3} == {100 * MW}


def test_a_jump_in_ticks_is_a_gap():
    limits = LimitWatch(1, GridSettings(profile="ieso"))
    for second in (*range(10), *range(10**6, 10**6 + 10)):
        limits.step(START + second, [report(second, [50 * MW if second < 10 else 90 * MW])])
        assert not limits.conditions


def test_fast_meters_give_samples_of_the_total_without_a_profile():
    half_w = 50 * MW + MW * sine(times(5, 8))

    _, samples, _ = watch(None, reports(half_w, 8), reports(half_w, 8, domain=1))

    assert [each.tick - START for each in samples] == [1, 2, 3, 4]
    assert np.concatenate([each.power_w for each in samples]) == pytest.approx(2 * half_w[8:])
    assert samples[0].visible_hz == 4


def test_slow_meters_give_no_samples():
    assert watch("ercot", reports(np.full(5, MW)))[1] == []
