import json
import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from tests.support import runs
from tests.support.runs import (
    T0,
    alert,
    cap,
    episode,
    f32,
    link_fault,
    oscillation,
    power,
    summarise,
)
from wattkeep.model.json_values import strict_json
from wattkeep.model.messages.reports import Cause
from wattkeep.model.messages.results import Calibrations
from wattkeep_sinks.summary.sink import SummarySink

SECOND = st.tuples(
    st.sampled_from([1] * 9 + [5]), st.integers(0, 10**6), st.sampled_from([1, 1, 0.5, 0.25])
)


@given(st.lists(SECOND, min_size=1, max_size=60))
def test_power_agrees_with_pandas_across_gaps(seconds):
    frame = pd.DataFrame(seconds, columns=["step", "watts", "covered_s"])
    frame.index = frame["step"].cumsum()
    results = [power(row.Index, row.watts, covered_s=row.covered_s) for row in frame.itertuples()]
    frame = frame.reindex(range(frame.index.max() + 1))
    energy_j = frame["watts"] * frame["covered_s"]
    mean_w = energy_j.sum() / frame["covered_s"].sum()
    peak_w = (energy_j.rolling(7).sum() / frame["covered_s"].rolling(7).sum()).max()

    found = summarise(results)["power"]
    assert found["mean_w"] == pytest.approx(mean_w)
    assert found["peak_7s_w"] == pytest.approx(mean_w if math.isnan(peak_w) else peak_w)


def test_power_leaves_out_the_time_before_all_devices_report():
    results = [power(s, 900, coverage=0.5) for s in range(3)]
    results += [power(s, 100) for s in range(3, 13)] + [power(5, 7777, "msb", "msb")]
    found = summarise(results)["power"]
    assert (found["mean_w"], found["peak_7s_w"], found["span_s"]) == (100, 100, 10)
    assert found["all_reporting"]


def test_power_covers_everything_when_devices_seldom_all_report():
    found = summarise([power(0, 400), *(power(s, 200, coverage=0.5) for s in (1, 2, 3))])["power"]
    assert (found["mean_w"], found["coverage"], found["all_reporting"]) == (250, 0.625, False)


def test_a_lone_switchboard_limits_the_total():
    assert summarise([power(0, 5)])["power"]["limit_w"] == 1000
    assert summarise([power(0, 5, limit_w=800)])["power"]["limit_w"] == 800


def test_silence_is_unknown_and_not_zero():
    summary = summarise([power(0, 0, coverage=0), power(1, math.nan)])
    assert summary["power"]["mean_w"] is summary["power"]["peak_7s_w"] is None
    assert summary["dimmer"] == {"episodes": 0, "capping_s": 0, "min_cap_w": None, "jobs_capped": 0}


def test_gain_is_a_ratio_of_sums_and_errors_are_means_of_minutes():
    def minute(*watts):
        return Calibrations(T0, ("rpp",), *map(f32, watts), f32(1), f32(0))

    minutes = [minute(100, 80, 90, 120, 105), minute(300, 280, 390, 420, 285)]
    (found,) = summarise([*minutes, minute(math.nan, 1, 1, 1, 1)])["calibration"]
    expected = {"gain": 400 / 360, "p70_error": 0.2, "max_error": 0.3, "corrected_error": 0.05}
    assert found == pytest.approx(expected | {"device": "rpp", "minutes": 2})


def test_each_episode_counts_once_in_its_last_state():
    results = [episode(1, None), cap(1, "a", 900), cap(2, "a", 800), cap(9, "a", None)]
    results += [episode(1, 9), alert(1, None), alert(2, None), alert(1, 9), link_fault(3, None)]
    results += [oscillation(1, 20), oscillation(1, 40), oscillation(1, 40, "msb")]
    summary = summarise(results)
    assert summary["dimmer"] == {"episodes": 1, "capping_s": 8, "min_cap_w": 800, "jobs_capped": 1}
    assert [each["end"] for each in summary["alerts"]] == ["2027-01-15T08:00:09Z", None]
    assert [each["end"] for each in summary["link_faults"]] == [None]
    assert [each["end"] for each in summary["oscillations"]] == ["2027-01-15T08:00:40Z"]


