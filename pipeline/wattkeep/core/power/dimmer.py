"""Dimmer: the cap that each device needs on each job under it.

It steers from what hosts applied, not from what it asked for. For one job under one device:

    demand = min(mean7(applied) + (target × limit − mean7(power)) / slope, min7(applied) + raise)

Both means are brought to the same seconds, so a cut that is still on its way changes neither the
sum nor the demand. `slope` is an upper bound, so a step falls short of the
target and never past it. With several jobs, the watts are shared out in merit order.

Around that law:

- A device starts cutting when its mean passes the trigger, or one reading the fast trigger.
  Cutting or not, it keeps jobs that are capped elsewhere from rising past its trigger.
- Where hosts and a prompt meter both report, demands must also fit the worst recent load. That
  figure has little noise, so it is held close to the trigger, and the mean is allowed its noise.
- Demands stand still while the power that they lead to stays within the deadband.
- No demand rises while its device is over the trigger, or any reading behind it is missing.
- A line, or a reserve for the loss of a feed, is a device like any other here.
- A device whose breaker is hot cuts from any reading over its limit, and lets no demand rise.
- A rack's limit is its PSUs', which holds at every instant, so racks cut from measured draw.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from wattkeep.core.power.bands import find_bands
from wattkeep.core.power.guards.hunting import Hunting
from wattkeep.core.power.lags.alignment import Alignment
from wattkeep.core.power.levels import Levels, LevelWindow, SlotState
from wattkeep.core.power.outlook import DeviceState, Forecaster, Outlook
from wattkeep.core.power.raises import Raises
from wattkeep.core.power.recent_load import RecentLoad
from wattkeep.core.power.sensing.window import WINDOW_S, Window
from wattkeep.core.power.sharing.joint import cut_together
from wattkeep.core.power.sharing.merit import MeritOrder
from wattkeep.core.power.slots import NO_CLAIMS, Claims, carry
from wattkeep.model.arrays import F64, I64, Bools
from wattkeep.model.messages.reports import BUDGET_EVERY_S
from wattkeep.model.state import Processor, stored
from wattkeep.model.topology.hardware import Platform
from wattkeep.schema.settings.power import DimmerSettings

_AT_WORK_SHARE = 0.9
_WANTING_SHARE = 0.95
"""Others are not cut for a job that is near its limit, but draws under this share of it."""


@dataclass(frozen=True, slots=True)
class Budget:
    """The devices that are near their trigger with jobs capped, and how their watts are spent."""

    claims: Claims
    level_w: F64
    """For each claim, the watts per GPU that its device counts on."""
    wanting: Bools
    """For each claim, whether it would draw more and may rise."""
    spare_w: F64
    """For each device, in watts of caps. Zero within its deadband."""


class Dimmer(Processor, tag="dimmer"):
    """Call `step` once a tick, then read its decision from `demand_w` and `ceiling_w`.

    A claim is one job under one device. A demand is the GPU cap that a device needs on a claim.
    """

    _power: Window = stored("power")
    _levels: LevelWindow = stored("levels")
    alignment: Alignment = stored("alignment")
    recent: RecentLoad = stored("recent_load")
    hunting: Hunting = stored("hunting")
    _raises: Raises = stored("raises")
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
        self._fast_trigger = np.where(hard, 1.0, settings.fast_trigger)
        self._power = Window(devices)
        self._levels = LevelWindow()
        self.alignment = Alignment(np.flatnonzero(~hard), locations)
        self.recent, self.hunting = RecentLoad(settings.memory_s), Hunting(devices)
        self.bands = find_bands(settings, np.zeros(devices, np.bool_), np.full(devices, np.nan))
        self.budget: Budget | None = None
        self._is_replaying = False
        self._calm_s = np.zeros(devices, np.int64)
        self.merit = MeritOrder(platforms, settings)
        self._raises = Raises(self.merit)
        self._forecaster = Forecaster(hard, self.recent, self.alignment.meters, settings)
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
        self.recent.set_placement(self.claims.slots)
        self._raises.set_placement(self.claims.slots)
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
        self.recent.set_placement(slots)
        self.merit.set_placement(slots)
        self._raises.set_placement(slots)
        self.run_w = np.minimum(slots.max_cap_w, self._settings.gpu_limit_w or np.inf)
        """For each job, its cap when nothing is wrong."""
        self.ceiling_w = self.run_w
        known = np.isfinite(slots.max_cap_w)
        self._uncapped_w = np.where(known, np.floor(self.run_w), 0)[slots.job]
        step_w = np.where(known, slots.max_cap_w, 0) * self._settings.max_raise
        self._one_raise_w = self._forecaster.change_w(claims, step_w[claims.job])

    def lowest_demands(self) -> F64:
        """The lowest cap that any device demands of each job; infinite if none does."""
        lowest_w = np.full(len(self.run_w), np.inf)
        np.minimum.at(lowest_w, self.claims.job, self.demand_w)
        return lowest_w

    def holding(self, kept_w: F64) -> I64:
        """The devices that hold a job at work under this cap. A cap on idle GPUs holds nothing."""
        job, demand_w = self.claims.job, self.demand_w
        is_at_work = self.recent.peaks_w(WINDOW_S)[0, job] >= _AT_WORK_SHARE * demand_w
        return np.asarray(self.claims.device[is_at_work & (demand_w < kept_w[job])])

    @property
    def is_settled(self) -> bool:
        """No device is counting the calm seconds before a raise, and no lag is at work."""
        calm_s = self._calm_s[self.engaged]
        counting = (calm_s > 0) & (calm_s < self._settings.release_s)
        if self._is_replaying and not (self.recent.is_even and self.alignment.meters.is_even):
            return False
        parts = self.alignment, self.hunting, self._raises
        return all(each.is_settled for each in parts) and not counting.any()

    def is_idle(self, limit_w: F64) -> bool:
        """No device is cutting, or would begin to while its power stays under the trigger."""
        trigger = np.minimum(self.bands.trigger, self._settings.trigger_share)
        under = self._power.highest_w <= trigger * limit_w
        return self._power.is_even and bool((under > self.engaged).all())

    def repeat_until(self, stop: int) -> None:
        """Let ticks pass that are like the last, and in which it would decide nothing."""
        self._power.repeat_until(stop)

    def step(self, tick: int, devices: DeviceState, slots: SlotState) -> None:
        slots = self.alignment.in_force(tick, slots, self._levels.peak_draw_w)
        self.in_force_w = slots.applied_w
        self._levels.push(tick, slots)
        self.recent.push(tick, slots)
        self.mean_w = self._power.push(tick, devices.bound_w, devices.covered_s)
        heard = devices.covered_s > 0
        devices = self._up_to_date(tick, devices, slots, heard & ~devices.blind)
        self.ceiling_w, self.moved, self.budget, self._is_replaying = self.run_w, [], None, False
        if not self._settings.enabled:
            return
        self.hunting.step(tick, self.claims, slots, devices.limit_w, self.engaged)
        capped = (slots.applied_w > 0) & (slots.applied_w < self._uncapped_w)
        is_active = self.engaged.any() or capped.any()
        if is_active or self._settings.trigger == "auto":
            self._find_bands(devices, slots)
        fast, starting = self._triggers(devices, heard)
        if not (is_active or starting.any()):
            self._raises.forget()
            return
        if not is_active:
            self._find_bands(devices, slots)
        self.engaged |= starting

        levels = self._levels.levels()
        blind_jobs = self.claims.slots.job_any(slots.blind)
        next_w = self._next_level(levels, blind_jobs)
        self.ceiling_w = np.where(levels.reported, next_w, self.run_w)
        has_caps = self.claims.by_device(capped.astype(np.float64), len(heard)) > 0
        if not (near := heard & self._near(devices.limit_w, has_caps)).any():
            self._raises.forget()
            return
        rows, claims = self.claims.under(near)
        outlook = self._outlook(claims, self.demand_w[rows], levels, next_w, devices, fast)
        held = (devices.blind | devices.hot)[claims.device] | blind_jobs[claims.job]
        self._steer(rows, claims, outlook, devices, starting, held)
        level_w = np.minimum(self.demand_w[rows], outlook.free_w)
        expected_w = self._forecaster.under(claims, outlook, level_w)
        line_w = np.where(self.engaged, self.bands.target, self.bands.trigger) * devices.limit_w
        room_w = (line_w - expected_w) / self._forecaster.slope

        # No cap rises past what another device of this domain demands.
        most_w = np.maximum(np.minimum(next_w, self.lowest_demands())[claims.job], level_w)
        rising_w = np.where(outlook.pressing, np.minimum(most_w, outlook.reach_w), level_w)
        ceiling_w = self._raises.ceiling_w(claims, level_w, rising_w, room_w, levels.settled_w)
        self.ceiling_w = np.minimum(self.ceiling_w, ceiling_w)
        if tick % BUDGET_EVERY_S == 0:
            draw_w, held_at_w = self.recent.peaks_w(WINDOW_S)[:, claims.job]
            wanting = outlook.pressing & ~held & (outlook.reach_w > level_w)
            wanting &= draw_w >= _WANTING_SHARE * held_at_w
            spare_w = np.where(expected_w < self.bands.low * devices.limit_w, room_w, 0)
            rows, claims = claims.under(near & (self.engaged | has_caps))
            self.budget = (
                Budget(claims, level_w[rows], wanting[rows], spare_w) if len(rows) else None
            )

    def _outlook(
        self,
        claims: Claims,
        demand_w: F64,
        levels: Levels,
        next_w: F64,
        devices: DeviceState,
        fast: Bools,
    ) -> Outlook:
        """Predict each device's power if it dropped its own demands."""
        forecaster, ours = self._forecaster, np.isfinite(demand_w)
        # No room is set aside for a job that another device holds down.
        settled_w = np.minimum(levels.settled_w, self.run_w)
        capped_w = np.where(ours, next_w[claims.job], settled_w[claims.job])
        power_w = self._present_mean_w, devices.bound_w
        now = forecaster.by_mean(claims, ours, levels, capped_w, power_w, fast)
        self._is_replaying = bool(self.bands.replayed[claims.device].any())
        return forecaster.with_worst_load(
            claims, demand_w, levels, now, self.bands, devices.limit_w
        )

    def _find_bands(self, devices: DeviceState, slots: SlotState) -> None:
        meters, count = self.alignment.meters, len(self.engaged)
        replayed = np.zeros(count, np.bool_)
        if self._settings.memory_s:
            replayed[meters.watched] = meters.is_comparable
            if (unreported := slots.applied_w == 0).any():
                replayed &= self.claims.by_device(unreported.astype(np.float64), count) == 0
        accuracy = np.broadcast_to(devices.accuracy, count)
        self.bands = find_bands(self._settings, replayed > devices.strict, accuracy)

    def _triggers(self, devices: DeviceState, heard: Bools) -> tuple[Bools, Bools]:
        """The devices past their fast trigger, and those that start cutting."""
        by_second = self.bands.by_second
        fast_share = np.where(devices.hot | by_second, 1, self._fast_trigger)
        fast = heard & (devices.bound_w >= fast_share * devices.limit_w)
        power_w = np.where(by_second, devices.bound_w, self._worse_mean_w)
        over = power_w > self.bands.trigger * devices.limit_w
        return fast, heard & (fast | over) & ~self.engaged

    def _near(self, limit_w: F64, has_caps: Bools) -> Bools:
        """The devices that are cutting, or that one raise could take past the trigger."""
        power_w, meters = self._worse_mean_w.copy(), self.alignment.meters
        if self.bands.replayed.any():
            highest_w = np.fmax(power_w[meters.watched], meters.highest_w())
            is_replayed = (self.bands.replayed & has_caps)[meters.watched]
            power_w[meters.watched[is_replayed]] = highest_w[is_replayed]
        return self.engaged | (power_w + self._one_raise_w > self.bands.trigger * limit_w)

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
        if self.hunting.is_hunting.any():
            slowed = np.ones(len(step_w))
            np.maximum.at(slowed, self.claims.job, self.hunting.slowed[self.claims.device])
            step_w /= slowed
        return np.minimum(self.run_w, levels.settled_w + step_w)

    def _steer(
        self,
        rows: I64,
        claims: Claims,
        outlook: Outlook,
        devices: DeviceState,
        starting: Bools,
        held: Bools,
    ) -> None:
        """Update the demands at `rows`. Those marked `held` may fall but not rise."""
        bands, device, limit_w = self.bands, claims.device, devices.limit_w
        release_s = self._settings.release_s * self.hunting.slowed
        steering = self.engaged & (devices.covered_s > 0)
        old_w, free_w = self.demand_w[rows], outlook.free_w
        expected_w = self._forecaster.under(claims, outlook, old_w)
        over = self._worse_mean_w > bands.trigger * limit_w
        cutting = steering & (starting | (expected_w > bands.trigger * limit_w))
        # Raise only after `release_s` seconds in a row under the deadband.
        calm = (expected_w < bands.low * limit_w) & ~over & ~starting
        self._calm_s = np.where(steering, (self._calm_s + 1) * calm, self._calm_s)
        raising = steering & calm & (self._calm_s >= release_s)

        if (moving := cutting | raising).any():
            # Work the demands out afresh: share the watts above the aim among the jobs.
            aim = bands.aim(expected_w / limit_w, starting)
            need_w = np.where(steering, outlook.power_w - aim * limit_w, 0)
            cut_w = cut_together(self.merit, claims, free_w, need_w / self._forecaster.slope)
            floor_w = claims.slots.min_cap_w[claims.job]
            # Cuts come in whole milliwatts, and one of them is not worth a watt.
            new_w = np.where(
                cut_w > 0, np.maximum(np.floor(free_w - cut_w + 1e-3), floor_w), np.inf
            )
            new_w = np.where(raising[device] & ~held, new_w, np.minimum(new_w, old_w))
            self.demand_w[rows] = np.where(moving[device], new_w, old_w)
            self.moved = np.unique(device[self.demand_w[rows] != old_w]).tolist()
            self.stepped = np.where(moving, outlook.fast, self.stepped)

        count = len(limit_w)
        demanding = np.bincount(device, np.isfinite(self.demand_w[rows]), count) > 0
        has_more = outlook.level_w > claims.slots.min_cap_w[claims.job] + 1
        self.exhausted = steering & over & (np.bincount(device, has_more, count) == 0)
        # A device that has been calm and demands nothing lets go.
        self.engaged &= ~(steering & ~demanding & ~over & (self._calm_s >= release_s))
        # So does one whose replay shows that only its meter's noise passed the trigger.
        fits = bands.replayed & (expected_w <= bands.trigger * limit_w)
        self.engaged &= ~(starting & fits & ~demanding)
