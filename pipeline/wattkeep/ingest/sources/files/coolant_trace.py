"""Recorded coolant readings as frames: alone, or added to those of a trace of power."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np

from wattkeep.ingest.formats.readers.coolant import Connector, CoolantLog
from wattkeep.ingest.framing.framer import Sealed
from wattkeep.ingest.framing.latest_cooling import LatestCooling
from wattkeep.ingest.sources.files.trace import Trace
from wattkeep.model.errors import InputError, unknown
from wattkeep.model.messages.frames import TICK_MS, Origin, PowerFrame, absent_readings
from wattkeep.model.names import printable
from wattkeep.model.topology.cooling import SAMPLE_S, Cooling, CoolingLayout, Gauge, Loop, is_sample
from wattkeep.model.topology.devices import Device, Level
from wattkeep.model.topology.site import Site
from wattkeep.model.topology.tree import build_tree
from wattkeep.model.units import format_seconds, format_time
from wattkeep.schema.settings import Settings

# Times up to here count from the start of the trace. It is the first day of 1971.
_RELATIVE_MS = 365 * 86_400_000
_STALE_INTERVALS = 2.5
_LONGEST_STALE_S = 3600


class CoolantTrace:
    """Without a site, each connector is a loop that cools no known rack."""

    def __init__(
        self,
        log: CoolantLog,
        site: Site | None,
        settings: Settings,
        names: Mapping[str, str],
        power: Trace | None = None,
    ) -> None:
        self._log, self._power, self._notes = log, power, [*log.notes.values()]
        loops = {names.get(name, name): each for name, each in self._loops(log).items()}
        self.site = power.site if power else site or _bare_site()
        if site is None:
            msb = self.site.tree.names[0]
            own = (Loop(n, msb, (), c.rated_l_per_min, c.coolant) for n, (c, _) in loops.items())
            self.site = replace(self.site, cooling=Cooling(loops=tuple(own)))
        if (layout := self.site.cooling_layout) is None:
            raise InputError(
                f'the site "{self.site.name}" has no `cooling`, so coolant readings have no place '
                "in it; add that section, or leave out --site"
            )
        self._layout = layout
        self._place(loops, layout, power.first_ms if power else 0)
        self.settings = self._adapted(power.settings if power else settings)
        self.ticks = power.ticks if power else len(self._own_ticks())

    def _loops(self, log: CoolantLog) -> dict[str, tuple[Connector, list[tuple[int, float]]]]:
        """By name: the connector, and its share of its unit's power at each time."""
        units: dict[tuple[str, str], list[Connector]] = {}
        for (machine, unit, name, _), connector in log.connectors.items():
            if name:
                units.setdefault((printable(machine), unit), []).append(connector)
        units_of, loops = Counter(machine for machine, _ in units), {}
        for (machine, unit), connectors in units.items():
            # The same heat passes through both sides of a unit.
            kept = [each for each in connectors if not each.primary] or connectors
            if len(kept) < len(connectors):
                self._notes.append(
                    f"The primary side of {machine} is left out: it repeats its heat."
                )
            own = log.connectors.get((connectors[0].machine, unit, "", False))
            pump = [(at, power_w / len(kept)) for at, _, power_w in own.readings] if own else []
            for each in kept:
                parts = machine, unit * (units_of[machine] > 1), each.name * (len(kept) > 1)
                loops["/".join(filter(None, parts))] = each, pump
        return loops

    def _place(
        self,
        loops: Mapping[str, tuple[Connector, list[tuple[int, float]]]],
        layout: CoolingLayout,
        start_ms: int,
    ) -> None:
        index = {name: i for i, name in enumerate(layout.names(Gauge.FLOW))}
        causes = [unknown("loop", name, index) for name in [n for n in loops if n not in index][:5]]
        self._notes += [f"Left out: {cause}" + "." * (cause[-1] != "?") for cause in causes]
        rows = [
            (at + start_ms * (at < _RELATIVE_MS), layout.at[gauge].item(index[name]), value)
            for name, (connector, pump) in loops.items()
            if name in index
            for at, gauge, value in (*connector.readings, *((t, Gauge.PUMP, w) for t, w in pump))
        ]
        if not rows:
            first = next((places[0] for places in self._log.skips.first.values()), "the input")
            raise InputError(
                f"name each file of coolant readings after its loop, or drop --site: {causes[0]}"
                if causes
                else f"{first}: no coolant connector has a reading; check how it was saved"
            )
        if any(connector.untimed for connector, _ in loops.values()):
            self._notes.append("Coolant readings with no time count from the start of the trace.")
        time_ms, position, self._value = np.array(sorted(rows, key=lambda row: row[0])).T
        self._time_ms, self._position = time_ms.astype(np.int64), position.astype(np.int64)
        self._devices = len(loops.keys() & index.keys())

    def _adapted(self, settings: Settings) -> Settings:
        order = np.argsort(self._position, kind="stable")
        gaps_ms = np.diff(self._time_ms[order])[np.diff(self._position[order]) == 0]
        typical_s = float(np.median(gaps_ms[gaps_ms > 0])) / 1000 if gaps_ms.any() else 0
        stale_s = min(_STALE_INTERVALS * typical_s, _LONGEST_STALE_S)
        if stale_s <= settings.cooling.stale_s or "stale_s" in settings.cooling.model_fields_set:
            return settings
        self._notes.append(
            f"Coolant is read every {format_seconds(typical_s)}, so a reading is held for up to "
            f"{format_seconds(stale_s)}."
        )
        return settings.with_overrides([f"cooling.stale_s={stale_s}"])

    def _own_ticks(self) -> list[int]:
        """The samples in which some reading is fresh, up to that of the last. Gaps are jumped."""
        samples = np.unique(self._time_ms // (SAMPLE_S * TICK_MS)).tolist()
        held = int(min(self.settings.cooling.stale_s, _LONGEST_STALE_S)) // SAMPLE_S + 1
        return [
            (sample + 1) * SAMPLE_S - 1
            for first, following in zip(samples, [*samples[1:], samples[-1] + 1], strict=True)
            for sample in range(first, min(following, first + held))
        ]

    def _without_power(self) -> Sealed:
        sensors = self.site.sensors
        empty = [absent_readings(size) for size in np.diff(sensors.domain_bounds).tolist()]
        domains = list(enumerate(zip(sensors.digests, empty, self.site.placements, strict=True)))
        for tick in self._own_ticks():
            yield tick, [PowerFrame(tick, i, Origin.REPLAYED, *parts) for i, parts in domains]

    def frames(self) -> Sealed:
        latest, done = LatestCooling(self._layout), 0
        for tick, frames in self._power.frames() if self._power else self._without_power():
            if not is_sample(tick):
                yield tick, frames
                continue
            due = slice(done, int(np.searchsorted(self._time_ms, (tick + 1) * TICK_MS)))
            latest.add(self._time_ms[due], self._position[due], self._value[due])
            done = due.stop
            for domain, part in enumerate(latest.parts(tick)):
                frames[domain] = msgspec.structs.replace(frames[domain], cooling=part)
            yield tick, frames

    def describe(self) -> dict[str, Any]:
        """The `input` and `notes` of a run's summary."""
        first_s, last_s = (self._time_ms[[0, -1]] / 1000).tolist()
        alone = {"start": format_time(first_s), "duration_s": last_s - first_s, "assumed": {}}
        described = self._power.describe() if self._power else {"input": alone}
        given, skips = described["input"], self._log.skips
        counts = {"readings": len(self._value), "skipped": skips.counts.total()}
        for key, count in (counts | {"devices": self._devices}).items():
            given[key] = given.get(key, 0) + count
        given["assumed"]["loop"] = "the file's name"
        notes = [*described.get("notes", ()), *self._notes]
        notes += [
            f"Coolant readings skipped, {reason}: {count:,}, first at {skips.first[reason][0]}."
            for reason, count in skips.counts.items()
        ]
        if self._power:
            start_s = self._power.first_ms / 1000
            end_s = start_s + given["duration_s"]
            if outside := np.count_nonzero(
                (self._time_ms > (end_s + 1) * 1000)
                | (self._time_ms < (start_s - self.settings.cooling.stale_s) * 1000)
            ):
                notes.append(f"{outside:,} coolant readings lie outside the time of the power.")
        return described | {"notes": notes}


def _bare_site() -> Site:
    """The least tree there is, with no sensor of power."""
    rack = Device("equipment", Level.RACK, ("total",), metered=False)
    return Site("trace", build_tree([Device("total", Level.MSB, metered=False), rack]))
