"""Simulated hosts: they hold leases as real ones do, and take a while to apply a cap."""

from collections import deque
from itertools import pairwise

import numpy as np
from msgspec import UNSET

from wattkeep.agent.leases import Leases
from wattkeep.model.arrays import F64, I64
from wattkeep.model.jobs import IDLE, LOWEST_PRIORITY, Job, Placement, place
from wattkeep.model.messages.commands import CapCommand
from wattkeep.model.topology.site import Site
from wattkeep.schema.settings import Settings
from wattkeep_generators.workload import Workload


class Hosts:
    """With `per_rack`, every rack tells the controller that it is a job of its own.

    `held_w` is a limit that the hosts keep whatever they are told. It is in watts of the site's
    main platform, and each other platform keeps the limit that gives the same speed.
    """

    def __init__(
        self,
        site: Site,
        workload: Workload,
        settings: Settings,
        delay_s: int,
        per_rack: bool,
        held_w: float = np.inf,
    ) -> None:
        self._tree = tree = site.tree
        self._workload = workload
        self._settings = settings
        self._per_rack = per_rack
        self._min_w, self._max_w = tree.min_cap_w[tree.racks], tree.max_cap_w[tree.racks]
        own_w = np.full(len(tree.racks), held_w)
        own_w = site.platforms.convert(own_w, site.platforms.main, workload.platform)
        self._held_w = np.clip(np.floor(own_w), self._min_w, self._max_w)
        self._fallback_share = site.fallback_share or 0.0
        self._beyond_fallback = site.beyond_fallback[tree.racks]
        self._on_the_way: deque[F64] = deque(maxlen=delay_s + 1)
        self._mix = site.platforms
        self._leases: list[Leases] = []
        """For the hosts of each platform."""
        self._unit: I64 = np.full(len(tree.racks), -1)
        self._now = 0
        self._fill_w, self._fill_ramp_w = np.zeros((2, len(tree.racks)))
        self.slots: I64 = np.flatnonzero(workload.rack_gpus)
        """Positions among the racks, in the order of the placements."""
        self.slot_bounds = np.searchsorted(tree.racks[self.slots], tree.domain_bounds).tolist()

    def set_placement(self, now: int, draw_w: F64) -> None:
        """Follow a start or a stop. `draw_w` is what each rack's GPUs drew just before it."""
        workload, tree = self._workload, self._tree
        if not self._leases:
            self._leases = self._first_leases(now)
        unit = workload.job
        if self._per_rack:
            unit = np.where(unit == workload.idle, len(unit), np.arange(len(unit)))
        moved = unit != self._unit
        if staging := self._leases[0].staging:
            stopped = moved & (workload.job == workload.idle)
            self._fill_w[stopped] = np.minimum(draw_w[stopped], staging.stop_floor_w)
            self._fill_ramp_w[stopped] = staging.stop_ramp_w_per_s
        self._fill_w[workload.job != workload.idle] = 0
        for leases in self._leases:
            leases.admit(np.isin(np.arange(len(self._jobs)), np.setdiff1d(unit, self._unit)))
        self._unit = unit
        for bounds_w in self._on_the_way:
            bounds_w[:, moved] = self._leased_w(now)[:, moved]
        self._jobs[-1] = Job(
            IDLE, int(workload.rack_gpus[workload.job == workload.idle].sum()), LOWEST_PRIORITY
        )
        racks = tree.racks[self.slots]
        local = (racks - tree.heads[tree.domain[racks]]).tolist()
        jobs = [self._jobs[each] for each in unit[self.slots].tolist()]
        rows = list(zip(jobs, local, tree.gpus[racks].tolist(), strict=True))
        self.placements: list[Placement] = [
            place(rows[start:stop]) for start, stop in pairwise(self.slot_bounds)
        ]

    def _first_leases(self, now: int) -> list[Leases]:
        workload, tree = self._workload, self._tree
        sizes = workload.job_gpus.tolist()
        jobs = [
            Job(
                name,
                gpus,
                plan.priority,
                plan.pretraining,
                round(plan.min_cap),
                plan.sharing.stated,
                plan.shed or UNSET,
            )
            for name, plan, gpus in zip(workload.names, workload.plans, sizes, strict=False)
        ]
        jobs.append(Job(IDLE, 0))
        highest_w = np.full(len(jobs), self._max_w.max())
        np.minimum.at(highest_w, workload.home, self._max_w)
        if self._per_rack:
            racks = zip(workload.home.tolist(), tree.racks.tolist(), strict=True)
            jobs[:-1] = [
                Job(f"{jobs[j].name}@{tree.names[r]}", tree.devices[r].gpus, jobs[j].priority)
                for j, r in racks
            ]
            highest_w = np.append(self._max_w, highest_w[-1])
        self._jobs = jobs
        names, beyond, leases = [job.name for job in jobs], self._beyond_fallback, []
        for platform in self._mix.platforms:
            if self._mix.is_mixed:
                highest_w = np.full(len(jobs), platform.max_cap)
            run_w = np.minimum(highest_w, self._settings.dimmer.gpu_limit_w or np.inf)
            fallback_w = np.floor(highest_w * self._fallback_share)
            fallback_w[np.flatnonzero(beyond) if self._per_rack else workload.home[beyond]] = 0
            leases.append(Leases(names, run_w, fallback_w, now, self._settings.lease))
        return leases

    def obey(self, command: CapCommand) -> None:
        for platform, leases in enumerate(self._leases):
            leases.accept(self._mix.for_hosts(command, platform), self._now)

    def _leased_w(self, now: int) -> F64:
        leased_w = np.array([(each.caps(now), each.floors(now)) for each in self._leases])
        cap_w, floor_w = leased_w[self._workload.platform, :, self._unit].T
        return np.array([np.clip(np.floor(cap_w), self._min_w, self._held_w), floor_w])

    @property
    def accepted_w(self) -> F64:
        """The limit that each rack has last been told, which may still be on its way."""
        return np.asarray(self._on_the_way[-1][0])

    def step(self, now: int) -> tuple[F64, F64]:
        """Step to this tick, and give the limit and the floor in force in each rack."""
        self._now = now
        self._on_the_way.append(self._leased_w(now))
        cap_w, floor_w = self._on_the_way[0]
        self._fill_w -= self._fill_ramp_w
        return cap_w, np.maximum(floor_w, self._fill_w)
