"""The filler's controller, against a model of a GPU."""

from statistics import mean

import pytest

from tests.training.gpu_model import GpuModel
from wattkeep.training.filler import HEARTBEAT_LIMIT_S, MAX_RAMP_S, SLICE_S, Filler

FLOOR_W = 467


def filler_of(gpu, floor_w=FLOOR_W, ramp_w_per_s=100, max_fill_s=600):
    filler = Filler(gpu, ramp_w_per_s, max_fill_s, free_share=0.25)
    filler.floor_w = floor_w
    return filler


def queue_step(gpu, filler, work_s, wait_s):
    gpu.queue("work", work_s)
    filler.begin_wait()
    gpu.queue("wait", wait_s)
    filler.end_wait()


def train(gpu, filler, wait_s, duration_s):
    while gpu.now < duration_s:
        queue_step(gpu, filler, 2.07 * wait_s, wait_s)
        gpu.run(filler)


@pytest.mark.parametrize("wait_s", [0.05, 0.25, 5])
@pytest.mark.parametrize(("idle_w", "full_fill_w"), [(70, 620), (115, 700), (200, 1100)])
def test_the_floor_is_held_on_a_gpu_that_is_not_as_guessed(wait_s, idle_w, full_fill_w):
    gpu = GpuModel(idle_w, full_fill_w)
    train(gpu, filler_of(gpu), wait_s, 30)

    waiting_w = gpu.waiting_w(start=16)
    assert [min(waiting_w), max(waiting_w)] == pytest.approx([FLOOR_W, FLOOR_W], rel=0.03)


def test_only_waits_are_filled_however_far_ahead_the_host_runs():
    gpu = GpuModel()
    filler = filler_of(gpu)
    for _ in range(10):
        queue_step(gpu, filler, 0.3, 0.15)
    gpu.run(filler)

    assert {(works, sms > 0) for _, works, sms, _ in gpu.history} == {(True, False), (False, True)}


def test_the_power_of_the_jobs_own_work_is_not_taken_for_the_fills():
    gpu = GpuModel()
    filler = filler_of(gpu)
    train(gpu, filler, 0.015, 10)

    assert filler.held_w is None
    assert len({sms for _, works, sms, _ in gpu.history if not works}) <= 2


def test_a_floor_out_of_reach_leaves_sms_free_and_winds_nothing_up():
    gpu = GpuModel(full_fill_w=450)
    filler = filler_of(gpu, 600)
    filler.begin_wait()
    gpu.run(filler, 10)
    assert max(sms for _, _, sms, _ in gpu.history) == 99

    filler.floor_w = 300
    gpu.run(filler, 1.5)
    assert mean(gpu.waiting_w(start=11)) == pytest.approx(300, rel=0.03)


def test_a_cap_that_falls_under_the_floor_wins_at_once():
    gpu = GpuModel()
    filler = filler_of(gpu)
    filler.begin_wait()
    gpu.run(filler, 2)
    gpu.limit = 350
    gpu.run(filler, 2)

    assert min(gpu.waiting_w(start=2.005)) > 310
    assert max(gpu.waiting_w(start=2.005)) <= 350


@pytest.mark.parametrize(
    ("is_marked", "limit_s"), [(False, 2 * SLICE_S), (True, HEARTBEAT_LIMIT_S)]
)
def test_a_fill_ends_by_itself_when_its_host_hangs(is_marked, limit_s):
    gpu = GpuModel()
    filler = filler_of(gpu)
    filler.begin_wait()
    gpu.queue("wait", 5)
    if is_marked:
        filler.end_wait()
    gpu.run(filler, 1)
    gpu.run(None, 1)

    assert min(gpu.waiting_w(0.9, 1)) > 400
    assert set(gpu.waiting_w(start=1.001 + limit_s)) == {gpu.idle_w}


def test_a_host_that_seldom_gets_a_turn_soon_leaves_no_gaps():
    gpu = GpuModel()
    filler = filler_of(gpu)
    filler.begin_wait()
    gpu.run(filler, 3, poll_s=0.08)

    assert min(gpu.waiting_w(start=0.5)) > gpu.idle_w


def test_a_wait_past_its_time_limit_ramps_down_and_the_next_is_filled_again():
    gpu = GpuModel()
    filler = filler_of(gpu, max_fill_s=2)
    queue_step(gpu, filler, 1, 10)
    gpu.run(filler)
    queue_step(gpu, filler, 1, 1)
    gpu.run(filler)

    at_w = [mean(gpu.waiting_w(t, t + 0.05)) for t in (2.9, 4, 5, 7, 10, 12.8)]
    assert at_w == pytest.approx([467, 367, 267, 115, 115, 467], abs=25)


def test_the_ramp_at_the_end_starts_when_the_gpu_has_finished_its_work():
    gpu = GpuModel()
    filler = filler_of(gpu)
    train(gpu, filler, 1, 3)
    gpu.queue("work", 2)
    end = gpu.now + 2
    filler.ramp_down(gpu.now)
    gpu.run(filler, 7)

    at_w = [mean(gpu.waiting_w(end + t, end + t + 0.05)) for t in (0, 1, 2, 3, 4.5)]
    assert at_w == pytest.approx([467, 367, 267, 167, 115], abs=25)
    assert not filler.has_work


def test_no_ramp_keeps_a_job_from_ending_for_long():
    gpu = GpuModel()
    filler = filler_of(gpu, ramp_w_per_s=0.001)
    filler.ramp_down(0)
    gpu.run(filler, MAX_RAMP_S)

    assert not filler.has_work


def test_with_no_floor_nothing_is_sent_to_the_gpu():
    gpu = GpuModel()
    filler = filler_of(gpu, 0)
    train(gpu, filler, 0.1, 1)

    assert gpu.position().begun_wait == 0
