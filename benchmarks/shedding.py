"""Curtailments on `mixed`, with the jobs of the scenario `shedding`. All of it is simulated.

python -m benchmarks.shedding [deep|long] [SEEDS]
"""

import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from tests.support.shedding import ORDER_S, curtailed, met_after_s, watch

DEEP_S, LONG_S = 300, 3 * 3600
CONTROLS = {
    "caps alone": "scheduling.enabled=false",
    "caps and shedding": "scheduling.enabled=true",
}


def outcome(cut, lasts_s, control, policy, seed):
    trial, ordered_w = curtailed(seed, cut, lasts_s, CONTROLS[control])
    run = watch(trial.under(policy))
    settled = slice(ORDER_S + 30, ORDER_S + lasts_s)
    power_w = np.array(run.power_w[settled])
    mean_7s_w = np.convolve(power_w, np.ones(7) / 7, "valid")
    return (
        met_after_s(run, ordered_w, lasts_s),
        np.mean(mean_7s_w <= ordered_w),
        1 - power_w.mean() / ordered_w * (1 - cut),
        len(run.sheds("stopped")),
        np.mean(run.weighted_speed[settled]) / np.mean(run.weighted_speed[ORDER_S - 60 : ORDER_S]),
    )


def main(kind="deep", seeds=None):
    cut, lasts_s = (0.4, DEEP_S) if kind == "deep" else (0.25, LONG_S)
    seeds = int(seeds or (100 if kind == "deep" else 3))
    print(
        "| control | sharing | met within 30 s | slowest | time held "
        "| mean cut | jobs stopped | weighted speed |"
    )
    print("|---" * 8 + "|")
    with ProcessPoolExecutor() as pool:
        for control in CONTROLS:
            for policy in ("dimmer",) if kind == "deep" else ("dimmer", "weights"):
                cases = [(cut, lasts_s, control, policy, seed) for seed in range(seeds)]
                met_s, held, depth, jobs, speed = np.transpose(
                    [*pool.map(outcome, *zip(*cases, strict=True))]
                )
                cells = (
                    control,
                    "tiers" if policy == "dimmer" else policy,
                    f"{np.count_nonzero(met_s <= 30)} of {seeds}",
                    f"{met_s.max():.0f} s",
                    f"{held.mean():.1%}",
                    f"{depth.mean():.1%}",
                    f"{jobs.min():.0f} to {jobs.max():.0f}",
                    f"{speed.mean():.2%}",
                )
                print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
