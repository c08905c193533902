"""From the rows of a table to batches, once a reader has said what its columns are."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from wattkeep.ingest.formats.batch import (
    BMC_WORDS,
    Batch,
    Channel,
    Label,
    OtherReadings,
    ReadOptions,
    Sieve,
    Skip,
)
from wattkeep.ingest.formats.energy import IntervalEnergy
from wattkeep.ingest.formats.tables.columns import Columns
from wattkeep.ingest.formats.tables.csv_layout import CsvLayout
from wattkeep.ingest.formats.tables.csv_lines import split_cells
from wattkeep.ingest.formats.tables.header import device_name, names_power, time_unit, words
from wattkeep.ingest.formats.tables.implicit_rows import RowClock, Turns
from wattkeep.ingest.formats.tables.last_cell import name_is_cut, number_is_cut
from wattkeep.ingest.formats.tables.quantities import Quantities
from wattkeep.ingest.formats.tables.rows import CsvRows, cut_rows, join_cells
from wattkeep.ingest.formats.text import Chunk, NotATraceError, Text
from wattkeep.ingest.formats.time_cells import TimeCells
from wattkeep.model.arrays import F64, I32, Bools
from wattkeep.model.errors import InputError

_GPU_NAME = re.compile(r"(?:.*[/:_ -])?gpu[-_ :]?\d\d?|GPU-[0-9a-f-]{8,}", re.IGNORECASE)
# Above any GPU, or any server that is named after one, and below an idle GPU in milliwatts.
_MOST_GPU_W = 5_000
_MOST_SERVER_W = 20_000
_RECENT_BYTES = 16_384


@dataclass(frozen=True)
class TableFormat:
    format: str
    layout: CsvLayout
    columns: Columns
    turns: Turns | None = None
    """Gives each row its device, where no column does."""
    of_gpus: bool = False
    device_prefix: str = ""
    """Makes a name of a GPU's index, which every node has."""
    time_remedy: str = "name their column with --time-column"


