"""Dimmer over many simulated seeds on `hall`, with the invariants checked at every tick.

python -m benchmarks.dimmer [SEEDS]
"""

import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from tests.support.invariants import SCENARIOS, run_checked, settled_band_w, trial
from wattkeep_generators.experiments.trial_runs import run_trial

CASES = [
    *((scenario, "dimmer") for scenario in SCENARIOS),
    ("surge", "none"),
    ("feed-loss", "none"),
    ("bad-sensors", "dimmer.worst_case=false"),
    ("controller-loss", "lease.fallback=false"),
]


def score(scenario, control, seed):
    if control == "dimmer":
        return run_checked(trial(scenario, seed)).score()
    if control == "none":
        return run_trial(trial(scenario, seed).under("none")).score()
    return run_trial(trial(scenario, seed, control)).score()


def main(seeds):
    print(
        "| scenario | control | runs with a trip | hottest breaker | longest power brake "
        "| throughput |"
    )
    print("|---|---|---|---|---|---|")
    with ProcessPoolExecutor() as pool:
        for scenario, control in CASES:
            scores = list(pool.map(score, [scenario] * seeds, [control] * seeds, range(seeds)))
            column = {key: np.array([each[key] for each in scores]) for key in scores[0]}
            print(
                f"| `{scenario}` | `{control}` "
                f"| {np.count_nonzero(column['breaker_trips'])} of {seeds} "
                f"| {column['peak_breaker_heat'].max():.0%} "
                f"| {column['longest_brake_s'].max()} s | {column['throughput'].mean():.1%} |",
                flush=True,
            )
        bands_w = np.array(list(pool.map(settled_band_w, range(seeds))))
    print(
        f"\nSettled band at 6 s of delay: median {np.median(bands_w):.0f} W, widest "
        f"{bands_w.max()} W, within 20 W in {np.count_nonzero(bands_w <= 20)} of {seeds} seeds"
    )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 100)
