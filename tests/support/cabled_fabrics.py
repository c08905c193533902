"""Fabrics that are cabled as real ones happen to be, and the counters of their ports.

Faults are known, and so is all that only looks like one: stray errors, errors while a link trains,
reboots, counters that are cleared, reports that never come, and congestion.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, pairwise

import numpy as np
from numpy.random import Generator

from wattkeep.ingest.formats.metrics.parsing import Metric
from wattkeep.model.arrays import F64, Bools
from wattkeep.model.fabric.cabling import Cable, Cabling, End, build_cabling

POLL_S = 10
_DAY_S = 86_400
# Assumptions, for a whole fabric. They are far more frequent than in life.
_FAULTS_A_DAY, _REBOOTS_A_DAY, _SWITCH_REBOOTS_A_DAY, _BURSTS_A_DAY = 12, 10, 0.5, 20
_CLEARED_A_DAY, _SILENCES_A_DAY = 2, 10
_STRAY_ERRORS_PER_S, _MISSED_REPORTS = 0.01, 0.05
_MOST_ERRORS, _MOST_DOWNS = 65_535, 255
_REPAIR_S = 1800, 7200


def random_cabling(rng: Generator, leaves: int, hosts: int) -> Cabling:
    """Two or three tiers, with one to four rails, and some cables missing or doubled."""
    ports, cables = count(1), list[Cable]()

    def join(lower: str, upper: str) -> None:
        ends = (End(node, str(next(ports))) for node in (lower, upper))
        cables.append(Cable(next(ends), next(ends), 400.0))

    tiers = [[f"leaf{i}" for i in range(leaves)], [f"spine{i}" for i in range(rng.integers(2, 7))]]
    tiers += [[f"core{i}" for i in range(rng.integers(2, 4))]] * int(rng.integers(2))
    for lower, upper in pairwise(tiers):
        for node in lower:
            widths = rng.choice(3, len(upper), p=[0.15, 0.65, 0.2])
            for other in np.repeat(upper, np.maximum(widths, np.arange(len(upper)) == 0)):
                join(node, str(other))
    rails = min(int(rng.integers(1, 5)), leaves)
    for host in range(hosts):
        first = host * rails if rng.random() < 0.9 else int(rng.integers(leaves))
        for rail in range(rails):
            if rail == 0 or rng.random() < 0.95:
                join(f"gpu{host}", tiers[0][(first + rail) % leaves])
    return build_cabling({name: 0 for tier in tiers for name in tier}, cables)


@dataclass(frozen=True)
class CableFault:
    link: int
    kind: str
    """`down`, `flapping` or `lossy`."""
    start: int
    end: int
    period_s: float
    errors_per_s: float


class CableCounters:
    """Each node is polled every `POLL_S`: switches at one moment, and hosts at another."""

    def __init__(self, cabling: Cabling, duration_s: int, rng: Generator) -> None:
        self._cabling, self._rng = cabling, rng
        self._ends = [end for cable in cabling.cables for end in cable[:2]]
        self._node = np.array([[*cabling.of_node].index(end.node) for end in self._ends])
        self._of_switch = np.array([end.node in cabling.switches for end in self._ends])
        self._errors, self._downs, self._waits = np.zeros((3, len(self._ends)))
        self._up: Bools = np.ones(len(cabling.cables), np.bool_)
        self._silent_until = np.zeros(len(cabling.of_node))
        self._reported = np.full((4, len(self._ends)), np.nan)
        self.switched_off: set[int] = set()

        def times(a_day: float) -> list[int]:
            events = rng.poisson(a_day * duration_s / _DAY_S)
            return [int(each) for each in rng.integers(60, duration_s - 600, events)]

        starts = times(_FAULTS_A_DAY)[: len(cabling.cables)]
        links = rng.permutation(len(cabling.cables)).tolist()
        self.faults = [self._fault(link, start) for link, start in zip(links, starts, strict=False)]
        self.reboots = [
            (str(rng.choice(nodes)), start, start + int(rng.integers(60, 400)))
            for nodes, a_day in (
                (cabling.hosts, _REBOOTS_A_DAY),
                ([*cabling.switches], _SWITCH_REBOOTS_A_DAY),
            )
            for start in times(a_day)
        ]

    def _fault(self, link: int, start: int) -> CableFault:
        rng = self._rng
        kind, end = (
            str(rng.choice(["down", "flapping", "lossy"])),
            start + int(rng.integers(*_REPAIR_S)),
        )
        period_s, errors_per_s = np.exp(rng.uniform(np.log([5, 10]), np.log([600, 1000])))
        return CableFault(link, kind, start, end, period_s, errors_per_s)

    def poll(self, second: int) -> Iterator[Metric]:
        """Move on to a multiple of half of `POLL_S`, and give the readings that have changed."""
        rng, step_s, nodes = self._rng, POLL_S // 2, len(self._silent_until)
        was_up, falls = self._up, self._follow_faults(second, step_s)
        self._downs += np.repeat(np.maximum(falls, was_up & ~self._up), 2)
        trained = np.repeat((falls > 0) | (self._up & ~was_up), 2)
        self._errors += rng.poisson(
            _STRAY_ERRORS_PER_S * step_s * (self._node % 8 == 0) + 300 * trained
        )
        if rng.random() < _BURSTS_A_DAY * step_s / _DAY_S:
            self._errors[rng.integers(len(self._ends))] += rng.lognormal(2.5, 0.8) // 1
        if rng.random() < 0.1:
            self._waits[rng.integers(len(self._ends))] += rng.integers(10**9)
        if rng.random() < _CLEARED_A_DAY * step_s / _DAY_S:
            self._errors[:], self._downs[:] = 0, 0
        if rng.random() < _SILENCES_A_DAY * step_s / _DAY_S:
            self._silent_until[rng.integers(nodes)] = second + rng.integers(60, 1800)

        is_off = np.isin(np.arange(len(self._ends)) // 2, [*self.switched_off]) & self._of_switch
        state = np.where(is_off, 2, ~np.repeat(self._up, 2))
        now = np.array(
            [
                state,
                self._errors.clip(max=_MOST_ERRORS),
                self._downs.clip(max=_MOST_DOWNS),
                self._waits,
            ]
        )
        answers = (rng.random(nodes) > _MISSED_REPORTS) & (self._silent_until <= second)
        is_read = answers[self._node] & (self._of_switch == (second % POLL_S == 0))
        for end in np.flatnonzero(is_read & (now != self._reported).any(axis=0)).tolist():
            self._reported[:, end] = state_code, errors, downs, waits = now[:, end]
            fields = {"state": ("up", "down", "disabled")[int(state_code)], "symbol_error": errors}
            fields |= {"link_downed": downs, "np_ecn_marked_roce_packets": waits}
            yield Metric("nic_port", {"port": self._ends[end].name}, fields, 1000 * second)

    def _follow_faults(self, second: int, step_s: int) -> F64:
        """Sets which links are up, and gives how often each has flapped in the step."""
        self._up, falls = np.ones_like(self._up), np.zeros(len(self._up))
        self._up[[*self.switched_off]] = False
        for node, start, end in self.reboots:
            if start <= second < end:
                number = [*self._cabling.of_node].index(node)
                self._up[self._cabling.of_node[node]] = False
                self._silent_until[number] = end
                self._errors[self._node == number] = self._downs[self._node == number] = 0
        for fault in self.faults:
            if fault.start <= second < fault.end and self._up[fault.link]:
                into_s = second - fault.start
                if fault.kind == "lossy":
                    self._errors[2 * fault.link] += self._rng.poisson(fault.errors_per_s * step_s)
                elif fault.kind == "flapping":
                    falls[fault.link] = (
                        into_s // fault.period_s - (into_s - step_s) // fault.period_s
                    )
                self._up[fault.link] = fault.kind == "lossy" or (
                    fault.kind == "flapping" and into_s % fault.period_s >= 2
                )
        return falls
