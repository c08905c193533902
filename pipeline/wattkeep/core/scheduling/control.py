"""Admission and shedding as one leased command, which also carries the room for placement."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from wattkeep.core.power.domain_reports import DomainReports
from wattkeep.core.power.orders import LEAD_S
from wattkeep.core.power.records.totals import Totals
from wattkeep.core.power.site_limits import SiteLimits
from wattkeep.core.scheduling.admission import Admission
from wattkeep.core.scheduling.shedding import Forecast, Shedding
from wattkeep.core.scheduling.site_room import Need, SiteRoom
from wattkeep.model.messages.commands import OPEN, Curtail, JobCommand
from wattkeep.model.messages.conditions import Condition
from wattkeep.model.messages.frames import Message, Origin
from wattkeep.model.messages.reports import DomainReport
from wattkeep.model.state import Processor, stored
from wattkeep.model.topology.room_layout import RoomLayout
from wattkeep.model.topology.site import Site
from wattkeep.schema.settings import Settings
from wattkeep.schema.site_config import SiteConfig

_EVERY_S = 5
_AHEAD_S = 2 * LEAD_S
"""The order's line is `LEAD_S` early, and a stop takes as long again to show in the mean."""
_OVERLOAD_LASTS_S = 3600
"""Nobody knows, so this is assumed when a suspension is weighed against a restart."""


class JobControl(Processor, tag="job_control"):
    _room: SiteRoom = stored("room")
    _admission: Admission = stored("admission")
    shedding: Shedding = stored("shedding")
    _next_stage: int = stored("next_stage")
    _planned_for: Curtail | None = stored("planned_for")

    def __init__(self, site: Site, settings: Settings, totals: Totals) -> None:
        self._layout, self._settings = RoomLayout(site), settings.scheduling
        self._room = SiteRoom(self._layout, totals, settings.dimmer)
        self._admission = Admission(self._layout, self._settings.stage_s)
        self.shedding = Shedding(self._layout, settings)
        self._next_stage, self._planned_for = 0, None

    def step(
        self,
        tick: int,
        origin: Origin | None,
        board: DomainReports,
        limits: SiteLimits,
    ) -> list[Message]:
        room, shedding, admission = self._room, self.shedding, self._admission
        order = self._near_order(tick, limits)
        ordered_w = order.power_w if order else limits.limit_w.item(0)
        room.step(board.heard, limits.limit_w, ordered_w, limits.holding(self._settings.lowest_cap))
        closed_by, running = admission.closed_by.copy(), {job.name: job for job in board.slots.jobs}
        if order != self._planned_for:
            self._planned_for = order
            shedding.forget_plans()

        results = [*shedding.follow(tick, running, room)]
        # A device with few jobs has little choice, and its jobs' stops count for those above it.
        for need in sorted(room.needs, key=lambda each: len(each.freed_w)):
            shedding.meet(tick, need, running, self._forecast(tick, need, order, limits))
        results += shedding.warn(tick)
        # A job comes back above its floor, which would break a curtailment for some seconds.
        is_held = order is not None
        full = room.room_w <= 0
        full[shedding.short_limits(room, is_held)] = True
        admission.close(tick, full)
        if tick >= self._next_stage and not limits.orders.frozen:
            released = [] if is_held else [*shedding.release_stage(tick, room)]
            if admission.open_stage(self._settings.stage * self._layout.site.gpus) or released:
                self._next_stage = tick + self._settings.stage_s
            results += released

        is_news = results or not np.array_equal(closed_by, admission.closed_by)
        # With no readings there is no new lease, so that what was done lapses.
        if origin and board.heard and (is_news or tick % _EVERY_S == 0):
            return [self._command(tick, origin), *results]
        return [*results]

    def sheddable_w(self, reports: Sequence[DomainReport]) -> float:
        """About what stops could still take off the site."""
        jobs = (
            pair
            for each in reports
            if each.room
            for pair in zip(each.loads.jobs, each.room.job_freed_w.tolist(), strict=True)
        )
        return self.shedding.reachable_w(jobs)

    def suits(self, setup: SiteConfig) -> bool:
        """Whether it can go on after a reload."""
        layout, own = RoomLayout(setup.site), self._layout
        is_alike = layout.digest == own.digest and np.array_equal(layout.racks, own.racks)
        return setup.settings.scheduling.enabled and is_alike

    def release(self, tick: int, origin: Origin | None) -> list[Message]:
        """Undo everything at once."""
        results = self.shedding.release_all(tick)
        self._admission.closed_by = np.full_like(self._admission.closed_by, OPEN)
        return [self._command(tick, origin), *results] if origin else [*results]

    def conditions(self) -> Iterator[Condition]:
        yield from self._admission.conditions()
        yield from self.shedding.conditions()

    def _near_order(self, tick: int, limits: SiteLimits) -> Curtail | None:
        """The deepest curtailment that is in force, or so near that jobs may have to be warned."""
        floor_w, ahead_s = np.nan_to_num(self._room.floor_w), _AHEAD_S + self._settings.notice_s

        def is_near(order: Curtail) -> bool:
            ramp_s = max(floor_w - order.power_w, 0) / order.ramp_w_per_s
            return bool(tick >= order.start - ahead_s - ramp_s) or order == self._planned_for

        near = (each for each in limits.orders.curtailments if tick < each.end and is_near(each))
        return min(near, key=lambda each: each.power_w, default=None)

    def _forecast(
        self, tick: int, need: Need, order: Curtail | None, limits: SiteLimits
    ) -> Forecast:
        if order is None or need.limit != self._layout.first_group:
            return Forecast(lambda _: tick, _OVERLOAD_LASTS_S)

        def due(freed_w: float) -> float:
            """When the order's ramp passes what caps and the other stops can reach."""
            reach_w, line_w = self._room.floor_w - freed_w, limits.limit_w.item(0)
            if reach_w > line_w:
                return tick
            early_s = max(reach_w - order.power_w, 0) / order.ramp_w_per_s
            planned = order.start - _AHEAD_S - math.ceil(early_s)
            if math.isinf(line_w):
                return planned
            # The line of an order that came late is still above its plan.
            return max(planned, tick + (line_w - reach_w) // order.ramp_w_per_s - LEAD_S)

        return Forecast(due, order.end - max(order.start, tick))

    def _command(self, tick: int, origin: Origin) -> JobCommand:
        return JobCommand(
            tick=tick,
            origin=origin,
            expires=tick + self._settings.hold_s,
            layout=self._layout.digest,
            line_w=self._room.line_w.astype(np.float32),
            room_w=self._room.room_w.astype(np.float32),
            closed_by=self._admission.closed_by.astype(np.int32),
            shed=self.shedding.orders,
        )
