"""A chunk of a table as columns, with the number of each row's line.

pandas' C parser does the work. It is given only lines that are as wide as the header, so that
each is one row, and the few others are mended or counted here.
"""

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from wattkeep.ingest.formats.batch import Skip
from wattkeep.ingest.formats.tables.csv_layout import CsvLayout
from wattkeep.ingest.formats.tables.csv_lines import split_cells
from wattkeep.ingest.formats.text import COMMENTS, SPACES, Chunk
from wattkeep.model.arrays import I32, I64, Bools
from wattkeep.model.errors import InputError

_BLANKS = ["", "N/A", "[N/A]", "[Not Supported]", "NA", "NaN", "nan", "null", "-"]


@dataclass(frozen=True)
class CsvRows:
    source: str
    data: bytes
    separator: str
    width: int
    line: I64
    skipped: Mapping[Skip, I64]

    def parse(self, labels: list[int], numbers: list[int], decimal: str | None) -> pd.DataFrame:
        """Labels come as text, and so do numbers unless all are plain, with `decimal`."""
        dtypes: dict[Any, Any] = dict.fromkeys(labels if decimal else labels + numbers, object)
        blanks: dict[Any, list[str]] = dict.fromkeys(numbers, _BLANKS)
        try:
            frame = pd.read_csv(
                io.BytesIO(self.data),
                sep=self.separator,
                names=range(self.width),
                usecols=sorted({*labels, *numbers}),
                dtype=dtypes,
                decimal=decimal or ".",
                keep_default_na=False,
                na_values=blanks,
                skipinitialspace=True,
                skip_blank_lines=False,
                low_memory=False,
            )
        except OverflowError:
            return self.parse(labels, numbers, None)
        except pd.errors.ParserError:
            frame = pd.DataFrame()
        if len(frame) != len(self.line):
            raise InputError(
                f"{self.source}:{self.line[0]}: a quote on or after this line is never closed; "
                "close it or remove it"
            )
        return frame


def cut_rows(source: str, chunk: Chunk, layout: CsvLayout, needed: int) -> CsvRows:
    """A row may lack cells at its end, as long as it has the first `needed`."""
    data, first = chunk.data, max(chunk.first_line, layout.first_line)
    if first > chunk.first_line:
        data = data.split(b"\n", first - chunk.first_line)[-1]
    width = len(layout.header)
    separator = "\t" if layout.separator == SPACES else layout.separator
    regular = _regular_lines(data, separator, width) & (layout.separator != SPACES)
    line = np.arange(first, first + len(regular))
    if regular.all():
        return CsvRows(source, data, separator, width, line, {})
    lines = data.split(b"\n")
    wrong = []
    for i in np.flatnonzero(~regular).tolist():
        text = lines[i].decode()
        cells = split_cells(text, layout.separator)
        if not any(cells) or text.lstrip().startswith(COMMENTS):
            continue
        if any(cells[width:]) or len(cells) < (width if chunk.unfinished else needed):
            wrong.append(i)
            continue
        quoted = ('"' + cell.replace('"', '""') + '"' for cell in (cells + [""] * width)[:width])
        lines[i], regular[i] = separator.join(quoted).encode(), True
    data = b"".join(lines[i] + b"\n" for i in np.flatnonzero(regular).tolist())
    skipped = {Skip.CUT_SHORT if chunk.unfinished else Skip.WRONG_WIDTH: line[wrong]}
    return CsvRows(source, data, separator, width, line[regular], skipped)


def join_cells(frame: pd.DataFrame, columns: Sequence[int], joint: str) -> tuple[list[str], I32]:
    """The distinct joined cells of some text columns, and which of them each row has."""
    texts, codes = [""], np.zeros(len(frame), np.int32)
    for position, column in enumerate(columns):
        own_codes, distinct = pd.factorize(frame[column].to_numpy())
        own = [cell.strip() for cell in distinct.tolist()]
        if position == 0:
            texts, codes = own, own_codes.astype(np.int32)
            continue
        pair_codes, pairs = pd.factorize(codes.astype(np.int64) * len(own) + own_codes)
        parts = ((texts[pair // len(own)], own[pair % len(own)]) for pair in pairs.tolist())
        texts = [joint.join(filter(None, part)) for part in parts]
        codes = pair_codes.astype(np.int32)
    return texts, codes


def _regular_lines(data: bytes, separator: str, width: int) -> Bools:
    raw = np.frombuffer(data, np.uint8)
    ends = np.flatnonzero(raw == ord("\n"))
    marks = np.flatnonzero(raw == ord(separator))
    starts = np.concatenate([[0], ends + 1])[:-1]
    regular: Bools = ~np.isin(raw[starts], [ord(comment[0]) for comment in COMMENTS])
    if b'"' in data:
        quotes = np.flatnonzero(raw == ord('"'))
        before_line = np.searchsorted(quotes, starts)
        regular &= (np.searchsorted(quotes, ends) - before_line) % 2 == 0
        inside = (np.searchsorted(quotes, marks) - before_line[np.searchsorted(ends, marks)]) % 2
        marks = marks[inside == 0]
    regular &= np.diff(np.searchsorted(marks, ends), prepend=0) == width - 1
    # Spreadsheets save an empty row as separators alone.
    regular &= ends - starts >= width
    return regular
