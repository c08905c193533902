"""A measured speed curve: a table of GPU limits, and the speed at each in any unit."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from statistics import fmean

from wattkeep.ingest.formats.tables.sheet import find_sheet, read_text
from wattkeep.ingest.inventory.cells import amount, decimal_mark, sheet_unit, unit_factor
from wattkeep.model.errors import InputError

_LIMIT = re.compile(r"cap|limit|power|watt|tdp", re.IGNORECASE)
_SPEED = re.compile(r"speed|throughput|perf|tokens|samples|flops|steps", re.IGNORECASE)
# Time for a step falls as speed rises, and speed for each watt is not speed.
_NOT_SPEED = re.compile(r"time|latency|(?:/|per[ _]?)(?:w|watt|j|joule)\b", re.IGNORECASE)


def _columns(titles: Sequence[str]) -> tuple[list[int], list[int]]:
    usable = [(i, title) for i, title in enumerate(titles) if not _NOT_SPEED.search(title)]
    speeds = [i for i, title in usable if _SPEED.search(title)]
    limits = [i for i, title in usable if _LIMIT.search(title) and i not in speeds]
    named = [i for i in limits if re.search("cap|limit", titles[i], re.IGNORECASE)]
    return named or limits, speeds


def read_speed_curve(path: Path) -> tuple[tuple[float, float], ...]:
    """Repeats are averaged, and the highest limit has speed 1. Raises InputError."""
    table = find_sheet(read_text(path), str(path), lambda row: all(_columns(row)))
    if table is None:
        raise InputError(f"{path}:1: there is no header; begin with the line `cap_w,speed`")
    titles = table.header.cells
    for found in (columns := _columns(titles)):
        if len(found) > 1:
            both = " and ".join(f'"{titles[i]}"' for i in found[:2])
            raise InputError(f"{path}:{table.header.line}: {both} could both be meant; keep one")
    (limit,), (speed,) = columns
    title_unit = next(filter(None, map(sheet_unit, re.findall(r"[^\W_]+", titles[limit]))), "W")
    mark = decimal_mark([cell for row in table.rows for cell in row.cells], table.separator)
    points, lines = defaultdict(list), {}
    for row in table.rows:
        try:
            if cause := table.overflow(row):
                raise ValueError(cause)
            (number, word), (rate, sign) = (amount(row.cells[i], mark) for i in (limit, speed))
            if not (unit := sheet_unit(word) if word else title_unit):
                raise ValueError(f'"{row.cells[limit]}" is not a power; write it like 900 or 900W')
            if number <= 0 or rate <= 0:
                raise ValueError("a limit and a speed must both be above zero")
        except ValueError as error:
            raise InputError(f"{path}:{row.line}: {error}") from None
        points[number * unit_factor(unit)].append(rate / 100 if sign == "%" else rate)
        lines[number * unit_factor(unit)] = row.line
    curve = sorted((limit_w, fmean(rates)) for limit_w, rates in points.items())
    if len(curve) < 2:
        raise InputError(f"{path}: a curve needs speeds at two limits or more")
    for (low_w, slow), (high_w, fast) in pairwise(curve):
        if fast < slow:
            raise InputError(
                f"{path}:{lines[high_w]}: the speed falls from {slow:g} at {low_w:g} W to {fast:g} "
                f"at {high_w:g} W; more power cannot slow a GPU, so measure again or drop a point"
            )
    return tuple((limit_w, rate / curve[-1][1]) for limit_w, rate in curve)
