"""Where each device's power is heading: by its 7 s mean, and by its worst recent load."""

import math
from dataclasses import dataclass, replace

import numpy as np

from wattkeep.core.power.bands import Bands
from wattkeep.core.power.lags.meter_lag import MeterLag
from wattkeep.core.power.levels import Levels
from wattkeep.core.power.recent_load import RecentLoad, other_load_w, unshown_fall_w
from wattkeep.core.power.slots import Claims
from wattkeep.model.arrays import F64, Bools
from wattkeep.schema.settings.power import DimmerSettings

_METER_NOISE = 0.004
"""By this share of the limit, a meter's 7 s mean may pass what the replay makes of it."""


@dataclass(slots=True)
class DeviceState:
    """What is known of every device on one tick."""

    bound_w: F64
    """Power, with each missing reading counted at its worst case."""
    covered_s: F64
    """Seconds that the reading covers. Zero in a silent domain, whose demands stay as they are."""
    limit_w: F64
    blind: Bools
    hot: Bools | bool = False
    accuracy: F64 | float = math.nan
    """Of its own meter, while that is trusted."""
    strict: Bools | bool = False
    """The meter's own mean must stay under the trigger, as for a curtailment."""


@dataclass(frozen=True, slots=True)
class Outlook:
    """Where each device is heading if it demands nothing."""

    pressing: Bools
    """For each claim, whether a higher cap would draw more."""
    level_w: F64
    """For each claim, its watts per GPU now."""
    capped_w: F64
    """For each claim, the cap that it would have."""
    free_w: F64
    """For each claim, the watts per GPU that it would reach."""
    reach_w: F64
    """For each claim, the most that it is known to draw under any cap."""
    power_w: F64
    fast: Bools
    """The device's latest reading is over its fast trigger."""


class Forecaster:
    def __init__(
        self, hard: Bools, recent: RecentLoad, meters: MeterLag, settings: DimmerSettings
    ) -> None:
        """`hard` marks the devices whose limit holds at every instant."""
        self._hard, self._recent, self._meters, self._settings = hard, recent, meters, settings
        self.slope = np.where(hard, 1.0, settings.slope)

    def change_w(self, claims: Claims, per_gpu_w: F64) -> F64:
        """What a change in every claim's cap does to each device, at most."""
        return self.slope * np.bincount(claims.device, claims.gpus * per_gpu_w, len(self.slope))

    def under(self, claims: Claims, outlook: Outlook, cap_w: F64) -> F64:
        """The power that each device would settle at under these caps."""
        cut_w = outlook.free_w - np.minimum(cap_w, outlook.free_w)
        return outlook.power_w - self.change_w(claims, cut_w)

    def by_mean(
        self,
        claims: Claims,
        ours: Bools,
        levels: Levels,
        capped_w: F64,
        power_w: tuple[F64, F64],
        fast: Bools,
    ) -> Outlook:
        """`ours` marks the claims with a demand. `power_w` is the 7 s mean and the last reading."""
        hard = self._hard[claims.device]
        # A rack's limit holds at every instant, so it works from measured draw and not from caps.
        level_w = np.where(hard, claims.mean(levels.mean_draw_w), claims.mean(levels.mean_w))
        peak_w = np.where(hard, claims.mean(levels.peak_draw_w), claims.mean(levels.peak_w))
        # A job presses on its cap if the cap binds, or if it may bind and we cannot tell.
        pressing = levels.binding[claims.job] | (ours & (hard | ~levels.reported[claims.job]))
        # No room is set aside for a job that no cap holds back.
        free_w = np.where(pressing, capped_w, np.where(fast[claims.device], peak_w, level_w))
        # Move the 7 s mean by each job's change. Past the fast trigger, also move the latest
        # reading, and take the worse of the two.
        by_mean_w = power_w[0] + self.change_w(claims, free_w - level_w)
        by_reading_w = power_w[1] + self.change_w(claims, free_w - peak_w)
        worse_w = np.where(fast, np.maximum(by_reading_w, by_mean_w), by_mean_w)
        reach_w = np.full(len(free_w), np.inf)
        return Outlook(pressing, level_w, capped_w, free_w, reach_w, worse_w, fast)

    def with_worst_load(
        self,
        claims: Claims,
        demand_w: F64,
        levels: Levels,
        now: Outlook,
        bands: Bands,
        limit_w: F64,
    ) -> Outlook:
        """Where the recent load can be replayed, the outlook is the worse of that and the mean."""
        replayed = bands.replayed & (np.bincount(claims.device, None, len(now.fast)) > 0)
        if not replayed.any():
            return now
        is_replayed = replayed[claims.device]
        # A job that has pressed on its cap may again, but is not known to want over one raise more.
        draw_w, held_at_w = self._recent.peaks_w()[:, claims.job]
        pressing = now.pressing | (is_replayed & (held_at_w > 0))
        step_w = self._settings.max_raise * claims.slots.max_cap_w[claims.job]
        reach_w = np.maximum(draw_w, np.where(held_at_w > 0, held_at_w + step_w, 0))
        reach_w = np.where(is_replayed & ~now.pressing, np.maximum(reach_w, now.free_w), np.inf)
        free_w = np.where(is_replayed, np.minimum(now.capped_w, reach_w), now.free_w)
        cap_w = np.minimum(demand_w, free_w)

        rows, under = claims.under(replayed)
        meters, at = self._meters, np.flatnonzero(replayed)
        past_w, limit_w = meters.in_order(np.searchsorted(meters.watched, at)), limit_w[at]
        figures = cap_w[rows], levels.mean_draw_w, bands.by_second
        gpus_w, slope = self._recent.worst_w(under, *figures)[at], self._settings.slope
        worst_w = slope * gpus_w + other_load_w(past_w, slope, gpus_w, limit_w)
        allowed_w = _METER_NOISE * limit_w + unshown_fall_w(past_w) * ~now.fast[at]
        by_mean_w = self.under(claims, now, cap_w)[at] - allowed_w
        power_w = now.power_w.copy()
        power_w[at] = np.maximum(worst_w, by_mean_w) + self.change_w(claims, free_w - cap_w)[at]
        return replace(now, pressing=pressing, free_w=free_w, reach_w=reach_w, power_w=power_w)
