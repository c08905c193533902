"""Puts any number of readings in time order, in bounded memory.

Readings are written in sorted runs to one temporary file, which stays in memory while it is
small and has no name, so nothing is left behind. Input that is in order makes a single run.
"""

import tempfile
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from wattkeep.model.errors import RunError, os_cause

RECORD = np.dtype(
    [("time_ms", "i8"), ("device", "i4"), ("watts", "f4"), ("file", "u4"), ("line", "u4")]
)
OTHER_RECORD = np.dtype([("time_ms", "i8"), ("channel", "i8"), ("value", "f8")])
"""Of a reading that is not power. A port's counter needs all the digits."""
Records: TypeAlias = NDArray[np.void]

_IN_MEMORY_BYTES = 32 << 20


@dataclass
class _Run:
    start: int
    stop: int


class Spool:
    def __init__(
        self, run_rows: int = 1 << 19, block_rows: int = 1 << 17, record: np.dtype[np.void] = RECORD
    ) -> None:
        self._record = record
        self._run_rows, self._block_rows = run_rows, block_rows
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._runs: list[_Run] = []
        self._waiting: list[Records] = []
        self._waiting_rows = self._last_ms = 0

    def close(self) -> None:
        self._file.close()

    def add(self, records: Records) -> None:
        self._waiting.append(records)
        self._waiting_rows += len(records)
        if self._waiting_rows >= self._run_rows:
            self._write_run()

    def blocks(self) -> Iterator[Records]:
        """Everything, in time order. All the readings of one moment are in the same block."""
        self._write_run()
        unread = [_Run(run.start, run.stop) for run in self._runs]
        loaded = [np.empty(0, self._record) for _ in unread]
        rows = max(self._block_rows // max(1, len(unread)), self._block_rows // 32, 1)
        horizon_ms = None
        while any(run.start < run.stop for run in unread):
            open_runs = [i for i, run in enumerate(unread) if run.start < run.stop]
            for i in open_runs:
                if len(loaded[i]) < rows or loaded[i]["time_ms"][-1] == horizon_ms:
                    loaded[i] = _join([loaded[i], self._read(unread[i], rows)])
            # No run can still hold a reading from before the horizon.
            ends = [loaded[i]["time_ms"][-1] for i in open_runs if unread[i].start < unread[i].stop]
            horizon_ms = min(ends, default=np.iinfo(np.int64).max)
            cuts = [int(np.searchsorted(part["time_ms"], horizon_ms)) for part in loaded]
            if any(cuts):
                yield _in_order([part[:cut] for part, cut in zip(loaded, cuts, strict=True)])
                loaded = [part[cut:] for part, cut in zip(loaded, cuts, strict=True)]

    def _write_run(self) -> None:
        if not self._waiting_rows:
            return
        records = _in_order(self._waiting)
        self._waiting, self._waiting_rows = [], 0
        written = self._runs[-1].stop if self._runs else 0
        try:
            self._file.seek(written * self._record.itemsize)
            self._file.write(records.view(np.uint8).data)
            self._file.flush()
        except OSError as error:
            raise RunError(
                f"{tempfile.gettempdir()}: {os_cause(error)} while sorting the trace; "
                f"set TMPDIR to a folder with room for {self._record.itemsize} bytes a reading"
            ) from None
        if not self._runs or records["time_ms"][0] < self._last_ms:
            self._runs.append(_Run(written, written))
        self._runs[-1].stop += len(records)
        self._last_ms = int(records["time_ms"][-1])

    def _read(self, run: _Run, rows: int) -> Records:
        rows = min(rows, run.stop - run.start)
        self._file.seek(run.start * self._record.itemsize)
        run.start += rows
        return np.frombuffer(self._file.read(rows * self._record.itemsize), self._record)


def _join(parts: list[Records]) -> Records:
    # As bytes, because numpy copies records field by field.
    return np.concatenate([part.view(np.uint8) for part in parts]).view(parts[0].dtype)


def _in_order(parts: list[Records]) -> Records:
    records = _join(parts)
    time_ms = records["time_ms"]
    if (time_ms[1:] < time_ms[:-1]).any():
        return records.take(np.argsort(time_ms, kind="stable"))
    return records
