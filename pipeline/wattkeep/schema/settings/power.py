"""Settings of the power processors."""

from typing import Annotated, Literal, Self, TypeVar

from pydantic import BeforeValidator, Field, PositiveInt, model_validator

from wattkeep.model.arrays import F64
from wattkeep.model.units import (
    Accuracy,
    PositiveSeconds,
    PositiveTicks,
    PositiveWatts,
    Share,
    Ticks,
)
from wattkeep.model.validation import Schema

MEMORY_S = 120
USUAL_TRIGGER = 0.97
_AUTO_MARGIN = 0.005
_Shares = TypeVar("_Shares", float, F64)


def auto_trigger(accuracy: _Shares) -> _Shares:
    """The highest share of its limit that a meter of this accuracy can vouch for."""
    return 1 - accuracy - _AUTO_MARGIN


def _trigger(value: object) -> object:
    if str(value).strip().lower() == "auto":
        return "auto"
    try:
        share = float(str(value))
    except ValueError:
        raise ValueError(f'"{value}" is no trigger; write it like 0.97, or auto') from None
    if not 0 < share <= 1:
        raise ValueError(f'"{value}" should be finite, above 0, and less than or equal to 1')
    return share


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
    meter_accuracy: Accuracy = 0.01
    """The most by which a board's meter is off, unless the site gives its own `accuracy`."""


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
    trigger: Annotated[float | Literal["auto"], BeforeValidator(_trigger)] = USUAL_TRIGGER
    """Cutting starts when a device's 7 s mean passes this share of its limit. With `auto`, its
    worst second is held under the highest line that its meter can vouch for."""
    memory_s: Annotated[Ticks, Field(le=MEMORY_S)] = MEMORY_S
    """Caps must fit the worst load of so long, and are then held close to the trigger. With 0,
    they follow the last 7 s alone, and keep a wider margin."""
    target: float | None = Field(None, gt=0, le=1)
    """The share of the limit to steer to. Unset, it is 0.01 under the trigger, or 0.001 where the
    worst load is known."""
    deadband: Share = 0.01
    """Caps stand still until the device is this share of its limit under the target. A tenth of it
    goes with the closer target."""
    fast_trigger: float = Field(1.1, ge=1)
    """One reading over this share of the limit cuts at once, without waiting for the mean."""
    heat_guard: float = Field(0.1, gt=0, le=1)
    """Once short peaks take a breaker this share of the way to a trip, each such peak cuts."""
    start_caps: bool = True
    """Hold idle GPUs and new jobs at a cap that their breakers can bear until a cut could land."""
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
    def trigger_share(self) -> float:
        """Under `auto`, that of a device whose meter cannot vouch for more."""
        return USUAL_TRIGGER if self.trigger == "auto" else self.trigger

    @property
    def target_share(self) -> float:
        return self.trigger_share - 0.01 if self.target is None else self.target

    @property
    def low_share(self) -> float:
        return self.target_share - self.deadband

    @model_validator(mode="after")
    def _target_under_trigger(self) -> Self:
        if self.trigger == "auto" and not self.memory_s:
            raise ValueError("`trigger: auto` works from the worst load, so memory_s cannot be 0")
        if not 0 < self.target_share <= self.trigger_share:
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
