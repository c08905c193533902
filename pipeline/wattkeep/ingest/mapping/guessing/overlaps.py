"""Finds the devices of a bare trace that measure the same watts, so that none counts twice.

A reader sees one file. This sees them all: a host's total may be in one, and its GPUs in another.
"""

import math
import re
from collections import defaultdict
from collections.abc import Sequence

from wattkeep.ingest.formats.batch import Channel, Skip
from wattkeep.model.arrays import F64
from wattkeep.model.names import first_few

_TOTAL_NAME = re.compile(r"(?:^|[\W_])(?:total|sum|all|site|overall)(?:$|[\W_])", re.IGNORECASE)
_PART = re.compile(r"(?:(?P<machine>.*)/)?(?P<kind>gpu|psu)-?\w+", re.IGNORECASE)
_TOTAL_TOLERANCE = 0.05
_SENSOR_ERROR = 0.15
_LISTED = 5


def find_overlaps(
    channels: Sequence[Channel], mean_w: F64
) -> tuple[dict[Skip, list[int]], list[str]]:
    """The channels to leave out, by reason, and sentences that say so."""
    names = [channel.name for channel in channels]
    left_out, notes = {}, []
    # A reference repeats its device's power.
    mean_w = mean_w * [not channel.reference for channel in channels]
    if parts := sorted({*_parts(names, mean_w), *_held_parts(names, mean_w)}):
        left_out[Skip.PART] = parts
        notes.append(f"Left out, since their machine's power includes them: {_list(names, parts)}.")
        mean_w[parts] = 0

    named = [i for i, name in enumerate(names) if _TOTAL_NAME.search(name) and i not in parts]
    others = len(names) - len(parts) - len(named)
    if not (named and others):
        return left_out, notes
    others_w = mean_w.sum() - mean_w[named].sum()
    each = all(math.isclose(mean_w[i], others_w, rel_tol=_TOTAL_TOLERANCE) for i in named)
    together = math.isclose(mean_w[named].sum(), others_w, rel_tol=_TOTAL_TOLERANCE)
    if others > 1 and (together or each):
        left_out[Skip.TOTAL] = named
        notes.append(f"Left out as the total of the other devices: {_list(names, named)}.")
    else:
        notes.append(
            f"Added to the other devices, though named like a total: {_list(names, named)}. "
            "If it includes them, say so with --site."
        )
    return left_out, notes


def _parts(names: Sequence[str], mean_w: F64) -> list[int]:
    """PSUs and GPUs whose machine is measured whole, and GPUs whose machine's PSUs are."""
    measured = {name for name, power_w in zip(names, mean_w, strict=True) if power_w > 0}
    parts = {i: part for i, name in enumerate(names) if (part := _PART.fullmatch(name))}
    by_psus = {
        part["machine"]
        for i, part in parts.items()
        if part["kind"].lower() == "psu" and mean_w[i] > 0
    }
    return [
        i
        for i, part in parts.items()
        if part["machine"] in measured
        or (part["kind"].lower() == "gpu" and part["machine"] in by_psus)
    ]


def _held_parts(names: Sequence[str], mean_w: F64) -> list[int]:
    """Those like `pdu1/outlet3`, where `pdu1` is measured and draws enough to include them all."""
    whole_w = {name: w for name, w in zip(names, mean_w.tolist(), strict=True) if w > 0}
    held = defaultdict(list)
    for i, name in enumerate(names):
        holders = (name[:at] for at, letter in enumerate(name) if letter == "/")
        if holder := next((each for each in holders if each in whole_w), None):
            held[holder].append(i)
    return [
        part
        for holder, parts in held.items()
        if mean_w[parts].sum() * (1 - _SENSOR_ERROR) <= whole_w[holder]
        for part in parts
    ]


def _list(names: Sequence[str], which: Sequence[int]) -> str:
    return first_few([f'"{names[i]}"' for i in which], _LISTED)
