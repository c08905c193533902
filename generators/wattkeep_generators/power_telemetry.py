"""Rack, PSU and panel telemetry: the truth as sensors see it, sealed into frames."""

from collections import deque
from itertools import islice

import numpy as np
from numpy.random import Generator

from wattkeep.model.arrays import F32, F64, I64, Bools
from wattkeep.model.messages.frames import (
    TICK_MS,
    GpuReadings,
    Origin,
    PowerFrame,
    Readings,
    Throttle,
    join_readings,
)
from wattkeep.model.topology.devices import Level
from wattkeep.model.topology.site import Site
from wattkeep.model.topology.wiring import LINES
from wattkeep_generators.plant import Plant
from wattkeep_generators.scenario import Scenario, SensorFault
from wattkeep_generators.sensors import SensorKind, Sensors


class PowerTelemetry:
    def __init__(
        self, site: Site, scenario: Scenario, plant: Plant, stale_s: float, rng: Generator
    ) -> None:
        self._site = site
        self._plant = plant
        self._rng = rng
        self._ranges = ranges = scenario.plant
        tree, layout = site.tree, site.sensors
        self.poll_s = int(rng.integers(ranges.polling[0], ranges.polling[1] + 1))
        self._msb_poll_s = 1 if ranges.msb_hz > 1 else self.poll_s
        offset = rng.integers(0, 60, len(tree))
        faults = [event for event in scenario.events if isinstance(event, SensorFault)]

        def sensors(kind: SensorKind, struck: list[Bools]) -> Sensors:
            return Sensors(kind, list(zip(faults, struck, strict=True)), stale_s, rng)

        def strike(field: str, count: int) -> list[Bools]:
            return [rng.random(count) < getattr(fault, field) for fault in faults]

        def polled(devices: I64, gain: F64 | None = None, **errors: float) -> SensorKind:
            gain = np.ones(len(devices)) if gain is None else gain
            return SensorKind(np.full(len(devices), self.poll_s), offset[devices], gain, **errors)

        meters = layout.metered
        poll_s = np.where(tree.parent[meters] < 0, self._msb_poll_s, ranges.panel_polling)
        self._meter_gain = np.ones(len(tree))
        self._meter_gain[meters] += ranges.meter_error / 2 * rng.uniform(-1, 1, len(meters))
        kind = SensorKind(poll_s, offset[meters], self._meter_gain[meters], ranges.meter_error / 2)
        struck_meters = strike("meters", len(meters))
        self._meters = sensors(kind, struck_meters)
        psus = layout.psu_rack
        # One PSU drops out alone, but what freezes is the controller that serves a whole rack.
        struck = [
            by_rack[psus] if fault.event == "sensors-frozen" else alone
            for fault, alone, by_rack in zip(
                faults, strike("psus", len(psus)), strike("psus", len(tree)), strict=True
            )
        ]
        errors = {"noise": ranges.psu_noise, "dropout": ranges.psu_dropout}
        self._psu_power = sensors(polled(psus, self._psu_gains(len(psus)), **errors), struck)
        self._psu_state = sensors(polled(psus), struck)
        slots = tree.racks[plant.hosts.slots]
        self._hosts = sensors(polled(slots), strike("hosts", len(slots)))
        self._applied_w = np.zeros(len(slots), np.float32)
        self._throttle = np.zeros(len(slots), np.uint8)
        # A board's lines are read by its meter, so they are polled with it and fail with it.
        self._line_meter = meter = np.repeat(
            np.searchsorted(meters, layout.line_metered), len(LINES)
        )
        of_lines = SensorKind(poll_s[meter], kind.poll_offset[meter], kind.gain[meter], kind.noise)
        self._lines = sensors(of_lines, [each[meter] for each in struck_meters])
        self._line_rows = np.searchsorted(tree.phased, layout.line_metered)
        positions = layout.meter, layout.psu_power, layout.psu_ok, layout.line.ravel()
        self._past_w: deque[F64] = deque(maxlen=ranges.meter_delay + ranges.meter_mean)
        self._order = np.argsort(np.concatenate(positions))

    @property
    def readings(self) -> int:
        """How many power readings have been taken."""
        return sum(s.polls for s in (self._meters, self._lines, self._psu_power, self._hosts))

    def _psu_gains(self, count: int) -> F64:
        """PSUs of one site share a make, and so a lean, which is mostly upwards."""
        low, high = self._ranges.psu_bias
        lean = self._rng.uniform(0.35, 0.85)
        return 1 + low + (high - low) * np.clip(self._rng.normal(lean, 0.15, count), 0, 1)

    def frames(self, tick: int, elapsed_s: int) -> list[PowerFrame]:
        layout, hosts = self._site.sensors, self._plant.hosts
        sensors, gpus = self._read_sensors(elapsed_s), self._read_hosts(elapsed_s)
        fast_w = self._read_fast_meters()
        frames = []
        for domain, placement in enumerate(hosts.placements):
            start, stop = hosts.slot_bounds[domain : domain + 2]
            frame = PowerFrame(
                tick=tick,
                domain=domain,
                origin=Origin.SIMULATED,
                layout=layout.digests[domain],
                sensors=sensors.cut(*layout.domain_bounds[domain : domain + 2]),
                placement=placement,
                gpus=GpuReadings(
                    gpus.cut(start, stop), self._applied_w[start:stop], self._throttle[start:stop]
                ),
                fast_w=fast_w.get(domain),
                interval_ms=TICK_MS
                * self._msb_poll_s
                // (self._ranges.msb_hz if domain in fast_w else 1),
            )
            frames.append(frame)
        return frames

    def _read_sensors(self, elapsed_s: int) -> Readings:
        layout, electrics = self._site.sensors, self._plant.electrics
        psu_w = electrics.power_w[layout.psu_rack] * electrics.psu_share
        # A PDU's meter runs on the power that it measures. Others read zero when that is gone.
        powered = (electrics.alive | (self._site.tree.level != Level.PDU))[layout.metered]
        line_w = electrics.line_w[self._line_rows].ravel()
        meter_w, line_w = self._as_metered(electrics.power_w[layout.metered], line_w)
        joined = join_readings(
            [
                self._meters.read(elapsed_s, meter_w, powered),
                self._psu_power.read(elapsed_s, psu_w),
                self._psu_state.read(elapsed_s, electrics.psu_ok.astype(np.float64)),
                self._lines.read(elapsed_s, line_w, powered[self._line_meter]),
            ]
        )
        order = self._order
        return Readings(joined.values[order], joined.covered_ms[order], joined.age_ms[order])

    def _as_metered(self, meter_w: F64, line_w: F64) -> list[F64]:
        """Late and averaged. Before the run, all stood as in its first second."""
        past_w, now_w = self._past_w, np.concatenate([meter_w, line_w])
        past_w.extend([now_w] * (1 if past_w else past_w.maxlen or 1))
        shown_w = np.mean(list(islice(past_w, self._ranges.meter_mean)), axis=0)
        return np.split(shown_w, [len(meter_w)])

    def _read_hosts(self, elapsed_s: int) -> Readings:
        plant, slots = self._plant, self._plant.hosts.slots
        gpus_w = (plant.draw.mean_w * plant.workload.rack_gpus)[slots]
        power = self._hosts.read(elapsed_s, gpus_w, ~plant.electrics.dark[slots])
        at_cap = plant.draw.at_cap & ~plant.braked
        throttle = (at_cap * Throttle.CAP.value | plant.braked * Throttle.BRAKE.value)[slots]
        updated = self._hosts.updated
        self._throttle = np.where(updated, throttle, self._throttle).astype(np.uint8)
        applied_w = np.where(updated, plant.reported_w[slots], self._applied_w)
        self._applied_w = applied_w.astype(np.float32)
        return power

    def _read_fast_meters(self) -> dict[int, F32]:
        samples, tree = self._ranges.msb_hz, self._site.tree
        if samples == 1:
            return {}
        true_w = self._plant.msb_samples_w(samples)
        noise = self._ranges.meter_error / 2 * self._rng.uniform(-1, 1, true_w.shape)
        sensed_w = (true_w * self._meter_gain[tree.heads, None] * (1 + noise)).astype(np.float32)
        working = np.isin(tree.heads, self._site.sensors.metered[self._meters.updated])
        return {domain: sensed_w[domain] for domain in np.flatnonzero(working).tolist()}
