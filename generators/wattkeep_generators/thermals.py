"""The true cooling of the simulated site. It follows the power, and never changes it.

Each loop is one body of coolant: its racks heat it, its flow and the room's air cool it, and the
dies stand above it in step with their power. Every constant here is an assumption.
"""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from wattkeep.model.arrays import F64
from wattkeep.model.errors import unknown
from wattkeep.model.topology.cooling import CoolingLayout, Gauge
from wattkeep_generators.plant import Plant
from wattkeep_generators.scenario import CoolantLoss, Scenario


@dataclass(frozen=True)
class _Kind:
    supply_c: float
    pump_w_per_l_min: float
    """With the fans of an air-assisted unit."""
    chiller_cop: float
    water_l_per_kwh: float
    """Of the racks' heat."""


_KINDS = {
    "air-assisted liquid": _Kind(32.0, 22.0, 9.0, 0.25),
    "facility liquid": _Kind(30.0, 9.0, 12.0, 0.5),
    "air": _Kind(24.0, 0.0, 6.0, 0.25),
}
_LIQUID_SHARE = 0.6
"""Of a rack's load beside its GPUs."""
_AIR_SHARE = 0.06
"""What the room's air takes from a loop, beside its design flow."""
_LOOP_LAG_S, _DIE_LAG_S = 15.0, 4.0
_DIE_RISE_C, _AIR_DIE_RISE_C = 20.0, 40.0
"""At the highest cap."""


class Thermals:
    def __init__(self, layout: CoolingLayout, scenario: Scenario, rng: Generator) -> None:
        self._layout, self._kind = layout, _KINDS[layout.cooling.kind]
        loops, racks = len(layout.loops), layout.racks
        self._supply_c = self._kind.supply_c + rng.uniform(-0.5, 0.5, loops)
        self._flow = layout.design_l_per_min * rng.uniform(0.97, 1.03, loops)
        rise_c = np.where(layout.rack_loop < 0, _AIR_DIE_RISE_C, _DIE_RISE_C)
        self._c_per_w = rise_c * rng.uniform(0.97, 1.03, len(racks)) / layout.tree.max_cap_w[racks]
        self._losses = [
            (event, self._target(event, scenario, i, rng))
            for i, event in enumerate(scenario.events)
            if isinstance(event, CoolantLoss)
        ]
        self._of_plant = np.searchsorted(layout.tree.racks, racks)
        self._rise_c, self._die_rise_c = np.zeros(loops), np.zeros(len(racks))
        self._sums = np.zeros(5)
        self._ticks, self._peak_die_c = 0, 0.0
        self.truth: dict[Gauge, F64] = {}

    def _target(self, event: CoolantLoss, scenario: Scenario, i: int, rng: Generator) -> int:
        names = self._layout.names(Gauge.FLOW)
        if event.loop is None and names:
            return int(rng.integers(len(names)))
        if event.loop not in names:
            cause = unknown("loop", event.loop, names) if event.loop else "the site has no loop"
            scenario.document.refuse([(("events", i, "loop"), cause)])
        return names.index(event.loop or "")

    def step(self, elapsed_s: int, plant: Plant) -> None:
        layout, tree, kind = self._layout, self._layout.tree, self._kind
        flow = self._flow.copy()
        for event, loop in self._losses:
            if event.active(elapsed_s):
                flow[loop] *= event.flow
        power_w = plant.electrics.power_w
        lit = power_w[layout.racks] > 0
        gpu_w = plant.draw.mean_w[self._of_plant] * lit
        beside_w = _LIQUID_SHARE * tree.load_w[layout.racks] * lit
        into_w = layout.by_loop(gpu_w * tree.gpus[layout.racks] + beside_w)
        carried, design = layout.heat_w_per_l_min_k * flow, layout.heat_w_per_l_min_k * self._flow
        lost = carried + _AIR_SHARE * design
        # A run starts settled.
        follow = 1 - np.exp(-lost / design / _LOOP_LAG_S) if self._ticks else 1
        self._rise_c += (into_w / lost - self._rise_c) * follow
        self._die_rise_c += (gpu_w * self._c_per_w - self._die_rise_c) / (
            _DIE_LAG_S if self._ticks else 1
        )
        return_c = self._supply_c + self._rise_c
        racks_w = np.bincount(tree.domain[tree.racks], power_w[tree.racks], len(tree.heads))
        self.truth = {
            Gauge.FLOW: flow,
            Gauge.SUPPLY: self._supply_c,
            Gauge.RETURN: return_c,
            Gauge.PUMP: kind.pump_w_per_l_min * self._flow,
            Gauge.DIE: np.append(return_c, kind.supply_c)[layout.rack_loop] + self._die_rise_c,
            Gauge.CHILLER: racks_w / kind.chiller_cop,
            Gauge.WATER: racks_w / 1000 * kind.water_l_per_kwh / 60,
        }
        self._keep_score(power_w, racks_w.sum(), float(carried @ self._rise_c))

    def _keep_score(self, power_w: F64, racks_w: float, heat_w: float) -> None:
        tree, cooling, truth = self._layout.tree, self._layout.cooling, self.truth
        cooling_w = truth[Gauge.PUMP].sum() + truth[Gauge.CHILLER].sum()
        boards_w = float(tree.load_w @ (~tree.is_rack & (power_w > 0)))
        facility_w = power_w[tree.heads].sum() + cooling_w * cooling.own_feed
        it_w = racks_w + cooling.board_it_share * boards_w
        self._sums += facility_w, it_w, heat_w, cooling_w, truth[Gauge.WATER].sum()
        self._ticks += 1
        self._peak_die_c = max(self._peak_die_c, float(truth[Gauge.DIE].max()))

    def score(self) -> dict[str, float]:
        facility_j, it_j, heat_j, cooling_j, water = self._sums.tolist()
        return {
            "pue": facility_j / max(it_j, 1),
            "wue_l_per_kwh": (water / 60) / (max(it_j, 1) / 3.6e6),
            "heat_w": heat_j / max(self._ticks, 1),
            "cop": heat_j / max(cooling_j, 1),
            "peak_die_c": self._peak_die_c,
        }
