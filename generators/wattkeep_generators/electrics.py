"""The true supply: PSUs and feeds that fail, lines, power brakes, and breakers that trip."""

import numpy as np
from numpy.random import Generator

from wattkeep.model.arrays import F64, I64, Bools
from wattkeep.model.errors import unknown
from wattkeep.model.topology.routes import Routes, find_routes
from wattkeep.model.topology.site import Site
from wattkeep.model.topology.wiring import LINES
from wattkeep_generators.breakers import Breakers
from wattkeep_generators.scenario import FeedLoss, LineShift, PsuLoss, Scenario

_AMONG_FULLEST = 0.95


class Electrics:
    def __init__(self, site: Site, scenario: Scenario, rng: Generator) -> None:
        self._site = site
        self._tree = tree = site.tree
        self._losses = [
            (event, self._target(event, scenario, i, rng))
            for i, event in enumerate(scenario.events)
            if isinstance(event, FeedLoss | PsuLoss)
        ]
        self._shifts = [
            (event, *self._shifted(event, scenario, i, rng))
            for i, event in enumerate(scenario.events)
            if isinstance(event, LineShift) and (len(tree.phased) or event.device)
        ]
        self._active: list[bool] | None = None
        self.breakers, self._is_thermal = Breakers(site), scenario.plant.breaker == "thermal"
        self._other_w = tree.load_w.copy()
        if share := scenario.plant.unlisted_load:
            roots = tree.roots[np.isfinite(tree.rating_w[tree.roots])]
            self._other_w[roots] += share * tree.rating_w[roots]
        self.tripped = np.zeros(len(tree), np.bool_)
        self.power_w = np.zeros(len(tree))
        self.line_w = np.zeros((len(tree.phased), len(LINES)))
        """Hosts whose wiring the site does not give are balanced."""
        self.load = np.zeros(len(tree))
        """Each device's power, or that of its fullest line, as a share of its limit."""

    @property
    def heat(self) -> F64:
        """By the model that trips. It does so at 1."""
        return self.breakers.thermal_heat if self._is_thermal else self.breakers.curve_heat

    def _target(self, event: FeedLoss | PsuLoss, scenario: Scenario, i: int, rng: Generator) -> int:
        tree = self._tree
        if isinstance(event, FeedLoss):
            of_level = np.flatnonzero([each.level.label == event.level for each in tree.devices])
            usual = of_level if len(of_level) else np.unique(tree.shelf_feed)
            key, name, allowed = "device", event.device, np.flatnonzero(~tree.is_rack)
        else:
            key, name, usual, allowed = "rack", event.rack, tree.racks, tree.racks
        return (
            int(rng.choice(usual)) if name is None else self._find(name, allowed, scenario, i, key)
        )

    def _shifted(
        self, event: LineShift, scenario: Scenario, i: int, rng: Generator
    ) -> tuple[int, int]:
        """The board's position in `tree.phased`, and the line."""
        tree = self._tree
        line = LINES.index(event.line) if event.line else int(rng.integers(len(LINES)))
        if event.device:
            board = self._find(event.device, tree.phased, scenario, i, "device")
            return int(np.searchsorted(tree.phased, board)), line
        full_w = tree.sum_up(tree.load_w + tree.gpus * np.nan_to_num(tree.max_cap_w, posinf=0))
        load = (full_w / tree.rating_w)[tree.phased]
        return int(rng.choice(np.flatnonzero(load >= _AMONG_FULLEST * load.max()))), line

    def _find(self, name: str, allowed: I64, scenario: Scenario, i: int, key: str) -> int:
        if name not in (names := [self._tree.names[device] for device in allowed]):
            scenario.document.refuse([(("events", i, key), unknown(key, name, names))])
        return self._tree.index[name]

    def advance(self, elapsed_s: int) -> None:
        self._shifting = [each for each in self._shifts if each[0].active(elapsed_s)]
        active = [event.active(elapsed_s) for event, _ in self._losses]
        if active == self._active:
            return
        self._active = active
        tree, psu_rack = self._tree, self._site.sensors.psu_rack
        failed = self.tripped.copy()
        self.psu_ok: Bools = np.ones(len(psu_rack), np.bool_)
        for (event, target), now in zip(self._losses, active, strict=True):
            if now and isinstance(event, FeedLoss):
                failed[target] = True
            elif now and isinstance(event, PsuLoss):
                self.psu_ok[np.flatnonzero(psu_rack == target)[: event.psus]] = False
        dead = tree.cut_off(failed)
        working = np.where(dead[tree.edge_feed], 0.0, 1.0)
        carrying = working[tree.shelves]
        self.psu_ok &= carrying[tree.psu_shelf] > 0
        psus = np.bincount(tree.psu_shelf, self.psu_ok, len(carrying))
        np.copyto(carrying, psus, where=tree.shelf_psus > 0)
        by_rack = np.bincount(tree.shelf_rack, carrying, len(tree))
        self._shares = tree.shares(working)
        each_psu = self._shares[tree.shelves] / np.maximum(psus, 1)
        self.psu_share: F64 = self.psu_ok * each_psu[tree.psu_shelf]
        self.dark: Bools = by_rack[tree.racks] == 0
        capacity_w = np.where(tree.psus > 0, by_rack, np.inf) * tree.psu_rating_w
        self.capacity_w: F64 = capacity_w[tree.racks]
        dead[tree.racks] = self.dark
        self.alive: Bools = ~dead
        self._routes = find_routes(tree, self._shares) if len(tree.phased) else None

    def carry(self, gpu_w: F64) -> None:
        """Carry one tick of the racks' GPU power, and heat the breakers with it."""
        tree = self._tree
        own_w = self._other_w.copy()
        own_w[tree.racks] += gpu_w
        own_w *= self.alive
        self.power_w = tree.sum_up(own_w, self._shares)
        self.load = load = self.power_w / tree.rating_w
        if self._routes is not None:
            self.line_w = self._lines_w(self._routes, own_w)
            fullest = len(LINES) * self.line_w.max(axis=1) / tree.rating_w[tree.phased]
            load[tree.phased] = np.maximum(load[tree.phased], fullest)
        self.breakers.carry(load)
        if (tripping := (self.heat >= 1) & ~self.tripped).any():
            self.tripped |= tripping
            self._active = None

    def _lines_w(self, routes: Routes, own_w: F64) -> F64:
        tree = self._tree
        loads = routes.load(own_w, len(tree) + self.line_w.size)[len(tree) :]
        line_w = np.abs(loads).reshape(self.line_w.shape)
        for event, board, line in self._shifting:
            moved_w = line_w[board] * event.by / 2
            line_w[board] -= moved_w
            line_w[board, line] += moved_w.sum()
        return line_w
