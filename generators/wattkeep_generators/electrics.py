"""The true power tree: PSUs and feeds that fail, power brakes, and breakers that heat and trip."""

import numpy as np
from numpy.random import Generator

from wattkeep.model.arrays import F64, Bools
from wattkeep.model.errors import unknown
from wattkeep.model.topology.site import Site
from wattkeep.model.topology.tree import Level
from wattkeep_generators.scenario import FeedLoss, PsuLoss, Scenario

_COOLING_S = 300.0


class Electrics:
    def __init__(self, site: Site, scenario: Scenario, rng: Generator) -> None:
        self._site = site
        self._tree = tree = site.tree
        self._losses = [
            (event, self._target(event, scenario, i, rng))
            for i, event in enumerate(scenario.events)
            if isinstance(event, FeedLoss | PsuLoss)
        ]
        self._active: list[bool] | None = None
        self.heat = np.zeros(len(tree))
        """A breaker trips at 1."""
        self.tripped = np.zeros(len(tree), np.bool_)
        self.power_w = np.zeros(len(tree))

    def _target(self, event: FeedLoss | PsuLoss, scenario: Scenario, i: int, rng: Generator) -> int:
        tree = self._tree
        if isinstance(event, FeedLoss):
            key, name, usual = "device", event.device, np.unique(tree.shelf_feed)
            allowed = np.flatnonzero(tree.level != Level.RACK)
        else:
            key, name, usual, allowed = "rack", event.rack, tree.racks, tree.racks
        if name is None:
            return int(rng.choice(usual))
        if name not in (names := [tree.names[device] for device in allowed]):
            scenario.document.refuse([(("events", i, key), unknown(key, name, names))])
        return tree.index[name]

    def advance(self, elapsed_s: int) -> None:
        active = [event.active(elapsed_s) for event, _ in self._losses]
        if active == self._active:
            return
        self._active = active
        tree, psu_rack = self._tree, self._site.sensors.psu_rack
        dead = self.tripped.copy()
        self.psu_ok: Bools = np.ones(len(psu_rack), np.bool_)
        for (event, target), now in zip(self._losses, active, strict=True):
            if now and isinstance(event, FeedLoss):
                dead[target] = True
            elif now and isinstance(event, PsuLoss):
                self.psu_ok[np.flatnonzero(psu_rack == target)[: event.psus]] = False
        for boards in reversed(tree.boards[:-1]):
            dead[boards] |= dead[tree.parent[boards]]
        fed = ~dead[tree.shelf_feed]
        self.psu_ok &= fed[tree.psu_shelf]
        working = np.bincount(tree.psu_shelf, self.psu_ok, len(fed))
        carrying = np.where(tree.shelf_psus > 0, working, fed)
        by_rack = np.bincount(tree.shelf_rack, carrying, len(tree))
        self.shelf_share: F64 = carrying / np.maximum(by_rack, 1)[tree.shelf_rack]
        self.psu_share: F64 = self.psu_ok / np.maximum(by_rack, 1)[psu_rack]
        self.dark: Bools = by_rack[tree.racks] == 0
        capacity_w = np.where(tree.psus > 0, by_rack, np.inf) * tree.psu_rating_w
        self.capacity_w: F64 = capacity_w[tree.racks]
        dead[tree.racks] = self.dark
        self._alive = ~dead

    def carry(self, gpu_w: F64) -> None:
        """Carry one tick of the racks' GPU power, and heat the breakers with it."""
        tree = self._tree
        own_w = tree.load_w.copy()
        own_w[tree.racks] += gpu_w
        self.power_w = tree.sum_up(own_w * self._alive, self.shelf_share)
        load = self.power_w / tree.rating_w
        self.heat[load <= 1] *= np.exp(-1 / _COOLING_S)
        if not (load > 1).any():
            return
        for level, curve in self._site.trip_curves.items():
            over = (load > 1) & (tree.level == level)
            self.heat[over] += 1 / curve.trip_s(load[over])
        if (tripping := (self.heat >= 1) & ~self.tripped).any():
            self.tripped |= tripping
            self._active = None
