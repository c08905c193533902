"""The GPUs in a tree's racks: where each job stands, and what its slots draw."""

from collections.abc import Callable, Sequence

import numpy as np

from wattkeep.core.power.levels import SlotState
from wattkeep.core.power.sensing.metering import Measured, fresh
from wattkeep.core.power.slots import NO_SLOTS, Claims, Slots, carry, find_claims
from wattkeep.model.arrays import F64, Bools
from wattkeep.model.jobs import Placement
from wattkeep.model.messages.frames import TICK_MS, GpuReadings, Throttle
from wattkeep.model.state import Processor, stored
from wattkeep.model.topology.tree import Level, Tree


class Racks(Processor, tag="racks"):
    """A job that spans domains appears once for each, so that domains stay independent."""

    slots: Slots = stored("slots")
    _applied_w: F64 = stored("applied_w")
    _peak_w: F64 = stored("peak_w")

    def __init__(self, tree: Tree, stale_s: float) -> None:
        self._tree = tree
        self._stale_s = stale_s
        self._sensorless = np.flatnonzero(tree.sensorless)
        self.slots = NO_SLOTS
        self._applied_w, self._peak_w = np.zeros((2, 0))

    def set_placement(self, placements: Sequence[Placement]) -> None:
        tree = self._tree
        jobs = [job for placement in placements for job in placement.jobs]
        self.job_bounds = np.cumsum([0, *(len(each.jobs) for each in placements)]).tolist()
        sizes = [len(placement.job) for placement in placements]
        job = np.concatenate([p.job for p in placements]) + np.repeat(self.job_bounds[:-1], sizes)
        rack = np.concatenate([p.rack for p in placements]) + np.repeat(tree.msbs, sizes)
        gpus = np.concatenate([p.gpus for p in placements]).astype(np.float64)
        min_cap_w = np.array([each.min_cap_w for each in jobs], np.float64)
        max_cap_w = np.full(len(jobs), np.inf)
        np.maximum.at(min_cap_w, job, tree.min_cap_w[rack])
        np.minimum.at(max_cap_w, job, tree.max_cap_w[rack])
        slots = Slots(jobs, np.ceil(np.minimum(min_cap_w, max_cap_w)), max_cap_w, job, rack, gpus)
        state = np.array([self._applied_w, self._peak_w])
        self._applied_w, self._peak_w = carry(state, self.slots.keys, slots.keys, 0)
        self.slots = slots
        rack_gpus = self._by_rack(np.ones(len(rack)))
        self.occupied: Bools = rack_gpus > 0
        self._rack_load_w = tree.load_w[rack]
        self._slot_rack_gpus = rack_gpus[rack]
        self._none = (np.zeros(len(rack)), np.zeros(len(rack), np.uint8))

    def _by_rack(self, per_gpu: F64) -> F64:
        return np.asarray(
            np.bincount(self.slots.location, per_gpu * self.slots.gpus, len(self._tree))
        )

    def claims(self, shelf_share: F64) -> Claims:
        """Every slot counts in full on its rack, and by its shelves' shares on all above."""
        tree, rack = self._tree, self.slots.location
        first = np.searchsorted(tree.shelf_rack, rack)
        feeds = np.searchsorted(tree.shelf_rack, rack, side="right") - first
        every = np.arange(len(rack))
        slot = np.concatenate([every, every[feeds > 1]])
        shelf = np.concatenate([first, first[feeds > 1] + 1])
        rows = [(every, rack, np.ones(len(rack)))]
        device, share = tree.shelf_feed[shelf], shelf_share[shelf]
        while len(device):
            rows.append((slot, device, share))
            above = tree.parent[device] >= 0
            slot, device, share = slot[above], tree.parent[device[above]], share[above]
        slots, devices, shares = zip(*rows, strict=True)
        return find_claims(
            self.slots, np.concatenate(slots), np.concatenate(devices), np.concatenate(shares)
        )

    def _speaking(self, gpus: GpuReadings) -> F64:
        """How many GPUs stand behind each slot's reading."""
        count = self.slots.gpus
        if gpus.silent is not None:
            count = np.clip(count - gpus.silent, 0, count)
        return count * fresh(gpus.power, self._stale_s)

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
                applied_w = np.where(heard, applied_w, slots.job_max(applied_w)[slots.job])
        if blind.any():
            highest_w = np.nan_to_num(slots.max_cap_w[slots.job], posinf=0)
            last_w = np.where(self._applied_w > 0, self._applied_w, highest_w)
            assumed_w = np.minimum(last_w, demands()[slots.job])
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
        return np.where(tree.level == Level.RACK, bound_w, power_w)
