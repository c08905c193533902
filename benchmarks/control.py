"""Dimmer on hard loads and under hard conditions, simulated on `row`.

python -m benchmarks.control [conditions|loads] [SEEDS] [SETTING=VALUE ...]
"""

import os
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from tests.support.hard_cases import CONDITIONS, LOADS, hard_trial, watched
from wattkeep_generators.experiments.trial_runs import run_trial


def outcome(name, overrides, seed):
    with tempfile.TemporaryDirectory() as folder:
        score = watched(hard_trial(Path(folder), name, seed, *overrides))
        if name in LOADS:
            static = run_trial(hard_trial(Path(folder), name, seed).under("static")).score()
            score["gain"] = score["throughput"] / static["throughput"] - 1
    return score


def row(name, scores):
    column = {key: np.array([each[key] for each in scores]) for key in scores[0].keys() - {"loads"}}
    heats = column["peak_breaker_heat"], column["peak_thermal_heat"]
    cells = [name, f"{np.count_nonzero(np.maximum(*heats) >= 1)} of {len(scores)}"]
    cells += [f"{each.max():.0%}" for each in heats]
    if name in LOADS:
        cells += [f"{column['gain'].mean():+.1%}", f"{column['gain'].min():+.1%}"]
    else:
        cells += [f"{column['swing'].max():.1%}", f"{column['throughput'].mean():.1%}"]
    return f"| {' | '.join(cells)} |"


def main(kind="conditions", seeds="100", *overrides):
    last = "mean gain on static | worst" if kind == "loads" else "widest swing | work"
    print(f"| case | runs with a trip | heat, by curve | thermal | {last} |\n" + "|---" * 6 + "|")
    with ProcessPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for name in LOADS if kind == "loads" else CONDITIONS:
            scores = list(pool.map(partial(outcome, name, overrides), range(int(seeds))))
            print(row(name, scores), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
