"""Admission and shedding in a closed loop with the simulator."""

from dataclasses import replace

import numpy as np
import pytest
from msgspec.structs import replace as changed

from tests.support.shedding import ORDER_S, Watched, curtailed, met_after_s, watch
from tests.support.snapshots import restored, snapshot
from wattkeep import JobCommand, Pipeline, Settings
from wattkeep.model.errors import InputError
from wattkeep.model.messages.commands import OPEN
from wattkeep.model.messages.results import JobShed
from wattkeep.services.live.own_host import site_in
from wattkeep.wire.codec import decode, encode
from wattkeep_generators.experiments.policies import Trial
from wattkeep_generators.scenario import load_scenario
from wattkeep_generators.scheduler import Scheduler

# Each rack has 32 GPUs, and draws 24.4 kW at full power, 18 kW at 500 W a GPU and 4.56 kW idle.
SITE = """
version: 2
name: pair
platform: h100
devices:
  - {name: main, level: msb, rating: 500kW}
  - {name: a, level: rpp, parent: main, rating: RATING}
  - {name: b, level: rpp, parent: main, rating: RATING}
  - &rack {name: r1, level: rack, feeds: [a, b], load: 2kW, psus: 0}
  - {<<: *rack, name: r2}
  - {<<: *rack, name: r3}
  - {<<: *rack, name: r4}
"""
FEED_LOSS = """
name: short
duration: 7m
plant: {job_mix: 0, PLANT}
jobs:
  - {name: top, share: 0.25, priority: 9, min_cap: 500W, swing: 0}
  - {name: wide, share: 0.5, shed: suspend, min_cap: 500W, swing: 0}
  - {name: narrow, share: 0.25, shed: suspend, min_cap: 500W, swing: 0}
events:
  - {event: feed-loss, device: a, at: 1m, until: 5m}
"""


def pair(folder, scenario, rating, *overrides, plant="", site=SITE):
    (folder / "scenario.yaml").write_text(scenario.replace("PLANT", plant))
    site = site_in({"site.yaml": site.replace("RATING", rating)})
    settings = Settings().with_overrides(["scheduling.enabled=true", *overrides])
    return Trial(site, load_scenario(folder / "scenario.yaml"), settings)


def short_panel(folder, *overrides, **more):
    """With one feed, the floors come to 72 kW. One rack's stop frees 13.4 kW, and suffices."""
    return pair(folder, FEED_LOSS, "70kW", *overrides, **more)


def test_a_deep_curtailment_is_met_in_30_s_and_its_jobs_come_back_in_stages():
    trial, ordered_w = curtailed(1, 0.4, 90, after_s=240)

    run = watch(trial)

    warned, stopped, released = map(run.sheds, ("warned", "stopped", "released"))
    assert met_after_s(run, ordered_w, 90) <= 30
    assert warned.keys() == stopped.keys() == released.keys() and "serve" not in warned
    assert all(stopped[job] - warned[job] >= 10 for job in warned)
    assert min(released.values()) > ORDER_S + 90 and len(set(released.values())) >= 3
    assert run.running[-1] == run.running[0]
    assert not run.rules() & {"shed-ignored"}


def test_caps_alone_cannot_meet_it_and_say_so():
    trial, ordered_w = curtailed(1, 0.4, 60, "scheduling.enabled=false")

    run = watch(trial)

    assert min(run.power_w) > 1.05 * ordered_w
    assert "curtailment-infeasible" in run.rules()
    assert not any(isinstance(each, JobCommand) for each in run.outputs)


@pytest.mark.parametrize("plant", [{}, {"meter_mean": 60}])
def test_no_job_is_shed_for_what_caps_can_reach_however_late_the_meters(plant):
    run = watch(curtailed(2, 0.25, 120, plant=plant)[0])

    assert run.sheds("warned") == {}


def test_an_order_that_is_known_early_gives_the_whole_notice_and_is_met_at_its_start():
    trial, ordered_w = curtailed(1, 0.4, 30, ramp_per_min=0.1, notice=300)

    run = watch(trial)

    warned, stopped = run.sheds("warned"), run.sheds("stopped")
    assert met_after_s(run, ordered_w, 30, ORDER_S + 300) == 0
    assert warned and all(stopped[job] - warned[job] >= 120 for job in warned)
    assert len(set(stopped.values())) > 1
    assert "curtailment-infeasible" not in run.rules()


