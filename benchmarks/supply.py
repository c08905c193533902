"""Lines and lost UPSs over many simulated seeds on `mixed`, with and without Dimmer.

python -m benchmarks.supply [SEEDS]
"""

import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from tests.support.invariants import trial
from wattkeep_generators.experiments.trial_runs import run_trial


def score(scenario, policy, seed):
    """With the share of its work that the site does in the last minute of the fault."""
    chosen, works = trial(scenario, seed, site="mixed").under(policy), []

    def watch(simulator, _outputs):
        workload = simulator.plant.workload
        works.append(np.average(workload.speed, weights=workload.job_gpus * workload.running))

    if policy == "none":
        # Nothing is commanded, so the truth needs no sensors and no controller.
        simulator = chosen.simulator()
        while simulator.elapsed_s < simulator.duration_s:
            simulator.run_second()
            watch(simulator, ())
    else:
        simulator = run_trial(chosen, watch)
    (fault,) = chosen.scenario.events
    before, during = works[fault.at - 30 : fault.at], works[: fault.until][-60:]
    return simulator.score() | {"before": np.mean(before), "during": np.mean(during)}


def main(seeds):
    print("| scenario | control | runs with a trip | hottest breaker | work before | work during |")
    print("|---|---|---|---|---|---|")
    with ProcessPoolExecutor() as pool:
        for scenario in ("phase-imbalance", "ups-loss"):
            for policy in ("dimmer", "none"):
                scores = list(pool.map(score, [scenario] * seeds, [policy] * seeds, range(seeds)))
                column = {key: np.array([each[key] for each in scores]) for key in scores[0]}
                print(
                    f"| `{scenario}` | `{policy}` "
                    f"| {np.count_nonzero(column['breaker_trips'])} of {seeds} "
                    f"| {column['peak_breaker_heat'].max():.0%} "
                    f"| {column['before'].mean():.1%} | {column['during'].mean():.1%} |",
                    flush=True,
                )


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 100)
