"""The faults that a scenario injects into the fabric: where each strikes, and when."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from wattkeep.model.arrays import I64
from wattkeep.model.fabric.network import Box, BoxKind, Network
from wattkeep_generators.scenario import LinkTrouble

_DEAD = ("link-down", "link-flap", "switch-reboot", "host-reboot")


@dataclass(frozen=True, eq=False)
class InjectedFault:
    network: int
    name: str
    links: I64
    event: LinkTrouble
    at_ports: bool
    """NICs see it in their own state and counters, and not only on their paths."""

    def loss(self, elapsed_s: int) -> float:
        """The share of packets that its links silently drop."""
        event = self.event
        if not event.active(elapsed_s) or event.event == "congestion":
            return 0.0
        if event.event == "link-flap":
            return float((elapsed_s - event.at) % event.period == 0)
        return 1.0 if event.event in _DEAD else event.loss

    @property
    def needs_reroute(self) -> bool:
        return self.event.event not in ("congestion", "host-reboot")


def inject(
    networks: Sequence[Network], events: Sequence[LinkTrouble], rng: Generator
) -> Iterator[InjectedFault]:
    """No two faults share a link, so that each has a truth of its own."""
    taken: set[tuple[int, int]] = set()
    for event in events if networks else ():
        for _ in range(event.links):
            for _ in range(100):
                number = int(rng.integers(len(networks)))
                name, links = _target(networks[number], event, rng)
                if taken.isdisjoint(struck := {(number, link) for link in links.tolist()}):
                    taken |= struck
                    yield InjectedFault(
                        number, name, links, event, links[0] < networks[number].ports
                    )
                    break


def _target(network: Network, event: LinkTrouble, rng: Generator) -> tuple[str, I64]:
    first, stop = 0, network.ports
    if event.where == "long" and network.peers:
        first, stop = network.first_long_link, network.links
    elif event.where != "port" and event.event != "host-reboot":
        first, stop = network.ports, network.first_long_link
    link = int(rng.integers(first, stop))
    if not event.event.endswith("reboot"):
        return network.link_name(link), np.array([link])
    boxes = network.boxes(link)
    box: Box = boxes[-1] if event.event == "switch-reboot" and link < network.ports else boxes[0]
    links = network.box_links(box)
    if box.kind is BoxKind.T1 and network.peers:
        plane, t1 = divmod(box.number, network.t1s)
        links = np.append(links, network.long_link(plane, t1, 0) + np.arange(len(network.peers)))
    return network.box_name(box), links
