"""Runs the workload with each length of wait, first plain and then filled."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from wattkeep.model.errors import RunError
from wattkeep.model.smooth_trial import SmoothTrial, TrainingStretch
from wattkeep.training.job import attach
from wattkeep.training.smooth_test.gpu import Gpu
from wattkeep.training.smooth_test.power_log import read_power_log, recording_power
from wattkeep.training.smooth_test.workload import Workload, one_rank_group

_WORK_PER_WAIT = 2
_LEAST_STEPS = 3
_WARM_UP_S = 5.0


@dataclass(frozen=True)
class _Schedule:
    wait_s: float
    batches: int
    """In each step."""
    warm_up_steps: int
    steps: int


def run_trials(
    gpu: Gpu,
    floor_w: float,
    waits_s: Sequence[float],
    duration_s: float,
    folder: Path,
    announce: Callable[[str], None],
) -> list[SmoothTrial]:
    """Each stretch lasts about `duration_s`, and leaves its log in `folder`. Raises RunError."""
    trials = []
    with one_rank_group():
        workload = Workload()
        batch_s = workload.batch_s()
        for wait_s in waits_s:
            announce(f"Training with waits of {wait_s:g} s, plain and then filled")
            schedule, name = _schedule(wait_s, batch_s, duration_s), f"{wait_s * 1000:.0f}ms.csv"
            plain = _train(workload, schedule, gpu, folder / f"plain-{name}")
            with attach(workload.model, floor_w=floor_w, ramp_w_per_s=floor_w, socket=None) as job:
                filled = _train(workload, schedule, gpu, folder / f"filled-{name}")
            if fault := job.status().fault:
                raise RunError(f"this GPU cannot be filled: {fault}")
            trials.append(SmoothTrial(wait_s, floor_w, plain, filled))
    return trials


def _schedule(wait_s: float, batch_s: float, duration_s: float) -> _Schedule:
    batches = max(round(_WORK_PER_WAIT * wait_s / batch_s), 1)
    step_s = batches * batch_s + wait_s
    steps = max(math.ceil(duration_s / step_s), _LEAST_STEPS)
    return _Schedule(wait_s, batches, math.floor(_WARM_UP_S / step_s), steps)


def _train(workload: Workload, schedule: _Schedule, gpu: Gpu, log: Path) -> TrainingStretch:
    for _ in range(schedule.warm_up_steps):
        workload.step(schedule.batches, schedule.wait_s)
    workload.wait_events.clear()
    with recording_power(gpu.uuid, log):
        for _ in range(schedule.steps):
            workload.step(schedule.batches, schedule.wait_s)
        # The GPU's events have no wall time, so all are dated from the moment that the last passes.
        last = workload.wait_events[-1][1]
        last.synchronize()
        now = time.time()
    before_ms = [[event.elapsed_time(last) for event in pair] for pair in workload.wait_events]
    starts, ends = now - np.array(before_ms).T / 1000
    return TrainingStretch(starts, ends, *read_power_log(log))
