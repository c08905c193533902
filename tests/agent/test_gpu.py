from dataclasses import replace

import pytest

from tests.support.agents import state
from wattkeep.agent.gpu import ControlledGpu
from wattkeep.agent.targets import Target


def cap(limit_w, floor_w=0):
    return Target(limit_w, floor_w, commanded=True)


def gpu_at(limit_w, **more):
    gpu = ControlledGpu()
    gpu.read(state(limit_w, **more), 0)
    return gpu


@pytest.mark.parametrize(
    ("target", "due_w"),
    [
        (cap(500), None),
        (cap(600), 600),
        (cap(900), 700),
        (cap(50), 200),
        (Target(600, 0, commanded=False), None),
        (Target(400, 0, commanded=False), 400),
    ],
)
def test_a_limit_keeps_in_range_and_rises_only_on_a_command(target, due_w):
    assert gpu_at(500).limit_due(target) == due_w


def test_a_cap_under_the_hardwares_range_is_reported():
    assert "no lower than 200 W" in gpu_at(200).problems(cap(150), True, 0)["write-failed"]


def test_a_limit_that_someone_raised_is_set_again_and_reported_for_a_while():
    gpu = gpu_at(500)
    gpu.read(state(700), 1)
    assert gpu.limit_due(cap(500)) == 500
    gpu.limit.written(500, 1)
    gpu.read(state(500), 1)

    assert "from 500 W to 700 W" in gpu.problems(cap(500), True, 10)["drift"]
    assert gpu.problems(cap(500), True, 20) == {}


def test_a_limit_that_someone_lowered_is_a_ceiling_until_they_lift_it():
    gpu = gpu_at(500)
    gpu.read(state(400), 1)
    assert (gpu.limit_due(cap(500)), gpu.limit_due(cap(300))) == (None, 300)
    assert "at 400 W" in gpu.problems(cap(500), True, 100)["drift"]

    gpu.read(state(450), 101)
    assert gpu.limit_due(cap(500)) == 500


def test_a_lower_enforced_limit_is_reported_and_not_fought():
    gpu = gpu_at(500, enforced_w=350)
    assert gpu.limit_due(cap(500)) is None
    assert "at 350 W" in gpu.problems(cap(500), True, 0)["drift"]


def test_a_write_that_timed_out_and_lands_later_is_not_taken_for_someone_elses():
    gpu = gpu_at(700)
    gpu.limit.written(400, 0, "no answer")
    gpu.read(state(700), 1)
    assert gpu.problems(cap(400), True, 1) == {"write-failed": "no answer"}

    gpu.read(state(400), 2)
    assert (gpu.limit_due(cap(600)), gpu.problems(cap(600), True, 2)) == (600, {})


def test_an_ignored_write_is_tried_ever_more_slowly_but_a_deeper_cut_goes_at_once():
    gpu, tried = gpu_at(700), []
    for now in (step / 2 for step in range(50)):
        if gpu.limit.ready(500, now):
            tried.append(now)
            gpu.limit.written(500, now)
            gpu.read(state(700), now)

    assert tried == [0, 0.5, 1.5, 3.5, 7.5, 15.5, 23.5]
    assert gpu.limit.ready(499, 24)
    assert "700 W is read back" in gpu.problems(cap(500), True, 24)["write-failed"]


def test_a_floor_is_set_where_it_is_offered_and_reported_where_not():
    assert gpu_at(400, floor_w=0).floor_due(cap(600, 450)) == 400
    assert gpu_at(400, floor_w=0).floor_due(Target(600, 300, commanded=False)) is None
    assert gpu_at(400).floor_due(cap(400, 300)) is None
    assert list(gpu_at(400).problems(cap(400, 300), True, 0)) == ["floor-unsupported"]


def test_a_gpu_that_shows_no_limit_counts_as_uncapped():
    gpu = ControlledGpu()
    gpu.read(replace(state(1), limit_w=None, enforced_w=None, max_w=None), 0)
    assert gpu.limit_due(Target(550, 0, commanded=False)) == 550
