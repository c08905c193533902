"""What a finished minute of calibration says about the sensors and the site file."""

from collections.abc import Iterator

import numpy as np

from wattkeep.model.arrays import F64, I64
from wattkeep.model.messages.conditions import Condition, Severity
from wattkeep.model.topology.tree import Tree
from wattkeep.model.units import format_watts
from wattkeep.schema.settings.power import CalibrationSettings

# Two panels mirror each other when both are off by this share, and by nearly the same watts.
_MIRRORED_FROM = 0.08
_MIRRORED_WITHIN = 0.25


def drift_conditions(
    tree: Tree, meters: I64, minute: F64, settings: CalibrationSettings
) -> Iterator[tuple[int, Condition]]:
    """`minute` has three rows: each meter's mean, its PSUs', and the correction's lasting error.

    NaN stands where there is too little to judge.
    """
    reference_w, psus_w, error = minute
    known = (psus_w > 0) & (reference_w > 0)
    explained = set()
    for high, low, moved_w in _mirrored(tree, meters, reference_w, psus_w):
        explained |= {high, low}
        first, second = tree.names[meters[high]], tree.names[meters[low]]
        summary = (
            f"{first} reads {format_watts(moved_w)} more than its PSUs, and {second} as much less. "
            f"A rack that the site file puts under {second} probably hangs on {first}."
        )
        yield int(meters[high]), Condition("wrong-panel", first, Severity.WARNING, summary)

    beyond = np.abs(reference_w - psus_w) > settings.max_correction * psus_w
    drifted = np.abs(error) > settings.drift
    for row in sorted(set(np.flatnonzero(known & (beyond | drifted)).tolist()) - explained):
        name = tree.names[meters[row]]
        why = "more than may be corrected" if beyond[row] else "not what earlier minutes taught"
        summary = (
            f"{name} reads {format_watts(reference_w[row])} where its PSUs read "
            f"{format_watts(psus_w[row])}, which is {why}. Check both, and look for a load that "
            "the site file lacks."
        )
        yield int(meters[row]), Condition("calibration-drift", name, Severity.WARNING, summary)


def _mirrored(
    tree: Tree, meters: I64, reference_w: F64, psus_w: F64
) -> Iterator[tuple[int, int, float]]:
    domain, known = tree.domain[meters], psus_w > 0
    # A rack under the wrong panel leaves the domain's totals alone, so they give the PSUs' bias.
    totals_w = [np.bincount(domain, np.where(known, each, 0)) for each in (reference_w, psus_w)]
    off_w = reference_w - psus_w * (totals_w[0] / np.maximum(totals_w[1], 1))[domain]
    odd = np.abs(off_w) > _MIRRORED_FROM * psus_w
    for rows in tree.by_domain(meters, known & odd):
        high, low = int(rows[off_w[rows].argmax()]), int(rows[off_w[rows].argmin()])
        if abs(off_w[high] + off_w[low]) < _MIRRORED_WITHIN * off_w[high]:
            yield high, low, float(off_w[high])
