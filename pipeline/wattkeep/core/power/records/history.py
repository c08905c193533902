"""What is kept of lines, and of devices under the heads: rollups, and P70 for racks."""

from itertools import pairwise

import numpy as np

from wattkeep.core.power.records.highest_minutes import HighestMinutes
from wattkeep.core.power.sensing.calibration import Calibration
from wattkeep.core.power.sensing.metering import Measured
from wattkeep.core.power.sensing.minutes import MINUTE_S, Minute, MinuteFigures, whole_minute
from wattkeep.core.power.sensing.steps import PowerSteps
from wattkeep.core.power.sensing.window import Window, mean_or_nan
from wattkeep.model.arrays import F64
from wattkeep.model.messages.results import PowerRows, RackMinutes, Table
from wattkeep.model.state import Processor, stored
from wattkeep.model.topology.limits import Limits


class History(Processor, tag="power_history"):
    """Spans follow the clock, so that the same readings give the same rows from any start."""

    _last: int | None = stored("last")
    _raw: Minute = stored("raw")
    _corrected_j: F64 = stored("corrected_j")
    _highest: HighestMinutes = stored("highest_minutes")
    _energy_j: F64 = stored("energy_j")
    _covered_s: F64 = stored("covered_s")
    _coverage_s: F64 = stored("coverage_s")
    _peak_w: F64 = stored("peak_w")
    _limit_w: F64 = stored("limit_w")

    def __init__(self, limits: Limits, calibration: Calibration, rollup_s: int, p70_s: int) -> None:
        self._limits, self._tree = limits, (tree := limits.tree)
        self._calibration = calibration
        self._rollup_s = rollup_s
        self._last = None
        under = np.append(np.flatnonzero(tree.parent >= 0), np.arange(len(tree), limits.real))
        self._under = under[np.argsort(limits.device[under], kind="stable")]
        self._names_and_levels = np.array([limits.names, limits.levels], object)
        self._raw = Minute(len(tree.racks))
        self._corrected_j = np.zeros(len(tree.racks))
        self._highest = HighestMinutes(tree, p70_s)
        self._reset_rollup()

    def _reset_rollup(self) -> None:
        self._energy_j, self._covered_s, self._coverage_s = np.zeros((3, self._limits.real))
        self._peak_w = np.full(self._limits.real, np.nan)
        self._limit_w = np.full(self._limits.real, np.inf)

    def add(self, tick: int, measured: Measured, mean_7s_w: F64, limit_w: F64) -> None:
        self._last = tick
        self._add_to_rollup(measured.power_w, measured.covered_s, measured, mean_7s_w, limit_w)
        raw_w = measured.raw_w[self._tree.racks]
        self._raw.add(tick, raw_w)
        self._corrected_j += measured.power_w[self._tree.racks] * (raw_w == raw_w)

    def _add_to_rollup(
        self, power_w: F64, covered_s: F64, measured: Measured, peak_w: F64, limit_w: F64
    ) -> None:
        self._energy_j += power_w * covered_s
        self._covered_s += covered_s
        self._coverage_s += measured.coverage * covered_s
        np.fmax(self._peak_w, peak_w, out=self._peak_w)
        np.minimum(self._limit_w, limit_w, out=self._limit_w)

    def close_before(self, tick: int | None) -> list[Table]:
        """The spans that `tick` lies beyond. None closes them all."""
        last, results = self._last, list[Table]()
        if last is None:
            return results
        if tick is None or tick // self._rollup_s != last // self._rollup_s:
            results += self._close_rollup(last - last % self._rollup_s)
        if tick is None or tick // MINUTE_S != last // MINUTE_S:
            results += self._close_minute(last - last % MINUTE_S, self._raw.close())
            results += self._calibration.close_minute(last - last % MINUTE_S)
        self._last = None
        return results + (self._highest.close() if tick is None else [])

    def close_rollup(self) -> list[PowerRows]:
        """End the open span early, for spans of another length to follow."""
        last = self._last
        return [] if last is None else self._close_rollup(last - last % self._rollup_s)

    def _close_rollup(self, start: int) -> list[PowerRows]:
        columns = (
            mean_or_nan(self._energy_j, self._covered_s),
            self._peak_w,
            self._limit_w,
            self._coverage_s / np.maximum(self._covered_s, 1e-9),
            self._covered_s,
        )
        limits, results = self._limits, []
        devices = self._under[np.isfinite(self._peak_w[self._under])]
        table = np.array(columns, np.float32)[:, devices]
        names, levels = (tuple(each[devices].tolist()) for each in self._names_and_levels)
        cuts = np.searchsorted(limits.device[devices], self._tree.heads).tolist()
        for a, z in pairwise([*cuts, len(devices)]):
            if a < z:
                own = names[a:z], levels[a:z]
                results.append(PowerRows(start, self._rollup_s, *own, *table[:, a:z]))
        self._reset_rollup()
        return results

    def extend(
        self, steps: PowerSteps, measured: Measured, window: Window, limit_w: F64
    ) -> list[Table]:
        """`close_before` and `add` for many ticks that differ from `measured` only in power."""
        results = self.close_before(steps.ticks.item(0))
        cuts = steps.cuts(self._rollup_s)
        spans = zip(
            pairwise(cuts.tolist()), steps.means_w(cuts), window.extend(steps, cuts), strict=True
        )
        for (first, stop), mean_w, peak_w in spans:
            self._add_to_rollup(
                mean_w, measured.covered_s * (stop - first), measured, peak_w, limit_w
            )
            if stop < cuts[-1]:
                results += self._close_rollup(first - first % self._rollup_s)
        results += self._extend_minutes(steps, measured)
        self._last = steps.ticks.item(-1) - 1
        return results

    def _extend_minutes(self, steps: PowerSteps, measured: Measured) -> list[Table]:
        racks, results = self._tree.racks, list[Table]()
        power_w = steps.power_w[:, racks]
        raw_w = (power_w + (measured.raw_w[racks] - measured.power_w[racks])).astype(np.float32)
        cuts = steps.cuts(MINUTE_S)
        first_rows, last_rows = steps.rows_at(cuts[:-1]), steps.rows_at(cuts[1:] - 1)
        # A minute that only repeats the one before it cannot be the highest of their span.
        repeats = np.zeros(len(first_rows), np.bool_)
        same_span = np.diff(cuts[:-1] // self._highest.span_s) == 0
        repeats[2:-1] = ((last_rows[1:] == first_rows[:-1]) & same_span)[1:-1]
        for i in np.flatnonzero(~repeats).tolist():
            first, stop = cuts[i : i + 2].tolist()
            rows = slice(first_rows[i], last_rows[i] + 1)
            held_s = np.diff(steps.ticks[rows.start : rows.stop + 1].clip(first, stop))
            self._corrected_j += held_s @ power_w[rows] * (raw_w[0] == raw_w[0])
            if stop - first == MINUTE_S and stop < cuts[-1]:
                results += self._close_minute(first, whole_minute(raw_w[rows], held_s))
                continue
            self._raw.add_each(first, raw_w[rows].repeat(held_s, axis=0))
            if stop < cuts[-1]:
                results += self._close_minute(first - first % MINUTE_S, self._raw.close())
        return results

    def _close_minute(self, start: int, raw: MinuteFigures) -> list[RackMinutes]:
        corrected_w = mean_or_nan(self._corrected_j, raw.seconds.astype(np.float64))
        self._corrected_j.fill(0)
        return self._highest.add(start, raw, corrected_w)
