import json

import pytest
from msgspec.structs import replace

from tests.support import runs
from tests.support.runs import (
    T0,
    alert,
    cap,
    episode,
    job_power,
    make_run,
    minute,
    power,
    summarise,
)
from wattkeep.model.messages.conditions import Severity
from wattkeep.model.messages.reports import Cause
from wattkeep_sinks.views.findings import findings
from wattkeep_sinks.views.report.devices import tightest_devices
from wattkeep_sinks.views.report.page import views
from wattkeep_sinks.views.run_verdict import verdict

SAFE = {"breaker_trips": 0, "peak_breaker_heat": 0.1, "over_limit_s": 0, "throughput": 0.9}
CAPPED = [power(0, 5), episode(1, 2), cap(1, "llm", 900)]


@pytest.mark.parametrize(
    ("results", "known", "words", "tone"),
    [
        (CAPPED, {"score": SAFE}, "no breaker tripped", "good"),
        (CAPPED, {"score": SAFE | {"breaker_trips": 2}}, "2 breakers tripped", "critical"),
        (CAPPED, {"origin": "replayed"}, "would have", "warning"),
        ([power(0, 5)], {"score": SAFE | {"over_limit_s": 30}}, "Over a limit for 30 s", "warning"),
        ([power(0, 5, limit_w=4)], {}, "over the limit", "critical"),
        ([power(0, 5)], {"site": {"has_limits": False}}, "no limit set", "plain"),
        ([power(0, 5), runs.floor(0, "llm", 800)], {}, "gave 1 job a floor", "plain"),
        ([], {}, "No power was measured", "warning"),
    ],
)
def test_the_verdict_says_what_happened(results, known, words, tone):
    found = verdict(summarise(results, **known))
    assert words in found.text
    assert found.tone == tone


def test_devices_rank_by_their_worst_share_and_sum_the_p70_of_their_racks(tmp_path):
    results = [
        power(0, 900, "msb", "msb", 1000),
        power(0, 500, "rpp-a", "rpp", 600),
        power(1, 300, "rpp-a", "rpp", 250),
        power(0, 5000, "rack-2", "rack"),
        minute(0, **{"rack-1": 100, "rack-2": 400}),
        minute(60, **{"rack-1": 250, "rack-2": 200}),
    ]
    found = tightest_devices(make_run(tmp_path, results))
    assert [(d.device, d.share, d.peak_7s_w, d.mean_w, d.p70_w) for d in found] == [
        ("rpp-a", 1.2, 300, 400, 250 + 200 / 2),
        ("msb", 0.9, 900, 900, 500),
        ("rack-2", None, 5000, 5000, 400),
    ]


def test_a_cap_is_drawn_from_the_highest_limit_down_and_back(tmp_path):
    results = [power(0, 5), power(29, 5), cap(10, "llm", 900), cap(20, "llm", None)]
    (job,) = views(make_run(tmp_path, results))["timeline"]["caps"]["jobs"]
    assert [tick - T0 for tick in job["cap"]["t"]] == [0, 10, 20, 30]
    assert job["cap"]["y"] == [1200, 900, 1200, 1200]


def test_the_cap_of_a_staged_job_begins_low(tmp_path):
    results = [power(0, 5), power(29, 5), replace(cap(10, "llm", 200), cause=Cause.RAMP)]
    (job,) = views(make_run(tmp_path, results))["timeline"]["caps"]["jobs"]
    assert (job["cap"]["t"][0] - T0, job["cap"]["y"][0]) == (10, 200)


def test_a_floor_is_drawn_only_while_it_stands_even_on_a_job_with_no_cap(tmp_path):
    results = [power(0, 5), power(29, 5), job_power(0, "llm", 900)]
    results += [runs.floor(5, "llm", 800), runs.floor(10, "llm", 600), runs.floor(20, "llm", 0)]
    (job,) = views(make_run(tmp_path, results))["timeline"]["caps"]["jobs"]
    assert [tick - T0 for tick in job["floor"]["t"]] == [5, 10, 20]
    assert job["floor"]["y"] == [800, 600, 600]


def test_each_second_shows_its_lowest_and_highest_sample(tmp_path):
    results = [power(0, 5), power(2, 5), runs.samples(0, 5, 1, 9), runs.samples(2, 4, 6, 5)]
    assert views(make_run(tmp_path, results))["timeline"]["site"]["envelope"] == [
        {"start": T0, "end": T0 + 1, "low_w": 1, "high_w": 9},
        {"start": T0 + 2, "end": T0 + 3, "low_w": 4, "high_w": 6},
    ]


def test_a_long_envelope_is_bounded_and_keeps_its_extremes(tmp_path):
    results = [runs.samples(s, *((1, 99) if s == 1234 else (4, 6))) for s in range(5000)]
    shown = views(make_run(tmp_path, [power(0, 5), power(4999, 5), *results]))
    envelope = shown["timeline"]["site"]["envelope"]
    assert len(envelope) <= 801
    (peak,) = (each for each in envelope if (each["low_w"], each["high_w"]) == (1, 99))
    assert peak["start"] <= T0 + 1234 < peak["end"]


def test_findings_name_the_job_behind_a_swing_and_what_smoothing_cost():
    results = [runs.oscillation(1, 50, job="llm", share=0.92), runs.floor(5, "llm", 800)]
    costs = {"smoothing_kwh": 1234.4, "smoothing_energy": 0.031, "smoothing_slowdown": 0.02}

    def details(**known):
        return {each.label: each.detail for each in findings(summarise(results, **known))}

    assert details()["Oscillation"] == "±50 W every 10 s, 92% from llm"
    assert details()["Smoother"] == "highest floor 800 W"
    assert details(score=SAFE | costs)["Smoother"] == (
        "highest floor 800 W; 1,234 kWh extra, 3.1% of the site's energy; "
        "2.0% of speed lost (assumed)"
    )


def test_a_run_from_before_grid_control_still_has_a_report(tmp_path):
    results = [power(s, 5) for s in range(60)]
    results += [cap(10, "llm", 900), runs.oscillation(1, 50, job="llm"), runs.spectrum(40)]
    timeline = views(runs.before_grid_control(make_run(tmp_path, results)))["timeline"]
    assert timeline["site"]["envelope"] == timeline["caps"]["jobs"][0]["floor"]["t"] == []
    assert timeline["spectrogram"]["episodes"][0]["source"] == "from llm"


def test_the_spectrum_is_from_inside_the_oscillation(tmp_path):
    results = [runs.oscillation(30, 70), *map(runs.spectrum, (20, 60, 100))]
    assert views(make_run(tmp_path, results))["spectrum"]["amplitude_w"] == [2, 50, 60]


def test_a_long_busy_run_stays_small_and_keeps_its_peak_and_gravest_alert(tmp_path):
    results = [power(s, 9999 if s == 12_345 else 100 + s % 7) for s in range(20_000)]
    results += [
        each for j in range(500) for each in (cap(j, f"j{j}", 900), job_power(0, f"j{j}", 9))
    ]
    results += [alert(s, s + 50) for s in range(1, 2000)]
    results.append(alert(9000, 9001, "worst", Severity.CRITICAL))
    shown = views(make_run(tmp_path, results))
    assert len(json.dumps(shown)) < 150_000
    assert max(shown["timeline"]["site"]["power"]["y"]) == 9999
    assert "overload: worst" in [e["label"] for e in shown["timeline"]["lanes"][0]["events"]]
    assert shown["listings"][0]["rows"][0][2] == "worst"
    assert "of 2,000" in shown["listings"][0]["caption"]
