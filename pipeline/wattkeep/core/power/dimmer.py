"""Dimmer: the cap that each device needs on each job under it.

It steers from what hosts applied, not from what it asked for. For one job under one device:

    demand = min(mean7(applied) + (target × limit − mean7(power)) / slope, min7(applied) + raise)

Both means are brought to the same seconds, so a cut that is still on its way changes neither the
sum nor the demand. `slope` is an upper bound, so a step falls short of the
target and never past it. With several jobs, the watts are shared out in merit order.

Around that law:

- A device starts cutting when its mean passes the trigger, or one reading the fast trigger.
  Cutting or not, it keeps jobs that are capped elsewhere from rising past its trigger.
- Demands stand still while the power that they lead to stays within the deadband.
- No demand rises while its device is over the trigger, or any reading behind it is missing.
- A line, or a reserve for the loss of a feed, is a device like any other here.
- A device whose breaker is hot cuts from any reading over its limit, and lets no demand rise.
- A rack's limit is its PSUs', which holds at every instant, so racks cut from measured draw.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from wattkeep.core.power.lags.alignment import Alignment
from wattkeep.core.power.levels import Levels, LevelWindow, SlotState
from wattkeep.core.power.merit import MeritOrder
from wattkeep.core.power.sensing.window import Window
from wattkeep.core.power.slots import NO_CLAIMS, Claims, carry
from wattkeep.model.arrays import F64, I64, Bools
from wattkeep.model.state import Processor, stored
from wattkeep.model.topology.hardware import Platform
from wattkeep.schema.settings.power import DimmerSettings

_EDGE = 0.1
"""How far inside the deadband a small correction aims, as a share of the band's width."""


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