def test_no_more_gpus_are_stopped_than_the_bound_allows():
    run = watch(curtailed(1, 0.4, 60, "scheduling.max_shed=0.2")[0])

    stopped = {x.job: x.gpus for x in run.outputs if isinstance(x, JobShed)}
    assert 0 < sum(stopped.values()) <= 0.2 * 2208
    assert "curtailment-infeasible" in run.rules()


@pytest.mark.parametrize("plant", ["", "meter_delay: 10", "meter_mean: 30"])
def test_a_lost_feed_stops_only_the_smallest_job_that_suffices_until_it_is_back(tmp_path, plant):
    run = watch(short_panel(tmp_path, plant=plant))

    assert run.sheds("stopped").keys() == run.sheds("released").keys() == {"narrow"}
    assert run.sheds("released")["narrow"] > 300
    assert run.running[-1] == {"top", "wide", "narrow"}
    assert run.simulator.score()["breaker_trips"] == 0


def test_a_job_that_does_not_stop_is_passed_over_for_another(tmp_path, monkeypatch):
    obey = Scheduler.obey

    def spare_narrow(scheduler, command):
        shed = tuple(each for each in command.shed if each.job != "narrow")
        obey(scheduler, changed(command, shed=shed))

    monkeypatch.setattr(Scheduler, "obey", spare_narrow)

    run = watch(short_panel(tmp_path, "scheduling.max_shed=0.75"))

    assert run.sheds("ignored")["narrow"] == run.sheds("warned")["narrow"] + 10 + 45 + 1
    assert run.sheds("stopped").keys() == {"wide"}
    assert "shed-ignored" in run.rules()


def test_a_warning_is_withdrawn_if_the_need_ends_first(tmp_path):
    trial = pair(tmp_path, FEED_LOSS.replace("5m", "100s"), "70kW", "scheduling.urgent_notice_s=60")

    run = watch(replace(trial, duration_s=200))

    assert run.sheds("withdrawn").keys() == {"narrow"}
    assert all(len(jobs) == 3 for jobs in run.running)


def test_worst_cases_stop_no_job(tmp_path):
    blind = "{event: sensors-out, meters: 1, psus: 1, hosts: 0.7, at: 50s}\n  - {event: feed-loss"
    trial = pair(tmp_path, FEED_LOSS.replace("{event: feed-loss", blind), "70kW")

    assert watch(replace(trial, duration_s=150)).sheds("warned") == {}


def test_jobs_come_back_by_themselves_when_the_controller_is_gone(tmp_path):
    scenario = FEED_LOSS + "  - {event: controller-loss, at: 2m}\n"

    run = watch(replace(pair(tmp_path, scenario, "70kW", "scheduling.hold_s=30"), duration_s=160))

    assert "narrow" not in run.running[140] and "narrow" in run.running[151]


def with_events(scenario, *events):
    return scenario.partition("events:")[0] + "events:\n" + "".join(f"  - {x}\n" for x in events)


def curtail(to, at, until, ramp=10, notice="0s"):
    """`to` is a share of main's 500 kW."""
    terms = f"to: {to}, ramp_per_min: {ramp}, notice: {notice}, at: {at}, until: {until}"
    return f"{{event: curtail, {terms}}}"


LOSE_A = "{{event: feed-loss, device: a, at: {}, until: {}}}".format
FOUR_JOBS = FEED_LOSS.replace(
    "{name: wide, share: 0.5,",
    "{name: b, share: 0.25, shed: suspend, min_cap: 500W, swing: 0}\n  - {name: c, share: 0.25,",
)


def test_an_overload_brings_forward_the_stops_planned_for_a_later_order(tmp_path):
    order = curtail(0.08, "900s", "30m", ramp=0.01, notice="900s")
    scenario = with_events(FOUR_JOBS, LOSE_A("390s", "15m"), order)

    run = watch(
        replace(pair(tmp_path, scenario, "52kW", "scheduling.max_shed=0.8"), duration_s=600)
    )

    assert sum(390 < second < 430 for second in run.sheds("stopped").values()) == 2
    assert run.simulator.score()["breaker_trips"] == 0


def test_jobs_that_are_slow_to_stop_do_not_pass_the_bound(tmp_path, monkeypatch):
    monkeypatch.setattr("wattkeep_generators.scheduler._STOP_S", 60)

    run = watch(pair(tmp_path, FOUR_JOBS, "70kW", "scheduling.max_shed=0.25"))

    assert len(run.sheds("warned")) == 1
    assert run.sheds("warned").keys() == run.sheds("stopped").keys() == run.sheds("ignored").keys()


