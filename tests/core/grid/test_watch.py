import numpy as np
import pytest

from tests.core.grid.loads import (
    MEAN_W,
    START,
    finished,
    report,
    reports,
    restless_load,
    run,
    sine,
    square,
    times,
    trial,
    uneven_cycles,
    white,
)
from wattkeep.core.grid.oscillation.watch import OscillationWatch
from wattkeep.model.messages.conditions import Severity
from wattkeep.model.messages.results import Oscillation
from wattkeep.schema.settings.grid import OscillationSettings


def load(share, seed=0):
    """Watts that stray from the mean by `share`, in 0.5% noise."""
    return MEAN_W * (1 + share + white(np.random.default_rng(seed), len(share)))


def frequencies(results, subject="site"):
    return sorted(each.frequency_hz for each in finished(results, subject))


@pytest.mark.parametrize("shape", [sine, square])
@pytest.mark.parametrize("seed", range(10))
def test_a_two_percent_swing_is_found_within_ten_cycles_and_measured(seed, shape):
    outcome = trial(seed, shape)
    assert outcome.episodes == 1
    assert 0 < outcome.delay <= 1
    assert outcome.frequency_error < 0.02
    assert outcome.amplitude_error < 0.1
    assert outcome.start_error_cycles < 2
    assert outcome.end_error_cycles < 2


@pytest.mark.parametrize("seed", range(6))
def test_red_noise_steps_ramps_and_checkpoints_are_not_oscillations(seed):
    assert finished(run(reports(restless_load(seed, 1200), 10))) == []


@pytest.mark.parametrize(
    "shape",
    [
        pytest.param(lambda t: 0 * t, id="constant"),
        pytest.param(lambda t: 0 * t - 1, id="zero"),
        pytest.param(lambda t: 0.5 * (t > 300), id="step"),
        pytest.param(lambda t: np.clip(t - 200, 0, 150) / 300, id="ramp"),
        pytest.param(lambda t: -0.4 * (abs(t - 300) < 5), id="dip"),
        pytest.param(lambda t: -0.35 * (t % 85 < 9), id="regular checkpoints"),
        pytest.param(lambda t: 0.2 * sine(0.1 * t) * (abs(t - 300) < 15), id="three cycles"),
    ],
)
@pytest.mark.parametrize("rate_hz", [1, 10])
def test_a_noiseless_event_is_not_an_oscillation(shape, rate_hz):
    assert finished(run(reports(MEAN_W * (1 + shape(times(900, rate_hz))), rate_hz))) == []


def test_a_swing_under_the_least_amplitude_is_reported_only_if_that_is_lowered():
    domain = reports(load(0.008 * sine(0.1 * times(3000))))
    assert finished(run(domain)) == []
    assert frequencies(run(domain, min_amplitude=0.005)) == pytest.approx([0.1], rel=0.01)


@pytest.mark.parametrize(
    ("frequency_hz", "rate_hz", "jitter"),
    [
        (0.07, 1, 0),
        (0.156, 1, 0.01),
        (0.29, 1, 0.01),
        (0.12, 1, 0.08),
        (0.8, 20, 0.05),
        (3, 120, 0),
    ],
)
def test_harmonics_and_their_aliases_are_not_further_episodes(frequency_hz, rate_hz, jitter):
    time_s = times(600 if rate_hz == 1 else 100, rate_hz)
    cycles = uneven_cycles(np.random.default_rng(1), time_s, 1 / frequency_hz, jitter)
    (episode,) = finished(run(reports(load(0.17 * square(cycles, duty=0.75)), rate_hz)))
    assert episode.frequency_hz == pytest.approx(frequency_hz, rel=0.03)
    fundamental_w = 0.17 * MEAN_W * 4 / np.pi * np.sin(0.75 * np.pi)
    assert episode.amplitude_w == pytest.approx(fundamental_w, rel=0.1)


def test_a_second_harmonic_above_its_fundamental_is_still_one_episode():
    time_s = times(900)
    results = run(reports(load(0.04 * sine(0.06 * time_s) + 0.07 * sine(0.12 * time_s))))
    assert frequencies(results) == pytest.approx([0.06], rel=0.01)


