"""Turns any number of samples into a line that a browser draws quickly.

Two things survive: the highest and lowest sample of each stretch, so that no peak is lost, and
every gap, so that the line never crosses a time with no data.
"""

from itertools import pairwise
from typing import TypedDict

import numpy as np
from numpy.typing import ArrayLike

BUCKETS = 800
"""About one for each pixel of a wide chart."""


class Line(TypedDict):
    t: list[int]
    y: list[float | None]
    """None breaks the line."""
    steps: bool
    """Each value holds until the next."""


def line(
    ticks: ArrayLike,
    values: ArrayLike,
    spans_s: ArrayLike,
    buckets: int = BUCKETS,
    *,
    steps: bool = False,
) -> Line:
    """From samples in time order, each standing for `span_s` from its tick. NaN is no sample.

    It is drawn as steps if any span is over a second, or if `steps` asks for that.
    """
    y = np.asarray(values, np.float64)
    known = np.isfinite(y)
    starts = np.asarray(ticks, np.int64)[known]
    ends = starts + np.asarray(spans_s, np.int64)[known]
    y = y[known]
    drawn = Line(t=[], y=[], steps=steps or bool((ends - starts > 1).any()))
    if not len(y):
        return drawn

    before_gap = np.flatnonzero(starts[1:] > ends[:-1])
    kept = {0, len(y) - 1}
    if len(before_gap) <= buckets:
        kept.update(before_gap.tolist(), (before_gap + 1).tolist())
    for low, high in pairwise(np.unique(np.linspace(0, len(y), buckets + 1).astype(int)).tolist()):
        kept.update((low + int(y[low:high].argmin()), low + int(y[low:high].argmax())))

    rows = sorted(kept)
    stretch = np.searchsorted(before_gap, rows).tolist()
    for row, here, following in zip(rows, stretch, [*stretch[1:], None], strict=True):
        value = float(f"{y[row]:.6g}")
        drawn["t"].append(int(starts[row]))
        drawn["y"].append(value)
        if here != following and drawn["steps"]:
            drawn["t"].append(int(ends[row]))
            drawn["y"].append(value)
        if following not in (here, None):
            drawn["t"].append(int(ends[row]))
            drawn["y"].append(None)
    return drawn


def gaps(ticks: ArrayLike, spans_s: ArrayLike, within: range, most: int) -> list[tuple[int, int]]:
    """The longest stretches that no sample spans, in time order."""
    at = np.asarray(ticks, np.int64)
    starts = np.concatenate([[within.start], at + np.asarray(spans_s, np.int64)])
    missing_s = np.maximum(np.append(at, within.stop) - starts, 0)
    longest = np.argsort(-missing_s, kind="stable")[: min(most, np.count_nonzero(missing_s))]
    return [(int(starts[row]), int(starts[row] + missing_s[row])) for row in np.sort(longest)]
