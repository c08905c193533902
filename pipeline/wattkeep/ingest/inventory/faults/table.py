"""Faults as a table: a row for each, with its node, start and end."""

import math
import re
from collections.abc import Sequence

from wattkeep.ingest.formats.batch import ReadOptions
from wattkeep.ingest.formats.tables.sheet import Row, Sheet, find_sheet
from wattkeep.ingest.inventory.cells import BLANKS, TOTAL, decimal_mark
from wattkeep.ingest.inventory.faults.events import unmatched_notes
from wattkeep.ingest.inventory.faults.times import SECONDS_PER_UNIT, TimeCell, read_times
from wattkeep.model.errors import InputError
from wattkeep.model.node_faults import FaultLog, NodeFault
from wattkeep.schema.documents import refuse_lines

_TITLES = {
    "node": re.compile(r"(?:node|host|server|machine)(?:id|name)?"),
    "start": re.compile(
        r"(?:fault|time)?(?:start|started|begin|from|down|failed)(?:time|at|date)?"
    ),
    "end": re.compile(r"(?:fault|time)?(?:end|ended|stop|until|to|up|repaired)(?:time|at|date)?"),
}
_NO_TIME = BLANKS | {"unknown", "none", "null", "nan", "nat", "na", "ongoing"}


def read_table(text: str, source: str, unit: str | None, options: ReadOptions) -> FaultLog:
    """Read a row for each fault. Raises InputError."""
    table = find_sheet(text, source, lambda titles: sum(map(bool, _columns(titles).values())))
    if table is None:
        raise InputError(f"{source}:1: there is no header; begin with the line `node,start,end`")
    node, *ends = _only_columns(table, source)
    units = {i: unit or _title(table.header.cells[i])[1] for i in ends}
    rows = [row for row in table.rows if not TOTAL.fullmatch(row.cells[0])]
    refuse_lines(
        [
            f"{source}:{row.line}: {cause}"
            for row in rows
            if (cause := _flaw(table, row, node, ends))
        ]
    )
    if not rows:
        raise InputError(f"{source}:{table.header.line}: no fault stands under the header")
    cells = {
        (row.line, i): TimeCell(row.cells[i], row.line, units[i])
        for row in rows
        for i in ends
        if row.cells[i].lower() not in _NO_TIME
    }
    mark = decimal_mark([cell.text for cell in cells.values()], table.separator)
    times_s, taken = read_times([*cells.values()], source, options, mark)
    at = dict(zip(cells, times_s, strict=True))
    faults = {
        row: NodeFault(
            row.cells[node],
            at.get((row.line, ends[0]), -math.inf),
            at.get((row.line, ends[1]), math.inf),
        )
        for row in rows
    }
    refuse_lines(
        [
            f'{source}:{row.line}: the end "{row.cells[ends[1]]}" comes before the start '
            f'"{row.cells[ends[0]]}"; correct one of them'
            for row, fault in faults.items()
            if fault.end_s < fault.start_s
        ]
    )
    early, late = ([row.line for row in rows if (row.line, i) not in at] for i in ends)
    notes = (taken, *unmatched_notes(early, late))
    return FaultLog(source, tuple(faults.values()), max(times_s), notes)


def _title(title: str) -> tuple[str, str | None]:
    """Its letters, and the unit that it ends in."""
    words = [each for each in re.findall("[a-z]+", title.lower()) if each not in ("in", "utc")]
    unit = words.pop() if len(words) > 1 and words[-1] in SECONDS_PER_UNIT else None
    return "".join(words), unit


def _columns(titles: Sequence[str]) -> dict[str, list[int]]:
    return {
        field: [i for i, title in enumerate(titles) if pattern.fullmatch(_title(title)[0])]
        for field, pattern in _TITLES.items()
    }


def _only_columns(table: Sheet, source: str) -> list[int]:
    titles, place = table.header.cells, f"{source}:{table.header.line}"
    columns = _columns(titles)
    for field, found in columns.items():
        if not found:
            raise InputError(f'{place}: no column is "{field}"; title three node, start and end')
        if len(found) > 1:
            both = " and ".join(f'"{titles[i]}"' for i in found[:2])
            raise InputError(f"{place}: {both} could both be the {field}; keep one")
    return [found[0] for found in columns.values()]


def _flaw(table: Sheet, row: Row, node: int, ends: Sequence[int]) -> str | None:
    if row.cells[node].lower() in BLANKS:
        return "the fault has no node; name it in every row"
    if all(row.cells[i].lower() in _NO_TIME for i in ends):
        return "the fault has neither a start nor an end; give at least one"
    return table.overflow(row)
