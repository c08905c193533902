"""What a running site leaves unused, and the highest cap that all its GPUs could have.

A device's figure in a minute is the corrected P70 of the racks under it, or its own highest 7 s
mean if that is clearly more. From there, each rack is moved to another cap by a bound, not by a
guess: a GPU draws no more than its cap, and gains at most a watt for each watt of a cap that held
it. So the safe cap errs low.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from wattkeep.model.arrays import F64, I64, Bools
from wattkeep.model.topology.routes import EVEN
from wattkeep.model.topology.site import SITE, Site

_STEP_W = 10
# The highest of many readings is this much noise.
_NOISE = 0.01
# A reading this far above what the site file allows is the meter's doing, not a stray load.
_METER_ERROR = 0.03


@dataclass(frozen=True)
class MeasuredMinutes:
    """Arrays have a row for each minute. NaN is unknown."""

    site: Site
    p70_w: F64
    """Corrected, for each rack."""
    peak_7s_w: F64
    """For each of the site's `limits`."""
    lowest_cap_w: F64
    highest_cap_w: F64
    """For each rack, between what its GPUs' limit lay."""
    held: Bools
    """For each rack, false where its hosts said that the limit did not slow them."""
    cap_changed: frozenset[int] = frozenset()
    """The minutes in which one did. Their peaks cannot be laid to any one cap."""
    highest_7s_w: Mapping[str, float] = field(default_factory=dict)
    """Of each device, in the whole stretch."""


