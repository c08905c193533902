"""The site's power as a run stored it, read a stretch at a time. NaN is a gap.

As in the live watch, the series moves only where the same devices were measured on both sides of
the move, so a device that comes and goes is no ramp and no swing.
"""

from dataclasses import dataclass

import numpy as np

from wattkeep.core.grid.splice import SAME_COVERAGE
from wattkeep.model.arrays import F64
from wattkeep.model.topology.site import SITE
from wattkeep.store.queries.grid import lowest_visible_hz, visible_series
from wattkeep.store.queries.power import fast_samples, heads, measured_seconds, sample_rate_hz
from wattkeep.store.reading import Run
from wattkeep_sinks.views.explain.moments import run_ticks

SECONDS_VISIBLE_HZ = 0.5


@dataclass(frozen=True)
class PowerSeries:
    rate_hz: int
    power_w: F64
    visible_hz: F64
    """For each second. Zero is unknown."""


@dataclass(frozen=True)
class PowerStretch:
    """Each array has one entry for each second."""

    means_w: F64
    """The one-second means, standing still where the measured devices change."""
    coverage: F64
    slow: PowerSeries
    """The same means, with a gap wherever most of the site stands still."""


class PowerRecord:
    def __init__(self, run: Run) -> None:
        self._run = run
        self.ticks = run_ticks(run)
        boards = list(heads(run))
        self._devices = boards if len(boards) > 1 else [SITE]
        self.rate_hz = sample_rate_hz(run)
        interval_s = (run.summary.get("input") or {}).get("interval_s")
        self._visible_hz = lowest_visible_hz(run) or (0.5 / interval_s if interval_s else 0.0)

    def seconds(self, ticks: range) -> PowerStretch:
        power_w, coverage = self._by_device(ticks)
        heard = np.flatnonzero(coverage.any(axis=1))
        means_w, slow_w = np.full((2, len(ticks)), np.nan)
        covered = np.zeros(len(ticks))
        if len(heard):
            # Seconds with no reading at all are skipped, so a change across them still counts.
            power_w, coverage = power_w[heard], coverage[heard]
            same = np.abs(np.diff(coverage, axis=0, prepend=coverage[:1])) < SAME_COVERAGE
            moving = same & (coverage > 0)
            spliced_w = (np.diff(power_w, axis=0, prepend=power_w[:1]) * moving).sum(1).cumsum()
            fullest = coverage.sum(axis=1).argmax()
            means_w[heard] = spliced_w + power_w[fullest].sum() - spliced_w[fullest]
            covered[heard] = (coverage * moving).mean(axis=1)
            mostly = heard[2 * moving.sum(axis=1) > (coverage > 0).sum(axis=1)]
            slow_w[mostly] = means_w[mostly]
        return PowerStretch(means_w, covered, PowerSeries(1, slow_w, self._slow_visible_hz(ticks)))

    def samples(self, ticks: range) -> PowerSeries:
        """Spliced when they were stored. All gap, if the meters gave one reading a second."""
        power_w, visible_hz = np.full((len(ticks), self.rate_hz), np.nan), np.zeros(len(ticks))
        rows = fast_samples(self._run, ticks)
        at = rows["tick"].to_numpy(int) - ticks.start
        power_w[at, rows["step"].to_numpy(int)] = rows["power_w"].to_numpy(float)
        visible_hz[at] = rows["visible_hz"].to_numpy(float)
        # A second from before the fastest meter came has fewer steps, and counts as a gap.
        power_w[np.isnan(power_w).any(axis=1)] = np.nan
        return PowerSeries(self.rate_hz, power_w.ravel(), visible_hz)

    def _by_device(self, ticks: range) -> tuple[F64, F64]:
        power_w, coverage = np.zeros((2, len(ticks), len(self._devices)))
        for column, device in enumerate(self._devices):
            rows = measured_seconds(self._run, device, ticks)
            at = rows["tick"].to_numpy(int) - ticks.start
            power_w[at, column] = rows["power_w"].to_numpy(float)
            coverage[at, column] = rows["coverage"].to_numpy(float)
        return power_w, coverage

    def _slow_visible_hz(self, ticks: range) -> F64:
        """A `band` row describes the seconds before it."""
        rows = visible_series(self._run, ticks)
        visible_hz = np.full(len(ticks), self._visible_hz)
        if len(rows):
            following = np.searchsorted(rows["tick"].to_numpy(int), ticks).clip(max=len(rows) - 1)
            visible_hz = rows["visible_hz"].to_numpy(float)[following]
        return np.asarray(np.minimum(visible_hz, SECONDS_VISIBLE_HZ), np.float64)
