"""How fast a job runs under a cap: by its own curve, or else by its platform's."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from wattkeep.model.arrays import F64
from wattkeep.model.jobs import Sharing
from wattkeep.model.topology.hardware import Platform

_FINE = np.linspace(0, 1, 1001)


def speed_at(
    cap_share: ArrayLike, terms: Sharing, platforms: Sequence[Platform], scale: int
) -> F64:
    """With no curve at all, speed is taken to follow the cap."""
    shares = np.asarray(cap_share, np.float64)
    if terms.speed_curve:
        return terms.speed(shares)
    return platforms[scale].speed(shares * platforms[scale].max_cap) if platforms else shares


def slowdown_bound(
    terms: Sharing, platforms: Sequence[Platform], scale: int, run_w: float | None
) -> float:
    """The lowest share of its highest limit at which a job keeps within its `max_slowdown`.

    That counts from its speed at `run_w`, the limit at which GPUs run when nothing is wrong.
    """
    run_share = min(run_w / platforms[scale].max_cap, 1) if run_w and platforms else 1
    speeds = speed_at([*_FINE, run_share], terms, platforms, scale)
    return float(_FINE[np.argmax(speeds[:-1] >= (1 - terms.max_slowdown) * speeds[-1] - 1e-9)])
