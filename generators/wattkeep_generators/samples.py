"""The simulator's readings as collectors would send them: one message for each.

Simulated sensors are read at the start of a tick, so a gateway that holds each sample until the
next one seals the very frames that these came from.
"""

from collections import Counter as Tally
from collections.abc import Iterator, Mapping, Sequence

import msgspec
import numpy as np

from wattkeep.bus.topics import SAMPLE_KINDS
from wattkeep.ingest.mapping.cooling import COOLING_METRIC
from wattkeep.ingest.sources.live.control_metrics import JOB_METRIC, TICK_METRIC
from wattkeep.model.arrays import Bools
from wattkeep.model.messages.frames import (
    TICK_MS,
    Counter,
    Frame,
    NicFrame,
    PortState,
    PowerFrame,
    Readings,
    Throttle,
)
from wattkeep.model.topology.site import Site
from wattkeep.model.topology.wiring import LINES

# So that a gateway which starts later learns the jobs too.
_JOBS_EVERY_S = 10
_NS_PER_MS = 1_000_000
_NVML_BITS = {Throttle.CAP: 0x4, Throttle.THERMAL: 0x40, Throttle.BRAKE: 0x80}
_COUNTER_FIELDS: Mapping[int, str] = {Counter.DOWNS: "downs", Counter.ERRORS: "errors"}
_ESCAPES = str.maketrans({",": r"\,", " ": r"\ ", "=": r"\="})


class _Series:
    """Line protocol, or Telegraf's JSON where a tag has what line protocol cannot spell."""

    def __init__(self, name: str, **tags: str) -> None:
        self._name, self._tags = name, tags
        self._plain = not any(mark in value for value in tags.values() for mark in '\\"')
        self._head = ",".join([name, *(f"{k}={v.translate(_ESCAPES)}" for k, v in tags.items())])

    def at(self, time_ms: int, **fields: float | bool) -> bytes:
        if not self._plain:
            point = {"name": self._name, "tags": self._tags, "fields": fields, "timestamp": time_ms}
            return msgspec.json.encode(point)
        cells = ",".join(f"{key}={str(value).lower()}" for key, value in fields.items())
        return f"{self._head} {cells} {time_ms * _NS_PER_MS}".encode()


