"""The bandwidth that planes and jobs had through a run. Only those that lost some are drawn.

A job has the capacity of its worst rack, because a collective waits for its slowest NIC.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from wattkeep.model.arrays import F64, I64
from wattkeep.store.queries.fabric import capacity_dips
from wattkeep.store.queries.jobs import JobRackRow, is_a_job, placements
from wattkeep.store.queries.power import devices
from wattkeep.store.reading import Run
from wattkeep_sinks.views.lines import line

PLANES_DRAWN = 8
JOBS_DRAWN = 6


class _Dip(NamedTuple):
    start: int
    stop: int
    capacity: float


class _Stay(NamedTuple):
    """A job on one rack."""

    rack: str
    gpus: int
    start: int
    stop: int


@dataclass(frozen=True)
class _History:
    name: str
    edges: I64
    capacity: F64
    """From each edge to the next."""
    loss: float
    """The higher, the sooner it is drawn."""


def plane_capacity(run: Run, end: int) -> dict[str, Any] | None:
    """The planes that lost most capacity × time, of all networks."""
    planes = {each["name"]: each["planes"] for each in run.metadata["site"]["networks"]}
    histories = []
    for (network, plane), rows in run.table("plane").groupby(["network", "plane"]):
        ticks, capacity = rows["tick"].to_numpy(np.int64), rows["capacity"].to_numpy(np.float64)
        edges = np.append(ticks, max(end, ticks[-1] + 1))
        name = str(network) if planes.get(network) == 1 else f"{network}/plane{plane}"
        histories.append(_History(name, edges, capacity, _lost_s(edges, capacity)))
    return _worst(histories, PLANES_DRAWN)


def job_capacity(run: Run, end: int) -> dict[str, Any] | None:
    """The jobs that lost most capacity × time × GPUs."""
    dips = defaultdict(list)
    for row in capacity_dips(run, end):
        dips[row["rack"]].append(_Dip(row["tick"], row["stop"], row["capacity"]))
    if not dips:
        return None
    histories = [
        _job_history(job, held, suffered)
        for job, held in _stays(run, end).items()
        if is_a_job(run, job)
        if (suffered := [dip for stay in held for dip in _during(dips[stay.rack], stay)])
    ]
    return _worst(histories, JOBS_DRAWN)


def _stays(run: Run, end: int) -> dict[str, list[_Stay]]:
    """By job. A placement covers a whole domain, so the next ends it even for a rack it omits."""
    feed_of = {row["device"]: row["feeds"][0] for row in devices(run) if row["feeds"]}

    def msb_of(device: str) -> str:
        return msb_of(feed_of[device]) if device in feed_of else device

    by_msb: dict[str, dict[int, list[JobRackRow]]] = defaultdict(lambda: defaultdict(list))
    for row in placements(run):
        by_msb[msb_of(row["rack"])][row["tick"]].append(row)
    stays = defaultdict(list)
    for by_tick in by_msb.values():
        for start, stop in pairwise([*sorted(by_tick), end]):
            for row in by_tick[start] if start < stop else ():
                stays[row["job"]].append(_Stay(row["rack"], row["gpus"], start, stop))
    return stays


def _during(dips: Sequence[_Dip], stay: _Stay) -> Iterator[_Dip]:
    for i in range(bisect_right(dips, stay.start, key=lambda dip: dip.stop), len(dips)):
        start, stop, capacity = dips[i]
        if start >= stay.stop:
            return
        yield _Dip(max(start, stay.start), min(stop, stay.stop), capacity)


def _job_history(job: str, stays: Sequence[_Stay], dips: Sequence[_Dip]) -> _History:
    distinct = set(dips)  # A switch's fault is the same dip on every rack under it.
    spans: list[_Stay | _Dip] = [*stays, *distinct]
    edges = np.unique([tick for each in spans for tick in (each.start, each.stop)])
    at = {tick: i for i, tick in enumerate(edges.tolist())}
    gpus = np.zeros(len(edges) - 1)
    for stay in stays:
        gpus[at[stay.start] : at[stay.stop]] += stay.gpus
    capacity = np.where(gpus > 0, 1.0, np.nan)
    for dip in distinct:
        during = capacity[at[dip.start] : at[dip.stop]]
        np.minimum(during, dip.capacity, out=during)
    return _History(job, edges, capacity, _lost_s(edges, capacity, gpus))


def _lost_s(edges: I64, capacity: F64, weight: F64 | float = 1.0) -> float:
    return float(np.nansum((1 - capacity) * np.diff(edges) * weight))


def _worst(histories: Sequence[_History], most: int) -> dict[str, Any] | None:
    hurt = [each for each in histories if each.loss > 0]
    if not hurt:
        return None
    drawn = []
    for each in sorted(hurt, key=lambda each: (-each.loss, each.name))[:most]:
        capacity = line(each.edges[:-1], each.capacity, np.diff(each.edges), steps=True)
        drawn.append({"name": each.name, "capacity": capacity})
    return {"total": len(hurt), "worst": drawn}
