"""Conditions of a board's three lines: one is far fuller than the others, or none is measured."""

from collections.abc import Iterator

import numpy as np

from wattkeep.core.power.dimmer_reporter import name_some
from wattkeep.core.power.sensing.line_loads import LineLoads
from wattkeep.model.arrays import F64, I64
from wattkeep.model.messages.conditions import Condition, Severity
from wattkeep.model.state import Processor, stored
from wattkeep.model.topology.limits import Limits
from wattkeep.model.topology.routes import EVEN, Routes
from wattkeep.model.topology.wiring import LINES
from wattkeep.model.units import format_watts
from wattkeep.schema.settings import Settings

_MOST_MOVES = 8


class LineWatch(Processor, tag="line_watch"):
    _uneven_s: I64 = stored("uneven_s")
    _assumed_s: I64 = stored("assumed_s")
    _uneven: dict[int, Condition] = stored("uneven")
    """By position in `tree.phased`. The advice is worked out once, when the alert begins."""

    def __init__(self, limits: Limits, hosts: dict[str, list[str]], settings: Settings) -> None:
        """`hosts` are those of each rack."""
        self._tree, self._hosts = limits.tree, hosts
        self._alerts, self._missing_s = settings.alerts, settings.sensors.missing_s
        self._limit_w = limits.tree.rating_w[limits.tree.phased] / len(LINES)
        self._uneven_s, self._assumed_s = np.zeros((2, len(self._limit_w)), np.int64)
        self._uneven = {}

    @property
    def is_settled(self) -> bool:
        timers = (self._uneven_s, self._alerts.imbalance_s), (self._assumed_s, self._missing_s)
        return not any(((each > 0) & (each <= wait_s)).any() for each, wait_s in timers)

    def step(self, lines: LineLoads, mean_7s_w: F64, routes: Routes, own_w: F64) -> None:
        """`mean_7s_w` is of each line, and `own_w` is what each device draws itself."""
        alerts, load_w = self._alerts, mean_7s_w.reshape(-1, len(LINES))
        assumed = lines.is_assumed.reshape(load_w.shape).any(axis=1)
        worst_w = load_w.max(axis=1)
        uneven = worst_w > (1 + alerts.imbalance) * load_w.mean(axis=1)
        uneven &= (worst_w > alerts.imbalance_load * self._limit_w) & ~assumed
        self._uneven_s = (self._uneven_s + 1) * uneven
        self._assumed_s = (self._assumed_s + 1) * assumed
        self._uneven = {
            row: self._uneven.get(row) or self._imbalance(row, load_w[row], routes, own_w)
            for row in np.flatnonzero(self._uneven_s > alerts.imbalance_s).tolist()
        }

    def conditions(self) -> Iterator[tuple[int, Condition]]:
        tree = self._tree
        yield from ((tree.phased.item(row), each) for row, each in self._uneven.items())
        for rows in tree.by_domain(tree.phased, self._assumed_s > self._missing_s):
            names = [tree.names[board] for board in tree.phased[rows]]
            head = int(tree.heads[tree.domain[tree.phased[rows[0]]]])
            summary = (
                f"No current is read on some line of {name_some(names)}, and the site does not say "
                "which lines the loads hang on. Until then each of those counts on every line."
            )
            yield head, Condition("lines-unmeasured", tree.names[head], Severity.WARNING, summary)

    def _imbalance(self, row: int, load_w: F64, routes: Routes, own_w: F64) -> Condition:
        tree = self._tree
        board, worst = tree.devices[tree.phased[row]], int(load_w.argmax())
        amps = ", ".join(f"{each / board.w_per_a:,.1f}" for each in load_w)
        summary = (
            f"{LINES[worst]} of {board.name} is at {load_w[worst] / self._limit_w[row]:.0%} of its "
            f"limit, and {load_w[worst] / load_w.mean() - 1:.0%} above the mean of its lines "
            f"({amps} A). {self._advice(row, load_w, routes, own_w)}"
        )
        return Condition("phase-imbalance", board.name, Severity.WARNING, summary)

    def _advice(self, row: int, load_w: F64, routes: Routes, own_w: F64) -> str:
        tree, first = self._tree, len(self._tree) + row * len(LINES)
        own = routes.where((routes.limit >= first) & (routes.limit < first + len(LINES)))
        own = own.where(tree.is_rack[own.source])
        racks, position = np.unique(own.source, return_inverse=True)
        hosts = [self._hosts.get(tree.names[rack]) or [tree.names[rack]] for rack in racks]
        # What one host of each rack puts on each line.
        host_w = np.zeros((len(racks), len(LINES)))
        host_w[position, own.limit - first] = own.weight(EVEN) * own_w[own.source]
        host_w /= np.array([len(each) for each in hosts]).reshape(-1, 1)
        if moves := _moves(load_w, host_w, hosts):
            return f"Move {', '.join(moves)}."
        worst, best = LINES[load_w.argmax()], LINES[load_w.argmin()]
        wanted_w = (load_w.max() - load_w.min()) / 2
        advice = f"Move about {format_watts(wanted_w)} from {worst} to {best}"
        if len(unwired := np.unique(position[own.unknown > 0])):
            nearest = unwired[np.abs(host_w[unwired].sum(axis=1) - wanted_w).argmin()]
            return f"{advice}: whichever of {name_some(hosts[nearest])} is on {worst}."
        return f"{advice}. By the site file no host can be moved so; check the cords and PSUs."


def _moves(load_w: F64, host_w: F64, hosts: list[list[str]]) -> list[str]:
    """Turn one host after another to other lines, while that lowers the fullest line."""
    left, moves = [list(each) for each in hosts], list[str]()
    turned_w = np.array([np.roll(host_w, turn, axis=1) for turn in (1, 2)])
    while len(moves) < _MOST_MOVES and any(left):
        after_w = load_w - host_w + turned_w
        worst_w = np.where([bool(each) for each in left], after_w.max(axis=2), np.inf)
        # Of moves that lower it alike, take the one that leaves the lines most even.
        turn, rack = np.divmod((worst_w + 1e-3 * after_w.std(axis=2)).argmin(), len(left))
        if worst_w[turn, rack] > 0.995 * load_w.max():
            break
        load_w, ends = after_w[turn, rack], (host_w[rack], turned_w[turn, rack])
        before, after = ("-".join(np.array(LINES)[each > each.mean()]) for each in ends)
        moves.append(f"{left[rack].pop()} from {before} to {after}")
    return moves
