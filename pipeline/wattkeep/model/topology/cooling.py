"""A site's coolant loops, and which sensor each position of a frame's cooling part belongs to.

A domain's part holds the flow, supply temperature, return temperature and pump power of each of
its loops, then the hottest die of each rack with GPUs, then its chiller's power and its water.
"""

from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from wattkeep.model.arrays import F64, I64, Bools
from wattkeep.model.jobs import digest
from wattkeep.model.topology.tree import Tree

SAMPLE_S = 5
"""Heat moves slowly, so frames carry cooling only on the last tick of each such span."""
USUAL_L_PER_MIN_KW = 1.5

CoolingKind: TypeAlias = Literal["air", "air-assisted liquid", "facility liquid"]
Coolant: TypeAlias = Literal["glycol-25", "water"]
HEAT_W_PER_L_MIN_K: dict[Coolant, float] = {"glycol-25": 66.8, "water": 69.2}


class Gauge(StrEnum):
    """A kind of cooling sensor. Flows are in L/min, temperatures in °C and power in W."""

    FLOW = "flow"
    SUPPLY = "supply"
    RETURN = "return"
    PUMP = "pump"
    DIE = "die"
    CHILLER = "chiller"
    WATER = "water"


OF_LOOPS = (Gauge.FLOW, Gauge.SUPPLY, Gauge.RETURN, Gauge.PUMP)
PLAUSIBLE = {
    Gauge.FLOW: (0.0, 1e6),
    Gauge.SUPPLY: (-30.0, 120.0),
    Gauge.RETURN: (-30.0, 120.0),
    Gauge.PUMP: (0.0, 1e8),
    # A GPU that cannot be read says 0.
    Gauge.DIE: (1.0, 150.0),
    Gauge.CHILLER: (0.0, 1e9),
    Gauge.WATER: (0.0, 1e6),
}
"""What lies outside is a code for "no value" or a wrong unit, and is no reading."""


def is_sample(tick: int) -> bool:
    return tick % SAMPLE_S == SAMPLE_S - 1


@dataclass(frozen=True)
class Loop:
    name: str
    msb: str
    racks: tuple[str, ...] = ()
    design_l_per_min: float | None = None
    """None takes the usual flow for its racks at full power."""
    coolant: Coolant | None = None
    """None takes the site's."""


@dataclass(frozen=True)
class Cooling:
    kind: CoolingKind = "facility liquid"
    coolant: Coolant = "glycol-25"
    sensors: tuple[Gauge, ...] = tuple(Gauge)
    loops: tuple[Loop, ...] | None = None
    """None gives each rack with GPUs a loop of its own, under the rack's name."""
    design_l_per_min: float | None = None
    board_it_share: float = 0.0
    """How much of the boards' own `load` is IT, such as network and storage."""
    own_feed: bool = False
    """Pumps and chillers draw beside the MSBs, not through them."""


@dataclass(frozen=True, eq=False)
class CoolingLayout:
    """Positions in the cooling readings of a tree's domains, laid end to end."""

    tree: Tree
    cooling: Cooling

    @cached_property
    def racks(self) -> I64:
        """The devices that have a die temperature."""
        return np.flatnonzero(self.tree.gpus > 0)

    @cached_property
    def loops(self) -> tuple[Loop, ...]:
        """By domain."""
        tree, listed = self.tree, self.cooling.loops
        if listed is None:
            names, msbs = tree.names, tree.heads[tree.domain[self.racks]].tolist()
            pairs = zip(self.racks.tolist(), msbs, strict=True)
            return tuple(Loop(names[rack], names[msb], (names[rack],)) for rack, msb in pairs)
        own = (loop for loop in listed if loop.msb in tree.index)
        return tuple(sorted(own, key=lambda loop: tree.index[loop.msb]))

    @cached_property
    def loop_domain(self) -> I64:
        return self.tree.domain[[self.tree.index[loop.msb] for loop in self.loops]]

    @cached_property
    def rack_loop(self) -> I64:
        """For each of `racks`; -1 where no loop cools it."""
        loop_of = {rack: i for i, loop in enumerate(self.loops) for rack in loop.racks}
        return np.array([loop_of.get(self.tree.names[rack], -1) for rack in self.racks], np.int64)

    def by_loop(self, of_racks: F64) -> F64:
        """The sum over each loop's racks."""
        sums = np.bincount(self.rack_loop + 1, of_racks, len(self.loops) + 1)
        return np.asarray(sums[1:], np.float64)

    @cached_property
    def design_l_per_min(self) -> F64:
        """NaN where it is neither given nor follows from the racks."""
        tree, racks = self.tree, self.racks
        full_w = self.by_loop(tree.load_w[racks] + tree.gpus[racks] * tree.max_cap_w[racks])
        usual = np.where(np.isfinite(full_w) & (full_w > 0), full_w / 1000, np.nan)
        given = [loop.design_l_per_min or self.cooling.design_l_per_min for loop in self.loops]
        flows = np.array(given, np.float64)
        return np.where(np.isnan(flows), usual * USUAL_L_PER_MIN_KW, flows)

    @cached_property
    def heat_w_per_l_min_k(self) -> F64:
        coolants = (loop.coolant or self.cooling.coolant for loop in self.loops)
        return np.array([HEAT_W_PER_L_MIN_K[coolant] for coolant in coolants], np.float64)

    def names(self, gauge: Gauge) -> list[str]:
        """The loops, racks or MSBs that have such a sensor, in the order of `at`."""
        if gauge in OF_LOOPS:
            return [loop.name for loop in self.loops]
        devices = self.racks if gauge is Gauge.DIE else self.tree.heads
        return [self.tree.names[device] for device in devices.tolist()]

    @cached_property
    def _domains(self) -> list[I64]:
        each = np.arange(len(self.tree.heads))
        return [*[self.loop_domain] * len(OF_LOOPS), self.tree.domain[self.racks], each, each]

    @cached_property
    def at(self) -> dict[Gauge, I64]:
        positions = np.argsort(np.argsort(np.concatenate(self._domains), kind="stable"))
        cuts = np.cumsum([len(each) for each in self._domains[:-1]])
        return dict(zip(Gauge, np.split(positions, cuts), strict=True))

    @cached_property
    def domain(self) -> I64:
        """For each position."""
        return np.sort(np.concatenate(self._domains))

    @cached_property
    def declared(self) -> Bools:
        """For each position, whether the site has that sensor."""
        declared = np.zeros(len(self), np.bool_)
        for gauge in self.cooling.sensors:
            declared[self.at[gauge]] = True
        return declared

    @cached_property
    def domain_bounds(self) -> list[int]:
        bounds = np.searchsorted(self.domain, np.arange(len(self.tree.heads) + 1))
        return list(map(int, bounds))

    def __len__(self) -> int:
        return len(self.domain)

    @cached_property
    def sensors(self) -> list[tuple[Gauge, str]]:
        """For each position, its kind and its loop, rack or MSB."""
        found = {
            position: (gauge, name)
            for gauge in Gauge
            for position, name in zip(self.at[gauge].tolist(), self.names(gauge), strict=True)
        }
        return [found[position] for position in range(len(self))]

    @cached_property
    def digests(self) -> tuple[int, ...]:
        """For each domain, a hash of what the positions mean."""
        lines: list[list[bytes]] = [[] for _ in self.tree.heads]
        for gauge, domains in ((Gauge.FLOW, self.loop_domain), (Gauge.DIE, self._domains[-3])):
            for name, domain in zip(self.names(gauge), domains.tolist(), strict=True):
                lines[domain].append(f"{gauge}\t{name}".encode())
        return tuple(digest(*each) for each in lines)
