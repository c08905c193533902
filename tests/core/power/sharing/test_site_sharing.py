"""Sharing in a closed loop, on a bench with no noise."""

from dataclasses import replace

import numpy as np
import pytest

from tests.support.sites import Bench, small_site
from wattkeep.model.jobs import Sharing
from wattkeep.model.messages.results import Alert, CapChange
from wattkeep.model.topology.devices import Device, Level
from wattkeep.model.topology.tree import build_tree
from wattkeep.schema.platforms import load_platform

CATALINA = load_platform("catalina")
FOUR = range(4)
JOBS = {"wide": (0, [f"w{i}" for i in FOUR])} | {f"own{i}": (0, [f"r{i}"]) for i in FOUR}


def four_boards(ratings_w, as_panels):
    site = small_site({f"b{i}": (ratings_w[i], [f"w{i}", f"r{i}"]) for i in FOUR}, JOBS)
    if not as_panels:
        return site
    devices = [
        each if each.level.is_rack else replace(each, level=Level.RPP, feeds=("top",))
        for each in site.tree.devices
    ]
    return replace(site, tree=build_tree([Device("top", Level.MSB, rating_w=1e7), *devices]))


@pytest.mark.parametrize("as_panels", [True, False])
def test_a_job_under_four_full_boards_is_cut_like_the_jobs_beside_it(as_panels):
    caps = Bench(four_boards([193_000] * 4, as_panels)).run(300).caps

    # One cap for all would be 97% of 193 kW over 200 GPUs.
    work = np.average(CATALINA.speed([*caps.values()]), weights=[4, 1, 1, 1, 1])
    assert work >= 0.997 * CATALINA.speed(936)


@pytest.mark.parametrize("as_panels", [True, False])
def test_under_one_full_board_of_four_the_job_that_is_only_there_gives(as_panels):
    caps = Bench(four_boards([225_000, *[300_000] * 3], as_panels)).run(200).caps

    assert caps == dict.fromkeys(JOBS, 1200) | {"own0": pytest.approx(980, abs=3)}


def test_a_high_priority_that_was_cut_elsewhere_gets_its_watts_back_from_a_lower_one():
    domains = {"first": (200_000, ["r1", "r2"]), "second": (215_000, ["r3", "r4"])}
    jobs = {"wide": (5, ["r1", "r3"]), "top": (9, ["r2"]), "low": (0, ["r4"])}
    bench = Bench(small_site(domains, jobs))
    assert bench.run(300).caps == {"wide": pytest.approx(738, abs=3), "top": 1200, "low": 1200}

    bench.want_w["top"] = 300

    assert bench.run(500).caps == {"wide": 1200, "top": 1200, "low": pytest.approx(883, abs=4)}
    assert bench.results(CapChange, job="low", cause="sharing", device="second")
    assert max(bench.power_w["second"][20:]) < 215_000


@pytest.mark.parametrize(("rating_w", "told"), [(170_000, False), (110_000, True)])
def test_protection_overrides_max_slowdown_and_says_so(rating_w, told):
    jobs = {"bound": (0, ["r1"], False, 0, Sharing(max_slowdown=0.06)), "other": (0, ["r2"])}
    bench = Bench(small_site({"msb": (rating_w, ["r1", "r2"])}, jobs)).run(60)

    alerts = bench.results(Alert, rule="slowdown-exceeded")
    assert bench.power_w["msb"][-1] <= 0.97 * rating_w
    assert (bench.caps["bound"] < 960) == told
    assert [each.subject for each in alerts] == ["bound"] * told
    assert all(each.summary.endswith("of 6%, to protect msb.") for each in alerts)


def test_max_slowdown_counts_from_the_limit_at_which_gpus_run():
    jobs = {"bound": (0, ["r1"], False, 0, Sharing(max_slowdown=0.06)), "other": (0, ["r2"])}
    site = small_site({"msb": (150_000, ["r1", "r2"])}, jobs)

    bench = Bench(site, "dimmer.gpu_limit_w=1000").run(60)

    # 94% of the speed at 1000 W is 0.893, which 891.25 W give.
    assert bench.caps["bound"] == pytest.approx(892, abs=1)
    assert not bench.results(Alert, rule="slowdown-exceeded")
