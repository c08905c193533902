"""The simulated hall with A and B feeds, three phases and three platforms."""

from dataclasses import replace

import numpy as np
import pytest

from tests.support.halls import site_of
from tests.support.invariants import SENSOR_RULES, trial
from tests.support.outside import wattkeep_json
from tests.support.pages import chromium, serving, visiting
from tests.support.snapshots import closed_loop, restored, snapshot
from wattkeep import Alert, CapCommand, Origin, Pipeline, Settings, load_site, open_run
from wattkeep.agent.scope import site_hosts
from wattkeep.agent.targets import Targets
from wattkeep.model.messages.commands import JobAssignment
from wattkeep.model.topology.limits import Redundancy
from wattkeep.wire.codec import encode
from wattkeep_generators.experiments.policies import Trial
from wattkeep_generators.experiments.trial_runs import run_trial
from wattkeep_generators.scenario import load_scenario

LINEAR = """
{name: linear, gpu: L, gpus_per_rack: 32, memory_gb: 1, min_cap: 100W, max_cap: 1000W, idle: 50W,
 rack_load: 10kW, psus_per_rack: 12, psu_rating: 5kW, cooling: air,
 speed_curve: [[100W, 0.1], [1000W, 1]]}
"""
TWO_PLATFORMS = """
version: 2
name: two
platform: h100
devices:
  - {name: one, level: msb, rating: 30kW}
  - {name: other, level: msb, rating: 500kW}
  - {name: small, level: rack, parent: one}
  - {name: near, level: rack, parent: other}
  - {name: large, level: rack, parent: other, platform: linear.yaml}
"""


def watched(chosen):
    alerts, loads = [], []

    def watch(simulator, outputs):
        alerts.extend(each for each in outputs if isinstance(each, Alert) and each.end is None)
        loads.append(simulator.plant.electrics.load.max())

    score = run_trial(chosen, watch).score()
    return score, [each for each in alerts if each.severity != "info"], np.array(loads)


@pytest.mark.parametrize(
    ("scenario", "rule"), [("phase-imbalance", "phase-imbalance"), ("ups-loss", "feed-lost")]
)
def test_dimmer_trips_nothing_where_no_control_does_and_one_alert_names_the_ups(scenario, rule):
    chosen = trial(scenario, 3, site="mixed")
    uncontrolled = chosen.under("none").simulator()
    while uncontrolled.elapsed_s < uncontrolled.duration_s:
        uncontrolled.run_second()

    score, alerts, loads = watched(chosen)

    assert (score["breaker_trips"], uncontrolled.score()["breaker_trips"] > 0) == (0, True)
    assert [(each.rule, each.subject[:4]) for each in alerts] == [(rule, "ups-")]
    assert 0.9 < loads[300:380].max() < 1


def test_with_a_reserve_the_loss_of_a_ups_overloads_nothing():
    site = replace(load_site("mixed"), redundancy=Redundancy.RESERVE)
    chosen = Trial(site, load_scenario("ups-loss"), Settings(), seed=1, duration_s=200)

    _, alerts, loads = watched(chosen)

    assert loads[60:90].max() < 0.76
    assert 0.9 < loads[90:].max() < 1
    assert not [each for each in alerts if each.rule in SENSOR_RULES]


def test_shedding_fits_a_quarter_more_gpus_and_that_fuller_site_is_mixed_itself(tmp_path):
    shed, reserve = (
        wattkeep_json("plan", "provision", "--site", "mixed", *flags, cwd=tmp_path)
        for flags in ((), ("--redundancy", "reserve"))
    )

    assert (shed["gpus"], shed["empty_places"]) == (load_site("mixed").gpus, [])
    assert shed["gpus"] >= 1.25 * reserve["gpus"]
    site, share = load_site("mixed"), reserve["best_cap_w"] / 700
    tree = site.tree
    own_w = tree.load_w + tree.gpus * np.where(tree.gpus > 0, tree.max_cap_w, 0) * share
    own_w[[tree.index[name] for name in reserve["empty_places"]]] = 0
    assert 0.9 < (site.limits.losses.worst(own_w)[0] / site.limits.rating_w).max() < 0.981


