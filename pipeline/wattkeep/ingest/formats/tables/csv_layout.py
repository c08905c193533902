"""Where the table is in a file: its separator, its header and its first row."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from wattkeep.ingest.formats.tables.csv_lines import SEPARATORS, split_cells
from wattkeep.ingest.formats.tables.header import (
    energy_word,
    names_energy,
    names_power,
    names_time,
    unit_word,
)
from wattkeep.ingest.formats.tables.power_cells import NO_VALUE_WORDS
from wattkeep.ingest.formats.text import COMMENTS, SPACES
from wattkeep.ingest.formats.time_cells import looks_like_date
from wattkeep.model.names import first_few

_LISTED = 8
_LONGEST_NAME = 60
_TITLE_LINES = 30
_NUMBER = re.compile(
    r"[-+−]?[.,]?\d[\d.,'\u2019\s]{0,40}(?:[eE][-+]?\d+)?\s?(?:[mkMG]?W|[wW]atts?|kw|[umkM]?J|[mkM]?Wh)?"
)


@dataclass(frozen=True)
class CsvLayout:
    separator: str
    header: tuple[str, ...]
    """Empty names if the file has no header."""
    header_line: int
    first_line: int
    """The first line after the header."""
    sample: tuple[tuple[str, ...], ...]
    """Some rows of data, each as wide as the header."""

    @property
    def has_unit_row(self) -> bool:
        return self.first_line > self.header_line + 1

    def title(self, column: int) -> str:
        return self.header[column] or f"column {column + 1}"

    def listed(self, columns: Sequence[int]) -> str:
        return first_few([f'"{self.title(column)[:40]}"' for column in columns], _LISTED)

    def cells(self, column: int) -> list[str]:
        return [row[column] for row in self.sample if row[column]]

    def values(self, column: int) -> list[str]:
        return [cell for cell in self.cells(column) if cell.lower() not in NO_VALUE_WORDS]

    def holds_numbers(self, column: int) -> bool:
        values = self.values(column)
        return 2 * sum(map(is_number, values)) > len(values)


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def find_layout(head: list[str]) -> CsvLayout | None:
    """The separator is the one that gives the most rows of two or more numbers and dates."""
    tables = {
        separator: [split_cells(line.lstrip("#/ "), separator) for line in head]
        for separator in SEPARATORS
        if any(separator in line for line in head)
    }
    comments = [line.lstrip().startswith(COMMENTS) for line in head]
    best: tuple[int, ...] = (0, 0, 0)
    layout = None
    for separator, rows in tables.items():
        values = [sum(map(_is_value, row)) for row in rows]
        named = next((i for i, row in enumerate(rows) if not values[i] and _is_header(row)), None)
        data = [
            i
            for i in range(0 if named is None else named + 1, len(rows))
            if values[i] and len(rows[i]) > 1 and not comments[i]
        ]
        full = [i for i in data if values[i] > 1]
        score = (named is not None and bool(data), len(full), named is not None)
        if score > best:
            best, layout = score, _lay_out(separator, rows, values, named, full or data)
    return layout if best[0] else _timeless(head) or layout


def layout_under(head: list[str], at: int) -> CsvLayout:
    """The table whose header is known to be `head[at]`."""
    line = head[at].lstrip("#/ ")
    below = [
        i for i in range(at + 1, len(head)) if head[i].strip() and not head[i].startswith(COMMENTS)
    ]
    separator = next((mark for mark in SEPARATORS[:-1] if mark in line), SPACES)
    if separator == SPACES and not any(len(split_cells(head[i], SPACES)) > 1 for i in below):
        separator = "\t"
    header = split_cells(line, separator)
    rows = [split_cells(text, separator) for text in head]
    data = [i for i in below if any(rows[i]) and rows[i] != header]
    return _with_header(separator, rows, header, at, at + 1, data)


def _timeless(head: list[str]) -> CsvLayout | None:
    """A header with power and no time that it knows, right above a row that fits it."""
    written = [i for i, line in enumerate(head) if line.strip(" \t,;")]
    above = 0
    for at, below in pairwise(written[:_TITLE_LINES]):
        layout = layout_under(head[: below + 1], at)
        row = split_cells(head[below], layout.separator)
        if _is_unit_row(list(layout.header), above):
            return None
        above = len(layout.header)
        if (
            len(row) == len(layout.header)
            and not any(map(_is_value, layout.header))
            and any(
                _names_reading(n) and is_number(c) for n, c in zip(layout.header, row, strict=True)
            )
        ):
            return layout_under(head, at)
    return None


def _is_value(cell: str) -> bool:
    return is_number(cell) or looks_like_date(cell)


def _names_reading(cell: str) -> bool:
    return len(cell) <= _LONGEST_NAME and (names_power(cell) or names_energy(cell))


def _is_header(row: list[str]) -> bool:
    # The labels of a series may be of any length.
    names = (cell.partition("{")[0] or "power" * cell.endswith("}") for cell in row)
    short = [name for name in names if len(name) <= _LONGEST_NAME]
    return any(map(names_time, short)) and any(map(_names_reading, short))


def _lay_out(
    separator: str, rows: list[list[str]], values: list[int], named: int | None, data: list[int]
) -> CsvLayout:
    width = Counter(len(rows[i]) for i in data).most_common(1)[0][0] if data else 0
    start = next((i for i in data if len(rows[i]) == width), len(rows))
    worded = [i for i in range(start) if not values[i] and sum(map(bool, rows[i])) > 1]
    if named is None:
        fitting = [i for i in worded if len(rows[i]) == width]
        if len(fitting) > 1 and _is_unit_row(rows[fitting[-1]], width):
            fitting.pop()
        at = fitting[-1] if fitting else None
    else:
        # A title may speak of time and power too, but the header is nearer to the rows.
        at = max(i for i in worded if _is_header(rows[i])) if named in worded else named
    header = [""] * width if at is None else rows[at]
    if at is None:
        return _with_header(separator, rows, header, start, start, data)
    return _with_header(separator, rows, header, at, at + 1, data)


def _with_header(
    separator: str, rows: list[list[str]], header: list[str], at: int, first: int, data: list[int]
) -> CsvLayout:
    if at < first < len(rows) and _is_unit_row(rows[first], len(header)):
        units = [*rows[first], *[""] * len(header)]
        header = [
            f"{n} [{u.strip('[]()')}]" if u.strip("-") else n
            for n, u in zip(header, units, strict=False)
        ]
        first += 1
    padding = [""] * len(header)
    sample = tuple(tuple((rows[i] + padding)[: len(header)]) for i in data if i >= first)
    return CsvLayout(separator, tuple(header), at + 1, first + 1, sample)


def _is_unit_row(row: list[str], width: int) -> bool:
    if len(row) > width or any(map(_is_value, row)) or _is_header(row):
        return False
    return any(cell.strip("[]()") in (unit_word(cell), energy_word(cell)) for cell in row)
