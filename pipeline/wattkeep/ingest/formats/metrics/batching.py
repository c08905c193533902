"""From the metrics of one input, in whichever syntax, to batches of readings."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from wattkeep.ingest.formats.batch import (
    BMC_WORDS,
    Batch,
    Channel,
    OtherReadings,
    ReadOptions,
    Sieve,
    Skip,
)
from wattkeep.ingest.formats.energy import EnergyCounters, IntervalEnergy, energy_reader
from wattkeep.ingest.formats.metrics.mapped import MappedReader, MappedRows, with_mapped
from wattkeep.ingest.formats.metrics.parsing import Metric
from wattkeep.ingest.formats.metrics.redfish import REDFISH
from wattkeep.ingest.formats.metrics.scrapes import ScrapeCounter
from wattkeep.ingest.formats.tables.power_cells import NO_VALUE_WORDS
from wattkeep.ingest.formats.text import NotATraceError, Text
from wattkeep.ingest.formats.unix_time import LATEST_MS
from wattkeep.ingest.mapping.guessing.catalogue import Catalogue, MetricShape, Series
from wattkeep.ingest.mapping.guessing.choice import Evidence, SeriesChoice
from wattkeep.ingest.mapping.guessing.power_fields import PER_UNIT, amount
from wattkeep.ingest.mapping.guessing.vocabulary import PowerLevel
from wattkeep.ingest.mapping.rules import energy_unit_of
from wattkeep.ingest.sources.files.pipe import STDIN
from wattkeep.model.arrays import F64, I32, I64, Bools
from wattkeep.model.errors import InputError
from wattkeep.model.names import first_few

# Above any GPU, and below an idle one in milliwatts.
_MOST_GPU_W = 5_000
_UNIX_FROM_MS = 1e11
_LISTED = 4
_MOST_SERIES_OF_A_SOURCE = 256
_OPENING_METRICS = 20_000


@dataclass
class Parsed:
    """The metrics on some lines, and the lines that were not metrics."""

    lines: list[int] = field(default_factory=list)
    metrics: list[Metric] = field(default_factory=list)
    skipped: dict[Skip, list[int]] = field(default_factory=lambda: defaultdict(list))
    fault: str | None = None
    """The whole message for the first skipped line."""
    assumed: dict[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    descriptions: dict[str, str] = field(default_factory=dict)
    """By metric, from its HELP line."""
    remedy_for_same_time: str = ""

    def add(self, line: int, metric: Metric) -> None:
        self.lines.append(line)
        self.metrics.append(metric)

    def skip(self, line: int, reason: Skip, message: str) -> None:
        self.skipped[reason].append(line)
        self.fault = self.fault or message

    def extend(self, later: "Parsed") -> None:
        self.lines += later.lines
        self.metrics += later.metrics
        for reason, lines in later.skipped.items():
            self.skipped[reason] += lines
        self.fault = self.fault or later.fault
        self.assumed |= later.assumed
        self.notes += later.notes
        self.descriptions |= later.descriptions
        self.remedy_for_same_time = self.remedy_for_same_time or later.remedy_for_same_time


class _Cells(NamedTuple):
    """A row for each field of power or energy."""

    series: list[Series]
    code: I64
    """An index into `series`."""
    metric: I64
    written: F64
    value: F64
    """In watts or joules."""
    blank: Bools


def to_batches(text: Text, options: ReadOptions, parts: Iterator[Parsed]) -> Iterator[Batch]:
    batcher = _Batcher(text, options)
    if text.source != STDIN:
        # The first metrics settle what is read, so a file's are taken together. A pipe cannot wait.
        opening = Parsed()
        for parsed in parts:
            opening.extend(parsed)
            if len(opening.metrics) + sum(map(len, opening.skipped.values())) >= _OPENING_METRICS:
                break
        yield batcher.read(opening)
    try:
        for parsed in parts:
            yield batcher.read(parsed)
        yield batcher.finish()
    except NotATraceError as error:
        # A file whose readings are already taken cannot be left out of its folder.
        if batcher.readings:
            raise InputError(str(error)) from None
        raise


class _Batcher:
    def __init__(self, text: Text, options: ReadOptions) -> None:
        self._source, self._options = text.source, options
        self._catalogue = Catalogue(text.source, text.label, options)
        self._mapped = options.mapping and MappedReader(text.source, options.mapping)
        self._choice = SeriesChoice()
        self._counters: EnergyCounters | IntervalEnergy | None = None
        self._series_of: dict[object, set[Series]] = defaultdict(set)
        self._scrapes = ScrapeCounter()
        self._timed: bool | None = None
        self._sliced_ms: dict[Series, float] = {}
        self._assumed: dict[str, str] = {}
        self._notes: dict[str, None] = {}
        self._first_line: int | None = None
        self._fault: str | None = None
        self._skips: dict[Skip, int] = {}
        self.readings = 0

    def read(self, parsed: Parsed) -> Batch:
        self._first_line = self._first_line or next(iter(parsed.lines), None)
        self._fault = self._fault or parsed.fault
        self._catalogue.descriptions |= parsed.descriptions
        plans, metrics = (
            self._mapped.split(parsed.metrics) if self._mapped else ([], parsed.metrics)
        )
        shapes = list(map(self._catalogue.shape_of, parsed.lines, metrics))
        of_power = np.array([bool(shape.series) for shape in shapes], np.bool_)
        of_power[[i for i, plan in enumerate(plans) if plan.has_power]] = True
        metric_ms = self._times_ms(parsed, shapes, of_power)
        mapped = MappedRows()
        if self._mapped:
            mapped = self._mapped.read(plans, parsed.metrics, parsed.lines, metric_ms)
        for reason, lines in mapped.skipped.items():
            parsed.skipped[reason] += lines
        batch, signs = self._guess(parsed, shapes, metric_ms)
        batch = replace(
            with_mapped(batch, mapped),
            others=OtherReadings.of([*signs, *mapped.others]),
            has_ports=any(shape.has_ports for shape in shapes),
            remedy_for_same_time=parsed.remedy_for_same_time,
        )
        self.readings += len(batch.line)
        self._assumed |= parsed.assumed
        self._notes |= dict.fromkeys(parsed.notes)
        return self._described(batch)

    def _guess(
        self, parsed: Parsed, shapes: list[MetricShape], metric_ms: F64
    ) -> tuple[Batch, list[tuple[float, Channel, float]]]:
        """The readings of the fields that no mapping knows, and their devices' signs of life."""
        cells = _cells(parsed.metrics, shapes, self._options.scale or 1)
        line, time_ms = np.array(parsed.lines, np.int64)[cells.metric], metric_ms[cells.metric]
        # By row and not by line, since one line of JSON may hold many readings.
        sieve = Sieve(np.arange(len(line)))
        sieve.kept &= self._counted(cells, line, time_ms)
        _drop_unusable(cells, sieve)
        sieve.drop(Skip.BAD_TIME, np.isnan(time_ms))
        sieve.drop(Skip.NO_DEVICE, _each(cells, [not s.device for s in cells.series]))
        signs = self._signs_of_life(cells, sieve.kept, shapes, metric_ms)
        sieve.drop(Skip.MIG_SLICE, self._repeated_slices(cells, sieve.kept, shapes, time_ms))

        keys = [(series.device, series.labels) for series in cells.series]
        devices = {key: i for i, key in enumerate(dict.fromkeys(keys))}
        device = np.array([devices[key] for key in keys], np.int32)[cells.code]
        watts = self._watts(cells, time_ms, sieve)
        self._refuse_milliwatts(cells, sieve.kept, line)
        kept = sieve.kept
        reference = _each(cells, [series.reference for series in cells.series])
        batch = Batch(
            time_ms[kept].astype(np.int64),
            device[kept],
            watts[kept],
            line[kept],
            tuple(name for name, _ in devices),
            self._skipped(parsed, sieve, line),
            reference=reference[kept] if self._options.reference_column else None,
            labels=tuple(labels for _, labels in devices),
        )
        return batch, signs

    def finish(self) -> Batch:
        """Raises InputError if there was no reading, and says what was lacking."""
        place = f"{self._source}:{self._first_line or 1}"
        lack = self._catalogue.lack()
        if self._mapped and (self._mapped.labels or self._mapped.refusals):
            lack = None if self.readings else next(iter(self._mapped.refusals))
        if self._fault and not self.readings and (lack or not self._skips):
            raise NotATraceError(self._fault)
        if lack:
            raise NotATraceError(f"{place}: {lack}")
        if not self.readings:
            raise NotATraceError(self._why_no_reading())
        if self._counters:
            self._counters.check(self._first_line or 1, at_end=True)
        return self._described(Batch.without_rows())

    def _why_no_reading(self) -> str:
        if line := self._skips.get(Skip.COUNTER_START):
            return (
                f"{self._source}:{line}: there is no power field, and an energy counter gives "
                "power only from its second reading; save more readings"
            )
        line = min(self._skips.values(), default=1)
        return (
            f"{self._source}:{line}: no power field has a usable reading "
            f"({', '.join(self._skips)}); check the collector"
        )

    def _times_ms(self, parsed: Parsed, shapes: list[MetricShape], of_power: Bools) -> F64:
        """NaN where a time is missing. The first metrics of power settle if there are times."""
        time_ms = np.array([metric.time_ms for metric in parsed.metrics], np.float64)
        if self._timed is None and of_power.any():
            stamped_ms = time_ms[of_power & np.isfinite(time_ms)]
            self._timed = bool(2 * len(stamped_ms) >= of_power.sum())
            self._assumed |= self._describe_time(stamped_ms)
        if self._timed:
            return time_ms
        scrape = np.array(list(map(self._scrapes.scrape_of, parsed.metrics, shapes)), np.float64)
        if self._timed is None:
            return time_ms
        again = np.flatnonzero(of_power & (scrape > 0))
        if len(again) and not self._options.interval_s:
            raise InputError(
                f"{self._source}:{parsed.lines[again[0]]}: there are no timestamps, and a second "
                "sample starts by this line; say how far apart they are, like --interval 30s"
            )
        time_ms = np.rint(scrape * 1000 * (self._options.interval_s or 0))
        return np.where(time_ms <= LATEST_MS, time_ms, np.nan)

    def _describe_time(self, stamped_ms: F64) -> dict[str, str]:
        if not self._timed:
            every_s = self._options.interval_s
            when = f"a sample every {every_s:g} s from" if every_s else "one moment, put at"
            return {"time": f"no timestamps: {when} 1970-01-01", "zone": "none"}
        if np.median(stamped_ms) < _UNIX_FROM_MS:
            return {"time": "relative, from 1970-01-01", "zone": "none"}
        return {"time": "timestamps", "zone": "UTC"}

    def _counted(self, cells: _Cells, line: I64, time_ms: F64) -> Bools:
        trial = Sieve(np.arange(len(line)))
        _drop_unusable(cells, trial)
        shown = np.where(cells.value > 0, Evidence.POSITIVE, Evidence.ZERO)
        best = np.full(len(cells.series), Evidence.NO_VALUE.value)
        np.minimum.at(best, cells.code[trial.kept], shown[trial.kept])
        first_ms, last_ms = np.full((2, len(cells.series)), np.nan)
        np.fmin.at(first_ms, cells.code[trial.kept], time_ms[trial.kept])
        np.fmax.at(last_ms, cells.code[trial.kept], time_ms[trial.kept])
        for code in np.flatnonzero(np.isfinite(first_ms)).tolist():
            self._choice.hear(cells.series[code], first_ms[code], last_ms[code])
        try:
            evidence = map(Evidence, best.tolist())
            counted = self._choice.counted(dict(zip(cells.series, evidence, strict=True)))
        except ValueError as error:
            raise NotATraceError(f"{self._source}:{line[0]}: {error}") from None
        return _each(cells, [series in counted for series in cells.series])

    def _signs_of_life(
        self, cells: _Cells, valued: Bools, shapes: list[MetricShape], metric_ms: F64
    ) -> list[tuple[float, Channel, float]]:
        """The moments at which a source spoke, and a series that it once gave had no value."""
        times_ms, given = metric_ms.tolist(), set()
        for i, code in zip(cells.metric[valued].tolist(), cells.code[valued].tolist(), strict=True):
            # A label that keeps changing would otherwise leave ever more series behind.
            if len(known := self._series_of[shapes[i].source]) < _MOST_SERIES_OF_A_SOURCE:
                known.add(cells.series[code])
            given.add((cells.series[code], times_ms[i]))
        spoken = {(shape.source, at_ms) for shape, at_ms in zip(shapes, times_ms, strict=True)}
        return [
            (at_ms, Channel(series.device, lacks=series.label, labels=series.labels), 0)
            for source, at_ms in spoken
            for series in self._series_of.get(source, ())
            if not math.isnan(at_ms) and (series, at_ms) not in given
        ]

    def _repeated_slices(
        self, cells: _Cells, kept: Bools, shapes: list[MetricShape], time_ms: F64
    ) -> Bools:
        is_slice = np.array([shape.is_slice for shape in shapes], np.bool_)[cells.metric]
        repeated = np.zeros(len(kept), np.bool_)
        for row in np.flatnonzero(is_slice & kept).tolist():
            series = cells.series[cells.code[row]]
            repeated[row] = self._sliced_ms.get(series) == time_ms[row]
            self._sliced_ms[series] = time_ms[row]
        return repeated

    def _watts(self, cells: _Cells, time_ms: F64, sieve: Sieve) -> F64:
        is_energy = _each(cells, [series.meaning.is_energy for series in cells.series])
        if not (is_energy & sieve.kept).any():
            return cells.value
        counters = Sieve(sieve.line)
        counters.kept = sieve.kept & is_energy
        names = [
            f"{series.device} {series.place} {series.label} {series.labels}"
            for series in cells.series
        ]
        if self._counters is None:
            first = cells.series[cells.code[counters.kept.argmax()]]
            # Redfish and the profiles know only running totals.
            is_known = first.field_of[0] == REDFISH or energy_unit_of(first.label)
            name = "total" if is_known else " ".join(first.field_of)
            self._counters = energy_reader(self._source, name, self._options)
        code: I32 = cells.code.astype(np.int32)
        rate_w = self._counters.to_watts(names, code, time_ms, cells.value, counters)
        counters.drop_unusable_power(np.zeros(len(rate_w)), rate_w)
        for reason, rows in counters.skipped.items():
            sieve.drop(reason, np.isin(sieve.line, rows))
        return np.where(is_energy, rate_w, cells.value)

    def _refuse_milliwatts(self, cells: _Cells, kept: Bools, line: I64) -> None:
        in_watts = [
            s.meaning.level is PowerLevel.PROCESSOR and s.meaning.unit == "W" for s in cells.series
        ]
        rows = np.flatnonzero(kept & _each(cells, in_watts) & (cells.value > _MOST_GPU_W))
        if len(rows) and not (self._options.unit or self._options.scale):
            series = cells.series[cells.code[rows[0]]]
            raise InputError(
                f'{self._source}:{line[rows[0]]}: "{series.device}" is one processor and cannot '
                f'draw {cells.value[rows[0]]:,.0f} W; if "{series.label}" is in milliwatts, '
                "pass --unit mW, and if it is in watts, --unit W"
            )

    def _skipped(self, parsed: Parsed, sieve: Sieve, line: I64) -> dict[Skip, I64]:
        skipped = {reason: line[rows] for reason, rows in sieve.skipped.items()}
        for reason, lines in parsed.skipped.items():
            if not lines:
                continue
            skipped[reason] = np.sort(np.concatenate([skipped.get(reason, line[:0]), lines]))
        for reason, places in skipped.items():
            self._skips.setdefault(reason, int(places[0]))
        return skipped

    def _described(self, batch: Batch) -> Batch:
        mapped = self._mapped
        labels = list(self._choice.labels | (mapped.labels if mapped else {}))
        by_tags = self._catalogue.names_machines or (mapped and mapped.labels)
        assumed = {
            "device": self._options.device_column or ("the tags" if by_tags else "the file's name"),
            "power": first_few(labels, _LISTED),
            "unit": ", ".join(self._choice.units) or "as mapped",
        }
        if mapped and mapped.labels:
            assumed["mapped"] = f"{first_few(list(mapped.labels), _LISTED)}, as by the gateway"
        if self._options.reference_column:
            assumed["reference"] = self._options.reference_column
        if self._options.scale:
            assumed["scale"] = f"{self._options.scale:g}"
        notes = (*self._notes, *self._choice.notes, *self._catalogue.notes)
        notes += self._counters.notes if self._counters else ()
        if mapped:
            notes += mapped.notes
        return replace(
            batch,
            assumed=assumed | self._assumed,
            notes=notes,
            left_out=(*self._choice.left_out, *(mapped.left_out if mapped else ())),
            fills_interval=isinstance(self._counters, IntervalEnergy),
        )


