"""The times of a fault log: dates, Unix times, or a count of some unit from the log's start."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wattkeep.ingest.formats.batch import ReadOptions
from wattkeep.ingest.formats.time_cells import TimeCells, looks_like_date
from wattkeep.ingest.formats.unix_time import MS_PER_UNIT, unix_unit
from wattkeep.ingest.inventory.cells import amount
from wattkeep.schema.documents import refuse_lines

SECONDS_PER_UNIT = {
    spelling: size_s
    for size_s, spellings in {
        0.001: "ms",
        1.0: "s sec secs second seconds",
        60.0: "m min mins minute minutes",
        3600.0: "h hr hrs hour hours",
        86_400.0: "d day days",
    }.items()
    for spelling in spellings.split()
}
# Thirty years, or 2001. No log is that long, and none that old.
_UNIX_FROM_S = 1e9
_LATEST_S = 1e10


@dataclass(frozen=True)
class TimeCell:
    text: str
    line: int
    unit: str | None
    """Of a bare number."""


def read_times(
    cells: Sequence[TimeCell], source: str, options: ReadOptions, mark: str | None = "."
) -> tuple[list[float], str]:
    """Seconds from the start of the log, and how they were taken. Raises InputError."""
    dated = [cell for cell in cells if looks_like_date(cell.text) and len(cell.text) > 7]
    dates_s, zone = _dates_s(dated, source, options)
    times_s: list[float] = []
    problems = []
    for cell in cells:
        try:
            time_s = dates_s[cell.text] if cell.text in dates_s else _number_s(cell, mark)
            if not 0 <= time_s < _LATEST_S:
                raise ValueError(_no_time(cell))
            if times_s and (time_s >= _UNIX_FROM_S) != (times_s[0] >= _UNIX_FROM_S):
                raise ValueError(
                    f'"{cell.text}" and "{cells[0].text}" do not count from the same moment; '
                    "write all as dates, or all from the start of the log"
                )
            times_s.append(time_s)
        except ValueError as error:
            problems.append(f"{source}:{cell.line}: {error}")
    refuse_lines(problems)
    if (first_s := min(times_s)) >= _UNIX_FROM_S:
        taken = f"The log is taken to begin with its first event.{zone}"
    else:
        units = sorted({cell.unit for cell in cells if cell.unit and cell.text[-1].isdigit()})
        first_s, taken = 0, "The log is taken to begin at time 0"
        taken += f", and bare numbers to count {' or '.join(units)}." if units else "."
    # Whole milliseconds, so that one moment in two spellings is the same number.
    return [round(time_s - first_s, 3) for time_s in times_s], taken


def _dates_s(
    cells: Sequence[TimeCell], source: str, options: ReadOptions
) -> tuple[dict[str, float], str]:
    if not cells:
        return {}, ""
    reader, texts = TimeCells(source, None, options), [cell.text for cell in cells]
    # Rows are in no order of time, so each cell is a device of its own.
    codes, lines = np.arange(len(cells), dtype=np.int32), np.array([each.line for each in cells])
    times_ms = reader.read(texts, codes, lines, codes, texts)
    if reader.assumed.get("zone") == "none":
        times_ms[:] = np.nan
    zone = reader.assumed.get("zone", "as written")
    return dict(zip(texts, (times_ms / 1000).tolist(), strict=True)), f" Its zone is {zone}."


def _number_s(cell: TimeCell, mark: str | None) -> float:
    try:
        number, word = amount(cell.text, mark)
    except ValueError as error:
        raise ValueError(error if "may be" in str(error) else _no_time(cell)) from None
    if unit := word.lower() or cell.unit:
        time_s = number * SECONDS_PER_UNIT.get(unit, math.nan)
        if word or time_s < _LATEST_S:
            return time_s
    if number < _UNIX_FROM_S:
        if unit:
            raise ValueError(_no_time(cell))
        raise ValueError(f'"{cell.text}" has no unit; write it like 3.5d, or pass --time-unit')
    return number * MS_PER_UNIT[unix_unit(number)] / 1000


def _no_time(cell: TimeCell) -> str:
    return f'"{cell.text[:80]}" is not a time; write it like 2026-03-01T14:00:00Z, or like 3.5d'
