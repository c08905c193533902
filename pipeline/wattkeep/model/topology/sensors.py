"""Which sensor each position of a frame belongs to.

A domain's frame holds its meters, then the power of each PSU, then the state of each PSU.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wattkeep.model.arrays import I64
from wattkeep.model.jobs import digest
from wattkeep.model.topology.tree import Tree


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
    def _domain_by_kind(self) -> I64:
        psu_domain = self.tree.domain[self.psu_rack]
        return np.concatenate([self.tree.domain[self.metered], psu_domain, psu_domain])

    @cached_property
    def _positions(self) -> list[I64]:
        positions = np.argsort(np.argsort(self._domain_by_kind, kind="stable"))
        return np.split(positions, [len(self.metered), len(self.metered) + len(self.psu_rack)])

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

    @cached_property
    def domain_bounds(self) -> list[int]:
        counts = np.bincount(self._domain_by_kind, minlength=len(self.tree.msbs))
        return [0, *np.cumsum(counts).tolist()]

    def __len__(self) -> int:
        return self.domain_bounds[-1]

    @cached_property
    def digests(self) -> tuple[int, ...]:
        """For each domain, a hash of what the positions mean. Ratings may change under it."""
        bounds = self.tree.domain_bounds
        lines = [
            f"{d.name}\t{d.level:d}\t{d.metered:d}\t{d.psus}\t{len(d.feeds)}".encode()
            for d in self.tree.devices
        ]
        return tuple(digest(*lines[bounds[i] : bounds[i + 1]]) for i in range(len(bounds) - 1))

    def psu_name(self, psu: int) -> str:
        rack = self.psu_rack[psu]
        return f"{self.tree.names[rack]}/psu{psu - np.searchsorted(self.psu_rack, rack) + 1}"
