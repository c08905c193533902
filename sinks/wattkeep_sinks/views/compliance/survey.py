"""Walks a record once, and keeps for each limit its worst interval and how much could be judged.

The record is read in pieces, each with the margin that the filter and the span need, so the
result does not depend on where the pieces end and memory does not grow with the run.
"""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
import pandas as pd

from wattkeep.core.grid.excursions import ramps_w, reach_s, swings_w
from wattkeep.model.arrays import F64, Bools
from wattkeep.schema.grid_profile import GridProfile, RampLimit, SwingLimit
from wattkeep_sinks.views.compliance.record import (
    SECONDS_VISIBLE_HZ,
    PowerRecord,
    PowerSeries,
    PowerStretch,
)

Limit: TypeAlias = RampLimit | SwingLimit

PIECE_S = 900
MEAN_S = 60
"""A limit that is a share of the load is a share of its mean over this long."""


@dataclass(frozen=True)
class Worst:
    start: float
    end: float
    value_w: float
    limit_w: float
    visible_hz: float

    @property
    def used(self) -> float:
        return self.value_w / self.limit_w


@dataclass
class LimitSurvey:
    limit: Limit
    worst: Worst | None = None
    over_s: int = 0
    """Seconds in which a span ended that was over the limit."""
    covered_s: defaultdict[float, float] = field(default_factory=lambda: defaultdict(float))
    """Judged seconds, weighted by the share of the site measured, by the frequency then visible."""


@dataclass(frozen=True)
class _Measures:
    """For each second, the worst span that ends in it."""

    value_w: F64
    limit_w: F64
    end_s: F64
    """From the start of the second."""
    visible_hz: F64
    coverage: F64


def span_s(limit: Limit) -> float:
    return limit.span_s if isinstance(limit, SwingLimit) else math.ceil(limit.within)


def shortest_s(limit: Limit) -> int:
    """The shortest record that can show that the limit is kept."""
    cycles_s = 2 / limit.band_hz[0] if isinstance(limit, SwingLimit) else 0
    return math.ceil(max(span_s(limit) + 1, cycles_s))


def needed_hz(limit: Limit) -> float:
    """What must be visible. A ramp needs two readings in its span, or one every second."""
    if isinstance(limit, SwingLimit):
        return math.nextafter(limit.band_hz[0], math.inf)
    return min(1 / limit.within, SECONDS_VISIBLE_HZ)


def survey(record: PowerRecord, profile: GridProfile) -> list[LimitSurvey]:
    surveys = [LimitSurvey(limit) for limit in profile.ramps] + [
        LimitSurvey(each) for each in profile.swings
    ]
    margin_s = max(_margin_s(each.limit) for each in surveys)
    first, stop, piece_s = record.ticks.start, record.ticks.stop, max(PIECE_S, margin_s)
    for start in range(first, stop, piece_s):
        ticks = range(max(start - margin_s, first), min(start + piece_s + margin_s, stop))
        stretch = record.seconds(ticks)
        fast = record.samples(ticks) if profile.swings and record.rate_hz > 1 else None
        own = np.arange(start, min(start + piece_s, stop)) - ticks.start
        for each in surveys:
            if isinstance(each.limit, SwingLimit):
                measures = _swings(each.limit, stretch, fast)
            else:
                measures = _ramps(each.limit, stretch)
            _tally(each, measures, own, ticks)
    return surveys


def _margin_s(limit: Limit) -> int:
    filter_s = reach_s(limit.band_hz) if isinstance(limit, SwingLimit) else 0
    return max(filter_s + shortest_s(limit), MEAN_S) + 1


def _ramps(limit: RampLimit, stretch: PowerStretch) -> _Measures:
    ones = np.ones(len(stretch.means_w))
    value_w = ramps_w(stretch.means_w, limit.within)
    return _Measures(value_w, limit.change * ones, ones, stretch.slow.visible_hz, stretch.coverage)


def _swings(limit: SwingLimit, stretch: PowerStretch, fast: PowerSeries | None) -> _Measures:
    """From the fast samples, and from the one-second means in seconds that have none."""
    seconds = len(stretch.means_w)
    value_w = np.full(seconds, np.nan)
    end_s, visible_hz, coverage = np.zeros((3, seconds))
    for series in filter(None, (stretch.slow, fast)):
        swing_w = swings_w(series.power_w, series.rate_hz, limit.band_hz, limit.span_s)
        swing_w = swing_w.reshape(seconds, series.rate_hz)
        known = np.isfinite(swing_w[:, 0])
        value_w[known] = swing_w[known].max(axis=1)
        end_s[known] = (swing_w[known].argmax(axis=1) + 1) / series.rate_hz
        visible_hz[known] = series.visible_hz[known]
        coverage[known] = (stretch.coverage * (_run_lengths(known) >= shortest_s(limit)))[known]
    mean_w = pd.Series(stretch.means_w).rolling(MEAN_S, min_periods=1).mean()
    limit_w = np.array([limit.allowed_w(each) for each in mean_w])
    return _Measures(value_w, limit_w, end_s, visible_hz, coverage)


def _run_lengths(flags: Bools) -> F64:
    runs = np.cumsum(np.diff(flags, prepend=flags[:1]))
    return np.asarray(np.bincount(runs)[runs], np.float64)


def _tally(found: LimitSurvey, measures: _Measures, own: np.ndarray, ticks: range) -> None:
    known = own[np.isfinite(measures.value_w[own]) & (measures.limit_w[own] > 0)]
    # Readings 2.005 s apart see to 0.25 Hz, as anyone would put it.
    visible_hz = np.array([float(f"{each:.2g}") for each in measures.visible_hz])
    for each_hz, coverage in zip(visible_hz[known], measures.coverage[known], strict=True):
        found.covered_s[float(each_hz)] += float(coverage)
    judged = known[visible_hz[known] >= needed_hz(found.limit)]
    if not len(judged):
        return
    used = measures.value_w[judged] / measures.limit_w[judged]
    found.over_s += int(np.count_nonzero(used > 1))
    if found.worst is None or used.max() > found.worst.used:
        at = int(judged[used.argmax()])
        end = ticks.start + at + measures.end_s.item(at)
        start = max(end - span_s(found.limit), ticks.start)
        value_w, limit_w = measures.value_w.item(at), measures.limit_w.item(at)
        found.worst = Worst(start, end, value_w, limit_w, visible_hz.item(at))
