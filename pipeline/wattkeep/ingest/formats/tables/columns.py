"""Which columns of a table hold the time, the device and the readings.

Flags come first, then names, then content. Where two columns fit alike, the user is asked.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from wattkeep.ingest.formats.batch import ReadOptions
from wattkeep.ingest.formats.energy import energy_unit
from wattkeep.ingest.formats.tables.csv_layout import CsvLayout, is_number
from wattkeep.ingest.formats.tables.header import (
    names_device,
    names_energy,
    names_other_quantity,
    names_power,
    names_time,
    subject,
    unit_word,
    words,
)
from wattkeep.ingest.formats.tables.series_titles import SeriesTitle, power_series, series_title
from wattkeep.ingest.formats.tables.wide import are_siblings, repeating_columns, set_totals_aside
from wattkeep.ingest.formats.text import Text
from wattkeep.ingest.formats.time_cells import looks_like_date
from wattkeep.ingest.mapping.guessing.device_names import is_of_a_job, is_of_a_part
from wattkeep.model.errors import InputError, unknown

_VALUE = (["value"], ["values"], ["reading"], ["val"])
_METRIC = (
    *(["metric"], ["metric", "name"], ["metric", "id"], ["field"], ["field", "name"]),
    *(["measurement"], ["variable"], ["quantity"], ["parameter"]),
)
# A phase may be one of the supply or one of training, and a channel may be switched.
_UNSURE_DEVICE = frozenset({"phase", "channel"})
_OF_A_ROW = frozenset({"sample", "seq", "sequence", "step", "row", "iteration"})


class NoSuchColumnError(InputError):
    """No column can fill a role, as against several that could."""


@dataclass(frozen=True)
class Columns:
    time: tuple[int, ...]
    """One, a date and a time of day, or none."""
    device: tuple[int, ...]
    """Their cells, joined by slashes, name the device. With none, the file does."""
    power: tuple[int, ...]
    """Power or an energy counter. Several make a wide table, where each is a device."""
    reference: int | None = None
    unit: int | None = None
    metric: int | None = None
    """Says what each row measures, in a table that holds more than power."""
    only_metric: str | None = None
    notes: tuple[str, ...] = ()
    unsure: tuple[int, ...] = ()
    """Those of `device` that may say what a device is doing, and not which it is."""
    series: tuple[SeriesTitle, ...] = ()
    """Beside `power`, where all are titled as series."""
    left_out: tuple[int, ...] = ()
    """Other columns of power."""
    has_end: bool = False
    """Each row has an end beside its time."""

    @property
    def labels(self) -> list[int]:
        optional = [column for column in (self.unit, self.metric) if column is not None]
        return [*self.time, *self.device, *optional]

    @property
    def numbers(self) -> list[int]:
        return [*self.power, *([] if self.reference is None else [self.reference])]


def choose_columns(text: Text, layout: CsvLayout, options: ReadOptions) -> Columns:
    choice = ColumnChoice(text.source, layout)
    time = choice.flagged("--time-column", options.time_column)
    device = choice.flagged("--device-column", options.device_column)
    reference = choice.flagged("--reference-column", options.reference_column)
    metric = choice.called(*_METRIC)[:1]
    # In a table of metrics, the flag may name a metric, and that may first appear far down.
    wanted = options.power_column
    only_metric = wanted if metric and choice.called(*_VALUE) and not choice.has(wanted) else None
    power = choice.flagged("--power-column", None if only_metric else wanted)
    if not time and has_time(layout):
        time = choice.take(choice.time())
    if not (time or options.interval_s or choice.is_one_moment()):
        raise InputError(
            f"{choice.place}: no column is known to hold the time; name one with --time-column, "
            "or if there are no timestamps give the time between samples, like --interval 1s"
        )
    choice.times = time
    unit = choice.take(choice.called(["unit"], ["units"], ["uom"])[:1])
    if unit and not any(unit_word(cell) or energy_unit(cell) for cell in layout.cells(unit[0])):
        # "Unit" may as well mean a piece of equipment.
        choice.free.append(unit[0])
        unit = ()
    choice.take(metric)
    titles = [series_title(title, text.label) for title in layout.header]
    power = power or choice.take(power_series(titles) or choice.power(options, wide=not reference))
    series = tuple(filter(None, (titles[column] for column in power)))
    if reference and len(power) + len(reference) > 2:
        raise InputError(
            f"{choice.place}: a reference meter is compared with one column; "
            "name one each with --power-column and --reference-column"
        )
    if not (device or options.devices):
        device = choice.take(choice.device(wide=len(power) > 1))
    if len(power) > 1:
        choice.note_left_out()
    if len(power) > 1 or not (
        words(layout.header[power[0]]) in _VALUE or any(map(choice.names_quantities, metric))
    ):
        metric = []
    unread = [c for c in range(len(titles)) if c not in (*power, *reference)]
    return Columns(
        time,
        device,
        power,
        next(iter(reference), None),
        next(iter(unit), None),
        next(iter(metric), None),
        only_metric,
        tuple(choice.notes),
        tuple(choice.unsure),
        series if len(series) == len(power) > 1 and not device else (),
        tuple(c for c in unread if names_power(layout.header[c])),
        any(_says(layout.header[c], "end") and _dated(layout, c) for c in choice.free),
    )


def has_time(layout: CsvLayout) -> bool:
    return any(map(names_time, layout.header)) or any(
        _dated(layout, column) or _unix(layout, column) for column in range(len(layout.header))
    )


def _says(title: str, *wanted: str) -> bool:
    return any(word in wanted for word in words(title))


def _most(fits: list[bool]) -> bool:
    return 2 * sum(fits) > len(fits)


def _dated(layout: CsvLayout, column: int) -> bool:
    return _most([looks_like_date(cell) for cell in layout.cells(column)])


def _unix(layout: CsvLayout, column: int) -> bool:
    return _most([cell[:10].isdigit() and len(cell) >= 10 for cell in layout.cells(column)])


class ColumnChoice:
    """Hands out the columns of a table, each to one role."""

    def __init__(self, source: str, layout: CsvLayout) -> None:
        self.place, self.layout = f"{source}:{layout.header_line}", layout
        self.notes: list[str] = []
        self.free = list(range(len(layout.header)))
        self.times: tuple[int, ...] = ()
        self.unsure: list[int] = []

    def take(self, columns: list[int]) -> tuple[int, ...]:
        taken = set(columns)
        self.free = [column for column in self.free if column not in taken]
        return tuple(columns)

    def called(self, *names: list[str]) -> list[int]:
        return [column for column in self.free if words(self.layout.header[column]) in names]

    def has(self, name: str | None) -> bool:
        titles = [title.casefold() for title in self.layout.header]
        return name is None or name.isdecimal() or name.casefold() in titles

    def flagged(self, flag: str, given: str | None) -> tuple[int, ...]:
        if given is None:
            return ()
        whole = given.casefold() in (name.casefold() for name in self.layout.header)
        names = [given] if whole else [name.strip() for name in given.split(",")]
        found = (c for name in names for c in self._matching(name) or [self._find(flag, name)])
        return self.take(list(dict.fromkeys(found)))

    def _matching(self, name: str) -> list[int]:
        pattern, header = name.casefold().replace("[", "[[]"), self.layout.header
        return [c for c in self.free if "*" in name and fnmatchcase(header[c].casefold(), pattern)]

    def _find(self, flag: str, name: str) -> int:
        header = self.layout.header
        folded = [title.casefold() for title in header]
        bare = [title.split("[")[0].split("(")[0].strip() for title in folded]
        if name in header:
            column = header.index(name)
        elif name.casefold() in folded + bare:
            column = (folded + bare).index(name.casefold()) % len(header)
        elif name.isdecimal() and 1 <= int(name) <= len(header):
            column = int(name) - 1
        else:
            known = (title or str(number) for number, title in enumerate(header, 1))
            raise InputError(f"{self.place}: {flag}: {unknown('column', name, known)}")
        if column not in self.free:
            raise InputError(f'{self.place}: {flag}: "{name}" has another role; name another')
        return column

    def time(self) -> list[int]:
        layout = self.layout
        named = [column for column in self.free if names_time(layout.header[column])]
        dated = [column for column in self.free if _dated(layout, column)]
        dated = [column for column in dated if column in named] or dated
        clocks = [column for column in dated if ":" in layout.cells(column)[-1][:3]]
        days = [
            c for c in dated if ":" not in layout.cells(c)[-1] and len(layout.cells(c)[-1]) <= 12
        ]
        whole = [column for column in dated if column not in clocks + days]
        if not whole and days and clocks:
            starts = [c for c in clocks if _says(layout.header[c], "start")]
            return [days[0], (starts or clocks)[0]]
        unix = [column for column in named or self.free if _unix(layout, column)]
        found = whole or unix or clocks or [c for c in named if c not in days] or days
        if len(found) > 1:
            plain = [c for c in found if words(layout.header[c]) in (["time"], ["timestamp"])]
            found = plain or [c for c in found if _says(layout.header[c], "start")] or found
        return [self._only(found, "the time", "--time-column")]

    def power(self, options: ReadOptions, wide: bool) -> list[int]:
        layout, header = self.layout, self.layout.header
        wants_energy = options.energy or energy_unit(options.unit or "")
        named = [names_power, names_energy][:: -1 if wants_energy else 1]
        found = [c for c in self.free if named[0](header[c])] or self.called(*_VALUE)
        found = found or [c for c in self.free if named[1](header[c])]
        if len(found) > 1:
            found = [c for c in found if not self._holds_only_text(c)] or found
        found = found or self._unnamed_power(options)
        if repeats := self.take(repeating_columns(header, found)):
            found = [column for column in found if column not in repeats]
            self.notes.append(
                f"Left out for repeating other columns: {layout.listed(repeats)}. "
                "To replay one in their place, name it with --power-column."
            )
        if len(found) <= 1:
            return [self._only(found, "power", "--power-column")]
        if any(names_device(header[c]) for c in self.free if c not in found):
            plain = [c for c in found if self._is_plain_power(header[c])]
            if len(plain) == 1:
                return plain
            # Beside a device column, "in" and "out" are two views of one device.
            wide = wide and are_siblings([header[c] for c in found])
        if not (wide and any(header)):
            return [self._only(found, "power", "--power-column")]
        parts, totals = set_totals_aside(self.place, layout, found)
        if self.take(totals):
            self.notes.append(
                f"Left out as a total of other columns: {self.layout.listed(totals)}. "
                "To replay it in their place, name it with --power-column."
            )
        return parts

    def _unnamed_power(self, options: ReadOptions) -> list[int]:
        """No name speaks of power, so the cells, a flag or a row of like names must."""
        layout, header = self.layout, self.layout.header
        numbers = [c for c in self.free if layout.holds_numbers(c)]
        if with_units := [c for c in numbers if unit_word(layout.values(c)[0])]:
            return [c for c in with_units if not names_other_quantity(header[c])]
        if not any(header):
            return numbers
        titles = {c: header[c] for c in numbers if header[c] and not names_time(header[c])}
        found = [c for c, t in titles.items() if not (names_other_quantity(t) or names_device(t))]
        if options.unit:
            return found
        if len(found) > 1 and are_siblings([header[c] for c in found]):
            self.notes.append("No column names a unit, so watts were assumed; see --unit.")
            return found
        return []

    @staticmethod
    def _is_plain_power(name: str) -> bool:
        return (
            not subject(name)
            and all(len(w) > 1 or w == "w" for w in words(name))
            and not any(map(str.isdigit, name))
        )

    def note_left_out(self) -> None:
        if self.free:
            self.notes.append(f"Columns left out as not power: {self.layout.listed(self.free)}.")

    def names_quantities(self, column: int) -> bool:
        """Whether some of its cells name power, and others do not."""
        return len(set(map(names_power, self.layout.cells(column)))) > 1

    def is_one_moment(self) -> bool:
        """Whether a table with no times lists each of its GPUs once, as a tool's snapshot does."""
        gpus = [c for c in self.free if words(self.layout.header[c]) in (["gpu"], ["device"])]
        return len(gpus) == 1 and not self._repeats(gpus[0])

    def device(self, wide: bool) -> list[int]:
        named = self._named_device(wide)
        header = self.layout.header
        self.unsure += [c for c in named if _says(header[c], *_UNSURE_DEVICE)]
        # Rows that share a time and a device may be its parts, told apart by one more column.
        for column in self.free if named and self.times else ():
            is_a_name = is_of_a_part(header[column]) or self._holds_only_text(column)
            is_a_name &= not (is_of_a_job(header[column]) or _says(header[column], *_OF_A_ROW))
            if (
                is_a_name
                and not names_power(header[column])
                and self._tells_rows_apart(column, named)
            ):
                self.unsure.append(column)
                return [*named, column]
        return named

    def _named_device(self, wide: bool) -> list[int]:
        layout = self.layout
        named = [column for column in self.free if names_device(layout.header[column])]
        # "index" is a GPU's for nvidia-smi, and the row's for pandas.
        counters = [
            c for c in named if words(layout.header[c]) == ["index"] and not self._repeats(c)
        ]
        if len(counters) < len(named) or len(self._moments()) > 1:
            named = [column for column in named if column not in counters]
        if named or (wide and len(self._moments()) == len(set(layout.sample))):
            return named
        found = self.called(["name"], ["id"], ["source"], ["label"], ["unit"])
        found = [c for c in found if self._repeats(c) or len(self._moments()) == 1]
        texts = [c for c in self.free if layout.cells(c) and not layout.holds_numbers(c)]
        self.unsure += [] if found else texts
        if found := [column for column in found or texts if not _dated(layout, column)]:
            return [self._only(found, "the device", "--device-column")]
        for column in filter(self._tells_rows_apart, self.free if self.times else []):
            raise InputError(
                f'{self.place}: rows share a time and differ in "{layout.title(column)}"; '
                "if that is the device, name it with --device-column"
            )
        return []

    def _tells_rows_apart(self, column: int, device: Sequence[int] = ()) -> bool:
        rows = set(self.layout.sample)
        keys = [tuple(row[each] for each in (column, *self.times, *device)) for row in rows]
        is_needed = len({key[1:] for key in keys}) < len(rows) == len(set(keys))
        return is_needed and (self._repeats(column) or (bool(device) and len(self._moments()) == 1))

    def _holds_only_text(self, column: int) -> bool:
        values = self.layout.values(column)
        return bool(values) and not any(map(is_number, values))

    def _repeats(self, column: int) -> bool:
        cells = self.layout.cells(column)
        return len(set(cells)) < len(cells)

    def _moments(self) -> set[tuple[str, ...]]:
        return {tuple(row[time] for time in self.times) for row in self.layout.sample}

    def _only(self, found: list[int], what: str, flag: str) -> int:
        if len(found) == 1:
            return found[0]
        listed = self.layout.listed(found or list(range(len(self.layout.header))))
        cause = "several columns could hold" if found else "no column is known to hold"
        error = InputError if found else NoSuchColumnError
        raise error(f"{self.place}: {cause} {what} ({listed}); name one with {flag}")
