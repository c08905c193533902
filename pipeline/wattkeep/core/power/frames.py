"""Checks that a power frame fits the site, and lays the frames of one tick end to end."""

from collections.abc import Sequence, Sized

import numpy as np

from wattkeep.model.arrays import F32
from wattkeep.model.errors import InputError
from wattkeep.model.frames import GpuReadings, PowerFrame, absent_readings, join_readings
from wattkeep.model.jobs import Placement
from wattkeep.model.site import Site
from wattkeep.model.tree import Level


def check_frame(frame: PowerFrame, site: Site, known: Placement | None) -> None:
    """`known` is the domain's latest placement, and None if the stage does not serve it."""
    if known is None:
        problem = "this stage does not serve that domain"
    elif frame.layout != site.sensors.digests[frame.domain]:
        problem = "its sensors differ from this site's; give both ends the same site file"
    elif not (_lengths_fit(frame, site) and _placement_fits(frame, site, known)):
        problem = "its arrays do not fit its layout and placement"
    else:
        return
    raise InputError(f"frame of domain {frame.domain} at tick {frame.tick}: {problem}")


def _lengths_fit(frame: PowerFrame, site: Site) -> bool:
    sensors, placement, gpus = frame.sensors, frame.placement, frame.gpus
    start, stop = site.sensors.domain_bounds[frame.domain : frame.domain + 2]
    if not stop - start == len(sensors.values) == len(sensors.covered_ms) == len(sensors.age_ms):
        return False
    columns: list[Sized] = [placement.job, placement.rack, placement.gpus]
    if gpus is not None:
        power = gpus.power
        columns += [power.values, power.covered_ms, power.age_ms, gpus.applied_w, gpus.throttle]
        columns += [each for each in (gpus.silent, gpus.median_w) if each is not None]
    return len(set(map(len, columns))) == 1


def _placement_fits(frame: PowerFrame, site: Site, known: Placement) -> bool:
    placement = frame.placement
    if placement.key == known.key:
        return len(placement.job) == len(known.job)
    start, stop = site.tree.domain_bounds[frame.domain : frame.domain + 2]
    racks = np.flatnonzero(site.tree.level[start:stop] == Level.RACK)
    return bool(
        np.isin(placement.rack, racks).all()
        and (placement.gpus > 0).all()
        and np.array_equal(np.unique(placement.job), np.arange(len(placement.jobs)))
        and len({job.name for job in placement.jobs}) == len(placement.jobs)
    )


def join_gpus(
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
        _join_optional(parts, [part.silent for part in parts]),
        _join_optional(parts, [part.median_w for part in parts]),
    )


def _join_optional(parts: Sequence[GpuReadings], columns: Sequence[F32 | None]) -> F32 | None:
    if all(column is None for column in columns):
        return None
    pairs = zip(parts, columns, strict=True)
    return np.concatenate([np.zeros_like(p.applied_w) if c is None else c for p, c in pairs])


def _absent_gpus(slots: int) -> GpuReadings:
    return GpuReadings(
        absent_readings(slots), np.zeros(slots, np.float32), np.zeros(slots, np.uint8)
    )
