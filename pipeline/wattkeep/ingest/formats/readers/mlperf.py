"""MLPerf power logs: `:::MLLOG {...}` events, one file for each node."""

import math
from collections import defaultdict
from collections.abc import Iterator

import msgspec
import numpy as np

from wattkeep.ingest.formats.batch import Batch, ReadOptions, Sieve, Skip
from wattkeep.ingest.formats.tables.power_cells import NO_VALUE_WORDS, flag_unit
from wattkeep.ingest.formats.text import Chunk, Text
from wattkeep.ingest.formats.unix_time import EARLIEST_MS, LATEST_MS
from wattkeep.model.units import WATTS_PER_UNIT

_MARK = ":::MLLOG"
_KEY = "power_reading"


class _Event(msgspec.Struct):
    key: str = ""
    time_ms: object = None
    value: object = None


_DECODER = msgspec.json.Decoder(_Event)


def read_mlperf(text: Text, options: ReadOptions) -> Iterator[Batch] | None:
    if not any(_MARK in line for line in text.head):
        return None
    return (_read_chunk(chunk, text.label, flag_unit(options) or "W") for chunk in text.chunks())


def _read_chunk(chunk: Chunk, device: str, unit: str) -> Batch:
    rows = []
    skipped = defaultdict(list)
    for number, line in enumerate(chunk.data.decode().split("\n"), chunk.first_line):
        _, mark, payload = line.partition(_MARK)
        if not (mark or (chunk.unfinished and line and _MARK.startswith(line))):
            continue
        try:
            event = _DECODER.decode(payload)
        except (msgspec.DecodeError, RecursionError):
            skipped[Skip.CUT_SHORT if chunk.unfinished else Skip.BAD_JSON].append(number)
            continue
        if event.key != _KEY:
            continue
        if str(event.value).lower() in NO_VALUE_WORDS:
            skipped[Skip.NO_VALUE].append(number)
        else:
            rows.append((number, _number(event.time_ms), _number(event.value)))
    lines, time_ms, written = np.array(rows, np.float64).reshape(-1, 3).T
    sieve = Sieve(lines.astype(np.int64))
    for reason, numbers in skipped.items():
        sieve.note(reason, np.array(numbers, np.int64))
    with np.errstate(over="ignore"):
        watts = written * WATTS_PER_UNIT[unit]
    sieve.drop(Skip.BAD_TIME, ~((time_ms >= EARLIEST_MS) & (time_ms <= LATEST_MS)))
    sieve.drop_unusable_power(written, watts)
    kept = sieve.kept
    assumed = {
        "format": "MLPerf power log",
        "time_column": "time_ms",
        "device_column": "the file's name",
        "power_column": _KEY,
        "unit": unit,
        "zone": "UTC",
    }
    return Batch(
        time_ms[kept].astype(np.int64),
        np.zeros(int(kept.sum()), np.int32),
        watts[kept],
        sieve.line[kept],
        (device,),
        sieve.skipped,
        assumed,
    )


def _number(value: object) -> float:
    try:
        return float(str(value))
    except ValueError:
        return math.nan