def _cells(metrics: list[Metric], shapes: list[MetricShape], scale: float) -> _Cells:
    codes: dict[Series, int] = {}
    rows = []
    for i, (metric, shape) in enumerate(zip(metrics, shapes, strict=True)):
        for series in shape.series:
            cell = metric.fields[series.key]
            number, unit = amount(cell)
            factor = PER_UNIT.get(unit or series.meaning.unit, np.nan) * scale
            factor *= 1 if unit else series.meaning.scale
            blank = number != number and str(cell).strip().lower() in NO_VALUE_WORDS
            rows.append((codes.setdefault(series, len(codes)), i, number, number * factor, blank))
    code, metric_of, written, value, blanks = np.array(rows, np.float64).reshape(-1, 5).T
    return _Cells(
        list(codes), code.astype(np.int64), metric_of.astype(np.int64), written, value, blanks > 0
    )


def _each(cells: _Cells, by_series: list[bool]) -> Bools:
    return np.array(by_series, np.bool_)[cells.code]


def _drop_unusable(cells: _Cells, sieve: Sieve) -> None:
    sieve.drop(Skip.NO_VALUE, cells.blank)
    # A count of joules has no upper bound.
    is_energy = _each(cells, [series.meaning.is_energy for series in cells.series])
    sieve.drop_unusable_power(cells.written, np.where(is_energy, np.sign(cells.value), cells.value))
    from_bmc = _each(cells, [any(map(BMC_WORDS.search, each.field_of)) for each in cells.series])
    sieve.drop_bmc_codes(np.where(is_energy, np.nan, cells.written), cells.code, from_bmc)