def test_repairs_merge_the_latest_list_of_each_network_in_its_own_order():
    results = [runs.repairs(0, {"mended": 99}), runs.repairs(60, {"a": 5, "b": 6, "c": 1})]
    results += [runs.repairs(0, {"x": 7, "y": 2}, "other")]
    results += [runs.repairs(0, {"gone": 50}, "third"), runs.repairs(60, {}, "third")]
    repairs = summarise(results)["repairs"]
    assert [each["link"] for each in repairs] == ["x", "a", "b", "y", "c"]
    assert repairs[1] == {
        "network": "net",
        "rank": 1,
        "link": "a",
        "incidents": 5,
        "flaps": 5,
        "out_s": 25,
    }
    assert len(summarise([runs.repairs(0, dict.fromkeys(map(str, range(99)), 1))])["repairs"]) == 20


def test_a_long_outage_in_one_network_comes_before_a_few_flaps_in_another():
    outage = replace(runs.repairs(0, {"dead": 0}, "other"), out_s=runs.i32(3600))
    repairs = summarise([runs.repairs(0, {"flappy": 3}), outage])["repairs"]
    assert [each["link"] for each in repairs] == ["dead", "flappy"]


def test_bands_keep_their_highest_rms_and_the_edges_of_the_best_view():
    unseen = math.nan
    results = [
        runs.bands(1, (0.01, 0.15, 0.5, 1), (unseen, unseen, unseen), visible_hz=0.5),
        runs.bands(2, (0.01, 0.15, 0.25, 1), (10, 7, unseen), visible_hz=0.25),
        runs.bands(3, (0.01, 0.15, 0.2, 1), (30, 0, unseen), visible_hz=0.2),
    ]
    assert summarise(results)["bands"] == [
        {"low_hz": 0.01, "high_hz": 0.15, "rms_w": 30, "assessed": True},
        {"low_hz": 0.15, "high_hz": 0.25, "rms_w": 7, "assessed": True},
        {"low_hz": 0.25, "high_hz": 1, "rms_w": None, "assessed": False},
    ]


def test_the_smoother_counts_the_jobs_that_had_a_floor():
    floors = [("a", 700), ("b", 500), ("a", 0), ("c", 0)]
    results = [runs.floor(second, *each) for second, each in enumerate(floors)]
    assert summarise(results)["smoother"] == {"jobs": 2, "max_floor_w": 700}
    assert summarise([])["smoother"] == {"jobs": 0, "max_floor_w": None}


def test_a_staged_start_is_not_counted_as_a_cap_of_dimmer():
    start = replace(cap(1, "a", 400), cause=Cause.RAMP)
    climb = replace(cap(2, "a", 500), cause=Cause.RELEASE, previous_w=400)
    found = summarise([start, climb, cap(3, "b", 900)])["dimmer"]
    assert (found["jobs_capped"], found["min_cap_w"]) == (1, 900)


def test_a_summary_is_strict_json_whatever_a_source_adds():
    odd = {"a": [np.float32("nan"), math.inf], "b": {"c": np.int64(3), "d": (np.True_,)}}
    assert json.dumps(strict_json(odd)) == '{"a": [null, null], "b": {"c": 3, "d": [true]}}'


def test_a_trimmed_summary_keeps_its_counts_and_extremes_and_every_open_alert():
    tally = SummarySink(runs.small_site())
    tally.offer([alert(0, None, "open"), *(alert(i, i + 1) for i in range(1, 9))])
    tally.offer([cap(i, f"job-{i}", 500 + i) for i in range(8)])
    before = tally.figures()

    assert tally.trim(3)

    after = tally.figures()
    assert after["dimmer"] == before["dimmer"]
    assert len(after["alerts"]) < len(before["alerts"])
    assert "open" in [each["subject"] for each in after["alerts"]]
    assert not tally.trim(100)
