"""Dimmer on hard loads and under hard conditions, simulated on `row`.

python -m benchmarks.control [conditions|loads|auto|steps] [SEEDS] [SETTING=VALUE ...]
"""

import os
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from tests.support.hard_cases import (
    CONDITIONS,
    LOADS,
    STEPS,
    hard_trial,
    slowdowns,
    static_work,
    watched,
)

ACCURACY, AUTO_LINE = 0.005, 0.99
EXACT_SEEDS = 20
SAFETY = "runs with a trip | heat, by curve | thermal"


def static(folder, name, seed, line):
    return static_work(hard_trial(folder, name, seed, f"dimmer.trigger={line}"))


def condition(folder, name, seed, overrides):
    return watched(hard_trial(folder, name, seed, *overrides))


def load(folder, name, seed, overrides):
    fixed = static(folder, name, seed, 0.97)
    score = watched(hard_trial(folder, name, seed, *overrides))
    score |= {"gain": score["throughput"] / fixed - 1, "exact": np.inf}
    if seed < EXACT_SEEDS:
        exact = watched(hard_trial(folder, name, seed, *overrides, plant={"meter_error": 0}))
        score["exact"] = exact["throughput"] / fixed - 1
    return score


def auto(folder, name, seed, overrides):
    settings = "dimmer.trigger=auto", f"sensors.meter_accuracy={ACCURACY}", *overrides
    score = watched(hard_trial(folder, name, seed, *settings, plant={"meter_error": ACCURACY}))
    fixed = (static(folder, name, seed, line) for line in (0.97, AUTO_LINE))
    gain, at_the_line = (score["throughput"] / each - 1 for each in fixed)
    return score | {"gain": gain, "at_the_line": at_the_line}


def step(folder, name, seed, overrides):
    measured, true = slowdowns(hard_trial(folder, name, seed, *overrides)).T
    errors = np.abs(measured - true)
    capped = true > 0.01
    return {"capped": capped.sum(), "slowdown": true.max(initial=0), "error": errors.max(initial=0)}


def safety(column):
    heats = column["peak_breaker_heat"], column["peak_thermal_heat"]
    trips = f"{np.count_nonzero(np.maximum(*heats) >= 1)} of {len(heats[0])}"
    return [trips, *(f"{each.max():.0%}" for each in heats)]


KINDS = {
    "conditions": (
        CONDITIONS,
        condition,
        f"{SAFETY} | widest swing | work",
        lambda x: [*safety(x), f"{x['swing'].max():.1%}", f"{x['throughput'].mean():.1%}"],
    ),
    "loads": (
        LOADS,
        load,
        f"{SAFETY} | mean gain on static | worst seed | worst of {EXACT_SEEDS} with exact meters",
        lambda x: [
            *safety(x),
            *map("{:+.2%}".format, (x["gain"].mean(), x["gain"].min(), x["exact"].min())),
        ],
    ),
    "auto": (
        LOADS,
        auto,
        f"{SAFETY} | mean gain on static at 97% | at 99%",
        lambda x: [*safety(x), f"{x['gain'].mean():+.2%}", f"{x['at_the_line'].mean():+.2%}"],
    ),
    "steps": (
        STEPS,
        step,
        "runs measured under a cap | highest true slowdown | worst error, in points",
        lambda x: [
            f"{np.count_nonzero(x['capped'])} of {len(x['capped'])}",
            f"{x['slowdown'].max():.1%}",
            f"{100 * x['error'].max():.1f}",
        ],
    ),
}


def outcome(kind, name, overrides, seed):
    with tempfile.TemporaryDirectory() as folder:
        return KINDS[kind][1](Path(folder), name, seed, overrides)


def main(kind="conditions", seeds="100", *overrides):
    cases, _, titles, cells = KINDS[kind]
    print(f"| case | {titles} |\n" + "|---" * (titles.count("|") + 2) + "|")
    with ProcessPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        for name in cases:
            scores = list(pool.map(partial(outcome, kind, name, overrides), range(int(seeds))))
            keys = scores[0].keys() - {"loads"}
            column = {key: np.array([each[key] for each in scores]) for key in keys}
            print(f"| {' | '.join([name, *cells(column)])} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
