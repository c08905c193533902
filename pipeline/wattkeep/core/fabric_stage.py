"""The fabric stage: from one network's NIC frames to link faults and reroutes.

The NIC itself steps round a dead path in microseconds. This does the slow part: it names the bad
link, keeps it out of the path sets, and lets it back when it has stayed well.
"""

from collections.abc import Collection, Mapping

import msgspec
import numpy as np

from wattkeep.core.fabric.link_health import Fault, LinkHealth
from wattkeep.core.fabric.reroute import links_to_deny
from wattkeep.model.arrays import I32
from wattkeep.model.commands import RerouteCommand
from wattkeep.model.conditions import Condition, Severity
from wattkeep.model.errors import InputError
from wattkeep.model.frames import Message, NicFrame
from wattkeep.model.reports import FabricReport
from wattkeep.model.results import LinkFault, PlaneCapacity
from wattkeep.model.settings import Settings
from wattkeep.model.site import Site

_ACTIONS = {"rerouted": "Traffic is sprayed over its NIC's other planes.", "reported": ""}


class FabricStage:
    def __init__(self, site: Site, settings: Settings, network: int) -> None:
        self._settings = settings
        self._number = network
        self._network = site.networks[network]
        self._health = LinkHealth(settings.fabric)
        self._chunks: dict[int, NicFrame] = {}
        self._tick: int | None = None
        self._incidents: dict[int, LinkFault] = {}
        self._out_by_plane: list[int] | None = None

    def push(self, frame: NicFrame) -> list[Message]:
        self._check(frame)
        if self._tick is not None and frame.tick < self._tick + (not self._chunks):
            return []
        outputs = self.finish() if frame.tick != self._tick else []
        self._tick = frame.tick
        self._chunks.setdefault(frame.chunk, frame)
        return outputs + self.finish() if len(self._chunks) >= frame.chunks else outputs

    def finish(self) -> list[Message]:
        """Step the tick being gathered, with the chunks that came."""
        frames = [self._chunks.pop(chunk) for chunk in sorted(self._chunks)]
        return self._step(frames) if frames else []

    def _check(self, frame: NicFrame) -> None:
        place = f"frame of network {frame.network} at tick {frame.tick}"
        if frame.network != self._number or frame.layout != self._network.digest:
            raise InputError(f"{place}: it differs from this site's; give both ends one site file")
        for part in (frame.states, frame.counts):
            if part is not None:
                lengths = {len(column) for column in msgspec.structs.astuple(part)}
                if len(lengths) > 1 or ((part.link < 0) | (part.link >= self._network.ports)).any():
                    raise InputError(f"{place}: its links do not fit the network")

    def _step(self, frames: list[NicFrame]) -> list[Message]:
        tick, origin = frames[0].tick, frames[0].origin
        states = [frame.states for frame in frames if frame.states is not None]
        counts = [frame.counts for frame in frames if frame.counts is not None]
        faults = self._health.step(tick, states, counts)
        denied = []
        if self._settings.fabric.reroute:
            denied = links_to_deny(faults, self._health.down, self._network.planes)
        results = [*self._follow_incidents(tick, faults, set(denied)), *self._planes(tick, faults)]
        expires = tick + self._settings.lease.lease_s
        links: I32 = np.array(denied, np.int32)
        conditions = tuple(map(_condition, self._incidents.values()))
        return [
            RerouteCommand(tick, origin, expires, self._number, links),
            FabricReport(tick, self._number, origin, conditions),
            *results,
        ]

    def _follow_incidents(
        self, tick: int, faults: Mapping[int, Fault], denied: Collection[int]
    ) -> list[LinkFault]:
        changed = [
            msgspec.structs.replace(self._incidents.pop(link), tick=tick, end=tick)
            for link in sorted(self._incidents.keys() - faults.keys())
        ]
        for link, fault in faults.items():
            action = "rerouted" if link in denied else "reported"
            known = self._incidents.get(link)
            if known is None or (known.kind, known.action) != (fault, action):
                network, start = self._network, known.start if known else tick
                name = network.link_name(link)
                incident = LinkFault(tick, network.name, name, fault.value, action, start, None)
                self._incidents[link] = incident
                changed.append(incident)
        return changed

    def _planes(self, tick: int, faulty: Collection[int]) -> list[PlaneCapacity]:
        planes = self._network.planes
        out = np.bincount(np.array(list(faulty), np.int64) % planes, minlength=planes)
        if out.tolist() == self._out_by_plane:
            return []
        self._out_by_plane = out.tolist()
        capacity = (1 - out / self._network.nics).astype(np.float32)
        return [
            PlaneCapacity(tick, self._network.name, np.arange(planes, dtype=np.int32), capacity)
        ]


def _condition(incident: LinkFault) -> Condition:
    summary = f"{incident.link} is {incident.kind}. {_ACTIONS[incident.action]}".strip()
    return Condition("link-fault", incident.link, Severity.WARNING, summary)
