"""How speed follows a GPU's limit, for three kinds of work.

Each is the mean of the curves that Emerald AI measured on A100s, for Llama and MPT models at six
limits from 100 to 400 W (github.com/ai-emerald/emerald-ai-demo-may-2025, Apache-2.0).
"""

from itertools import pairwise
from typing import Annotated, TypeAlias

from pydantic import Field, TypeAdapter, ValidationError

from wattkeep.model.errors import unknown

SpeedCurve: TypeAlias = tuple[tuple[float, float], ...]
"""Pairs of a cap, as a share of the GPU's highest limit, and the speed there. Both rise to 1."""
MOST_CURVE_POINTS = 32
_CAP_SHARES = 0.25, 0.5, 0.625, 0.75, 0.875, 1.0
SPEED_CURVES: dict[str, SpeedCurve] = {
    name: tuple(zip(_CAP_SHARES, speeds, strict=True))
    for name, speeds in {
        "pretraining": (0.186, 0.629, 0.784, 0.867, 0.923, 1.0),
        "finetuning": (0.234, 0.796, 0.891, 0.944, 0.974, 1.0),
        "inference": (0.225, 0.781, 0.871, 0.931, 0.976, 1.0),
    }.items()
}
_Share = Annotated[float, Field(gt=0, le=1)]
_PAIRS = TypeAdapter(list[tuple[_Share, _Share]])


def parse_speed_curve(value: object) -> SpeedCurve:
    """Read a curve's name, or its pairs. Raises ValueError."""
    if isinstance(value, str):
        name = "".join(filter(str.isalpha, value.lower()))
        if name not in SPEED_CURVES:
            raise ValueError(unknown("speed curve", value, SPEED_CURVES))
        return SPEED_CURVES[name]
    form = "give a name, or pairs of a share of the highest limit and a speed, like [0.75, 0.9]"
    try:
        pairs = _PAIRS.validate_python(value)
    except ValidationError:
        raise ValueError(f"{form}; both lie above 0, and at or under 1") from None
    points = sorted({*pairs, (1.0, 1.0)})
    if len(points) > MOST_CURVE_POINTS:
        raise ValueError(f"{form}; the most is {MOST_CURVE_POINTS}, with [1, 1]")
    if any(b[0] == a[0] or b[1] < a[1] for a, b in pairwise(points)):
        raise ValueError("it needs one speed for each limit, which never falls and ends at 1")
    return tuple(points) if value else ()