class SampleWriter:
    def __init__(self, site: Site) -> None:
        self._site = site
        tree, layout = site.tree, site.sensors
        self._sensors: dict[int, tuple[str, _Series, str]] = {}
        """For each position: its topic, series and field."""
        self._msb_meter: dict[int, int] = {}
        for device, position in zip(layout.metered.tolist(), layout.meter.tolist(), strict=True):
            kind = "rack" if tree.is_rack[device] else "rpp"
            self._sensors[position] = kind, _Series("meter", device=tree.names[device]), "power_w"
            if tree.parent[device] < 0:
                self._msb_meter[tree.domain.item(device)] = position
        self._w_per_unit = np.ones(len(layout))
        for board, positions in zip(layout.line_metered, layout.line.tolist(), strict=True):
            self._w_per_unit[positions] = tree.devices[board].w_per_a
            for line, position in zip(LINES, positions, strict=True):
                series = _Series("meter", device=tree.names[board], phase=line)
                self._sensors[position] = "rpp", series, "current_a"
        for psu in range(len(layout.psu_rack)):
            rack, _, number = layout.psu_name(psu).rpartition("/psu")
            series = _Series("psu", rack=rack, psu=number)
            self._sensors[layout.psu_power.item(psu)] = "psu", series, "power_w"
            self._sensors[layout.psu_ok.item(psu)] = "psu", series, "ok"
        self._gpus = {
            device.name: [_Series("gpu", host=device.name, gpu=str(i)) for i in range(device.gpus)]
            for device in tree.devices
        }
        self._placement_keys: dict[int, int] = {}
        self._totals: dict[tuple[str, int], int] = {}

    def of(self, frames: Sequence[Frame]) -> dict[str, list[bytes]]:
        """One tick's messages for each topic. The last of each says that the tick is over."""
        topics: dict[str, list[bytes]] = {kind: [] for kind in SAMPLE_KINDS}
        for frame in frames:
            if isinstance(frame, NicFrame):
                topics["nic"] += self._ports(frame)
                continue
            for kind, message in self._power(frame):
                topics[kind].append(message)
            topics["rack"] += [*self._jobs(frame), *self._hosts(frame), *self._cooling(frame)]
        for kind, messages in topics.items():
            mark = _Series(TICK_METRIC, part=kind)
            messages.append(mark.at(frames[0].tick * TICK_MS, parts=len(topics)))
        return topics

    def _power(self, frame: PowerFrame) -> Iterator[tuple[str, bytes]]:
        time_ms, first = frame.tick * TICK_MS, self._site.sensors.domain_bounds[frame.domain]
        values = (frame.sensors.values / self._w_per_unit[first:][: len(frame.sensors)]).tolist()
        for i in np.flatnonzero(_polled(frame.sensors)).tolist():
            kind, series, field = self._sensors[first + i]
            if frame.fast_w is not None and first + i == self._msb_meter.get(frame.domain):
                for step, power_w in enumerate(frame.fast_w.tolist()):
                    at_ms = time_ms + step * TICK_MS // len(frame.fast_w)
                    yield kind, series.at(at_ms, power_w=power_w)
            else:
                yield kind, series.at(time_ms, **{field: values[i]})

    def _racks(self, frame: PowerFrame) -> list[str]:
        tree = self._site.tree
        return [tree.names[i] for i in frame.placement.rack + tree.heads[frame.domain]]

    def _jobs(self, frame: PowerFrame) -> Iterator[bytes]:
        placement = frame.placement
        if self._placement_keys.get(frame.domain) == placement.key and frame.tick % _JOBS_EVERY_S:
            return
        self._placement_keys[frame.domain] = placement.key
        for slot, rack in enumerate(self._racks(frame)):
            job = placement.jobs[placement.job[slot]]
            sharing = msgspec.to_builtins(job.terms)
            curve = "/".join(f"{share}:{speed}" for share, speed in sharing.pop("speed_curve", ()))
            tags = {"speed_curve": curve} if curve else {}
            yield _Series(JOB_METRIC, rack=rack, job=job.name, **tags).at(
                frame.tick * TICK_MS,
                gpus=placement.gpus.item(slot),
                job_gpus=job.gpus,
                priority=job.priority,
                pretraining=job.pretraining,
                min_cap_w=job.min_cap_w,
                **sharing,
            )

    def _hosts(self, frame: PowerFrame) -> Iterator[bytes]:
        """A simulated rack is one host with one job, and its GPUs all draw the same."""
        if (gpus := frame.gpus) is None:
            return
        racks = self._racks(frame)
        for slot in np.flatnonzero(_polled(gpus.power)).tolist():
            of_rack, throttle = self._gpus[racks[slot]], gpus.throttle.item(slot)
            fields = {
                "power_w": gpus.power.values.item(slot) / len(of_rack),
                "power_limit_w": gpus.applied_w.item(slot),
                "clocks_event_reasons": sum(b for flag, b in _NVML_BITS.items() if throttle & flag),
            }
            yield from (series.at(frame.tick * TICK_MS, **fields) for series in of_rack)

    def _cooling(self, frame: PowerFrame) -> Iterator[bytes]:
        if frame.cooling is None or (layout := self._site.cooling_layout) is None:
            return
        first, readings = layout.domain_bounds[frame.domain], frame.cooling.sensors
        fields: dict[str, dict[str, float]] = {}
        for i in np.flatnonzero(_polled(readings)).tolist():
            gauge, name = layout.sensors[first + i]
            fields.setdefault(name, {})[gauge.value] = readings.values.item(i)
        for name, own in fields.items():
            yield _Series(COOLING_METRIC, device=name).at(frame.tick * TICK_MS, **own)

    def _ports(self, frame: NicFrame) -> Iterator[bytes]:
        time_ms, name = frame.tick * TICK_MS, self._site.networks[frame.network].link_name
        if states := frame.states:
            for link, state in zip(states.link.tolist(), states.state.tolist(), strict=True):
                yield _Series("nic_port", port=name(link)).at(time_ms, up=state == PortState.UP)
        rises: Tally[tuple[str, int]] = Tally()
        if counts := frame.counts:
            for link, counter, rise in zip(*msgspec.structs.astuple(counts), strict=True):
                rises[name(int(link)), int(counter)] += int(rise)
        for (port, counter), rise in rises.items():
            series, field = _Series("nic_port", port=port), _COUNTER_FIELDS[counter]
            # A counter is sent only when it moves, so the reading that it moves from goes first.
            before = self._totals.get((port, counter), 0)
            self._totals[port, counter] = before + rise
            yield series.at(time_ms, **{field: before})
            yield series.at(time_ms + 1, **{field: before + rise})


def _polled(readings: Readings) -> Bools:
    return np.asarray((readings.covered_ms > 0) & (readings.age_ms == TICK_MS))
