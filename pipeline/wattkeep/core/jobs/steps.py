"""Each job's step, where it tells it or the oscillation watch has it, and so its slowdown.

A step counts only if the job's limit stayed much the same for the whole window that it was read
from. One that was read while caps cost the job next to nothing gives its free step, against which
the others are set. So whatever else slows the job in the meantime counts too.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from wattkeep.core.power.levels import SlotState
from wattkeep.core.power.sharing.speeds import speed_at
from wattkeep.core.power.slots import NO_SLOTS, Slots, carry
from wattkeep.model.arrays import F64, I64
from wattkeep.model.messages.results import JobStep
from wattkeep.model.state import Processor, stored, stored_as
from wattkeep.model.topology.hardware import Platform

_EVERY_S = 16
_STILL = 0.06
"""A limit is much the same while it stays within this share of its mean."""
_NEARLY_FREE = 0.98
"""From this modelled speed on, the model is trusted for the little that is left."""
_ROUNDING_W = 2
_PLAUSIBLE = 0.8, 1.25
"""The speeds that a cap can explain. The lowest is a multiple of the share of its limit that the
job keeps. Any other tone is a harmonic, or a slow meter's alias of one, or the job has changed."""


@stored_as("step_sums")
@dataclass
class _Sums:
    told: int = 0
    free_hz: float | None = None
    seconds: float = 0.0
    steps: float = 0.0
    modelled_s: float = 0.0


class JobSteps(Processor, tag="job_steps"):
    _slots: Slots = stored("slots")
    _limit_w: F64 = stored("limit_w")
    """For each job, the mean of its limit since that last moved. Zero if unknown."""
    _last: int = stored("last")
    _moved: I64 = stored("moved")
    _held: I64 = stored("held")
    """The last tick at which that limit moved, and at which a cap held the job back."""
    _sums: dict[str, _Sums] = stored("sums")

    def __init__(self, platforms: Sequence[Platform]) -> None:
        self._platforms, self._slots, self._sums = platforms, NO_SLOTS, {}
        self._limit_w, self._last = np.zeros(0), 0
        self._moved, self._held = np.zeros((2, 0), np.int64)

    def follow(self, tick: int, slots: Slots, state: SlotState, run_w: I64) -> None:
        """Take the limits that hosts report. Of ticks that are alike, the last will do."""
        if slots is not self._slots:
            keys = self._slots.job_keys, slots.job_keys
            self._limit_w = carry(self._limit_w, *keys, 0)
            self._moved, self._held = carry(np.array([self._moved, self._held]), *keys, 0)
            self._sums = {k: v for k, v in self._sums.items() if k in slots.job_index}
            self._slots = slots
        limit_w = slots.job_max(state.applied_w * ~state.blind)
        moved = np.abs(limit_w - self._limit_w) > _STILL * self._limit_w
        self._moved[moved] = tick
        newest = np.minimum((tick - self._last) / (tick - self._moved + 1), 1)
        self._limit_w += (limit_w - self._limit_w) * newest
        self._last = tick
        self._held[slots.job_any(state.at_limit) & (limit_w < run_w - _ROUNDING_W)] = tick

    def measure(
        self, tick: int, tones: Mapping[str, tuple[float, float]], run_w: I64
    ) -> Iterator[JobStep]:
        """`tones` has a frequency for some jobs, and the span that it has just been read from."""
        for name, (frequency_hz, span_s) in tones.items():
            job = self._slots.job_index.get(name)
            if job is None or not self._limit_w[job]:
                continue
            is_free = tick - self._held[job] > span_s
            sums = self._sums.setdefault(name, _Sums())
            if tick - sums.told < _EVERY_S or not (is_free or tick - self._moved[job] > span_s):
                continue
            modelled = 1.0 if is_free else self._modelled_speed(job, run_w.item(job))
            is_free |= modelled >= _NEARLY_FREE
            kept = 1.0 if is_free else min(self._limit_w[job] / max(run_w.item(job), 1), 1)
            speed = frequency_hz / (sums.free_hz or frequency_hz)
            if not _PLAUSIBLE[0] * kept < speed < _PLAUSIBLE[1]:
                if not is_free:
                    continue
                sums = self._sums[name] = _Sums()
            new_s = min(span_s, tick - sums.told)
            sums.told, sums.free_hz = tick, frequency_hz / modelled if is_free else sums.free_hz
            sums.seconds += new_s
            sums.steps += new_s * frequency_hz
            sums.modelled_s += new_s * modelled
            free_step_s = 1 / sums.free_hz if sums.free_hz else None
            mean = sums.modelled_s / sums.seconds
            modelled_now, mean_modelled = (None if np.isnan(x) else x for x in (modelled, mean))
            totals = sums.seconds, sums.steps / sums.seconds, mean_modelled
            yield JobStep(tick, name, span_s, 1 / frequency_hz, free_step_s, modelled_now, *totals)

    def _modelled_speed(self, job: int, run_w: int) -> float:
        slots = self._slots
        if not (self._platforms and np.isfinite(slots.max_cap_w[job])):
            return np.nan
        shares = np.array([self._limit_w[job], run_w]) / slots.max_cap_w[job]
        speeds = speed_at(shares, slots.jobs[job].terms, self._platforms, slots.scale[job])
        return float(speeds[0] / speeds[1])
