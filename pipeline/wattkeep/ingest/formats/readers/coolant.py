"""Redfish `CoolantConnector` resources, and the power of the cooling unit that they belong to."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from wattkeep.ingest.formats.batch import ReadOptions, Skip, SkipTally
from wattkeep.ingest.formats.metrics.json_stream import is_json, json_values
from wattkeep.ingest.formats.metrics.parsing import as_text
from wattkeep.ingest.formats.readers.json_metrics import split_name
from wattkeep.ingest.formats.unix_time import parse_time
from wattkeep.ingest.sources.files.finding import TraceFile, open_text
from wattkeep.model.errors import InputError
from wattkeep.model.topology.cooling import HEAT_W_PER_L_MIN_K, PLAUSIBLE, Coolant, Gauge

_PROPERTIES = {
    "FlowLitersPerMinute": Gauge.FLOW,
    "SupplyTemperatureCelsius": Gauge.SUPPLY,
    "ReturnTemperatureCelsius": Gauge.RETURN,
}
_MARKS = re.compile("|".join([*_PROPERTIES, r"ThermalEquipment\\?/"]))
_UNIT_METRICS = re.compile(r"/ThermalEquipment/\w+/[^/]+/EnvironmentMetrics/?$")
_UNIT = re.compile(r"/ThermalEquipment/\w+/([^/]+)")
# Glycol from this share on is nearer to 25% than to water.
_GLYCOL_FROM_PERCENT = 12.5
_HEAT_AGREES = 0.1


@dataclass
class Connector:
    """One connector, or with no `name` the cooling unit itself."""

    machine: str
    name: str
    primary: bool = False
    coolant: Coolant | None = None
    rated_l_per_min: float | None = None
    untimed: int = 0
    readings: list[tuple[int, Gauge, float]] = field(default_factory=list)
    """Times are in milliseconds, and count from the start of the trace if any is `untimed`."""


class CoolantLog:
    """All the coolant readings of some files."""

    def __init__(self, options: ReadOptions) -> None:
        self._interval_s = options.interval_s
        self.connectors: dict[tuple[str, str, str, bool], Connector] = {}
        self.skips = SkipTally()
        self.notes: dict[str, str] = {}

    def read(self, file: TraceFile) -> tuple[bool, bool]:
        """Whether the file holds coolant resources, and whether it holds anything else."""
        found = others = False
        try:
            with open_text(file, lambda _: None) as text:
                if not (is_json(text.head) and any(map(_MARKS.search, text.head))):
                    return False, True
                machine, polled_ms = split_name(text.label)
                for values in json_values(text):
                    for line, reason, _ in values.faults:
                        self.skips.add(reason, 1, iter([f"{file.source}:{line}"]))
                    for line, value in values.found:
                        taken = self._take(value, machine, polled_ms, f"{file.source}:{line}")
                        found, others = found or taken, others or not taken
        except InputError:
            if file.named or found:
                raise
            # The reader of power says why a file of a folder is left out.
        return found, others or not found

    def _take(self, document: Any, machine: str, polled_ms: int | None, place: str) -> bool:
        taken = False
        for resource in _members(document):
            uri = as_text(resource.get("@odata.id"))
            is_unit = bool(_UNIT_METRICS.search(uri)) and "PowerWatts" in resource
            if not (is_unit or _PROPERTIES.keys() & resource.keys()):
                continue
            taken = True
            unit = match[1] if (match := _UNIT.search(uri)) else ""
            name = "" if is_unit else _id_of(resource, uri)
            key = machine, unit, name, "/PrimaryCoolantConnectors/" in uri
            connector = self.connectors.setdefault(key, Connector(machine, name, key[3]))
            try:
                stamp = resource.get("Timestamp") or document.get("Timestamp") or None
                time_ms = parse_time(stamp) or polled_ms
            except ValueError:
                self.skips.add(Skip.BAD_TIME, 1, iter([place]))
                continue
            if time_ms is None:
                time_ms = self._untimed_ms(connector, place)
            self._add(connector, resource, time_ms, place)
        return taken

    def _untimed_ms(self, connector: Connector, place: str) -> int:
        if connector.untimed and self._interval_s is None:
            raise InputError(
                f"{place}: this is a second coolant reading with no time; give --interval, or "
                "put the time in each file's name, like cdu7_20260317T120000.json"
            )
        connector.untimed += 1
        return round((connector.untimed - 1) * min(self._interval_s or 0, 86_400) * 1000)

    def _add(self, to: Connector, resource: Mapping[str, Any], time_ms: int, place: str) -> None:
        status, read = resource.get("Status"), {}
        is_absent = isinstance(status, dict) and status.get("State") == "Absent"
        for key, gauge in (_PROPERTIES if to.name else {"PowerWatts": Gauge.PUMP}).items():
            if key in resource:
                value, (lowest, highest) = _number(resource[key]), PLAUSIBLE[gauge]
                if is_absent or not lowest <= value <= highest:
                    reason = Skip.NO_VALUE if is_absent or math.isnan(value) else Skip.IMPOSSIBLE
                    self.skips.add(reason, 1, iter([place]))
                else:
                    read[gauge] = value
                    to.readings.append((time_ms, gauge, value))
        if 0 < (rated := _number(resource.get("RatedFlowLitersPerMinute"))) < math.inf:
            to.rated_l_per_min = rated
        to.coolant = self._coolant(resource.get("Coolant"), place) or to.coolant
        if len(read) == len(_PROPERTIES):
            flow_rise = read[Gauge.FLOW] * (read[Gauge.RETURN] - read[Gauge.SUPPLY])
            ours_kw = HEAT_W_PER_L_MIN_K[to.coolant or "glycol-25"] * flow_rise / 1000
            theirs_kw = _number(resource.get("HeatRemovedkW"))
            if abs(theirs_kw - ours_kw) > _HEAT_AGREES * max(ours_kw, 10):
                self.notes.setdefault(
                    "heat",
                    f"{place}: HeatRemovedkW says {theirs_kw:.4g} kW, and its flow and "
                    f"temperatures give {ours_kw:.4g} kW, which is what is used.",
                )

    def _coolant(self, described: object, place: str) -> Coolant | None:
        if not isinstance(described, dict) or not described.get("CoolantType"):
            return None
        if (kind := as_text(described["CoolantType"])).casefold() != "water":
            raise InputError(
                f'{place}: the heat capacity of the coolant "{kind[:40]}" is not known; '
                "only water and glycol are, so leave this file out"
            )
        percent = _number(described.get("AdditivePercent"))
        return "glycol-25" if percent >= _GLYCOL_FROM_PERCENT else "water"


def _members(document: object) -> Iterator[Mapping[str, Any]]:
    if isinstance(document, dict):
        yield document
        members = document.get("Members")
        yield from (m for m in members if isinstance(m, dict)) if isinstance(members, list) else ()


def _id_of(resource: Mapping[str, Any], uri: str) -> str:
    name = as_text(resource.get("Id")) or uri.rstrip("/").rpartition("/")[2] or "1"
    return "".join(filter(str.isprintable, name[:100])) or "1"


def _number(value: object) -> float:
    """Of a sensor's excerpt, or a bare value. NaN for none."""
    value = value.get("Reading") if isinstance(value, dict) else value
    try:
        is_number = isinstance(value, int | float | str) and not isinstance(value, bool)
        return float(str(value)) if is_number else math.nan
    except ValueError:
        return math.nan
