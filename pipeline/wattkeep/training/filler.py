"""Decides when a GPU fills, and how hard. It has no clock, and does not import PyTorch.

1. The job marks where each wait begins and ends in its own stream. The GPU reaches those marks long
   after the host has set them, so the host's timing starts and stops nothing.
2. Once a wait's end is marked, one kernel fills until the GPU gets there. It also stops if the
   host's heartbeat does.
3. Until then, a fill is a chain of short slices that `poll` queues. The job may be about to wait
   for the whole GPU, and would otherwise wait for a fill that only the job can end.
4. A wait that outlasts `max_fill_s` is ramped down, and so is the end of the job.
5. Strength is learnt only from readings that lie wholly within an unbroken fill.
"""

import math
from collections import deque
from dataclasses import dataclass, field
from statistics import fmean
from typing import Protocol

from wattkeep.training.strength import FillStrength

SLICE_S = 0.02
LONGEST_SLICE_S = 0.2
"""Slices grow to this within a wait in which the host could not queue them in time."""
HEARTBEAT_LIMIT_S = 0.25
POLL_S = 0.002
MAX_RAMP_S = 120.0
"""No ramp takes longer, whatever its rate, since the job cannot exit before it ends."""
_SENSOR_LAG_S = 0.036
"""How far into the past a new reading of instant power reaches."""
_LATE_S = 0.01
"""After a gap this long between polls, a reading's age is not known."""
_CAP_SHARE = 0.95
"""A floor is held to this share of the limit, so that the GPU has no cause to slow its clock."""


@dataclass(frozen=True, slots=True)
class StreamPosition:
    """How far the GPU has come. Waits are numbered from 1."""

    begun_wait: int
    ended_wait: int
    slice_queued: bool
    """Whether a slice from `extend` has yet to start."""


class FillDevice(Protocol):
    """A GPU that can fill. No method waits for the GPU."""

    all_sms: int
    usable_sms: int
    """How many a fill may occupy. The filler sets it."""
    highest_limit_w: float

    def begin(self, wait: int) -> bool:
        """Mark the job's stream, and queue a slice behind the mark. False if it cannot now."""

    def end(self, wait: int) -> None:
        """Mark the job's stream, and fill until the GPU gets there or `steer` falls silent."""

    def extend(self, wait: int, slice_s: float) -> None:
        """Queue one more slice for a wait whose end is not marked."""

    def steer(self, sms: int, spent_wait: int) -> None:
        """From now on so many SMs fill, and none for `spent_wait` or a wait before it."""

    def position(self) -> StreamPosition: ...

    def power_w(self) -> float:
        """The newest reading of instant power, which repeats until the sensor has another."""

    def limit_w(self) -> float:
        """The power limit in force."""


@dataclass(slots=True)
class _Fill:
    """The wait that the GPU is in."""

    wait: int
    begun_at: float
    reading_w: float
    unbroken_from: float
    queued_until: float
    slice_s: float = SLICE_S
    orders: deque[tuple[float, int]] = field(default_factory=deque)
    """The time and the SMs of each poll that a new reading would cover."""


