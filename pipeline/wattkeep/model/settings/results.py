"""Settings of what is kept and what is raised."""

from wattkeep.model.documents import Schema
from wattkeep.model.units import PositiveTicks, Ticks


class AlertSettings(Schema):
    overload_s: Ticks = 20
    """Page when a device's 7 s mean has stayed over its limit for this long."""
    resolve_s: Ticks = 10
    """An alert resolves once its cause has been gone for this long."""


class ResultSettings(Schema):
    rollup_s: PositiveTicks | None = None
    """The span of rows for jobs and for devices under the MSBs. 1 keeps everything.
    Unset, it is 10 s up to 200 devices and 60 s above."""

    def rollup_for(self, devices: int) -> int:
        return self.rollup_s or (10 if devices <= 200 else 60)
