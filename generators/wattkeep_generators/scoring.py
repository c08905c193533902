"""Scores a run from the simulator's truth."""

from collections.abc import Sequence

import numpy as np

from wattkeep.model.messages.commands import RerouteCommand
from wattkeep.model.topology.tree import Tree
from wattkeep_generators.link_faults import InjectedFault
from wattkeep_generators.plant import Plant

_WINDOW_S = 7
# A link that is denied this soon after its fault has ended was still rightly accused.
_GRACE_S = 10


class Scorer:
    def __init__(self, tree: Tree, faults: Sequence[InjectedFault]) -> None:
        self._breakers = np.flatnonzero(~tree.is_rack)
        self._tree = tree
        self._faults = faults
        self._ticks = self._over_limit_s = self._trips = self._longest_brake_s = 0
        self._peak_heat = self._work = self._offered = self._energy_j = 0.0
        self._filled_j = self._slowed = self._peak_thermal_heat = 0.0
        self._top = np.zeros(2)
        """The work of the highest priority, and what it would have been uncapped."""
        self._braked_s = np.zeros(len(tree.racks), np.int64)
        self._recent_load = np.zeros((_WINDOW_S, len(self._breakers)))
        self._denied: dict[int, set[int]] = {}
        self._found: set[InjectedFault] = set()
        self._wrong = 0
        self.tripped_s: dict[str, int] = {}
        """When each breaker did, from the start."""
        self.peak_7s_load = 0.0
        """The highest 7 s mean of any breaker, as a share of its rating."""

    def watch(self, plant: Plant) -> None:
        electrics, workload = plant.electrics, plant.workload
        load = electrics.load[self._breakers]
        self._recent_load[self._ticks % _WINDOW_S] = load
        self.peak_7s_load = max(self.peak_7s_load, self._recent_load.sum(axis=0).max() / _WINDOW_S)
        self._ticks += 1
        self._over_limit_s += bool(load.max() > 1)
        if (trips := int(electrics.tripped.sum())) > self._trips:
            for device in np.flatnonzero(electrics.tripped).tolist():
                self.tripped_s.setdefault(self._tree.names[device], self._ticks - 1)
        self._trips = trips
        self._peak_heat = max(self._peak_heat, electrics.breakers.curve_heat.max())
        self._peak_thermal_heat = max(
            self._peak_thermal_heat, electrics.breakers.thermal_heat.max()
        )
        self._energy_j += electrics.power_w[self._tree.heads].sum()
        gpus = workload.job_gpus * workload.wanted
        speed = workload.speed * (workload.running & ~workload.scheduler.restarting)
        self._work += float(gpus @ speed)
        self._slowed += float(gpus @ workload.slowdown)
        self._filled_j += float(plant.draw.filled_w @ workload.rack_gpus)
        self._offered += gpus.sum()
        self._top += workload.is_top * gpus @ np.transpose([speed, workload.wanted])
        self._braked_s = (self._braked_s + 1) * plant.braked
        self._longest_brake_s = max(self._longest_brake_s, int(self._braked_s.max()))

    def note(self, command: RerouteCommand, elapsed_s: int) -> None:
        """A fault is found when most of its links are denied. Any other denial is one mistake."""
        denied = set(command.denied.tolist())
        new = denied - self._denied.get(command.network, set())
        self._denied[command.network] = denied
        for fault in self._faults if new else ():
            lately = any(map(fault.event.active, range(elapsed_s - _GRACE_S, elapsed_s + 1)))
            if fault.network == command.network and fault.needs_reroute and lately:
                links = set(fault.links.tolist())
                new -= links
                if 2 * len(links & denied) > len(links):
                    self._found.add(fault)
        self._wrong += len(new)

    def score(self) -> dict[str, float | int | None]:
        faulty = [f for f in self._faults if f.needs_reroute and f.event.at < self._ticks]
        found, accused = len(self._found), len(self._found) + self._wrong
        return {
            "breaker_trips": self._trips,
            "peak_breaker_heat": min(float(self._peak_heat), 1.0),
            "peak_thermal_heat": min(float(self._peak_thermal_heat), 1.0),
            "over_limit_s": self._over_limit_s,
            "throughput": float(self._work / self._offered) if self._offered else 1.0,
            "top_throughput": float(self._top[0] / self._top[1]) if self._top[1] else 1.0,
            "link_precision": found / accused if accused else 1.0,
            "link_recall": found / len(faulty) if faulty else 1.0,
            "peak_7s_load": float(self.peak_7s_load),
            "longest_brake_s": self._longest_brake_s,
            "energy_kwh": float(self._energy_j / 3.6e6),
            "smoothing_kwh": self._filled_j / 3.6e6,
            "smoothing_energy": self._filled_j / max(float(self._energy_j), 1),
            "smoothing_slowdown": self._slowed / max(float(self._offered), 1),
        }
