import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wattkeep.core.power.sharing.merit import MeritOrder
from wattkeep.core.power.slots import Slots, find_claims
from wattkeep.model.jobs import Job, Sharing
from wattkeep.schema.platforms import load_platform
from wattkeep.schema.settings.power import DimmerSettings

CATALINA = load_platform("catalina")


def caps_after(jobs, need_w, here=None):
    """The caps of jobs that run at 1200 W under one device, with `here` of their GPUs."""
    count = len(jobs)
    gpus = np.array(here or [job.gpus for job in jobs], float)
    every, device = np.arange(count), np.zeros(count, np.int64)
    slots = Slots(jobs, np.full(count, 200.0), np.full(count, 1200.0), every, device, gpus)
    merit = MeritOrder([CATALINA], DimmerSettings(soft_floor=2 / 3))
    merit.set_placement(slots)
    claims = find_claims(slots, every, device, np.ones(count))
    return 1200 - merit.cut(claims, np.full(count, 1200.0), np.array([float(need_w)])).cut_w


@pytest.mark.parametrize(
    ("need_w", "expected_w"),
    [
        (0, [1200, 1200, 1200]),
        (3_000, [900, 1200, 1200]),
        (6_000, [800, 1000, 1200]),
        (11_000, [500, 800, 1200]),
        (17_000, [200, 500, 1200]),
        (21_000, [200, 200, 1100]),
        (99_000, [200, 200, 200]),
    ],
)
def test_priorities_give_in_turn_and_the_highest_last(need_w, expected_w):
    jobs = [Job("low", 10, 1), Job("middle", 10, 2), Job("top", 10, 3)]

    assert caps_after(jobs, need_w) == pytest.approx(expected_w, abs=0.01)


def test_a_job_that_mostly_runs_elsewhere_is_cut_after_one_that_runs_here():
    caps_w = caps_after([Job("wide", 1000), Job("local", 10)], 4_000, here=[10, 10])

    assert caps_w == pytest.approx([1200, 800], abs=0.01)


def test_a_large_pretraining_job_is_spared_within_its_priority():
    caps_w = caps_after([Job("pretrain", 2000, pretraining=True), Job("other", 2000)], 1_000_000)

    assert caps_w == pytest.approx([1200, 700], abs=0.01)


@given(st.lists(st.integers(1, 50), min_size=1, max_size=5), st.floats(0, 0.75))
def test_within_a_priority_no_other_split_keeps_more_speed(sizes, share):
    need_w = share * 1000 * sum(sizes)
    caps_w = caps_after([Job(f"job{i}", gpus) for i, gpus in enumerate(sizes)], need_w)

    assert (1200 - caps_w) @ sizes == pytest.approx(need_w, abs=0.1)
    # The curve is concave to within 0.002, so an equal cut is the best to within that.
    best = CATALINA.speed(1200 - need_w / sum(sizes))
    assert np.average(CATALINA.speed(caps_w), weights=sizes) >= best - 0.002


def test_a_heavier_job_keeps_the_watts_that_are_worth_more_to_it():
    jobs = [Job("heavy", 10, sharing=Sharing(weight=3)), Job("light", 10)]

    # A watt costs the first 3 × 0.00028 down to 960 W, and then 3 × 0.00067. It costs the second
    # at most 0.0008 down to 800 W, and then 0.0011.
    assert caps_after(jobs, 4_800) == pytest.approx([1120, 800], abs=0.01)
    assert caps_after(jobs, 7_400) == pytest.approx([960, 700], abs=0.01)


def test_a_job_keeps_within_its_max_slowdown_while_its_equals_have_watts_to_give():
    jobs = [Job("bound", 10, sharing=Sharing(max_slowdown=0.06)), Job("other", 10)]

    assert caps_after(jobs, 9_000) == pytest.approx([960, 540], abs=0.01)
    assert caps_after(jobs, 14_000) == pytest.approx([800, 200], abs=0.01)


def test_max_slowdown_never_moves_a_cut_to_the_highest_priority():
    jobs = [Job("bound", 10, sharing=Sharing(max_slowdown=0)), Job("top", 10, 9)]

    assert caps_after(jobs, 9_000) == pytest.approx([300, 1200], abs=0.01)


def test_a_job_with_a_flatter_curve_of_its_own_gives_first():
    flat = Sharing(speed_curve=((0.5, 0.99), (1.0, 1.0)))

    assert caps_after([Job("flat", 10, sharing=flat), Job("other", 10)], 6_000) == pytest.approx(
        [600, 1200], abs=0.01
    )
