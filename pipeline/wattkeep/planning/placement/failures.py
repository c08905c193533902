"""When simulated nodes fail. No policy sees any of this but each node's count of past faults.

A node's rate is a base, times a frailty of its own, times 2 for each 10 °C. It runs 30 °C warmer
with every GPU busy, and follows its load with a lag. All of that is assumed. The spread of frailty
and the length of the record are those of the InfiniteHBD trace (StepFun): 1.46 faults a node.
"""

import math

import numpy as np
from numpy.random import Generator

_DOUBLINGS = 3.0
_LAG_S = 300.0
_FRAILTY_SHAPE = 0.93
_FAULTS_ON_RECORD = 1.46


def draw_frailty(
    known_faults: list[float | None], rng: Generator
) -> tuple[list[float], list[float]]:
    """Each node's frailty, and its faults on record: those that are known, or ones to match."""
    guess = rng.gamma(_FRAILTY_SHAPE, 1 / _FRAILTY_SHAPE, len(known_faults))
    drawn = rng.poisson(guess * _FAULTS_ON_RECORD)
    faults = np.array([d if k is None else k for k, d in zip(known_faults, drawn, strict=True)])
    frailty = rng.gamma(_FRAILTY_SHAPE + faults, 1 / (_FRAILTY_SHAPE + _FAULTS_ON_RECORD))
    return frailty.tolist(), faults.tolist()


class Hazards:
    """A seed strikes at the same moments under any policy. Heat decides if a strike tells."""

    def __init__(
        self, frailty: list[float], mtbf_s: float, duration_s: float, rng: Generator
    ) -> None:
        self._rate = [each / mtbf_s for each in frailty]
        count = rng.poisson(np.array(self._rate) * 2**_DOUBLINGS * duration_s)
        node = np.repeat(np.arange(len(frailty)), count)
        self.strikes = list(
            zip(
                (rng.random(len(node)) * duration_s).tolist(),
                node.tolist(),
                rng.random(len(node)).tolist(),
                strict=True,
            )
        )
        """Each is a time, a node, and the least share of the highest rate at which it fails."""
        self.expected = 0.0
        """The interruptions of tasks that the rates add up to. It has no luck in it."""
        self._nodes = [(0.0, 0.0, 0.0, 0)] * len(frailty)

    def follow(self, node: int, now_s: float, busy: float, tasks: int) -> float:
        """From now the node has this load. Gives its rate, as a share of the highest."""
        since_s, heat, target, held = self._nodes[node]
        if span_s := now_s - since_s:
            moved = (heat - target) * -math.expm1(-span_s / _LAG_S)
            mean = target + moved * _LAG_S / span_s
            self.expected += held * self._rate[node] * 2 ** (_DOUBLINGS * mean) * span_s
            heat -= moved
        # What runs at the start has run for a while.
        self._nodes[node] = now_s, heat if now_s else busy, busy, tasks
        return float(2 ** (_DOUBLINGS * (heat - 1)))
