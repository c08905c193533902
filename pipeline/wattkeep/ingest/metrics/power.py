"""What a metric says about power: whose it is, its readings, its limit and why it is slowed."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import NamedTuple

from wattkeep.ingest.energy import JOULES_PER_UNIT
from wattkeep.ingest.metrics.parsing import Metric, Value
from wattkeep.ingest.metrics.vocabulary import (
    Level,
    Meaning,
    is_limit,
    read_name,
    telling_words,
    unit_of,
    words,
)
from wattkeep.model.frames import Throttle
from wattkeep.model.units import WATTS_PER_UNIT

PER_UNIT = WATTS_PER_UNIT | JOULES_PER_UNIT
MIG_TAG = "GPU_I_ID"
# Not `job`, which Prometheus sets to the name of the scrape.
JOB_TAGS = ("hpc_job", "slurm_job_id", "job_id", "jobid", "job_name", "exported_pod", "pod")
EQUIPMENT_TAGS = ("pdu", "rack", "rpp", "panel", "sb", "msb")

# Telegraf's `host` and Prometheus's `instance` name the collector, so other tags come first.
_HOST_TAGS = ("hostname", "server", "node", "nodename", "machine", "agent_host", "instance", "host")
_DEVICE_TAGS = ("device", "device_id", "device_name", "meter", "outlet", "sensor", "sensor_id")
_LAST_TAGS = ("name", "id", "index", "uuid")
_GPU_TAGS = ("gpu", "gpu_index", "gpu_id")
_PSU_TAGS = ("psu", "psu_id")
_QUANTITY_TAGS = ("metric", "field", "_field", "measurement", "__name__")
_ASPECT_TAGS = ("stat", "statistic", "component", "domain", "direction", "type", "kind")
_VALUE_FIELDS = frozenset({"value", "gauge", "counter", "untyped", "reading", "_value"})
_BMC = ("ipmi", "redfish")
_PART = re.compile(r"(?:(gpu|nvidia)|psu)[-_ ]?(\d+)", re.IGNORECASE)
_PORT = re.compile(r":\d+$")
_AMOUNT = re.compile(r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*([A-Za-z]*)\s*", re.ASCII)
_NVML_REASONS = {Throttle.CAP: 0x4, Throttle.THERMAL: 0x20 | 0x40, Throttle.BRAKE: 0x80}
_REASON_WORDS = {"cap": Throttle.CAP, "thermal": Throttle.THERMAL, "brake": Throttle.BRAKE}
_REASONS = re.compile(r"clocks?_(?:throttle|event)_reasons?(?:_(\w+))?$", re.IGNORECASE)


class Subject(NamedTuple):
    """What a metric's tags say it is about."""

    machine: str
    """A host, a rack or a meter. Empty if no tag names one."""
    part: str
    """Like `gpu3` or `psu1`, or empty."""
    kind: str
    """The one of `EQUIPMENT_TAGS` that names the machine, or empty."""


@dataclass(frozen=True)
class PowerField:
    key: str
    """In the metric's fields."""
    label: str
    """As a user would name it."""
    meaning: Meaning


def host_of(metric: Metric) -> str | None:
    keys = ("source", "address", *_HOST_TAGS) if metric.name.startswith("redfish") else _HOST_TAGS
    for key in _present(tuple(metric.tags), keys):
        if host := metric.tags[key]:
            return _PORT.sub("", host) if key == "instance" else host
    return None


def job_label(metric: Metric) -> str | None:
    job = _tag(metric.tags, JOB_TAGS)
    # On an idle GPU, Prometheus fills `pod` with the exporter's own.
    return job if job and "dcgm-exporter" not in job else None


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