def test_three_jobs_are_three_episodes():
    time_s = times(400, 10)
    jobs = {0.21: 0.06, 0.29: 0.03, 1.3: 0.04}
    share = sum(size * square(frequency_hz * time_s) for frequency_hz, size in jobs.items())
    episodes = sorted(finished(run(reports(load(share), 10))), key=lambda each: each.frequency_hz)
    assert [each.frequency_hz for each in episodes] == pytest.approx(list(jobs), rel=0.02)
    expected_w = [size * MEAN_W * 4 / np.pi for size in jobs.values()]
    assert [each.amplitude_w for each in episodes] == pytest.approx(expected_w, rel=0.1)


def test_a_drifting_step_time_stays_one_episode_and_is_followed():
    frequency_hz = np.linspace(0.14, 0.07, 2400)
    results = run(reports(load(0.1 * square(np.cumsum(frequency_hz), duty=0.7))))
    updates = [each for each in results if isinstance(each, Oscillation) and each.ongoing]
    assert len({each.id for each in updates}) == 1
    assert updates[0].frequency_hz == pytest.approx(0.14, rel=0.05)
    assert updates[-1].frequency_hz == pytest.approx(0.07, rel=0.1)


@pytest.mark.parametrize(
    ("pause_s", "spans"), [(20, [(0, 1199)]), (400, [(0, 400), (800, 1199)])], ids=["short", "long"]
)
def test_only_a_long_pause_parts_two_episodes(pause_s, spans):
    time_s = times(1200)
    paused = (time_s >= 400) & (time_s < 400 + pause_s)
    share = np.where(paused, -0.2, 0.1 * square(0.1 * np.cumsum(~paused), duty=0.7))
    episodes = finished(run(reports(load(share))))
    found = [(each.start - START, each.end - START) for each in episodes]
    assert np.array(found) == pytest.approx(np.array(spans), abs=15)
    assert len({each.id for each in episodes}) == len(spans)


def test_an_episode_is_a_condition_from_when_it_is_noticed_until_soon_after_it_stops():
    time_s = times(900)
    watch = OscillationWatch(["msb"], OscillationSettings())
    firing = {}
    for second, each in enumerate(reports(load(0.05 * sine(0.1 * time_s) * (time_s < 400)))):
        watch.step(each.tick, [each])
        if watch.conditions:
            (firing[second],) = watch.conditions
    assert list(firing) == list(range(min(firing), max(firing) + 1))
    assert min(firing) < 100
    assert 400 < max(firing) < 560
    condition = firing[300]
    assert (condition.rule, condition.subject) == ("oscillation", "site")
    assert "at 0.1 Hz; no single job stands out" in condition.summary


def test_severity_follows_the_largest_sustained_swing():
    time_s = times(1500)
    size = np.interp(time_s, [300, 600, 900, 1200], [0.015, 0.15, 0.15, 0.05])
    results = run(reports(load(size * sine(0.1 * time_s))))
    severities = [each.severity for each in results if isinstance(each, Oscillation)]
    assert list(dict.fromkeys(severities)) == [Severity.INFO, Severity.WARNING, Severity.CRITICAL]
    assert severities[-1] == Severity.CRITICAL


def subjects_alarmed(*domains):
    watch = OscillationWatch([f"msb-{n}" for n in range(len(domains))], OscillationSettings())
    subjects = set()
    for second in zip(*domains, strict=True):
        watch.step(second[0].tick, second)
        subjects |= {condition.subject for condition in watch.conditions}
    return subjects


def test_the_site_speaks_for_msbs_that_swing_with_it():
    time_s = times(700)
    swing = 0.05 * sine(0.1 * time_s) * (time_s < 400)
    domains = [reports(load(swing, seed=n), domain=n) for n in range(2)]
    assert subjects_alarmed(*domains) == {"site"}
    results = run(*domains)
    assert finished(results)[0].amplitude_w == pytest.approx(0.1 * MEAN_W, rel=0.05)
    assert finished(results, "msb-1")[0].amplitude_w == pytest.approx(0.05 * MEAN_W, rel=0.05)


def test_msbs_whose_swings_cancel_in_the_total_are_conditions_themselves():
    swing = 0.05 * sine(0.1 * times(400))
    domains = reports(load(swing), domain=0), reports(load(-swing, seed=1), domain=1)
    assert subjects_alarmed(*domains) == {"msb-0", "msb-1"}