def test_a_job_on_two_platforms_is_slowed_alike_on_each(tmp_path):
    (tmp_path / "linear.yaml").write_text(LINEAR)
    (tmp_path / "job.yaml").write_text("{name: j, duration: 90s, jobs: [{name: all, share: 1}]}")
    site = site_of(TWO_PLATFORMS, tmp_path)

    plant = run_trial(Trial(site, load_scenario(tmp_path / "job.yaml"), Settings())).plant

    small_w, near_w, large_w = plant.applied_w
    assert small_w == near_w < 525
    assert large_w / 1000 == pytest.approx(site.platform.speed(small_w), abs=0.002)


def test_an_agent_turns_the_jobs_cap_into_its_own_gpus_watts(tmp_path):
    (tmp_path / "linear.yaml").write_text(LINEAR)
    site = site_of(TWO_PLATFORMS, tmp_path)
    hosts = site_hosts(site)
    targets = Targets(site, hosts.values(), Settings(), now=0)
    targets.assign(
        JobAssignment(0, Origin.LIVE, 20, 1, ("near", "large"), ("j", "j"), ((), ())), 20, 0
    )
    cap_w, none_w = np.array([525], np.int32), np.zeros(1, np.int32)

    targets.obey(
        CapCommand(0, Origin.LIVE, 20, ("j",), cap_w, none_w, cap_w, None, ("h100",)), 20, 0
    )

    assert targets.target(hosts["near"], 0, 1).limit_w == 525
    assert targets.target(hosts["large"], 0, 1).limit_w == pytest.approx(900, abs=1)


def test_every_view_of_a_run_follows_the_graph(tmp_path):
    wattkeep_json("simulate", "ups-loss", "--duration", "150s", "--out", "run", cwd=tmp_path)
    run = open_run(tmp_path / "run")
    (dead,) = run.table("alert").query("rule == 'feed-lost'")["subject"]
    lines = run.table("power", level="line")
    headroom = wattkeep_json("plan", "headroom", "run", cwd=tmp_path)
    explained = wattkeep_json("explain", "run", "--job", "batch-1", cwd=tmp_path)

    assert lines["device"].nunique() == 3 * (4 + 12 + 108)
    assert {"ups", "line", "pdu"} <= {each["level"] for each in headroom["devices"]}
    assert explained["cap"]["cut"]["device"].startswith("ups-")
    with (
        serving(tmp_path, "dashboard", "run") as (_, url),
        chromium() as browser,
        visiting(browser, url) as (page, _),
    ):
        page.get_by_role("link", name="Power tree").click()
        page.locator("input[type=range]").press("End")
        page.locator(".box.dead").first.wait_for()
        assert page.locator(".box.dead .name").all_inner_texts()[0] == dead
        assert page.locator(".box").count() == 3 + 4 + 12
        assert page.locator(".box .line").count() == 3 * (3 + 9)


@pytest.mark.parametrize("mode", Redundancy)
def test_a_takeover_in_the_middle_of_a_loss_changes_no_decision(mode):
    site = replace(load_site("mixed"), redundancy=mode)
    chosen = Trial(site, load_scenario("ups-loss"), Settings(), duration_s=115)
    pipeline, second = Pipeline(site), None
    for second_s, (given, outputs) in enumerate(closed_loop(chosen, pipeline)):
        if second:
            assert list(map(encode, second.step(given.tick, given.frames))) == list(
                map(encode, outputs)
            )
        elif second_s == 96:
            second = restored(snapshot(pipeline))

    assert second


def test_the_static_baseline_slows_every_platform_alike(tmp_path):
    (tmp_path / "linear.yaml").write_text(LINEAR)
    (tmp_path / "two.yaml").write_text(TWO_PLATFORMS)
    site = load_site(tmp_path / "two.yaml")
    static = Trial(site, load_scenario("steady"), Settings(), duration_s=60).under("static")

    (simulator := static.simulator()).run_second()

    small_w, near_w, large_w = simulator.plant.hosts.accepted_w
    curve = np.transpose(site.platform.speed_curve)
    speed = np.interp(small_w, *curve) / np.interp(700, *curve)
    assert small_w == near_w == static.fixed_cap_w < 650
    assert large_w == pytest.approx(1000 * speed, abs=1)
