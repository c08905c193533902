"""Sums that can be done by hand, and then the simulator's own search."""

from dataclasses import replace

import numpy as np
import pytest

from tests.support.outside import ROOT
from tests.support.trials import record_run
from wattkeep import Settings, load_site, open_run
from wattkeep.model.topology.devices import Device, Level
from wattkeep.model.topology.site import Site
from wattkeep.model.topology.tree import build_tree
from wattkeep.planning.headroom import Headroom, MeasuredMinutes
from wattkeep.planning.headroom_figures import headroom_figures
from wattkeep.planning.measurements import read_measured
from wattkeep_generators.experiments.policies import Trial
from wattkeep_generators.scenario import load_scenario

RACK = {
    "load_w": 1000,
    "gpus": 10,
    "min_cap_w": 200,
    "max_cap_w": 1200,
    "psus": 2,
    "psu_rating_w": 8000,
}
SITE = Site(
    "two",
    build_tree(
        [
            Device("tight", Level.MSB, rating_w=20_000, load_w=2000),
            Device("loose", Level.MSB, rating_w=30_000),
            *(Device(name, Level.RPP, ("loose",), rating_w=14_000) for name in "ab"),
            *(Device(name, Level.RACK, ("tight",), **RACK) for name in ("r1", "r2")),
            *(Device(name, Level.RACK, ("a", "b"), **RACK) for name in ("r3", "r4")),
        ]
    ),
)


def figures(p70_w, held=(1, 1, 1, 1), cap_w=700, **peaks_w):
    peak_w = np.array([[peaks_w.get(name, np.nan) for name in SITE.tree.names]] * len(p70_w))
    caps_w = np.full((len(p70_w), 4), cap_w, float)
    flags = np.array([held] * len(p70_w), bool)
    measured = MeasuredMinutes(SITE, np.array(p70_w, float), peak_w, caps_w, caps_w, flags)
    return headroom_figures(Headroom(measured, trigger=1.0))


def test_the_tightest_msb_sets_the_cap_and_strands_what_the_other_could_give():
    found = figures([[8000] * 4, [5000] * 4])
    # Its 20 GPUs share 20 kW less 4 kW of other load. All 40 could share 50 kW less 6 kW.
    assert (found["safe_cap_w"], found["balanced_cap_w"], found["limiting"]) == (
        800,
        1100,
        ["tight"],
    )
    assert found["stranded_w"] == pytest.approx(40 * 300)
    first = found["devices"][0]
    assert (first["device"], first["power_w"], first["headroom_w"]) == ("tight", 18_000, 2000)


def test_a_rack_that_runs_free_under_its_cap_leaves_its_share_to_the_other():
    found = figures([[8000, 6000, 8000, 8000]], held=(1, 0, 1, 1))
    assert (found["safe_cap_w"], found["full_draw_cap_w"]) == (1100, 800)


def test_a_rack_with_no_reading_is_no_headroom():
    assert figures([[8000, np.nan, 8000, 8000]], held=(1, 1, 1, 1))["safe_cap_w"] == 800


def test_a_peak_that_p70_misses_and_a_load_that_the_site_file_lacks_both_lower_the_cap():
    free = {"held": (0, 0, 0, 0), "cap_w": 1200}
    assert figures([[9000] * 4], **free)["safe_cap_w"] == 1200
    assert figures([[9000] * 4], **free, tight=21_000)["safe_cap_w"] == 800
    # Of the 2 kW that nothing explains, 4% of the reading is laid to the meter.
    assert figures([[8000] * 4], tight=20_000)["safe_cap_w"] == pytest.approx(740, abs=2)
    hopeless = figures([[8000] * 4], tight=40_000)
    assert (hopeless["safe_cap_w"], hopeless["limiting"][0]) == (None, "tight")


def test_losing_a_panel_overloads_its_neighbour_and_brakes_the_rack_that_draws_most():
    lost = figures([[8000, 8000, 9000, 7000]], cap_w=900)["feed_loss"]
    assert [(each["device"], each["outcome"], each["power_w"]) for each in lost] == [
        ("a", "trips", 15_000),
        ("b", "trips", 15_000),
        ("r3", "braked", 9000),
    ]
    assert (lost[0]["lost"], lost[0]["trip_s"] > 1020) == ("b", True)


@pytest.mark.parametrize(
    ("site", "scenario", "measured_w"),
    [
        ("hall", "steady", None),
        ("hall", "steady", 900),
        ("hall", "demo", None),
        ("hall", "mixed", 960),
        ("hall", "mixed", None),
    ],
)
def test_the_safe_cap_is_within_20_w_of_a_search_and_trips_nothing_on_other_seeds(
    tmp_path, site, scenario, measured_w
):
    plan = load_scenario(ROOT / "benchmarks/mixed.yaml" if scenario == "mixed" else scenario)
    trial = Trial(load_site(site), plan, Settings(), 0, 240)
    record_run(trial, measured_w, tmp_path)
    measured, _ = read_measured(open_run(tmp_path), None, None, None)
    safe_w = headroom_figures(Headroom(measured, 0.97))["safe_cap_w"]

    assert abs(safe_w - trial.static_cap_w()) <= 20
    for seed in range(1, 6):
        fixed = replace(trial, seed=seed, duration_s=900).fixed_at(safe_w).simulator()
        while fixed.elapsed_s < fixed.duration_s:
            fixed.run_second()
        assert fixed.score()["breaker_trips"] == 0
