"""Redfish resources as metrics, each named for the part that it measures."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from wattkeep.ingest.formats.metrics.parsing import Metric, Value, as_text, flatten
from wattkeep.ingest.formats.unix_time import parse_time

REDFISH = "redfish"
_QUANTITY = re.compile(r"Watts|kWh|Joules")
_CONTAINERS = frozenset({"", "redfish", "v1", "Metrics", "EnvironmentMetrics", "Reading"})
_SENSOR_UNITS = {"Power": "W", "EnergykWh": "kWh", "EnergyJoules": "J", "EnergyWh": "Wh"}
_MEMBER = re.compile(r"/?(PowerControl|PowerSupplies)/(\d{1,6})/(.+)")
_SWEEP_MS = 10_000
"""A BMC reads its sensors one after another, within this time."""


def is_redfish(document: Mapping[str, Any]) -> bool:
    marks = ("@odata.id", "@odata.type", "PowerControl", "MetricValues")
    return any(mark in document for mark in marks)


def redfish_metrics(resource: Mapping[str, Any], time_ms: int | None = None) -> list[Metric]:
    """`time_ms` is for readings that carry no time. Raises ValueError."""
    time_ms = parse_time(resource.get("Timestamp") or None) or time_ms
    metrics: list[Metric] = []
    for member in [resource, *_objects(resource, "Members")]:
        if "MetricValues" in member:
            metrics += _as_one_moment(list(_report(member, time_ms)))
        elif "Reading" in member:
            metrics += _sensor(member, parse_time(member.get("ReadingTime") or None) or time_ms)
        else:
            metrics += [*_power(member, time_ms), *_excerpts(member, time_ms)]
    return _as_one_moment(metrics)


def _power(resource: Mapping[str, Any], time_ms: int | None) -> Iterator[Metric]:
    """The older Power resource, with the whole chassis and its PSUs."""
    chassis = "".join(_path(resource)[-2:-1])
    for array in ("PowerControl", "PowerSupplies"):
        for i, member in enumerate(_objects(resource, array)):
            fields = {key: v for key, v in flatten(member).items() if _QUANTITY.search(key)}
            if fields and not _is_absent(member):
                tags = {"name": _member_name(array, i, member.get("Name")), "chassis": chassis}
                yield Metric(REDFISH, tags, fields, time_ms)


def _member_name(array: str, index: int, name: object) -> str:
    if array == "PowerSupplies":
        return f"psu {index + 1}"
    # After the first come subsystems, such as the CPUs or the memory.
    return f"{name or 'control'} {index}" if index else "system"


def _excerpts(resource: Mapping[str, Any], time_ms: int | None) -> Iterator[Metric]:
    """EnvironmentMetrics, PowerSupplyMetrics, a PDU's outlets and circuits, and their like."""
    fields: dict[str, Value] = {}
    for key, value in flatten(resource).items():
        name, _, last = key.rpartition(".")
        # The Reading of a limit is the power drawn, and its SetPoint is the limit.
        wanted = "SetPoint" if "Limit" in name else "Reading"
        if _QUANTITY.search(key) and not key.startswith("Oem.") and (last == wanted or not name):
            fields[name or key] = value
    if not _is_absent(resource):
        yield Metric(REDFISH, {"name": _part_name(_path(resource), resource)}, fields, time_ms)


def _sensor(sensor: Mapping[str, Any], time_ms: int | None) -> Iterator[Metric]:
    name = as_text(sensor.get("Id") or "".join(_path(sensor)[-1:]) or sensor.get("Name"))
    kind = as_text(sensor.get("ReadingType"))
    unit = as_text(sensor.get("ReadingUnits")).replace(".", "") or _SENSOR_UNITS.get(kind, kind)
    side = sensor.get("PhysicalSubContext")
    if side == "Output" and "out" not in name.lower():
        name += " output"
    if not _is_absent(sensor):
        fields = flatten({"Reading": sensor["Reading"]})
        yield Metric(REDFISH, {"name": name, "unit": unit}, fields, time_ms)


def _report(report: Mapping[str, Any], time_ms: int | None) -> Iterator[Metric]:
    for entry in _objects(report, "MetricValues"):
        cells = flatten(entry)
        uri, _, pointer = as_text(cells.get("MetricProperty")).partition("#")
        pointer = pointer.strip("/").removesuffix("Reading").strip("/")
        path = [step for step in uri.split("/") if step not in _CONTAINERS]
        if member := _MEMBER.fullmatch(pointer):
            name, key = _member_name(member[1], int(member[2]), None), member[3]
        elif pointer:
            name, key = _part_name(path, {}), pointer
        elif path:
            name, key = path[-1], "Reading"
        else:
            context = as_text(cells.get("Oem.Dell.ContextID"))
            name, key = context, as_text(cells.get("MetricId")) or "Reading"
        fields = {key.replace("/", "."): cells.get("MetricValue", "")}
        at_ms = parse_time(entry.get("Timestamp") or None) or time_ms
        yield Metric(REDFISH, {"name": name}, fields, at_ms)


def _as_one_moment(metrics: list[Metric]) -> list[Metric]:
    """Where each sensor has one reading, they are a snapshot, and take the time of its last."""
    sensors = {(metric.tags["name"], *metric.fields) for metric in metrics}
    last_ms = max((metric.time_ms for metric in metrics if metric.time_ms), default=None)
    if last_ms is None or len(sensors) < len(metrics):
        return metrics
    return [
        metric._replace(time_ms=last_ms)
        if last_ms - (metric.time_ms or last_ms) <= _SWEEP_MS
        else metric
        for metric in metrics
    ]


def _part_name(path: list[str], resource: Mapping[str, Any]) -> str:
    """Like `Processors GPU_0` or `PowerSupplies Bay1`. Empty for a whole machine."""
    if len(path) < 2:
        return "psu 1" if "PowerSupply" in as_text(resource.get("@odata.type")) else ""
    collection, member = path[-2:]
    is_whole = collection in ("Chassis", "Systems", "Mains") or collection.endswith("PDUs")
    if is_whole and not re.search("gpu|cpu|module|switch", member, re.IGNORECASE):
        return ""
    return f"{collection} {member}"


def _path(resource: Mapping[str, Any]) -> list[str]:
    return [s for s in as_text(resource.get("@odata.id")).split("/") if s not in _CONTAINERS]


def _objects(resource: Mapping[str, Any], key: str) -> list[Mapping[str, Any]]:
    array = resource.get(key)
    return [entry for entry in array if isinstance(entry, dict)] if isinstance(array, list) else []


def _is_absent(resource: Mapping[str, Any]) -> bool:
    status = resource.get("Status")
    return isinstance(status, dict) and status.get("State") == "Absent"
