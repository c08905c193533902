"""How much more each device of a domain could take, and which are short beyond all caps.

Unlike Dimmer, this counts in each GPU's own watts, whatever the scale of its job's cap.
"""

import numpy as np

from wattkeep.core.power.dimmer import Dimmer
from wattkeep.core.power.levels import SlotState
from wattkeep.core.power.outlook import DeviceState
from wattkeep.core.power.sensing.racks import Racks
from wattkeep.model.arrays import F32, F64, I32, I64
from wattkeep.model.messages.commands import NO_LIMIT_W
from wattkeep.model.messages.reports import Room, Shortage
from wattkeep.model.topology.limits import Limits
from wattkeep.model.topology.platform_mix import PlatformMix

_STILL_FALLING = 0.01
"""A reading this share of the limit under its mean has not shown all of the cuts yet."""
_UNHEARD_S = 30
_LOAD_AFTER_A_LOSS = 2
"""A watt that is added puts at most so many times as much on a reserve as on its device."""


class DomainRoom:
    """It is for one placement."""

    def __init__(self, limits: Limits, racks: Racks, mix: PlatformMix, lowest_cap: float) -> None:
        self._limits, self._racks, self._lowest_cap = limits, racks, lowest_cap
        slots, tree = racks.slots, limits.tree
        self._floor_w = racks.on_own_scale(slots.min_cap_w)
        idle_w = mix.idle_w[mix.of_devices(tree)[slots.location]] if mix.platforms else 0.0
        self._idle_w = np.minimum(idle_w, self._floor_w)
        domain = tree.domain[limits.device[: limits.real]]
        self._of_domain = [np.flatnonzero(domain == i) for i in range(len(tree.heads))]

    def rooms(
        self, dimmer: Dimmer, devices: DeviceState, state: SlotState, over_s: I64
    ) -> list[Room]:
        """For each domain, after Dimmer's step. `over_s` is how long each has been overloaded."""
        slots, bounds, limit_w = self._racks.slots, self._racks.job_bounds, devices.limit_w
        kept_w = self._lowest_cap * np.minimum(dimmer.run_w, NO_LIMIT_W)
        kept_w = np.maximum(kept_w, slots.min_cap_w)
        at_floor_w = np.minimum(state.draw_w, self._floor_w)
        freed_w = np.maximum(at_floor_w - self._idle_w, 0)
        yield_w = np.maximum(state.draw_w - self._racks.on_own_scale(kept_w), 0)

        line_w = dimmer.bands.trigger * limit_w
        room_w = self._room_w(dimmer, line_w - dimmer.mean_w + self._sum(dimmer, yield_w), kept_w)
        # A meter that is late still shows what has been cut, so the lower figure counts.
        power_w = np.minimum(dimmer.mean_w, dimmer.reading_w)
        floor_room_w = dimmer.bands.target * limit_w - power_w
        cuttable_w = self._sum(dimmer, self._capped_draw_w(dimmer, state) - at_floor_w)
        floor_room_w += cuttable_w
        # A worst case is no reason to stop a job, nor to bring one back.
        floor_room_w[devices.blind] = np.nan
        # Silent hosts never show that they are at their floors, so they are given time instead.
        is_past_caps = (over_s > _UNHEARD_S) & (cuttable_w < _STILL_FALLING * limit_w)
        is_short = (dimmer.exhausted | is_past_caps) & ~devices.blind & (power_w > limit_w)
        is_short &= dimmer.mean_w - dimmer.reading_w < _STILL_FALLING * limit_w
        margin_w = (1 - dimmer.bands.target) * limit_w

        job_w = [
            np.bincount(slots.job, each * slots.gpus, len(slots.jobs)).astype(np.float32)
            for each in (at_floor_w, freed_w, yield_w)
        ]
        rooms = []
        for i, own in enumerate(self._of_domain):
            floors_w, stops_w, yields_w = (each[bounds[i] : bounds[i + 1]] for each in job_w)
            shortages = tuple(
                Shortage(
                    at,
                    margin_w.item(own[at]),
                    *self._under(dimmer, own.item(at), bounds[i], freed_w),
                )
                for at in np.flatnonzero(is_short[own]).tolist()
            )
            lines_w, rooms_w, floor_rooms_w = (
                each[own].astype(np.float32) for each in (line_w, room_w, floor_room_w)
            )
            total_w = float(yields_w.sum())
            rooms.append(
                Room(lines_w, rooms_w, floor_rooms_w, total_w, floors_w, stops_w, shortages)
            )
        return rooms

    def _room_w(self, dimmer: Dimmer, under_line_w: F64, kept_w: F64) -> F64:
        """A device that holds a job under what it should keep has none, whatever it draws."""
        limits, holding = self._limits, dimmer.holding(kept_w)
        under_line_w[holding] = np.minimum(under_line_w[holding], 0)
        room_w = under_line_w[: limits.real]
        np.fmin.at(room_w, limits.reserved, under_line_w[limits.real :] / _LOAD_AFTER_A_LOSS)
        return room_w

    def _capped_draw_w(self, dimmer: Dimmer, state: SlotState) -> F64:
        """GPUs with no reading are taken to obey their caps."""
        if not state.blind.any():
            return state.draw_w
        cap_w = self._racks.on_own_scale(dimmer.lowest_demands())
        return np.where(state.blind, np.minimum(state.draw_w, cap_w), state.draw_w)

    def _sum(self, dimmer: Dimmer, own_w: F64) -> F64:
        return dimmer.claims.by_device(self._by_weight(own_w), len(self._limits))

    def _by_weight(self, own_w: F64) -> F64:
        """Claims count a GPU by its `size`."""
        size = self._racks.slots.size
        return own_w if size is None else own_w / size

    def _under(self, dimmer: Dimmer, limit: int, first: int, freed_w: F64) -> tuple[I32, F32]:
        """A limit's jobs, counted from the `first` of its domain, and what each frees there."""
        _, claims = dimmer.claims.under(np.arange(len(self._limits)) == limit)
        job_w = claims.mean(self._by_weight(freed_w)) * claims.gpus
        return (claims.job - first).astype(np.int32), job_w.astype(np.float32)
