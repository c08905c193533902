"""Settings of what is kept and what is raised."""

from pydantic import field_validator

from wattkeep.model.messages.conditions import Severity
from wattkeep.model.units import PositiveTicks, Share, Ticks
from wattkeep.model.validation import Schema
from wattkeep.schema.settings.thresholds import Threshold


class AlertSettings(Schema):
    overload_s: Ticks = 20
    """Page when a device's 7 s mean has stayed over its limit for this long."""
    imbalance: Share = 0.05
    """Warn when a line carries this share more than the mean of its board's three lines."""
    imbalance_load: Share = 0.8
    """A line under this share of its limit raises no such warning."""
    imbalance_s: Ticks = 30
    """The imbalance must last this long."""
    resolve_s: Ticks = 10
    """An alert resolves once its cause has been gone for this long."""
    thresholds: tuple[Threshold, ...] = ()
    """The site's [own rules](../guides/operate.md#your-own-rules)."""

    @field_validator("thresholds")
    @classmethod
    def _named_once(cls, rules: tuple[Threshold, ...]) -> tuple[Threshold, ...]:
        if rules:
            # It reads a file, which most runs never need.
            from wattkeep.schema.alert_rules import RULES

            names = [*RULES, *Severity, *(rule.name for rule in rules)]
            if twice := [name for name in names if names.count(name) > 1]:
                raise ValueError(f'the name "{twice[0]}" is taken; rename this rule')
        return rules


class ResultSettings(Schema):
    rollup_s: PositiveTicks | None = None
    """The span of rows for jobs and for devices under the MSBs. 1 keeps everything.
    Unset, it is 10 s up to 200 devices and 60 s above. A long replay raises it."""

    p70_s: PositiveTicks = 60
    """P70 rows are kept for one minute in each span of this length: that in which an MSB's racks
    were highest together. A multiple of 60."""

    @field_validator("p70_s")
    @classmethod
    def _whole_minutes(cls, span_s: int) -> int:
        if span_s % 60:
            raise ValueError("give whole minutes, like 15m")
        return span_s

    def rollup_for(self, devices: int) -> int:
        return self.rollup_s or (10 if devices <= 200 else 60)
