"""Watches the ports that are in no network of the site, as they are heard. None is rerouted."""

from dataclasses import dataclass, field, replace

import msgspec
import numpy as np

from wattkeep.core.fabric_stage import FabricStage
from wattkeep.model.arrays import I64
from wattkeep.model.fabric.network import LOOSE, MOST_HEARD_PORTS, Box, BoxKind, Network
from wattkeep.model.messages.conditions import Condition
from wattkeep.model.messages.frames import (
    HeardPorts,
    LinkStates,
    Message,
    NicFrame,
    Origin,
    PortState,
)
from wattkeep.model.messages.reports import FabricReport
from wattkeep.model.state import Processor, stored
from wattkeep.schema.site_config import SiteConfig

_FORGOTTEN_AFTER_S = 600
"""The gateway repeats each port's state every minute."""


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
    _unheard_s: dict[int, int] = stored("unheard_s")
    """Of each port that was down when it was last heard."""

    def __init__(self, setup: SiteConfig) -> None:
        self._ports, self._network = [], _GrowingNetwork(LOOSE, 1, 0.0, (), ())
        site = replace(setup.site, networks=(self._network,))
        self.stage = FabricStage(SiteConfig(site, setup.settings), 0)
        self._unheard_s = {}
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
        frame = self._numbered(frame, heard) if heard else frame
        self._forget_unheard(frame.states)
        outputs = self.stage.push(frame)
        for each in outputs:
            if isinstance(each, FabricReport):
                self.conditions = each.conditions
        return [each for each in outputs if not isinstance(each, FabricReport)]

    def _forget_unheard(self, states: LinkStates | None) -> None:
        """Its host may be retired, or the site may describe it by now."""
        unheard_s = {link: since_s + 1 for link, since_s in self._unheard_s.items()}
        if states is not None:
            for link in unheard_s.keys() & states.link.tolist():
                del unheard_s[link]
            unheard_s |= dict.fromkeys(states.link[states.state != PortState.UP].tolist(), 0)
        self._unheard_s = {k: v for k, v in unheard_s.items() if v < _FORGOTTEN_AFTER_S}
        for link in unheard_s.keys() - self._unheard_s.keys():
            self.stage.forget(link)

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
