"""The power tree from the main switchboards down, as arrays.

A domain is one MSB and all under it. Its devices lie side by side, MSB first, so a domain is a
slice, and any set of domains is again a tree that one numpy pass can serve.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np

from wattkeep.model.arrays import F32, F64, I64, Bools


class Level(IntEnum):
    MSB = 0
    SB = 1
    RPP = 2
    RACK = 3

    @property
    def label(self) -> str:
        return self.name.lower()


@dataclass(frozen=True)
class Device:
    name: str
    level: Level
    feeds: tuple[str, ...] = ()
    """The device above. Only a rack may have two, and only an MSB has none."""
    rating_w: float = np.inf
    load_w: float = 0.0
    """What hangs directly on the device, beside GPUs and the devices under it."""
    metered: bool = True
    gpus: int = 0
    min_cap_w: float = 0.0
    max_cap_w: float = np.inf
    """Infinite when the hardware is unknown, as in a bare trace."""
    psus: int = 0
    """Split evenly between the feeds."""
    psu_rating_w: float = np.inf


@dataclass(frozen=True, eq=False)
class Tree:
    devices: tuple[Device, ...]
    """By domain, and within one by level. `build_tree` makes that order."""

    def __len__(self) -> int:
        return len(self.devices)

    def part(self, domains: Sequence[int]) -> "Tree":
        if list(domains) == list(range(len(self.msbs))):
            return self
        bounds = self.domain_bounds
        return Tree(tuple(d for i in domains for d in self.devices[bounds[i] : bounds[i + 1]]))

    def _floats(self, field: str) -> F64:
        return np.array([getattr(device, field) for device in self.devices], np.float64)

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(device.name for device in self.devices)

    @cached_property
    def index(self) -> dict[str, int]:
        return {name: i for i, name in enumerate(self.names)}

    @cached_property
    def level(self) -> I64:
        return self._floats("level").astype(np.int64)

    @cached_property
    def parent(self) -> I64:
        """The first feed; -1 for an MSB."""
        return np.array([self.index[d.feeds[0]] if d.feeds else -1 for d in self.devices], np.int64)

    @cached_property
    def rating_w(self) -> F64:
        return self._floats("rating_w")

    @cached_property
    def load_w(self) -> F64:
        return self._floats("load_w")

    @cached_property
    def metered(self) -> Bools:
        return self._floats("metered").astype(np.bool_)

    @cached_property
    def sensorless(self) -> Bools:
        """The racks with no meter and no PSUs, which only their GPUs measure."""
        known_gpus = (self.gpus > 0) & np.isfinite(self.max_cap_w)
        return np.asarray(known_gpus & ~self.metered & (self.psus == 0))

    @cached_property
    def gpus(self) -> I64:
        """Of racks; zero above them."""
        return self._floats("gpus").astype(np.int64)

    @cached_property
    def min_cap_w(self) -> F64:
        return self._floats("min_cap_w")

    @cached_property
    def max_cap_w(self) -> F64:
        return self._floats("max_cap_w")

    @cached_property
    def psus(self) -> I64:
        return self._floats("psus").astype(np.int64)

    @cached_property
    def psu_rating_w(self) -> F64:
        return self._floats("psu_rating_w")

    @cached_property
    def msbs(self) -> I64:
        return np.flatnonzero(self.level == Level.MSB)

    @cached_property
    def racks(self) -> I64:
        return np.flatnonzero(self.level == Level.RACK)

    @cached_property
    def domain(self) -> I64:
        return np.repeat(np.arange(len(self.msbs)), np.diff(self.domain_bounds))

    @cached_property
    def domain_bounds(self) -> list[int]:
        return [*self.msbs.tolist(), len(self)]

    @cached_property
    def shelf_rack(self) -> I64:
        """A shelf is the part of a rack that hangs on one feed. Shelves are in rack order."""
        return np.repeat(self.racks, [len(self.devices[rack].feeds) for rack in self.racks])

    @cached_property
    def shelf_feed(self) -> I64:
        feeds = (feed for rack in self.racks for feed in self.devices[rack].feeds)
        return np.fromiter((self.index[feed] for feed in feeds), np.int64)

    @cached_property
    def even_share(self) -> F64:
        """The share of its rack's load that each shelf carries while nothing has failed."""
        return 1.0 / np.bincount(self.shelf_rack)[self.shelf_rack]

    @cached_property
    def shelf_psus(self) -> I64:
        return np.rint(self.psus[self.shelf_rack] * self.even_share).astype(np.int64)

    @cached_property
    def psu_shelf(self) -> I64:
        return np.repeat(np.arange(len(self.shelf_rack)), self.shelf_psus)

    @cached_property
    def boards(self) -> tuple[I64, ...]:
        """The panels, the switchboards and the MSBs: the order in which sums climb."""
        levels = (np.flatnonzero(self.level == at) for at in (Level.RPP, Level.SB, Level.MSB))
        return tuple(devices for devices in levels if len(devices))

    def by_domain(self, devices: I64, keep: Bools) -> list[I64]:
        """Positions in `devices`, which rise, split by domain. Only those to keep are given."""
        rows = np.flatnonzero(keep)
        parts = np.split(rows, np.searchsorted(devices[rows], self.msbs[1:]))
        return [part for part in parts if len(part)]

    def is_a_limit(self, racks: I64, limit_w: F64 | F32) -> Bools:
        """Whether the GPUs of each rack can be set to that, give or take a watt of rounding."""
        return (self.min_cap_w[racks] - 1 <= limit_w) & (limit_w <= self.max_cap_w[racks] + 1)

    def sum_up(self, own: F64 | I64, shelf_share: F64 | None = None) -> F64:
        """Each device's own amount plus that of everything under it."""
        share = self.even_share if shelf_share is None else shelf_share
        total: F64 = own.astype(np.float64)
        total += np.bincount(self.shelf_feed, own[self.shelf_rack] * share, len(self))
        for devices in self.boards[:-1]:
            total += np.bincount(self.parent[devices], total[devices], len(self))
        return total


def build_tree(devices: Sequence[Device]) -> Tree:
    """Put devices, whose feeds are known to be sound, in the order that a tree keeps."""
    domain: dict[str, int] = {}
    by_level = sorted(devices, key=lambda device: device.level)
    for device in by_level:
        domain[device.name] = domain[device.feeds[0]] if device.feeds else len(domain)
    return Tree(tuple(sorted(by_level, key=lambda device: domain[device.name])))
