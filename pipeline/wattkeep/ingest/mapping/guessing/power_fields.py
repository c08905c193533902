"""Which fields of a metric are power or energy, and the amounts in them."""

import math
import re
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import lru_cache

from wattkeep.ingest.formats.energy import JOULES_PER_UNIT
from wattkeep.ingest.formats.metrics.parsing import Metric, Value
from wattkeep.ingest.mapping.guessing.vocabulary import (
    STAND_IN_RANK,
    Meaning,
    PowerLevel,
    read_name,
    read_rule,
    telling_words,
    unit_of,
)
from wattkeep.ingest.mapping.rules import guided_rule
from wattkeep.ingest.mapping.subjects import BMC_METRICS, Subject, first_tag
from wattkeep.model.units import WATTS_PER_UNIT

PER_UNIT = WATTS_PER_UNIT | JOULES_PER_UNIT
_QUANTITY_TAGS = ("metric", "field", "_field", "measurement", "__name__")
_ASPECT_TAGS = ("stat", "statistic", "component", "domain", "direction", "type", "kind")
_VALUE_FIELDS = frozenset({"value", "gauge", "counter", "untyped", "reading", "_value"})
_AMOUNT = re.compile(r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*([A-Za-z]*)\s*", re.ASCII)


@dataclass(frozen=True, eq=False)
class PowerField:
    """They come from a cache, and are equal only to themselves, so that they hash quickly."""

    key: str
    """In the metric's fields."""
    label: str
    """As a user would name it."""
    meaning: Meaning


def power_fields(metric: Metric, named: str | None = None) -> tuple[PowerField, ...]:
    """The fields of power and energy, or those that match `named`, whatever they are called."""
    tags = metric.tags
    said = (
        first_tag(tags, ("unit", "units")),
        first_tag(tags, _ASPECT_TAGS),
        first_tag(tags, ("phase",)),
    )
    return _power_fields(metric.name, sensor_of(metric), tuple(metric.fields), said, named)


def sensor_of(metric: Metric) -> str:
    """The tag that says what is measured, where the metric's own name does not."""
    if metric.name.startswith(BMC_METRICS):
        return metric.tags.get("name", "")
    return first_tag(metric.tags, _QUANTITY_TAGS)


def label_of(name: str, sensor: str, key: str) -> str:
    """A field called `value` goes by the name of its sensor or metric."""
    label = (sensor or name or key) if key.lower() in _VALUE_FIELDS else key
    return label.encode(errors="replace").decode()


def locate(subject: Subject, meaning: Meaning) -> tuple[str, Meaning]:
    """The device that a field measures, and the field's meaning once the tags are heard."""
    if subject.part:
        meaning = of_a_part(meaning, subject.part.startswith("gpu"))
    return "/".join(filter(None, (subject.machine, subject.part or meaning.part))), meaning


@lru_cache(maxsize=4096)
def of_a_part(meaning: Meaning, is_gpu: bool) -> Meaning:
    if is_gpu:
        # A module's or a memory's power is a poor stand-in for the GPU's own.
        aside = meaning.level is PowerLevel.MODULE or (
            meaning.level is PowerLevel.OTHER and meaning.part
        )
        rank = meaning.rank + STAND_IN_RANK * bool(aside)
        return replace(meaning, level=PowerLevel.PROCESSOR, rank=rank)
    out = meaning.level in (PowerLevel.TOTAL_OUTPUT, PowerLevel.PSU_OUTPUT)
    return replace(meaning, level=PowerLevel.PSU_OUTPUT if out else PowerLevel.PSU_INPUT)


def amount(value: Value) -> tuple[float, str | None]:
    """The number in a field, or NaN, and its unit if it is text like `71.5 W`."""
    if isinstance(value, str):
        match = _AMOUNT.fullmatch(value)
        unit = unit_of(match[2]) if match else None
        return (float(match[1]), unit) if match and (unit or not match[2]) else (math.nan, None)
    if isinstance(value, bool) or abs(value) > 1e300:
        return math.nan, None
    return float(value), None


@lru_cache(maxsize=8192)
def _power_fields(
    name: str, sensor: str, keys: tuple[str, ...], said: tuple[str, str, str], named: str | None
) -> tuple[PowerField, ...]:
    unit, aspect, phase = said
    found = []
    for key in keys:
        label = label_of(name, sensor, key)
        by_user = bool(named and any(_matches(t, named) for t in (label, key.rpartition(".")[2])))
        if named and not by_user and not _matches(sensor, named):
            continue
        if rule := guided_rule(label):
            found.append(PowerField(key, label, read_rule(rule)))
            continue
        if key.lower() in _VALUE_FIELDS:
            unit_tag = unit
            spoken = f"{name} {sensor}" if not sensor or unit_of(name) else sensor
        elif read_name(key, "", by_user):
            # Its own name says power, so a `unit` tag that does not is about something else.
            unit_tag = unit if unit_of(unit) and not unit_of(key) else ""
            spoken = f"{sensor or telling_words(name)} {key}"
        else:
            continue
        spoken = f"{telling_words(aspect)} {phase} {spoken}"
        if meaning := read_name(spoken, unit_tag, by_user):
            found.append(PowerField(key, label, meaning))
    return tuple(found)


def _matches(text: str, pattern: str) -> bool:
    text, pattern = text.casefold(), pattern.casefold()
    return text == pattern or fnmatchcase(text, pattern)
