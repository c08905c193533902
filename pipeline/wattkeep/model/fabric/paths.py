"""Paths: the entropy value that names one, the links that it crosses, and its SRv6 address.

An entropy value holds, from its lowest bit: the plane (6 bits), the T1 (10), what the packet is for
(2), and 14 bits that are free, except that a probe of a long link has its peer there.

An address is a 32-bit locator (`5f00`, then 10 bits of network and 6 of plane) and a 16-bit
micro-segment for each hop, whose top three bits say what kind of hop it is.
"""

from enum import IntEnum
from ipaddress import IPv6Address
from typing import NamedTuple

import numpy as np

from wattkeep.model.arrays import I64, Bools
from wattkeep.model.fabric.network import N, Network

NO_LINK = -1
_SID_BLOCK = 0x5F00
_SEGMENTS = 6
_NUMBER_BITS = 13


class Purpose(IntEnum):
    """Probes loop back to their sender, so each kind adds one link to the one before."""

    DATA = 0
    T0_PROBE = 1
    T1_PROBE = 2
    LONG_PROBE = 3


# numpy compares an array with a plain integer several times faster than with an enum's member.
_DATA, _, _T1_PROBE, _LONG_PROBE = map(int, Purpose)


def entropy(plane: N, t1: N, purpose: N, free: N) -> N:
    return plane | t1 << 6 | purpose << 16 | free << 18


def entropy_parts(value: N) -> tuple[N, N, N, N]:
    return value & 0x3F, value >> 6 & 0x3FF, value >> 16 & 3, value >> 18


def fits(network: Network, source: I64, destination: I64, value: I64) -> Bools:
    plane, t1, purpose, peer = entropy_parts(value)
    ends = (np.minimum(source, destination) >= 0) & (np.maximum(source, destination) < network.nics)
    peer_known = (purpose != _LONG_PROBE) | (peer < len(network.peers))
    fitting: Bools = ends & (plane < network.planes) & (t1 < network.t1s) & peer_known
    return fitting & network.is_computed


def links_crossed(network: Network, source: I64, destination: I64, value: I64) -> I64:
    """Four columns for each path, padded with `NO_LINK`."""
    plane, t1, purpose, peer = entropy_parts(value)
    near, far = source // network.t1s, destination // network.t1s
    data, long = purpose == _DATA, purpose == _LONG_PROBE
    climbs = np.where(data, near != far, purpose >= _T1_PROBE)
    links = np.full((len(source), 4), NO_LINK)
    links[:, 0] = network.port(source, plane)
    np.copyto(links[:, 1], network.uplink(plane, near, t1), where=climbs)
    np.copyto(links[:, 2], network.uplink(plane, far, t1), where=data & climbs)
    if np.count_nonzero(long):
        np.copyto(links[:, 2], network.long_link(plane, t1, peer), where=long)
    np.copyto(links[:, 3], network.port(destination, plane), where=data)
    return links


class Hop(IntEnum):
    T0 = 1
    T1 = 2
    BUILDING = 3
    PORT = 4


class Route(NamedTuple):
    network: int
    plane: int
    hops: tuple[tuple[Hop, int], ...]


def route(
    network: Network,
    number: int,
    source: int,
    destination: int,
    value: int,
    peer: int | None = None,
) -> Route:
    """The hops of a data path. With `peer`, the destination is a NIC of that building."""
    plane, t1, _, _ = entropy_parts(value)
    near, (far, port) = source // network.t1s, divmod(destination, network.t1s)
    hops = [(Hop.T0, near)]
    if peer is not None:
        hops += [(Hop.T1, t1), (Hop.BUILDING, peer), (Hop.T0, far)]
    elif near != far:
        hops += [(Hop.T1, t1), (Hop.T0, far)]
    return Route(number, plane, (*hops, (Hop.PORT, port)))


def encode_address(way: Route) -> IPv6Address:
    """Raises ValueError for a route that does not fit."""
    numbers_fit = all(0 <= number < 1 << _NUMBER_BITS for _, number in way.hops)
    if not (numbers_fit and 0 <= way.network < 1024 and 0 <= way.plane < 64):
        raise ValueError(f"{way} has a number that is too large for an address")
    if len(way.hops) > _SEGMENTS:
        raise ValueError(f"an address holds {_SEGMENTS} hops, not {len(way.hops)}")
    words = [_SID_BLOCK, way.network << 6 | way.plane]
    words += [hop << _NUMBER_BITS | number for hop, number in way.hops]
    return IPv6Address(b"".join(word.to_bytes(2) for word in words).ljust(16, b"\0"))


def decode_address(address: IPv6Address) -> Route:
    """Raises ValueError for an address that is not a route."""
    block, locator, *segments = np.frombuffer(address.packed, ">u2").tolist()
    used = segments[: segments.index(0)] if 0 in segments else segments
    if block != _SID_BLOCK or not used or any(segments[len(used) :]):
        raise ValueError(f"{address} is not a route: it needs 5f00, a locator and unbroken hops")
    hops = tuple((Hop(each >> _NUMBER_BITS), each % (1 << _NUMBER_BITS)) for each in used)
    return Route(locator >> 6, locator & 0x3F, hops)
