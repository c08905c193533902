"""The paths that a pair of NICs may use under the reroute commands in force."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from ipaddress import IPv6Address

from wattkeep.model.errors import InputError, quoted
from wattkeep.model.fabric.paths import Purpose, encode_address, entropy, route
from wattkeep.model.messages.commands import RerouteCommand
from wattkeep.model.topology.site import Site

_NIC = re.compile(r"(.+)/nic([0-9]{1,9})")


@dataclass(frozen=True)
class LivePath:
    plane: int
    entropy: int
    address: IPv6Address
    weight: float
    """Its share of the pair's traffic."""


def live_paths(
    site: Site, source: str, destination: str, commands: Iterable[RerouteCommand] = ()
) -> list[LivePath]:
    """NICs are named like `rack-1/nic5` or `gpu01/nic5`. Raises InputError.

    `commands` are the latest of each network. The caller checks their signatures and leases.
    """
    (near, one), (far, other) = _find_nic(site, source), _find_nic(site, destination)
    if (near, one) == (far, other):
        raise InputError(f"{source} is both ends of the path; give two NICs")
    latest = {each.network: each for each in sorted(commands, key=lambda each: each.tick)}
    denied = {(number, link) for number, x in latest.items() for link in x.denied.tolist()}
    network = site.networks[near]
    peer = None if near == far else network.peers.index(site.networks[far].name)
    t1s = 1 if near == far and one // network.t1s == other // network.t1s else network.t1s
    usable = {
        plane: [
            x
            for x in range(t1s)
            if denied.isdisjoint(_links(site, near, one, far, other, plane, x))
        ]
        for plane in range(network.planes)
    }
    given = latest[near].plane_weight if near in latest else None
    weights = {p: 1.0 if given is None else float(given[p]) for p, own in usable.items() if own}
    total = sum(weights.values())
    return [
        LivePath(
            plane,
            value := entropy(plane, t1, Purpose.DATA.value, 0),
            encode_address(route(network, near, one, other, value, peer)),
            (weight / total if total else 1 / len(weights)) / len(usable[plane]),
        )
        for plane, weight in weights.items()
        for t1 in usable[plane]
    ]


def _links(
    site: Site, near: int, one: int, far: int, other: int, plane: int, t1: int
) -> Iterator[tuple[int, int]]:
    """Each with the number of its network. Either building may have denied a long link."""
    for number, nic, beyond, peer_nic in ((near, one, far, other), (far, other, near, one)):
        network = site.networks[number]
        yield number, network.port(nic, plane)
        if number != beyond or nic // network.t1s != peer_nic // network.t1s:
            yield number, network.uplink(plane, nic // network.t1s, t1)
        if number != beyond:
            peer = network.peers.index(site.networks[beyond].name)
            yield number, network.long_link(plane, t1, peer)


def _find_nic(site: Site, name: str) -> tuple[int, int]:
    """Its network, and its number there."""
    found, nics = _NIC.fullmatch(name), nic_ranges(site)
    if not nics:
        raise InputError(f"{site.name}: only a `fabric` of planes has paths that a NIC chooses")
    number, first, count = nics.get(found[1], (0, 0, 0)) if found else (0, 0, 0)
    if not found or int(found[2]) >= count:
        raise InputError(f'the site has no NIC {quoted(name)}; one is "{next(iter(nics))}/nic0"')
    return number, first + int(found[2])


def nic_ranges(site: Site) -> dict[str, tuple[int, int, int]]:
    """For each rack and host on a fabric of planes: its network, its first NIC, and how many."""
    nics = {
        rack: (number, first, count)
        for number, network in enumerate(site.networks)
        if network.is_computed
        for rack, first, count in zip(
            network.racks, network.first_nic.tolist(), network.rack_nics, strict=False
        )
    }
    before: Counter[str] = Counter()
    for host, rack in site.hosts.items():
        if rack in nics:
            number, first, _ = nics[rack]
            nics.setdefault(host, (number, first + before[rack], site.host_gpus[host]))
            before[rack] += site.host_gpus[host]
    return nics
