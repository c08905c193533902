"""Which columns of a long table hold the time, the device and the power.

Flags come first, then names, then content. Where two columns fit alike, the user is asked.
"""

from dataclasses import dataclass

from wattkeep.ingest.batch import ReadOptions
from wattkeep.ingest.tables.grid import Grid, is_number
from wattkeep.ingest.tables.header import (
    names_device,
    names_power,
    names_time,
    unit_word,
    words,
)
from wattkeep.ingest.tables.power_cells import NO_VALUE_WORDS
from wattkeep.ingest.tables.time_cells import looks_like_date
from wattkeep.model.errors import InputError, unknown

_PLAIN_POWER: tuple[list[str], ...] = ([], ["power"], ["power", "draw"])
_VALUE = (["value"], ["reading"], ["val"])
_METRIC = (["metric"], ["metric", "name"], ["field"], ["measurement"], ["variable"], ["quantity"])


@dataclass(frozen=True)
class Columns:
    time: tuple[int, ...]
    """One, or a date and a time of day."""
    device: tuple[int, ...]
    """Their cells, joined by slashes, name the device. With none, the file does."""
    power: int
    unit: int | None
    metric: int | None
    """Says what each row measures, in a table that holds more than power."""

    @property
    def labels(self) -> list[int]:
        optional = [column for column in (self.unit, self.metric) if column is not None]
        return [*self.time, *self.device, *optional]


def choose_columns(source: str, grid: Grid, options: ReadOptions) -> Columns:
    choice = _Choice(f"{source}:{grid.header_line}", grid)
    time = choice.flagged("--time-column", options.time_column)
    device = choice.flagged("--device-column", options.device_column)
    flagged_power = choice.flagged("--power-column", options.power_column)
    if len(flagged_power) > 1:
        raise InputError(f'--power-column: "{options.power_column}" is several columns; name one')
    time = choice.times = time or choice.take(choice.time())
    unit = choice.take(choice.called(["unit"], ["units"], ["uom"])[:1])
    if unit and not any(map(unit_word, grid.cells(unit[0]))):
        # "Unit" may as well mean a piece of equipment.
        choice.free.append(unit[0])
        unit = ()
    metric = choice.take(choice.called(*_METRIC)[:1])
    (power,) = flagged_power or choice.take([choice.power()])
    device = device or choice.take(choice.device(power))
    if metric and words(grid.header[power]) not in _VALUE:
        metric = ()
    return Columns(time, device, power, next(iter(unit), None), next(iter(metric), None))


def has_time(grid: Grid) -> bool:
    return any(map(names_time, grid.header)) or any(
        _dated(grid, column) or _unix(grid, column) for column in range(len(grid.header))
    )


def _most(fits: list[bool]) -> bool:
    return 2 * sum(fits) > len(fits)


def _dated(grid: Grid, column: int) -> bool:
    return _most([looks_like_date(cell) for cell in grid.cells(column)])


def _unix(grid: Grid, column: int) -> bool:
    return _most([cell[:10].isdigit() and len(cell) >= 10 for cell in grid.cells(column)])


