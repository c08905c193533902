"""Where the table is in a file: its separator, its header and its first row."""

import csv
import re
from collections import Counter
from dataclasses import dataclass

from wattkeep.ingest.tables.header import names_power, names_time, time_unit, unit_word
from wattkeep.ingest.tables.time_cells import looks_like_date

SPACES = " "
COMMENTS = ("#", "//")
# Commas come late, because they also stand in numbers and dates.
_SEPARATORS = ("\t", ";", "|", ",", SPACES)
_NUMBER = re.compile(
    r"[-+−]?[.,]?\d[\d.,'\u2019\s]{0,40}(?:[eE][-+]?\d+)?\s?(?:[mkMG]?W|[wW]atts?|kw)?"
)
_SPACED_CELL = re.compile(
    r'"[^"]*"|\S+(?:(?<=\d) \d\d?:\d\d\S*(?: [AP]M\b)?| [(\[]\w+[)\]]|(?<=\d) [mkMG]?W(?!\S))?'
)


@dataclass(frozen=True)
class Grid:
    separator: str
    header: tuple[str, ...]
    """Empty names if the file has no header."""
    header_line: int
    first_line: int
    """The first line after the header."""
    sample: tuple[tuple[str, ...], ...]
    """Some rows of data, each as wide as the header."""

    def title(self, column: int) -> str:
        return self.header[column] or f"column {column + 1}"

    def cells(self, column: int) -> list[str]:
        return [row[column] for row in self.sample if row[column]]


def split_cells(line: str, separator: str) -> list[str]:
    if separator == SPACES:
        return [cell.strip('"') for cell in _SPACED_CELL.findall(line)]
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        cells = line.split(separator)
    return [cell.strip() for cell in cells]


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def find_grid(head: list[str]) -> Grid | None:
    """The separator is the one that gives the most rows of two or more numbers and dates."""
    tables = {
        separator: [split_cells(line.lstrip("#/ "), separator) for line in head]
        for separator in _SEPARATORS
        if any(separator in line for line in head)
    }
    comments = [line.lstrip().startswith(COMMENTS) for line in head]
    best: tuple[int, ...] = (0, 0, 0)
    grid = None
    for separator, rows in tables.items():
        values = [sum(is_number(cell) or looks_like_date(cell) for cell in row) for row in rows]
        named = next((i for i, row in enumerate(rows) if not values[i] and _is_header(row)), None)
        data = [
            i
            for i in range(0 if named is None else named + 1, len(rows))
            if values[i] and len(rows[i]) > 1 and not comments[i]
        ]
        full = [i for i in data if values[i] > 1]
        score = (named is not None and bool(data), len(full), named is not None)
        if score > best:
            best, grid = score, _lay_out(separator, rows, values, named, full or data)
    return grid or _timeless(tables)


def _timeless(tables: dict[str, list[list[str]]]) -> Grid | None:
    """A header with power above one number a row: a table, which will be refused for its times."""
    for separator, rows in tables.items():
        if len(rows) > 1 and any(map(names_power, rows[0])) and any(map(is_number, rows[1])):
            return Grid(separator, tuple(rows[0]), 1, 2, ())
    return None


def _is_header(row: list[str]) -> bool:
    short = [cell for cell in row if len(cell) <= 60]
    return any(map(names_time, short)) and any(map(names_power, short))


def _lay_out(
    separator: str, rows: list[list[str]], values: list[int], named: int | None, data: list[int]
) -> Grid:
    width = Counter(len(rows[i]) for i in data).most_common(1)[0][0] if data else 0
    start = next((i for i in data if len(rows[i]) == width), len(rows))
    worded = [i for i in range(start) if not values[i] and sum(map(bool, rows[i])) > 1]
    if named is None:
        at = next((i for i in worded[::-1] if len(rows[i]) == width), None)
    else:
        # A title may speak of time and power too, but the header is nearer to the rows.
        at = max(i for i in worded if _is_header(rows[i])) if named in worded else named
    header = [""] * width if at is None else rows[at]
    first = start if at is None else at + 1
    if at is not None and first < len(rows) and _is_unit_row(rows[first], len(header)):
        units = [*rows[first], *[""] * len(header)]
        header = [
            f"{n} [{u.strip('[]()')}]" if u else n for n, u in zip(header, units, strict=False)
        ]
        first += 1
    padding = [""] * len(header)
    sample = tuple(tuple((rows[i] + padding)[: len(header)]) for i in data if i >= first)
    return Grid(separator, tuple(header), (start if at is None else at) + 1, first + 1, sample)


def _is_unit_row(row: list[str], width: int) -> bool:
    if len(row) > width or any(is_number(cell) or looks_like_date(cell) for cell in row):
        return False
    units = [cell for cell in row if unit_word(cell) or time_unit(cell)]
    return any(unit_word(cell) == cell.strip("[]()") for cell in units) and not _is_header(row)
