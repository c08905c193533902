"""What one round costs: each sender puts its gradient up its link, and gets the mean back."""

from dataclasses import dataclass

import numpy as np

from wattkeep.model.arrays import F64
from wattkeep.model.errors import InputError
from wattkeep.planning.gradients.codec import Compression
from wattkeep.planning.gradients.senders import bandwidth_shares, sender_weights

LADDER = tuple(
    Compression(keep, bits)
    for keep, bits in ((1, 32), (1, 8), (0.25, 8), (0.1, 8), (0.1, 4), (0.01, 4), (0.01, 2))
)
"""From the mildest setting to the harshest."""
# Leaving out more would change what is learnt.
_MOST_LEFT_OUT = 0.25


@dataclass(frozen=True)
class Senders:
    link_bps: F64
    """What each has left."""
    total_bps: float
    power_w: float
    """Of one sender's GPU and NIC."""
    joules_per_bit: float
    max_age_s: float


@dataclass(frozen=True)
class Round:
    keep: float
    bits: int
    bytes: int
    """From one sender."""
    senders: int
    round_s: float
    round_s_with_all: float
    energy_j: float
    link_energy_j: float
    """The part of `energy_j` that moves the bits."""


def cost_of_round(values: int, compression: Compression, senders: Senders) -> Round:
    """Raises InputError if no sender has a link."""
    size = compression.size_bytes(values)
    alive, bits = senders.link_bps > 0, 2 * 8 * size
    if not alive.any():
        raise InputError("no sender has a working link; choose another time or run")
    with np.errstate(divide="ignore"):
        alone_s = bits / senders.link_bps
    # A run has no signal-to-noise ratios. A dead link is unfit, and a slow one's update is late.
    late_ms = np.maximum(alone_s - np.median(alone_s[alive]), 0) * 1000
    weights = sender_weights(np.where(alive, np.inf, -np.inf), late_ms, 0, senders.max_age_s * 1000)
    if np.count_nonzero(weights[alive]) < (1 - _MOST_LEFT_OUT) * alive.sum():
        weights = alive.astype(np.float64)

    def round_s(chosen: F64) -> float:
        slowest_bps = bandwidth_shares(senders.link_bps, chosen, senders.total_bps)[
            chosen > 0
        ].min()
        return bits / float(slowest_bps) if slowest_bps else np.inf

    count, took_s = int(np.count_nonzero(weights)), round_s(weights)
    link_j = count * bits * senders.joules_per_bit
    energy_j = count * senders.power_w * took_s + link_j
    with_all_s = round_s(np.ones(len(alive)))
    return Round(
        compression.keep, compression.bits, size, count, took_s, with_all_s, energy_j, link_j
    )