class PowerTable:
    def __init__(self, text: Text, table_format: TableFormat, options: ReadOptions) -> None:
        self._source, self._label = text.source, text.label
        self._format, self._options = table_format, options
        self._layout, self._columns = layout, columns = table_format.layout, table_format.columns
        self._times: TimeCells | RowClock = (
            TimeCells(text.source, time_unit(layout.header[columns.time[0]]), options)
            if columns.time
            else RowClock(text.source, options.interval_s, table_format.time_remedy)
        )
        self._quantities = Quantities(text.source, layout, columns, options)
        self._recent = b""
        self._fields = self._name_fields()
        self._labels = {
            name: each.labels for name, each in zip(self._fields, columns.series, strict=False)
        }

    def batches(self, chunks: Iterable[Chunk]) -> Iterator[Batch]:
        yield from map(self._read, chunks)
        if counters := self._quantities.counters:
            counters.check(self._layout.header_line, at_end=True)
        if missing := self._quantities.missing_metric():
            raise NotATraceError(missing)

    def _read(self, chunk: Chunk) -> Batch:
        columns = self._columns
        needed = max([*columns.numbers, *columns.labels]) + 1
        rows = cut_rows(self._source, chunk, self._layout, needed)
        sieve = Sieve(rows.line)
        for reason, lines in rows.skipped.items():
            sieve.note(reason, lines)
        if not len(rows.line):
            return Batch.without_rows(sieve.skipped)
        if chunk.unfinished and needed == rows.width and self._is_cut_short(chunk):
            sieve.drop(Skip.CUT_SHORT, sieve.kept.copy())
        self._recent = (self._recent + chunk.data[-_RECENT_BYTES:])[-_RECENT_BYTES:]

        frame = self._quantities.parse(rows)
        names, device, time_ms = self._place_rows(rows, frame, sieve)
        sieve.drop(Skip.CUT_SHORT if chunk.unfinished else Skip.BAD_TIME, np.isnan(time_ms))
        sieve.drop(Skip.NO_DEVICE, np.array([not name for name in names])[device])
        width = len(columns.numbers)
        if width > 1:
            sieve.line, sieve.kept = sieve.line.repeat(width), sieve.kept.repeat(width)
            time_ms = time_ms.repeat(width)
            device = np.add.outer(device * width, np.arange(width)).ravel().astype(np.int32)
            names = self._name_cells(names)
        return self._read_cells(frame, sieve, names, device, time_ms)

    def _place_rows(
        self, rows: CsvRows, frame: pd.DataFrame, sieve: Sieve
    ) -> tuple[list[str], I32, F64]:
        """The devices' names, and each row's device and time."""
        columns, turns, prefix = self._columns, self._format.turns, self._format.device_prefix
        names, device = join_cells(frame, columns.device, "/")
        names = [name and prefix + name for name in names] if columns.device else [self._label]
        if set(columns.unsure) & set(columns.device):
            self._label_devices(frame, names, device)
        time_ms = np.full(len(frame), np.nan)
        if isinstance(self._times, TimeCells):
            texts, codes = join_cells(frame, columns.time, " ")
            time_ms = self._times.read(texts, codes, rows.line, device, names)
        self._drop_headers(rows, np.isnan(time_ms), sieve)
        kept = sieve.kept
        if turns:
            names = turns.names
            device[kept] = turns.assign(time_ms[kept])
        if isinstance(self._times, RowClock):
            metrics, codes = join_cells(
                frame, [] if columns.metric is None else [columns.metric], ""
            )
            pairs = zip(device[kept].tolist(), codes[kept].tolist(), strict=True)
            series = [f"{names[own]}\n{metrics[code]}" for own, code in pairs]
            time_ms[kept] = self._times.read(series, rows.line[kept].tolist())
        return names, device, time_ms

    def _label_devices(self, frame: pd.DataFrame, names: list[str], device: I32) -> None:
        columns, layout = self._columns, self._layout
        keys = [layout.title(c).lower() if c in columns.unsure else "" for c in columns.device]
        used, rows = np.unique(device, return_index=True)
        for own, cells in zip(used, frame[list(columns.device)].to_numpy()[rows], strict=True):
            labels = [
                Label(k, cell.strip()) for k, cell in zip(keys, cells, strict=True) if cell.strip()
            ]
            # Should every part go, the file names the device.
            labels += [Label("", self._label, shown=False)] * all(keys)
            if len(columns.power) == 1:
                self._labels[names[own]] = tuple(labels)
            for field in self._fields if len(columns.power) > 1 else ():
                self._labels[f"{names[own]}/{field}"] = (*labels, Label("", field))

    def _read_cells(
        self, frame: pd.DataFrame, sieve: Sieve, names: list[str], device: I32, time_ms: F64
    ) -> Batch:
        placed, counters = sieve.kept.copy(), self._quantities.counters
        written, watts = self._quantities.read(frame, sieve)
        sieve.drop_codes(written)
        if not counters:
            titles = (self._layout.header[column] for column in self._columns.power)
            sieve.drop_bmc_codes(written, device, all(map(BMC_WORDS.search, titles)))
        reference = None if self._columns.reference is None else device % 2 == 1
        missed = placed & ~sieve.kept
        others = (
            None
            if reference is not None
            else self._signs_of_life(names, device[missed], time_ms[missed])
        )
        if counters:
            watts = counters.to_watts(names, device, time_ms, watts, sieve)
            falls = sieve.skipped.get(Skip.COUNTER_RESET, sieve.line)
            counters.check(falls[0], at_end=False)
        sieve.drop_unusable_power(written, watts)
        if reference is not None:
            names, device, reference = names[::2], device // 2, reference[sieve.kept]
        kept = sieve.kept
        batch = Batch(
            time_ms[kept].astype(np.int64),
            device[kept],
            watts[kept],
            sieve.line[kept],
            tuple(names),
            sieve.skipped,
            self._assumed(),
            (*self._columns.notes, *self._times.notes, *(counters.notes if counters else ())),
            reference,
            others=others,
            labels=tuple(self._labels.get(name, ()) for name in names) if self._labels else (),
            left_out=tuple(map(self._layout.title, self._columns.left_out)),
            fills_interval=isinstance(counters, IntervalEnergy),
        )
        self._refuse_milliwatts(batch)
        return batch

    def _signs_of_life(self, names: list[str], device: I32, time_ms: F64) -> OtherReadings:
        """From the rows that have a device and a time, and no power. Each moment counts once."""
        moments = np.unique(np.column_stack([device, time_ms]).astype(np.int64), axis=0)
        struck, channel = np.unique(moments[:, 0], return_inverse=True)
        channels = tuple(
            Channel(name, lacks=self._field(name), labels=self._labels.get(name, ()))
            for name in (names[i] for i in struck.tolist())
        )
        return OtherReadings(moments[:, 1], channel, np.zeros(len(channel)), channels)

    def _name_fields(self) -> dict[str, str]:
        """For each column of numbers: the name that it gives a device, and its title."""
        titles = {column: self._layout.title(column) for column in self._columns.numbers}
        if self._columns.series:
            return {
                f"column {column + 1}": each.metric
                for column, each in zip(titles, self._columns.series, strict=False)
            }
        for names in ([*map(device_name, titles.values())], [*titles.values()]):
            if len(set(names)) == len(names):
                return dict(zip(names, titles.values(), strict=True))
        return {f"{title} (column {column + 1})": title for column, title in titles.items()}

    def _name_cells(self, names: list[str]) -> list[str]:
        if self._columns.reference is not None:
            return [own for name in names for own in (name, f"{name}\nreference")]
        if self._columns.device or self._format.turns:
            return [f"{name}/{own}" for name in names for own in self._fields]
        return list(self._fields)

    def _field(self, device: str) -> str:
        own = self._fields.get(device) or self._fields.get(device.rpartition("/")[2])
        return self._quantities.metric or own or self._layout.title(self._columns.power[0])

    def _drop_headers(self, rows: CsvRows, timeless: Bools, sieve: Sieve) -> None:
        """Files that were joined repeat their header. If it changes, so may the columns."""
        own = self._layout.header
        if not timeless.any() or not any(own):
            return
        lines = rows.data.split(b"\n")
        own_words = [words(name) for name in own]
        repeated = np.zeros(len(timeless), np.bool_)
        for i in np.flatnonzero(timeless).tolist():
            cells = split_cells(lines[i].decode(), rows.separator)
            if not any(map(names_power, cells)) and tuple(cells) != own:
                continue
            # A row of units, which is part of `own`, may follow.
            repeated[i] = all(
                words(cell) in (name, name[:-1] if self._layout.has_unit_row else name)
                for cell, name in zip(cells, own_words, strict=False)
            )
            if not repeated[i] and all(cells) and {*cells} & {*own}:
                raise InputError(
                    f"{rows.source}:{rows.line[i]}: a different header starts here; "
                    "save each table as a file of its own, and pass them all"
                )
        sieve.drop(Skip.REPEATED_HEADER, repeated)

    def _is_cut_short(self, chunk: Chunk) -> bool:
        separator, column = self._layout.separator, len(self._layout.header) - 1
        lines = (self._recent + chunk.data).decode(errors="ignore").split("\n")
        rows = [split_cells(line, separator) for line in lines[bool(self._recent) :]]
        *earlier, last = (row[column] for row in rows if len(row) > column)
        if column in self._columns.device:
            return name_is_cut(last, earlier)
        numeric = (*self._columns.numbers, *self._columns.time)
        return column in numeric and number_is_cut(last, earlier)

    def _refuse_milliwatts(self, batch: Batch) -> None:
        quantities, high = self._quantities, batch.watts > _MOST_GPU_W
        if (
            self._options.unit
            or self._options.scale
            or {*quantities.units, *quantities.cells.units_seen} != {"W"}
        ):
            return
        if not high.any():
            return
        of_gpus = self._format.of_gpus or any(
            words(self._layout.header[column])[:1] == ["gpu"] for column in self._columns.device
        )
        names = [x[0].value for x in batch.labels] if self._columns.series else batch.names
        # GPUs count from 0, and servers that are named after them seldom do.
        is_gpu = np.array([of_gpus or bool(_GPU_NAME.fullmatch(name)) for name in names])
        if not (of_gpus or any(re.search(r"gpu\W?0$", name, re.IGNORECASE) for name in names)):
            high = batch.watts > _MOST_SERVER_W
        for row in np.flatnonzero(high & is_gpu[batch.device])[:1]:
            raise InputError(
                f"{self._source}:{batch.line[row]}: {batch.watts[row]:.0f} W is too much for "
                "a GPU; pass --unit mW if these are milliwatts, or --unit W if they are watts"
            )

    def _assumed(self) -> dict[str, str]:
        columns, layout, quantities = self._columns, self._layout, self._quantities
        devices = " + ".join(map(layout.title, columns.device))
        power = layout.title(columns.power[0])
        if turns := self._format.turns:
            devices = f"none; {len(turns.names)} devices take turns"
        if len(columns.power) > 1:
            devices = " + ".join(filter(None, [devices, "each power column"]))
            power += f" to {layout.title(columns.power[-1])} ({len(columns.power)} columns)"
        units = ", ".join(sorted(quantities.cells.units_seen or set(quantities.units)))
        assumed = {
            "format": self._format.format,
            "time_column": " + ".join(map(layout.title, columns.time)) or "none",
            "device_column": devices or "the file's name",
            "power_column": power + (f" of {quantities.metric}" if quantities.metric else ""),
            "unit": units + (f", {quantities.counters.KIND}" if quantities.counters else ""),
        }
        if scales := sorted(set(quantities.scales) - {1}):
            assumed["scale"] = ", ".join(f"{scale:g}" for scale in scales)
        if columns.reference is not None:
            assumed["reference_column"] = layout.title(columns.reference)
        if quantities.cells.mark == ",":
            assumed["decimal"] = "comma"
        return assumed | self._times.assumed
