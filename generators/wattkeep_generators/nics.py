"""NIC ports that go down, flap or corrupt packets, and the frames that tell of it."""

from collections import deque
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from wattkeep.model.arrays import F64
from wattkeep.model.commands import RerouteCommand
from wattkeep.model.frames import Counter, LinkCounts, LinkStates, NicFrame, Origin, PortState
from wattkeep.model.site import Site
from wattkeep_generators.scenario import LinkTrouble, Scenario

_REFRESH_S = 60
# Assumptions. A bad port left in the path sets makes its NIC resend, and a sound network still
# sees a stray error now and then.
_RESENDING_BANDWIDTH = 0.5
_ERRORS_PER_S = 400
_STRAY_ERRORS_PER_PORT_S = 1e-5


@dataclass(frozen=True)
class InjectedFault:
    network: int
    link: int
    event: LinkTrouble

    def is_down(self, elapsed_s: int) -> bool:
        event = self.event
        if event.event == "link-flap":
            return event.active(elapsed_s) and (elapsed_s - event.at) % event.period == 0
        return event.event == "link-down" and event.active(elapsed_s)


class Nics:
    def __init__(self, site: Site, scenario: Scenario, delay_s: int, rng: Generator) -> None:
        self._networks = site.networks
        self._delay_s = delay_s
        self._rng = rng
        self._rack = {site.tree.names[rack]: i for i, rack in enumerate(site.tree.racks)}
        self._on_the_way: deque[tuple[int, RerouteCommand]] = deque()
        self._commands: dict[int, RerouteCommand] = {}
        self._down: set[tuple[int, int]] = set()
        self._now = 0
        self.faults = [
            InjectedFault(network, int(rng.integers(site.networks[network].ports)), event)
            for event in scenario.events
            if isinstance(event, LinkTrouble) and site.networks
            for network in rng.integers(len(site.networks), size=event.links).tolist()
        ]

    def obey(self, command: RerouteCommand) -> None:
        self._on_the_way.append((self._now + 1 + self._delay_s, command))

    def bandwidth(self, tick: int, elapsed_s: int) -> F64:
        """Step to this tick, and give the share of its bandwidth that each rack's worst NIC has."""
        self._now = tick
        while self._on_the_way and self._on_the_way[0][0] <= tick:
            _, command = self._on_the_way.popleft()
            if command.tick >= self._commands.get(command.network, command).tick:
                self._commands[command.network] = command
        shares = np.ones(len(self._rack))
        for number, network in enumerate(self._networks):
            leased = self._commands.get(number)
            denied = set(leased.denied.tolist() if leased and leased.expires > tick else ())
            bad = {f.link for f in self.faults if f.network == number and f.event.active(elapsed_s)}
            for nic in {link // network.planes for link in denied | bad}:
                ports = set(range(nic * network.planes, (nic + 1) * network.planes))
                share = len(ports - denied - bad) / network.planes
                share *= _RESENDING_BANDWIDTH if ports & bad - denied else 1
                rack = self._rack[network.rack_of(nic)]
                shares[rack] = min(shares[rack], share)
        return shares

    def frames(self, tick: int, elapsed_s: int) -> list[NicFrame]:
        was_down = self._down
        self._down = {(f.network, f.link) for f in self.faults if f.is_down(elapsed_s)}
        frames = []
        for number, network in enumerate(self._networks):
            down = [link for at, link in self._down if at == number]
            changed = sorted(link for at, link in self._down ^ was_down if at == number)
            links = np.arange(elapsed_s % _REFRESH_S, network.ports, _REFRESH_S, dtype=np.int32)
            links = np.union1d(links, changed).astype(np.int32) if changed else links
            state = np.where(np.isin(links, down), PortState.DOWN, PortState.UP).astype(np.uint8)
            counts = self._counts(number, elapsed_s, [link for link in changed if link in down])
            states = LinkStates(links, state)
            frames.append(NicFrame(tick, number, Origin.SIMULATED, network.digest, states, counts))
        return frames

    def _counts(self, number: int, elapsed_s: int, fallen: list[int]) -> LinkCounts | None:
        rng, ports = self._rng, self._networks[number].ports
        stray = rng.integers(ports, size=rng.poisson(ports * _STRAY_ERRORS_PER_PORT_S))
        rows = [(link, Counter.DOWNS, 1) for link in fallen]
        rows += [(link, Counter.ERRORS, 1) for link in stray.tolist()]
        rows += [
            (fault.link, Counter.ERRORS, int(rng.poisson(_ERRORS_PER_S)))
            for fault in self.faults
            if (fault.network, fault.event.event) == (number, "link-errors")
            and fault.event.active(elapsed_s)
        ]
        if not rows:
            return None
        link, counter, rise = np.array(rows).T
        return LinkCounts(link.astype(np.int32), counter.astype(np.uint8), rise.astype(np.uint32))
