"""Which sensor each position of a frame belongs to.

A domain's frame holds its meters, then the power of each PSU, then the state of each PSU, and
then the lines of each metered board that has three phases.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wattkeep.model.arrays import I64
from wattkeep.model.jobs import digest
from wattkeep.model.topology.devices import Device
from wattkeep.model.topology.tree import Tree
from wattkeep.model.topology.wiring import LINES


@dataclass(frozen=True, eq=False)
class SensorLayout:
    """Positions in the readings of a tree's domains, laid end to end."""

    tree: Tree

    @cached_property
    def metered(self) -> I64:
        """The devices that have a meter."""
        return np.flatnonzero(self.tree.metered)

    @cached_property
    def psu_rack(self) -> I64:
        return self.tree.shelf_rack[self.tree.psu_shelf]

    @cached_property
    def line_metered(self) -> I64:
        """The boards whose lines are measured."""
        return np.intersect1d(self.tree.phased, self.metered)

    @cached_property
    def _domain_by_kind(self) -> I64:
        lines = np.repeat(self.line_metered, len(LINES))
        devices: I64 = np.concatenate([self.metered, self.psu_rack, self.psu_rack, lines])
        return self.tree.domain[devices]

    @cached_property
    def _positions(self) -> list[I64]:
        positions = np.argsort(np.argsort(self._domain_by_kind, kind="stable"))
        return np.split(positions, np.cumsum([len(self.metered), *[len(self.psu_rack)] * 2]))

    @property
    def meter(self) -> I64:
        """Watts, for each of `metered`."""
        return self._positions[0]

    @property
    def psu_power(self) -> I64:
        """Input watts, for each PSU."""
        return self._positions[1]

    @property
    def psu_ok(self) -> I64:
        """For each PSU, 1 while it can carry load and 0 when it or its feed has failed."""
        return self._positions[2]

    @property
    def line(self) -> I64:
        """`line_metered` × lines: each one's current, in watts as `wiring` counts them."""
        return self._positions[3].reshape(-1, len(LINES))

    @cached_property
    def domain_bounds(self) -> list[int]:
        counts = np.bincount(self._domain_by_kind, minlength=len(self.tree.heads))
        return [0, *np.cumsum(counts).tolist()]

    def __len__(self) -> int:
        return self.domain_bounds[-1]

    @cached_property
    def digests(self) -> tuple[int, ...]:
        """For each domain, a hash of what the positions mean. Ratings may change under it."""
        bounds = self.tree.domain_bounds
        lines = [_described(device).encode() for device in self.tree.devices]
        return tuple(digest(*lines[bounds[i] : bounds[i + 1]]) for i in range(len(bounds) - 1))

    def psu_name(self, psu: int) -> str:
        rack = self.psu_rack[psu]
        return f"{self.tree.names[rack]}/psu{psu - np.searchsorted(self.psu_rack, rack) + 1}"


def _described(device: Device) -> str:
    text = (
        f"{device.name}\t{device.level:d}\t{device.metered:d}\t{device.psus}\t{len(device.feeds)}"
    )
    return f"{text}\t{device.phases}\t{device.w_per_a:.6g}" if device.phases else text
