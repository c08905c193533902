"""What is kept of the devices under the MSBs: rollups of their windows, and P70 for racks."""

import numpy as np

from wattkeep.core.power.sensing.calibration import Calibration
from wattkeep.core.power.sensing.metering import Measured
from wattkeep.core.power.sensing.minutes import MINUTE_S, Minute
from wattkeep.core.power.sensing.window import mean_or_nan
from wattkeep.model.arrays import F64
from wattkeep.model.messages.results import PowerRows, RackMinutes, Table
from wattkeep.model.state import Processor, stored
from wattkeep.model.topology.tree import Level, Tree


class History(Processor, tag="power_history"):
    """Spans follow the clock, so that the same readings give the same rows from any start."""

    _last: int | None = stored("last")
    _raw: Minute = stored("raw")
    _corrected_j: F64 = stored("corrected_j")
    _energy_j: F64 = stored("energy_j")
    _covered_s: F64 = stored("covered_s")
    _coverage_s: F64 = stored("coverage_s")
    _peak_w: F64 = stored("peak_w")
    _limit_w: F64 = stored("limit_w")

    def __init__(self, tree: Tree, calibration: Calibration, rollup_s: int) -> None:
        self._tree = tree
        self._calibration = calibration
        self._rollup_s = rollup_s
        self._last = None
        self._under = np.flatnonzero(tree.level != Level.MSB)
        self._labels = [device.level.label for device in tree.devices]
        self._raw = Minute(len(tree.racks))
        self._corrected_j = np.zeros(len(tree.racks))
        self._reset_rollup()

    def _reset_rollup(self) -> None:
        self._energy_j, self._covered_s, self._coverage_s = np.zeros((3, len(self._tree)))
        self._peak_w = np.full(len(self._tree), np.nan)
        self._limit_w = np.full(len(self._tree), np.inf)

    def add(self, tick: int, measured: Measured, mean_7s_w: F64, limit_w: F64) -> None:
        self._last = tick
        self._energy_j += measured.power_w * measured.covered_s
        self._covered_s += measured.covered_s
        self._coverage_s += measured.coverage * measured.covered_s
        np.fmax(self._peak_w, mean_7s_w, out=self._peak_w)
        np.minimum(self._limit_w, limit_w, out=self._limit_w)
        raw_w = measured.raw_w[self._tree.racks]
        self._raw.add(tick, raw_w)
        self._corrected_j += measured.power_w[self._tree.racks] * (raw_w == raw_w)

    def close_before(self, tick: int | None) -> list[Table]:
        """The spans that `tick` lies beyond. None closes them all."""
        last, results = self._last, list[Table]()
        if last is None:
            return results
        if tick is None or tick // self._rollup_s != last // self._rollup_s:
            results += self._close_rollup(last - last % self._rollup_s)
        if tick is None or tick // MINUTE_S != last // MINUTE_S:
            results += self._close_minute(last - last % MINUTE_S)
            results += self._calibration.close_minute(last - last % MINUTE_S)
        self._last = None
        return results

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
        table = np.array(columns, np.float32)
        results = []
        for rows in self._tree.by_domain(self._under, np.isfinite(self._peak_w[self._under])):
            devices = self._under[rows].tolist()
            names = tuple([self._tree.names[device] for device in devices])
            levels = tuple([self._labels[device] for device in devices])
            results.append(PowerRows(start, self._rollup_s, names, levels, *table[:, devices]))
        self._reset_rollup()
        return results

    def _close_minute(self, start: int) -> list[RackMinutes]:
        raw = self._raw.close()
        corrected_w = mean_or_nan(self._corrected_j, raw.seconds.astype(np.float64))
        self._corrected_j.fill(0)
        racks = self._tree.racks
        return [
            RackMinutes(
                tick=start,
                rack=tuple([self._tree.names[rack] for rack in racks[rows].tolist()]),
                p70_w=raw.p70_w[rows],
                mean_w=raw.mean_w[rows],
                max_w=raw.max_w[rows],
                corrected_w=corrected_w[rows].astype(np.float32),
                seconds=raw.seconds[rows],
            )
            for rows in self._tree.by_domain(racks, raw.seconds > 0)
        ]
