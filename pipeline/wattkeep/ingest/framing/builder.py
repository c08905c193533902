"""Frames from plain figures, for a program whose own plant drives a `Pipeline`."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from wattkeep.model.arrays import F64
from wattkeep.model.errors import InputError, unknown
from wattkeep.model.jobs import Job, Placement, place, unknown_job
from wattkeep.model.messages.frames import (
    TICK_MS,
    GpuReadings,
    Origin,
    PowerFrame,
    Readings,
    Throttle,
)
from wattkeep.model.topology.site import Site
from wattkeep.model.topology.wiring import LINES

_MOST_W = 1e12


@dataclass(frozen=True)
class GpuLoad:
    """The GPUs that one job has in one rack. Watts are for one GPU, and NaN is unknown."""

    job: Job | None
    """None for those that no job holds."""
    rack: str
    gpus: int
    draw_w: float = math.nan
    limit_w: float = math.nan
    """The limit that their hosts report."""
    throttled: bool = False
    """They say that this limit holds them back."""


class FrameBuilder:
    """Keeps nothing from one tick to the next, so whatever is not given is absent."""

    def __init__(self, site: Site, origin: Origin = Origin.SIMULATED) -> None:
        self._site, self._origin = site, origin
        names, layout = site.tree.names, site.sensors
        self._psus = {layout.psu_name(i): i for i in range(len(layout.psu_rack))}
        self._places = {names[i]: at for i, at in zip(layout.metered, layout.meter, strict=True)}
        """Each sensor's position in the frames."""
        for board, positions in zip(layout.line_metered, layout.line, strict=True):
            self._places |= {
                f"{names[board]}/{x}": at for x, at in zip(LINES, positions, strict=True)
            }
        self._places |= dict(zip(self._psus, layout.psu_power, strict=True))

    def frames(
        self,
        tick: int,
        power_w: Mapping[str, float],
        gpus: Iterable[GpuLoad] | None = None,
        failed_psus: Collection[str] = (),
    ) -> list[PowerFrame]:
        """One frame for each domain. Raises InputError.

        `power_w` is by name: a device, a line like `pdu-a/L1`, or a PSU like `r1/psu3`. A rack's
        watts are spread over its working PSUs. With no `gpus`, the site file's jobs run, and their
        hosts report nothing.
        """
        layout, values = self._site.sensors, self._sensor_values(power_w, failed_psus)
        loads = None if gpus is None else self._by_domain(gpus)
        frames = []
        for domain, digest in enumerate(layout.digests):
            sensors = _readings(values[slice(*layout.domain_bounds[domain : domain + 2])])
            hosts = (
                (self._site.placements[domain], None)
                if loads is None
                else self._hosts(domain, loads[domain])
            )
            frames.append(PowerFrame(tick, domain, self._origin, digest, sensors, *hosts))
        return frames

    def _sensor_values(self, power_w: Mapping[str, float], failed_psus: Collection[str]) -> F64:
        tree, layout = self._site.tree, self._site.sensors
        works = np.ones(len(layout.psu_rack))
        for name in failed_psus:
            if name not in self._psus:
                raise InputError(f"failed_psus: {unknown('PSU', name, self._psus)}")
            works[self._psus[name]] = 0
        values, racks_w = np.full(len(layout), np.nan), np.full(len(tree), np.nan)
        for name, watts in power_w.items():
            _check_watts(f"power_w[{name!r}]", watts)
            if name in tree.index:
                racks_w[tree.index[name]] = watts
            elif name not in self._places:
                raise InputError(
                    f"power_w: {unknown('sensor', name, [*tree.names, *self._places])}"
                )
        working = np.maximum(np.bincount(layout.psu_rack, works, len(tree)), 1)
        values[layout.psu_power] = (racks_w / working)[layout.psu_rack] * works
        for name in power_w.keys() & self._places.keys():
            values[self._places[name]] = power_w[name]
        is_known = ~np.isnan(values[layout.psu_power]) | (works == 0)
        values[layout.psu_ok] = np.where(is_known, works, np.nan)
        return values

    def _by_domain(self, loads: Iterable[GpuLoad]) -> Mapping[int, list[tuple[Job, GpuLoad]]]:
        """The GPUs of each rack that no job holds belong to an unknown one."""
        tree = self._site.tree
        free = Counter({each.name: each.gpus for each in tree.devices if each.gpus})
        jobs: dict[str, Job] = {}
        slots: dict[tuple[str, str], tuple[Job, GpuLoad]] = {}
        idle: dict[str, GpuLoad] = {}
        for load in loads:
            if load.rack not in free:
                raise InputError(f"gpus: {unknown('rack', load.rack, free)}")
            _check_watts(f"gpus: a draw in {load.rack}", load.draw_w)
            _check_watts(f"gpus: a limit in {load.rack}", load.limit_w)
            if load.job is None:
                idle[load.rack] = load
                continue
            job = _plain(load.job)
            if jobs.setdefault(job.name, job) != job:
                raise InputError(f"gpus: two different jobs are named {job.name}; rename one")
            if not 0 < load.gpus <= free[load.rack] or (load.rack, job.name) in slots:
                raise InputError(
                    f"gpus: {job.name} is given twice in {load.rack}, or its {load.gpus} GPUs "
                    f"do not fit the {free[load.rack]} that are free there"
                )
            slots[load.rack, job.name] = job, load
            free[load.rack] -= int(load.gpus)
        for rack, count in (+free).items():
            job = unknown_job(rack, count)
            slots[rack, job.name] = job, replace(idle.get(rack, GpuLoad(None, rack, 0)), gpus=count)
        by_domain = defaultdict(list)
        for rack, name in sorted(slots, key=lambda each: (tree.index[each[0]], each[1])):
            by_domain[tree.domain.item(tree.index[rack])].append(slots[rack, name])
        return by_domain

    def _hosts(
        self, domain: int, slots: list[tuple[Job, GpuLoad]]
    ) -> tuple[Placement, GpuReadings]:
        tree, loads = self._site.tree, [load for _, load in slots]
        head = tree.domain_bounds[domain]
        placement = place((job, tree.index[each.rack] - head, each.gpus) for job, each in slots)
        return placement, GpuReadings(
            _readings(np.array([each.draw_w * each.gpus for each in loads])),
            np.nan_to_num(np.array([each.limit_w for each in loads], np.float32)),
            np.array([Throttle.CAP * bool(each.throttled) for each in loads], np.uint8),
        )


def _plain(job: Job) -> Job:
    """With Python's numbers in place of numpy's, which no message can hold."""
    terms = int(job.priority), bool(job.pretraining), int(job.min_cap_w)
    return Job(str(job.name), int(job.gpus), *terms, job.terms.stated)


def _check_watts(what: str, watts: float) -> None:
    if watts < 0 or watts > _MOST_W:
        raise InputError(f"{what} is {watts}; give watts, or NaN for no reading")


def _readings(values: F64) -> Readings:
    covered_ms = (~np.isnan(values) * TICK_MS).astype(np.uint16)
    age_ms = np.full(len(values), TICK_MS, np.uint32)
    return Readings(np.nan_to_num(values).astype(np.float32), covered_ms, age_ms)
