"""Settings of the cooling processors."""

from pydantic import Field

from wattkeep.model.units import PositiveSeconds, PositiveTicks
from wattkeep.model.validation import Schema


class CoolingSettings(Schema):
    max_pue: float = Field(1.35, ge=1, le=100)
    """Alert and advise when the site's interim PUE is above this."""
    pue_window_s: PositiveTicks = Field(300, ge=5, le=86_400)
    """The span over which that PUE is taken."""
    max_die_c: float = Field(70.0, ge=40, le=150)
    """Alert and cap when a rack's hottest GPU is above this many °C."""
    min_flow: float = Field(0.3, ge=0, le=0.8)
    """A loop has lost its flow under this share of its design flow. 0 turns that off."""
    cap: bool = True
    """Off, an overheating rack or a lost flow raises its alert and caps nothing."""
    settle_s: PositiveTicks = Field(20, ge=10)
    """How long a temperature is given to follow a change of cap."""
    stale_s: PositiveSeconds = 30.0
    """A cooling reading older than this is absent. `replay` raises it to suit slow sampling."""
    advice_cut: float = Field(0.1, gt=0, le=0.5)
    """The share by which advice lowers caps, and the share of senders that it leaves out."""
