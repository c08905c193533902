"""Watches the ports that are in no network of the site, as they are heard. None is rerouted."""

from dataclasses import dataclass, field, replace

import msgspec
import numpy as np

from wattkeep.core.fabric_stage import FabricStage
from wattkeep.model.arrays import I64
from wattkeep.model.messages.conditions import Condition
from wattkeep.model.messages.frames import HeardPorts, Message, NicFrame, Origin
from wattkeep.model.messages.reports import FabricReport
from wattkeep.model.state import Processor, stored
from wattkeep.model.topology.network import LOOSE, MOST_HEARD_PORTS, Box, BoxKind, Network
from wattkeep.schema.site_config import SiteConfig


@dataclass(frozen=True, eq=False)
class _GrowingNetwork(Network):
    numbers: dict[str, int] = field(default_factory=dict)
    """Of the ports, by name."""
    owned: dict[str, list[int]] = field(default_factory=dict)
    listed: list[tuple[str, Box]] = field(default_factory=list)
    owners: list[str] = field(default_factory=list)

    def add(self, owner: str, name: str) -> None:
        if owner not in self.owned:
            self.owners.append(owner)
        own = self.owned.setdefault(owner, [])
        box = self.listed[own[0]][1] if own else Box(BoxKind.OWNER, len(self.owners) - 1)
        self.numbers[name] = len(self.listed)
        own.append(len(self.listed))
        self.listed.append((name, box))

    @property
    def loose(self) -> bool:
        return True

    @property
    def links(self) -> int:
        return len(self.listed)

    def boxes(self, link: int) -> tuple[Box, ...]:
        return (self.listed[link][1],)

    def box_links(self, box: Box) -> I64:
        return np.array(self.owned[self.box_name(box)], np.int64)

    def box_name(self, box: Box) -> str:
        return self.owners[box.number]

    def link_name(self, link: int) -> str:
        return self.listed[link][0]


class HeardPortWatch(Processor, tag="heard_port_watch"):
    _ports: list[tuple[str, str]] = stored("ports")
    """The owner and name of each, in the order in which they were heard."""
    stage: FabricStage = stored("stage")

    def __init__(self, setup: SiteConfig) -> None:
        self._ports, self._network = [], _GrowingNetwork(LOOSE, 1, 0.0, (), ())
        site = replace(setup.site, networks=(self._network,))
        self.stage = FabricStage(SiteConfig(site, setup.settings), 0)
        self.conditions: tuple[Condition, ...] = ()

    def _after_restore(self) -> None:
        for owner, name in self._ports:
            self._network.add(owner, name)

    @property
    def is_idle(self) -> bool:
        return not self._ports

    def step(self, tick: int, origin: Origin, heard: HeardPorts | None) -> list[Message]:
        if heard is None and self.is_idle:
            return []
        frame = NicFrame(tick, 0, origin, self._network.digest)
        outputs = self.stage.push(self._numbered(frame, heard) if heard else frame)
        for each in outputs:
            if isinstance(each, FabricReport):
                self.conditions = each.conditions
        return [each for each in outputs if not isinstance(each, FabricReport)]

    def _numbered(self, frame: NicFrame, heard: HeardPorts) -> NicFrame:
        network = self._network
        for owner, name in zip(heard.owners, heard.names, strict=True):
            if name not in network.numbers and network.links < MOST_HEARD_PORTS:
                network.add(owner, name)
                self._ports.append((owner, name))
        self.stage.grow()
        number = np.array([network.numbers.get(name, -1) for name in heard.names], np.int32)
        parts = {}
        for key, part in (("states", heard.states), ("counts", heard.counts)):
            if part is not None:
                link, *rest = msgspec.structs.astuple(part)
                known = number[link] >= 0
                parts[key] = type(part)(number[link][known], *(each[known] for each in rest))
        return msgspec.structs.replace(frame, **parts)
