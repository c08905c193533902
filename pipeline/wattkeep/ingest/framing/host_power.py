"""GPU power by host, from devices called `<host>` or `<host>/<gpu>`, as the slots of a frame.

Absent data is never headroom, so a slot has a reading only while all its GPUs have one.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import msgspec
import numpy as np

from wattkeep.ingest.framing.assembler import SensorRow
from wattkeep.ingest.framing.job_timeline import known_host
from wattkeep.ingest.sources.files.spool import Records
from wattkeep.ingest.sources.files.wiring import UNWIRED, SensorNames, Wiring
from wattkeep.model.arrays import I64
from wattkeep.model.errors import InputError
from wattkeep.model.messages.frames import TICK_MS, GpuReadings, PowerFrame, Readings
from wattkeep.model.names import first_few
from wattkeep.model.topology.site import Site
from wattkeep.model.topology.tree import Tree

_LISTED = 3


def wire_site(site: Site, names: Sequence[str]) -> tuple[Wiring, list[int], list[str]]:
    """The wiring, the channels that are totals of a host's GPUs, and notes. Raises InputError."""
    sensors = SensorNames(site)
    sensor = np.array([sensors.find(name) for name in names])
    of_host: dict[str, list[int]] = defaultdict(list)
    for i in np.flatnonzero(sensor == UNWIRED).tolist():
        if host := known_host(site, names[i].partition("/")[0]):
            of_host[host].append(i)
    totals: list[int] = []
    for host, channels in of_host.items():
        if parts := [i for i in channels if "/" in names[i]]:
            totals += set(channels) - set(parts)
            of_host[host] = parts
    hosts = {i: host for host, channels in of_host.items() for i in channels}
    if not hosts:
        return Wiring(site, sensor), [], []

    whole = {
        host
        for host, channels in of_host.items()
        if "/" not in names[channels[0]] or len(channels) >= site.host_gpus[host]
    }
    racks = {site.hosts[host] for host in of_host}
    lacking = [host for host, rack in site.hosts.items() if rack in racks and host not in whole]
    racks -= {site.hosts[host] for host in lacking}
    estimated = tuple(sorted(racks - _sensed_racks(site, sensor)))
    notes = []
    if lacking:
        cause = f"lacks some or all GPUs of {first_few(lacking, _LISTED)}"
        if not estimated and (sensor == UNWIRED).all():
            raise InputError(
                f'site "{site.name}": the trace {cause}, so no rack\'s power is known; add their '
                "readings, or leave out --site"
            )
        notes.append(f"The trace {cause}. Their jobs' GPU power counts as unknown in those racks.")
    if estimated:
        notes.append(
            f"No meter or PSU reports for {first_few(estimated, _LISTED)}. Rack power there is "
            "an estimate: its GPUs, plus the rack's other load from the site file."
        )
        site = _with_meters(site, set(estimated))
        sensors = SensorNames(site)
        sensor = np.array([sensors.find(name) for name in names])
    return Wiring(site, sensor, hosts, estimated, frozenset(whole)), totals, notes


def _sensed_racks(site: Site, sensor: I64) -> set[str]:
    layout = site.sensors
    metered = layout.metered[np.isin(layout.meter, sensor)]
    with_psus = layout.psu_rack[np.isin(layout.psu_power, sensor)]
    return {site.tree.names[device] for device in (*metered, *with_psus)}


def _with_meters(site: Site, racks: set[str]) -> Site:
    devices = site.tree.devices
    changed = (replace(d, metered=True, psus=0) if d.name in racks else d for d in devices)
    return replace(site, tree=Tree(tuple(changed)))


class _Sums:
    """Adds up groups of a row of readings. A group is absent if it is empty or any member is."""

    def __init__(self, groups: Sequence[Sequence[int]]) -> None:
        self._count = len(groups)
        self._group = np.repeat(np.arange(len(groups)), [len(each) for each in groups])
        self._member = np.array([member for each in groups for member in each], np.int64)
        self._full_ms = np.array([TICK_MS * bool(each) for each in groups], np.uint16)

    def of(self, readings: Readings) -> Readings:
        covered_ms, age_ms = self._full_ms.copy(), np.zeros(self._count, np.uint32)
        np.minimum.at(covered_ms, self._group, readings.covered_ms[self._member])
        np.maximum.at(age_ms, self._group, readings.age_ms[self._member])
        watts = np.bincount(self._group, readings.values[self._member], self._count)
        return Readings(watts.astype(np.float32), covered_ms, age_ms)


