"""The smoother: the lowest floor that keeps a job's swing within the grid's limit.

Telemetry is too slow to fill a gap, so the controller sets a floor and hosts fill up to it. A floor
hides the swing that called for it, so the smoother finds the lowest by trying: it lowers a floor by
no more than the room under the limit, waits, and looks again. A job large enough to break the limit
starts under the floor that would hold any waveform.

Floors burn power, so none is set where Dimmer is cutting.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from wattkeep.core.grid.limits import SwingReading
from wattkeep.core.power.slots import NO_SLOTS, Slots, carry
from wattkeep.model.arrays import F64, I64, Bools
from wattkeep.model.messages.conditions import Condition, Severity
from wattkeep.model.messages.results import FloorChange
from wattkeep.model.state import Processor, stored
from wattkeep.model.units import format_watts
from wattkeep.schema.settings.grid import SmootherSettings

# An upper bound on watts of measured swing for each watt of step: a band's edges ring.
_RINGING = 1.15
# Floors stand still while the swing is within this share of the limit from the aim.
_DEADBAND = 0.05
_AT_FLOOR = 1.02


@dataclass(frozen=True, slots=True)
class JobState:
    """One tick of every job, in watts for one GPU."""

    draw_w: F64
    cap_w: I64
    run_w: I64
    at_cap: Bools
    contested: Bools
    """Dimmer has a demand in a domain where the job runs."""


class Smoother(Processor, tag="smoother"):
    _slots: Slots = stored("slots")
    _state: F64 = stored("jobs")
    _judged_at: int | None = stored("judged_at")
    _worst_w: float = stored("worst_w")
    _over: bool = stored("over")
    _guilty: list[int] = stored("guilty")
    _limit_w: float = stored("limit_w")

    def __init__(self, settings: SmootherSettings, aim: float) -> None:
        self._settings = settings
        self._aim = aim
        self._slots = NO_SLOTS
        self._state = np.zeros((4, 0))
        self._judged_at = None
        self._worst_w = 0.0
        self._over = False
        self._guilty = []
        self._limit_w = np.inf

    def _after_restore(self) -> None:
        guilty = self._guilty
        self.set_placement(0, self._slots)
        self._guilty = guilty

    def release(self, tick: int) -> list[FloorChange]:
        """End every floor."""
        return self.set_placement(tick, NO_SLOTS)

    def set_placement(self, tick: int, slots: Slots) -> list[FloorChange]:
        gone = ~np.isin(self._slots.job_keys, slots.job_keys) & (self._state[0] > 0)
        ended = [self._change(tick, job, 0, "release") for job in np.flatnonzero(gone).tolist()]
        self._state = carry(self._state, self._slots.job_keys, slots.job_keys, 0)
        self.floor_w, self._peak_w, self._working_at, self._shed_until = self._state
        self._highest_w = np.floor(
            np.nan_to_num(slots.max_cap_w, posinf=0) * self._settings.max_floor
        )
        self._index = {job.name: i for i, job in enumerate(slots.jobs)}
        self._slots, self._guilty = slots, []
        return ended

    def safe_floor_w(self, cap_w: float, gpus: float, limit_w: float) -> float:
        """The floor under which GPUs at a cap cannot break the limit, whatever they do."""
        return cap_w - self._aim * limit_w / _RINGING / gpus

    def start(self, tick: int, new: Bools, run_w: I64, limit_w: float) -> Iterator[FloorChange]:
        for job in np.flatnonzero(new).tolist():
            floor_w = self.safe_floor_w(run_w[job], self._slots.job_gpus[job], limit_w)
            yield from self._set(tick, job, floor_w, "start")

    def step(
        self,
        tick: int,
        jobs: JobState,
        swing: SwingReading | None,
        culprits: Sequence[tuple[str, float]],
        most_w: float,
    ) -> Iterator[FloorChange]:
        """`most_w` is the largest step in the site's power that one change may make."""
        np.maximum(self._peak_w, jobs.draw_w, out=self._peak_w)
        self._working_at[jobs.draw_w > _AT_FLOOR * self.floor_w] = tick
        self._shed_until[jobs.contested] = tick + self._settings.shed_s
        for job in np.flatnonzero(jobs.contested & (self.floor_w > 0)).tolist():
            yield from self._set(tick, job, 0, "shed", swing)
        if swing is None:
            self._judged_at, self._worst_w, self._over = tick, 0.0, False
            return
        blamed = {self._index[name]: size_w for name, size_w in culprits if name in self._index}
        self._guilty = list(blamed) or np.flatnonzero(self.floor_w).tolist()
        self._over, self._limit_w = swing.swing_w > swing.limit_w, swing.limit_w
        if self._judged_at is None:
            self._judged_at = tick
        if tick - self._judged_at < self._settings.settle_s:
            return
        # Judge a change only by what was measured after it took effect.
        self._worst_w = max(self._worst_w, swing.swing_w)
        excess_w = swing.swing_w - self._aim * swing.limit_w
        if excess_w > _DEADBAND * swing.limit_w:
            yield from self._raise(tick, jobs, swing, blamed, min(excess_w, most_w))
        elif tick - self._judged_at >= 1.5 * self._settings.settle_s:
            room_w = self._aim * swing.limit_w - self._worst_w
            self._judged_at, self._worst_w = tick - self._settings.settle_s, 0.0
            if room_w > _DEADBAND * swing.limit_w:
                yield from self._lower(tick, jobs, swing, min(room_w / _RINGING, most_w))

    def _raise(
        self, tick: int, jobs: JobState, swing: SwingReading, blamed: dict[int, float], by_w: float
    ) -> Iterator[FloorChange]:
        for job in self._guilty:
            if self.floor_w[job] < self._highest_w[job] and tick >= self._shed_until[job]:
                gpus, size_w = self._slots.job_gpus[job], blamed.get(job, 0.0)
                peak_w = jobs.cap_w[job] if jobs.at_cap[job] else jobs.draw_w[job] + size_w / gpus
                own_swing_w = swing.swing_w * size_w / max(sum(blamed.values()), 1)
                trough_w = self.floor_w[job] or peak_w - own_swing_w / gpus
                floor_w = max(trough_w + by_w / gpus, self._slots.min_cap_w[job] + 1)
                yield from self._set(tick, job, floor_w, "swing", swing)
                return

    def _lower(
        self, tick: int, jobs: JobState, swing: SwingReading, by_w: float
    ) -> Iterator[FloorChange]:
        # A job that is paused, or still climbing to its cap, swings less than it is about to.
        resting = (self._working_at < tick - 1) & (self._peak_w > _AT_FLOOR * self.floor_w)
        paused = resting & (tick - self._working_at < self._settings.shed_s)
        burning_w = self.floor_w * self._slots.job_gpus * (~paused & (jobs.cap_w >= jobs.run_w))
        if burning_w.any():
            job = int(burning_w.argmax())
            floor_w = self.floor_w[job] - by_w / self._slots.job_gpus[job]
            yield from self._set(tick, job, floor_w, "release", swing)

    def _set(
        self, tick: int, job: int, floor_w: float, cause: str, swing: SwingReading | None = None
    ) -> Iterator[FloorChange]:
        # A GPU draws about its lowest limit when idle, so a floor under that fills nothing.
        useful = floor_w > self._slots.min_cap_w[job]
        new_w = int(min(np.ceil(floor_w), self._highest_w[job])) if useful else 0
        if new_w != self.floor_w[job]:
            self.floor_w[job], self._judged_at, self._worst_w = new_w, tick, 0.0
            yield self._change(tick, job, new_w, cause, swing)

    def _change(
        self, tick: int, job: int, floor_w: int, cause: str, swing: SwingReading | None = None
    ) -> FloorChange:
        name, gpus = self._slots.jobs[job].name, int(self._slots.job_gpus[job])
        if swing is None:
            return FloorChange(tick, name, gpus, floor_w, cause, None, None)
        return FloorChange(
            tick, name, gpus, floor_w, cause, round(swing.swing_w), round(swing.limit_w)
        )

    def conditions(self, tick: int) -> Iterator[Condition]:
        if not (self._over and self._guilty):
            return
        job = self._guilty[0]
        name, highest_w = self._slots.jobs[job].name, self._highest_w[job]
        limit = f"the grid's limit of {format_watts(self._limit_w)}"
        if tick < self._shed_until[job]:
            summary = f"{name} swings past {limit}, and gets no floor while Dimmer needs the power."
            yield Condition("smoothing-shed", name, Severity.WARNING, summary)
        elif highest_w and all(
            self.floor_w[each] >= self._highest_w[each] for each in self._guilty
        ):
            gpus = self._slots.job_gpus[self._guilty].sum()
            cap_w = int(highest_w + self._aim * self._limit_w / gpus)
            summary = (
                f"No allowed floor is enough: at {highest_w:.0f} W, {name} still swings past "
                f"{limit}. A cap of {cap_w} W a GPU would hold it."
            )
            yield Condition("smoothing-insufficient", name, Severity.CRITICAL, summary)
