"""Fault location over many simulated seeds, and the fabric stage's speed on `fabric131k`.

python -m benchmarks.fabric location [SEEDS]
python -m benchmarks.fabric speed
"""

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

import numpy as np

from tests.support.invariants import trial
from tests.support.link_runs import LinkRun
from wattkeep.core.pipeline import Pipeline
from wattkeep.model.messages.commands import CapCommand, RerouteCommand
from wattkeep_generators.scenario import LinkTrouble

TEN_FAULTS = [
    ("switch-reboot", "uplink"),
    ("switch-reboot", "port"),
    ("host-reboot", "port"),
    *(
        (event, where)
        for event in ("link-down", "link-flap", "link-loss")
        for where in ("port", "uplink")
    ),
    ("link-errors", "port"),
]


def one_seed(seed):
    run, without = LinkRun(seed), LinkRun(seed, "fabric.reroute=false")
    score = [run.score[key] for key in ("link_precision", "link_recall", "throughput")]
    delays_s = [max(run.delays_s(event)) for event in ("link-down", "link-loss")]
    return [*score, without.score["throughput"], *run.naming(), *delays_s]


def location(seeds=100):
    with ProcessPoolExecutor() as pool:
        table = np.array(list(pool.map(one_seed, range(int(seeds))))).T
    precision, recall, throughput, without, right, named, real, dead_s, lossy_s = table
    print(f"denials: precision {precision.mean():.4f}, recall {recall.mean():.4f}")
    precision, recall = right.sum() / named.sum(), right.sum() / real.sum()
    print(f"incidents: precision {precision:.4f}, recall {recall:.4f}")
    print(f"worst delay: {dead_s.max():.0f} ticks when dead, {lossy_s.max():.0f} when losing 1%")
    print(f"throughput {throughput.mean():.2%}, without rerouting {without.mean():.2%}")
    print(f"higher in {np.count_nonzero(throughput > without)} of {seeds} seeds")


def speed():
    given = trial("link-faults", 0, site="fabric131k")
    events = tuple(LinkTrouble(event=e, where=w, at=10, until=100) for e, w in TEN_FAULTS)
    given = replace(given, scenario=replace(given.scenario, events=events), duration_s=120)
    simulator, pipeline, ticks_s = given.simulator(), Pipeline(given.site, given.settings), []
    for each in simulator:
        began = time.process_time()
        outputs = pipeline.step(each.tick, each.frames)
        ticks_s.append(time.process_time() - began)
        for output in outputs:
            if isinstance(output, CapCommand | RerouteCommand):
                simulator.obey(output)
    score = simulator.score()
    print(f"all processors: {len(ticks_s) / sum(ticks_s):.0f}× real time")
    print(f"slowest tick: {max(ticks_s) * 1000:.0f} ms")
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"peak memory, simulator included: {peak_mb:.0f} MB")
    print(f"precision {score['link_precision']}, recall {score['link_recall']}")


if __name__ == "__main__":
    {"location": location, "speed": speed}[sys.argv[1]](*sys.argv[2:])
