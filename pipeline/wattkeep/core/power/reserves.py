"""The load that each reserve would carry, if its board were lost now.

That is what the racks draw, sent along the routes that would be left. A meter may show more than
the racks explain. That surplus is added, and grown as the rest would grow. It is a median over
half a minute, since a feed that has died and is not yet known to be dead looks just like it.
"""

import numpy as np

from wattkeep.model.arrays import F64
from wattkeep.model.state import Processor, stored
from wattkeep.model.topology.limits import Limits
from wattkeep.model.topology.routes import Routes

_SAMPLES = 9
_MOST_GROWTH = 2.0


class Reserves(Processor, tag="reserves"):
    _surplus_w: F64 = stored("surplus_w")
    """Samples × reserves."""

    def __init__(self, limits: Limits, stale_s: float) -> None:
        self._limits = limits
        # So that the median outlasts the time in which a silent feed's last reading holds.
        self._sample_s = max(round(stale_s / 2), 1)
        self._surplus_w = np.zeros((_SAMPLES, len(limits.reserved)))
        self._median_w = np.median(self._surplus_w, axis=0)

    def _after_restore(self) -> None:
        self._median_w = np.median(self._surplus_w, axis=0)

    @property
    def is_settled(self) -> bool:
        return bool((self._surplus_w == self._median_w).all())

    def load_w(self, tick: int, routes: Routes, own_w: F64, bound_w: F64) -> F64:
        """`own_w` is what each device draws itself, and `bound_w` is of each device and line."""
        limits = self._limits
        modelled_w = np.abs(routes.load(own_w, len(limits)))
        now_w, then_w = modelled_w[limits.reserved], modelled_w[limits.real :]
        if tick % self._sample_s == 0:
            surplus_w = np.maximum(bound_w[limits.reserved] - now_w, 0)
            self._surplus_w[tick // self._sample_s % _SAMPLES] = surplus_w
            self._median_w = np.median(self._surplus_w, axis=0)
        growth = np.clip(then_w / np.maximum(now_w, 1), 1, _MOST_GROWTH)
        return np.asarray(then_w + self._median_w * growth)
