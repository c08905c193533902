"""A job's pace and its floor, on a clock that the test turns."""

import pytest

from wattkeep.model.job_socket import FloorOrder
from wattkeep.training.floor import Floor
from wattkeep.training.progress import Progress


def paces(steps_at, until, saved_at=()):
    """By each half second."""
    progress, found = Progress(), {}
    for hundredth in range(100 * until):
        if hundredth in steps_at:
            progress.step(hundredth / 100)
        if hundredth in saved_at:
            progress.saved(hundredth)
        if hundredth % 50 == 0:
            found[hundredth / 100] = progress.pace(hundredth / 100)[0]
    return found


def test_a_host_that_runs_ahead_in_bursts_gives_the_mean_step():
    bursts = {start + i for start in range(10, 6000, 200) for i in range(10)}

    assert paces(bursts, 60)[59] == pytest.approx(0.2)


@pytest.mark.parametrize("saved_at", [(), (2300,), (5900,)])
def test_a_pause_or_a_checkpoint_is_no_step(saved_at):
    found = paces({*range(0, 2001, 100), *range(6000, 9000, 100)}, 90, saved_at)

    assert {*found.values()} == {None, 1}
    assert (found[19], found[40], found[70]) == (1, None, 1)


def test_a_floor_that_lapses_falls_to_zero_and_not_to_the_scripts():
    floor = Floor()
    floor.fixed_w = 450
    floor.obey(FloorOrder(), 0)
    assert floor.at(50) == 450

    floor.obey(FloorOrder(300, lease_s=20, lapse_s=10), 100)

    assert [floor.at(now) for now in (101, 120, 125, 130, 999)] == [300, 300, 150, 0, 0]


def test_a_pause_after_the_first_step_is_no_step():
    assert {*paces({0, *range(30000, 32000, 100)}, 320).values()} == {None, 1}
