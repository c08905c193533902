"""The domain stage: from power frames to windows, P70 and cap demands.

One stage serves any set of domains in one numpy pass, and no domain's output depends on which
others are in the set.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence, Sized

import numpy as np

from wattkeep.core.power.dimmer import DeviceState, Dimmer
from wattkeep.core.power.findings import Findings
from wattkeep.core.power.history import History
from wattkeep.core.power.levels import SlotState
from wattkeep.core.power.metering import Measured, Metering
from wattkeep.core.power.rack_faults import rack_conditions
from wattkeep.core.power.racks import Racks
from wattkeep.core.power.window import Window
from wattkeep.core.tick_gate import TickGate
from wattkeep.model.arrays import F64, I32
from wattkeep.model.commands import NO_LIMIT_W
from wattkeep.model.conditions import Condition
from wattkeep.model.errors import InputError
from wattkeep.model.frames import (
    GpuReadings,
    Message,
    PowerFrame,
    absent_readings,
    join_readings,
)
from wattkeep.model.jobs import Placement
from wattkeep.model.reports import Cause, Demand, DomainReport, JobLoads
from wattkeep.model.settings import Settings
from wattkeep.model.site import Site
from wattkeep.model.tree import Level

# How many ticks the domains of one stage may drift apart before the slowest is left behind.
_MAX_OPEN_TICKS = 2


class DomainStage:
    def __init__(self, site: Site, settings: Settings, domains: Sequence[int]) -> None:
        self._site = site
        self._settings = settings
        self._domains = sorted(domains)
        self._position = {domain: i for i, domain in enumerate(self._domains)}
        self._tree = tree = site.tree.part(self._domains)
        self._gate: TickGate[PowerFrame] = TickGate(self._domains)
        self._placements = [site.placements[domain] for domain in self._domains]
        self._metering = Metering(tree, settings)
        self._window = Window(len(tree))
        rollup_s = settings.results.rollup_for(len(site.tree))
        self._history = History(tree, self._metering.calibration, rollup_s)
        self._racks = Racks(tree, settings.sensors.stale_s)
        self._dimmer = Dimmer(tree.level == Level.RACK, site.platform, settings.dimmer)
        self._findings = Findings(tree.names, self._dimmer, settings)
        self._seat_jobs()

    def push(self, frame: PowerFrame) -> list[Message]:
        self._check(frame)
        gate = self._gate
        gate.add(frame.tick, frame.domain, frame)
        overdue = min(gate.pending) if len(gate.pending) > _MAX_OPEN_TICKS else None
        return self.flush(overdue)

    def flush(self, through: int | None) -> list[Message]:
        """Step the ticks that are whole, and all up to `through` with the frames that came."""
        outputs: list[Message] = []
        for tick, frames in self._gate.release(through):
            # A silent domain is not waited for again until it speaks, so it delays no other.
            self._gate.awaited = set(frames)
            outputs += self._step(tick, frames)
        return outputs

    def finish(self) -> list[Message]:
        outputs = self.flush(max(self._gate.pending, default=None))
        return [*outputs, *self._history.close_before(None), *self._findings.finish()]

    def _check(self, frame: PowerFrame) -> None:
        position = self._position.get(frame.domain)
        if position is None:
            problem = "this stage does not serve that domain"
        elif frame.layout != self._site.sensors.digests[frame.domain]:
            problem = "its sensors differ from this site's; give both ends the same site file"
        elif not self._fits(frame, position):
            problem = "its arrays do not fit its layout and placement"
        else:
            return
        raise InputError(f"frame of domain {frame.domain} at tick {frame.tick}: {problem}")

    def _fits(self, frame: PowerFrame, position: int) -> bool:
        sensors, placement, gpus = frame.sensors, frame.placement, frame.gpus
        start, stop = self._metering.layout.domain_bounds[position : position + 2]
        if not stop - start == len(sensors) == len(sensors.covered_ms) == len(sensors.age_ms):
            return False
        columns: list[Sized] = [placement.job, placement.rack, placement.gpus]
        if gpus is not None:
            power = gpus.power
            columns += [power, power.covered_ms, power.age_ms, gpus.applied_w, gpus.throttle]
        if len(set(map(len, columns))) > 1:
            return False
        if placement.key == self._placements[position].key:
            return len(placement.job) == len(self._placements[position].job)
        start, stop = self._tree.domain_bounds[position : position + 2]
        racks = np.flatnonzero(self._tree.level[start:stop] == Level.RACK)
        return bool(
            np.isin(placement.rack, racks).all()
            and (placement.gpus > 0).all()
            and np.array_equal(np.unique(placement.job), np.arange(len(placement.jobs)))
            and len({job.name for job in placement.jobs}) == len(placement.jobs)
        )

    def _seat_jobs(self) -> None:
        self._racks.seat(self._placements)
        slots = self._racks.slots
        self._job_figures = [
            _whole_watts(column) for column in (slots.job_gpus, slots.min_cap_w, slots.max_cap_w)
        ]
        self._seat_claims()

    def _seat_claims(self) -> None:
        self._shelf_share = self._metering.shelf_share
        self._dimmer.seat(self._racks.claims(self._shelf_share))

    def _step(self, tick: int, frames: Mapping[int, PowerFrame]) -> list[Message]:
        outputs: list[Message] = [*self._history.close_before(tick)]
        row = [frames.get(domain) for domain in self._domains]
        self._follow_placements(row)
        metering = self._metering
        bounds = metering.layout.domain_bounds
        sensors = [
            frame.sensors if frame else absent_readings(bounds[i + 1] - bounds[i])
            for i, frame in enumerate(row)
        ]
        measured = metering.read(tick, join_readings(sensors))
        metering.climb(measured)
        if metering.shelf_share is not self._shelf_share:
            self._seat_claims()
        mean_7s_w = self._window.push(tick, measured.power_w, measured.covered_s)
        self._history.add(tick, measured, mean_7s_w, metering.limit_w)

        gpus = _join_gpus(row, self._placements)
        slots = self._racks.read(gpus, measured, self._dimmer.lowest_demands)
        devices = self._device_state(measured, slots)
        self._dimmer.step(tick, devices, slots)
        outputs += self._findings.step(tick, devices, slots, metering.degraded, Cause.CAPACITY)
        return [*self._reports(row, measured, devices, slots), *outputs]

    def _follow_placements(self, row: Sequence[PowerFrame | None]) -> None:
        moved = False
        for i, frame in enumerate(row):
            if frame and frame.placement.key != self._placements[i].key:
                self._placements[i], moved = frame.placement, True
        if moved:
            self._seat_jobs()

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
            heard = np.maximum.reduceat(covered_s, tree.msbs)[tree.domain]
            covered_s = np.where(blind, heard, covered_s)
        return DeviceState(bound_w, covered_s, metering.limit_w, blind)

    def _reports(
        self,
        row: Sequence[PowerFrame | None],
        measured: Measured,
        devices: DeviceState,
        state: SlotState,
    ) -> list[DomainReport]:
        tree, slots = self._tree, self._racks.slots
        demands: dict[int, list[Demand]] = defaultdict(list)
        conditions: dict[int, list[Condition]] = defaultdict(list)
        for device, demand in self._findings.demands:
            demands[tree.domain[device]].append(demand)
        faults = rack_conditions(self._metering, self._dimmer, self._site.platform, self._settings)
        for device, condition in (*self._findings.conditions, *faults):
            conditions[tree.domain[device]].append(condition)
        gpus, min_cap_w, max_cap_w = self._job_figures
        draw_w = slots.job_mean(state.draw_w).astype(np.float32)
        applied_w = slots.job_max(state.applied_w * ~state.blind).astype(np.float32)
        throttle = slots.job_flags(state.throttle)
        ceiling_w = _whole_watts(self._dimmer.ceiling_w)
        reports = []
        for i, frame in enumerate(row):
            if frame is None:
                continue
            msb, jobs = tree.domain_bounds[i], slice(*self._racks.job_bounds[i : i + 2])
            loads = JobLoads(
                frame.placement.key,
                self._placements[i].jobs,
                gpus[jobs],
                min_cap_w[jobs],
                max_cap_w[jobs],
                draw_w[jobs],
                applied_w[jobs],
                throttle[jobs],
                ceiling_w[jobs],
            )
            report = DomainReport(
                tick=frame.tick,
                domain=frame.domain,
                origin=frame.origin,
                power_w=measured.power_w.item(msb),
                bound_w=round(devices.bound_w.item(msb)),
                coverage=measured.coverage.item(msb),
                covered_s=measured.covered_s.item(msb),
                loads=loads,
                demands=tuple(demands.get(i, ())),
                conditions=(*conditions.get(i, ()), *frame.conditions),
                fast_w=frame.fast_w,
                interval_ms=frame.interval_ms,
            )
            reports.append(report)
        return reports


def _whole_watts(power_w: F64) -> I32:
    return np.minimum(power_w, NO_LIMIT_W).astype(np.int32)


def _join_gpus(
    row: Sequence[PowerFrame | None], placements: Sequence[Placement]
) -> GpuReadings | None:
    given = [frame.gpus if frame else None for frame in row]
    if len(given) == 1 or not any(given):
        return given[0]
    parts = [
        each or _absent_gpus(len(placement.job))
        for each, placement in zip(given, placements, strict=True)
    ]
    return GpuReadings(
        join_readings([part.power for part in parts]),
        np.concatenate([part.applied_w for part in parts]),
        np.concatenate([part.throttle for part in parts]),
    )


def _absent_gpus(slots: int) -> GpuReadings:
    return GpuReadings(
        absent_readings(slots), np.zeros(slots, np.float32), np.zeros(slots, np.uint8)
    )
