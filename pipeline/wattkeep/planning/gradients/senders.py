"""Whose updates count in a round, and who gets the bandwidth."""

import numpy as np
from numpy.typing import ArrayLike

from wattkeep.model.arrays import F64
from wattkeep.model.errors import InputError


def sender_weights(
    snr_db: ArrayLike, age_ms: ArrayLike, min_snr_db: float = 15.0, max_age_ms: float = 10.0
) -> F64:
    """Each sender's weight in the mean. They add up to 1, or are all 0 if nobody is fit.

    A poor or unknown signal, or an update older than `max_age_ms`, has none. One just that old
    has half the weight of a fresh one.
    """
    snr, age = np.asarray(snr_db, np.float64), np.asarray(age_ms, np.float64)
    if snr.shape != age.shape or (age < 0).any() or not max_age_ms > 0:
        raise InputError("give one signal and one age of 0 or more for each sender")
    weights = np.where((snr >= min_snr_db) & (age <= max_age_ms), 1 / (1 + age / max_age_ms), 0)
    return weights / (weights.sum() or 1)


def bandwidth_shares(link_bps: ArrayLike, weights: ArrayLike, total_bps: float) -> F64:
    """Bits a second for each. Those with a weight share first, evenly as far as links go."""
    links, kept = np.asarray(link_bps, np.float64), np.asarray(weights) > 0
    if (
        links.shape != kept.shape
        or not (np.isfinite(links) & (links >= 0)).all()
        or not total_bps >= 0
    ):
        raise InputError("give one finite link speed of 0 or more, and one weight, for each sender")
    shares = np.zeros(len(links))
    for group in (kept, ~kept):
        rising = np.sort(links[group])
        left_bps = max(total_bps - shares.sum(), 0) - (np.cumsum(rising) - rising)
        even_bps = left_bps / np.arange(len(rising), 0, -1)
        shares[group] = np.minimum(links[group], next(iter(even_bps[even_bps < rising]), np.inf))
    return shares
