"""GFGD offline: a genetic search for each level's weights, from the heaviest load down.

Fragmentation's weight stays 1, which only fixes the scale. A set is judged against FGD on the same
tasks and nodes: by its power and failures in daily life at its load, and by how full it gets a
cluster together with the heavier sets that have been found.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np

from wattkeep.model.arrays import F64
from wattkeep.planning.placement.gfgd import Gfgd
from wattkeep.planning.placement.scans import Fgd
from wattkeep.planning.placement.simulation import PlacementTrial, simulate
from wattkeep.planning.placement.weights import LoadLevel, RiskModel, Weights

LOADS = {1.0: 0.9, 0.75: 0.6, 0.45: 0.3}
"""For the top of each level, the load at which it is trained."""
_FILL_LOAD = 1.3
# The powers of ten of stranding, power and risk; then the turnover.
_LOWEST, _HIGHEST = np.array([-1.5, -2.5, -2.5, 0.5]), np.array([1.0, 0.5, 0.5, 3.49])
_MUTATION = 0.12
# Other tasks and other luck must stay under the bound too.
_MARGIN = 0.9
_PENALTY = 20.0
_FOR_FAILURES = 0.1


@dataclass(frozen=True)
class Search:
    trial: PlacementTrial
    """Its nodes, tasks, seed and duration. The load is set here."""
    bound: float = 0.8
    """On the failure rate, as a share of FGD's."""
    population: int = 12
    generations: int = 8
    risk: RiskModel = RiskModel()  # noqa: RUF009 - It is frozen.

    @property
    def steps(self) -> int:
        return len(LOADS) * self.population * self.generations


def train(search: Search, on_step: Callable[[], None]) -> Weights:
    """`trained["levels"]` says of each set whether it keeps the bound."""
    rng = np.random.default_rng([search.trial.seed, 5])
    found: list[LoadLevel] = []
    outcomes: list[dict[str, Any]] = []
    for below, load in LOADS.items():
        judge = _judge(search, load, tuple(found))
        genes = _evolve(search, partial(_cost, judge, below), rng, on_step)
        found.insert(0, _level(below, genes))
        outcomes.insert(0, {"load": load, **judge(found[0])[1]})
    trial = search.trial
    trained = {"seed": trial.seed, "nodes": len(trial.nodes), "tasks": len(trial.tasks)}
    settings = {key: getattr(search, key) for key in ("bound", "population", "generations")}
    return Weights(
        levels=tuple(found), risk=search.risk, trained={**trained, **settings, "levels": outcomes}
    )


def _level(below: float, genes: F64) -> LoadLevel:
    stranding, power, risk = (float(f"{10**gene:.2g}") for gene in genes[:3])
    weights = {"fragmentation": 1, "stranding": stranding, "power": power, "risk": risk}
    return LoadLevel(below=below, turnover=round(genes[3]), **weights)


def _cost(judge: Callable[[LoadLevel], tuple[float, object]], below: float, genes: F64) -> float:
    return judge(_level(below, genes))[0]


def _judge(
    search: Search, load: float, heavier: Sequence[LoadLevel]
) -> Callable[[LoadLevel], tuple[float, dict[str, Any]]]:
    life = replace(search.trial, load=load)
    fill = replace(search.trial, load=_FILL_LOAD, duration_s=None)
    their_life, their_fill = simulate(life, Fgd), simulate(fill, Fgd)

    @cache
    def judge(level: LoadLevel) -> tuple[float, dict[str, Any]]:
        """The cost, which is the lower the better, and its parts."""
        weights = Weights(levels=(level, *heavier), risk=search.risk)
        lived, filled = (simulate(each, lambda c: Gfgd(c, weights)) for each in (life, fill))
        power = lived.power_w / their_life.power_w
        failures = lived.expected_failure_rate / (their_life.expected_failure_rate or 1)
        fill_gap = filled.gpu_allocation - their_fill.gpu_allocation
        # Tasks that are left waiting draw no power and never fail.
        unserved = max(their_life.gpu_allocation - lived.gpu_allocation, 0)
        over = max(failures - _MARGIN * search.bound, 0)
        cost = power + _FOR_FAILURES * failures + _PENALTY * (over + max(-fill_gap, 0) + unserved)
        parts = {"power": power, "failures": failures, "fill_gap": fill_gap}
        rounded = {key: round(value, 4) for key, value in parts.items()}
        return cost, {**rounded, "keeps_bound": failures <= search.bound}

    return judge


def _evolve(
    search: Search,
    cost: Callable[[F64], float],
    rng: np.random.Generator,
    on_step: Callable[[], None],
) -> F64:
    """The best two live on. The rest are blends of two tournament winners, and mutate."""
    size, span = search.population, _HIGHEST - _LOWEST
    genes = _LOWEST + span * rng.random((size, len(span)))
    for generation in range(search.generations):
        if generation:
            mother, father = genes[rng.integers(0, size, (2, size - 2, 3)).min(axis=2)]
            children = mother + (father - mother) * rng.uniform(-0.25, 1.25, mother.shape)
            children += span * _MUTATION * rng.standard_normal(mother.shape)
            genes = np.vstack([genes[:2], np.clip(children, _LOWEST, _HIGHEST)])
        costs = []
        for each in genes:
            costs.append(cost(each))
            on_step()
        genes = genes[np.argsort(costs, kind="stable")]
    return np.asarray(genes[0])
