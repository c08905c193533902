"""Settings of the grid processors."""

from typing import Annotated

from pydantic import BeforeValidator, Field, ValidationInfo

from wattkeep.model.errors import InputError
from wattkeep.model.units import PositiveTicks, Seconds, Share
from wattkeep.model.validation import Schema
from wattkeep.schema.grid_profile import GridProfile, load_profile


class OscillationSettings(Schema):
    min_amplitude: Share = 0.01
    """Swings under this share of the mean, zero to peak, are not reported."""
    warning_amplitude: Share = 0.02
    """From this share of the mean a swing is a warning. Below it, it is information."""
    critical_amplitude: Share = 0.10
    """From this share of the mean a swing is critical."""
    min_frequency_hz: Annotated[float, Field(ge=0.001, le=0.1)] = 0.02
    """Slower cycles, such as regular checkpoints, are not oscillations."""
    false_alarm: Annotated[float, Field(ge=1e-15, le=0.01)] = 1e-8
    """The nominal chance that noise passes for a tone, at one frequency in one window."""
    min_cycles: Annotated[float, Field(ge=4, le=24)] = 6
    """A swing is reported once it has lasted this many cycles."""
    pause_s: Annotated[Seconds, Field(le=600)] = 30
    """An episode outlives a pause in the swing, or a gap in the data, of this length."""


def _by_name(value: object, info: ValidationInfo) -> object:
    """Settings hold the profile itself, so that a stored run does not depend on its file."""
    if not isinstance(value, str):
        return value
    try:
        return load_profile(value, info.context)
    except InputError as error:
        raise ValueError(str(error)) from None


class GridSettings(Schema):
    profile: Annotated[GridProfile | None, BeforeValidator(_by_name)] = None
    """The grid operator's limits: `ercot`, `aeso`, `ieso`, `lipa` or a file. Unset, nothing is
    smoothed, staged or alerted."""
    aim: float = Field(0.9, gt=0, le=1)
    """The share of each limit that control steers to."""
    stage_ramps: bool = True
    """Stage job starts, cap releases and job stops to the profile's ramp."""


class SmootherSettings(Schema):
    enabled: bool = True
    """Give floors to jobs that swing the site past the profile's limit."""
    max_floor: Share = 2 / 3
    """The highest floor, as a share of the GPU's highest limit: 800 W on a GB200."""
    settle_s: PositiveTicks = 20
    """How long a floor stands before its effect is judged."""
    shed_s: PositiveTicks = 120
    """A floor that was shed for protection stays off for this long afterwards."""
