"""The GPUs in a tree's racks: where each job stands, and what its slots draw."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import msgspec
import numpy as np

from wattkeep.core.power.levels import SlotState
from wattkeep.core.power.sensing.metering import Measured, fresh
from wattkeep.core.power.slots import NO_SLOTS, Claims, Slots, carry, find_claims, mixed_slots
from wattkeep.model.arrays import F64, Bools
from wattkeep.model.jobs import Placement
from wattkeep.model.messages.frames import TICK_MS, GpuReadings, Throttle
from wattkeep.model.messages.reports import Demand
from wattkeep.model.state import Processor, stored
from wattkeep.model.topology.platform_mix import PlatformMix
from wattkeep.model.topology.routes import WORST, Routes, matches
from wattkeep.model.topology.tree import Tree
from wattkeep.schema.settings import Settings


class Racks(Processor, tag="racks"):
    """A job that spans domains appears once for each, so that domains stay independent."""

    slots: Slots = stored("slots")
    _applied_w: F64 = stored("applied_w")
    _peak_w: F64 = stored("peak_w")

    def __init__(self, tree: Tree, mix: PlatformMix, settings: Settings) -> None:
        self._tree, self._mix = tree, mix
        self._platform = mix.of_devices(tree)
        self._run_limit_w = settings.dimmer.gpu_limit_w or np.inf
        self._stale_s = settings.sensors.stale_s
        self._sensorless = np.flatnonzero(tree.sensorless)
        self.slots = NO_SLOTS
        self._applied_w, self._peak_w = np.zeros((2, 0))

    def set_placement(self, placements: Sequence[Placement]) -> None:
        tree = self._tree
        jobs = [job for placement in placements for job in placement.jobs]
        self.job_bounds = np.cumsum([0, *(len(each.jobs) for each in placements)]).tolist()
        sizes = [len(placement.job) for placement in placements]
        job = np.concatenate([p.job for p in placements]) + np.repeat(self.job_bounds[:-1], sizes)
        rack = np.concatenate([p.rack for p in placements]) + np.repeat(tree.heads, sizes)
        gpus = np.concatenate([p.gpus for p in placements]).astype(np.float64)
        min_cap_w = np.array([each.min_cap_w for each in jobs], np.float64)
        max_cap_w = np.full(len(jobs), np.inf)
        np.maximum.at(min_cap_w, job, tree.min_cap_w[rack])
        np.minimum.at(max_cap_w, job, tree.max_cap_w[rack])
        min_cap_w = np.ceil(np.minimum(min_cap_w, max_cap_w))
        domain = np.repeat(np.arange(len(placements)), np.diff(self.job_bounds))
        slots = Slots(jobs, min_cap_w, max_cap_w, job, rack, gpus, job_domain=domain)
        if self._mix.is_mixed:
            slots = self._on_one_scale(slots)
        state = np.array([self._applied_w, self._peak_w])
        self._applied_w, self._peak_w = carry(state, self.slots.keys, slots.keys, 0)
        self.slots = slots
        self._counted: GpuReadings | None = None
        rack_gpus = self._by_rack(np.ones(len(rack)))
        self.occupied: Bools = rack_gpus > 0
        self._rack_load_w = tree.load_w[rack]
        self._slot_rack_gpus = rack_gpus[rack]
        self._none = (np.zeros(len(rack)), np.zeros(len(rack), np.uint8))

    def _on_one_scale(self, slots: Slots) -> Slots:
        tree, rack = self._tree, slots.location
        platforms, max_cap_w = 1 << self._platform[rack], tree.max_cap_w[rack]
        # The run limit holds on each platform, so on one of them it may slow the whole job.
        spans = slots.job_any(platforms != slots.job_max(platforms.astype(np.float64))[slots.job])
        run_w = np.clip(self._run_limit_w, tree.min_cap_w[rack], max_cap_w)
        max_cap_w = np.where(spans[slots.job], run_w, max_cap_w)
        limits_w = tree.min_cap_w[rack], max_cap_w
        return mixed_slots(slots, self._mix, platforms, *limits_w, np.ones(len(rack)))

    def on_job_scale(self, state: SlotState) -> SlotState:
        """From the watts of each slot's own GPUs to those in which its job is capped."""
        if not self._mix.is_mixed:
            return state
        scales = self._platform[self.slots.location], self.slots.scale[self.slots.job]
        draw_w, applied_w = self._mix.convert(np.array([state.draw_w, state.applied_w]), *scales)
        return replace(state, draw_w=draw_w, applied_w=applied_w)

    def on_own_scale(self, job_w: F64) -> F64:
        """From a cap for each job to the limit of each slot's GPUs."""
        slots = self.slots
        if not self._mix.is_mixed:
            return job_w[slots.job]
        scales = slots.scale[slots.job], self._platform[slots.location]
        return self._mix.convert(job_w[slots.job], *scales)

    def demand_on_job_scale(self, demand: Demand) -> Demand:
        """For one that a rack makes in its own GPUs' watts."""
        if not self._mix.is_mixed:
            return demand
        slots, rack = self.slots, self._tree.index[demand.device]
        job = next(j for j in slots.job[slots.location == rack] if slots.jobs[j].name == demand.job)
        cap_w = self._mix.convert(np.array(demand.cap_w), self._platform[rack], slots.scale[job])
        return msgspec.structs.replace(demand, cap_w=int(max(cap_w, slots.min_cap_w[job])))

    def _by_rack(self, per_gpu: F64) -> F64:
        return np.asarray(
            np.bincount(self.slots.location, per_gpu * self.slots.gpus, len(self._tree))
        )

    def claims(self, routes: Routes) -> Claims:
        """Every slot counts on each limit by the most that its rack's load can add there."""
        slot, row = matches(self.slots.location, routes.source)
        return find_claims(self.slots, slot, routes.limit[row], routes.weight(WORST)[row])

    def _speaking(self, gpus: GpuReadings) -> F64:
        """How many GPUs stand behind each slot's reading."""
        if gpus is not self._counted:
            count = self.slots.gpus
            if gpus.silent is not None:
                count = np.clip(count - gpus.silent, 0, count)
            self._counted, self._count = gpus, count * fresh(gpus.power, self._stale_s)
        return self._count

    def measure_sensorless(self, gpus: GpuReadings | None, into: Measured) -> None:
        """A rack with no sensor draws its declared load and what its GPUs report.

        Whatever silences a GPU may also keep caps from it, so it counts at its highest limit.
        """
        tree, racks, place = self._tree, self._sensorless, self.slots.location
        if not len(racks):
            return
        count, gpus_w, covered_s = np.zeros((3, len(tree)))
        if gpus is not None:
            speaking = self._speaking(gpus)
            np.add.at(count, place, speaking)
            np.add.at(gpus_w, place, gpus.power.values * (speaking > 0))
            np.maximum.at(covered_s, place, gpus.power.covered_ms * (speaking > 0) / TICK_MS)
        silent = np.maximum(tree.gpus - count, 0)[racks]
        power_w = (tree.load_w + gpus_w)[racks]
        into.power_w[racks], into.covered_s[racks] = power_w, covered_s[racks]
        into.coverage[racks] = 1 - silent / tree.gpus[racks]
        into.raw_w[racks] = np.where(silent > 0, np.nan, power_w)
        into.unread_w[racks] = silent * tree.max_cap_w[racks]

    def hosts_w(self, gpus: GpuReadings | None) -> F64 | None:
        """What each rack's hosts say that its GPUs draw. NaN unless all of them report."""
        if gpus is None:
            return None
        slot_w = np.where(self._speaking(gpus) == self.slots.gpus, gpus.power.values, np.nan)
        return np.where(
            self.occupied, np.bincount(self.slots.location, slot_w, len(self._tree)), np.nan
        )

    def quiet(self, gpus: GpuReadings | None, reporting: Bools | None) -> Bools | None:
        """The racks with a silent GPU. `reporting` are slots that lack a reading all the same."""
        if gpus is None:
            return None
        lacking = self._speaking(gpus) != self.slots.gpus
        if reporting is not None:
            lacking &= ~reporting
        return np.bincount(self.slots.location, lacking, len(self._tree)) > 0

    def read(
        self,
        gpus: GpuReadings | None,
        bad_hosts: Bools,
        measured: Measured,
        demands: Callable[[], F64],
    ) -> SlotState:
        """Hosts first, then the rack's power, then an assumption.

        `demands` gives the lowest cap that this domain has asked of each job.
        """
        slots = self.slots
        rack_seen = measured.coverage[slots.location] == 1
        beside_w = measured.power_w[slots.location] - self._rack_load_w
        draw_w = np.maximum(beside_w, 0) / self._slot_rack_gpus
        applied_w, throttle = self._none
        blind = ~rack_seen
        if gpus is not None:
            speaking = self._speaking(gpus)
            heard = (speaking > 0) & ~bad_hosts[slots.location]
            np.divide(gpus.power.values, speaking, out=draw_w, where=heard)
            is_limit = heard & self._tree.is_a_limit(slots.location, gpus.applied_w)
            applied_w = (gpus.applied_w * is_limit).astype(np.float64)
            throttle = gpus.throttle * heard
            blind &= ~heard
            if not heard.all():
                # A job has one cap, so its silent hosts are assumed to have the same limit as the
                # others.
                others_w = self.on_job_scale(
                    SlotState(draw_w, applied_w, throttle, blind)
                ).applied_w
                applied_w = np.where(heard, applied_w, self.on_own_scale(slots.job_max(others_w)))
        if blind.any():
            highest_w = np.nan_to_num(self.on_own_scale(slots.max_cap_w), posinf=0)
            last_w = np.where(self._applied_w > 0, self._applied_w, highest_w)
            assumed_w = np.minimum(last_w, self.on_own_scale(demands()))
            applied_w = np.where(blind & (applied_w == 0), assumed_w, applied_w)
            draw_w = np.where(blind, np.where(applied_w > 0, applied_w, self._peak_w), draw_w)
        self._applied_w = applied_w
        self._peak_w = np.maximum(self._peak_w, draw_w)
        return SlotState(draw_w, applied_w, throttle, blind)

    def see_peaks(self, power_w: F64) -> None:
        """Take each device's highest power in ticks that `read` was not given."""
        draw_w = (power_w[self.slots.location] - self._rack_load_w) / self._slot_rack_gpus
        self._peak_w = np.maximum(self._peak_w, draw_w)

    def read_gpus(
        self, gpus: GpuReadings | None, state: SlotState, unidentified: Bools | None
    ) -> F64 | None:
        """How many of each slot's GPUs `state` has from a reading. None if it has all."""
        count = self.slots.gpus
        unread = state.blind if unidentified is None else state.blind | unidentified
        if gpus is not None and gpus.silent is not None:
            speaking = self._speaking(gpus)
            count = np.where(speaking > 0, speaking, count)
        elif not unread.any():
            return None
        return count * ~unread

    def bound_w(self, state: SlotState, measured: Measured, limit_w: F64, degraded: Bools) -> F64:
        """The measured power, with each rack raised to the most that the evidence allows."""
        tree = self._tree
        power_w = measured.power_w
        by_gpus_w = tree.load_w + self._by_rack(state.draw_w)
        # Missing PSUs can carry no more than their rating, and no more than the GPUs ask.
        ceiling_w = np.minimum(power_w + measured.unread_w, by_gpus_w)
        bound_w = np.maximum(power_w, np.where(degraded, by_gpus_w, ceiling_w))
        bound_w[self._sensorless] = (power_w + measured.unread_w)[self._sensorless]
        braked = self.slots.location[(state.throttle & Throttle.BRAKE.value) > 0]
        braked = braked[degraded[braked]]
        bound_w[braked] = np.maximum(bound_w[braked], limit_w[braked])
        return np.where(tree.is_rack, bound_w, power_w)
