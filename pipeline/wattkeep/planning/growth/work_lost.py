"""The work that Dimmer would give up to keep a load under the trigger. It errs high.

In each minute, a domain's GPUs give the share of their power that its tightest limit needs, since
jobs span limits and slow as a whole. Priorities put a cut on few GPUs, where it costs more. So it
falls on a third of them, and spreads only once those are at the soft floor. The speed curve is
taken at its steepest.
"""

import numpy as np

from wattkeep.model.arrays import F64
from wattkeep.planning.growth.demand import Demand
from wattkeep.planning.growth.places import Rows
from wattkeep.planning.headroom import Headroom

CURVE_ERROR = 0.2
"""Assumed: how far the true cost of a cap may stray from the platform's curve."""
_FIRST_TO_GIVE = 1 / 3


class WorkLost:
    def __init__(self, headroom: Headroom, rows: Rows, demand: Demand, soft_floor: float) -> None:
        self._site = site = headroom.site
        tree, self._rows = site.tree, rows
        gpus, self._max_cap_w = tree.gpus[tree.racks], headroom.max_cap_w
        self._gpu_w = np.nan_to_num(demand.rack_w - tree.load_w[tree.racks]) / np.maximum(gpus, 1)
        self._gpu_w = np.clip(self._gpu_w, 0, self._max_cap_w)
        self._soft_w = np.maximum(self._gpu_w - soft_floor * self._max_cap_w, 0)
        self._busy_gpus = (
            gpus * (self._gpu_w > tree.min_cap_w[tree.racks]) * demand.minutes[:, None]
        )
        self._line_w = headroom.trigger * headroom.limit_w
        self._standing_w = demand.row_w[:, : rows.usual]
        self._standing_gpus_w = headroom.summed((self._gpu_w * gpus).T).T
        self._gpu_part = (self._gpu_w * gpus).sum(axis=1) / np.nansum(demand.rack_w, axis=1).clip(1)

    def share(self, row_w: F64) -> float:
        """Of all the work, with rows at these loads."""
        site, tree, row_w = self._site, self._site.tree, row_w[:, : self._rows.usual]
        gpus_w = self._standing_gpus_w + (row_w - self._standing_w) * self._gpu_part[:, None]
        needed = np.clip(np.nan_to_num((row_w - self._line_w) / np.maximum(gpus_w, 1)), 0, 1)
        device = site.limits.device
        boards = np.flatnonzero(~tree.is_rack[device])
        in_domain = np.zeros((site.domains, len(row_w)))
        np.maximum.at(in_domain, tree.domain[device[boards]], needed.T[boards])
        groups = [*([*each.domains] for each in site.buildings), [*range(site.domains)]]
        for row, domains in enumerate(groups, len(device)):
            in_domain[domains] = np.maximum(in_domain[domains], needed[:, row])

        mean_cut_w = in_domain.T[:, tree.domain[tree.racks]] * self._gpu_w
        cut_w = np.maximum(np.minimum(mean_cut_w / _FIRST_TO_GIVE, self._soft_w), mean_cut_w)
        giving = mean_cut_w / np.maximum(cut_w, 1e-9)
        slowed = 1 - self._speed(self._gpu_w - cut_w) / np.maximum(self._speed(self._gpu_w), 1e-9)
        return float((giving * slowed * self._busy_gpus).sum() / max(self._busy_gpus.sum(), 1))

    def _speed(self, gpu_w: F64) -> F64:
        mix, tree = self._site.platforms, self._site.tree
        speed = mix.speed(gpu_w, self._max_cap_w.clip(1), mix.of_devices(tree)[tree.racks])
        return speed ** (1 + CURVE_ERROR)
