"""The domain stage: from power frames to windows, P70 and cap demands.

One stage serves any set of domains in one numpy pass, and no domain's output depends on which
others are in the set.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from wattkeep.core.cooling.domain_cooling import DomainCooling
from wattkeep.core.fabric.heard_ports import HeardPortWatch
from wattkeep.core.power.dimmer import Dimmer
from wattkeep.core.power.dimmer_reporter import DimmerReporter
from wattkeep.core.power.domain_reporter import DomainReporter, DomainTick
from wattkeep.core.power.guards.breaker_heat import BreakerHeat
from wattkeep.core.power.guards.measured_fallback import MeasuredFallback
from wattkeep.core.power.guards.start_caps import StartCaps
from wattkeep.core.power.guards.unresponsive_gpus import UnresponsiveGpus
from wattkeep.core.power.levels import SlotState
from wattkeep.core.power.outlook import DeviceState
from wattkeep.core.power.records.history import History
from wattkeep.core.power.records.shared_racks import SharedRacks
from wattkeep.core.power.sensing.dark_boards import DarkBoards
from wattkeep.core.power.sensing.frames import check_frame, join_gpus
from wattkeep.core.power.sensing.metering import Measured, Metering
from wattkeep.core.power.sensing.rack_faults import rack_conditions
from wattkeep.core.power.sensing.racks import Racks
from wattkeep.core.power.sensing.sensor_faults import SensorFaults
from wattkeep.core.power.sensing.steps import PowerSteps
from wattkeep.core.power.sensing.trust import Trust
from wattkeep.core.power.sensing.window import Window
from wattkeep.core.power.supply import Supply
from wattkeep.core.scheduling.domain_room import DomainRoom
from wattkeep.core.stage import Stage
from wattkeep.core.thresholds import Thresholds
from wattkeep.core.tick_gate import TickGate
from wattkeep.model.arrays import F32, F64, I64, Bools
from wattkeep.model.jobs import Placement
from wattkeep.model.messages.conditions import Condition
from wattkeep.model.messages.frames import (
    GpuReadings,
    Message,
    PowerFrame,
    absent_readings,
    join_readings,
)
from wattkeep.model.messages.reports import Cause, Demand, Room
from wattkeep.model.messages.results import JobRacks, Result
from wattkeep.model.state import State, stored
from wattkeep.model.topology.cooling import CoolingLayout
from wattkeep.model.topology.limits import Limits
from wattkeep.schema.site_config import SiteConfig

# How many ticks the domains of one stage may drift apart before the slowest is left behind.
_MAX_OPEN_TICKS = 2


class DomainStage(Stage, tag="domain_stage"):
    _gate: TickGate[PowerFrame] = stored("gate")
    _placements: list[Placement] = stored("placements")
    _told: dict[int, int] = stored("reported_placements")
    _metering: Metering = stored("metering")
    _trust: Trust = stored("trust")
    _sensor_faults: SensorFaults = stored("sensor_faults")
    _dark: DarkBoards = stored("dark_boards")
    _window: Window = stored("window")
    _history: History = stored("history")
    _racks: Racks = stored("racks")
    _shared_racks: SharedRacks = stored("shared_racks")
    _unresponsive: UnresponsiveGpus = stored("unresponsive_gpus")
    _dimmer: Dimmer = stored("dimmer")
    _heat: BreakerHeat = stored("breaker_heat")
    _fallback: MeasuredFallback = stored("measured_fallback")
    _start_caps: StartCaps = stored("start_caps")
    _findings: DimmerReporter = stored("reporter")
    _thresholds: Thresholds = stored("thresholds")
    _cooling: DomainCooling | None = stored("cooling")
    _supply: Supply | None = stored("supply")
    _ports: HeardPortWatch = stored("heard_ports")

    def __init__(self, setup: SiteConfig, domains: Sequence[int]) -> None:
        self._domains = sorted(domains)
        super().__init__(setup)

    def _build(self) -> None:
        self._site = site = self.setup.site
        self._settings = settings = self.setup.settings
        # Hashed now, so that the first tick does not wait for it.
        _ = site.sensors.digests
        self._position = {domain: i for i, domain in enumerate(self._domains)}
        self._tree = tree = site.tree.part(self._domains)
        self._gate = TickGate(self._domains)
        self._placements = [site.placements[domain] for domain in self._domains]
        self._told = {}
        self._metering = Metering(tree, settings)
        self._trust = Trust(tree, settings.sensors)
        self._sensor_faults = SensorFaults(self._metering, self._trust, settings.sensors)
        self._dark = DarkBoards(tree, settings.sensors.stale_s)
        self._limits = limits = site.limits if tree is site.tree else Limits(tree, site.redundancy)
        self._supply = Supply(site, limits, self._metering, settings) if site.redundancy else None
        self._window = Window(limits.real)
        rollup_s, p70_s = settings.results.rollup_for(len(site.tree)), settings.results.p70_s
        self._history = History(limits, self._metering.calibration, rollup_s, p70_s)
        devices = np.flatnonzero(np.isin(site.tree.domain, self._domains))
        self._racks_beyond_fallback = site.beyond_fallback[devices]
        self._heat = BreakerHeat(site, limits, devices, settings.dimmer)
        self._fallback = MeasuredFallback(len(tree), len(limits.device), settings.dimmer)
        self._start_caps = StartCaps(site, limits, devices, settings)
        accuracy = [each.accuracy or settings.sensors.meter_accuracy for each in tree.devices]
        self._accuracy = np.array(accuracy)[limits.device[: limits.real]]
        self._racks = Racks(tree, site.platforms, settings)
        self._shared_racks = SharedRacks(tree, site.host_gpus)
        self._unresponsive = UnresponsiveGpus(settings.lease.actuation_s + settings.sensors.stale_s)
        self._dimmer = Dimmer(
            tree.is_rack[limits.device], len(tree), site.platforms.platforms, settings.dimmer
        )
        self._findings = DimmerReporter(limits.names, self._dimmer, settings, len(limits.reserved))
        self._thresholds = Thresholds(settings.alerts.thresholds)
        layout = CoolingLayout(tree, site.cooling) if site.cooling else None
        self._cooling = None if layout is None else DomainCooling(layout, settings, rollup_s)
        self._ports = HeardPortWatch(self.setup)
        self._shares: F64 | None = None
        self._has_limits = bool(np.isfinite([tree.rating_w, tree.psu_rating_w]).any())
        self._place_jobs()

    def _after_restore(self) -> None:
        self._place_jobs()

    def _hand_over(self, tick: int, setup: SiteConfig) -> tuple[list[Message], State]:
        closed = self.flush(tick - 1)
        if setup.sensor_layout != self.setup.sensor_layout:
            closed += [*self._close_before(None), *self._findings.end(tick)]
            return closed, self.snapshot().only("gate", "heard_ports")
        if setup.settings.results != self._settings.results:
            closed += self._history.close_rollup()
        state = self.snapshot()
        old, new = self._site.cooling_layout, setup.site.cooling_layout
        if (old and old.digests) != (new and new.digests):
            closed += self._cooling.history.close_before(None) if self._cooling else ()
            state = state.without("cooling")
        return closed, state

    def open_results(self, since: int) -> Iterator[Result]:
        yield from self._findings.finish()
        yield from self._shared_racks.open_results(since)
        yield from self._ports.stage.open_results(since)
        yield from (self._job_racks(since, i) for i in range(len(self._domains)))

    def _close_before(self, tick: int | None) -> list[Message]:
        loops = self._cooling.history.close_before(tick) if self._cooling else ()
        return [*self._history.close_before(tick), *loops]

    def push(self, frame: PowerFrame) -> list[Message]:
        site = self.setup_at(frame.tick).site
        position = self._position.get(frame.domain)
        check_frame(frame, site, None if position is None else self._placements[position])
        closed = self._reload_if_due(frame.tick)
        gate = self._gate
        gate.add(frame.tick, frame.domain, frame)
        if len(gate.pending) > _MAX_OPEN_TICKS:
            return closed + self.flush(min(gate.pending))
        return closed + self.flush(None) if gate.has_whole_tick() else closed

    def flush(self, through: int | None) -> list[Message]:
        """Process every complete tick, and every tick up to `through` with whatever frames came."""
        outputs: list[Message] = []
        for tick, frames in self._gate.release(through):
            # Stop waiting for a silent domain until its next frame, so that it delays no other.
            self._gate.awaited = set(frames)
            outputs += self._step(tick, frames)
        return outputs

    def finish(self) -> list[Message]:
        outputs = self.flush(max(self._gate.pending, default=None))
        outputs += self._ports.stage.finish()
        return [*outputs, *self._close_before(None), *self._findings.finish(), *self._heat.tell()]

    @property
    def is_settled(self) -> bool:
        """No timer is running, so the last tick's frames would bring no new condition."""
        parts = self._findings, self._sensor_faults, self._trust, self._supply, self._dark
        is_even = self._window.is_even and self._ports.is_idle
        return is_even and all(each.is_settled for each in parts if each)

    @property
    def is_idle(self) -> bool:
        return self._dimmer.is_idle(self._limit_w)

    @property
    def _limit_w(self) -> F64:
        """Of the devices, lines and reserves."""
        return np.append(self._metering.limit_w, self._limits.rating_w[len(self._tree) :])

    @property
    def is_calibrating(self) -> bool:
        """Then the same readings give other figures in each minute."""
        return len(self._metering.calibration.meters) > 0

    @property
    def steady_for_s(self) -> float:
        """How long the last tick can repeat before a breaker's heat matters anew."""
        return self._heat.steady_for_s

    def under_trigger(self, values: F32) -> Bools:
        """For rows of a bare site's meters: whether no device would be past its trigger."""
        power_w = self._power_of(values) + (self._bound_w - self._measured.power_w)
        trigger_w = self._settings.dimmer.trigger_share * self._metering.limit_w
        return np.asarray((power_w <= trigger_w).all(axis=1))

    def pass_over(self, ticks: I64, values: F32 | None) -> tuple[list[Message], PowerSteps]:
        """Account for ticks in which nothing is decided. Gives results, and each domain's power.

        They repeat the last tick, but for the `values` of a bare site's meters in each row.
        """
        measured, skipped = self._measured, range(ticks[0], ticks[-1])
        steps = PowerSteps(
            ticks, measured.power_w[None] if values is None else self._power_of(values)
        )
        limit_w = self._limit_w[: self._limits.real]
        results = self._history.extend(steps, measured, self._window, limit_w)
        if values is not None:
            self._racks.see_peaks(steps.power_w.max(axis=0))
        self._metering.calibration.repeat(skipped)
        self._trust.wait(len(skipped))
        self._heat.wait(len(skipped))
        self._unresponsive.wait(len(skipped))
        self._start_caps.wait(len(skipped))
        self._dimmer.repeat_until(skipped.stop)
        return [*results], PowerSteps(ticks, steps.power_w[:, self._tree.heads])

    def _power_of(self, values: F32) -> F64:
        """Rows × devices, from rows of a bare site's meters. Its board comes first."""
        power_w = np.empty((len(values), len(self._tree)))
        np.multiply(values, self._measured.meter_ok[1:], out=power_w[:, 1:])
        power_w[:, 0] = power_w[:, 1:].sum(axis=1)
        return power_w

    def _place_jobs(self) -> None:
        self._racks.set_placement(self._placements)
        slots = self._racks.slots
        self._unresponsive.set_placement(slots)
        self._start_caps.set_placement(slots)
        self._reporter = DomainReporter(self._limits, self._racks, self._racks_beyond_fallback)
        self._room, scheduling = None, self._settings.scheduling
        if scheduling.enabled:
            mix = self._site.platforms
            self._room = DomainRoom(self._limits, self._racks, mix, scheduling.lowest_cap)
        self._place_claims()

    def _place_claims(self) -> None:
        if self._shares is not self._metering.shares:
            self._shares = self._metering.shares
            self._routes = self._limits.routes(self._shares)
        self._dimmer.set_placement(self._racks.claims(self._routes))

    def _step(self, tick: int, frames: Mapping[int, PowerFrame]) -> list[Message]:
        outputs = self._close_before(tick)
        row = [frames.get(domain) for domain in self._domains]
        outputs += self._follow_placements(row)
        outputs += self._shared_racks.follow(row)
        metering = self._metering
        bounds = metering.layout.domain_bounds
        sensors = [
            frame.sensors if frame else absent_readings(bounds[i + 1] - bounds[i])
            for i, frame in enumerate(row)
        ]
        bad_meter, bad_psus, bad_hosts = self._trust.disbelieved
        measured = metering.read(tick, join_readings(sensors), bad_meter, bad_psus)
        gpus = join_gpus(row, self._placements)
        self._racks.measure_sensorless(gpus, measured)
        hosts_w, supply = self._racks.hosts_w(gpus), self._supply
        if supply:
            supply.find_dead_feeds(measured, hosts_w)
        self._dark.step(measured, metering.shelf_down, metering.dead)
        metering.climb(measured)
        if metering.shares is not self._shares:
            self._place_claims()

        slots = self._racks.read(gpus, bad_hosts, measured, self._dimmer.lowest_demands)
        devices = self._device_state(measured, slots)
        unsure, self._measured = devices.blind, measured
        if supply:
            devices, unsure, self._measured = supply.extend(tick, devices, measured, self._routes)
        self._bound_w = devices.bound_w
        mean_7s_w = self._window.push(tick, self._measured.power_w, self._measured.covered_s)
        self._history.add(tick, self._measured, mean_7s_w, devices.limit_w[: self._limits.real])
        if supply:
            supply.watch_lines(mean_7s_w, self._routes)
        rooms: Sequence[Room] = ()
        if self._has_limits or gpus is not None or self._room:
            outputs += self._steer(tick, devices, unsure, slots, gpus)
        if self._room:
            known = replace(devices, blind=unsure)
            rooms = self._room.rooms(self._dimmer, known, slots, self._findings.over_s)
        self._trust.judge(measured, hosts_w)
        reporting = self._shared_racks.reporting(row, self._placements)
        conditions = self._conditions(tick, measured, self._racks.quiet(gpus, reporting))
        if cooling := self._cooling:
            outputs += cooling.step(tick, row, measured, self._racks.slots, slots)
            for domain, found in cooling.conditions.items():
                conditions[domain] += found
        self._thresholds.see(tick, outputs)
        for each in self._thresholds.conditions(tick, self._head_of):
            conditions[self._tree.domain[self._tree.index[self._head_of(each.subject)]]].append(
                each
            )
        if first := row[0]:
            outputs += self._ports.step(tick, first.origin, first.ports)
            conditions[0] += self._ports.conditions
        unidentified = self._shared_racks.unidentified(self._placements)
        has_fallback = self._site.fallback_share is not None
        tick_found = DomainTick(
            measured,
            mean_7s_w,
            devices.bound_w,
            devices.limit_w,
            slots,
            self._racks.read_gpus(gpus, slots, unidentified),
            self._fallback.job_shares(self._dimmer.claims) if has_fallback else None,
            self._start_caps.cap_w,
            self._demands(),
            conditions,
            cooling.totals if cooling else (),
            rooms,
            self._dark.gone,
        )
        return [*self._reporter.reports(row, tick_found, self._dimmer), *outputs]

    def _steer(
        self,
        tick: int,
        devices: DeviceState,
        unsure: Bools,
        own: SlotState,
        gpus: GpuReadings | None,
    ) -> Sequence[Message]:
        slots, median_w = self._racks.on_job_scale(own), gpus.median_w if gpus else None
        if median_w is not None:
            medians = replace(own, applied_w=median_w.astype(np.float64))
            median_w = self._racks.on_job_scale(medians).applied_w.astype(np.float32)
        steered = self._unresponsive.discount(slots, median_w, self._dimmer.lowest_demands())
        accuracy = np.full(len(unsure), np.nan)
        if self._settings.dimmer.trigger == "auto":
            # A line has its board's meter. A reserve is a sum, and has none.
            is_metered = self._measured.meter_ok[self._limits.device] & ~unsure
            np.copyto(
                accuracy[: self._limits.real], self._accuracy, where=is_metered[: self._limits.real]
            )
        self._dimmer.step(tick, replace(devices, hot=self._heat.hot, accuracy=accuracy), steered)
        load, mean = self._dimmer.reading_w / devices.limit_w, self._dimmer.mean_w / devices.limit_w
        heat = self._heat.step(tick, load, mean, (devices.covered_s > 0) & ~unsure)
        if self._site.fallback_share is not None:
            dimmer = self._dimmer
            self._fallback.step(tick, dimmer.claims, steered, dimmer.alignment, devices.limit_w)
            if self._settings.dimmer.enabled and self._settings.dimmer.start_caps:
                heard = devices.covered_s[self._tree.heads] > 0
                self._start_caps.step(tick, dimmer, steered, devices.limit_w, heard)
        degraded = self._metering.degraded[self._limits.device]
        known = replace(devices, blind=unsure)
        return [*self._findings.step(tick, known, slots, degraded, Cause.CAPACITY), *heat]

    def _head_of(self, device: str) -> str:
        tree = self._tree
        if self._cooling and device in self._cooling.loop_msb:
            return self._cooling.loop_msb[device]
        # A line is named after its board.
        at = tree.index[device if device in tree.index else device.rpartition("/")[0]]
        return str(tree.names[tree.heads[tree.domain[at]]])

    def _conditions(
        self, tick: int, measured: Measured, quiet_hosts: Bools | None
    ) -> dict[int, list[Condition]]:
        """Keyed by the domain's position in this stage."""
        by_domain, supply = defaultdict(list), self._supply
        told, excused = self._dark.explained, None
        if supply:
            told, excused = told | supply.dead_feeds.explained, supply.needs_no_meter
        platforms = self._site.platforms
        for limit, condition in (
            *self._findings.conditions,
            *self._heat.conditions(),
            *rack_conditions(self._metering, self._dimmer, platforms, self._settings, told),
            *self._sensor_faults.conditions(measured, quiet_hosts, excused, self._dark.gone),
            *self._dark.conditions(tick),
            *self._metering.calibration.conditions,
            *(supply.conditions() if supply else ()),
        ):
            by_domain[self._tree.domain.item(self._limits.device.item(limit))].append(condition)
        return by_domain

    def _follow_placements(self, row: Sequence[PowerFrame | None]) -> list[JobRacks]:
        moved, results = False, []
        is_recorded = bool(self._site.networks) or self._site.version > 1
        for i, frame in enumerate(row):
            if frame is None:
                continue
            placement = frame.placement
            if placement.key != self._placements[i].key:
                self._placements[i], moved = placement, True
            if is_recorded and self._told.get(i) != placement.key:
                self._told[i] = placement.key
                results.append(self._job_racks(frame.tick, i))
        if moved:
            self._place_jobs()
        return results

    def _job_racks(self, tick: int, position: int) -> JobRacks:
        placement, names = self._placements[position], self._tree.names
        devices = placement.rack + self._tree.heads[position]
        racks = tuple([names[rack] for rack in devices.tolist()])
        jobs = tuple([placement.jobs[job].name for job in placement.job.tolist()])
        return JobRacks(tick, racks, jobs, placement.gpus)

    def _device_state(self, measured: Measured, slots: SlotState) -> DeviceState:
        tree, metering = self._tree, self._metering
        blind = measured.coverage < 1
        bound_w = measured.power_w
        if not self._settings.dimmer.worst_case:
            return DeviceState(bound_w, np.ones(len(tree)), metering.limit_w, blind & False)
        covered_s = measured.covered_s
        if blind.any() or metering.degraded.any():
            racks_w = self._racks.bound_w(slots, measured, metering.limit_w, metering.degraded)
            bound_w = metering.sum_unmetered(racks_w, measured)
            heard = np.maximum.reduceat(covered_s, tree.heads)[tree.domain]
            covered_s = np.where(blind, heard, covered_s)
        return DeviceState(bound_w, covered_s, metering.limit_w, blind)

    def _demands(self) -> dict[int, list[Demand]]:
        """Keyed by the domain's position in this stage."""
        demands: dict[int, list[Demand]] = defaultdict(list)
        for limit, demand in self._findings.demands:
            demands[self._tree.domain.item(self._limits.device.item(limit))].append(demand)
        if self._cooling:
            for domain, thermal in self._cooling.protection.demands(self._racks.slots).items():
                demands[domain] += map(self._racks.demand_on_job_scale, thermal)
        return demands
