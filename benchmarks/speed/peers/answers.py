"""The job's results, two ways to work them out with no engine, and the check that they agree."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from wattkeep.core.power.sensing.minutes import MINUTE_S, Minute
from wattkeep.core.power.sensing.window import Window
from wattkeep.model.arrays import F32, F64

_TOLERANCE = 1e-6
"""Results are kept as float32, and engines add in different orders."""


@dataclass(frozen=True)
class Answers:
    mean_w: F32
    """Seconds × series."""
    p70_w: F32
    """Minutes × series."""

    def of(self, series: np.ndarray | slice) -> "Answers":
        return Answers(self.mean_w[:, series], self.p70_w[:, series])


def by_pandas(power_w: F64, covered_s: F64) -> Answers:
    """Both are seconds × series: whole clock minutes, and the second that closes the last."""
    power, covered = pd.DataFrame(power_w[:-1]), pd.DataFrame(covered_s[:-1])
    energy_j, time_s = (each.rolling(7, min_periods=1).sum() for each in (power * covered, covered))
    p70_w = power.where(covered > 0).groupby(power.index // 60).quantile(0.7)
    mean_w = energy_j / time_s.where(time_s > 1e-9)
    return Answers(mean_w.to_numpy(np.float32), p70_w.to_numpy(np.float32))


def by_wattkeep(power_w: F64, covered_s: F64) -> Answers:
    """It takes what `by_pandas` does."""
    window, minute = Window(power_w.shape[1]), Minute(power_w.shape[1])
    mean_w, p70_w = [], []
    for tick, (power, covered) in enumerate(zip(power_w[:-1], covered_s[:-1], strict=True)):
        mean_w.append(window.push(tick, power, covered).astype(np.float32))
        minute.add(tick, np.where(covered > 0, power, np.nan))
        if (tick + 1) % MINUTE_S == 0:
            p70_w.append(minute.close().p70_w)
    return Answers(np.array(mean_w), np.array(p70_w))


def require_equal(who: str, given: Answers, whom: str, expected: Answers) -> None:
    """Raises ValueError, which names the first difference."""
    for what, step, found, wanted in (
        ("7 s mean", "second", given.mean_w, expected.mean_w),
        ("P70", "minute", given.p70_w, expected.p70_w),
    ):
        if found.shape != wanted.shape:
            raise ValueError(f"{who} gave {found.shape} {what} values, and {whom} {wanted.shape}")
        wrong = ~np.isclose(found, wanted, rtol=_TOLERANCE, atol=0, equal_nan=True)
        if wrong.any():
            at = row, series = tuple(np.argwhere(wrong)[0])
            raise ValueError(
                f"{who} differs from {whom} in {wrong.sum():,} of {wrong.size:,} {what} values; "
                f"series {series} in {step} {row} is {found[at]}, not {wanted[at]}"
            )
