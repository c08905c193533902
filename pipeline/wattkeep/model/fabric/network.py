"""A two-tier, multi-plane network, computed from its shape.

Every GPU has a NIC, with one port on each plane. On a plane, a T0 switch has half of its ports down
to NICs, and one uplink to each T1. A T1 has one long link to its twin in every other building.
Links are numbered, not stored: first the ports, then the uplinks, then the long links.
"""

from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from wattkeep.model.arrays import I64
from wattkeep.model.jobs import digest
from wattkeep.model.state import stored_as

N = TypeVar("N", int, I64)

LOOSE = "ports"
"""The name of the network of ports that the site does not describe."""
MOST_HEARD_PORTS = 16_384
"""Of those, how many are watched live."""


@stored_as("network_box_kind")
class BoxKind(StrEnum):
    HOST = "host"
    T0 = "t0"
    T1 = "t1"
    OWNER = "owner"
    """The host or switch of loose ports."""
    SWITCH = "switch"
    """Of a fabric that is given by its cables."""


@stored_as("network_box")
class Box(NamedTuple):
    """Something whose failure takes many links with it."""

    kind: BoxKind
    number: int


@dataclass(frozen=True, eq=False)
class Network:
    name: str
    planes: int
    port_gbps: float
    racks: tuple[str, ...]
    rack_nics: tuple[int, ...]
    switch_ports: int = 512
    nics_per_host: int = 4
    peers: tuple[str, ...] = ()
    """The other buildings."""
    port_names: tuple[str, ...] = ()
    """Only of loose ports."""

    @cached_property
    def first_nic(self) -> I64:
        """Of each rack, and then the number of NICs."""
        return np.cumsum([0, *self.rack_nics])

    @cached_property
    def nics(self) -> int:
        return int(self.first_nic[-1])

    @property
    def loose(self) -> bool:
        return bool(self.port_names)

    @property
    def is_computed(self) -> bool:
        """It has planes and paths, as this module describes them."""
        return not self.loose

    @property
    def reported(self) -> int:
        """How many ports collectors can tell of."""
        return self.ports

    @cached_property
    def t1s(self) -> int:
        """On each plane. Also the number of NICs under a T0."""
        return self.switch_ports // 2

    @cached_property
    def t0s(self) -> int:
        return 0 if self.loose else -(-self.nics // self.t1s)

    @cached_property
    def ports(self) -> int:
        return self.nics * self.planes

    @cached_property
    def first_long_link(self) -> int:
        return self.ports + self.planes * self.t0s * self.t1s

    @cached_property
    def links(self) -> int:
        return self.first_long_link + self.planes * self.t1s * len(self.peers)

    @cached_property
    def digest(self) -> int:
        shape = self.planes, self.switch_ports, self.racks, self.rack_nics, self.peers
        return digest(repr((shape, self.port_names)).encode())

    def port(self, nic: N, plane: N) -> N:
        return nic * self.planes + plane

    def uplink(self, plane: N, t0: N, t1: N) -> N:
        link: N = self.ports + (plane * self.t0s + t0) * self.t1s + t1
        return link

    def long_link(self, plane: N, t1: N, peer: N) -> N:
        link: N = self.first_long_link + (plane * self.t1s + t1) * len(self.peers) + peer
        return link

    def uplink_parts(self, link: N) -> tuple[N, N, N]:
        """Its plane, T0 and T1."""
        t0, t1 = (link - self.ports) // self.t1s, (link - self.ports) % self.t1s
        return t0 // self.t0s, t0 % self.t0s, t1

    def long_link_parts(self, link: N) -> tuple[N, N, N]:
        """Its plane, T1 and peer."""
        offset = link - self.first_long_link
        t1, peer = offset // len(self.peers), offset % len(self.peers)
        return t1 // self.t1s, t1 % self.t1s, peer

    def rack_number(self, nic: int) -> int:
        return int(np.searchsorted(self.first_nic, nic, side="right")) - 1

    def boxes(self, link: int) -> tuple[Box, ...]:
        """What could explain a fault of this link, the likeliest first."""
        if self.loose:
            return (Box(BoxKind.OWNER, self.rack_number(link)),)
        if link < self.ports:
            nic, plane = divmod(link, self.planes)
            host = nic - (nic - int(self.first_nic[self.rack_number(nic)])) % self.nics_per_host
            return Box(BoxKind.HOST, host), Box(BoxKind.T0, plane * self.t0s + nic // self.t1s)
        if link < self.first_long_link:
            plane, t0, t1 = self.uplink_parts(link)
            return Box(BoxKind.T1, plane * self.t1s + t1), Box(BoxKind.T0, plane * self.t0s + t0)
        plane, t1, _ = self.long_link_parts(link)
        return (Box(BoxKind.T1, plane * self.t1s + t1),)

    def box_links(self, box: Box) -> I64:
        """Its links towards the NICs: a host's or a T0's ports, or a T1's links to the T0s."""
        kind, number = box
        if kind is BoxKind.OWNER:
            return np.arange(*self.first_nic[number : number + 2])
        if kind is BoxKind.HOST:
            last = min(number + self.nics_per_host, self.first_nic[self.rack_number(number) + 1])
            return np.arange(number * self.planes, last * self.planes)
        if kind is BoxKind.T0:
            plane, t0 = divmod(number, self.t0s)
            nics = np.arange(t0 * self.t1s, min((t0 + 1) * self.t1s, self.nics))
            return nics * self.planes + plane
        plane, t1 = divmod(number, self.t1s)
        return self.uplink(plane, 0, t1) + np.arange(self.t0s) * self.t1s

    def box_name(self, box: Box) -> str:
        kind, number = box
        if kind is BoxKind.OWNER:
            return self.racks[number]
        if kind is BoxKind.HOST:
            rack = self.rack_number(number)
            return f"{self.racks[rack]}/host{(number - self.first_nic[rack]) // self.nics_per_host}"
        plane, switch = divmod(number, self.t0s if kind is BoxKind.T0 else self.t1s)
        return f"{self.name}/plane{plane}/{kind}-{switch}"

    def nic_name(self, nic: int) -> str:
        rack = self.rack_number(nic)
        return f"{self.racks[rack]}/nic{nic - self.first_nic[rack]}"

    def link_name(self, link: int) -> str:
        if self.loose:
            return self.port_names[link]
        if link < self.ports:
            return f"{self.nic_name(link // self.planes)}/plane{link % self.planes}"
        if link < self.first_long_link:
            plane, t0, t1 = self.uplink_parts(link)
            return f"{self.name}/plane{plane}/t0-{t0}/t1-{t1}"
        plane, t1, peer = self.long_link_parts(link)
        return f"{self.name}/plane{plane}/t1-{t1}/{self.peers[peer]}"


def loose_ports(name: str, ports: dict[str, list[str]]) -> Network:
    """Ports of which only the host or switch is known. They are watched, and never rerouted.

    Links are numbered in the order given, and keep their names as given.
    """
    names = tuple(port for owned in ports.values() for port in owned)
    return Network(name, 1, 0.0, tuple(ports), tuple(map(len, ports.values())), port_names=names)
