"""The fabric stage: from one network's NIC frames to incidents and reroutes.

The NIC itself steps round a dead path in microseconds. This does the slow part: it names the bad
link, keeps it out of the path sets, and lets it back when it has stayed well.
"""

from collections.abc import Iterator, Mapping, Sequence

import msgspec
import numpy as np
from msgspec.structs import replace

from wattkeep.core.fabric.advice import RepairList, fabric_conditions
from wattkeep.core.fabric.cable_ends import CableEnds
from wattkeep.core.fabric.capacity import Capacity
from wattkeep.core.fabric.incidents import LinkIncidents
from wattkeep.core.fabric.isolating import Isolating
from wattkeep.core.fabric.link_health import Fault, LinkHealth
from wattkeep.core.fabric.maintenance import MaintenanceWindows
from wattkeep.core.fabric.relapses import Relapses
from wattkeep.core.fabric.reroute import links_to_deny
from wattkeep.core.fabric.voting import vote
from wattkeep.core.stage import Stage
from wattkeep.core.thresholds import Thresholds
from wattkeep.model.errors import InputError
from wattkeep.model.fabric.cabled_network import CabledNetwork
from wattkeep.model.fabric.paths import fits
from wattkeep.model.messages.commands import Maintenance, RerouteCommand
from wattkeep.model.messages.frames import Message, NicFrame
from wattkeep.model.messages.reports import FabricReport
from wattkeep.model.messages.results import Reroute, Result
from wattkeep.model.state import State, stored
from wattkeep.schema.site_config import SiteConfig


