"""Recorded ports, from their readings to NIC frames."""

from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from wattkeep.ingest.formats.ports.log import PortLog
from wattkeep.ingest.framing.ports import Ports
from wattkeep.ingest.mapping.channels import NO_ROWS, CounterField, PortChannels, Rows
from wattkeep.ingest.sources.files.port_locations import place_ports
from wattkeep.ingest.sources.files.stats import describe_gaps, describe_skips, note_skips
from wattkeep.model.arrays import F64, I64
from wattkeep.model.messages.frames import TICK_MS, NicFrame, Origin
from wattkeep.model.names import first_few
from wattkeep.model.topology.site import Site
from wattkeep.model.units import format_time

# The fabric stage acts only on a frame: often while an incident takes shape, and then now and
# again, so that holds run out.
_ATTENTIVE_S = 15
_IDLE_STEP_S = 10
_JUMP_S = 3600
_LISTED = 5


class PortTrace:
    site: Site
    """Only networks: those of the site given, and one of the ports that it does not describe."""

    def __init__(
        self, log: PortLog, site: Site | None = None, names: Mapping[str, str] | None = None
    ) -> None:
        self._log, self._given = log, site
        self._ports = list(log.ports)
        self.site, locations = place_ports(self._ports, site, names or {})
        used, port = np.unique(np.array(locations, np.int64), axis=0, return_inverse=True)
        bounds = np.searchsorted(used[:, 0], np.arange(len(self.site.networks) + 1))
        self._channels = PortChannels(bounds.tolist(), 0, used[:, 1])
        self._rows = self._gather(port.ravel())
        times_ms = np.unique(np.concatenate([log.rows(name).time_ms for name in log.fields]))
        self._times_ms: I64 = times_ms
        self._sampled: list[int] = np.unique(times_ms // TICK_MS).tolist()

    def _gather(self, port: I64) -> Rows:
        """All readings that can blame a link, by time."""
        parts = [NO_ROWS]
        for name, (_, _, meaning) in self._log.fields.items():
            if not meaning.aside:
                block = self._channels.port_state
                if meaning.counter is not None:
                    block = self._channels.counter(
                        CounterField(name, meaning.counter, meaning.bits)
                    )
                rows = self._log.rows(name)
                parts.append(rows._replace(channel=block.start + port[rows.channel]))
        rows = Rows(*map(np.concatenate, zip(*parts, strict=True)))
        return rows.where(np.argsort(rows.time_ms, kind="stable"))

    def share_done(self, tick: int) -> float:
        return float(np.searchsorted(self._sampled, tick, side="right")) / len(self._sampled)

    def frames(self) -> Iterator[tuple[int, list[NicFrame]]]:
        """Ticks in rising order, with a frame for each network. Most quiet ticks are left out."""
        ports = Ports(self.site, self._channels, Origin.REPLAYED, refresh_s=None)
        ticks = np.array(self._sampled)
        stops = np.searchsorted(self._rows.time_ms, (ticks + 1) * TICK_MS).tolist()
        attentive_until = self._sampled[0]
        for i, (start, stop) in enumerate(pairwise([0, *stops])):
            tick = self._sampled[i]
            frames = ports.frames(tick, self._rows.where(slice(start, stop)))
            yield tick, frames
            if any(frame.states or frame.counts for frame in frames):
                attentive_until = tick + _ATTENTIVE_S
            end = attentive_until + 1
            if i + 1 < len(stops):
                end = min(self._sampled[i + 1], tick + _JUMP_S)
            while (tick := tick + (1 if tick < attentive_until else _IDLE_STEP_S)) < end:
                yield tick, ports.quiet_frames(tick)

    def describe(self) -> dict[str, Any]:
        """What was read, skipped and assumed: the `input` and `notes` of a run's summary."""
        log, times_ms = self._log, self._times_ms
        fields = {name: log.rows(name).in_order() for name in sorted(log.fields)}
        counted = {
            name: rows for name, rows in fields.items() if not log.fields[name].meaning.is_state
        }
        judged = sum(int(rows.lasts.sum()) for rows in counted.values())
        steps_ms = np.concatenate([_steps(rows, rows.time_ms) for rows in fields.values()])
        before_gaps = np.flatnonzero(np.diff(times_ms) > _JUMP_S * TICK_MS)
        stuck = self._saturated(counted)
        described = {
            "readings": log.readings,
            "skipped": log.skips.counts.total(),
            "devices": len(self._ports),
            "counters": judged + log.other_counters,
            "saturated": stuck,
            "start": format_time(times_ms[0] / 1000),
            "duration_s": float(times_ms[-1] - times_ms[0]) / 1000,
            "interval_s": float(np.median(steps_ms)) / 1000 if len(steps_ms) else 1.0,
            "assumed": {**log.assumed, "port_fields": ", ".join(fields)},
            "skipped_by_reason": describe_skips(log.skips),
            "gaps": describe_gaps([times_ms[at : at + 2].tolist() for at in before_gaps]),
        }
        notes = list(log.notes)
        if not len(steps_ms):
            notes.append(
                f"Counters read: {judged + log.other_counters:,}. This is one snapshot, so none "
                "can be seen to rise; save two or more to find faults."
            )
        if stuck:
            listed = first_few([f"{each['counter']} of {each['port']}" for each in stuck], _LISTED)
            notes.append(f"Saturated, and so blind to new faults until cleared: {listed}.")
        notes += [*self._aside_notes(counted), *self._loose_notes(), *note_skips(log.skips)]
        return {"input": described, "notes": notes}

    def _saturated(self, counted: Mapping[str, Rows]) -> list[dict[str, str]]:
        return [
            {"port": self._ports[port].name, "counter": name}
            for name, rows in counted.items()
            if (bits := self._log.fields[name].meaning.bits)
            for port in np.unique(rows.channel[rows.value == 2**bits - 1]).tolist()
        ]

    def _aside_notes(self, counted: Mapping[str, Rows]) -> Iterator[str]:
        for name, rows in counted.items():
            shows = self._log.fields[name].meaning.aside
            if shows and (rise := _steps(rows, rows.value).clip(min=0).sum()):
                yield f"{name} rose by {rise:,.0f}. That shows {shows}, and blames no link."

    def _loose_notes(self) -> Iterator[str]:
        if self._given and len(self.site.networks) > len(self._given.networks):
            loose = first_few(list(self.site.networks[-1].port_names), _LISTED)
            yield f"Not links of the site, and so watched but never rerouted: {loose}."


def _steps(rows: Rows, own: F64 | I64) -> F64:
    """For rows in order, the change in `own` from each to the next of its channel."""
    return np.diff(own.astype(np.float64))[~rows.lasts[:-1]]
