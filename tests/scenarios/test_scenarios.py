"""The closed loop on `hall`. `benchmarks/dimmer.py` runs the same over a hundred seeds."""

from dataclasses import replace

import numpy as np
import pytest

from tests.support.invariants import SCENARIOS, run_checked, settled_band_w, trial
from wattkeep.model.messages.results import Alert
from wattkeep_generators.experiments.trial_runs import run_trial
from wattkeep_generators.scenario import SensorFault, load_scenario


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("scenario", SCENARIOS)
def test_dimmer_keeps_its_invariants_and_trips_nothing(scenario, seed):
    score = run_checked(trial(scenario, seed)).score()

    assert score["breaker_trips"] == 0
    assert score["throughput"] < 1
    assert score["longest_brake_s"] <= 15


@pytest.mark.parametrize(
    ("scenario", "unguarded"),
    [
        ("surge", "dimmer.enabled=false"),
        ("bad-sensors", "dimmer.worst_case=false"),
        ("controller-loss", "lease.fallback=false"),
    ],
)
def test_without_its_safeguard_a_scenario_trips_and_says_how_to_repeat_it(scenario, unguarded):
    with pytest.raises(AssertionError, match=f"tripped.*simulate {scenario} --site hall --seed 1"):
        run_checked(trial(scenario, 1, unguarded, "dimmer.start_caps=false"))


@pytest.mark.parametrize(("frozen_gap", "trips"), [(0.05, False), (1, True)])
def test_meters_that_freeze_before_a_surge_trip_nothing_if_they_are_found(frozen_gap, trips):
    surge = trial("bad-sensors", 0, f"sensors.frozen_gap={frozen_gap}", "sensors.contradiction=1")
    frozen = SensorFault(event="sensors-frozen", meters=1, at=90)

    score = run_trial(replace(surge, scenario=replace(surge.scenario, events=(frozen,)))).score()

    assert bool(score["breaker_trips"]) == trips
    assert trips or score["peak_breaker_heat"] < 0.25


def test_without_caps_the_power_brake_stays_on_while_the_feed_is_out():
    assert run_trial(trial("feed-loss", 0).under("none")).score()["longest_brake_s"] == 180


def test_a_lost_feed_is_one_alert_at_its_panel_for_as_long_as_it_is_dark():
    alerts = []
    run_trial(
        replace(trial("feed-loss", 0), duration_s=325), lambda _, outputs: alerts.extend(outputs)
    )

    rules = "feed-lost", "capacity-lost", "drain-rack"
    fired, ended = (each for each in alerts if isinstance(each, Alert) and each.rule in rules)
    assert (fired.rule, fired.severity, ended.id) == ("feed-lost", "critical", fired.id)
    assert fired.subject.startswith("rpp-") and 165 <= ended.end - ended.start <= 180


def test_a_rack_that_has_lost_most_of_its_psus_pages_to_be_drained(tmp_path):
    jobs = "jobs: [{name: train, share: 1}]"
    events = "events: [{event: psu-loss, psus: 5, at: 20s}]"
    (tmp_path / "s.yaml").write_text(f"name: psus\nduration: 80s\n{jobs}\n{events}\n")
    alerts = []

    run_trial(
        replace(trial("feed-loss", 0), scenario=load_scenario(tmp_path / "s.yaml"), duration_s=80),
        lambda _, outputs: alerts.extend(outputs),
    )

    (page,) = (each for each in alerts if isinstance(each, Alert) and each.rule == "drain-rack")
    assert (page.severity, page.subject[:5]) == ("critical", "rack-")


def test_on_surge_dimmer_beats_both_baselines_and_nears_the_oracle():
    throughput = {
        policy: np.mean(
            [run_trial(trial("surge", s).under(policy)).score()["throughput"] for s in (0, 1)]
        )
        for policy in ("static", "per-rack", "dimmer", "oracle")
    }

    assert throughput["dimmer"] >= 1.02 * throughput["static"]
    assert throughput["dimmer"] > throughput["per-rack"]
    assert throughput["dimmer"] >= 0.98 * throughput["oracle"]


def test_the_static_cap_is_the_highest_that_stays_under_the_trigger():
    cap_w = trial("steady", 0).static_cap_w()
    at, above = (
        trial("steady", 0, f"dimmer.gpu_limit_w={w}").under("none") for w in (cap_w, cap_w + 1)
    )

    assert run_trial(at).score()["peak_7s_load"] <= 0.97 < run_trial(above).score()["peak_7s_load"]


@pytest.mark.parametrize("seed", range(3))
def test_under_a_steady_overload_with_a_long_delay_caps_settle(seed):
    assert settled_band_w(seed) <= 20


def test_a_curtailment_is_met_on_time_at_its_ramp_and_then_let_go():
    share = []

    def watch(simulator, _):
        share.append(simulator.plant.electrics.power_w[[0, 69]].sum() / 6.25e6)

    run_trial(trial("curtailment", 0), watch)

    mean_7s = np.convolve(share, np.ones(7) / 7)[: len(share)]
    assert 0.785 < mean_7s[180:360].min() < mean_7s[180:360].max() < 0.805
    assert np.abs(mean_7s[67:] - mean_7s[7:-60]).max() < 0.115
    assert mean_7s[-1] > 0.92
