import numpy as np
import pytest

from tests.core.grid.loads import sine, times
from tests.sinks.compliance.records import MW, job, recorded
from tests.support import runs
from wattkeep.model.messages.results import Bands
from wattkeep.model.topology.devices import Device, Level
from wattkeep.model.topology.site import Site
from wattkeep.model.topology.tree import build_tree
from wattkeep.schema.grid_profile import load_profile
from wattkeep_sinks.views.compliance.survey import PIECE_S
from wattkeep_sinks.views.compliance.verdicts import assess


def parts(run, profile):
    return [part for each in assess(run, load_profile(profile)).judgements for part in each.parts]


def verdicts(run, profile):
    return [(part.band_hz, part.verdict) for part in parts(run, profile)]


@pytest.mark.parametrize(("amplitude_w", "verdict"), [(4.9 * MW, "pass"), (5.1 * MW, "fail")])
def test_a_swing_is_judged_peak_to_peak(tmp_path, amplitude_w, verdict):
    run = recorded(tmp_path, 100 * MW + amplitude_w * sine(0.7 * times(60, 120)), 120)

    (part,) = parts(run, "ercot")

    assert (part.verdict, part.band_hz, part.coverage) == (verdict, (0.1, 55), 1)
    assert part.worst.value_w == pytest.approx(2 * amplitude_w, rel=0.005)


def test_each_band_has_its_own_verdict(tmp_path):
    t = times(70, 120)
    run = recorded(tmp_path, 100 * MW + 8 * MW * sine(t) + 4 * MW * sine(13 * t), 120)

    assert verdicts(run, "lipa") == [(None, "pass"), ((0.1, 5), "pass"), ((5, 55), "fail")]


@pytest.mark.parametrize(("amplitude_w", "seen"), [(MW, "pass"), (8 * MW, "fail")])
def test_a_band_is_split_at_the_visible_frequency(tmp_path, amplitude_w, seen):
    run = recorded(tmp_path, 100 * MW + amplitude_w * sine(0.2 * times(100)), interval_s=2)

    assert verdicts(run, "ercot") == [((0.1, 0.25), seen), ((0.25, 55), "not assessed")]
    assert assess(run, load_profile("ercot")).verdict == seen.replace("pass", "not assessed")


def test_the_stored_bands_say_what_was_visible(tmp_path):
    bands = Bands(runs.T0 + 50, runs.f32(0.01), runs.f32(0.15), runs.f32(0), 0.2, 1.0)
    run = recorded(tmp_path, np.full(100, MW), extra=[bands], interval_s=None)

    assert verdicts(run, "ercot") == [((0.1, 0.2), "pass"), ((0.2, 55), "not assessed")]


@pytest.mark.parametrize("interval_s", [60, None])
def test_sampling_that_is_too_slow_or_unknown_assesses_nothing(tmp_path, interval_s):
    run = recorded(tmp_path, np.full(300, MW), interval_s=interval_s)

    assert {part.verdict for part in parts(run, "ieso")} == {"not assessed"}


def test_a_record_shorter_than_the_span_does_not_pass(tmp_path):
    (part,) = parts(recorded(tmp_path, np.full(60, MW)), "aeso")

    assert part.verdict == "not assessed"
    assert "needs 61 s" in part.reason


@pytest.mark.parametrize(("step_w", "verdict"), [(9 * MW, "not assessed"), (11 * MW, "fail")])
def test_a_gap_prevents_a_pass_but_hides_no_ramp(tmp_path, step_w, verdict):
    power_w = np.repeat([50 * MW, np.nan, 50 * MW + step_w], [80, 40, 80])

    (part,) = parts(recorded(tmp_path, power_w), "aeso")

    assert (part.verdict, part.coverage, part.worst.value_w) == (verdict, 0.8, step_w)


def test_scraps_shorter_than_the_slowest_cycle_do_not_pass(tmp_path):
    power_w = np.where(times(200, 120) % 10 < 9, 100 * MW, np.nan)

    (part,) = parts(recorded(tmp_path, power_w, 120), "ercot")

    assert (part.verdict, part.coverage) == ("not assessed", 0)


def test_devices_that_come_and_go_are_no_excess(tmp_path):
    coverage = np.where(times(200) % 8 < 4, 1, 0.5)
    run = recorded(tmp_path, 100 * MW * coverage, coverage=coverage)

    assert [part.worst.value_w for part in parts(run, "ieso") if part.worst] == [0, 0, 0]


def test_one_switchboard_leaving_as_another_returns_is_no_ramp(tmp_path):
    boards = {"a": (20 * MW, range(50)), "b": (40 * MW, range(50, 100))}
    devices = [Device(name, Level.MSB, rating_w=50 * MW) for name in boards]
    devices += [Device(f"rack-{name}", Level.RACK, (name,), gpus=4) for name in boards]
    results = [
        row
        for name, (power_w, seconds) in boards.items()
        for s in seconds
        for row in (runs.power(s, power_w, name, "msb"), runs.power(s, power_w, coverage=0.5))
    ]
    site = Site("two", build_tree(devices))

    (part,) = parts(runs.make_run(tmp_path, results, site, input={"interval_s": 1}), "aeso")

    assert (part.verdict, part.worst.value_w) == ("not assessed", 0)


def test_a_ramp_across_two_pieces_is_whole_and_names_the_job_that_started(tmp_path):
    start = PIECE_S - 30
    power_w = 50 * MW + 0.2 * MW * np.clip(np.arange(PIECE_S + 200) - start, 0, 60)
    jobs = job("old", range(0, len(power_w), 10), 50 * MW)
    jobs += job("new", range(start, len(power_w), 10), 12 * MW)

    (part,) = parts(recorded(tmp_path, power_w, extra=jobs), "aeso")

    assert (part.verdict, part.job, part.worst.value_w) == ("fail", "new", 12 * MW)
    assert (part.worst.start - runs.T0, part.worst.end - runs.T0) == (start + 1, start + 61)
    # Over 10 MW takes 51 of the ramp's 60 s, so nine spans on each side of the worst one.
    assert part.over_s == 19


def test_a_swing_names_the_job_of_the_episode_at_its_worst_interval(tmp_path):
    t = times(300, 4)
    power_w = 100 * MW + np.where(t < 150, 2 * MW, 7 * MW) * sine(0.5 * t)
    episodes = [
        runs.oscillation(0, 140, job="mild", amplitude_w=2e6),
        runs.oscillation(150, 300, job="wild", amplitude_w=7e6),
    ]

    part, _ = parts(recorded(tmp_path, power_w, 4, episodes), "ercot")

    assert part.job == "wild"
    assert part.worst.end - part.worst.start == 5
