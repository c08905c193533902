"""The numbers of a table as watts: their units, their metrics, and counters of energy."""

from typing import Any

import numpy as np
import pandas as pd

from wattkeep.ingest.formats.batch import ReadOptions, Sieve, Skip
from wattkeep.ingest.formats.energy import JOULES_PER_UNIT, energy_reader, energy_unit
from wattkeep.ingest.formats.tables.columns import Columns
from wattkeep.ingest.formats.tables.csv_layout import CsvLayout
from wattkeep.ingest.formats.tables.header import energy_word, names_energy, names_power, unit_word
from wattkeep.ingest.formats.tables.power_cells import (
    SCALES,
    PowerCells,
    flag_unit,
    refuse_doubtful_prefix,
)
from wattkeep.ingest.formats.tables.rows import CsvRows, join_cells
from wattkeep.ingest.mapping.guessing.scales import Scale, scale_of
from wattkeep.model.arrays import F64, I32
from wattkeep.model.errors import InputError, unknown
from wattkeep.model.units import power_unit

_LISTED_METRICS = 8


class Quantities:
    """Reads the cells of `columns.numbers`, row by row, as one array."""

    def __init__(
        self, source: str, layout: CsvLayout, columns: Columns, options: ReadOptions
    ) -> None:
        self._source, self._columns, self._options = source, columns, options
        self._place = f"{source}:{layout.header_line}"
        titles = [each.metric for each in columns.series] or [
            layout.header[c] for c in columns.numbers
        ]
        self.units = [
            self._column_unit(layout, *each) for each in zip(columns.numbers, titles, strict=True)
        ]
        self.scales = [options.scale or 1] * len(titles)
        for i, title in enumerate(titles):
            if self.units[i] not in JOULES_PER_UNIT and (stated := self._stated_scale(title)):
                self.units[i], self.scales[i] = stated
        if len({unit in JOULES_PER_UNIT for unit in self.units}) > 1:
            raise InputError(
                f"{self._place}: {layout.listed(columns.numbers)} mix power and energy; "
                "name columns of one kind with --power-column"
            )
        self.counters = None
        if self.units[0] in JOULES_PER_UNIT:
            self.counters = energy_reader(source, titles[0], options, columns.has_end)
        self.cells = PowerCells(source, layout.separator, self.units[0], options)
        self.cells.preview(cell for column in columns.numbers[:50] for cell in layout.cells(column))
        self.metric: str | None = None
        self._other_metrics: dict[str, None] = {}

    def _stated_scale(self, title: str) -> Scale | None:
        try:
            return scale_of(title, "", self._options)
        except ValueError as error:
            raise InputError(f"{self._place}: {error}") from None

    def _column_unit(self, layout: CsvLayout, column: int, title: str) -> str:
        if self._options.unit:
            return energy_unit(self._options.unit) or flag_unit(self._options) or ""
        columns = self._columns
        if names_power(title) or not (names_energy(title) or self._options.energy):
            word = unit_word(title) or "W"
            refuse_doubtful_prefix(self._place, word)
            return power_unit(word) or ""
        cells = layout.values(column) + (
            [] if columns.unit is None else layout.values(columns.unit)
        )
        word = next(filter(None, map(energy_word, [title, *cells])), "")
        refuse_doubtful_prefix(self._place, word)
        if unit := energy_unit(word):
            return unit
        raise InputError(
            f'{self._place}: "{title}" names no unit of energy; pass --unit J, mJ, Wh or kWh'
        )

    def parse(self, rows: CsvRows) -> pd.DataFrame:
        labels, numbers, mark = self._columns.labels, self._columns.numbers, self.cells.mark
        frame = rows.parse(labels, numbers, None if mark == rows.separator else mark or ".")
        kinds = {dtype.kind for dtype in frame.dtypes[numbers]}
        # Only the text shows whether 1.234 has decimals or thousands.
        if (mark is None and "f" in kinds) or (len(kinds) > 1 and not kinds <= set("iuf")):
            return rows.parse(labels, numbers, None)
        return frame

    def read(self, frame: pd.DataFrame, sieve: Sieve) -> tuple[F64, F64]:
        """Each cell as written, and in watts or joules. `sieve` has an entry for each cell."""
        columns, width = self._columns, len(self.units)
        factor = np.tile([SCALES[unit] for unit in self.units], len(frame))
        if columns.metric is not None:
            metrics, codes = join_cells(frame, [columns.metric], "")
            self._keep_one_metric(metrics, codes.repeat(width), sieve, factor)
        if columns.unit is not None:
            texts, codes = join_cells(frame, [columns.unit], "")
            codes = codes.repeat(width)
            for code in np.unique(codes[sieve.kept]).tolist():
                rows = codes == code
                if unit := self.cells.unit_of(texts[code], sieve.line[rows][0]):
                    factor[rows] = SCALES[unit]
                elif texts[code]:
                    sieve.drop(Skip.NOT_POWER, rows)
        written, own_factor = np.full((2, len(factor)), np.nan)
        blank, kept = np.zeros(len(factor), np.bool_), sieve.kept
        cells: pd.Series[Any] = pd.Series(frame[columns.numbers].to_numpy().ravel()[kept])
        written[kept], own_factor[kept], blank[kept] = self.cells.read(cells, sieve.line[kept])
        if columns.reference is not None:
            # Two meters are seldom read at once, so a row with either is whole.
            kept &= ~(blank & ~blank.reshape(-1, width).all(axis=1).repeat(width))
        sieve.drop(Skip.NO_VALUE, blank)
        with np.errstate(over="ignore"):
            scaled = written * np.tile(self.scales, len(frame))
            return written, scaled * np.where(np.isnan(own_factor), factor, own_factor)

    def missing_metric(self) -> str | None:
        """Why a table of metrics gave nothing, if that is for want of the right one."""
        if self.metric is not None or not self._other_metrics:
            return None
        if wanted := self._columns.only_metric:
            return f"{self._place}: --power-column: {unknown('field', wanted, self._other_metrics)}"
        others = list(self._other_metrics)
        listed = ", ".join(f'"{metric[:40]}"' for metric in others[:_LISTED_METRICS])
        return (
            f"{self._place}: there is no power field, only {listed}"
            f"{' and more' if len(others) > _LISTED_METRICS else ''}; "
            "export one, or name it with --power-column"
        )

    def _keep_one_metric(self, metrics: list[str], codes: I32, sieve: Sieve, factor: F64) -> None:
        wanted = self._columns.only_metric
        is_wanted = names_energy if self.counters else names_power
        for code in np.unique(codes[sieve.kept]).tolist():
            metric, rows = metrics[code], codes == code
            if not (metric.casefold() == wanted.casefold() if wanted else is_wanted(metric)):
                self._other_metrics[metric] = None
                sieve.drop(Skip.NOT_POWER, rows)
                continue
            line = sieve.line[rows][0]
            if self.metric not in (None, metric):
                raise InputError(
                    f'{self._source}:{line}: both "{self.metric}" and "{metric}" are power; '
                    "name one with --power-column, or add their column to --device-column"
                )
            self.metric = metric
            word = None if self._options.unit else unit_word(metric)
            if word and (unit := self.cells.unit_of(word, line)):
                factor[rows] = SCALES[unit]
            if stated := self._stated_scale(metric):
                factor[rows] = SCALES[stated.unit] * stated.factor
