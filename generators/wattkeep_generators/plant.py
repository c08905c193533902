"""The truth of the simulated site's power, one tick at a time. No processor ever sees it."""

import numpy as np
from numpy.random import Generator

from wattkeep.model.arrays import F64
from wattkeep.model.errors import InputError
from wattkeep.model.topology.site import Site
from wattkeep.schema.settings import Settings
from wattkeep_generators.electrics import Electrics
from wattkeep_generators.hosts import Hosts
from wattkeep_generators.scenario import Scenario
from wattkeep_generators.workload import Draw, Workload


class Plant:
    def __init__(
        self,
        site: Site,
        scenario: Scenario,
        settings: Settings,
        rng: Generator,
        per_rack: bool,
        held_w: float = np.inf,
    ) -> None:
        if site.platform is None or not site.gpus:
            raise InputError(f"{site.name}: a simulated site needs a platform and some GPUs")
        self._tree, self._overshoot = site.tree, scenario.plant.overshoot
        self._is_reported_early = scenario.plant.limits_reported_early
        work_rng, fault_rng, host_rng = rng.spawn(3)
        self.workload = Workload(
            site.tree, site.platforms, scenario, work_rng, settings.jobs.restart_s
        )
        self.electrics = Electrics(site, scenario, fault_rng)
        shortest_s, longest_s = scenario.plant.actuation
        self.delay_s = int(host_rng.integers(shortest_s, longest_s + 1))
        self.hosts = Hosts(site, self.workload, settings, self.delay_s, per_rack, held_w)

    def step(self, tick: int, elapsed_s: int, bandwidth: F64) -> None:
        tree, workload, electrics = self._tree, self.workload, self.electrics
        if workload.advance(tick, elapsed_s) or elapsed_s == 0:
            self.hosts.set_placement(
                tick, self.draw.mean_w if elapsed_s else np.zeros(len(tree.racks))
            )
        electrics.advance(elapsed_s)
        self.applied_w, floor_w = self.hosts.step(tick)
        self.reported_w = self.hosts.accepted_w if self._is_reported_early else self.applied_w
        held_w = self.applied_w * (1 + self._overshoot)
        room_w = np.maximum(electrics.capacity_w - tree.load_w[tree.racks], 0)
        brake_w = room_w / np.maximum(workload.rack_gpus, 1)
        self.braked = (workload.peak_w(held_w) > brake_w) & ~electrics.dark
        cap_w = np.where(self.braked, brake_w, held_w)
        self.draw: Draw = workload.run(cap_w, floor_w, self.braked, electrics.dark, bandwidth)
        electrics.carry(self.draw.mean_w * workload.rack_gpus)

    def msb_samples_w(self, samples: int) -> F64:
        """Each MSB's power in each even part of the latest tick."""
        tree, workload = self._tree, self.workload
        computing = workload.computing(samples)
        ripple = computing - computing.mean(axis=1, keepdims=True)
        swing_w = (self.draw.compute_w - self.draw.gap_w) * workload.rack_gpus
        by_job_w = np.zeros((len(tree.heads), len(ripple)))
        np.add.at(by_job_w, (tree.domain[tree.racks], workload.job), swing_w)
        return np.asarray(self.electrics.power_w[tree.heads, None] + by_job_w @ ripple)
