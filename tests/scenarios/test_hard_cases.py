"""Dimmer with late sensors, unlisted load and short peaks. `benchmarks/control.py` has more seeds.

Each case is also run without its safeguard, to show that it has teeth.
"""

import pytest

from tests.support.hard_cases import hard_trial, watched
from wattkeep.core.power.lags.limit_lag import LimitLag
from wattkeep.core.power.lags.meter_lag import MeterLag
from wattkeep.core.power.measured_fallback import MeasuredFallback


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
    hunting = watched(hard_trial(tmp_path, name, 0))

    assert calm["swing"] <= 0.03 < 0.1 < hunting["swing"]
    assert calm["throughput"] > hunting["throughput"]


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
        watched(hard_trial(tmp_path, "a 7 s step", 0, f"dimmer.heat_guard={each}", duration=600))
        for each in (0.1, 1)
    )

    assert "breaker-heat" in guarded["alerts"]
    assert max(guarded["loads"][-100:]) < 1
    assert guarded["peak_breaker_heat"] < 0.25 < unguarded["peak_breaker_heat"]
