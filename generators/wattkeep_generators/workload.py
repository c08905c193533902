"""Synchronous jobs: every GPU computes, then all communicate, at the pace of the slowest."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from wattkeep.model.arrays import F64, I64, Bools
from wattkeep.model.topology.platform_mix import PlatformMix
from wattkeep.model.topology.tree import Tree
from wattkeep_generators.job_rhythms import JobRhythms
from wattkeep_generators.scenario import DemandChange, JobFault, JobPlan, Scenario
from wattkeep_generators.scheduler import Scheduler

# Assumptions. A power brake throttles far more crudely than a cap that saves the same power.
_BRAKED_SPEED = 0.5
_FILLING_SLOWDOWN = 0.02
_CHECKPOINT_DRAW = 0.3
_STEP_JITTER = 0.01
_LEAST_SHARE = 0.01


@dataclass(frozen=True)
class Draw:
    """One tick, for each rack, in watts for one GPU."""

    gap_w: F64
    compute_w: F64
    """While the job computes, counting the time spent waiting for slower racks."""
    mean_w: F64
    filled_w: F64
    """The part of `mean_w` that is dummy work, up to a floor."""
    at_cap: Bools


class Workload:
    """Arrays are by job, or by rack in the order of `tree.racks`. The last job is the idle one."""

    def __init__(
        self, tree: Tree, mix: PlatformMix, scenario: Scenario, rng: Generator, restart_s: int = 0
    ) -> None:
        self._mix, self.platform = mix, mix.of_devices(tree)[tree.racks]
        self._idle_w = mix.idle_w[self.platform]
        self._rng = rng
        self._changes = [event for event in scenario.events if isinstance(event, DemandChange)]
        self._faults = [event for event in scenario.events if isinstance(event, JobFault)]
        self.names, self.plans, self.home = _lay_out(tree, scenario, rng)
        scenario.document.refuse(
            (("events", i, "msb"), f'"{each.job}" is no `per_msb` job under MSB {each.msb}')
            for i, each in enumerate(scenario.events)
            if isinstance(each, DemandChange)
            and each.msb
            and f"{each.job}-{each.msb}" not in self.names
        )
        self.idle = len(self.plans)
        top = scenario.top_jobs or {each.name for each in scenario.jobs}
        self.is_top: Bools = np.array([plan.name in top for plan in self.plans] + [False])
        self.rack_gpus = tree.gpus[tree.racks]
        self.job_gpus = np.bincount(self.home, self.rack_gpus, self.idle + 1).astype(np.int64)
        self._highest_w = tree.max_cap_w[tree.racks]
        self._curve_power = 1 + scenario.plant.speed_curve * rng.uniform(-1, 1)
        self._own_curves = [(i, p.sharing) for i, p in enumerate(self.plans) if p.speed_curve]
        self._plans = scenario.jobs
        self._plan = np.array([scenario.jobs.index(plan) for plan in self.plans], np.int64)
        self._step_s = np.array([plan.step for plan in self.plans] + [1.0])
        self._step_s *= [rng.uniform(0.9, 1.1) if p.per_msb else 1 for p in self.plans] + [1]
        self._talk = np.array([plan.communication for plan in self.plans] + [0.0])
        self._swing = np.array([plan.swing for plan in self.plans] + [0.0])
        self._rhythms = JobRhythms(self.plans, scenario.shapes, rng.spawn(1)[0])
        # A trace holds its own steps.
        self._swing[:-1] *= ~self._rhythms.is_traced
        self._phase = rng.random(self.idle + 1)
        self._stride = self._computing = np.ones(self.idle + 1)
        self.scheduler = Scheduler(self.names, self.home[self.rack_gpus > 0], restart_s)
        self.running = np.zeros(self.idle + 1, np.bool_)
        self.wanted = self.running
        """For each job, whether it would run if the scheduler let it."""
        self.job: I64 = np.full(len(self.home), self.idle)
        """For each rack, the job on it now."""
        self.speed = np.ones(self.idle + 1)
        """For each job, against running uncapped on a sound network."""
        self.slowdown: F64 = np.zeros(self.idle + 1)
        """For each job, the share of its speed that filling gaps costs."""

    def advance(self, tick: int, elapsed_s: int) -> bool:
        """Follow the timeline, and say whether any job has started or stopped."""
        demand = {plan.name: plan.demand for plan in self._plans}
        changes = [each for each in self._changes if each.active(elapsed_s)]
        demand |= {each.job: each.demand for each in changes if each.msb is None}
        rows = [
            (plan.active(elapsed_s), _in_checkpoint(plan, elapsed_s), demand[plan.name])
            for plan in self._plans
        ]
        active, saving, self._demand = np.vstack([np.array(rows)[self._plan], [0, 0, 1]]).T
        for each in changes:
            if each.msb is not None:
                self._demand[self.names.index(f"{each.job}-{each.msb}")] = each.demand
        self._rhythms.advance(elapsed_s)
        active[:-1] *= self._rhythms.running
        self._demand[:-1] *= np.maximum(self._rhythms.share, _LEAST_SHARE)
        self._saving = saving > 0
        self._hung = np.zeros(self.idle + 1, np.bool_)
        for fault in (each for each in self._faults if each.active(elapsed_s)):
            struck = np.array([plan.name == fault.job for plan in self.plans] + [False])
            if fault.event == "job-stall":
                self._hung |= struck
            else:
                active[struck] = 0
        self.wanted = active > 0
        allowed = self.scheduler.allow(tick, self.wanted, self.running)
        if np.array_equal(allowed, self.running):
            return False
        self.running = allowed
        self.job = np.where(self.running[self.home], self.home, self.idle)
        return True

    def peak_w(self, cap_w: F64) -> F64:
        """The most that a GPU of each rack asks for under its cap."""
        wanted_w = np.minimum(self._demand[self.job] * self._highest_w, cap_w)
        return np.where(self.job == self.idle, self._idle_w, wanted_w)

    def run(self, cap_w: F64, floor_w: F64, braked: Bools, dark: Bools, bandwidth: F64) -> Draw:
        """Run one tick. `cap_w` includes the brakes; `bandwidth` is that of the worst NIC."""
        job = self.job
        wanted_w = self._demand[job] * self._highest_w
        peak_w = self.peak_w(cap_w)
        rack_speed = self._speed(peak_w) / self._speed(wanted_w)
        rack_speed = np.maximum(rack_speed * np.where(braked, _BRAKED_SPEED, 1), 1e-6)
        pace, network = np.ones((2, self.idle + 1))
        np.minimum.at(pace, job, rack_speed)
        np.minimum.at(network, job, np.maximum(bandwidth, 1e-6))
        stalled = (np.bincount(job, dark, self.idle + 1) > 0) | self._hung
        stretch = 1 - self._talk + self._talk / network
        floor_w = np.minimum(floor_w, cap_w) * ~dark
        gap_w = np.minimum(wanted_w * (1 - self._swing[job]), peak_w)
        filling = np.bincount(job, floor_w > gap_w, self.idle + 1) > 0
        self.slowdown = np.where(filling, _FILLING_SLOWDOWN, 0.0)
        self.speed = pace / stretch * ~stalled * (1 - self.slowdown)

        self._phase = (self._phase + self._stride) % 1
        jitter = 1 + _STEP_JITTER * self._rng.standard_normal(self.idle + 1)
        self._stride = np.maximum(self.speed * jitter / self._step_s, 1e-9)
        self._computing = (1 - self._talk) / stretch
        resting = (stalled | ~self.running)[job]
        saving = self._saving[job] & ~resting
        gap_w = np.where(saving, np.minimum(wanted_w * _CHECKPOINT_DRAW, peak_w), gap_w)
        gap_w = np.where(resting, self._idle_w, gap_w)
        busy = pace[job] / rack_speed * ~(resting | saving)
        compute_w = gap_w + (peak_w - gap_w) * busy
        computing = self.computing(1)[job, 0]
        useful_w = gap_w + (compute_w - gap_w) * computing
        gap_w, compute_w = np.maximum(gap_w, floor_w), np.maximum(compute_w, floor_w)
        mean_w = gap_w + (compute_w - gap_w) * computing
        return Draw(gap_w, compute_w, mean_w, mean_w - useful_w, (cap_w <= wanted_w) & (busy > 0))

    def computing(self, samples: int) -> F64:
        """For each job and each even part of the tick, the share of it spent computing."""
        phase = self._phase[:, None] + self._stride[:, None] * np.arange(samples + 1) / samples
        whole, part = np.divmod(phase, 1)
        computed = whole * self._computing[:, None] + np.minimum(part, self._computing[:, None])
        return np.clip(np.diff(computed) * samples / self._stride[:, None], 0, 1)

    def _speed(self, power_w: F64) -> F64:
        speed = self._mix.speed(power_w, self._highest_w, self.platform)
        for job, sharing in self._own_curves:
            racks = self.job == job
            speed[racks] = sharing.speed(power_w[racks] / self._highest_w[racks])
        return np.asarray(speed**self._curve_power)


def _in_checkpoint(plan: JobPlan, elapsed_s: int) -> bool:
    every = plan.checkpoint_every
    return every is not None and (elapsed_s - plan.at) % every >= every - plan.checkpoint_for


def _lay_out(
    tree: Tree, scenario: Scenario, rng: Generator
) -> tuple[list[str], list[JobPlan], I64]:
    """Give each job a run of neighbouring racks under every MSB, as a scheduler would."""
    jobs: dict[str, tuple[int, JobPlan]] = {}
    home = np.full(len(tree.racks), -1)
    planned = np.array([plan.share for plan in scenario.jobs])
    for domain in range(len(tree.heads)):
        racks = np.flatnonzero((tree.domain[tree.racks] == domain) & (tree.gpus[tree.racks] > 0))
        shares = planned * (1 + scenario.plant.job_mix * rng.uniform(-1, 1, len(planned)))
        # Jobs that run at the same times keep their total, so the load is what the scenario says.
        for span in dict.fromkeys((plan.at, plan.until) for plan in scenario.jobs):
            together = np.array([(plan.at, plan.until) == span for plan in scenario.jobs])
            shares[together] *= planned[together].sum() / shares[together].sum()
        order = rng.permutation(len(planned))
        ends = np.rint(np.cumsum(shares[order]) * len(racks)).astype(np.int64)
        for position, held in zip(order, np.split(racks, ends), strict=False):
            plan = scenario.jobs[position]
            name = f"{plan.name}-{domain + 1}" if plan.per_msb else plan.name
            if len(held):
                home[held] = jobs.setdefault(name, (len(jobs), plan))[0]
    return list(jobs), [plan for _, plan in jobs.values()], np.where(home < 0, len(jobs), home)
