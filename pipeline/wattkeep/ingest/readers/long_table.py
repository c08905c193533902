"""Long tables: one row for each reading, with its time, device and power."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from wattkeep.ingest.batch import Batch, ReadOptions, Sieve, Skip
from wattkeep.ingest.tables.columns import choose_columns, has_time
from wattkeep.ingest.tables.grid import Grid, find_grid, split_cells
from wattkeep.ingest.tables.header import names_power, time_unit, unit_word, words
from wattkeep.ingest.tables.last_cell import name_is_cut, number_is_cut
from wattkeep.ingest.tables.power_cells import PowerCells, flag_unit, power_unit
from wattkeep.ingest.tables.rows import Rows, cut_rows
from wattkeep.ingest.tables.time_cells import TimeCells
from wattkeep.ingest.text import Chunk, NotATraceError, Text
from wattkeep.model.arrays import F64, I32
from wattkeep.model.errors import InputError
from wattkeep.model.units import WATTS_PER_UNIT

_GPU_NAME = re.compile(r"(?:.*[/:_ -])?gpu[-_ :]?\d\d?|GPU-[0-9a-f-]{8,}", re.IGNORECASE)
# Above any GPU, and any server that is named after one; below an idle GPU in milliwatts.
_MOST_GPU_W = 30_000
_RECENT_BYTES = 16_384


def read_long_table(text: Text, options: ReadOptions) -> Iterator[Batch] | None:
    grid = find_grid(text.head)
    if grid is None:
        return None
    if not (options.time_column or has_time(grid) or any(map(names_power, grid.header))):
        raise NotATraceError(
            f"{text.source}:{grid.header_line}: no column is known to hold a time or a power; "
            "name them with --time-column and --power-column"
        )
    return map(_LongTable(text, grid, options).read, text.chunks())


class _LongTable:
    def __init__(self, text: Text, grid: Grid, options: ReadOptions) -> None:
        self._text, self._grid, self._options = text, grid, options
        self._columns = columns = choose_columns(text.source, grid, options)
        self._times = TimeCells(text.source, time_unit(grid.header[columns.time[0]]), options)
        word = unit_word(grid.header[columns.power])
        self._unit = flag_unit(options) or power_unit(word or "W") or ""
        if not self._unit:
            raise InputError(
                f'{text.source}:{grid.header_line}: "{word}" could be milliwatts or megawatts; '
                "pass --unit mW or --unit MW"
            )
        self._powers = PowerCells(text.source, grid.separator, self._unit, options)
        self._metric: str | None = None
        self._recent = b""

    def read(self, chunk: Chunk) -> Batch:
        columns = self._columns
        needed = max([columns.power, *columns.labels]) + 1
        rows = cut_rows(self._text.source, chunk, self._grid, needed)
        sieve = Sieve(rows.line)
        for reason, lines in rows.skipped.items():
            sieve.note(reason, lines)
        if not len(rows.line):
            return Batch(
                rows.line, np.empty(0, np.int32), np.empty(0), rows.line, (), sieve.skipped
            )
        if chunk.unfinished and needed == rows.width and self._is_cut_short(chunk):
            sieve.drop(Skip.CUT_SHORT, sieve.kept.copy())
        self._recent = chunk.data[-_RECENT_BYTES:]

        frame = self._parse(rows)
        names, device = _join(frame, columns.device, "/")
        if not columns.device:
            names = [self._text.label]
        texts, codes = _join(frame, columns.time, " ")
        time_ms = self._times.read(texts, codes, rows.line, device, names)
        self._drop_headers(rows, time_ms, sieve)
        sieve.drop(Skip.CUT_SHORT if chunk.unfinished else Skip.BAD_TIME, np.isnan(time_ms))
        sieve.drop(Skip.NO_DEVICE, np.array([not name for name in names])[device])
        watts = self._watts(frame, sieve)
        kept = sieve.kept
        batch = Batch(
            time_ms[kept].astype(np.int64),
            device[kept],
            watts[kept],
            rows.line[kept],
            tuple(names),
            sieve.skipped,
            self._assumed(),
            self._times.notes,
        )
        self._refuse_milliwatts(batch)
        return batch

    def _parse(self, rows: Rows) -> pd.DataFrame:
        labels, power, mark = self._columns.labels, self._columns.power, self._powers.mark
        frame = rows.parse(labels, [power], None if mark == rows.separator else mark or ".")
        if mark is None and frame[power].dtype.kind == "f":
            # Only the text shows whether 1.234 has decimals or thousands.
            return rows.parse(labels, [power], None)
        return frame

    def _drop_headers(self, rows: Rows, time_ms: F64, sieve: Sieve) -> None:
        """Files that were joined repeat their header. If it changes, so may the columns."""
        timeless = np.flatnonzero(np.isnan(time_ms))
        if not len(timeless) or not any(self._grid.header):
            return
        lines = rows.data.split(b"\n")
        own = split_cells(
            self._text.head[self._grid.header_line - 1].lstrip("#/ "), self._grid.separator
        )
        repeated = np.zeros(len(time_ms), np.bool_)
        for i in timeless.tolist():
            cells = split_cells(lines[i].decode(), rows.separator)
            repeated[i] = list(map(words, cells)) == list(map(words, own))
            changed = not repeated[i] and any(map(names_power, cells)) and all(cells)
            if changed and {*cells} & {*own} - {""}:
                raise InputError(
                    f"{rows.source}:{rows.line[i]}: a different header starts here; "
                    "save each table as a file of its own, and pass them all"
                )
        sieve.drop(Skip.REPEATED_HEADER, repeated)

    def _watts(self, frame: pd.DataFrame, sieve: Sieve) -> F64:
        columns = self._columns
        factor = np.full(len(frame), WATTS_PER_UNIT[self._unit])
        if columns.metric is not None:
            self._keep_power_metric(*_join(frame, [columns.metric], ""), sieve, factor)
        if columns.unit is not None:
            texts, codes = _join(frame, [columns.unit], "")
            for code in np.unique(codes[sieve.kept]).tolist():
                rows = codes == code
                if unit := self._powers.unit_of(texts[code], sieve.line[rows][0]):
                    factor[rows] = WATTS_PER_UNIT[unit]
                elif texts[code]:
                    sieve.drop(Skip.NOT_POWER, rows)
        written, own_factor = np.full((2, len(frame)), np.nan)
        blank, kept = np.zeros(len(frame), np.bool_), sieve.kept
        cells = self._powers.read(frame[columns.power][kept], sieve.line[kept])
        written[kept], own_factor[kept], blank[kept] = cells
        with np.errstate(over="ignore"):
            watts: F64 = written * np.where(np.isnan(own_factor), factor, own_factor)
        sieve.drop(Skip.NO_VALUE, blank)
        sieve.drop_unusable_power(written, watts)
        return watts

    def _keep_power_metric(self, metrics: list[str], codes: I32, sieve: Sieve, factor: F64) -> None:
        for code in np.unique(codes[sieve.kept]).tolist():
            metric, rows = metrics[code], codes == code
            if not names_power(metric):
                sieve.drop(Skip.NOT_POWER, rows)
                continue
            line = sieve.line[rows][0]
            if self._metric not in (None, metric):
                raise InputError(
                    f'{self._text.source}:{line}: both "{self._metric}" and "{metric}" are '
                    "power; keep the rows of one, or add their column to --device-column"
                )
            self._metric = metric
            word = None if self._options.unit else unit_word(metric)
            if word and (unit := self._powers.unit_of(word, line)):
                factor[rows] = WATTS_PER_UNIT[unit]

    def _is_cut_short(self, chunk: Chunk) -> bool:
        separator, column = self._grid.separator, len(self._grid.header) - 1
        lines = (self._recent + chunk.data).decode(errors="ignore").split("\n")
        rows = [split_cells(line, separator) for line in lines[bool(self._recent) :]]
        *earlier, last = (row[column] for row in rows if len(row) > column)
        if column in self._columns.device:
            return name_is_cut(last, earlier)
        return column in (self._columns.power, *self._columns.time) and number_is_cut(last, earlier)

    def _refuse_milliwatts(self, batch: Batch) -> None:
        if self._options.unit or self._unit != "W" or self._powers.units_seen - {"W"}:
            return
        header, columns = self._grid.header, self._columns
        of_gpus = header[columns.power].lower().startswith("power.draw") or any(
            words(header[column])[:1] == ["gpu"] for column in columns.device
        )
        high = batch.watts > _MOST_GPU_W
        if not high.any():
            return
        high &= np.array([of_gpus or bool(_GPU_NAME.fullmatch(n)) for n in batch.names])[
            batch.device
        ]
        if high.any():
            row = int(high.argmax())
            raise InputError(
                f"{self._text.source}:{batch.line[row]}: {batch.watts[row]:.0f} W is too much for "
                "a GPU; pass --unit mW if these are milliwatts, or --unit W if they are watts"
            )

    def _assumed(self) -> dict[str, str]:
        columns, title = self._columns, self._grid.title
        assumed = {
            "format": "long table",
            "time_column": " + ".join(map(title, columns.time)),
            "device_column": " + ".join(map(title, columns.device)) or "the file's name",
            "power_column": title(columns.power) + (f" of {self._metric}" if self._metric else ""),
            "unit": ", ".join(sorted(self._powers.units_seen)) or self._unit,
        }
        return (
            assumed
            | ({"decimal": "comma"} if self._powers.mark == "," else {})
            | self._times.assumed
        )


def _join(frame: pd.DataFrame, columns: Sequence[int], joint: str) -> tuple[list[str], I32]:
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
