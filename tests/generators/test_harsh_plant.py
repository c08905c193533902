"""What makes the simulated site hard to control does what a scenario says."""

import json
from itertools import pairwise

import numpy as np
import pytest
from typer.testing import CliRunner

from tests.generators.test_simulator import ROW, cap, simulator
from wattkeep.model.errors import InputError
from wattkeep_cli.main import app
from wattkeep_generators.breakers import Breakers

OTHERS_W = 12 * (17_000 + 12_400)
EXACT = {"actuation": [3, 3], "polling": [1, 1], "meter_error": 0, "speed_curve": 0}


def scenario(job=None, **plant):
    jobs = [{"name": "job", "share": 1, "communication": 0} | (job or {})]
    return json.dumps({"name": "flat", "duration": "1h", "plant": EXACT | plant, "jobs": jobs})


def under_a_cap(run):
    """The MSB's true power, its meter and the hosts' limit in each second, with a cap of 800 W."""
    rows = []
    for given in run:
        frame = given.frames[0]
        meter_w = frame.sensors.values[ROW.sensors.meter][0]
        rows.append((run.plant.electrics.power_w[0], meter_w, frame.gpus.applied_w[0]))
        run.obey(cap(given.tick, job=800))
    return np.transpose(rows)


def gpu_w(run):
    return np.array([run.plant.draw.mean_w[0] for _ in run])


def test_a_limit_that_is_reported_early_acts_no_sooner(tmp_path):
    run = simulator(tmp_path, scenario(limits_reported_early=True), duration_s=6)
    true_w, _, limit_w = under_a_cap(run)

    assert limit_w.tolist() == [1200] + [800] * 5
    assert (true_w - OTHERS_W) / 432 == pytest.approx([1200] * 4 + [800] * 2)


def test_a_meter_gives_a_late_mean_under_a_fresh_timestamp(tmp_path):
    run = simulator(tmp_path, scenario(meter_delay=2, meter_mean=4), duration_s=11)
    _, meter_w, _ = under_a_cap(run)

    expected_w = [1200] * 6 + [1100, 1000, 900, 800, 800]
    assert (meter_w - OTHERS_W) / 432 == pytest.approx(expected_w, abs=0.01)


def test_unlisted_load_and_overshoot_add_to_what_the_site_file_says(tmp_path):
    run = simulator(tmp_path, scenario(unlisted_load=0.08, overshoot=0.1), duration_s=6)

    assert under_a_cap(run)[0][-1] == pytest.approx(OTHERS_W + 62_500 + 432 * 880)


@pytest.mark.parametrize(("load", "trip_s"), [(1.05, 600), (1.15, 60)])
def test_both_breaker_models_trip_at_the_points_of_the_curve(load, trip_s):
    breakers, heats = Breakers(ROW), []
    for _ in range(700):
        breakers.carry(np.full(len(ROW.tree), load))
        heats.append((breakers.curve_heat[0], breakers.thermal_heat[0]))

    assert (np.array(heats) < 1).sum(axis=0) == pytest.approx([trip_s] * 2, rel=0.03)


def test_only_the_thermal_model_forgives_short_peaks_on_a_low_mean():
    breakers = Breakers(ROW)
    for second in range(1800):
        breakers.carry(np.full(len(ROW.tree), 1.05 if second % 7 < 5 else 0.7))

    assert breakers.curve_heat[0] > 0.9
    assert breakers.thermal_heat[0] == 0


def test_bursts_are_busy_for_their_share_of_the_time(tmp_path):
    job = {"demand": 0.8, "bursts": {"busy": 6, "quiet": 2}}
    drawn_w = gpu_w(simulator(tmp_path, scenario(job)))

    assert set(drawn_w.round()) == {384, 960}
    assert (drawn_w > 900).mean() == pytest.approx(0.75, abs=0.04)


def test_under_churn_a_job_gives_up_its_racks_and_comes_back(tmp_path):
    run = simulator(tmp_path, scenario({"churn": {"busy": 20, "quiet": 5}}), duration_s=300)
    names = [given.frames[0].placement.jobs[0].name for given in run]

    assert set(names) == {"job", "idle"}
    assert sum(a != b for a, b in pairwise(names)) > 10


def test_a_trace_beside_the_scenario_is_the_shape_of_its_demand_and_repeats(tmp_path):
    rows = [f"{1_700_000_000 + i},{watts}" for i, watts in enumerate([400, 200, 300, 400] * 3)]
    (tmp_path / "gpu.csv").write_text("\n".join(["time,power_w", *rows]))
    drawn_w = gpu_w(simulator(tmp_path, scenario({"trace": "gpu.csv"}), duration_s=40))

    assert set(drawn_w.round()) == {600, 900, 1200}
    assert set(drawn_w[1:][drawn_w[:-1].round() == 600].round()) == {900}


def test_a_trace_with_no_power_is_refused(tmp_path):
    (tmp_path / "gpu.csv").write_text("time,power_w\n1700000000,0\n1700000001,0\n")

    with pytest.raises(InputError, match=r"gpu\.csv"):
        simulator(tmp_path, scenario({"trace": "gpu.csv"}))


def test_compare_takes_a_trace_as_its_demand(tmp_path):
    rows = [f"{1_700_000_000 + i},{100 if i else 400}" for i in range(120)]
    (trace := tmp_path / "quiet.csv").write_text("\n".join(["time,power_w", *rows]))
    words = ["compare", "steady", "--site", "row", "--runs", "1", "--duration", "1m", "--json"]
    words += ["--policy", "none", "--out", str(tmp_path / "out")]

    plain, traced = (
        json.loads(CliRunner().invoke(app, words + more).stdout)["policies"]["none"]
        for more in ([], ["--trace", str(trace)])
    )

    assert plain["over_limit_s"] == 60
    assert traced["over_limit_s"] <= 1
