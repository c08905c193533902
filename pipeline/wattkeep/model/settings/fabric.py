"""Settings of link-fault detection."""

from typing import Self

from pydantic import PositiveFloat, PositiveInt, model_validator

from wattkeep.model.documents import Schema
from wattkeep.model.units import PositiveSeconds, Ticks


class FabricSettings(Schema):
    reroute: bool = True
    """Send commands. Off, faults are only reported."""
    half_life_s: PositiveSeconds = 15.0
    """Each down adds 1000 to a link's penalty, which halves in this time."""
    suppress: PositiveFloat = 1600.0
    """A link whose penalty passes this is flapping, and is held out."""
    reuse: PositiveFloat = 1200.0
    """A flapping link returns when its penalty falls under this."""
    error_threshold: PositiveInt = 100
    """A link whose uncorrected errors, decayed by the same half-life, pass this is lossy."""
    readmit_s: Ticks = 10
    """A link returns only after it has been up and clean for this long."""

    @model_validator(mode="after")
    def _reuse_under_suppress(self) -> Self:
        if self.reuse >= self.suppress:
            raise ValueError("reuse must be under suppress")
        return self
