"""One pass over a trace in time order, to learn what replaying it needs to know beforehand."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from wattkeep.ingest.formats.batch import Skip, SkipTally
from wattkeep.ingest.framing.sensor_row import stable_order
from wattkeep.ingest.sources.files.spool import Records
from wattkeep.model.arrays import F64, I64, Bools

_STRAY_MS = 300 * 86_400_000
_STRAY_MOMENTS = 3
_OCTAVES = 36
_NONE = np.iinfo(np.int64).min


@dataclass(frozen=True)
class Settled:
    """A block with one reading for each device and moment, in time order."""

    records: Records
    duplicates: Records
    merged: Records
    """Readings that went into the mean of another with the same device and time."""


def settle(records: Records, devices: int) -> Settled:
    """Drop repeats. Readings that share a time but differ are averaged, so order never matters."""
    by_device = stable_order(records["device"], devices)
    device, time_ms = records["device"][by_device], records["time_ms"][by_device]
    again = np.concatenate([[False], (device[1:] == device[:-1]) & (time_ms[1:] == time_ms[:-1])])
    if not again.any():
        return Settled(records, records[:0], records[:0])
    firsts, group = np.flatnonzero(~again), np.cumsum(~again) - 1
    watts = records["watts"][by_device].astype(np.float64)
    differ = (np.minimum.reduceat(watts, firsts) < np.maximum.reduceat(watts, firsts))[group]
    settled = records.take(by_device[firsts])
    settled["watts"] = np.bincount(group, watts) / np.bincount(group)
    return Settled(
        settled.take(np.argsort(by_device[firsts])),
        records.take(np.sort(by_device[again & ~differ])),
        records.take(np.sort(by_device[again & differ])),
    )


@dataclass
class _Era:
    """Readings with no gap of most of a year between them."""

    first_ms: int
    last_ms: int
    moments: int = 0


class Survey:
    def __init__(
        self, devices: int, least_gap_ms: int, places: Callable[[Records], Iterator[str]]
    ) -> None:
        self.skips = SkipTally()
        self.readings = np.zeros(devices, np.int64)
        self.merged = 0
        self.first_merged = ""
        self._least_gap_ms, self._places = least_gap_ms, places
        self._gaps = [np.empty((0, 2), np.int64)]
        self._eras: list[_Era] = []
        self._sum_w = np.zeros(devices)
        self._last_ms = np.full(devices, _NONE)
        # Each device's intervals by octave, from which quantiles come in constant memory.
        self._intervals = np.zeros((devices, _OCTAVES), np.int64)
        self._interval_sums_ms = np.zeros((devices, _OCTAVES), np.int64)

    def add(self, block: Records) -> None:
        devices = len(self.readings)
        settled = settle(block, devices)
        self.skips.add(Skip.DUPLICATE, len(settled.duplicates), self._places(settled.duplicates))
        self.merged += len(settled.merged)
        self.first_merged = self.first_merged or next(self._places(settled.merged), "")
        records = settled.records
        self.readings += np.bincount(records["device"], minlength=devices)
        self._sum_w += np.bincount(records["device"], records["watts"], devices)
        self._add_moments(records["time_ms"])
        self._add_intervals(records)

    @property
    def first_ms(self) -> int:
        return self._eras[0].first_ms

    @property
    def last_ms(self) -> int:
        return self._eras[-1].last_ms

    @property
    def mean_w(self) -> F64:
        """Of each device's readings, unweighted."""
        return self._sum_w / np.maximum(self.readings, 1)

    def gaps(self, longer_than_ms: int) -> I64:
        """Rows of the last reading before a silence of all devices, and the first after it."""
        gaps = np.concatenate(self._gaps)
        return np.asarray(gaps[gaps[:, 1] - gaps[:, 0] > longer_than_ms])

    def strays(self) -> list[tuple[int, int]]:
        """The spans of lone moments that lie years from a larger body of readings."""
        most = max(era.moments for era in self._eras)
        lone = (era for era in self._eras if era.moments <= min(_STRAY_MOMENTS, most // 2))
        return [(era.first_ms, era.last_ms) for era in lone]

    def intervals_ms(self, quantile: float, among: Bools) -> F64:
        """That quantile of the sampling intervals, for each device with enough of them."""
        reached = self._intervals[among].cumsum(axis=1)
        counts = reached[:, -1]
        enough = counts >= np.clip(counts.max(initial=0), 1, 5)
        rank = np.floor(quantile * (counts[enough] - 1))
        octave = (reached[enough] > rank[:, None]).argmax(axis=1)
        device = np.flatnonzero(among)[enough]
        return np.asarray(self._interval_sums_ms[device, octave] / self._intervals[device, octave])

    def _add_moments(self, time_ms: I64) -> None:
        moments = time_ms[np.diff(time_ms, prepend=time_ms[0] - 1) > 0]
        if not self._eras:
            self._eras.append(_Era(int(moments[0]), int(moments[0])))
        before = np.concatenate([[self.last_ms], moments[:-1]])
        silence_ms = moments - before
        self._gaps.append(np.column_stack([before, moments])[silence_ms > self._least_gap_ms])
        for i, part in enumerate(np.split(moments, np.flatnonzero(silence_ms > _STRAY_MS))):
            if i:
                self._eras.append(_Era(int(part[0]), int(part[0])))
            if len(part):
                self._eras[-1].last_ms = int(part[-1])
                self._eras[-1].moments += len(part)

    def _add_intervals(self, records: Records) -> None:
        order = stable_order(records["device"], len(self.readings))
        device, time_ms = records["device"][order].astype(np.int64), records["time_ms"][order]
        firsts = np.flatnonzero(np.diff(device, prepend=-1))
        before_ms = np.roll(time_ms, 1)
        before_ms[firsts] = self._last_ms[device[firsts]]
        self._last_ms[device[firsts]] = time_ms[np.roll(firsts, -1) - 1]
        known = before_ms != _NONE
        interval_ms = time_ms[known] - before_ms[known]
        octave = np.minimum(np.log2(interval_ms.astype(np.float32)) + 0.5, _OCTAVES - 1)
        cell = device[known] * _OCTAVES + octave.astype(np.int64)
        np.add.at(self._intervals.reshape(-1), cell, 1)
        np.add.at(self._interval_sums_ms.reshape(-1), cell, interval_ms)
