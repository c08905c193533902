"""Times that are written as text beside metrics. They are read as a table's are, with its flags."""

import numpy as np

from wattkeep.ingest.formats.batch import ReadOptions, Skip
from wattkeep.ingest.formats.metrics.batching import Parsed
from wattkeep.ingest.formats.tables.header import time_unit
from wattkeep.ingest.formats.time_cells import TimeCells
from wattkeep.ingest.mapping.subjects import subject_of
from wattkeep.model.arrays import I32


class Stamps:
    def __init__(self, source: str, key: str, options: ReadOptions) -> None:
        """`key` is what the input calls the time."""
        self._source, self._key, self._has_zone = source, key, bool(options.tz)
        self._times = TimeCells(source, time_unit(key), options)
        self._stamps: dict[int, str] = {}

    def add(self, parsed: Parsed, stamp: str) -> None:
        """Take the time of the metric that is added next."""
        self._stamps[len(parsed.metrics)] = stamp

    def apply(self, parsed: Parsed) -> None:
        """Give the metrics their times. Those whose time cannot be read are skipped."""
        times, rows = self._times, list(self._stamps)
        if not rows:
            return
        texts, codes = _factorized(list(self._stamps.values()))
        # Only the hour that a zone repeats needs to know each row's device.
        metrics = (parsed.metrics[row] for row in rows)
        devices = [str(subject_of(m)) for m in metrics] if self._has_zone else [""] * len(rows)
        names, device = _factorized(devices)
        line = np.array(parsed.lines, np.int64)[rows]
        time_ms = times.read(texts, codes, line, device, names)
        unreadable = set()
        for row, at_ms in zip(rows, time_ms.tolist(), strict=True):
            if at_ms == at_ms:
                parsed.metrics[row] = parsed.metrics[row]._replace(time_ms=int(at_ms))
            else:
                unreadable.add(row)
                place, stamp = f"{self._source}:{parsed.lines[row]}", self._stamps[row][:40]
                message = f"{place}: {stamp!r} is not a time; check --time-column"
                parsed.skip(parsed.lines[row], Skip.BAD_TIME, message)
        if unreadable:
            parsed.lines = [n for row, n in enumerate(parsed.lines) if row not in unreadable]
            parsed.metrics = [m for row, m in enumerate(parsed.metrics) if row not in unreadable]
        parsed.assumed |= times.assumed
        if "time" in times.assumed:
            parsed.assumed["time"] = f"{self._key} ({times.assumed['time']})"
        parsed.notes += times.notes
        self._stamps = {}


def _factorized(texts: list[str]) -> tuple[list[str], I32]:
    index: dict[str, int] = {}
    codes = np.array([index.setdefault(text, len(index)) for text in texts], np.int32)
    return list(index), codes