class Dimmer(Processor, tag="dimmer"):
    """Call `step` once a tick, then read its decision from `demand_w` and `ceiling_w`.

    A claim is one job under one device. A demand is the GPU cap that a device needs on a claim.
    """

    _power: Window = stored("power")
    _levels: LevelWindow = stored("levels")
    alignment: Alignment = stored("alignment")
    _calm_s: I64 = stored("calm_s")
    claims: Claims = stored("claims")
    mean_w: F64 = stored("mean_w")
    engaged: Bools = stored("engaged")
    stepped: Bools = stored("stepped")
    """The device's latest cut was a fast one."""
    exhausted: Bools = stored("exhausted")
    """Every job is at its floor, and the device is still over its trigger."""
    demand_w: F64 = stored("demand_w")
    """The cap that each claim's device needs on its job; infinite if it needs none."""

    def __init__(
        self, hard: Bools, locations: int, platforms: Sequence[Platform], settings: DimmerSettings
    ) -> None:
        """`hard` marks the devices whose limit holds at every instant."""
        devices = len(hard)
        self._settings = settings
        self._hard = hard
        self._slope = np.where(hard, 1.0, settings.slope)
        self._fast_trigger = np.where(hard, 1.0, settings.fast_trigger)
        self._power = Window(devices)
        self._levels = LevelWindow()
        self.alignment = Alignment(np.flatnonzero(~hard), locations)
        self._calm_s = np.zeros(devices, np.int64)
        self.merit = MeritOrder(platforms, settings)
        self.claims = NO_CLAIMS
        self.mean_w = np.full(devices, np.nan)
        self.reading_w = np.zeros(devices)
        """The last reading, with what a late meter has still to show."""
        self.engaged = np.zeros(devices, np.bool_)
        self.stepped = np.zeros(devices, np.bool_)
        self.exhausted = np.zeros(devices, np.bool_)
        self.moved: list[int] = []
        """The devices whose demands changed."""
        self.demand_w = np.zeros(0)
        self.ceiling_w = np.zeros(0)
        """For each job, how high its cap may rise."""

    def _after_restore(self) -> None:
        # An older snapshot has claims, and no lags.
        self.alignment.limits.set_placement(self.claims.slots)
        if not self._settings.enabled:
            self.engaged.fill(False)
            self.demand_w.fill(np.inf)

    def set_placement(self, claims: Claims) -> None:
        """Follow a change of placement, or of the way that loads split between feeds."""
        slots = claims.slots
        self.demand_w = carry(self.demand_w, self.claims.keys, claims.keys, np.inf)
        self.claims = claims
        self._levels.set_placement(slots)
        self.alignment.limits.set_placement(slots)
        self.merit.set_placement(slots)
        self.run_w = np.minimum(slots.max_cap_w, self._settings.gpu_limit_w or np.inf)
        """For each job, its cap when nothing is wrong."""
        self.ceiling_w = self.run_w
        known = np.isfinite(slots.max_cap_w)
        self._uncapped_w = np.where(known, np.floor(self.run_w), 0)[slots.job]
        step_w = np.where(known, slots.max_cap_w, 0) * self._settings.max_raise
        self._one_raise_w = self._sum(claims, step_w[claims.job])

    def lowest_demands(self) -> F64:
        """The lowest cap that any device demands of each job; infinite if none does."""
        lowest_w = np.full(len(self.run_w), np.inf)
        np.minimum.at(lowest_w, self.claims.job, self.demand_w)
        return lowest_w

    @property
    def is_settled(self) -> bool:
        """No device is counting the calm seconds before a raise, and no lag is at work."""
        calm_s = self._calm_s[self.engaged]
        counting = (calm_s > 0) & (calm_s < self._settings.release_s)
        return self.alignment.is_settled and not counting.any()

    def is_idle(self, limit_w: F64) -> bool:
        """No device is cutting, or would begin to while its power stays under the trigger."""
        under = self._power.highest_w <= self._settings.trigger * limit_w
        return self._power.is_even and bool((under > self.engaged).all())

    def repeat_until(self, stop: int) -> None:
        """Let ticks pass that are like the last, and in which it would decide nothing."""
        self._power.repeat_until(stop)

    def step(self, tick: int, devices: DeviceState, slots: SlotState) -> None:
        slots = self.alignment.in_force(tick, slots, self._levels.peak_draw_w)
        self._levels.push(tick, slots)
        self.mean_w = self._power.push(tick, devices.bound_w, devices.covered_s)
        heard = devices.covered_s > 0
        devices = self._up_to_date(tick, devices, slots, heard & ~devices.blind)
        self.ceiling_w, self.moved = self.run_w, []
        if not self._settings.enabled:
            return
        trigger_w = self._settings.trigger * devices.limit_w
        fast_share = np.where(devices.hot, 1, self._fast_trigger)
        fast = heard & (devices.bound_w >= fast_share * devices.limit_w)
        starting = heard & (fast | (self._worse_mean_w > trigger_w)) & ~self.engaged
        self.engaged |= starting
        capped = (slots.applied_w > 0) & (slots.applied_w < self._uncapped_w)
        if not (self.engaged.any() or capped.any()):
            return

        levels = self._levels.levels()
        blind_jobs = self.claims.slots.job_any(slots.blind)
        next_w = self._next_level(levels, blind_jobs)
        self.ceiling_w = np.where(levels.reported, next_w, self.run_w)
        # Only devices that are cutting, or that one raise could take past the trigger, need work.
        near = heard & (self.engaged | (self._worse_mean_w + self._one_raise_w > trigger_w))
        if near.any():
            rows, claims = self.claims.under(near)
            outlook = self._outlook(claims, self.demand_w[rows], levels, next_w, devices, fast)
            held = (devices.blind | devices.hot)[claims.device] | blind_jobs[claims.job]
            self._steer(rows, claims, outlook, devices, starting, held)
            rising_w = np.where(outlook.pressing, next_w[claims.job], outlook.free_w)
            self._guard_raises(
                claims, outlook, np.minimum(rising_w, self.demand_w[rows]), devices.limit_w
            )

    def _up_to_date(
        self, tick: int, devices: DeviceState, slots: SlotState, read: Bools
    ) -> DeviceState:
        """Add what late meters have still to show. That sizes a cut, and never excuses one."""
        self.reading_w = devices.bound_w
        self._present_mean_w = self._worse_mean_w = self.mean_w
        figures = devices.bound_w, devices.limit_w, read, self.engaged
        if (unshown_w := self.alignment.unshown_w(tick, self.claims, slots, *figures)) is None:
            return devices
        self.reading_w = devices.bound_w + unshown_w[0]
        self._present_mean_w = self.mean_w + unshown_w[1]
        self._worse_mean_w = np.maximum(self.mean_w, self._present_mean_w)
        return replace(devices, bound_w=self.reading_w)

    def _next_level(self, levels: Levels, blind_jobs: Bools) -> F64:
        """The highest cap that each job may reach in one raise. A job with no readings stays."""
        highest_w = self.claims.slots.max_cap_w
        scale_w = np.where(np.isfinite(highest_w), highest_w, levels.settled_w)
        step_w = np.where(blind_jobs, 0, self._settings.max_raise * scale_w)
        return np.minimum(self.run_w, levels.settled_w + step_w)

    def _sum(self, claims: Claims, per_gpu_w: F64) -> F64:
        """What a change in every claim's cap does to each device, at most."""
        return self._slope * np.bincount(claims.device, claims.gpus * per_gpu_w, len(self._slope))

    def _outlook(
        self,
        claims: Claims,
        demand_w: F64,
        levels: Levels,
        next_w: F64,
        devices: DeviceState,
        fast: Bools,
    ) -> "_Outlook":
        """Predict each device's power if it dropped its own demands."""
        hard = self._hard[claims.device]
        # A rack's limit holds at every instant, so it works from measured draw and not from caps.
        level_w = np.where(hard, claims.mean(levels.mean_draw_w), claims.mean(levels.mean_w))
        peak_w = np.where(hard, claims.mean(levels.peak_draw_w), claims.mean(levels.peak_w))
        # A job presses on its cap if the cap binds, or if it may bind and we cannot tell.
        ours, binding = np.isfinite(demand_w), levels.binding[claims.job]
        pressing = binding | (ours & (hard | ~levels.reported[claims.job]))
        # No room is set aside for a job that another device holds down, or that no cap holds back.
        capped_w = np.where(
            ours, next_w[claims.job], np.minimum(levels.settled_w, self.run_w)[claims.job]
        )
        free_w = np.where(pressing, capped_w, np.where(fast[claims.device], peak_w, level_w))
        # Move the 7 s mean by each job's change. Past the fast trigger, also move the latest
        # reading, and take the worse of the two.
        by_mean_w = self._present_mean_w + self._sum(claims, free_w - level_w)
        by_reading_w = devices.bound_w + self._sum(claims, free_w - peak_w)
        power_w = np.where(fast, np.maximum(by_reading_w, by_mean_w), by_mean_w)
        return _Outlook(pressing, level_w, free_w, power_w, fast)

    def _guard_raises(
        self, claims: Claims, outlook: "_Outlook", rising_w: F64, limit_w: F64
    ) -> None:
        """Share out what room is left, in merit order, among the caps that may rise."""
        line_w = (
            np.where(self.engaged, self._settings.target_share, self._settings.trigger) * limit_w
        )
        need_w = outlook.power_w + self._sum(claims, rising_w - outlook.free_w) - line_w
        if (need_w[claims.device] > 0).any():
            cut_w = self.merit.cut(claims, rising_w, need_w / self._slope)
            np.minimum.at(self.ceiling_w, claims.job[cut_w > 0], (rising_w - cut_w)[cut_w > 0])

    def _aim(self, load: F64, starting: Bools) -> F64:
        """The share of its limit that each device steers to.

        That is the target, unless the load is only just outside the deadband. Noise is then the
        likely cause, so it aims just inside the nearer edge.
        """
        settings = self._settings
        margin = _EDGE * settings.deadband
        inside = np.clip(load, settings.low_share + margin, settings.trigger - margin)
        slight = (np.abs(load - inside) < 3 * margin) & ~starting
        return np.where(slight, inside, settings.target_share)

    def _steer(
        self,
        rows: I64,
        claims: Claims,
        outlook: "_Outlook",
        devices: DeviceState,
        starting: Bools,
        held: Bools,
    ) -> None:
        """Update the demands at `rows`. Those marked `held` may fall but not rise."""
        settings, device, limit_w = self._settings, claims.device, devices.limit_w
        steering = self.engaged & (devices.covered_s > 0)
        old_w, free_w = self.demand_w[rows], outlook.free_w
        # The power that each device will settle at under its present demands.
        expected_w = outlook.power_w - self._sum(claims, free_w - np.minimum(old_w, free_w))
        over = self._worse_mean_w > settings.trigger * limit_w
        cutting = steering & (starting | (expected_w > settings.trigger * limit_w))
        # Raise only after `release_s` seconds in a row under the deadband.
        low_w = settings.low_share * limit_w
        calm = (expected_w < low_w) & ~over & ~starting
        self._calm_s = np.where(steering, (self._calm_s + 1) * calm, self._calm_s)
        raising = steering & calm & (self._calm_s >= settings.release_s)

        if (moving := cutting | raising).any():
            # Work the demands out afresh: share the watts above the aim among the jobs.
            aim = self._aim(expected_w / limit_w, starting)
            need_w = np.where(moving, outlook.power_w - aim * limit_w, 0)
            cut_w = self.merit.cut(claims, free_w, need_w / self._slope)
            floor_w = claims.slots.min_cap_w[claims.job]
            new_w = np.where(cut_w > 0, np.maximum(np.floor(free_w - cut_w), floor_w), np.inf)
            new_w = np.where(raising[device] & ~held, new_w, np.minimum(new_w, old_w))
            self.demand_w[rows] = np.where(moving[device], new_w, old_w)
            self.moved = np.unique(device[self.demand_w[rows] != old_w]).tolist()
            self.stepped = np.where(moving, outlook.fast, self.stepped)

        count = len(limit_w)
        demanding = np.bincount(device, np.isfinite(self.demand_w[rows]), count) > 0
        has_more = outlook.level_w > claims.slots.min_cap_w[claims.job] + 1
        self.exhausted = steering & over & (np.bincount(device, has_more, count) == 0)
        # A device that has been calm and demands nothing lets go.
        self.engaged &= ~(steering & ~demanding & ~over & (self._calm_s >= settings.release_s))


@dataclass(frozen=True, slots=True)
class _Outlook:
    """Where each device is heading if it demands nothing."""

    pressing: Bools
    """For each claim, whether a higher cap would draw more."""
    level_w: F64
    """For each claim, its watts per GPU now."""
    free_w: F64
    """For each claim, the watts per GPU that it would reach."""
    power_w: F64
    fast: Bools
    """The device's latest reading is over its fast trigger."""
