"""The site stage: one cap and floor for each job, oscillations, totals and alerts.

It reads one log, and decides a tick, with its input sorted by domain, once every domain has
reported or a deadline says not to wait. So the same log gives the same decisions in any runtime,
at any speed.

A tick has two halves: its command, which hosts wait for, and then all that is only reported. The
second can take far longer, so a runtime may call `begin`, send the command, and then `conclude`.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import pairwise

import numpy as np

from wattkeep.core.alerts import AlertBook
from wattkeep.core.cooling.efficiency import EfficiencyWatch
from wattkeep.core.grid.control import GridControl
from wattkeep.core.grid.limits import LimitWatch
from wattkeep.core.grid.oscillation.watch import OscillationWatch
from wattkeep.core.jobs.accounts import JobAccounts
from wattkeep.core.jobs.steps import JobSteps
from wattkeep.core.power.arbiter import Arbiter
from wattkeep.core.power.domain_reports import DomainReports, with_power
from wattkeep.core.power.feasibility import CurtailmentForecast, forecast_curtailment
from wattkeep.core.power.levels import SlotState
from wattkeep.core.power.orders import Orders
from wattkeep.core.power.records.job_history import JobHistory
from wattkeep.core.power.records.totals import Totals
from wattkeep.core.power.sensing.steps import PowerSteps
from wattkeep.core.power.sharing.merit import MeritOrder
from wattkeep.core.power.sharing.site_sharing import SiteSharing
from wattkeep.core.power.sharing.slowdown_bounds import slowdown_conditions
from wattkeep.core.power.site_limits import SiteLimits
from wattkeep.core.power.slots import NO_SLOTS, Slots
from wattkeep.core.scheduling.control import JobControl
from wattkeep.core.silences import Silences
from wattkeep.core.stage import Stage
from wattkeep.core.thresholds import Thresholds
from wattkeep.core.tick_gate import TickGate
from wattkeep.model.arrays import F32, F64, I32, U8
from wattkeep.model.errors import InputError
from wattkeep.model.messages.commands import Acknowledge, Curtail, Silence, SiteOrder
from wattkeep.model.messages.conditions import Condition
from wattkeep.model.messages.frames import JobProgress, Message, Origin
from wattkeep.model.messages.reports import Deadline, DomainReport, FabricReport, SiteRecord
from wattkeep.model.messages.results import Alert, JobStep, JobTotals, Result
from wattkeep.model.state import State, stored
from wattkeep.schema.site_config import SiteConfig


class SiteStage(Stage, tag="site_stage"):
    _gate: TickGate[DomainReport] = stored("gate")
    _board: DomainReports = stored("reports")
    _totals: Totals = stored("totals")
    _orders: Orders = stored("orders")
    _limits: SiteLimits = stored("limits")
    _arbiter: Arbiter = stored("arbiter")
    _sharing: SiteSharing = stored("sharing")
    _jobs: JobHistory = stored("job_history")
    _job_accounts: JobAccounts = stored("job_accounts")
    _job_steps: JobSteps = stored("job_steps")
    _oscillations: OscillationWatch = stored("oscillations")
    _grid_limits: LimitWatch = stored("grid_limits")
    _grid: GridControl | None = stored("grid")
    _job_control: JobControl | None = stored("job_control")
    _alerts: AlertBook = stored("alerts")
    _network_alerts: list[AlertBook] = stored("network_alerts")
    _network_ticks: dict[int, int] = stored("network_ticks")
    _origin: Origin | None = stored("origin")
    _silences: Silences = stored("silences")
    _thresholds: Thresholds = stored("thresholds")
    _efficiency: EfficiencyWatch = stored("efficiency")

    KEPT_ACROSS_SITES = ("orders", "alerts", "silences")

    def _build(self) -> None:
        self._site = site = self.setup.site
        settings = self.setup.settings
        self._gate = TickGate(range(site.domains))
        self._board = DomainReports(site, settings.dimmer)
        self._totals = Totals(site)
        self._orders = Orders()
        self._limits = SiteLimits(site, settings, self._totals, self._orders)
        self._arbiter = Arbiter(site, settings)
        self._arbiter.set_placement(0, NO_SLOTS)
        self._merit = MeritOrder(site.platforms.platforms, settings.dimmer)
        self._merit.set_placement(NO_SLOTS)
        self._sharing = SiteSharing(self._merit, settings.dimmer)
        self._slowdowns: list[Condition] = []
        self._rollup_s = settings.results.rollup_for(len(site.tree))
        self._jobs = JobHistory(self._rollup_s)
        self._job_accounts = JobAccounts(site, settings)
        self._job_steps = JobSteps(site.platforms.platforms)
        msbs = [site.tree.names[msb] for msb in site.tree.heads]
        self._oscillations = OscillationWatch(msbs, settings.oscillation)
        self._grid_limits = LimitWatch(site.domains, settings.grid)
        profile = settings.grid.profile
        self._grid = GridControl(site, settings, profile, self._arbiter) if profile else None
        schedules = settings.scheduling.enabled and site.gpus
        self._job_control = JobControl(site, settings, self._totals) if schedules else None
        self._alerts = AlertBook(settings.alerts.resolve_s)
        # Networks keep their own time, so that a late one neither delays caps nor changes alerts.
        self._network_alerts = [AlertBook(settings.alerts.resolve_s) for _ in site.networks]
        self._network_ticks = {}
        self._origin = None
        self._second_half: Callable[[], list[Message]] | None = None
        self._silences = Silences()
        self._efficiency = EfficiencyWatch(site, settings)
        self._thresholds = Thresholds(settings.alerts.thresholds)

    def _after_restore(self) -> None:
        self._merit.set_placement(self._board.slots)

    def _hand_over(self, tick: int, setup: SiteConfig) -> tuple[list[Message], State]:
        old, new = self.setup.settings, setup.settings
        closed: list[Message] = []
        if new.oscillation != old.oscillation:
            closed += self._oscillations.finish()
        if self._grid and (new.grid.profile is None or not new.smoother.enabled):
            closed += self._grid.release(tick)
        self._board.invalidate_limits()
        state = self.snapshot()
        if not (self._job_control and self._job_control.suits(setup)):
            closed += self._job_control.release(tick, self._origin) if self._job_control else ()
            state = state.without("job_control")
        if new.grid.profile != old.grid.profile:
            state = state.without("grid_limits")
        return closed, state.without("grid") if new.grid.profile is None else state

    def open_results(self, since: int) -> Iterator[Result]:
        yield from self.firing
        yield from self._orders.open_results(since)
        yield from self._limits.finish()
        if self._job_control:
            yield from self._job_control.shedding.open_results(since)
        yield from self._arbiter.caps_in_force(self._board.last_demands())

    @property
    def firing(self) -> Iterator[Alert]:
        for book in (self._alerts, *self._network_alerts):
            yield from book.firing

    def standing_orders(self, tick: int) -> list[SiteOrder]:
        """Those that are in force, or booked."""
        return [*self._orders.standing(tick), *self._silences.standing(tick)]

    def forecast(self, order: Curtail) -> CurtailmentForecast | None:
        """At the load that was last heard. None if some domain has never been."""
        return forecast_curtailment(order, self._board, self._merit, self.setup)

    @property
    def decided(self) -> int | None:
        return self._gate.closed

    @property
    def is_half_done(self) -> bool:
        return self._second_half is not None

    def push(self, record: SiteRecord) -> list[Message]:
        return self.begin(record) + self.conclude()

    def conclude(self) -> list[Message]:
        """The rest of what `begin` decided. Nothing else may be called between the two."""
        second_half, self._second_half = self._second_half, None
        return second_half() if second_half else []

    def begin(self, record: SiteRecord) -> list[Message]:
        """Like `push`, but it stops at the last command."""
        if isinstance(record, DomainReport):
            self._check(record)
            news, closed = self._totals.is_news(record), self.decided
            self._gate.add(record.tick, record.domain, record)
            if closed is not None and record.tick <= closed:
                return [self._totals.late(record)] if news and record.coverage > 0 else []
            return self._release(None) if self._gate.has_whole_tick() else []
        if isinstance(record, Deadline):
            outputs = self._release(record.tick)
            if self.decided is None or self.decided < record.tick:
                self._gate.closed = record.tick
                outputs += self._decide(record.tick, {})
            return outputs
        if isinstance(record, FabricReport):
            return self._take_network(record)
        if isinstance(record, Silence):
            self._silences.add(record)
            return []
        if isinstance(record, Acknowledge):
            self._silences.acknowledge(record, self.firing)
            return []
        if isinstance(record, Curtail) and not (
            record.ramp_w_per_s > 0 and record.power_w > 0 and record.start < record.end
        ):
            raise InputError("a curtailment needs a power, a ramp, and a start before its end")
        self._orders.add(record)
        return []

    def skip(self, last: int) -> None:
        """Leave the ticks up to this one undecided, as a deadline beyond them does."""
        self._gate.closed = max(last, self.decided or last)

    @property
    def is_settled(self) -> bool:
        """No timer is running, so the last tick's reports would bring no new decision."""
        return not self._board.silent and self._limits.is_settled and self._totals.is_even

    @property
    def is_idle(self) -> bool:
        return self._limits.is_idle and not (self._arbiter.cap_w < self._arbiter.run_w).any()

    def pass_over(self, domains: PowerSteps, fast_w: F32 | None) -> list[Message]:
        """Account for ticks in which nothing is decided, and only the domains' power changes.

        `fast_w` has a lone domain's fast samples for each row.
        """
        heard = self._board.heard
        results: list[Message] = [*self._totals.extend(domains)]
        is_fast = self._grid_limits.is_active
        results += (
            self._watch_fast_swings(domains, fast_w) if is_fast else self._watch_swings(domains)
        )
        cuts = domains.cuts(self._rollup_s)
        for (first, stop), means_w in zip(
            pairwise(cuts.tolist()), domains.means_w(cuts), strict=True
        ):
            reports = list(map(with_power, heard, means_w.tolist()))
            self._board.take(stop - 1, dict(enumerate(reports)))
            results += self._jobs.close_before(first)
            by_job = _by_job(self._board.slots, self._board.slot_state())
            results += self._account_for_jobs(first, by_job, None, stop - first)
        self._limits.repeat_until(domains.ticks.item(-1))
        return results

    def _watch_swings(self, domains: PowerSteps) -> Iterator[Message]:
        first, stop = domains.ticks[[0, -1]].tolist()
        while first < stop:
            last = min(stop, first + self._oscillations.due_in_s) - 1
            power_w = domains.power_w[domains.rows_at(np.arange(first, last + 1))]
            # Conditions can change only in the last of these ticks.
            yield from self._alerts.step(last - 1, self._conditions(last - 1))
            yield from self._oscillations.extend(self._board.heard, power_w)
            yield from self._measure_steps(last, self._board.slot_state())
            yield from self._alerts.step(last, self._conditions(last))
            first = last + 1

    def _watch_fast_swings(self, domains: PowerSteps, fast_w: F32 | None) -> Iterator[Message]:
        for row, (first, stop) in enumerate(pairwise(domains.ticks.tolist())):
            reports = [
                with_power(report, power_w, report.fast_w if fast_w is None else fast_w[row])
                for report, power_w in zip(
                    self._board.heard, domains.power_w[row].tolist(), strict=True
                )
            ]
            for tick in range(first, stop):
                yield from self._oscillations.step(tick, reports)
                yield from self._grid_limits.step(tick, reports)
                yield from self._measure_steps(tick, self._board.slot_state())
                yield from self._alerts.step(tick, self._conditions(tick))

    def _measure_steps(
        self, tick: int, state: SlotState, progress: Sequence[JobProgress] = ()
    ) -> list[JobStep]:
        if not state.applied_w.any():
            return []
        self._job_steps.follow(tick, self._board.slots, state, self._arbiter.run_w)
        told = {each.job: (1 / each.step_s, each.span_s) for each in progress if each.is_stepping}
        tones = {**self._oscillations.job_tones, **told}
        return [*self._job_steps.measure(tick, tones, self._arbiter.run_w)]

    def _account_for_jobs(
        self,
        tick: int,
        by_job: tuple[F64, U8, F64],
        floor_w: I32 | None,
        seconds: int = 1,
        progress: Sequence[JobProgress] = (),
    ) -> list[JobTotals]:
        board, (draw_w, throttle, applied_w) = self._board, by_job
        if board.heard:
            read_w = board.read_draw_w(draw_w)
            self._jobs.add(tick, read_w, self._arbiter.cap_w, applied_w, throttle, seconds)
        return self._job_accounts.step(tick, board, draw_w, throttle, floor_w, seconds, progress)

    def finish(self) -> list[Message]:
        return [
            *self._release(max(self._gate.pending, default=None)),
            *self.conclude(),
            *self._jobs.close_before(None),
            *self._job_accounts.finish(),
            *self._efficiency.close_before(None),
            *self._limits.finish(),
            *self._oscillations.finish(),
        ]

    def _check(self, report: DomainReport) -> None:
        loads = report.loads
        if not (
            0 <= report.domain < self._site.domains
            and len(loads.jobs) == len(loads.gpus) == len(loads.draw_w) == len(loads.applied_w)
            and len(loads.jobs) == len(loads.min_cap_w) == len(loads.max_cap_w)
            and len(loads.jobs) == len(loads.throttle) == len(loads.ceiling_w)
        ):
            raise InputError(f"report of domain {report.domain}: it does not fit this site")

    def _take_network(self, report: FabricReport) -> list[Message]:
        if not 0 <= report.network < len(self._network_alerts):
            raise InputError(f"report of network {report.network}: this site has no such network")
        if report.tick <= self._network_ticks.get(report.network, report.tick - 1):
            return []
        self._network_ticks[report.network] = report.tick
        return [*self._network_alerts[report.network].step(report.tick, report.conditions)]

    def _release(self, through: int | None) -> list[Message]:
        released = list(self._gate.release(through))
        return [output for tick, reports in released for output in self._decide(tick, reports)]

    def _decide(self, tick: int, reports: Mapping[int, DomainReport]) -> list[Message]:
        earlier = self.conclude()
        opening: list[Message] = [*self._jobs.close_before(tick), *self._reload_if_due(tick)]
        board, limits, arbiter = self._board, self._limits, self._arbiter
        if board.take(tick, reports):
            opening += arbiter.set_placement(tick, board.slots)
            opening += self._jobs.set_placement(board.slots)
            self._merit.set_placement(board.slots)
        slots, state, grid = board.slots, board.slot_state(), self._grid
        by_job = draw_w, throttle, applied_w = _by_job(slots, state)
        # Only the smoother steers by oscillations. Without it, their spectra can wait.
        swings = self._oscillations.step(tick, board.heard) if grid else None
        control: list[Message] = [*self._grid_limits.step(tick, board.heard)]

        ceiling_w = board.ceiling_w(state)
        may_shed = None if self._orders.idle else self._job_control
        sheddable_w = may_shed.sheddable_w(board.heard) if may_shed else 0
        control += limits.step(tick, board, state, ceiling_w, sheddable_w)
        arbiter.lower_fallback(np.minimum(board.fallback_shares(), limits.fallback_shares))
        if grid:
            control += grid.before_caps(tick, board, draw_w, ceiling_w)
        starts = list(board.start_demands(state))
        needed = (*board.demands(tick, arbiter.fallback_w), *limits.demands, *starts)
        demands = (*needed, *self._sharing.demands)
        control += arbiter.step(tick, demands, ceiling_w, applied_w)
        if grid:
            swing, culprits = self._grid_limits.swing, self._oscillations.culprits
            figures = draw_w, throttle
            control += grid.after_caps(tick, board, bool(limits.demands), figures, swing, culprits)
        floor_w, staging = (grid.floor_w, grid.staging) if grid else (None, None)
        if self.setup.settings.dimmer.start_caps:
            staging = arbiter.with_start_cap(staging, needed)

        def second_half() -> list[Message]:
            found = self._oscillations.step(tick, board.heard) if swings is None else swings
            results = [*opening, *found, *control]
            results.append(self._totals.step(tick, board.heard, limits.limit_w))
            if self._job_control:
                results += self._job_control.step(tick, self._origin, board, limits)
            progress = [each for domain in sorted(reports) for each in reports[domain].progress]
            results += self._measure_steps(tick, state, progress)
            results += self._account_for_jobs(tick, by_job, floor_w, progress=progress)
            results += self._efficiency.step(tick, reports, slots.job_gpus, draw_w)
            may_rise = arbiter.may_rise(tick, applied_w) & (ceiling_w > 0)
            self._sharing.step(tick, slots, board.heard, needed, arbiter, may_rise)
            if self._merit.bound.any() or self._slowdowns:
                caps = self._merit.bound, arbiter, slots.job_any(state.at_limit), demands
                self._slowdowns = [
                    *slowdown_conditions(slots, self._site.platforms.platforms, *caps)
                ]
            self._thresholds.see(tick, results)
            return [*results, *self._alerts.step(tick, self._conditions(tick))]

        self._second_half = second_half
        self._origin = _least_live(reports) or self._origin
        if self._origin is None:
            return earlier
        return [*earlier, arbiter.command(tick, self._origin, floor_w, staging)]

    def _conditions(self, tick: int) -> Iterator[Condition]:
        yield from self._board.conditions(tick)
        yield from self._limits.conditions
        yield from self._slowdowns
        yield from self._oscillations.conditions
        yield from self._grid_limits.conditions
        yield from self._efficiency.conditions
        yield from self._silences.conditions(tick, self.firing)
        yield from self._thresholds.conditions(tick)
        if self._job_control:
            yield from self._job_control.conditions()
        if self._grid:
            yield from self._grid.conditions(tick)


def _by_job(slots: Slots, state: SlotState) -> tuple[F64, U8, F64]:
    """Each job's mean draw, its throttle reasons, and the highest limit that its hosts report."""
    applied_w = slots.job_max(state.applied_w * ~state.blind)
    return slots.job_mean(state.draw_w), slots.job_flags(state.throttle), applied_w


def _least_live(reports: Mapping[int, DomainReport]) -> Origin | None:
    """A decision is live only if all that went into it was."""
    origins = {report.origin for report in reports.values()}
    order = (Origin.SIMULATED, Origin.REPLAYED, Origin.LIVE)
    return next((origin for origin in order if origin in origins), None)
