"""The NICs of one network: their ports' states and counters, and the bandwidth that is left."""

from collections import deque
from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from wattkeep.model.arrays import F64
from wattkeep.model.fabric.network import Network
from wattkeep.model.messages.commands import RerouteCommand
from wattkeep.model.messages.frames import (
    Counter,
    LinkCounts,
    LinkStates,
    NicFrame,
    Origin,
    PortState,
)
from wattkeep_generators.link_faults import InjectedFault
from wattkeep_generators.spraying import Spraying

_REFRESH_S = 60
# Fitted so that 1% of loss on all planes leaves a third of the bandwidth.
_COST_OF_LOSS = 200
# Assumptions. A port that falls while in use makes its NIC resend for that second.
_RESENDING_BANDWIDTH = 0.5
_ERRORS_PER_S = 400
_STRAY_ERRORS_PER_PORT_S = 1e-5


class Nics:
    def __init__(
        self,
        network: Network,
        number: int,
        faults: Sequence[InjectedFault],
        delay_s: int,
        rng: Generator,
    ) -> None:
        self._network = network
        self._number = number
        self._faults = [fault for fault in faults if fault.network == number]
        self._delay_s = delay_s
        self._rng, path_rng = rng.spawn(2)
        self._spraying = Spraying(network, path_rng)
        self._on_the_way: deque[tuple[int, RerouteCommand]] = deque()
        self._command: RerouteCommand | None = None
        self._loss: dict[int, float] = {}
        self._denied: set[int] = set()
        self._down: set[int] = set()
        self._was_down: set[int] = set()
        self._now = 0
        self.bandwidth: F64 = np.ones(network.nics)
        """The share of its own that each NIC has."""

    def obey(self, command: RerouteCommand) -> None:
        self._on_the_way.append((self._now + 1 + self._delay_s, command))

    def step(self, tick: int, elapsed_s: int) -> None:
        self._now = tick
        while self._on_the_way and self._on_the_way[0][0] <= tick:
            _, command = self._on_the_way.popleft()
            if self._command is None or command.tick >= self._command.tick:
                self._command = command
        before = self._loss, self._denied, self._down - self._was_down
        leased = self._command and self._command.expires > tick and self._command
        self._denied = set(leased.denied.tolist()) if leased else set()
        losses = ((fault, fault.loss(elapsed_s)) for fault in self._faults)
        self._loss = {link: loss for fault, loss in losses if loss for link in fault.links.tolist()}
        self._was_down = self._down
        self._down = {k for k, loss in self._loss.items() if loss == 1 and k < self._network.ports}
        if before != (self._loss, self._denied, self._down - self._was_down):
            self.bandwidth = self._bandwidth()

    def _bandwidth(self) -> F64:
        """A NIC leaves a dead port or a bad path by itself. A lossy port it cannot tell."""
        network = self._network
        usable, loss = (
            np.ones((network.nics, network.planes)),
            np.zeros((network.nics, network.planes)),
        )
        by_t0 = np.ones((network.planes, network.t0s))
        for link in self._loss.keys() | self._denied:
            if link < network.ports and (link in self._down or link in self._denied):
                usable.flat[link] = 0
            elif link < network.ports:
                loss.flat[link] = self._loss[link]
            elif link < network.first_long_link:
                by_t0[network.uplink_parts(link)[:2]] -= 1 / network.t1s
        share = (usable * by_t0.T[np.arange(network.nics) // network.t1s]).mean(axis=1)
        share /= 1 + _COST_OF_LOSS * loss.sum(axis=1) / np.maximum(usable.sum(axis=1), 1)
        fallen = self._down - self._was_down - self._denied
        share[[link // network.planes for link in fallen]] *= _RESENDING_BANDWIDTH
        return np.asarray(share)

    def frame(self, tick: int, elapsed_s: int) -> NicFrame:
        network = self._network
        links = np.arange(elapsed_s % _REFRESH_S, network.ports, _REFRESH_S, dtype=np.int32)
        if changed := sorted(self._down ^ self._was_down):
            links = np.union1d(links, changed).astype(np.int32)
        state = np.where(np.isin(links, list(self._down)), PortState.DOWN, PortState.UP)
        # Errors that a port counts are its own evidence; its probes add nothing to them.
        counted = {
            int(f.links[0]) for f in self._faults if f.event.event == "link-errors" and f.at_ports
        }
        silent = {link: loss for link, loss in self._loss.items() if link not in counted}
        return NicFrame(
            tick,
            self._number,
            Origin.SIMULATED,
            network.digest,
            LinkStates(links, state.astype(np.uint8)),
            self._counts(elapsed_s, sorted(counted & self._loss.keys())),
            self._spraying.report(elapsed_s, self._faults, silent, self._denied),
        )

    def _counts(self, elapsed_s: int, corrupting: Sequence[int]) -> LinkCounts | None:
        rng, ports = self._rng, self._network.ports
        stray = rng.integers(ports, size=rng.poisson(ports * _STRAY_ERRORS_PER_PORT_S))
        rows = [(link, Counter.DOWNS, 1) for link in sorted(self._down - self._was_down)]
        rows += [(link, Counter.ERRORS, 1) for link in stray.tolist()]
        rows += [(link, Counter.ERRORS, int(rng.poisson(_ERRORS_PER_S))) for link in corrupting]
        for fault in self._faults:
            if (fault.event.event, fault.event.until) == ("host-reboot", elapsed_s):
                rows += [(link, Counter.RESETS, 1) for link in fault.links.tolist()]
        if not rows:
            return None
        link, counter, rise = np.array(rows).T
        return LinkCounts(link.astype(np.int32), counter.astype(np.uint8), rise.astype(np.uint32))