def test_devices_that_come_and_go_regularly_are_no_swing():
    power_w = load(np.zeros(900))
    out = np.arange(900) % 10 < 4
    # The devices that drop out are a tenth by count, and draw far more than their share.
    honest = [
        report(s, [w * (0.7 if out[s] else 1)], coverage=0.9 if out[s] else 1)
        for s, w in enumerate(power_w)
    ]
    assert finished(run(honest)) == []
    unmarked = reports([each.power_w for each in honest])
    assert frequencies(run(unmarked)) == pytest.approx([0.1], rel=0.01)


@pytest.mark.parametrize("rate_hz", [1, 10])
def test_a_domain_that_falls_silent_regularly_is_no_swing(rate_hz):
    steady, fitful = (reports(load(np.zeros(600 * rate_hz), n), rate_hz, domain=n) for n in (0, 1))
    fitful = [None if s % 12 < 5 else each for s, each in enumerate(fitful)]
    assert not any(isinstance(each, Oscillation) for each in run(steady, fitful))


def test_losing_most_of_the_site_lowers_coverage_and_does_not_raise_severity():
    swing = 0.05 * sine(0.1 * times(900))
    domains = [reports(load(swing, seed=n), domain=n) for n in range(4)]
    for domain in domains[1:]:
        domain[200:] = [None] * 700
    results = run(*domains)
    assert {each.severity for each in results if isinstance(each, Oscillation)} == {"warning"}
    assert finished(results)[-1].coverage == 0.25
    assert finished(results, "msb-3")[0].end - START == pytest.approx(200, abs=10)


def test_a_held_reading_claims_nothing_above_half_its_rate():
    held_w = np.repeat(load(0.2 * sine(0.2 * 2 * np.arange(400))), 2)
    results = run(reports(held_w, interval_ms=2000))
    (episode,) = finished(results)
    assert episode.frequency_hz == pytest.approx(0.2, rel=0.01)
    assert episode.visible_hz == 0.25
    assert results[-1].frequency_hz.max() <= 0.25


def test_domains_may_have_different_meters():
    rates_hz = (120, 50, 1)
    domains = [
        reports(load(0.05 * sine(2 * times(60, rate)) * (rate > 1), n), rate, domain=n)
        for n, rate in enumerate(rates_hz)
    ]
    results = run(*domains)
    for subject, visible_hz in (("msb-0", 60), ("msb-1", 25)):
        (episode,) = finished(results, subject)
        assert episode.frequency_hz == pytest.approx(2, rel=0.01)
        assert episode.amplitude_w == pytest.approx(0.05 * MEAN_W, rel=0.05)
        assert episode.visible_hz == visible_hz
    # A third of the site's power cannot be seen at 2 Hz, so its total is not assessed there.
    assert finished(results) == []


def test_a_fast_meter_that_joins_later_is_used():
    fast = reports(load(0.05 * sine(3 * times(100, 40))), 40)
    slow = [report(s, [each.power_w]) for s, each in enumerate(fast[:50])]
    assert frequencies(run(slow + fast[50:])) == pytest.approx([3], rel=0.01)


def test_a_short_gap_is_bridged_and_a_long_one_is_jumped():
    domain = reports(load(0.05 * sine(0.1 * times(600))))
    decade_s = 315_360_000
    later = [report(decade_s + s, [each.power_w]) for s, each in enumerate(domain)]
    first, second = finished(run(domain[:300] + domain[307:] + later))
    assert (first.start - START, first.end - START) == pytest.approx((0, 599), abs=5)
    assert second.start - START == pytest.approx(decade_s, abs=5)


def test_a_reading_that_is_not_a_number_is_a_silent_second():
    power_w = load(0.05 * sine(0.5 * times(120, 10)))
    power_w[[205, 600]] = np.nan, np.inf
    assert frequencies(run(reports(power_w, 10))) == pytest.approx([0.5], rel=0.01)


def test_finish_closes_an_episode_once_at_the_last_tick():
    watch = OscillationWatch(["msb"], OscillationSettings())
    assert watch.finish() == []
    for each in reports(load(0.05 * sine(0.1 * times(205)))):
        watch.step(each.tick, [each])
    (episode,) = finished(watch.finish())
    assert episode.end == episode.tick == START + 204
    assert not watch.conditions
    assert watch.finish() == []