class Headroom:
    """Devices are the site's `limits`, then the buildings, then the site."""

    def __init__(self, measured: MeasuredMinutes, trigger: float) -> None:
        self.measured, self.trigger = measured, trigger
        self.site = site = measured.site
        tree, limits = site.tree, site.limits
        self.names = (*limits.names, *(each.name for each in site.buildings), SITE)
        self.levels = (*limits.levels, *["building"] * len(site.buildings), SITE)
        carried_w = np.where(tree.psus > 0, tree.psus, np.inf) * tree.psu_rating_w
        above_w = [*(each.limit_w for each in site.buildings), site.limit_w]
        self.limit_w: F64 = np.append(
            np.minimum(limits.rating_w, carried_w[limits.device]), above_w
        )
        self._gpus = tree.gpus[tree.racks]
        self.max_cap_w = np.where(self._gpus > 0, tree.max_cap_w[tree.racks], 0)
        self._rack_load_w = tree.load_w[tree.racks]
        self.other_w = self._with_totals(limits.load_w(tree.load_w))
        self._device, self._rack, self._share = _feeding(site)
        self.caps_known = bool(self._gpus.any() and np.isfinite(self.max_cap_w).all())

    @cached_property
    def power_w(self) -> F64:
        """Each device at its worst. NaN where a rack under it is unknown, and unbounded."""
        return np.fmax(self._worst_minute_w, self.peak_7s_w)

    @cached_property
    def peak_7s_w(self) -> F64:
        return np.array([self.measured.highest_7s_w.get(name, np.nan) for name in self.names])

    @cached_property
    def _worst_minute_w(self) -> F64:
        worst_w = np.fmax.reduce([self._minute_w(i)[1] for i in range(len(self.measured.p70_w))])
        return np.asarray(worst_w)

    @cached_property
    def rack_w(self) -> F64:
        return self._worst_minute_w[self.site.tree.racks]

    @cached_property
    def grid_w(self) -> F64:
        """The caps that are tried. A cap that some GPU cannot go down to is not among them.

        They are for the site's own platform. Racks of another take the same slowdown.
        """
        tree, mix = self.site.tree, self.site.platforms
        limits_w = np.array([tree.min_cap_w, tree.max_cap_w])
        limits_w = mix.convert(limits_w, mix.of_devices(tree), mix.main)[:, tree.gpus > 0]
        lowest_w, highest_w = limits_w.max(axis=1)
        return np.append(np.arange(math.ceil(lowest_w), highest_w, _STEP_W), highest_w)

    @cached_property
    def full_draw_w(self) -> F64:
        """For each device and each cap of the grid, with every GPU at it."""
        return self.other_w[:, None] + self.summed(
            self.rack_caps_w(self.grid_w) * self._gpus[:, None]
        )

    @cached_property
    def at_cap_w(self) -> F64:
        """For each device and each cap of the grid, the most that the measured load would draw."""
        measured, cap_w = self.measured, self.rack_caps_w(self.grid_w)
        worst_w, stray_w = np.zeros_like(self.full_draw_w), np.full(len(self.names), np.inf)
        for minute in range(len(measured.p70_w)):
            rack_w, device_w = self._minute_w(minute)
            moved_w = device_w[:, None] + self.summed(self._shift_w(minute, rack_w, cap_w))
            worst_w = np.fmax(worst_w, moved_w)
            highest_w = np.fmin(measured.highest_cap_w[minute], self.max_cap_w)
            explained_w = self.other_w + self.summed((highest_w * self._gpus)[:, None])[:, 0]
            stray_w = np.fmin(stray_w, device_w * (1 - _METER_ERROR) - explained_w)
        # What no GPU explains in any minute is load that the site file lacks, and stays at any cap.
        return np.asarray(np.fmin(worst_w, self.full_draw_w + np.maximum(stray_w, 0)[:, None]))

    def demand_w(self, minute: int, cap_w: F64) -> tuple[F64, F64]:
        """The most that racks and devices would have drawn in a minute, at each rack's cap."""
        rack_w, device_w = self._minute_w(minute)
        if not self.caps_known:
            return rack_w, device_w
        moved_w = self._shift_w(minute, rack_w, cap_w[:, None])
        device_w = device_w + self.summed(moved_w)[:, 0]
        if minute in self.measured.cap_changed:
            lowered_w = self.summed(np.minimum(moved_w, 0))[:, 0]
            peak_w = self._with_totals(self.measured.peak_7s_w[minute] * (1 - _NOISE))
            device_w = np.fmax(device_w, peak_w + lowered_w)
        return rack_w + moved_w[:, 0], device_w

    def _shift_w(self, minute: int, rack_w: F64, cap_w: F64) -> F64:
        """Racks × caps: the most that each rack's power moves by."""
        measured = self.measured
        highest_w = np.fmin(measured.highest_cap_w[minute], self.max_cap_w)
        gpu_w = np.clip((rack_w - self._rack_load_w) / np.maximum(self._gpus, 1), 0, highest_w)
        lowest_w = np.fmin(measured.lowest_cap_w[minute], self.max_cap_w)
        rise_w = np.maximum(cap_w - lowest_w[:, None], 0) * measured.held[minute, :, None]
        shift_w = np.minimum(cap_w, gpu_w[:, None] + rise_w) - gpu_w[:, None]
        return np.asarray(shift_w * self._gpus[:, None])

    def is_bound(self, cap_w: F64) -> bool:
        """Whether some GPUs were held under their rack's cap, so that their demand is unknown."""
        measured = self.measured
        is_held = measured.held & (measured.lowest_cap_w < cap_w - 1) & (self._gpus > 0)
        return self.caps_known and bool(is_held.any())

    def wanting_no_more(self) -> "Headroom":
        """The other extreme: GPUs that were held would have drawn no more with no cap."""
        return Headroom(
            replace(self.measured, held=np.zeros_like(self.measured.held)), self.trigger
        )

    def safe_caps_w(self, power_w: F64) -> F64:
        """For each row, the highest cap that keeps it under the trigger. NaN if none does."""
        return _highest_under(self.grid_w, power_w, self.trigger * self.limit_w)

    def balanced_cap_w(self) -> float:
        """The safe cap if power could flow freely between MSBs, and nothing under them bound."""
        usable_w = self.trigger * min(self.site.tree.domain_rating_w.sum(), self.limit_w[-1])
        return float(_highest_under(self.grid_w, self.at_cap_w[-1:], np.array([usable_w]))[0])

    def power_at(self, cap_w: float) -> F64:
        """Each device's power at a cap between two of the grid."""
        right = int(np.clip(np.searchsorted(self.grid_w, cap_w), 1, len(self.grid_w) - 1))
        share = (cap_w - self.grid_w[right - 1]) / (self.grid_w[right] - self.grid_w[right - 1])
        return np.asarray(
            self.at_cap_w[:, right - 1] * (1 - share) + self.at_cap_w[:, right] * share
        )

    def rack_caps_w(self, caps_w: F64) -> F64:
        """Racks × caps, from those for the site's own platform."""
        tree, mix = self.site.tree, self.site.platforms
        grid_w = np.tile(caps_w, (len(tree.racks), 1))
        own_w = mix.convert(grid_w, mix.main, mix.of_devices(tree)[tree.racks, None])
        return np.minimum(own_w, self.max_cap_w[:, None])

    def _minute_w(self, minute: int) -> tuple[F64, F64]:
        """Racks, and all devices. A rack with no reading counts at its worst case."""
        measured, racks = self.measured, self.site.tree.racks
        cap_w = np.fmin(measured.highest_cap_w[minute], self.max_cap_w)
        bound_w = np.minimum(self._rack_load_w + self._gpus * cap_w, self.limit_w[racks])
        rack_w = measured.p70_w[minute]
        rack_w = np.where(np.isnan(rack_w) & np.isfinite(bound_w), bound_w, rack_w)
        summed_w = self.other_w + self.summed((rack_w - self._rack_load_w)[:, None])[:, 0]
        in_tree_w = summed_w[: len(self.site.limits)]
        if minute not in measured.cap_changed:
            in_tree_w = np.fmax(in_tree_w, measured.peak_7s_w[minute] * (1 - _NOISE))
        return rack_w, self._with_totals(in_tree_w)

    def _with_totals(self, in_tree: F64) -> F64:
        heads = in_tree[self.site.tree.heads]
        groups = [*(heads[list(each.domains)] for each in self.site.buildings), heads]
        return np.concatenate([in_tree, [each.sum(axis=0) for each in groups]])

    def summed(self, by_rack: F64) -> F64:
        """From a row for each rack to a row for each device."""
        devices, starts = np.unique(self._device, return_index=True)
        sums = np.zeros((len(self.site.limits), by_rack.shape[1]))
        sums[devices] = np.add.reduceat(by_rack[self._rack] * self._share[:, None], starts)
        return self._with_totals(sums)


def _feeding(site: Site) -> tuple[I64, I64, F64]:
    """Each device with each rack that it feeds and its share of that rack, sorted by device."""
    routes = site.limits.routes()
    routes = routes.where(site.tree.is_rack[routes.source])
    routes = routes.where(np.argsort(routes.limit, kind="stable"))
    return routes.limit, np.searchsorted(site.tree.racks, routes.source), routes.weight(EVEN)


def _highest_under(grid_w: F64, power_w: F64, usable_w: F64) -> F64:
    over = power_w > usable_w[:, None]
    rows, first = np.arange(len(power_w)), np.maximum(over.argmax(axis=1), 1)
    below_w, above_w = power_w[rows, first - 1], power_w[rows, first]
    crossing = over.any(axis=1) & ~over[:, 0]
    share = np.divide(usable_w - below_w, above_w - below_w, np.zeros(len(rows)), where=crossing)
    cap_w = np.floor(grid_w[first - 1] + share * (grid_w[first] - grid_w[first - 1]) + 1e-9)
    return np.where(crossing, cap_w, np.where(over[:, 0], np.nan, grid_w[-1]))
