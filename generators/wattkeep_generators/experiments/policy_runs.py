"""Runs a trial under several policies and seeds, on all cores.

A run depends on its policy and seed alone, and outcomes are put in that order, so the result is
the same on any number of cores.
"""

import dataclasses
import multiprocessing
import os
import pickle
import signal
import tempfile
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from wattkeep.model.arrays import F64
from wattkeep.model.errors import RunError
from wattkeep.model.load_trace import LoadTrace
from wattkeep.model.topology.tree import Tree
from wattkeep_generators.experiments.policies import Trial
from wattkeep_generators.experiments.trial_runs import run_trial
from wattkeep_generators.simulator import Simulator

_WINDOW_S = 7


@dataclass(frozen=True)
class Outcome:
    seed: int
    score: Mapping[str, float | int | None]
    static_cap_w: float | None
    trace: LoadTrace | None
    """Of the first seed only."""


def run_policies(
    trial: Trial, policies: Sequence[str], runs: int, on_end: Callable[[int], None]
) -> dict[str, list[Outcome]]:
    """Each policy's outcomes, for the trial's seed and those after it.

    `on_end` is called with the seed of each run that ends.
    """
    trial.simulator()  # A scenario that does not fit the site is refused before any worker starts.
    seeds = range(trial.seed, trial.seed + runs)
    total = runs * len(policies)
    with tempfile.TemporaryDirectory(prefix="wattkeep-") as folder, _pool(total) as pool:
        # In the tasks, it would fill the pool's pipe. Before Python 3.11.5, a pool whose workers
        # end while that pipe is full never shuts down.
        (saved := Path(folder, "trial")).write_bytes(pickle.dumps(trial))
        with _signals_held():
            futures = {
                (policy, seed): pool.submit(_run, saved, policy, seed)
                for seed in seeds
                for policy in policies
            }
        for future in as_completed(futures.values()):
            on_end(future.result().seed)
    return {policy: [futures[policy, seed].result() for seed in seeds] for policy in policies}


@contextmanager
def _pool(tasks: int) -> Iterator[ProcessPoolExecutor]:
    """A pool whose workers end at once on an error, Ctrl-C or SIGTERM, even in mid-run."""
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    others = set(multiprocessing.active_children())
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    pool = ProcessPoolExecutor(min(cores, tasks), multiprocessing.get_context("spawn"))
    try:
        yield pool
    except BrokenExecutor:
        raise RunError(
            "a simulation's process was ended from outside, perhaps for lack of memory; "
            "try a smaller --site"
        ) from None
    except BaseException:
        for worker in set(multiprocessing.active_children()) - others:
            worker.terminate()
        raise
    finally:
        pool.shutdown()
        signal.signal(signal.SIGTERM, before)


@contextmanager
def _signals_held() -> Iterator[None]:
    """For starting workers, so that none is left half started.

    They inherit the mask, so Ctrl-C reaches this process alone. The mask cannot hold a signal back
    here, because any of numpy's threads may take it.
    """
    held: list[int] = []
    handlers = {
        each: signal.signal(each, lambda number, _: held.append(number))
        for each in (signal.SIGINT, signal.SIGTERM)
    }
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        for each, handler in handlers.items():
            signal.signal(each, handler)
    if held:
        signal.raise_signal(held[0])


def _run(saved: Path, policy: str, seed: int) -> Outcome:
    first: Trial = pickle.loads(saved.read_bytes())
    trial = dataclasses.replace(first, seed=seed).under(policy)
    tracer = _Tracer(trial.site.tree) if seed == first.seed else None
    score = run_trial(trial, tracer.watch if tracer else None).score()
    static_cap_w = trial.fixed_cap_w if policy == "static" else None
    return Outcome(seed, score, static_cap_w, tracer.trace if tracer else None)


class _Tracer:
    def __init__(self, tree: Tree) -> None:
        self._breakers = np.flatnonzero(~tree.is_rack)
        self._recent: deque[F64] = deque(maxlen=_WINDOW_S)
        self._tripped = 0
        self.trace = LoadTrace([], [], [])

    def watch(self, simulator: Simulator, _outputs: object) -> None:
        electrics, trace = simulator.plant.electrics, self.trace
        if (tripped := int(electrics.tripped.sum())) > self._tripped:
            self._tripped = tripped
            trace.trips_s.append(len(trace.load))
        self._recent.append(electrics.load[self._breakers])
        trace.load.append(float(self._recent[-1].max()))
        trace.load_7s.append(float(np.mean(self._recent, axis=0).max()))
