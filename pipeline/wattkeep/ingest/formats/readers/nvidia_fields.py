"""The fields of an nvidia-smi log that was saved with `noheader`, told from their cells."""

import re
from dataclasses import replace

from wattkeep.ingest.formats.batch import ReadOptions
from wattkeep.ingest.formats.tables.csv_layout import CsvLayout, is_number
from wattkeep.ingest.formats.tables.csv_lines import split_cells
from wattkeep.ingest.formats.time_cells import looks_like_date
from wattkeep.model.errors import InputError

_STAMP = re.compile(r"\d{4}/\d\d/\d\d \d\d:\d\d:\d\d\.\d{3}")
_WATTS = re.compile(r"\d+\.\d\d W")
# Of the usual fields, only power and its limits are written with two decimals.
_BARE_WATTS = re.compile(r"\d{1,4}\.\d\d")
_WHOLE_WATTS = re.compile(r"\d+\.00(?: W)?")
_SHAPES = {
    "timestamp": _STAMP,
    "uuid": re.compile(r"GPU-[0-9a-f-]+"),
    "pci.bus_id": re.compile(r"[0-9A-F]{4,8}:[0-9A-F]{2}:[0-9A-F]{2}\.\d"),
}
_OTHER_FIELD = re.compile(r"P\d+|0x\w+|[\d.]+ ?\S*|\[.*\]|(?:Not )?Active|.*(?:NVIDIA|Tesla|RTX).*")


def guess_header(source: str, head: list[str], options: ReadOptions) -> CsvLayout | None:
    """None unless the lines are nvidia-smi's. Columns that are not needed stay nameless."""
    written = [(number, line) for number, line in enumerate(head, 1) if line.strip()]
    first = split_cells(written[0][1], ",")
    timed = any(
        looks_like_date(cell) or (cell[:10].isdigit() and len(cell) >= 10) for cell in first
    )
    if not (any(map(_STAMP.fullmatch, first)) if timed else any(map(_WATTS.fullmatch, first))):
        return None
    rows = [tuple(split_cells(line, ",")) for _, line in written]
    start = written[0][0]
    sample = tuple(row for row in rows if len(row) == len(first))
    layout = CsvLayout(",", ("",) * len(first), start, start, sample)
    header = [_name(layout.values(column)) for column in range(len(first))]
    for column, name in enumerate(header):
        cells = set(layout.values(column))
        if not name and len(cells) > 1 and not all(map(_OTHER_FIELD.fullmatch, cells)):
            return None
        if name in header[:column]:
            header[column] = ""
    if options.power_column is None:
        header[_power(source, layout)] = "power.draw"
    return replace(layout, header=tuple(header))


def _name(cells: list[str]) -> str:
    for name, shape in _SHAPES.items():
        if 2 * sum(bool(shape.fullmatch(cell)) for cell in cells) > len(cells):
            return name
    # An index rises through each round, and each round is the same.
    gpus = list(dict.fromkeys(cells))
    if len(gpus) < 2 or not all(gpu.isdecimal() and len(gpu) < 3 for gpu in gpus):
        return ""
    repeats = all(cell == gpus[row % len(gpus)] for row, cell in enumerate(cells[: 3 * len(gpus)]))
    counts = gpus == [str(index) for index in range(len(gpus))]
    return "index" if repeats and counts else ""


def _power(source: str, layout: CsvLayout) -> int:
    def shaped(shape: re.Pattern[str]) -> list[int]:
        columns = ((c, layout.values(c)) for c in range(len(layout.header)))
        return [c for c, v in columns if 2 * sum(bool(shape.fullmatch(x)) for x in v) > len(v)]

    found = shaped(_WATTS) or shaped(_BARE_WATTS)
    numeric = [c for c in range(len(layout.header)) if any(map(is_number, layout.values(c)))]
    if not found and len(numeric) == 1 and any("." in cell for cell in layout.values(numeric[0])):
        found = numeric
    draws = [column for column in found if not _is_limit(layout.values(column))]
    if len(draws) == 1:
        return draws[0]
    cause = "none is plainly the power that was drawn"
    if draws:
        cause = f"several could be power ({layout.listed(draws)})"
    raise InputError(
        f"{source}:{layout.first_line}: nvidia-smi's columns have no header, and {cause}; "
        "give the number of power.draw with --power-column"
    )


def _is_limit(cells: list[str]) -> bool:
    """A limit is set in whole watts, and seldom changed."""
    return all(map(_WHOLE_WATTS.fullmatch, cells)) and len(set(cells)) <= max(1, len(cells) // 4)
