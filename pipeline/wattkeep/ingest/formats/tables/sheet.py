"""A small table of words, found by its header: what a spreadsheet saves as CSV."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from wattkeep.ingest.formats.tables.csv_lines import (
    SEPARATORS,
    has_open_quote,
    mend_lines,
    split_cells,
)
from wattkeep.ingest.formats.text import COMMENTS, Text
from wattkeep.model.errors import InputError, unreadable

MAX_FILE_BYTES = 256 << 20
_HEADER_WITHIN_ROWS = 50
_UNIT = re.compile(r"[(\[]?(?:[kmKM]?(?:[wW]|VA|va)|[kK]?V|A|%)[)\]]?")
_RULE = re.compile(r"[-=:+` ]*")


@dataclass(frozen=True)
class Row:
    line: int
    cells: tuple[str, ...]


@dataclass(frozen=True)
class Sheet:
    separator: str
    header: Row
    rows: tuple[Row, ...]
    """At least as wide as the header."""

    def overflow(self, row: Row) -> str | None:
        """What is wrong with a row that has more cells than there are columns."""
        width = len(self.header.cells)
        if not any(row.cells[width:]):
            return None
        cause = f"{len(row.cells)} cells stand under {width} columns"
        return f"{cause}; put quotes round a cell that holds {self.separator!r}"


def read_text(path: Path) -> str:
    """A whole file, in any common encoding."""
    try:
        with path.open("rb") as file:
            data = bytearray()
            text = Text(str(path), path.stem, file.read)
            # Looking at the head refuses a table that is too wide.
            for chunk in text.chunks() if text.head else ():
                data += chunk.data
                if len(data) > MAX_FILE_BYTES:
                    raise InputError(f"{path}: larger than {MAX_FILE_BYTES >> 20} MB; split it")
    except OSError as error:
        raise unreadable(path, error) from None
    return data.decode()


def find_sheet(text: str, source: str, known: Callable[[Sequence[str]], int]) -> Sheet | None:
    """The header is the first row with the most known titles, under any separator."""
    lines = mend_lines(text.split("\n"))
    scores = {
        (separator, at): known(_cells(line.lstrip("#/ "), separator))
        for separator in SEPARATORS
        for at, line in enumerate(lines[:_HEADER_WITHIN_ROWS])
    }
    separator, at = max(scores, key=scores.__getitem__)
    if not scores[separator, at]:
        return None
    for number, line in enumerate(lines[at:], at + 1):
        if has_open_quote(line):
            raise InputError(
                f"{source}:{number}: a quote opens here and never closes; close or remove it"
            )
    header, *rest = (Row(n, _cells(line, separator)) for n, line in enumerate(lines[at:], at + 1))
    titles = (header.cells[0].lstrip("#/ "), *header.cells[1:])
    width = len(titles)
    rows = [
        Row(row.line, row.cells + ("",) * (width - len(row.cells)))
        for row in rest
        if not _RULE.fullmatch("".join(row.cells))
        and not _is_comment(row, width)
        and row.cells != header.cells
    ]
    if rows and all(_UNIT.fullmatch(cell) for cell in rows[0].cells if cell):
        units = (cell.strip("()[]") for cell in rows.pop(0).cells)
        titles = tuple(f"{t} ({u})" if u else t for t, u in zip(titles, units, strict=False))
    return Sheet(separator, Row(header.line, titles), tuple(rows))


def _is_comment(row: Row, width: int) -> bool:
    """A device may be called `#12`, but no name starts with a lone `#`."""
    first = row.cells[0]
    lone = first.partition(" ")[0] in COMMENTS
    return first.startswith(COMMENTS) and (lone or (width > 1 and not any(row.cells[1:])))


def _cells(line: str, separator: str) -> tuple[str, ...]:
    # Cells that look the same in a spreadsheet name the same device.
    cells = _mend_ranges(split_cells(line, separator), separator)
    return tuple(" ".join(unicodedata.normalize("NFC", cell).split()) for cell in cells)


def _mend_ranges(cells: Sequence[str], separator: str) -> list[str]:
    """Typed by hand, `gpu[1-4,6]` has no quotes round it, and its comma splits it."""
    mended: list[str] = []
    for cell in cells:
        opened = separator == "," and mended and re.search(r"\[[-\d,]+$", mended[-1])
        if opened and re.match(r"[-\d]+(?:\]|$)", cell):
            mended[-1] += f",{cell}"
        else:
            mended.append(cell)
    return mended