def subject_of(metric: Metric) -> Subject:
    tags, host = metric.tags, host_of(metric) or ""
    kinds = _present(tuple(tags), EQUIPMENT_TAGS)
    on_gpu = metric.name.startswith(("nvidia", "gpu")) or (not metric.name and "uuid" in tags)
    if gpu := _tag(tags, (*_GPU_TAGS, "index", "uuid") if on_gpu else _GPU_TAGS):
        return _part_of(host or (tags[kinds[0]] if kinds else ""), "gpu", gpu)
    if metric.name.startswith(_BMC):
        member = tags.get("member_id", "")
        is_psu = metric.name.endswith("supplies") and member.isdecimal() and len(member) < 10
        return Subject(host, f"psu{int(member) + 1}" if is_psu else "", "")
    psu, device = _tag(tags, _PSU_TAGS), _tag(tags, _DEVICE_TAGS)
    # Beside a host, `rack` says where the host stands, unless the metric is named for racks.
    named = [key for key in kinds if key.lower() in metric.name.lower()]
    kind = next(iter(named or (kinds if psu or not (host or device) else ())), "")
    machine = tags[kind] if kind else host
    if psu:
        return _part_of(machine or device, "psu", psu)
    if not machine:
        return Subject(device or _tag(tags, _LAST_TAGS), "", "")
    if part := _PART.fullmatch(device):
        return _part_of(machine, "gpu" if part[1] else "psu", part[2])
    device = device or tags.get("index", "")
    return Subject(f"{machine}/{device}" if device else machine, "", kind.lower())


def power_fields(metric: Metric, named: str | None = None) -> tuple[PowerField, ...]:
    """The fields of power and energy, or those that match `named`, whatever they are called."""
    tags = metric.tags
    said = _tag(tags, ("unit", "units")), _tag(tags, _ASPECT_TAGS), _tag(tags, ("phase",))
    return _power_fields(metric.name, sensor_of(metric), tuple(metric.fields), said, named)


def sensor_of(metric: Metric) -> str:
    """The tag that says what is measured, where the metric's own name does not."""
    if metric.name.startswith(_BMC):
        return metric.tags.get("name", "")
    return _tag(metric.tags, _QUANTITY_TAGS)


def label_of(name: str, sensor: str, key: str) -> str:
    """A field called `value` goes by the name of its sensor or metric."""
    label = (sensor or name or key) if key.lower() in _VALUE_FIELDS else key
    return label.encode(errors="replace").decode()


def locate(subject: Subject, meaning: Meaning) -> tuple[str, Meaning]:
    """The device that a field measures, and the field's meaning once the tags are heard."""
    if subject.part.startswith("gpu"):
        # A module's or a memory's power is a poor stand-in for the GPU's own.
        aside = meaning.level is Level.MODULE or (meaning.level is Level.OTHER and meaning.part)
        meaning = replace(meaning, level=Level.PROCESSOR, rank=meaning.rank + 100 * bool(aside))
    elif subject.part:
        out = meaning.level in (Level.TOTAL_OUTPUT, Level.PSU_OUTPUT)
        meaning = replace(meaning, level=Level.PSU_OUTPUT if out else Level.PSU_INPUT)
    return "/".join(filter(None, (subject.machine, subject.part or meaning.part))), meaning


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


def _part_of(machine: str, kind: str, tag: str) -> Subject:
    match = _PART.fullmatch(tag)
    number = match[2] if match else tag
    if not machine and not match and not tag.isdecimal():
        return Subject(tag, "", "")
    return Subject(machine, kind + number if number.isdecimal() else f"{kind}-{number}", "")


def _tag(tags: Mapping[str, str], wanted: tuple[str, ...]) -> str:
    for key in _present(tuple(tags), wanted):
        if tags[key]:
            return tags[key]
    return ""


@lru_cache(maxsize=8192)
def _present(keys: tuple[str, ...], wanted: tuple[str, ...]) -> tuple[str, ...]:
    """Those of `keys` that are wanted in any letter case, in the order of `wanted`."""
    lowered = {key.lower(): key for key in keys}
    return tuple(lowered[key] for key in wanted if key in lowered)
