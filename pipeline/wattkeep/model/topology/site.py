"""A site: its supply graph, buildings, networks, hardware and static jobs."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from wattkeep.model.arrays import F64, I64, Bools
from wattkeep.model.fabric.network import Network
from wattkeep.model.jobs import Job, Placement, place, unknown_job
from wattkeep.model.topology.breakers import PANEL_CURVE, SWITCHBOARD_CURVE, UPS_CURVE, TripCurve
from wattkeep.model.topology.cooling import Cooling, CoolingLayout
from wattkeep.model.topology.devices import Level
from wattkeep.model.topology.hardware import Platform
from wattkeep.model.topology.job_classes import JobClass
from wattkeep.model.topology.limits import Limits, Redundancy
from wattkeep.model.topology.platform_mix import PlatformMix
from wattkeep.model.topology.sensors import SensorLayout
from wattkeep.model.topology.tree import Tree

SITE = "site"
"""The name under which results show the total. No device may take it."""

DEFAULT_TRIP_CURVES = {
    Level.MSB: SWITCHBOARD_CURVE,
    Level.SB: SWITCHBOARD_CURVE,
    Level.RPP: PANEL_CURVE,
}
# A stored site lists these only where its file gives them, so that those of version 1 stay alike.
_FURTHER_TRIP_CURVES = {
    **dict.fromkeys((Level.UTILITY, Level.GENERATOR, Level.TRANSFORMER), SWITCHBOARD_CURVE),
    **dict.fromkeys((Level.BUSWAY, Level.PDU, Level.BRANCH), PANEL_CURVE),
    Level.UPS: UPS_CURVE,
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
    redundancy: Redundancy | None = None
    """None in a site of version 1, whose racks rely on their PSUs' states and power brakes."""
    other_platforms: tuple[Platform, ...] = ()
    """Those that some rack names, beside `platform`. None are kept for a site of version 1."""

    @property
    def version(self) -> int:
        return 1 if self.redundancy is None else 2

    @property
    def domains(self) -> int:
        return len(self.tree.heads)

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
            and not (
                self.platform
                or self.redundancy
                or self.cooling
                or self.buildings
                or self.limit_w < math.inf
            )
            and len(self.placements[0].jobs) == 1
            and bool((tree.is_rack & tree.metered & (tree.gpus > 0))[1:].all())
            and not (tree.metered[0] or tree.psus.any() or tree.load_w.any())
        )

    @cached_property
    def host_gpus(self) -> Mapping[str, int]:
        tree, hosts_in = self.tree, Counter(self.hosts.values())
        each = {rack: tree.devices[tree.index[rack]].gpus // n for rack, n in hosts_in.items()}
        return {host: each[rack] for host, rack in self.hosts.items()}

    @cached_property
    def limits(self) -> Limits:
        return Limits(self.tree, self.redundancy)

    @cached_property
    def platforms(self) -> PlatformMix:
        return PlatformMix(self.platform, self.other_platforms)

    @cached_property
    def breakers(self) -> dict[TripCurve, Bools]:
        """Each trip curve with the devices that follow it. Racks have none, and never trip."""
        of_level = _FURTHER_TRIP_CURVES | dict(self.trip_curves)
        devices: dict[TripCurve, Bools] = defaultdict(lambda: np.zeros(len(self.tree), np.bool_))
        for i, device in enumerate(self.tree.devices):
            if curve := device.trip_curve or of_level.get(device.level):
                devices[curve][i] = True
        return dict(devices)

    def trip_s(self, device: I64, load: F64) -> F64:
        """How long each of these devices holds that share of its limit, from cold."""
        times_s = np.full(len(device), np.inf)
        for curve, follows in self.breakers.items():
            rows = follows[device]
            times_s[rows] = curve.trip_s(load[rows] * self.tree.derate[device[rows]])
        return times_s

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
        """The highest share of their maximum at which all GPUs can draw with no limit passed.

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
        limits = self.limits
        full_w = limits.load_w(np.where(has_gpus, tree.max_cap_w, 0.0) * tree.gpus)
        least_w = limits.load_w(tree.min_cap_w * tree.gpus)
        other_w = limits.load_w(tree.load_w)
        room_w = limits.rating_w - other_w
        unfit = (room_w < least_w) & (full_w > 0)
        fitting = (full_w > 0) & ~unfit
        shares = [1.0, *(room_w[fitting] / full_w[fitting])]
        for group in (Building(SITE, tuple(range(self.domains)), self.limit_w), *self.buildings):
            heads = tree.heads[list(group.domains)]
            if (group_room_w := group.limit_w - other_w[heads].sum()) < least_w[heads].sum():
                unfit[heads] = True
            elif full_w[heads].any():
                shares.append(group_room_w / full_w[heads].sum())
        beyond = np.zeros(len(tree), np.bool_)
        if unfit.any():
            routes = limits.routes()
            beyond[routes.source[unfit[routes.limit]]] = True
        return float(min(shares)), beyond & has_gpus
