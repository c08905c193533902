"""The site of a trace that is replayed without one."""

import re
from collections.abc import Collection, Sequence

import numpy as np

from wattkeep.ingest.formats.batch import Channel
from wattkeep.ingest.mapping.sensor_names import UNWIRED
from wattkeep.ingest.sources.files.wiring import Wiring
from wattkeep.model.arrays import Bools
from wattkeep.model.jobs import Job
from wattkeep.model.topology.devices import Device, Level
from wattkeep.model.topology.site import SITE, Site
from wattkeep.model.topology.tree import build_tree
from wattkeep.schema.deployment.file import GatewayConfig

_TOTAL = "total"
_NAME = "trace"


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
    jobs = {Job(_NAME, len(racks)): tuple(rack.name for rack in racks)}
    # Nothing says that its limit is a breaker's.
    site = Site(_NAME, tree, jobs=jobs, trip_curves={})
    sensor = np.full(len(channels), UNWIRED)
    sensor[[of_device[name][-1] for name in names]] = site.sensors.meter
    paired = [of_device[name][0] for name in names if len(of_device[name]) > 1]
    sensor[paired] = site.sensors.psu_power
    wiring = Wiring(site, GatewayConfig())
    wiring.set_sensors(channels, sensor)
    return wiring


def _free_name(name: str, kind: str, taken: Collection[str]) -> str:
    while name in taken:
        name = f"{name} ({kind})"
    return name


def _natural(name: str) -> tuple[str, str]:
    """Sorts node_2 before node_10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name
