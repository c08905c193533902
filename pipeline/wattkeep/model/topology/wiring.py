"""How a load on three phases shows on each line.

A line's load is its current, in watts: amps × volts to neutral × power factor. So balanced lines
each carry a third of the power. Currents add as phasors, each measured against its own line's
voltage. A load between two lines puts 1/√3 of its power on each, 30° ahead and behind.
"""

import cmath
import math
from collections.abc import Sequence

LINES = ("L1", "L2", "L3")
ALL_LINES = "all"

_AHEAD, _BEHIND = (cmath.rect(1 / math.sqrt(3), math.radians(angle)) for angle in (30, -30))
CORDS: dict[str, tuple[complex, complex, complex]] = {
    "L1": (1, 0, 0),
    "L2": (0, 1, 0),
    "L3": (0, 0, 1),
    "L1-L2": (_AHEAD, _BEHIND, 0),
    "L2-L3": (0, _AHEAD, _BEHIND),
    "L3-L1": (_BEHIND, 0, _AHEAD),
    ALL_LINES: (1 / 3, 1 / 3, 1 / 3),
}
"""What one watt on each kind of cord puts on each line."""


def line_shares(cords: Sequence[str]) -> list[complex]:
    """What one watt puts on each line, when these cords share it evenly."""
    return [sum(CORDS[cord][line] for cord in cords) / len(cords) for line in range(len(LINES))]
