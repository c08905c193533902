"""Dimmer with late sensors, unlisted load and short peaks. `benchmarks/control.py` has more seeds.

Each case is also run without its safeguard, to show that it has teeth.
"""

import numpy as np
import pytest

from tests.support.hard_cases import LOADS, hard_trial, slowdowns, static_work, watched
from wattkeep.core.power.guards.hunting import Hunting
from wattkeep.core.power.guards.measured_fallback import MeasuredFallback
from wattkeep.core.power.lags.limit_lag import LimitLag
from wattkeep.core.power.lags.meter_lag import MeterLag


@pytest.mark.parametrize(
    ("name", "safeguard"),
    [
        ("limits reported 20 s early", (LimitLag, "_time_cuts")),
        ("limits reported 40 s early", (LimitLag, "_time_cuts")),
        ("meters with a 60 s mean", (MeterLag, "learn")),
    ],
)
def test_a_flat_load_stays_flat_when_sensors_disagree_in_time(
    tmp_path, monkeypatch, name, safeguard
):
    calm = watched(hard_trial(tmp_path, name, 0))
    monkeypatch.setattr(*safeguard, lambda *_: 0)
    # Dimmer's memory and its slowing down each damp such a swing too.
    monkeypatch.setattr(Hunting, "step", lambda *_: None)
    hunting = watched(hard_trial(tmp_path, name, 0, "dimmer.memory_s=0"))

    assert calm["swing"] <= 0.03 < 0.1 < hunting["swing"]
    assert calm["throughput"] > hunting["throughput"]
    assert "hunting" not in calm["alerts"]


def test_with_a_lag_that_it_cannot_measure_it_says_that_it_swings_and_slows_down(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(MeterLag, "learn", lambda *_: 0)
    trial = hard_trial(tmp_path, "meters with a 60 s mean", 0, "dimmer.memory_s=0", duration=1800)
    slowed = watched(trial)
    monkeypatch.setattr(Hunting, "step", lambda *_: None)

    assert "hunting" in slowed["alerts"]
    assert np.ptp(slowed["loads"][-400:]) < np.ptp(watched(trial)["loads"][-400:]) / 2


def test_a_job_that_starts_where_cuts_take_40_s_heats_no_breaker_far(tmp_path):
    capped, uncapped = (
        watched(
            hard_trial(tmp_path, "a start with 40 s of actuation", 0, f"dimmer.start_caps={on}")
        )
        for on in (True, False)
    )

    assert capped["peak_breaker_heat"] < 0.25 < 0.8 < uncapped["peak_breaker_heat"]
    assert capped["peak_thermal_heat"] < 0.25


@pytest.mark.parametrize("name", [each for each in LOADS if "trace" not in each])
def test_with_exact_meters_it_does_the_work_of_the_best_static_cap(tmp_path, name):
    trial = hard_trial(tmp_path, name, 0, plant={"meter_error": 0})
    score = watched(trial)

    assert score["throughput"] >= 0.997 * static_work(trial)
    assert "hunting" not in score["alerts"]


# In the second, a meter that reads every 3 s shows a step of 7.5 s as one of 15 s.
@pytest.mark.parametrize(("name", "seed"), [("steps of 10 s", 0), ("steps of 7 s", 8)])
def test_the_slowdown_that_is_measured_from_a_step_is_near_the_truth(tmp_path, name, seed):
    measured, true = slowdowns(hard_trial(tmp_path, name, seed)).T

    assert true.max() > 0.04
    assert np.abs(measured - true).max() < 0.02


@pytest.mark.parametrize(
    "name", ["unlisted load, and no controller", "GPUs 10% over, and no controller"]
)
def test_the_fallback_allows_for_what_was_measured_before(tmp_path, monkeypatch, name):
    safe = watched(hard_trial(tmp_path, name, 0))
    monkeypatch.setattr(MeasuredFallback, "step", lambda *_: None)

    assert 0.93 < safe["loads"][-1] < 1
    assert safe["breaker_trips"] == 0
    assert watched(hard_trial(tmp_path, name, 0))["breaker_trips"] == 1


def test_peaks_that_the_mean_hides_do_not_heat_a_breaker_for_long(tmp_path):
    guarded, unguarded = (
        watched(hard_trial(tmp_path, "a 7 s step", 0, f"dimmer.heat_guard={each}", duration=900))
        for each in (0.1, 1)
    )

    assert "breaker-heat" in guarded["alerts"]
    assert max(guarded["loads"][-100:]) < 1
    assert guarded["peak_breaker_heat"] < 0.25 < unguarded["peak_breaker_heat"]
