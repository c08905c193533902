"""Ramp control and the smoother, around the arbiter's decision.

In a conflict the order is protection, curtailment, ramps, smoothing. So ramps only hold raises
back, and a floor is never above its cap.
"""

from collections.abc import Sequence

import numpy as np

from wattkeep.core.grid.limits import SwingReading
from wattkeep.core.grid.ramps import Ramps
from wattkeep.core.grid.smoother import JobState, Smoother
from wattkeep.core.power.arbiter import Arbiter
from wattkeep.core.power.domain_reports import DomainReports
from wattkeep.core.power.slots import NO_SLOTS, Slots
from wattkeep.model.arrays import F64, I32, I64, U8
from wattkeep.model.messages.commands import NO_LIMIT_W, Staging
from wattkeep.model.messages.conditions import Condition
from wattkeep.model.messages.frames import Message, Throttle
from wattkeep.model.state import Processor, stored
from wattkeep.model.topology.site import Site
from wattkeep.schema.grid_profile import GridProfile
from wattkeep.schema.settings import Settings


class GridControl(Processor, tag="grid_control"):
    _ramps: Ramps = stored("ramps")
    _smoother: Smoother = stored("smoother")
    _slots: Slots = stored("slots")
    _all_known: bool = stored("all_known")

    def __init__(
        self, site: Site, settings: Settings, profile: GridProfile, arbiter: Arbiter
    ) -> None:
        self._profile = profile
        self._arbiter = arbiter
        self._staged = settings.grid.stage_ramps and site.platform is not None
        self._fills = settings.smoother.enabled
        self._ramps = Ramps(profile, settings.grid.aim, site.gpus)
        self._smoother = Smoother(settings.smoother, settings.grid.aim)
        self._smoother.set_placement(0, NO_SLOTS)
        self._slots = NO_SLOTS
        self._all_known = False
        self._swing_limit_w = np.inf
        self._before_w = arbiter.cap_w
        self._highest_w = site.platform.max_cap if site.platform else 0.0
        self._lowest_w = site.platform.min_cap if site.platform else 0.0
        self._max_floor_w = self._highest_w * settings.smoother.max_floor * self._fills

    def before_caps(
        self, tick: int, board: DomainReports, draw_w: F64, ceiling_w: I64
    ) -> list[Message]:
        """Give new jobs a starting cap, and lower `ceiling_w` in place to what the ramp allows."""
        arbiter, slots, results = self._arbiter, board.slots, list[Message]()
        site_w = sum(report.power_w for report in board.heard)
        limits_w = (each.allowed_w(site_w) for each in self._profile.swings)
        self._swing_limit_w = min(limits_w, default=np.inf)
        if slots is not self._slots:
            results += self._smoother.set_placement(tick, slots)
            # Jobs that appear with their domain's first report were running before it.
            new = ~np.isin(slots.job_keys, self._slots.job_keys) & self._all_known
            if self._staged:
                # A job that was only renamed is already drawing, and stays where it is.
                results += arbiter.stage(tick, new, np.maximum(draw_w, self._ramps.start_cap_w))
            if self._fills:
                results += self._smoother.start(tick, new, arbiter.run_w, self._swing_limit_w)
            self._slots = slots
        self._all_known = board.all_known
        self._ramps.step(tick, slots, draw_w, site_w)
        self._before_w = arbiter.cap_w.copy()
        if self._staged:
            allowed_w = self._ramps.ceiling_w(slots, arbiter.cap_w, arbiter.run_w)
            np.minimum(ceiling_w, allowed_w, out=ceiling_w)
        return results

    def after_caps(
        self,
        tick: int,
        board: DomainReports,
        site_demands: bool,
        job_figures: tuple[F64, U8],
        swing: SwingReading | None,
        culprits: Sequence[tuple[str, float]],
    ) -> list[Message]:
        arbiter, slots = self._arbiter, board.slots
        self._ramps.spend(slots, self._before_w, arbiter.cap_w)
        if not self._fills:
            return []
        tight = [*board.silent, *(report.domain for report in board.heard if report.demands)]
        contested = slots.job_any(np.isin(slots.location, tight)) | site_demands
        draw_w, throttle = job_figures
        at_cap = (throttle & Throttle.CAP.value) > 0
        jobs = JobState(draw_w, arbiter.cap_w, arbiter.run_w, at_cap, contested)
        most_w = self._ramps.burst_w if self._profile.ramps else np.inf
        return [*self._smoother.step(tick, jobs, swing, culprits, most_w)]

    def release(self, tick: int) -> list[Message]:
        return [*self._smoother.release(tick)]

    def conditions(self, tick: int) -> list[Condition]:
        return list(self._smoother.conditions(tick))

    @property
    def floor_w(self) -> I32:
        floor_w: I32 = np.minimum(self._smoother.floor_w, self._arbiter.cap_w).astype(np.int32)
        return floor_w

    @property
    def staging(self) -> Staging:
        ramps = self._ramps
        cap_w = max(ramps.start_cap_w, self._lowest_w) if self._staged else NO_LIMIT_W
        peak_w = min(cap_w, self._highest_w)
        floor_w = self._smoother.safe_floor_w(peak_w, ramps.free_gpus, self._swing_limit_w)
        return Staging(
            start_cap_w=int(min(cap_w, NO_LIMIT_W)),
            start_floor_w=int(np.clip(floor_w, 0, self._max_floor_w)),
            stop_floor_w=int(self._max_floor_w * self._staged),
            stop_ramp_w_per_s=ramps.rate_w_per_s / ramps.busy_gpus,
        )
