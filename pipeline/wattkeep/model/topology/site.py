"""A site: its power tree, buildings, networks, hardware and static jobs."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from wattkeep.model.arrays import Bools
from wattkeep.model.jobs import Job, Placement, place, unknown_job
from wattkeep.model.topology.breakers import PANEL_CURVE, SWITCHBOARD_CURVE, TripCurve
from wattkeep.model.topology.cooling import Cooling, CoolingLayout
from wattkeep.model.topology.hardware import Platform
from wattkeep.model.topology.job_classes import JobClass
from wattkeep.model.topology.network import Network
from wattkeep.model.topology.sensors import SensorLayout
from wattkeep.model.topology.tree import Level, Tree

SITE = "site"
"""The name under which results show the total. No device may take it."""

DEFAULT_TRIP_CURVES = {
    Level.MSB: SWITCHBOARD_CURVE,
    Level.SB: SWITCHBOARD_CURVE,
    Level.RPP: PANEL_CURVE,
}


@dataclass(frozen=True)
class Building:
    name: str
    domains: tuple[int, ...]
    limit_w: float = math.inf


@dataclass(frozen=True, eq=False)
class Site:
    name: str
    tree: Tree
    platform: Platform | None = None
    """Gives the speed curve. None for a bare trace."""
    limit_w: float = math.inf
    buildings: tuple[Building, ...] = ()
    networks: tuple[Network, ...] = ()
    trip_curves: Mapping[Level, TripCurve] = field(default_factory=DEFAULT_TRIP_CURVES.copy)
    jobs: Mapping[Job, tuple[str, ...]] = field(default_factory=dict)
    """Jobs that hold whole racks for as long as no scheduler says otherwise."""
    hosts: Mapping[str, str] = field(default_factory=dict)
    """The rack of each host. A rack's GPUs divide evenly among its hosts."""
    job_classes: tuple[JobClass, ...] = ()
    """The first that matches gives a scheduler's job its priority."""
    cooling: Cooling | None = None

    @property
    def domains(self) -> int:
        return len(self.tree.msbs)

    @property
    def gpus(self) -> int:
        return int(self.tree.gpus.sum())

    @cached_property
    def is_bare(self) -> bool:
        """Only metered units of one job under one board, as for a trace with no site file.

        Every figure of such a site is a plain sum of its meters.
        """
        tree = self.tree
        return (
            len(self.jobs) == self.domains == 1
            and not (self.platform or self.cooling or self.buildings or self.limit_w < math.inf)
            and len(self.placements[0].jobs) == 1
            and bool(((tree.level == Level.RACK) & tree.metered & (tree.gpus > 0))[1:].all())
            and not (tree.metered[0] or tree.psus.any() or tree.load_w.any())
        )

    @cached_property
    def host_gpus(self) -> Mapping[str, int]:
        tree, hosts_in = self.tree, Counter(self.hosts.values())
        each = {rack: tree.devices[tree.index[rack]].gpus // n for rack, n in hosts_in.items()}
        return {host: each[rack] for host, rack in self.hosts.items()}

    @cached_property
    def sensors(self) -> SensorLayout:
        return SensorLayout(self.tree)

    @cached_property
    def cooling_layout(self) -> CoolingLayout | None:
        return None if self.cooling is None else CoolingLayout(self.tree, self.cooling)

    @cached_property
    def placements(self) -> tuple[Placement, ...]:
        """One placement per domain: its static jobs, and a lowest-priority job on other racks."""
        tree = self.tree
        holder = {rack: job for job, racks in self.jobs.items() for rack in racks}
        slots = defaultdict(list)
        for rack in np.flatnonzero(tree.gpus).tolist():
            device, domain = tree.devices[rack], tree.domain[rack]
            job = holder.get(device.name) or unknown_job(device.name, device.gpus)
            slots[domain].append((job, rack - tree.domain_bounds[domain], device.gpus))
        return tuple(place(slots[domain]) for domain in range(self.domains))

    @cached_property
    def fallback_share(self) -> float | None:
        """The highest share of their maximum at which all GPUs can draw with no device over.

        None when the hardware is unknown. A device that is over at any cap is left out, or one
        wrong rating would lower the whole site's; its racks are `beyond_fallback`.
        """
        return None if self._fallback is None else self._fallback[0]

    @property
    def beyond_fallback(self) -> Bools:
        """The racks under a device that no cap fits. They fall back to their lowest limit."""
        return np.zeros(len(self.tree), np.bool_) if self._fallback is None else self._fallback[1]

    @cached_property
    def _fallback(self) -> tuple[float, Bools] | None:
        tree = self.tree
        has_gpus = tree.gpus > 0
        if not np.isfinite(tree.max_cap_w[has_gpus]).all():
            return None
        full_w = tree.sum_up(tree.gpus * np.where(has_gpus, tree.max_cap_w, 0))
        least_w = tree.sum_up(tree.gpus * tree.min_cap_w)
        other_w = tree.sum_up(tree.load_w)
        room_w = tree.rating_w - other_w
        unfit = (room_w < least_w) & (full_w > 0)
        fitting = (full_w > 0) & ~unfit
        shares = [1.0, *(room_w[fitting] / full_w[fitting])]
        for group in (Building(SITE, tuple(range(self.domains)), self.limit_w), *self.buildings):
            msbs = tree.msbs[list(group.domains)]
            if (group_room_w := group.limit_w - other_w[msbs].sum()) < least_w[msbs].sum():
                unfit[msbs] = True
            elif full_w[msbs].any():
                shares.append(group_room_w / full_w[msbs].sum())
        for device in np.flatnonzero(tree.level != Level.MSB).tolist() if unfit.any() else ():
            # Devices are in order, each after those that feed it.
            unfit[device] |= any(unfit[tree.index[feed]] for feed in tree.devices[device].feeds)
        return float(min(shares)), unfit & has_gpus
