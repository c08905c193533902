"""Settings of where jobs may start, and of which are stopped when caps are not enough."""

from pydantic import Field

from wattkeep.model.units import PositiveTicks, Share, Ticks
from wattkeep.model.validation import Schema


class SchedulingSettings(Schema):
    enabled: bool = False
    """Decide where jobs may start and which must stop. `wattkeep schedule agent` acts on that."""
    lowest_cap: Share = 1.0
    """A device has room while every GPU under it can keep this share of its limit. With 0, it has
    room until its caps are exhausted."""
    notice_s: Ticks = 120
    """A job is warned this long before it is stopped, if the need is known so early."""
    urgent_notice_s: Ticks = 10
    """It gets this long even when power is short already."""
    patience_s: PositiveTicks = 45
    """A job that still runs this long after it was due to stop is passed over for another."""
    max_shed: Share = 0.5
    """The most of the site's GPUs whose jobs are stopped at one time."""
    stage_s: PositiveTicks = 15
    """Jobs come back, and racks open, in stages this far apart, once they have had room so long."""
    stage: float = Field(0.1, gt=0, le=1)
    """The share of the site's GPUs in one stage. A larger job or rack is a stage of its own."""
    warm_up_s: Ticks = 120
    """The extender counts a pod at its full draw for this long after it was placed."""
    hold_s: PositiveTicks = Field(300, ge=10, le=3600)
    """With no new command, racks open and jobs come back after this long."""
