"""Compares one GPU's hardware with its target: what to write, and what is wrong. It has no clock.

Only a reading proves a write. A limit that someone else raised is set again, because the breaker
depends on it. A limit that someone else lowered is safe, and they may know what we do not: it
becomes a ceiling until they lift it. Both are reported.
"""

import math
from collections import deque
from enum import StrEnum

from wattkeep.agent.actuators.protocol import GpuState
from wattkeep.agent.targets import Target
from wattkeep.system.retry import back_off_s

TOLERANCE_W = 0.99
"""Hardware may round a limit."""
DRIFT_SHOWN_S = 15.0
"""A repair takes a moment, which is too short for an alert."""


class Problem(StrEnum):
    DRIFT = "drift"
    WRITE_FAILED = "write-failed"
    UNREACHABLE = "unreachable"
    FLOOR_UNSUPPORTED = "floor-unsupported"


class Setpoint:
    """The writes to a limit or a floor that no reading has proved yet."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.trouble: str | None = None
        # A write that timed out can still land.
        self.unproved_w: deque[int] = deque(maxlen=8)
        self.awaited = False
        self._failures = 0
        self._retry_at = -math.inf

    def ready(self, amount_w: int, now: float) -> bool:
        """A deeper cut does not wait for the back-off of the one before."""
        return now >= self._retry_at or amount_w < self.unproved_w[-1]

    def written(self, amount_w: int, now: float, error: str | None = None) -> None:
        self.unproved_w.append(amount_w)
        self.awaited = error is None
        if error is not None:
            self._failed(now)
            self.trouble = error

    def read(self, found_w: float, now: float) -> None:
        if self.unproved_w and _same(found_w, self.unproved_w[-1]):
            self.unproved_w.clear()
            self.settled()
        elif self.awaited:
            self._failed(now)
            # Some BMCs show a new value only after a moment.
            if self._failures > 1:
                self.trouble = (
                    f"a {self.name} of {self.unproved_w[-1]} W was accepted, and {found_w:g} W is "
                    "read back; check that power capping is enabled and not locked"
                )
        self.awaited = False

    def settled(self) -> None:
        self.trouble, self._failures, self._retry_at = None, 0, -math.inf

    def _failed(self, now: float) -> None:
        self._failures += 1
        self._retry_at = now + back_off_s(self._failures)


class ControlledGpu:
    def __init__(self) -> None:
        self.state: GpuState | None = None
        """None while it cannot be read."""
        self.fault: str | None = None
        self.limit, self.floor = Setpoint("limit"), Setpoint("floor")
        self._seen_w: float | None = None
        self._lowered_w = math.inf
        self._raised = ""
        self._raised_until = -math.inf

    def lost(self, reason: str) -> None:
        self.state, self.fault = None, reason

    def read(self, state: GpuState, now: float) -> None:
        found_w, seen_w = _limit_w(state), self._seen_w
        ours = any(_same(found_w, each_w) for each_w in self.limit.unproved_w)
        if seen_w is not None and not _same(found_w, seen_w) and not (ours or self.limit.awaited):
            self._lowered_w = found_w if found_w < seen_w else math.inf
            if found_w > seen_w:
                self._raised = f"someone else raised the limit from {seen_w:g} W to {found_w:g} W"
                self._raised_until = now + DRIFT_SHOWN_S
        self.state, self.fault, self._seen_w = state, None, found_w
        self.limit.read(found_w, now)
        self.floor.read(state.floor_w or 0, now)

    def limit_due(self, target: Target) -> int | None:
        """What the limit should be changed to, if anything."""
        if (state := self.state) is None:
            return None
        found_w = _limit_w(state)
        wanted_w = min(target.limit_w, self._lowered_w, state.max_w or math.inf)
        wanted_w = max(math.floor(wanted_w), math.ceil(state.min_w or 0))
        if _same(wanted_w, found_w) or (wanted_w > found_w and not target.commanded):
            return None
        return wanted_w

    def floor_due(self, target: Target) -> int | None:
        if (state := self.state) is None or state.floor_w is None:
            return None
        wanted_w = math.floor(min(target.floor_w, _limit_w(state), self._lowered_w))
        if _same(wanted_w, state.floor_w) or (wanted_w > state.floor_w and not target.commanded):
            return None
        return wanted_w

    def is_safe(self, safe: Target) -> bool:
        return self.state is not None and self.limit_due(safe) is self.floor_due(safe) is None

    def problems(self, target: Target, enforcing: bool, now: float) -> dict[Problem, str]:
        if (state := self.state) is None:
            return {Problem.UNREACHABLE: self.fault} if self.fault else {}
        if not enforcing:
            return {}
        found = {
            Problem.DRIFT: self._drift(state, target, now),
            Problem.WRITE_FAILED: self.limit.trouble or self.floor.trouble,
        }
        if state.min_w and target.limit_w < state.min_w - TOLERANCE_W:
            found[Problem.WRITE_FAILED] = found[Problem.WRITE_FAILED] or (
                f"it goes no lower than {state.min_w:g} W, and {target.limit_w} W is wanted; "
                "correct min_cap of the site's platform"
            )
        if target.floor_w and state.floor_w is None:
            found[Problem.FLOOR_UNSUPPORTED] = "a floor is wanted, and the hardware offers none"
        return {problem: detail for problem, detail in found.items() if detail}

    def _drift(self, state: GpuState, target: Target, now: float) -> str | None:
        if now < self._raised_until:
            return self._raised
        held_w = self._lowered_w
        if state.enforced_w is not None and state.enforced_w < _limit_w(state) - TOLERANCE_W:
            held_w = min(held_w, state.enforced_w)
        if held_w < target.limit_w - TOLERANCE_W:
            return f"someone else holds the limit at {held_w:g} W, which is left alone"
        return None


def _limit_w(state: GpuState) -> float:
    """A GPU that shows no limit may draw its highest."""
    return state.limit_w or state.enforced_w or state.max_w or math.inf


def _same(one_w: float, other_w: float) -> bool:
    return one_w == other_w or abs(one_w - other_w) <= TOLERANCE_W
