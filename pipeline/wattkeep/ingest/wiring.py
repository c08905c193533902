"""Which sensor of a site each device of a trace is, and the site for a trace that has none."""

import re
from collections.abc import Collection, Sequence

import numpy as np

from wattkeep.model.arrays import I64, Bools
from wattkeep.model.errors import unknown
from wattkeep.model.jobs import Job
from wattkeep.model.site import SITE, Site
from wattkeep.model.tree import Device, Level, grow_tree

UNWIRED = -1
_TOTAL = "total"
_NAME = "trace"


def bare_site(names: Sequence[str], used: Bools, limit_w: float) -> tuple[Site, I64]:
    """One switchboard over the used devices, and the sensor of each of `names`.

    Each device is one cappable unit of a single job.
    """
    wanted = sorted(np.flatnonzero(used).tolist(), key=lambda i: _natural(names[i]))
    taken = {names[i] for i in wanted}
    board = _free_name(_TOTAL, "switchboard", taken)
    racks = [_free_name(SITE, "device", taken) if names[i] == SITE else names[i] for i in wanted]
    devices = [
        Device(board, Level.MSB, rating_w=limit_w, metered=False),
        *(Device(rack, Level.RACK, (board,), gpus=1) for rack in racks),
    ]
    site = Site(_NAME, grow_tree(devices), jobs={Job(_NAME, len(racks)): tuple(racks)})
    sensor = np.full(len(names), UNWIRED)
    sensor[wanted] = site.sensors.meter
    return site, sensor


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
            return unknown("device", name, self._exact)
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
