"""What an OpenADR event asks: a power for each of its intervals.

| signal | type | the site may draw |
|---|---|---|
| `SIMPLE` | `level` | what the operator gives for that level. Level 0 asks nothing |
| `LOAD_DISPATCH` | `setpoint` | that power |
| `LOAD_DISPATCH` | `delta` | that much less than when the event is taken, whatever its sign |
| `LOAD_DISPATCH` | `multiplier` | that share of what it then draws |
| `LOAD_CONTROL` | `x-loadControlCapacity` | the same |
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

_SCALES = {"none": 1.0, "k": 1e3, "M": 1e6, "G": 1e9, "m": 1e-3}
_MOST_INTERVALS = 200
_SHARES = ("LOAD_DISPATCH", "multiplier"), ("LOAD_CONTROL", "x-loadControlCapacity")


@dataclass(frozen=True)
class Interval:
    start: int
    end: int
    power_w: float


@dataclass(frozen=True)
class Event:
    id: str
    modification: int
    is_over: bool
    """Cancelled or completed."""
    is_test: bool
    wants_answer: bool
    fields: Mapping[str, Any]

    @classmethod
    def of(cls, fields: Mapping[str, Any]) -> "Event":
        """From what openleadr has parsed, and checked against the schema."""
        about = fields["event_descriptor"]
        return cls(
            str(about["event_id"]),
            int(about["modification_number"]),
            about["event_status"] in ("cancelled", "completed"),
            str(about.get("test_event") or "false").lower() != "false",
            fields.get("response_required") == "always",
            fields,
        )

    def intervals(self, levels_w: Sequence[float], present_w: float) -> list[Interval]:
        """Of every signal that is understood. Raises ValueError with why there are none."""
        signals = self.fields["event_signals"]
        signals = signals if isinstance(signals, list) else signals["event_signals"]
        found, causes = list[Interval](), list[str]()
        for signal in signals:
            try:
                found += [*self._read(signal, levels_w, present_w)]
            except ValueError as error:
                causes.append(str(error))
        if len(causes) == len(signals):
            raise ValueError("; ".join(causes) or "it has no signal")
        if len(found) > _MOST_INTERVALS:
            raise ValueError(f"it has more than {_MOST_INTERVALS} intervals")
        return found

    def _read(
        self, signal: Mapping[str, Any], levels_w: Sequence[float], present_w: float
    ) -> Iterator[Interval]:
        start = math.floor(self.fields["active_period"]["dtstart"].timestamp())
        for interval in signal["intervals"]:
            # By the standard, each follows the one before and has no start of its own.
            start = (
                math.floor(interval["dtstart"].timestamp()) if interval.get("dtstart") else start
            )
            if not (length := interval.get("duration")):
                raise ValueError("it has no end")
            end = start + math.ceil(length.total_seconds())
            power_w = _power_w(signal, float(interval["signal_payload"]), levels_w, present_w)
            if power_w is not None:
                yield Interval(start, end, power_w)
            start = end


def _power_w(
    signal: Mapping[str, Any], value: float, levels_w: Sequence[float], present_w: float
) -> float | None:
    kind = str(signal["signal_name"]).upper(), signal["signal_type"]
    if not math.isfinite(value):
        raise ValueError(f"it asks for {value}")
    if kind == ("SIMPLE", "level"):
        if value not in range(len(levels_w) + 1):
            raise ValueError(f"openadr.levels gives no power for level {value:g}")
        return levels_w[int(value) - 1] if value else None
    if kind in _SHARES:
        return value * present_w if value < 1 else None
    if kind not in (("LOAD_DISPATCH", "setpoint"), ("LOAD_DISPATCH", "delta")):
        raise ValueError(f"the signal {kind[0]} of type {kind[1]} is not understood")
    unit = signal.get("measurement") or {}
    # Watts taken for kilowatts would be an order that is a thousand times off.
    if unit.get("unit") != "W" or unit.get("scale") not in _SCALES:
        raise ValueError("its power is not given in watts with a scale")
    power_w = value * _SCALES[unit["scale"]]
    if kind[1] == "setpoint":
        return power_w
    return present_w - abs(power_w) if power_w else None
