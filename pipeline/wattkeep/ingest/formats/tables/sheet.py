"""A small table of words, found by its header: what a spreadsheet saves as CSV."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from wattkeep.ingest.formats.text import COMMENTS, SPACES, Text
from wattkeep.model.errors import InputError, unreadable

MAX_FILE_BYTES = 256 << 20
_SEPARATORS = ("\t", ";", "|", ",", SPACES)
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
    best, found = 0, None
    for separator in _SEPARATORS:
        # Each line on its own, so that a stray quote in a title cannot swallow the header.
        for i, line in enumerate(islice(io.StringIO(text), _HEADER_WITHIN_ROWS)):
            score = known(_titles(line, separator))
            if score > best:
                best, found = score, (separator, i)
    if found is None:
        return None
    separator, skipped = found
    header, *rest = _rows(text.split("\n", skipped)[-1], separator, skipped + 1, source)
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


def _titles(line: str, separator: str) -> tuple[str, ...]:
    try:
        cells = next(csv.reader([line.lstrip("#/ ")], delimiter=separator, skipinitialspace=True))
    except (csv.Error, StopIteration):
        return ()
    return tuple(cell.strip() for cell in cells)


def _is_comment(row: Row, width: int) -> bool:
    """A device may be called `#12`, but no name starts with a lone `#`."""
    first = row.cells[0]
    lone = first.partition(" ")[0] in COMMENTS
    return first.startswith(COMMENTS) and (lone or (width > 1 and not any(row.cells[1:])))


def _rows(text: str, separator: str, first_line: int, source: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    line = first_line
    try:
        for cells in reader:
            if any(cell.count("\n") > 1 and separator in cell.strip() for cell in cells[-1:]):
                _refuse_open_quote(text, line - first_line, f"{source}:{line}")
            yield Row(line, tuple(map(_as_seen, _mend_ranges(cells, separator))))
            line = first_line + reader.line_num
    except csv.Error as error:
        raise InputError(f"{source}:{line}: {error}; check the quotes from here on") from None


def _as_seen(cell: str) -> str:
    """Cells that look the same in a spreadsheet name the same device."""
    return " ".join(unicodedata.normalize("NFC", cell).split())


def _refuse_open_quote(text: str, skipped: int, place: str) -> None:
    if text.split("\n", skipped)[-1].count('"') % 2:
        raise InputError(f"{place}: a quote opens here and never closes; close or remove it")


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
