"""More racks: sums that can be done by hand, and then the simulator."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks import headroom as simulated
from tests.support.halls import site_of
from wattkeep import Settings
from wattkeep.model.errors import InputError
from wattkeep.planning.breaker_safety import FindingSeverity, judge_site
from wattkeep.planning.growth.figures import growth_figures
from wattkeep.planning.headroom import Headroom, MeasuredMinutes


def hall(*devices, redundancy="shed"):
    lines = "".join(f"  - {{{each}}}\n" for each in devices)
    return site_of(
        f"version: 2\nname: x\nplatform: h100\nredundancy: {redundancy}\ndevices:\n{lines}"
    )


def rack(name, where, more="gpus: 10"):
    """At most 8 kW."""
    return f"name: {name}, level: rack, {where}, load: 1kW, psus: 0, {more}"


def grown(site, *minutes_w, held_at_w=None, max_loss=0.01, platform=None):
    rack_w = np.array(minutes_w, float)
    caps_w = np.full(rack_w.shape, held_at_w or np.nan)
    peaks_w = np.full((len(rack_w), len(site.limits)), np.nan)
    measured = MeasuredMinutes(site, rack_w, peaks_w, caps_w, caps_w, np.isfinite(caps_w))
    return growth_figures(Headroom(measured, 1.0), Settings(), max_loss, platform)


ONE_BOARD = hall(
    "name: m, level: msb, rating: 100kW", rack("a", "parent: m"), rack("b", "parent: m")
)


def test_new_racks_draw_the_mean_of_the_worst_minute():
    found = grown(ONE_BOARD, [2000, 2000], [4000, 6000])

    # 90 kW are left, for racks of 5 kW. At full draw, 84 kW for racks of 8 kW.
    assert (found["more_racks"], found["more_gpus"], found["is_bound"]) == (18, 180, False)
    assert found["at_full_draw"]["more_racks"] == 10
    assert found["limited_by"] == [{"device": "m", "reason": "power"}]


def test_a_capped_stretch_is_a_bound_with_both_ends():
    found = grown(ONE_BOARD, [5000, 5000], held_at_w=400)

    assert (found["more_racks"], found["more_racks_at_most"], found["is_bound"]) == (10, 18, True)


def test_a_rack_with_no_reading_counts_at_its_worst():
    assert grown(ONE_BOARD, [np.nan, 4000])["more_racks"] == 88_000 // 6000


def test_dimmer_fits_more_for_more_loss_and_stops_where_check_would_refuse():
    fits = [grown(ONE_BOARD, [8000] * 2, max_loss=x)["with_dimmer"] for x in (0, 0.05, 0.9)]

    assert 10 == fits[0]["more_racks"] < fits[1]["more_racks"] < fits[2]["more_racks"]
    assert 0 < fits[1]["work_lost"] <= 0.05
    assert fits[2]["limited_by"][0]["reason"] == "fallback"
    for more, is_refused in ((0, False), (1, True)):
        site = simulated.grown(ONE_BOARD, ["a"] * (fits[2]["more_racks"] + more))
        errors = [x for x in judge_site(site, Settings()) if x.severity is FindingSeverity.ERROR]
        assert bool(errors) == is_refused


def two_feeds(redundancy):
    boards = [f"name: {x}, level: ups, rating: 60kW" for x in "AB"]
    pdus = [f"name: r{x}, level: pdu, parent: {x}, rating: 9kW" for x in "AB"]
    return hall(*boards, *pdus, rack("r", "feeds: [rA, rB]"), redundancy=redundancy)


def test_a_rack_brings_its_own_pdus_and_only_dimmer_may_use_the_reserve():
    shed, reserve = (grown(two_feeds(each), [8000]) for each in ("shed", "reserve"))

    assert shed["more_racks"] == reserve["more_racks"] == 60 // 8 - 1
    assert shed["places"][0]["feeds"] == ("A", "B")
    assert "without" in shed["limited_by"][0]["device"]
    assert shed["with_dimmer"]["more_racks"] > 10 > reserve["with_dimmer"]["more_racks"]


def test_each_platform_is_tried_beside_its_like():
    site = hall(
        "name: m, level: msb, rating: 100kW",
        rack("a", "parent: m"),
        rack("b", "parent: m", "gpus: 20, platform: mi300x"),
    )
    found = grown(site, [6000, 14_000], platform="mi300x")

    assert [(x["platform"], x["more_gpus"]) for x in found["options"]] == [
        ("mi300x", 100),
        ("h100", 130),
    ]
    assert grown(site, [6000, 14_000])["platform"] == "h100"
    with pytest.raises(InputError, match="mi300x"):
        grown(site, [6000, 14_000], platform="mi300")


def test_a_move_takes_a_rack_from_the_tight_board_to_the_loose_one():
    boards = (f"name: {x}, level: msb, rating: 30kW" for x in ("tight", "loose"))
    site = hall(*boards, *(rack(x, "parent: tight") for x in "abc"), rack("d", "parent: loose"))

    (move,) = grown(site, [8000, 7000, 8000, 7000])["moves"]

    assert (move["beside"], move["relieves"], move["freed_w"]) == ("d", "tight", 8000)
    assert (move["load_before"], move["load_after"]) == pytest.approx((23 / 30, 15 / 30))


def test_much_room_takes_few_steps_and_no_rating_gives_no_figure():
    huge, unrated = (
        hall(f"name: m, level: msb, rating: {x}", rack("a", "parent: m"))
        for x in ("800GW", "unknown")
    )

    assert grown(huge, [8000])["more_racks"] == 10**8 - 1
    assert grown(unrated, [8000])["more_racks"] is None


@pytest.mark.parametrize("max_loss", [None, 0.01])
@pytest.mark.parametrize("load", ["steady at 80%", "demo"])
def test_the_racks_allowed_are_safe_on_other_seeds_and_near_a_search(tmp_path, load, max_loss):
    trial = simulated.trial_of(simulated.half_empty("hall"), load, 240)
    plan = simulated.planned(trial, tmp_path, max_loss or 0)
    fit = plan["with_dimmer"] if max_loss else plan

    standing = len(trial.site.tree.racks)
    found = standing + simulated.searched(trial, max_loss)
    assert standing + fit["more_racks"] == pytest.approx(found, rel=0.05)
    for seed in (1, 2):
        score = simulated.score(
            replace(simulated.as_planned(trial, fit), seed=seed), bool(max_loss)
        )
        assert score["breaker_trips"] == 0
        assert score["throughput"] >= 1 - (max_loss or 1e-9)


@pytest.mark.parametrize("idle_w", [0, 1500])
def test_racks_that_were_never_at_work_are_added_at_their_full_draw(idle_w):
    assert grown(ONE_BOARD, [idle_w, idle_w])["more_racks"] == (100_000 - 2 * idle_w) // 8000