class FabricStage(Stage, tag="fabric_stage"):
    _health: LinkHealth = stored("health")
    _ends: CableEnds | None = stored("cable_ends")
    _relapses: Relapses = stored("relapses")
    _incidents: LinkIncidents = stored("incidents")
    _maintenance: MaintenanceWindows = stored("maintenance")
    _repairs: RepairList = stored("repairs")
    _capacity: Capacity = stored("capacity")
    _chunks: dict[int, NicFrame] = stored("chunks")
    _tick: int | None = stored("tick")
    _denied: set[int] = stored("denied")
    _thresholds: Thresholds = stored("thresholds")

    KEPT_ACROSS_SITES = ("maintenance",)

    def __init__(self, setup: SiteConfig, network: int) -> None:
        self._number = network
        super().__init__(setup)

    def _build(self) -> None:
        settings = self.setup.settings
        self._settings = settings.fabric
        self._lease_s = settings.lease.lease_s
        self._network = self.setup.site.networks[self._number]
        self._health = LinkHealth(self._network, settings.fabric)
        self._relapses = Relapses(self._network, self._health, settings.fabric)
        self._incidents = LinkIncidents(
            self._network, self._health, self._relapses, settings.fabric.gather_s
        )
        self._ends, self._isolating = None, None
        if isinstance(self._network, CabledNetwork):
            self._ends = CableEnds(self._network.links)
            self._isolating = Isolating(self._network.cabling, settings.fabric)
        self._maintenance = MaintenanceWindows(self._network, settings.fabric.maintenance)
        self._repairs = RepairList(self._network.name)
        self._capacity = Capacity(self._network)
        self._chunks = {}
        self._tick = None
        self._denied = set()
        self._thresholds = Thresholds(settings.alerts.thresholds)

    def _hand_over(self, tick: int, setup: SiteConfig) -> tuple[list[Message], State]:
        if setup.site.networks[self._number].digest != self._network.digest:
            return self.finish(), self.snapshot().only("tick", *self.KEPT_ACROSS_SITES)
        return self._flush(), self.snapshot()

    def open_results(self, since: int) -> Iterator[Result]:
        yield from (each.told for each in self._incidents.open.values() if each.told)
        yield from self._capacity.open_results(since)

    def grow(self) -> None:
        """Its network has come to know more ports."""
        self._health.grow(self._network.links)

    def forget(self, link: int) -> None:
        """As if it had never been heard. Its incident ends."""
        self._health.forget(link)
        self._relapses.past.pop(link, None)

    def standing_orders(self, tick: int) -> list[Maintenance]:
        """Those that are in force, or booked."""
        return self._maintenance.standing(tick, self._number)

    def push(self, message: NicFrame | Maintenance) -> list[Message]:
        if isinstance(message, Maintenance):
            self._maintenance.add(message)
            return []
        self._check(message)
        if self._tick is not None and message.tick < self._tick + (not self._chunks):
            return []
        outputs = self._flush() if message.tick != self._tick else []
        outputs += self._reload_if_due(message.tick)
        self._tick = message.tick
        self._chunks.setdefault(message.chunk, message)
        return outputs + self._flush() if len(self._chunks) >= message.chunks else outputs

    def finish(self) -> list[Message]:
        outputs = self._flush()
        if self._tick is None:
            return outputs
        still_open = list(self._incidents.news(self._tick, self._denied, last=True))
        self._repairs.add(still_open, last=True)
        return [*outputs, *still_open, *self._repairs.news(self._tick, last=True)]

    def _flush(self) -> list[Message]:
        """Step the tick being gathered, with the chunks that came."""
        frames = [self._chunks.pop(chunk) for chunk in sorted(self._chunks)]
        return self._step(frames) if frames else []

    def _check(self, frame: NicFrame) -> None:
        network = self.setup_at(frame.tick).site.networks[self._number]
        place = f"frame of network {frame.network} at tick {frame.tick}"
        if frame.network != self._number or frame.layout != network.digest:
            raise InputError(f"{place}: it differs from this site's; give both ends one site file")
        for part in filter(None, (frame.states, frame.counts, frame.paths)):
            if len({len(column) for column in msgspec.structs.astuple(part)}) > 1:
                raise InputError(f"{place}: its columns differ in length")
        for links in [each.link for each in (frame.states, frame.counts) if each is not None]:
            if len(links) and not 0 <= links.min() <= links.max() < max(
                network.links, network.reported
            ):
                raise InputError(f"{place}: its links do not fit the network")
        if paths := frame.paths:
            columns = np.array([paths.source, paths.destination, paths.entropy], np.int64)
            if not fits(network, *columns).all():
                raise InputError(f"{place}: its paths do not fit the network")

    def _step(self, frames: Sequence[NicFrame]) -> list[Message]:
        tick, origin, health = frames[0].tick, frames[0].origin, self._health
        located = self._locate(tick, frames)
        expected = self._maintenance.covered(tick, {*located, *health.downs, *health.transitions})
        faults = self._relapses.step(tick, located, expected, self._incidents.enough)
        self._incidents.gather(tick, {k: v for k, v in faults.items() if k not in expected})
        rebooting = self._incidents.rebooting
        health.pardon(rebooting | expected)
        results = self._reroute(tick, {k: v for k, v in faults.items() if k not in rebooting})

        news = [*self._incidents.news(tick, self._denied), *self._incidents.blips(tick, expected)]
        self._repairs.add(news)
        results += [*news, *self._repairs.news(tick)]
        out = {link for link, fault in faults.items() if fault is not Fault.SATURATED}
        if self._isolating:  # A cable that waits, but cannot be taken out, carries traffic.
            out &= located.keys() | self._denied
        capacity = [] if self._network.loose else self._capacity.step(tick, out)
        self._thresholds.see(tick, [*results, *capacity])
        conditions = (
            *fabric_conditions(self._network, self._incidents),
            *self._thresholds.conditions(tick, lambda _: self._network.name),
        )
        results += [FabricReport(tick, self._number, origin, conditions), *capacity]
        if self._network.loose:
            return results
        denied = np.array(sorted(self._denied), np.int32)
        command = RerouteCommand(tick, origin, tick + self._lease_s, self._number, denied)
        if self._isolating:
            down = np.array(sorted(health.down | health.unused), np.int32)
            command = replace(command, layout=self._network.digest, down=down)
        elif self._settings.reroute:
            command = replace(command, plane_weight=self._capacity.plane_weight)
        return [command, *results]

    def _locate(self, tick: int, frames: Sequence[NicFrame]) -> dict[int, Fault]:
        health = self._health
        states = [frame.states for frame in frames if frame.states]
        counts = [frame.counts for frame in frames if frame.counts]
        if self._ends:
            states, counts = self._ends.merge(tick, states, counts)
        health.take_ports(tick, states, counts)
        if paths := [frame.paths for frame in frames if frame.paths]:
            health.take_paths(
                tick, vote(self._network, paths, health.suspects, self._settings.min_loss)
            )
        return health.judge(tick)

    def _reroute(self, tick: int, faults: Mapping[int, Fault]) -> list[Message]:
        network, before = self._network, self._denied
        down = self._health.down | self._health.unused
        if not self._settings.reroute or network.loose:
            self._denied = set()
        elif self._isolating:
            self._denied = set(self._isolating.choose(self._relapses.waiting, down, before))
        else:
            self._denied = set(links_to_deny(network, faults, down, self._settings.max_held_out))
        if not (moved := sorted(before ^ self._denied)):
            return []
        names = tuple(map(network.link_name, moved))
        denied = np.array([link in self._denied for link in moved], np.uint8)
        return [Reroute(tick, network.name, names, np.array(moved, np.int32), denied)]
