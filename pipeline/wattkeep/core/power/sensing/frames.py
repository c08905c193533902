"""Checks that a power frame fits the site, and lays the frames of one tick end to end."""

from collections.abc import Sequence

import numpy as np

from wattkeep.model.arrays import F32
from wattkeep.model.errors import InputError
from wattkeep.model.jobs import Placement
from wattkeep.model.messages.frames import (
    GpuReadings,
    PowerFrame,
    Readings,
    absent_readings,
    join_readings,
)
from wattkeep.model.topology.site import Site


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
    bounds, slots = site.sensors.domain_bounds, len(placement.job)
    if not (
        _has_length(sensors, bounds[frame.domain + 1] - bounds[frame.domain])
        and slots == len(placement.rack) == len(placement.gpus)
    ):
        return False
    return gpus is None or (
        _has_length(gpus.power, slots)
        and slots == len(gpus.applied_w) == len(gpus.throttle)
        and (gpus.silent is None or slots == len(gpus.silent))
        and (gpus.median_w is None or slots == len(gpus.median_w))
    )


def _has_length(readings: Readings, length: int) -> bool:
    return length == len(readings.values) == len(readings.covered_ms) == len(readings.age_ms)


def _placement_fits(frame: PowerFrame, site: Site, known: Placement) -> bool:
    placement = frame.placement
    if placement.key == known.key:
        return len(placement.job) == len(known.job)
    start, stop = site.tree.domain_bounds[frame.domain : frame.domain + 2]
    racks = np.flatnonzero(site.tree.is_rack[start:stop])
    return bool(
        set(placement.rack.tolist()) <= set(racks.tolist())
        and (placement.gpus > 0).all()
        and set(placement.job.tolist()) == set(range(len(placement.jobs)))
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
