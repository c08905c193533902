"""Finds the connected parts of a supply graph, and gives each one head."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from wattkeep.model.topology.devices import Device, Level

_ROOTS_NAMED = 4


def join_roots(devices: Sequence[Device]) -> list[Device]:
    """Where roots share a load, put a head above them. It is named like `ups-a+ups-b`."""
    leader = {device.name: device.name for device in devices}

    def find(name: str) -> str:
        while leader[name] != name:
            leader[name] = leader[leader[name]]
            name = leader[name]
        return name

    for device in devices:
        for feed in device.feeds:
            leader[find(device.name)] = find(feed)
    roots = defaultdict(list)
    for device in devices:
        if not device.feeds:
            roots[find(device.name)].append(device.name)
    heads = {key: _head_name(names, leader) for key, names in roots.items() if len(names) > 1}
    joined = []
    for device in devices:
        if device.feeds or (key := find(device.name)) not in heads:
            joined.append(device)
            continue
        if device.name == roots[key][0]:
            joined.append(Device(heads[key], Level.DOMAIN, metered=False))
        joined.append(replace(device, feeds=(heads[key],)))
    return joined


def _head_name(roots: Sequence[str], taken: dict[str, str]) -> str:
    name = "+".join(roots) if len(roots) <= _ROOTS_NAMED else f"{roots[0]}+{len(roots) - 1} more"
    while name in taken:
        name += "+"
    return name
