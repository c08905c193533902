"""From text to rows of cells, for traces, sheets and job lists alike.

A row whose quoted cells hold line breaks is first put on one line.
Empty lines make up for the joined ones, so later lines keep their numbers. A quote that is not
closed at the end of a cell within a few lines is a stray, and its line is left as it is.
"""

import csv
import re
from collections.abc import Iterable, Iterator

import numpy as np

from wattkeep.ingest.formats.text import SPACES, Chunk

# Commas come late, because they also stand in numbers and dates.
SEPARATORS = ("\t", ";", "|", ",", SPACES)
_SPACED_CELL = re.compile(
    r'"[^"]*"|\S+(?:(?<=\d) \d\d?:\d\d\S*(?: [AP]M\b)?| [(\[]\w+[)\]]|(?<=\d) [mkMG]?W(?!\S))?'
)
_MOST_LINES = 50
_CLOSED_CELLS = rb'(?:(?:"(?:[^"]|"")*+"|[^",;\t|]*+)[,;\t|] *+)*+'
_OPEN_ROW = re.compile(_CLOSED_CELLS + rb'"(?:[^"]|"")*+')
_WHOLE_ROW = re.compile(_CLOSED_CELLS + rb'(?:"(?:[^"]|"")*+"|[^"]*+)')


def split_cells(line: str, separator: str) -> list[str]:
    if separator == SPACES:
        return [cell.strip('"') for cell in _SPACED_CELL.findall(line)]
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        cells = line.split(separator)
    return [cell.strip() for cell in cells]


def mend_lines(given: list[str]) -> list[str]:
    lines = [line.encode() for line in given]
    _mend(lines)
    return [line.decode() for line in lines]


def mend_chunks(chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    held = None
    for arrived in chunks:
        chunk = Chunk(held.first_line, held.data + arrived.data) if held else arrived
        held = None
        if (arrived.unfinished and chunk is arrived) or not _has_odd_quotes(chunk.data):
            yield chunk
            continue
        lines = chunk.data.split(b"\n")[:-1]
        done = _mend(lines)
        if done < len(lines):
            held = Chunk(chunk.first_line + done, b"\n".join(lines[done:]) + b"\n")
        if done:
            yield Chunk(chunk.first_line, b"\n".join(lines[:done]) + b"\n")
    if held:
        yield held


def has_open_quote(line: str) -> bool:
    """Whether a cell of this line opens a quote and does not close it."""
    return line.count('"') % 2 == 1 and bool(_OPEN_ROW.fullmatch(line.encode()))


def _has_odd_quotes(data: bytes) -> bool:
    if b'"' not in data:
        return False
    raw = np.frombuffer(data, np.uint8)
    quotes, ends = np.flatnonzero(raw == ord('"')), np.flatnonzero(raw == ord("\n"))
    return bool((np.searchsorted(quotes, ends) % 2).any())


def _mend(lines: list[bytes]) -> int:
    """Join in place. The result is the first line that may still be closed by lines to come."""
    waiting = len(lines)
    for at, line in enumerate(lines):
        if line.count(b'"') % 2 == 0:
            continue
        row, end = line, at + 1
        while _OPEN_ROW.fullmatch(row) and end - at < _MOST_LINES:
            if end == len(lines):
                waiting = min(waiting, at)
                break
            row, end = row + b" " + lines[end], end + 1
        if end > at + 1 and _WHOLE_ROW.fullmatch(row):
            lines[at:end] = [row] + [b""] * (end - at - 1)
    return waiting
