"""Settings of what jobs get for their power. Telemetry shows none of these, so all are assumed."""

from fractions import Fraction
from typing import Annotated

from pydantic import BeforeValidator, Field

from wattkeep.model.units import PositiveTicks, PositiveWatts, Ticks
from wattkeep.model.validation import Schema


def _share(value: object) -> object:
    if not (isinstance(value, str) and "/" in value):
        return value
    try:
        return float(Fraction(value.replace(" ", "")))
    except (ValueError, ZeroDivisionError):
        raise ValueError(f'"{value}" is not a share; write it like 0.1 or 8/72') from None


class JobSettings(Schema):
    checkpoint_s: PositiveTicks = 1800
    """Training time between checkpoints. An interruption loses the work since the last."""
    restart_s: Ticks = 600
    """How long an interrupted job takes to train again, once it has its GPUs."""
    spares: Annotated[float, BeforeValidator(_share), Field(ge=0, lt=1)] = 0.0
    """The share of each job's GPUs that stand by, like `8/72`. Losing them is no interruption."""
    stall_w: PositiveWatts | None = None
    """A job whose GPUs draw no more than this is idle. Unset, it is 1.25 times the platform's
    idle power."""
    stall_s: PositiveTicks = 120
    """A job that is idle for this long is interrupted. Keep it above a checkpoint's pause."""
    return_s: Ticks = 21_600
    """A job that comes back under its name within this time was interrupted. Later, or with 0, it
    is a new job."""
