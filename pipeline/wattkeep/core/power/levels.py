"""The last seven seconds of each slot's limit and draw: what Dimmer steers from."""

from dataclasses import dataclass

import numpy as np

from wattkeep.core.power.sensing.window import WINDOW_S, rows_since
from wattkeep.core.power.slots import NO_SLOTS, Slots, carry
from wattkeep.model.arrays import F64, U8, Bools
from wattkeep.model.messages.frames import Throttle
from wattkeep.model.state import Processor, stored

# Not every collector gives throttle reasons. GPUs this close to their limit are taken to be at it.
_BINDING_SHARE = 0.9


@dataclass(slots=True)
class SlotState:
    """One tick of every slot, in watts for one GPU."""

    draw_w: F64
    applied_w: F64
    """Zero if unknown. The draw then stands in for it."""
    throttle: U8
    blind: Bools
    """Nothing measures the slot, and the figures are assumed."""
    stuck: Bools | bool = False
    """Some of its GPUs take no cap, and `applied_w` is that of the others."""

    @property
    def at_limit(self) -> Bools:
        return _at_limit(self.draw_w, self.applied_w, self.throttle & Throttle.CAP.value > 0)


def _at_limit(draw_w: F64, applied_w: F64, throttled: Bools) -> Bools:
    return (applied_w > 0) & (throttled | (draw_w >= _BINDING_SHARE * applied_w))


@dataclass(frozen=True, slots=True)
class Levels:
    """For each slot, but the last three for each job."""

    mean_draw_w: F64
    peak_draw_w: F64
    mean_w: F64
    peak_w: F64
    """The limit where it binds, and otherwise the draw: where a cut starts to save power."""
    binding: Bools
    reported: Bools
    """Hosts report the job's limit."""
    settled_w: F64
    """The lowest limit in the window, or the peak draw when limits are not reported."""


class LevelWindow(Processor, tag="level_window"):
    _slots: Slots = stored("slots")
    _ring: F64 = stored("ring")
    _last: int | None = stored("last")

    def __init__(self) -> None:
        self._slots = NO_SLOTS
        self._ring = np.zeros((WINDOW_S, 3, 0))
        self._new: Bools | None = None
        self._last = None

    def set_placement(self, slots: Slots) -> None:
        self._ring = carry(self._ring, self._slots.keys, slots.keys, np.nan)
        self._new = np.isnan(self._ring[0, 0])
        self._slots = slots

    def push(self, tick: int, state: SlotState) -> None:
        now = self._ring[tick % WINDOW_S]
        now[0], now[1], now[2] = state.draw_w, state.applied_w, state.throttle & Throttle.CAP.value
        for row in rows_since(self._last, tick):
            self._ring[row] = now
        self._last = tick
        if self._new is not None:
            # A meter can see a new job before its hosts report it, so it starts as binding.
            now[2, self._new] = 1
            self._ring[:, :, self._new] = now[:, self._new]
            self._new = None

    @property
    def peak_draw_w(self) -> F64:
        """NaN for a slot that is new."""
        return np.asarray(self._ring[:, 0].max(axis=0))

    def levels(self) -> Levels:
        slots = self._slots
        draw_w, applied_w, throttled = self._ring.transpose(1, 0, 2)
        reported = applied_w > 0
        held = _at_limit(draw_w, applied_w, throttled > 0)
        binding = slots.job_any(np.logical_or.reduce(held))
        level_w = np.where(reported & binding[slots.job], applied_w, draw_w)
        peak_draw_w = draw_w.max(axis=0)
        lowest_w = np.where(reported, applied_w, np.inf).min(axis=0)
        known = np.isfinite(lowest_w)
        return Levels(
            mean_draw_w=np.add.reduce(draw_w) / WINDOW_S,
            peak_draw_w=peak_draw_w,
            mean_w=np.add.reduce(level_w) / WINDOW_S,
            peak_w=level_w.max(axis=0),
            binding=binding,
            reported=slots.job_any(known),
            settled_w=slots.job_mean(np.where(known, lowest_w, peak_draw_w)),
        )
