import json

import pytest

from tests import runs
from tests.runs import T0, alert, cap, episode, job_power, make_run, minute, power, summarise
from wattkeep.model.conditions import Severity
from wattkeep_sinks.report.devices import tightest_devices
from wattkeep_sinks.report.findings import verdict
from wattkeep_sinks.report.page import views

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
