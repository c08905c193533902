"""Settings of the power processors."""

from typing import Self

from pydantic import Field, PositiveInt, model_validator

from wattkeep.model.units import PositiveSeconds, PositiveTicks, PositiveWatts, Share, Ticks
from wattkeep.model.validation import Schema


class SensorSettings(Schema):
    stale_s: PositiveSeconds = 8.0
    """A reading older than this is absent. `replay` raises it to suit slow sampling."""
    missing_s: Ticks = 10
    """A sensor that has been absent for this long raises an alert."""
    frozen_gap: Share = 0.05
    """A reading that stands still is frozen once another sensor has moved this share away."""
    contradiction: Share = 0.25
    """A reading this share under what passes through its sensor is contradicted."""
    jump_s: PositiveTicks = 60
    """A gap in a trace longer than this is jumped, not filled with empty ticks."""


class CalibrationSettings(Schema):
    max_correction: float = Field(0.2, ge=0, lt=1)
    """The most by which a correction may move a reading, as a share of it."""
    drift: Share = 0.05
    """Alert when the learnt correction misses two minutes in a row, by this share on average."""
    memory_s: PositiveSeconds = 3600.0
    """How fast old minutes are forgotten: a time constant, counted in minutes that had data."""


class DimmerSettings(Schema):
    enabled: bool = True
    """Off, wattkeep watches and alerts, and caps nothing below `gpu_limit_w`."""
    gpu_limit_w: PositiveWatts | None = None
    """The limit at which GPUs run when nothing is wrong. Unset, it is the platform's highest."""
    trigger: float = Field(0.97, gt=0, le=1)
    """Cutting starts when a device's 7 s mean passes this share of its limit."""
    target: float | None = Field(None, gt=0, le=1)
    """The share of the limit to steer to. Unset, it is 0.01 under the trigger."""
    deadband: Share = 0.01
    """Caps stand still until the device is this share of its limit under the target."""
    fast_trigger: float = Field(1.1, ge=1)
    """One reading over this share of the limit cuts at once, without waiting for the mean."""
    heat_guard: float = Field(0.1, gt=0, le=1)
    """Once short peaks take a breaker this share of the way to a trip, each such peak cuts."""
    slope: float = Field(1.05, ge=1, le=3)
    """An upper bound on watts at the device for each watt of one GPU's cap."""
    max_raise: float = Field(0.04, gt=0, le=1)
    """How far a cap may stand above what hosts have applied, as a share of the GPU's highest."""
    soft_floor: Share = 0.67
    """All lower priorities go down to this share of the GPU's highest before any goes under it."""
    large_job_gpus: PositiveInt = 1024
    """Pre-training jobs of this size are cut last within their priority."""
    release_s: Ticks = 10
    """A device must stay under the deadband for this long before its caps rise."""
    silent_hold_s: Ticks = 10
    """A silent domain's demands stand for this long. Then its jobs take the fallback."""
    worst_case: bool = True
    """Count missing readings at their worst case. Off only to show what that prevents."""
    drain_slowdown: Share = 0.1
    """Page when one rack costs its job more than this share of its speed."""

    @property
    def target_share(self) -> float:
        return self.trigger - 0.01 if self.target is None else self.target

    @property
    def low_share(self) -> float:
        return self.target_share - self.deadband

    @model_validator(mode="after")
    def _target_under_trigger(self) -> Self:
        if not 0 < self.target_share <= self.trigger:
            raise ValueError("the target must lie above 0, and at or under the trigger")
        return self


class LeaseSettings(Schema):
    lease_s: PositiveTicks = 20
    """A command lapses this long after the tick of its frames."""
    ramp_s: PositiveTicks = 10
    """Hosts reach their fallback within this long after a lease has run out."""
    actuation_s: Ticks = 6
    """The longest that a host takes to apply a cap."""
    fallback: bool = True
    """Hosts fall back when a lease runs out. Off only to show what that prevents."""
