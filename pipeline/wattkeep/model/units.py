"""Quantities with units, as people write and read them."""

import math
import re
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Annotated, Literal, NamedTuple

from pydantic import BeforeValidator, Field

# Case matters only where it is the whole difference, between mW and MW.
WATTS_PER_UNIT = {"mW": 1e-3, "W": 1.0, "kW": 1e3, "MW": 1e6, "GW": 1e9}
_POWER_WORDS = {"w": "W", "watt": "W", "kw": "kW", "gw": "GW"} | {
    f"{prefix}watt": unit for prefix, unit in (("milli", "mW"), ("kilo", "kW"), ("mega", "MW"))
}
_SECONDS_PER_UNIT = {"ms": 1e-3, "s": 1.0, "m": 60.0, "min": 60.0, "h": 3600.0, "d": 86400.0}
_QUANTITY = re.compile(r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*([A-Za-z]*)\s*")


def _parse(
    value: object, factor_of: Callable[[str], float | None], what: str, examples: str
) -> float:
    match = _QUANTITY.fullmatch(str(value))
    if match is None or (factor := factor_of(match[2])) is None:
        raise ValueError(f'"{value}" is not {what}; write it like {examples}')
    amount = float(match[1]) * factor
    if not math.isfinite(amount) or amount < 0:
        raise ValueError(f'"{value}" is out of range; {what} is finite and not negative')
    return amount


def power_unit(word: str) -> str | None:
    """The unit that a word names. `mw` names none: it could be milliwatts or megawatts."""
    if word in WATTS_PER_UNIT:
        return word
    return _POWER_WORDS.get(word.lower().replace("watts", "watt"))


def parse_watts(value: object) -> float:
    """Read `440kW`, `3.125 MW` or a bare number of watts. Raises ValueError."""

    def factor_of(word: str) -> float | None:
        return WATTS_PER_UNIT.get(power_unit(word or "W") or "")

    return _parse(value, factor_of, "a power", "960W, 440kW or 3.1MW")


def parse_seconds(value: object) -> float:
    """Read `10m`, `90s`, `250ms` or a bare number of seconds. Raises ValueError."""
    return _parse(value, (_SECONDS_PER_UNIT | {"": 1.0}).get, "a duration", "90s, 10m or 2h")


def parse_volts(value: object) -> float:
    factors = {"": 1.0, "V": 1.0, "v": 1.0, "kV": 1e3, "kv": 1e3, "KV": 1e3}
    return _parse(value, factors.get, "a voltage", "415V")


class Rating(NamedTuple):
    amount: float
    unit: Literal["W", "VA", "A"]


def parse_rating(value: object) -> Rating:
    """Read `300kW`, `500kVA` or `60A`. Raises ValueError."""
    text, examples = str(value).strip().lower(), "190kW, 500kVA or 250A"
    if text.endswith("va"):
        return Rating(
            _parse(text, {"va": 1.0, "kva": 1e3, "mva": 1e6}.get, "a rating", examples), "VA"
        )
    if text.endswith("a"):
        return Rating(_parse(text, {"a": 1.0, "ka": 1e3}.get, "a rating", examples), "A")
    return Rating(parse_watts(value), "W")


def from_percent(value: object) -> object:
    """`80%` as 0.8. Anything else stays as it is."""
    if isinstance(value, str) and re.fullmatch(r"\d+(\.\d+)? ?%", value):
        return float(value[:-1]) / 100
    return value


Volts = Annotated[float, BeforeValidator(parse_volts), Field(gt=0)]
Watts = Annotated[float, BeforeValidator(parse_watts)]
PositiveWatts = Annotated[float, BeforeValidator(parse_watts), Field(gt=0)]
Seconds = Annotated[float, BeforeValidator(parse_seconds)]
PositiveSeconds = Annotated[float, BeforeValidator(parse_seconds), Field(gt=0)]
Ticks = Annotated[int, BeforeValidator(parse_seconds)]
"""A whole number of seconds."""
PositiveTicks = Annotated[int, BeforeValidator(parse_seconds), Field(gt=0)]
Share = Annotated[float, Field(ge=0, le=1)]
Accuracy = Annotated[float, BeforeValidator(from_percent), Field(gt=0, le=0.2)]
"""The most by which a meter is off, as a share of its reading."""


def format_watts(power_w: float) -> str:
    """Four significant digits in the unit that suits: `960 W`, `435.4 kW`, `3.125 MW`."""
    for unit, from_w in (("GW", 1e9), ("MW", 1e6), ("kW", 1e4)):
        if abs(power_w) >= from_w * 0.99995:
            return f"{power_w / WATTS_PER_UNIT[unit]:.4g} {unit}"
    return f"{power_w:.4g} W"


def format_seconds(duration_s: float) -> str:
    """`45 s`, `4 min 58 s` or `6 h 30 min`."""
    if duration_s < 119.5:
        return f"{duration_s:.3g} s"
    minutes, seconds = divmod(round(duration_s), 60)
    if minutes < 120:
        return f"{minutes} min {seconds} s" if seconds else f"{minutes} min"
    hours, minutes = divmod(minutes, 60)
    return f"{hours} h {minutes} min" if minutes else f"{hours} h"


def format_time(unix_s: float) -> str:
    """RFC 3339 in UTC, with milliseconds only when there are some."""
    moment = datetime.fromtimestamp(round(unix_s, 3), UTC)
    text = moment.isoformat(timespec="milliseconds" if moment.microsecond else "seconds")
    return text.replace("+00:00", "Z")
