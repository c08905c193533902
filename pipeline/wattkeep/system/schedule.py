"""When to take a reading.

A tick is decided once its second is over, so a reading early in the second only waits. Readers are
spread over the later part of it, and each keeps its place, so that its cadence is steady.
"""

import math

_FIRST_S, _LAST_S = 0.35, 0.85
# A timer can fire a moment early, and that is not the time for a second reading.
_SHORTEST_WAIT_S = 0.01


def until_next_reading_s(wall_s: float, interval_s: float, turn: float) -> float:
    """`turn`, from 0 to 1, is this reader's place among the others."""
    offset_s = turn * interval_s
    if interval_s >= 1:
        second, share = divmod(turn * math.floor(interval_s), 1)
        offset_s = second + _FIRST_S + share * (_LAST_S - _FIRST_S)
    return _SHORTEST_WAIT_S + (offset_s - wall_s - _SHORTEST_WAIT_S) % interval_s
