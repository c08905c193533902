"""P70 and 7 s windows, against bare numpy that does the same sums and sorts.

Bare numpy is given whole data, so it needs no weights and no care for gaps. Ours is the product's.
"""

import time
from collections.abc import Callable, Iterator

import numpy as np

from benchmarks.speed.figures import Figure, Series
from wattkeep.core.power.sensing.minutes import MINUTE_S, Minute
from wattkeep.core.power.sensing.window import WINDOW_S, Window
from wattkeep.model.arrays import F64
from wattkeep.schema.site.loading import load_site

Job = Callable[[F64], list[F64]]
"""From seconds × series to each minute's last 7 s mean, P70, mean and maximum."""


def ours(power_w: F64) -> list[F64]:
    series, results = power_w.shape[1], []
    window, minute, covered_s = Window(series), Minute(series), np.ones(series)
    for tick, row_w in enumerate(power_w):
        mean_7s_w = window.push(tick, row_w, covered_s)
        minute.add(tick, row_w)
        if tick % MINUTE_S == MINUTE_S - 1:
            closed = minute.close()
            results += [mean_7s_w, closed.p70_w, closed.mean_w, closed.max_w]
    return results


def bare(power_w: F64) -> list[F64]:
    series, results = power_w.shape[1], []
    ring_w, minute_w = np.zeros((WINDOW_S, series)), np.zeros((MINUTE_S, series), np.float32)
    below, beyond = divmod(0.7 * (MINUTE_S - 1), 1)
    for tick, row_w in enumerate(power_w):
        ring_w[tick % WINDOW_S] = minute_w[tick % MINUTE_S] = row_w
        mean_7s_w = np.add.reduce(ring_w) / min(tick + 1, WINDOW_S)
        if tick % MINUTE_S == MINUTE_S - 1:
            ordered = minute_w.T.copy()
            ordered.sort(axis=1)
            low, high = ordered[:, int(below)], ordered[:, int(below) + 1]
            mean_w = ordered.mean(axis=1, dtype=np.float64)
            results += [mean_7s_w, low + (high - low) * beyond, mean_w, ordered[:, -1].copy()]
    return results


def _millions_a_second(job: Job, power_w: F64) -> float:
    began = time.process_time()
    job(power_w)
    return power_w.size / (time.process_time() - began) / 1e6


def figures(quick: bool) -> Iterator[Figure]:
    rounds, minutes = (1, 1) if quick else (9, 10)
    for site in ("150mw", "million"):
        racks = len(load_site(site).tree.racks)
        power_w = np.random.default_rng(0).normal(50e3, 5e3, (minutes * MINUTE_S, racks))
        np.testing.assert_allclose(ours(power_w), bare(power_w), rtol=1e-6)
        taken = [[_millions_a_second(job, power_w) for job in (bare, ours)] for _ in range(rounds)]
        baseline, own = (
            Series(f"{racks:,} racks: {name}", "million samples a CPU-second", rates)
            for name, rates in zip(("bare numpy", "ours"), zip(*taken, strict=True), strict=True)
        )
        yield from (Figure(baseline), Figure(own))
        yield Figure(baseline.over(own, f"{racks:,} racks: our time against numpy's"), at_most=3)