class Filler:
    def __init__(
        self, device: FillDevice, ramp_w_per_s: float, max_fill_s: float, free_share: float
    ) -> None:
        self.floor_w = 0.0
        self.held_w: float | None = None
        """The last power that was measured within a fill, since the floor last rose."""
        self._device = device
        self.ramp_w_per_s, self._max_fill_s = ramp_w_per_s, max_fill_s
        device.usable_sms = device.all_sms - math.ceil(free_share * device.all_sms)
        self._strength = FillStrength(device.all_sms, device.usable_sms, device.highest_limit_w)
        self._limit_w = device.limit_w()
        self._marked_wait = 0
        self._marked_open = False
        self._fill: _Fill | None = None
        self._ramp_from = math.inf
        self._spent_wait = 0
        self._owed_sms = 0.0

    @property
    def has_work(self) -> bool:
        """Whether a wait is marked that is neither over nor ramped down."""
        return self._marked_wait > max(self._device.position().ended_wait, self._spent_wait)

    @property
    def ramp_s(self) -> float:
        """How long the floor takes to fall to zero."""
        return min(self._wanted_w() / self.ramp_w_per_s, MAX_RAMP_S)

    def set_floor(self, floor_w: float) -> None:
        """A job that is ramping down takes no higher floor, which would prolong its end."""
        if floor_w > self.floor_w and self._ramp_from == math.inf:
            self.floor_w, self.held_w = floor_w, None
        else:
            self.floor_w = min(floor_w, self.floor_w)
            self.held_w = self.held_w if self.floor_w else None

    def begin_wait(self) -> None:
        if self._marked_open or not self.floor_w:
            return
        if self._device.begin(self._marked_wait + 1):
            self._marked_wait += 1
            self._marked_open = True

    def end_wait(self) -> None:
        if self._marked_open:
            self._marked_open = False
            self._device.end(self._marked_wait)

    def ramp_down(self, now: float) -> None:
        """The job is over: fill from the end of its work, and let the floor fall."""
        self._ramp_from = now
        self.begin_wait()

    def stop(self) -> None:
        """End the fill that runs, and those that are queued."""
        self._spent_wait = self._marked_wait
        self._device.steer(0, self._spent_wait)

    def poll(self, now: float) -> None:
        """Call this every `POLL_S` while `has_work`."""
        position = self._device.position()
        self._limit_w = self._device.limit_w()
        if position.begun_wait <= max(position.ended_wait, self._spent_wait):
            self._fill = None
            self._steer(self._wanted_w())  # For the first moment of the next wait.
            return
        fill = self._follow(position.begun_wait, now)
        self._learn(fill, now)
        fallen = self._ramp_share(fill, now)
        target_w = self._wanted_w() * (1 - fallen)
        if fallen and not self._strength.sms_for(target_w):
            self._spent_wait = fill.wait
        fill.orders.append((now, self._steer(target_w)))
        if self._marked_open and fill.wait == self._marked_wait and not position.slice_queued:
            self._extend(fill, now)

    def _wanted_w(self) -> float:
        return min(self.floor_w, _CAP_SHARE * self._limit_w)

    def _steer(self, power_w: float) -> int:
        """Give the SMs that now fill. One is some 8 W, so a fraction goes to the next poll."""
        wanted_sms = self._strength.sms_for(power_w) + self._owed_sms
        sms, self._owed_sms = int(wanted_sms), wanted_sms % 1
        self._device.steer(sms, self._spent_wait)
        return sms

    def _follow(self, wait: int, now: float) -> _Fill:
        if self._fill is None or self._fill.wait != wait:
            self._fill = _Fill(wait, now, self._device.power_w(), now, now + SLICE_S)
        return self._fill

    def _extend(self, fill: _Fill, now: float) -> None:
        if (dry_s := now - fill.queued_until) > _LATE_S:
            fill.slice_s = min(2 * fill.slice_s + dry_s, LONGEST_SLICE_S)
        fill.queued_until = max(fill.queued_until, now) + fill.slice_s
        self._device.extend(fill.wait, fill.slice_s)

    def _learn(self, fill: _Fill, now: float) -> None:
        if fill.orders and now - fill.orders[-1][0] > _LATE_S:
            fill.unbroken_from = now
        while fill.orders and now - fill.orders[0][0] > _SENSOR_LAG_S:
            fill.orders.popleft()
        power_w = self._device.power_w()
        is_new, fill.reading_w = power_w != fill.reading_w, power_w
        if is_new and now - fill.unbroken_from >= _SENSOR_LAG_S:
            self.held_w = power_w
            self._strength.learn(fmean(sms for _, sms in fill.orders), power_w)

    def _ramp_share(self, fill: _Fill, now: float) -> float:
        """How much of the floor has been ramped away, from 0 to 1."""
        ramp_from = min(fill.begun_at + self._max_fill_s, max(fill.begun_at, self._ramp_from))
        if now <= ramp_from:
            return 0.0
        return min((now - ramp_from) / self.ramp_s, 1.0) if self.ramp_s else 1.0
