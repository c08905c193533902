"""What spare nodes buy a job that meets the faults of a log.

Every node that goes down interrupts the job, with or without spares: a spare that takes a node's
place is taken to fail as that node goes on to, so the job always meets the log's rate of faults.
What spares change is the wait. The job can restart while no more nodes are down than it has spares.
"""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from wattkeep.model.node_faults import FaultLog, NodeFault
from wattkeep.model.training_time import Ledger


@dataclass(frozen=True)
class Stretch:
    """A time in which no node changes."""

    span_s: float
    struck: bool
    """A node went down as it began, if only for an instant."""
    down: int


@dataclass(frozen=True)
class SparesOutcome:
    spares: int
    ledger: Ledger
    effective_share: float
    effective_node_share: float
    """Of the time of all nodes, the spares too."""


@dataclass(frozen=True)
class SparesPlan:
    log: FaultLog
    nodes: int
    checkpoint_s: float
    restart_s: float
    stretches: tuple[Stretch, ...]

    @property
    def most_down(self) -> int:
        """More spares than this change nothing."""
        return max(each.down for each in self.stretches)

    def outcome(self, spares: int) -> SparesOutcome:
        ledger, waiting = Ledger(), False
        for stretch in self.stretches:
            if stretch.struck and not waiting:
                ledger.interrupt(self.restart_s)
            if waiting := stretch.down > spares:
                ledger.wait(stretch.span_s)
            else:
                ledger.run(stretch.span_s, self.checkpoint_s)
        share = ledger.effective_share or 0.0
        return SparesOutcome(spares, ledger, share, share * self.nodes / (self.nodes + spares))


def plan_spares(log: FaultLog, nodes: int, checkpoint_s: float, restart_s: float) -> SparesPlan:
    steps: Counter[float] = Counter({0.0: 0, log.span_s: 0})
    struck = set()
    for outage in _outages(log):
        struck.add(outage.start_s)
        steps[max(outage.start_s, 0.0)] += 1
        if math.isfinite(outage.end_s):
            steps[outage.end_s] -= 1
    stretches, down = [], 0
    # The last has no length, and is there for a fault in the log's last instant.
    for start_s, end_s in pairwise([*sorted(steps), log.span_s]):
        down += steps[start_s]
        stretches.append(Stretch(end_s - start_s, start_s in struck, down))
    return SparesPlan(log, nodes, checkpoint_s, restart_s, tuple(stretches))


def _outages(log: FaultLog) -> Iterator[NodeFault]:
    """Faults of one node that overlap or touch are one outage."""
    last = None
    for fault in sorted(log.faults, key=lambda each: (each.node, each.start_s)):
        if last and last.node == fault.node and fault.start_s <= last.end_s:
            last = NodeFault(last.node, last.start_s, max(last.end_s, fault.end_s))
            continue
        if last:
            yield last
        last = fault
    if last:
        yield last
