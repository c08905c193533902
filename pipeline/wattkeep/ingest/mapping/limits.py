"""What a metric says about a GPU's power limit, and why the GPU is slowed."""

import math
import re
from functools import lru_cache

from wattkeep.ingest.formats.metrics.parsing import Metric, Value
from wattkeep.ingest.mapping.guessing.power_fields import PER_UNIT, amount, label_of
from wattkeep.ingest.mapping.guessing.vocabulary import (
    is_limit,
    unit_of,
    words,
)
from wattkeep.model.messages.frames import Throttle
from wattkeep.model.units import WATTS_PER_UNIT

_NVML_REASONS = {Throttle.CAP: 0x4, Throttle.THERMAL: 0x20 | 0x40, Throttle.BRAKE: 0x80}
_REASON_WORDS = {"cap": Throttle.CAP, "thermal": Throttle.THERMAL, "brake": Throttle.BRAKE}
_REASONS = re.compile(r"clocks?_(?:throttle|event)_reasons?(?:_(\w+))?$", re.IGNORECASE)


def power_limit_w(metric: Metric) -> float | None:
    """The limit in force. The enforced one counts, where the metric also has the one asked for."""
    for key, factor in _limit_fields(metric.name, tuple(metric.fields)):
        if (limit_w := _usable(metric.fields[key], factor)) > 0:
            return limit_w
    return None


def throttle_reasons(metric: Metric) -> Throttle | None:
    """None if the metric does not say. It may give NVML's bit mask, or a field for each reason."""
    found = None
    for key, reason in _reason_fields(metric.name, tuple(metric.fields)):
        value = metric.fields[key]
        if reason is not None:
            active = value in (1, "Active", "active")
            found = (found or Throttle(0)) | (reason if active else Throttle(0))
        elif (mask := _mask(value)) is not None:
            bits = sum(flag for flag, nvml in _NVML_REASONS.items() if mask & nvml)
            found = (found or Throttle(0)) | Throttle(bits)
    return found


@lru_cache(maxsize=8192)
def _limit_fields(name: str, keys: tuple[str, ...]) -> tuple[tuple[str, float], ...]:
    labels = {key: label_of(name, "", key) for key in keys}
    limits = [key for key in keys if is_limit(labels[key]) and "module" not in words(labels[key])]
    limits.sort(key=lambda key: "enforced" not in labels[key].lower())
    return tuple((key, WATTS_PER_UNIT.get(unit_of(labels[key]) or "W", math.nan)) for key in limits)


@lru_cache(maxsize=8192)
def _reason_fields(name: str, keys: tuple[str, ...]) -> tuple[tuple[str, Throttle | None], ...]:
    found: list[tuple[str, Throttle | None]] = []
    for key in keys:
        if match := _REASONS.search(label_of(name, "", key).replace(".", "_")):
            said = words(match[1] or "active")
            if said == ["active"]:
                found.append((key, None))
            elif not {"counters", "ns"}.intersection(said):
                found += [(key, _REASON_WORDS[word]) for word in said if word in _REASON_WORDS]
    return tuple(found)


def _mask(value: Value) -> int | None:
    if isinstance(value, str) and re.fullmatch(r"0x[0-9a-fA-F]{1,16}", value):
        return int(value, 16)
    number = _usable(value, 1.0)
    return None if math.isnan(number) else int(number)


def _usable(value: Value, factor: float) -> float:
    number, unit = amount(value)
    is_code = number >= 0x7FFFFFF0 and (
        number - 0x7FFFFFF0 in (0, 1, 2, 3)
        or any(math.isclose(number, code, rel_tol=1e-5) for code in (2.0**47, 2.0**63))
    )
    if is_code or not 0 <= number < math.inf:
        return math.nan
    return number * (PER_UNIT.get(unit, math.nan) if unit else factor)
