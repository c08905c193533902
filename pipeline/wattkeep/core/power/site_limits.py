"""Dimmer for the site and its buildings, which no single domain can see."""

from dataclasses import replace

import numpy as np

from wattkeep.core.power.dimmer import Dimmer
from wattkeep.core.power.dimmer_reporter import DimmerReporter
from wattkeep.core.power.domain_reports import DomainReports
from wattkeep.core.power.guards.measured_fallback import MeasuredFallback
from wattkeep.core.power.levels import SlotState
from wattkeep.core.power.orders import Orders
from wattkeep.core.power.outlook import DeviceState
from wattkeep.core.power.records.totals import Totals
from wattkeep.core.power.slots import Slots, find_claims
from wattkeep.model.arrays import F32, I64
from wattkeep.model.messages.commands import NO_LIMIT_W
from wattkeep.model.messages.conditions import Condition
from wattkeep.model.messages.reports import Cause, Demand
from wattkeep.model.messages.results import Curtailment, DimmerEpisode, JobDevices
from wattkeep.model.state import Processor, stored
from wattkeep.model.topology.site import Site
from wattkeep.schema.settings import Settings


class SiteLimits(Processor, tag="site_limits"):
    _dimmer: Dimmer = stored("dimmer")
    _fallback: MeasuredFallback = stored("measured_fallback")
    _findings: DimmerReporter = stored("reporter")

    def __init__(self, site: Site, settings: Settings, totals: Totals, orders: Orders) -> None:
        self._trigger = settings.dimmer.trigger_share
        self._noise = settings.sensors.meter_accuracy / 2
        self._totals = totals
        self._limited = bool(np.isfinite(totals.limit_w).any())
        hard = np.zeros(len(totals.groups), np.bool_)
        self._dimmer = Dimmer(hard, site.domains, site.platforms.platforms, settings.dimmer)
        self._findings = DimmerReporter(totals.groups, self._dimmer, settings)
        self._fallback = MeasuredFallback(site.domains, len(hard), settings.dimmer)
        self._has_fallback = self._limited and site.fallback_share is not None
        self.fallback_shares: F32 | float = 1.0
        """For each job, the share of its highest limit that these bear with no controller."""
        self._placed: Slots | None = None
        self.orders = orders
        self.limit_w = totals.limit_w
        """For each group, with a curtailment's line where that is lower."""
        self.demands: list[Demand] = []
        self.conditions: list[Condition] = []

    def step(
        self, tick: int, board: DomainReports, slots: SlotState, ceiling_w: I64, sheddable_w: float
    ) -> list[DimmerEpisode | JobDevices | Curtailment]:
        """Lowers `ceiling_w` in place where these devices need that."""
        dimmer, totals = self._dimmer, self._totals
        if not (self._limited or dimmer.engaged.any()) and self.orders.idle:
            self.limit_w, self.demands, self.conditions = totals.limit_w, [], []
            return []
        if board.slots is not self._placed:
            group, slot = np.nonzero(totals.members[:, board.slots.location])
            dimmer.set_placement(find_claims(board.slots, slot, group, np.ones(len(slot))))
            self._placed = board.slots

        if (size := board.slots.size) is not None:
            slots = replace(slots, draw_w=slots.draw_w / size)
        bound_w = (totals.members * board.bound_w).sum(axis=1)
        job, gpus = board.slots.job, board.slots.weight
        floor_w = np.minimum(board.slots.min_cap_w[job], slots.draw_w)
        highest_w = np.nan_to_num(dimmer.run_w[job], posinf=0)
        lowest_w = bound_w[0] - (gpus * (slots.draw_w - floor_w)).sum()
        full_w = bound_w[0] + (gpus * np.maximum(highest_w - slots.draw_w, 0)).sum()
        line_w = self.orders.step(tick, bound_w[0], full_w)
        self.limit_w, steered_w = totals.limit_w.copy(), totals.limit_w.copy()
        self.limit_w[0] = min(line_w, totals.limit_w[0])
        # A curtailment needs no safety margin as a breaker does. Its trigger lies under the ordered
        # power by half a meter's accuracy, since noise would otherwise cross that power.
        steered_w[0] = min(line_w * (1 - self._noise) / self._trigger, totals.limit_w[0])

        unsure = np.zeros(len(board.bound_w))
        unsure[[*board.silent, *(r.domain for r in board.heard if r.coverage < 1)]] = 1
        covered_s = np.full(len(bound_w), float(bool(board.heard)))
        lowered, blind = steered_w < totals.limit_w, totals.members @ unsure > 0
        devices = DeviceState(bound_w, covered_s, steered_w, blind, strict=lowered)
        dimmer.step(tick, devices, slots)
        if self._has_fallback:
            self._fallback.step(tick, dimmer.claims, slots, dimmer.alignment, totals.limit_w)
            self.fallback_shares = self._fallback.job_shares(dimmer.claims)
        episodes = self._findings.step(tick, devices, slots, lowered, Cause.CURTAILMENT)
        np.minimum(
            ceiling_w, np.minimum(dimmer.ceiling_w, NO_LIMIT_W).astype(np.int64), out=ceiling_w
        )
        if self.orders.frozen:
            ceiling_w.fill(0)
        self.demands = [demand for _, demand in self._findings.demands]
        self.conditions = [condition for _, condition in self._findings.conditions]
        self.conditions += self.orders.conditions(lowest_w, sheddable_w)
        return [*episodes, *self.orders.results]

    def holding(self, share: float) -> list[int]:
        """The groups that hold a job at work under this share of its limit."""
        if not self.demands:
            return []
        return [*self._dimmer.holding(share * np.minimum(self._dimmer.run_w, NO_LIMIT_W)).tolist()]

    @property
    def is_settled(self) -> bool:
        return self.orders.idle and self._findings.is_settled

    @property
    def is_idle(self) -> bool:
        return self._dimmer.is_idle(self._totals.limit_w)

    def repeat_until(self, stop: int) -> None:
        self._dimmer.repeat_until(stop)

    def finish(self) -> list[DimmerEpisode]:
        return self._findings.finish()