class _Choice:
    def __init__(self, place: str, grid: Grid) -> None:
        self.place, self.grid = place, grid
        self.free = list(range(len(grid.header)))
        self.times: tuple[int, ...] = ()

    def take(self, columns: list[int]) -> tuple[int, ...]:
        self.free = [column for column in self.free if column not in columns]
        return tuple(columns)

    def called(self, *names: list[str]) -> list[int]:
        return [column for column in self.free if words(self.grid.header[column]) in names]

    def flagged(self, flag: str, given: str | None) -> tuple[int, ...]:
        if given is None:
            return ()
        whole = given.casefold() in (name.casefold() for name in self.grid.header)
        names = [given] if whole else [name.strip() for name in given.split(",")]
        return self.take(list(dict.fromkeys(self._find(flag, name) for name in names)))

    def _find(self, flag: str, name: str) -> int:
        header = self.grid.header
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
        grid = self.grid
        named = [column for column in self.free if names_time(grid.header[column])]
        dated = [column for column in self.free if _dated(grid, column)]
        dated = [column for column in dated if column in named] or dated
        clocks = [column for column in dated if ":" in grid.cells(column)[-1][:3]]
        days = [c for c in dated if ":" not in grid.cells(c)[-1] and len(grid.cells(c)[-1]) <= 12]
        whole = [column for column in dated if column not in clocks + days]
        if not whole and days and clocks:
            return [days[0], clocks[0]]
        unix = [column for column in named or self.free if _unix(grid, column)]
        found = whole or unix or clocks or [c for c in named if c not in days] or days
        if len(found) > 1:
            found = [
                c for c in found if words(grid.header[c]) in (["time"], ["timestamp"])
            ] or found
        return [self._only(found, "the time", "--time-column")]

    def power(self) -> int:
        header = self.grid.header
        found = [column for column in self.free if names_power(header[column])]
        if len(found) > 1:
            plain = [column for column in found if self._is_plain_power(header[column])]
            # Without a device column, a plain "power" beside others may be one device of many.
            if len(plain) == 1 and any(names_device(header[column]) for column in self.free):
                found = plain
        found = found or self.called(*_VALUE)
        if not any(header):
            found = [column for column in self.free if self._holds_numbers(column)]
        return self._only(found, "power", "--power-column")

    @staticmethod
    def _is_plain_power(name: str) -> bool:
        rest = [word for word in words(name) if word != (unit_word(name) or "").lower()]
        return rest in _PLAIN_POWER and not any(map(str.isdigit, name))

    def device(self, power: int) -> list[int]:
        grid = self.grid
        named = [column for column in self.free if names_device(grid.header[column])]
        # "index" is a GPU's for nvidia-smi, and the row's for pandas.
        counters = [c for c in named if words(grid.header[c]) == ["index"] and not self._repeats(c)]
        if len(counters) < len(named) or len(self._moments()) > 1:
            named = [column for column in named if column not in counters]
        if named:
            return named
        if grid.header[power].lower().startswith("power.draw"):
            raise InputError(
                f"{self.place}: no column tells the GPUs apart; "
                "add index to --query-gpu, or pass --device-column"
            )
        found = self.called(["name"], ["id"], ["source"], ["label"], ["unit"])
        found = [c for c in found if self._repeats(c) or len(self._moments()) == 1] or [
            c for c in self.free if grid.cells(c) and not self._holds_numbers(c)
        ]
        found = [column for column in found if not _dated(grid, column)]
        if found:
            return [self._only(found, "the device", "--device-column")]
        for column in filter(self._tells_rows_apart, self.free):
            raise InputError(
                f'{self.place}: rows share a time and differ in "{grid.title(column)}"; '
                "if that is the device, name it with --device-column"
            )
        return []

    def _tells_rows_apart(self, column: int) -> bool:
        rows = set(self.grid.sample)
        keys = {(row[column], *(row[time] for time in self.times)) for row in rows}
        return len(self._moments()) < len(rows) == len(keys) and self._repeats(column)

    def _repeats(self, column: int) -> bool:
        cells = self.grid.cells(column)
        return len(set(cells)) < len(cells)

    def _moments(self) -> set[tuple[str, ...]]:
        return {tuple(row[time] for time in self.times) for row in self.grid.sample}

    def _holds_numbers(self, column: int) -> bool:
        cells = self.grid.cells(column)
        return _most([is_number(cell) for cell in cells if cell.lower() not in NO_VALUE_WORDS])

    def _only(self, found: list[int], what: str, flag: str) -> int:
        if len(found) == 1:
            return found[0]
        columns = found or list(range(len(self.grid.header)))
        listed = ", ".join(f'"{self.grid.title(column)[:40]}"' for column in columns[:8])
        listed += ", …" if len(columns) > 8 else ""
        cause = "several columns could hold" if found else "no column is known to hold"
        raise InputError(f"{self.place}: {cause} {what} ({listed}); name one with {flag}")
