"""Many ticks of a recording at once, so that a replay's cost follows its readings."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np
from msgspec.structs import replace

from wattkeep.model.arrays import F32, I64
from wattkeep.model.messages.frames import Frame, PowerFrame


@dataclass(frozen=True, slots=True)
class FrameBlock:
    """Consecutive ticks whose frames differ in nothing but their sensors' values and ages.

    It is made of rows. A row is one tick's frames, repeated until the next row begins.
    """

    frames: Sequence[Frame]
    """Those of the first tick."""
    ticks: I64
    """The first tick of each row, and then the tick after the block."""
    values: F32 | None = None
    """Rows × sensors, for a bare site. A block of any other site has one row."""
    fast_w: F32 | None = None
    """Rows × steps, beside `values`, where the meters are faster than one a second."""

    @classmethod
    def repeating(cls, frames: Sequence[Frame], first: int, stop: int) -> "FrameBlock":
        return cls(frames, np.array([first, stop]))

    def row_at(self, tick: int) -> int:
        return int(self.ticks.searchsorted(tick, "right")) - 1

    def frames_at(self, tick: int) -> Sequence[Frame]:
        """Ages stay those of the first tick. No reading goes stale within a block."""
        if tick == self.ticks[0]:
            return self.frames
        if self.values is None:
            return [replace(frame, tick=tick) for frame in self.frames]
        frame, row = cast(PowerFrame, self.frames[0]), self.row_at(tick)
        sensors = replace(frame.sensors, values=self.values[row])
        fast_w = None if self.fast_w is None else self.fast_w[row]
        return [replace(frame, tick=tick, sensors=sensors, fast_w=fast_w)]
