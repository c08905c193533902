"""How much bandwidth is left on each plane and to each rack, with the faulty links out."""

from collections.abc import Set
from statistics import fmean

import numpy as np

from wattkeep.model.arrays import F32
from wattkeep.model.fabric.cabled_network import CabledNetwork
from wattkeep.model.fabric.network import Network
from wattkeep.model.messages.results import PlaneCapacity, RackCapacity
from wattkeep.model.state import Processor, stored


class Capacity(Processor, tag="fabric_capacity"):
    _out: Set[int] | None = stored("out")
    _planes: F32 = stored("planes")
    _racks: F32 = stored("racks")
    _rack_names: tuple[str, ...] = stored("rack_names")
    """On a fabric of cables, whose hosts may change racks while the cables stay."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self._out = None
        self._planes = np.zeros(network.planes, np.float32)
        self._racks = np.ones(len(network.racks), np.float32)
        self._rack_names = ()
        self._after_restore()

    def _after_restore(self) -> None:
        self._is_current = False
        if isinstance(self._network, CabledNetwork):
            left = dict(zip(self._rack_names, self._racks, strict=False))
            self._rack_names = self._network.racks
            self._racks = np.array([left.get(rack, 1) for rack in self._rack_names], np.float32)
        self._weigh_planes()

    def _weigh_planes(self) -> None:
        planes = self._planes if self._planes.any() else np.ones_like(self._planes)
        self.plane_weight: F32 = np.asarray(planes / planes.sum(), np.float32)
        """A plane takes traffic in proportion to what is left of it."""

    def open_results(self, since: int) -> list[PlaneCapacity | RackCapacity]:
        if self._out is None:
            return []
        network, hurt = self._network, np.flatnonzero(self._racks < 1)
        planes = np.arange(network.planes, dtype=np.int32)
        return [
            PlaneCapacity(since, network.name, planes, self._planes),
            RackCapacity(since, tuple(network.racks[i] for i in hurt), self._racks[hurt]),
        ]

    def step(self, tick: int, out: Set[int]) -> list[PlaneCapacity | RackCapacity]:
        if out == self._out and self._is_current:
            return []
        network, self._out, self._is_current = self._network, out, True
        planes, racks = (
            _of_cables(network, out)
            if isinstance(network, CabledNetwork)
            else _of_planes(network, out)
        )

        results: list[PlaneCapacity | RackCapacity] = []
        if not np.array_equal(planes, self._planes):
            numbers = np.arange(network.planes, dtype=np.int32)
            results.append(PlaneCapacity(tick, network.name, numbers, planes))
        if len(moved := np.flatnonzero(racks != self._racks)):
            results.append(RackCapacity(tick, tuple(network.racks[i] for i in moved), racks[moved]))
        self._planes, self._racks = planes, racks
        self._weigh_planes()
        return results


def _of_planes(network: Network, out: Set[int]) -> tuple[F32, F32]:
    """What is left of each plane, and to the worst NIC of each rack."""
    if not out:
        return np.ones(network.planes, np.float32), np.ones(len(network.racks), np.float32)
    links = np.fromiter(out, np.int64)
    uplinks = links[(links >= network.ports) & (links < network.first_long_link)]
    lost = np.bincount((uplinks - network.ports) // network.t1s, None, network.planes * network.t0s)
    by_t0 = 1 - lost.reshape(network.planes, network.t0s).T / network.t1s
    usable = by_t0.astype(np.float32).repeat(network.t1s, axis=0)[: network.nics]
    usable[np.divmod(links[links < network.ports], network.planes)] = 0
    planes = usable.mean(axis=0, dtype=np.float64).astype(np.float32)
    return planes, np.minimum.reduceat(usable.mean(axis=1), network.first_nic[:-1])


def _of_cables(network: CabledNetwork, out: Set[int]) -> tuple[F32, F32]:
    """What is left to hosts in the mean, as one plane, and to the worst host of each rack."""
    left, racks = network.cabling.bandwidth(out), dict.fromkeys(network.racks, 1.0)
    for host, rack in network.host_racks.items():
        racks[rack] = min(racks[rack], left[host])
    mean = fmean(left[host] for host in network.cabling.hosts)
    return np.array([mean], np.float32), np.array([*racks.values()], np.float32)
