"""Settings of the grid processors."""

from typing import Annotated

from pydantic import Field

from wattkeep.model.documents import Schema
from wattkeep.model.units import Seconds, Share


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
