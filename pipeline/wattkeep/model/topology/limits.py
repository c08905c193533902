"""All that a site's load is held under, in one numbering.

First come the devices, then the lines of boards with three phases. Under `redundancy: reserve`
there follows a *reserve* for each way in which one lost board would add to one of those. It is the
same rating, set against the load that it would then carry.
"""

from enum import StrEnum
from functools import cached_property

import numpy as np

from wattkeep.model.arrays import F64, I64
from wattkeep.model.topology.devices import Level
from wattkeep.model.topology.losses import Losses
from wattkeep.model.topology.routes import EVEN, Routes, find_routes
from wattkeep.model.topology.tree import Tree
from wattkeep.model.topology.wiring import LINES

LINE, RESERVE = "line", "reserve"
"""The levels under which results show these limits."""
LIMIT_LEVELS = (*(level.label for level in Level), LINE, RESERVE)


class Redundancy(StrEnum):
    SHED = "shed"
    """The reserve is used. After a loss, caps land before the survivors trip."""
    RESERVE = "reserve"
    """The load is held so that no single loss overloads anything."""


class Limits:
    """A line is named like `pdu-a/L1`, and a reserve like `ups-a/without ups-b`."""

    def __init__(self, tree: Tree, redundancy: Redundancy | None) -> None:
        self.tree = tree
        boards = np.repeat(tree.phased, len(LINES))
        lines = [f"{tree.names[board]}/{line}" for board in tree.phased for line in LINES]
        self.names = (*tree.names, *lines)
        self.levels = (*(each.level.label for each in tree.devices), *[LINE] * len(lines))
        self.device: I64 = np.append(np.arange(len(tree)), boards)
        """Whose limit each is."""
        self.rating_w: F64 = np.append(tree.rating_w, tree.rating_w[boards] / len(LINES))
        self.real = len(self.names)
        """How many are devices or lines."""
        self.reserved: I64 = np.zeros(0, np.int64)
        """For each reserve, the device or line that it is of."""
        self.reserve_routes: Routes | None = None
        if redundancy is Redundancy.RESERVE:
            self._add_reserves()

    def _add_reserves(self) -> None:
        losses, usual = self.losses, self.usual_routes
        cases = losses.deciding[np.isfinite(self.rating_w[losses.limit[losses.deciding]])]
        racks, rack_lost, psus_w = losses.least_psus()
        own = Routes(np.arange(len(racks)) + len(cases), racks, *np.zeros((2, len(racks))))
        own = own._replace(known=np.ones(len(racks), usual.known.dtype))
        routes = Routes.joined([losses.routes(cases), own])
        self.reserve_routes = routes._replace(limit=routes.limit + self.real)
        self.reserved = np.append(losses.limit[cases], racks)
        pairs = zip(self.reserved.tolist(), [*losses.lost[cases], *rack_lost], strict=True)
        self.names += tuple(f"{self.names[i]}/without {self.names[lost]}" for i, lost in pairs)
        self.levels += (RESERVE,) * len(self.reserved)
        self.device = np.append(self.device, self.device[self.reserved])
        self.rating_w = np.concatenate([self.rating_w, self.rating_w[losses.limit[cases]], psus_w])

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def usual_routes(self) -> Routes:
        """To the devices and lines, while nothing has failed."""
        return find_routes(self.tree, self.tree.usual_shares)

    @cached_property
    def losses(self) -> Losses:
        return Losses(self.tree, self.usual_routes, self.real)

    def routes(self, shares: F64 | None = None) -> Routes:
        """To every limit. Reserves do not follow `shares`: a failure uses one, and asks no more."""
        real = self.usual_routes if shares is None else find_routes(self.tree, shares)
        return real if self.reserve_routes is None else Routes.joined([real, self.reserve_routes])

    def load_w(self, own_w: F64, unwired: float = EVEN) -> F64:
        """Each limit's load while nothing has failed, from what each device draws itself."""
        if len(self) == len(self.tree):
            return self.tree.sum_up(own_w)
        return np.abs(self.routes().load(own_w, len(self), unwired))