def test_the_ramp_of_an_order_with_no_notice_also_paces_its_stops(tmp_path):
    """From 97.6 kW at 5 kW a minute, the line meets the floors' 72 kW after 307 s."""
    scenario = with_events(FEED_LOSS, curtail(0.07, "1m", "20m", ramp=0.01))

    run = watch(pair(tmp_path, scenario, "200kW", "scheduling.max_shed=0.8"))

    assert min(run.sheds("stopped").values()) == pytest.approx(60 + 307 - 15, abs=20)


def test_a_job_shed_for_a_device_does_not_come_back_into_a_curtailment(tmp_path):
    scenario = with_events(FEED_LOSS, LOSE_A("1m", "4m"), curtail(0.13, "2m", "10m"))

    run = watch(pair(tmp_path, scenario, "70kW"))

    assert run.sheds("stopped").keys() == {"narrow"} and run.sheds("released") == {}


def test_silent_hosts_shed_nothing_for_a_curtailment_that_the_meters_show_is_met(tmp_path):
    jobs = """name: light
duration: 6m
plant: {job_mix: 0}
jobs:
  - {name: low, share: 0.5, shed: requeue, min_cap: 500W, swing: 0}
  - {name: light, share: 0.5, min_cap: 500W, demand: 0.25, swing: 0}
"""
    scenario = with_events(
        jobs, curtail(0.125, "2m", "6m"), "{event: sensors-out, hosts: 1, at: 4m}"
    )
    site = SITE.replace("psus: 0", "psus: 0, meter: false")

    assert watch(pair(tmp_path, scenario, "200kW", site=site)).sheds("warned") == {}


QUEUE = """
name: queue
duration: 6m
plant: {job_mix: 0}
jobs:
  - {name: first, share: 0.75, until: 3m, swing: 0}
  - {name: next, share: 0.25, at: 1m, swing: 0}
"""


@pytest.mark.parametrize(("lowest_cap", "waits"), [(1, True), (0.9, False), (0, False)])
def test_a_job_waits_while_those_under_its_panels_are_capped_too_far(tmp_path, lowest_cap, waits):
    """The first job alone would draw 38.9 kW on each panel, so it is capped by about 3%."""
    run = watch(pair(tmp_path, QUEUE, "39kW", f"scheduling.lowest_cap={lowest_cap}"))

    began_s = next(second for second, jobs in enumerate(run.running) if "next" in jobs)
    assert 180 < began_s < 330 if waits else began_s == 60


def stepped(trial, between):
    """`between` is given the pipeline before each tick, and gives the one to go on with."""
    simulator, pipeline, watched = (
        trial.simulator(),
        Pipeline(trial.site, trial.settings),
        Watched(),
    )
    for given in simulator:
        pipeline = between(pipeline, simulator.elapsed_s, given.tick)
        outputs = pipeline.step(given.tick, given.frames, given.orders)
        for command in (each for each in outputs if hasattr(each, "expires")):
            simulator.obey(decode(encode(command)))
        watched(simulator, outputs)
    return watched


def test_takeovers_change_no_decision(tmp_path):
    trial = short_panel(tmp_path)

    def take_over(pipeline, elapsed_s, _):
        return restored(snapshot(pipeline)) if elapsed_s % 13 == 0 else pipeline

    runs = stepped(trial, take_over), watch(trial)

    assert [*map(encode, runs[0].outputs)] == [*map(encode, runs[1].outputs)]


def test_turning_it_off_by_a_reload_undoes_everything_at_once(tmp_path):
    trial = replace(short_panel(tmp_path), duration_s=160)

    def reload(pipeline, elapsed_s, tick):
        if elapsed_s == 150:
            pipeline.reload(tick, trial.site, Settings())
        return pipeline

    run = stepped(trial, reload)

    last = [each for each in run.outputs if isinstance(each, JobCommand)][-1]
    assert (last.shed, set(last.closed_by)) == ((), {OPEN})
    assert "narrow" not in run.running[148] and "narrow" in run.running[151]
    assert run.sheds("released") == {"narrow": 149}


def test_a_command_that_names_no_limit_is_refused(tmp_path):
    run = watch(replace(short_panel(tmp_path), duration_s=1))
    (command,) = (each for each in run.outputs if isinstance(each, JobCommand))

    with pytest.raises(InputError, match="closed_by"):
        decode(encode(changed(command, closed_by=np.array([99], np.int32))))
