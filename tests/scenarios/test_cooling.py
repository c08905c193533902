"""Cooling in the closed loop, against the simulator's truth."""

from dataclasses import replace
from importlib import resources

import numpy as np
import pytest
import yaml

from tests.servers.deployment import write_deployment
from tests.support.invariants import trial
from tests.support.messages import plain
from tests.support.outside import wattkeep, wattkeep_json
from wattkeep import load_site, open_run
from wattkeep.model.errors import InputError
from wattkeep.model.messages.results import Alert, CapChange
from wattkeep_generators.experiments.trial_runs import run_trial
from wattkeep_generators.scenario import CoolantLoss, SensorFault
from wattkeep_sinks.summary.sink import SummarySink

ROW = yaml.safe_load((resources.files("wattkeep_config") / "sites/row.yaml").read_text())


def row_with(folder, **cooling):
    (folder / "site.yaml").write_text(yaml.safe_dump(ROW | {"cooling": cooling}))
    return load_site(folder / "site.yaml")


def summarised(given):
    tally, outputs = SummarySink(given.site), []
    score = run_trial(given, lambda _, some: outputs.extend(some)).score()
    tally.offer(outputs)
    return tally.figures(), score, outputs


def with_events(given, *events, **changes):
    return replace(given, scenario=replace(given.scenario, events=events), **changes)


@pytest.mark.parametrize(
    ("seed", "cooling"),
    [
        (0, {"board_it_share": 0.25}),
        (1, {"kind": "facility liquid", "coolant": "water", "own_feed": True}),
        (2, {"loops": [{"name": "cdu", "racks": ["rack-1-1-1-1", "rack-1-1-2-1"]}]}),
    ],
    ids=["air-assisted", "facility", "shared-loop"],
)
def test_pue_wue_and_heat_are_within_one_percent_of_the_truth(tmp_path, seed, cooling):
    given = replace(trial("demo", seed), site=row_with(tmp_path, **cooling), duration_s=181)
    summary, truth, _ = summarised(given)
    for name in ("pue", "wue_l_per_kwh", "heat_w", "cop"):
        assert summary["efficiency"][name] == pytest.approx(truth[name], rel=0.01), name


def test_with_its_sensors_out_a_run_says_unknown():
    out = SensorFault(event="sensors-out", meters=1, cooling=1)
    summary, _, _ = summarised(with_events(trial("demo", 0, site="row"), out, duration_s=31))
    names = ("pue", "wue_l_per_kwh", "heat_w", "cop", "peak_die_c")
    assert [summary["efficiency"][name] for name in names] == [None] * 5
    assert summary["efficiency"]["it_w"] > 0


def test_cooling_changes_no_other_reading():
    cooled = replace(trial("demo", 3, site="row"), duration_s=20)
    bare = replace(cooled, site=replace(cooled.site, cooling=None))
    for ours, theirs in zip(cooled.simulator(), bare.simulator(), strict=True):
        assert plain(ours.frames[0].sensors) == plain(theirs.frames[0].sensors)
        assert plain(ours.frames[1]) == plain(theirs.frames[1])


def test_a_lost_flow_caps_the_racks_job_and_pages_once(receiver, tmp_path):
    config = write_deployment(tmp_path, receivers=[{"url": receiver.url}])
    flags = "--site", "row", "--config", config, "--notify", "--out", "run"
    summary = wattkeep_json("simulate", "coolant-loss", *flags, cwd=tmp_path)

    pages = [(p.json["status"], p.json["rule"]) for p in receiver.posts]
    assert pages == [("firing", "coolant-lost"), ("resolved", "coolant-lost")]
    rack, run = receiver.posts[0].json["subject"], open_run(tmp_path / "run")
    (job,) = set(run.table("job_rack", device=rack)["job"])
    caps = run.table("cap")
    assert set(caps["job"]) == {job}
    assert caps.iloc[0][["cause", "device", "cap_w"]].tolist() == ["coolant", rack, 200]
    assert caps["cap_w"].fillna(1200).is_monotonic_increasing
    assert np.isnan(caps["cap_w"].iloc[-1])
    assert summary["score"]["peak_die_c"] < 70

    said = " ".join(wattkeep("explain", "run", "--job", job, cwd=tmp_path).stdout.split())
    assert f"the coolant of {rack} flowed at" in said


def test_without_the_cap_the_same_rack_overheats():
    given = replace(trial("coolant-loss", 0, "cooling.cap=false", site="row"), duration_s=180)
    summary, truth, _ = summarised(given)
    assert truth["peak_die_c"] > 75
    assert [each["rule"] for each in summary["alerts"]] == ["coolant-lost", "overheating"]


@pytest.mark.parametrize("seed", range(2))
def test_a_partly_blocked_rack_is_held_under_the_limit_and_released_without_hunting(seed):
    blocked = CoolantLoss(event="coolant-loss", flow=0.2, at=10, until=500)
    given = trial("coolant-loss", seed, "cooling.min_flow=0.1", site="row")
    _, truth, outputs = summarised(with_events(given, blocked, duration_s=800))

    changes = [each for each in outputs if isinstance(each, CapChange)]
    assert changes[0].cause == "overheat"
    rises = [(each.cap_w or 1200) > (each.previous_w or 1200) for each in changes]
    assert rises == sorted(rises), "no cut follows a rise"
    assert changes[-1].cap_w is None
    assert truth["peak_die_c"] < 73
    alerts = [(each.rule, each.end is None) for each in outputs if isinstance(each, Alert)]
    assert alerts == [("overheating", True), ("overheating", False)]


@pytest.mark.parametrize(
    ("cooling", "cause"),
    [
        ({"sensors": ["flwo"]}, "flow"),
        ({"kind": "air", "sensors": ["flow"]}, "air cooling has no coolant loops"),
        ({"loops": [{"name": "a", "racks": ["rack-1-1-1-9"]}]}, "rack-1-1-1-9"),
        ({"loops": [{"name": "msb-1", "racks": ["rack-1-1-1-1"]}]}, "is taken"),
        ({"loops": [{"name": n, "racks": ["rack-1-1-1-1"]} for n in "ab"]}, 'is on "a" already'),
    ],
    ids=range(5),
)
def test_a_wrong_cooling_section_is_refused_with_its_line(tmp_path, cooling, cause):
    with pytest.raises(InputError, match=rf"site.yaml:\d+: .*{cause}"):
        row_with(tmp_path, **cooling)