class HostPower:
    def __init__(self, wiring: Wiring, stale_s: float) -> None:
        self._site = site = wiring.site
        self._whole = wiring.whole_hosts
        self._row = SensorRow(len(wiring.hosts), stale_s)
        self._position = np.full(len(wiring.sensor), UNWIRED)
        self._position[list(wiring.hosts)] = np.arange(len(wiring.hosts))
        self._of_host: dict[str, list[int]] = defaultdict(list)
        for position, host in enumerate(wiring.hosts.values()):
            self._of_host[host].append(position)
        self._of_rack: dict[str, set[str]] = defaultdict(set)
        for host, rack in site.hosts.items():
            self._of_rack[rack].add(host)
        racks = np.array([site.tree.index[rack] for rack in wiring.estimated], np.int64)
        self._racks = _Sums([self._members(self._of_rack[rack]) for rack in wiring.estimated])
        self._rack_domain, self._rack_load_w = site.tree.domain[racks], site.tree.load_w[racks]
        layout = site.sensors
        meters = layout.meter[np.searchsorted(layout.metered, racks)]
        self._rack_meter = meters - np.array(layout.domain_bounds)[self._rack_domain]
        self._holders: Mapping[str, set[str]] | None = None
        self._slots: list[tuple[_Sums, list[float]]] = []

    def add(self, records: Records) -> None:
        self._row.add(records["time_ms"], self._position[records["device"]], records["watts"])

    def seal(self, start: int, stop: int, end_ms: int | None) -> Iterator[Readings]:
        """For each tick, the readings of all the hosts' channels."""
        for _, holds, age_ms in self._row.seal(start, stop, end_ms):
            mean, covered = holds.means(len(age_ms), 1, age_ms.shape[1])
            columns = mean.astype(np.float32), covered.astype(np.uint16), age_ms.astype(np.uint32)
            yield from map(Readings, *columns)

    def fill(
        self, frames: Sequence[PowerFrame], readings: Readings, holders: Mapping[str, set[str]]
    ) -> list[PowerFrame]:
        """`holders` has the hosts of each job, and is a new object whenever a placement changes."""
        if holders is not self._holders:
            self._holders, self._slots = (
                holders,
                [self._assign_slots(frame, holders) for frame in frames],
            )
        racks, filled = self._racks.of(readings), []
        for frame, (sums, share) in zip(frames, self._slots, strict=True):
            power = sums.of(readings)
            power.values[:] *= share
            gpus = GpuReadings(
                power, np.zeros(len(power), np.float32), np.zeros(len(power), np.uint8)
            )
            # The frame is not given out yet, so its arrays are still ours.
            own, sensors = self._rack_domain == frame.domain, frame.sensors
            meters = self._rack_meter[own]
            sensors.values[meters] = racks.values[own] + self._rack_load_w[own]
            sensors.covered_ms[meters] = racks.covered_ms[own]
            sensors.age_ms[meters] = racks.age_ms[own]
            filled.append(msgspec.structs.replace(frame, gpus=gpus))
        return filled

    def _assign_slots(
        self, frame: PowerFrame, holders: Mapping[str, set[str]]
    ) -> tuple[_Sums, list[float]]:
        """The channels behind each slot, and its share of them: a host's GPUs count alike."""
        site, slots = self._site, frame.placement
        taken = {host for hosts in holders.values() for host in hosts}
        groups, shares = [], []
        for job, rack, gpus in zip(slots.job, slots.rack, slots.gpus, strict=True):
            in_rack = self._of_rack[site.tree.names[site.tree.domain_bounds[frame.domain] + rack]]
            hosts = in_rack & holders.get(slots.jobs[job].name, set()) or in_rack - taken or in_rack
            groups.append(self._members(hosts))
            shares.append(gpus / max(1, sum(site.host_gpus[host] for host in hosts)))
        return _Sums(groups), shares

    def _members(self, hosts: set[str]) -> list[int]:
        if not hosts <= self._whole:
            return []
        return sorted(position for host in hosts for position in self._of_host[host])
