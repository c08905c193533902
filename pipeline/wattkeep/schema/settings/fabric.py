"""Settings of link-fault detection."""

from typing import Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from wattkeep.model.units import PositiveSeconds, PositiveTicks, Share, Ticks
from wattkeep.model.validation import Period, Schema


class MaintenanceWindow(Period):
    match: tuple[str, ...] = Field(("*",), min_length=1)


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
    min_loss: Share = 0.001
    """Paths that lose less than this share of their packets point to no link."""
    clean_probes: PositiveInt = 1000
    """A link that was located by lost packets returns after this many probes pass in a row."""
    gather_s: Ticks = 3
    """Faults this close together may be one incident, so a lone one is reported this much later.
    Its reroute does not wait."""
    max_held_out: Share = 0.02
    """The most of a network's links that may be denied while they are still up."""
    max_uplinks_out: Share = 0.5
    """On a fabric of cables, no uplink of a switch is taken out if more than this share of them
    would then be out or down."""
    keep: tuple[str, ...] = ()
    """Hosts and switches whose cables are never taken out, with `*` for any text."""
    isolate_s: PositiveTicks = 300
    """How long a cable is first taken out, from its last trouble. Each relapse doubles that."""
    probation_s: Ticks = 300
    """Its incident ends once it has been back, and clean, for this long."""
    max_wait_s: PositiveTicks = 14_400
    """No link waits longer than this to return, however often it has relapsed."""
    relapse_s: Ticks = 86_400
    """Trouble this soon after a link's last belongs to the same incident."""
    maintenance: tuple[MaintenanceWindow, ...] = ()
    """A list of `{start, end, match}`: times with a zone, and names with `*` for any text."""

    @model_validator(mode="after")
    def _reuse_under_suppress(self) -> Self:
        if self.reuse >= self.suppress:
            raise ValueError("reuse must be under suppress")
        return self
