import dataclasses

import numpy as np
import pytest

from tests.support.sites import settings
from wattkeep.model.errors import InputError
from wattkeep.model.messages.commands import CapCommand
from wattkeep.model.messages.frames import Origin
from wattkeep.schema.documents import builtin_names
from wattkeep.schema.site.loading import load_site
from wattkeep.wire.codec import encode
from wattkeep_generators.scenario import load_scenario
from wattkeep_generators.simulator import Simulator

ROW = load_site("row")
FLAT = """\
name: flat
duration: 10m
plant: {actuation: [3s, 3s], polling: [2s, 2s], speed_curve: 0}
jobs:
  - {name: job, share: 1, communication: 0}
"""


def simulator(tmp_path, text=FLAT, site=ROW, **options):
    (tmp_path / "flat.yaml").write_text(text)
    scenario = load_scenario(tmp_path / "flat.yaml")
    return Simulator(site, scenario, settings("lease.fallback=false"), **options)


def cap(tick, **caps_w):
    cap_w = np.array(list(caps_w.values()), np.int32)
    return CapCommand(tick, Origin.SIMULATED, tick + 20, tuple(caps_w), cap_w, cap_w * 0, cap_w)


def frames_of(seed):
    run = Simulator(ROW, load_scenario("demo"), settings(), seed, duration_s=70)
    return [encode(frame) for given in run for frame in given.frames]


def test_a_seed_gives_the_same_telemetry_twice_and_another_seed_does_not():
    assert frames_of(1) == frames_of(1) != frames_of(2)


@pytest.mark.parametrize("name", builtin_names("scenarios"))
def test_every_built_in_scenario_runs_on_the_smallest_site(name):
    scenario = load_scenario(name)
    run = Simulator(ROW, scenario, settings())

    assert sum(1 for _ in run) == scenario.duration


def test_a_cap_lands_after_the_delay_and_costs_what_the_curve_says(tmp_path):
    run, power_w = simulator(tmp_path, duration_s=8), []
    for given in run:
        power_w.append(run.plant.electrics.power_w[0])
        run.obey(cap(given.tick, job=800))

    others_w = 12 * (17_000 + 12_400)
    assert power_w == pytest.approx([others_w + 432 * 1200] * 4 + [others_w + 432 * 800] * 4)
    assert run.score()["throughput"] == pytest.approx((1 + 0.82) / 2)


def test_one_capped_rack_slows_its_whole_job(tmp_path):
    run = simulator(tmp_path, duration_s=8, per_rack=True)
    for given in run:
        run.obey(cap(given.tick, **{"job@rack-1-1-1-1": 600}))

    assert run.plant.workload.speed[0] == pytest.approx(0.6)
    assert run.plant.draw.mean_w[1] == pytest.approx(780 + 0.6 * 420)


def test_a_breaker_trips_when_its_curve_says_and_its_load_goes_dark(tmp_path):
    run = simulator(tmp_path)
    while not run.score()["breaker_trips"]:
        run.run_second()
    run.run_second()

    overload = (12 * 29_400 + 432 * 1200) / 781_250 - 1
    assert run.elapsed_s == pytest.approx(600 * 0.1 ** ((overload - 0.05) / 0.1), abs=2)
    assert not run.plant.electrics.power_w.any()


def test_a_lost_feed_moves_load_to_the_other_and_brakes_the_racks(tmp_path):
    run = simulator(tmp_path, FLAT + "events: [{event: feed-loss, device: rpp-1-1-1}]")
    run.run_second()

    power_w, index = run.plant.electrics.power_w, ROW.tree.index
    assert power_w[index["rpp-1-1-1"]] == 0
    assert power_w[index["rpp-1-1-2"]] - ROW.tree.load_w[index["rpp-1-1-2"]] == pytest.approx(198e3)
    assert run.plant.braked.tolist() == [True] * 6 + [False] * 6


def test_psus_are_biased_mostly_high_and_meters_are_within_one_percent(tmp_path):
    site, psu_errors = load_site("hall"), []
    for seed in range(10):
        run = simulator(tmp_path, site=site, seed=seed)
        frames = next(iter(run)).frames[:2]
        values = np.concatenate([frame.sensors.values for frame in frames])
        true_w, layout = run.plant.electrics.power_w, site.sensors
        assert values[layout.meter] == pytest.approx(true_w[layout.metered], rel=0.0101)
        psu_w = values[layout.psu_power]
        psu_errors += (psu_w[psu_w > 0] / (60_200 / 12) - 1).tolist()

    assert -0.11 < min(psu_errors) < 0 < np.median(psu_errors) < max(psu_errors) < 0.132


def test_readings_age_between_polls_and_go_absent_when_sensors_are_out(tmp_path):
    run = simulator(tmp_path, FLAT + "events: [{event: sensors-out, meters: 1, at: 10s}]")
    msb = [given.frames[0].sensors.cut(0, 1) for given, _ in zip(run, range(20), strict=False)]

    assert {int(each.age_ms[0]) for each in msb[:10]} == {1000, 2000}
    assert (msb[12].covered_ms[0], msb[19].covered_ms[0]) == (1000, 0)


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ("  - {name: more, share: 0.5}", ":4: the jobs' shares add up to 1.5"),
        ("events: [{event: demand, job: jbo, demand: 1}]", ':6: job "jbo" is unknown'),
        ("site: hal", ':6: site "hal" is unknown; did you mean "hall"'),
        ("events: [{event: flood}]", ":6: events: .*flood"),
        ("events: [{event: feed-loss, at: 9, until: 3}]", ":6: .*`until` must come after"),
        ("events: [{event: feed-loss, device: rpp-9}]", ':6: device "rpp-9" is unknown'),
        ("settings: {dimmer: {triger: 1}}", ':6: key "settings.dimmer.triger" is unknown'),
    ],
)
def test_a_mistake_in_a_scenario_is_named_with_its_line(tmp_path, extra, message):
    with pytest.raises(InputError, match=f"flat.yaml{message}"):
        simulator(tmp_path, FLAT + extra)


def test_a_site_with_unknown_hardware_cannot_be_simulated(tmp_path):
    with pytest.raises(InputError, match="needs a platform"):
        simulator(tmp_path, site=dataclasses.replace(ROW, platform=None))
