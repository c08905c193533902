"""Which sensor of a site each device of a trace is, and the site for a trace that has none."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from wattkeep.ingest.sources.files.collection import Channel
from wattkeep.model.arrays import I64, Bools
from wattkeep.model.errors import unknown
from wattkeep.model.jobs import Job
from wattkeep.model.topology.site import SITE, Site
from wattkeep.model.topology.tree import Device, Level, build_tree

UNWIRED = -1
_TOTAL = "total"
_NAME = "trace"


@dataclass(frozen=True)
class Wiring:
    """Where each channel of a trace goes."""

    site: Site
    sensor: I64
    """For each channel, a position in the site's `SensorLayout`, or UNWIRED."""
    hosts: Mapping[int, str] = field(default_factory=dict)
    """The channels that are GPU power, and the host of each."""
    estimated: tuple[str, ...] = ()
    """Racks with no sensor in the trace, whose meter is made up from their GPUs' power."""
    whole_hosts: frozenset[str] = frozenset()
    """Those of which the trace has every GPU."""


def bare_site(channels: Sequence[Channel], used: Bools, limit_w: float) -> Wiring:
    """One switchboard over the used devices, each a cappable unit of a single job.

    A device with a reference has one PSU and a meter, which is what calibration compares.
    """
    of_device: dict[str, list[int]] = {}
    for i in sorted(np.flatnonzero(used).tolist(), key=lambda i: channels[i].reference):
        of_device.setdefault(channels[i].name, []).append(i)
    names = sorted(of_device, key=_natural)
    board = _free_name(_TOTAL, "switchboard", of_device)
    racks = [
        Device(
            _free_name(SITE, "device", of_device) if name == SITE else name,
            Level.RACK,
            (board,),
            gpus=1,
            psus=len(of_device[name]) - 1,
        )
        for name in names
    ]
    tree = build_tree([Device(board, Level.MSB, rating_w=limit_w, metered=False), *racks])
    site = Site(_NAME, tree, jobs={Job(_NAME, len(racks)): tuple(rack.name for rack in racks)})
    sensor = np.full(len(channels), UNWIRED)
    sensor[[of_device[name][-1] for name in names]] = site.sensors.meter
    paired = [of_device[name][0] for name in names if len(of_device[name]) > 1]
    sensor[paired] = site.sensors.psu_power
    return Wiring(site, sensor)


class SensorNames:
    """The meters and PSUs of a site, by name. Letter case matters only where it must."""

    def __init__(self, site: Site) -> None:
        layout = site.sensors
        self._site = site
        meters = (site.tree.names[device] for device in layout.metered)
        psus = map(layout.psu_name, range(len(layout.psu_rack)))
        positions = [*layout.meter.tolist(), *layout.psu_power.tolist()]
        self._exact: dict[str, int] = dict(zip([*meters, *psus], positions, strict=True))
        self._folded: dict[str, int] = {}
        for name, position in self._exact.items():
            folded = name.casefold()
            self._folded[folded] = UNWIRED if folded in self._folded else position

    def find(self, name: str) -> int:
        return self._exact.get(name, self._folded.get(name.casefold(), UNWIRED))

    def explain(self, name: str) -> str:
        """Why `find` found nothing."""
        tree = self._site.tree
        if name not in tree.index:
            return unknown("device", name, [*self._exact, *self._site.hosts])
        psus = f', or name its PSUs, like "{name}/psu1"' if tree.psus[tree.index[name]] else ""
        return f'device "{name}" has no meter in the site; give it one{psus}'


def total_sensors(site: Site, reporting: Bools) -> Bools:
    """The reporting sensors with none above them: summed, they count each watt once."""
    tree, layout = site.tree, site.sensors
    measured = np.zeros(len(tree), np.bool_)
    measured[layout.metered] = reporting[layout.meter]
    under = np.zeros(len(tree), np.bool_)
    for i, device in enumerate(tree.devices):
        feeds = [tree.index[feed] for feed in device.feeds]
        under[i] = any(measured[feed] or under[feed] for feed in feeds)
    total = np.zeros(len(layout), np.bool_)
    total[layout.meter] = ~under[layout.metered]
    total[layout.psu_power] = ~(under | measured)[layout.psu_rack]
    return total & reporting


def _free_name(name: str, kind: str, taken: Collection[str]) -> str:
    while name in taken:
        name = f"{name} ({kind})"
    return name


def _natural(name: str) -> tuple[str, str]:
    """Sorts node_2 before node_10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name
