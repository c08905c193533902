"""Which link of which network each recorded port is."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from wattkeep.ingest.formats.ports.log import Port
from wattkeep.ingest.mapping.channels import Channels
from wattkeep.ingest.mapping.devices import Devices
from wattkeep.model.fabric.network import LOOSE, Network, loose_ports
from wattkeep.model.topology.site import Site
from wattkeep.model.topology.tree import build_tree

_ABOVE_T0 = re.compile(r".+/plane(\d{1,9})/(?:t0-(\d{1,9})/t1-(\d{1,9})|t1-(\d{1,9})/(.+))")


class PortLocation(NamedTuple):
    network: int
    link: int


def place_ports(
    ports: Sequence[Port], site: Site | None, names: Mapping[str, str]
) -> tuple[Site, list[PortLocation]]:
    """A site of networks alone, and each port's location. Ports that `site` lacks get a network
    with no topology.
    """
    networks = site.networks if site else ()
    locations: dict[Port, PortLocation] = {}
    if site and networks:
        channels = Channels(site)
        devices = Devices(site, channels, names)
        for port in ports:
            # A file's name stands in as the owner, even of a port that is named in full.
            spellings = (devices.rename(port.name), devices.rename(port.own_name))
            found = (_locate(name, networks, devices, channels) for name in spellings)
            if location := next(filter(None, found), None):
                locations[port] = location
    owned: dict[str, list[Port]] = {}
    for port in sorted(set(ports) - set(locations)):
        owned.setdefault(port.owner, []).append(port)
    if owned:
        loose = (port for each in owned.values() for port in each)
        locations |= {port: PortLocation(len(networks), link) for link, port in enumerate(loose)}
        name = LOOSE
        while any(name == network.name for network in networks):
            name = f"other {name}"
        named = {owner: [port.name for port in each] for owner, each in owned.items()}
        networks = (*networks, loose_ports(name, named))
    # Without power frames, a power tree would only raise alerts for its silence.
    bare = Site(site.name if site else "trace", build_tree([]), networks=networks)
    return bare, [locations[port] for port in ports]


def _locate(
    name: str, networks: Sequence[Network], devices: Devices, channels: Channels
) -> PortLocation | None:
    with suppress(ValueError):
        port = devices.port(name)
        number = int(np.searchsorted(channels.network_bounds, port, side="right")) - 1
        return PortLocation(number, port - channels.network_bounds[number])
    if (match := _ABOVE_T0.fullmatch(name)) is None:
        return None
    for number, network in enumerate(networks):
        if not network.is_computed:
            continue
        if match[2]:
            link = network.uplink(int(match[1]), int(match[2]), int(match[3]))
        elif match[5] in network.peers:
            link = network.long_link(int(match[1]), int(match[4]), network.peers.index(match[5]))
        else:
            continue
        if link < network.links and network.link_name(link) == name:
            return PortLocation(number, link)
    return None
