"""What makes each job's demand come and go by itself: bursts, churn, or a recorded trace."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.random import Generator

from wattkeep.model.arrays import F64, Bools
from wattkeep_generators.scenario import JobPlan, Turns


class JobRhythms:
    """Arrays are by job."""

    def __init__(self, plans: Sequence[JobPlan], shapes: Mapping[str, F64], rng: Generator) -> None:
        self._plans, self._rng = plans, rng
        self._shapes = {i: shapes[plan.name] for i, plan in enumerate(plans) if plan.name in shapes}
        self._offsets = {i: int(rng.integers(len(shape))) for i, shape in self._shapes.items()}
        self._with_turns = [i for i, plan in enumerate(plans) if plan.bursts or plan.churn]
        self._bursting = np.ones(len(plans), np.bool_)
        self.running: Bools = np.ones(len(plans), np.bool_)
        self.share: F64 = np.ones(len(plans))
        """Of its demand."""
        self.is_traced: Bools = np.isin(np.arange(len(plans)), list(self._shapes))

    def advance(self, elapsed_s: int) -> None:
        for i in self._with_turns:
            bursts, churn = self._plans[i].bursts, self._plans[i].churn
            if bursts:
                self._bursting[i] = self._goes_on(bursts, self._bursting[i])
                self.share[i] = 1 if self._bursting[i] else bursts.quiet_demand
            if churn:
                self.running[i] = self._goes_on(churn, self.running[i])
        for i, shape in self._shapes.items():
            self.share[i] = shape[(elapsed_s + self._offsets[i]) % len(shape)]

    def _goes_on(self, turns: Turns, is_busy: bool) -> bool:
        """Whether it is busy in the next second."""
        return bool(is_busy) != (self._rng.random() < 1 / (turns.busy if is_busy else turns.quiet))
