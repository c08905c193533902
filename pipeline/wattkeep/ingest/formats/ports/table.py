"""Tables with a row for each port and time, and a column for each state or counter."""

import math
import re

from wattkeep.ingest.formats.batch import ReadOptions, Skip
from wattkeep.ingest.formats.ports.log import Port, PortLog
from wattkeep.ingest.formats.tables.columns import ColumnChoice, has_time
from wattkeep.ingest.formats.tables.csv_layout import CsvLayout, is_number, layout_under
from wattkeep.ingest.formats.tables.header import (
    names_energy,
    names_other_quantity,
    names_power,
    names_time,
    time_unit,
    unit_word,
)
from wattkeep.ingest.formats.tables.rows import CsvRows, cut_rows, join_cells
from wattkeep.ingest.formats.text import Text
from wattkeep.ingest.formats.time_cells import TimeCells
from wattkeep.ingest.mapping import ports as vocabulary
from wattkeep.ingest.mapping.ports import PortField, meaning_of, plain
from wattkeep.model.errors import InputError

_TITLE_LINES = 30
_PORT_TITLES = (*vocabulary.PORT_KEYS, "port_name", "port_id")
_PORT_WORD = re.compile("|".join((*vocabulary.PORT_KEYS, vocabulary.DEVICE_KEY)), re.IGNORECASE)
# Under these a PDU's table, which also has ports with states, may keep its watts.
_MAY_BE_POWER = ("value", "reading", "val")


def find_port_table(head: list[str], options: ReadOptions) -> CsvLayout | None:
    """The table, if it is about ports and holds no power."""
    for at, line in enumerate(head[:_TITLE_LINES]):
        if "=" not in line and (options.device_column or _PORT_WORD.search(line)):
            titles = layout_under([line], 0).header or line.split()
            if any(meaning_of(title, True) for title in (*titles, *line.split())):
                layout = layout_under(head, at)
                if _is_of_ports(layout, options):
                    return layout
    return None


def _is_of_ports(layout: CsvLayout, options: ReadOptions) -> bool:
    titles = list(map(plain, layout.header))
    cells = layout.sample[0] if layout.sample else ()
    if (
        any(map(_may_be_power, layout.header))
        or any(is_number(cell) and unit_word(cell) for cell in cells)
        or not any(meaning_of(title, True) for title in titles)
    ):
        return False
    if any(title in _PORT_TITLES for title in titles):
        return True
    named = bool(options.device_column) or vocabulary.DEVICE_KEY in titles
    return named and any(meaning_of(title, False) for title in titles)


def _may_be_power(title: str) -> bool:
    light = "dbm" in title.lower()
    return not light and (
        names_power(title) or names_energy(title) or plain(title) in _MAY_BE_POWER
    )


def _is_traffic(title: str) -> bool:
    return names_other_quantity(title) and not names_time(title)


class PortTable:
    def __init__(self, text: Text, layout: CsvLayout, options: ReadOptions) -> None:
        self._text, self._layout = text, layout
        choice = ColumnChoice(text.source, layout)
        named = choice.flagged("--device-column", options.device_column)
        self._time = choice.flagged("--time-column", options.time_column)
        self._fields = {
            column: PortField(layout.header[column], plain(layout.header[column]), meaning)
            for column in choice.free
            if (meaning := meaning_of(layout.header[column], True))
        }
        choice.take(list(self._fields))
        if len(named) > 1:
            self._owner, self._port = named[:1], named[1:]
        else:
            self._owner, self._port = self._naming_columns(choice, named)
        if not self._time and has_time(layout):
            # A count of bytes can look like a Unix time.
            self._time = tuple(c for c in choice.time() if not _is_traffic(layout.header[c]))
        unit = time_unit(layout.header[self._time[0]]) if self._time else None
        self._times = TimeCells(text.source, unit, options)

    def _naming_columns(
        self, choice: ColumnChoice, named: tuple[int, ...]
    ) -> tuple[tuple[int, ...], tuple[int, ...]]:
        layout = self._layout
        filled = {plain(layout.header[c]): c for c in choice.free if layout.cells(c)}

        def first(*titles: str) -> tuple[int, ...]:
            return choice.take([filled[title] for title in titles if title in filled][:1])

        owner, device = first(*vocabulary.MACHINE_KEYS, "source"), first(vocabulary.DEVICE_KEY)
        port = named or first(*_PORT_TITLES)
        if not port and not device:
            raise InputError(
                f"{choice.place}: no row names its port; check how the file was saved, or name "
                "the column with --device-column"
            )
        return (device, port) if port and not owner else (owner, device + port)

    def read_into(self, log: PortLog) -> None:
        source, layout = self._text.source, self._layout
        columns = [*self._time, *self._owner, *self._port, *self._fields]
        for chunk in self._text.chunks():
            rows = cut_rows(source, chunk, layout, max(columns) + 1)
            log.skips.add_lines(source, rows.skipped)
            if len(rows.line):
                self._read(rows, columns, chunk.unfinished, log)
        log.assume(format="table of ports", **self._times.assumed)
        log.assume(device_column=", ".join(map(layout.title, self._owner + self._port)))
        if self._time:
            log.assume(time_column=", ".join(map(layout.title, self._time)))
        log.notes += self._times.notes

    def _read(self, rows: CsvRows, columns: list[int], unfinished: bool, log: PortLog) -> None:
        frame = rows.parse(columns, [], None)
        owners, owner = join_cells(frame, self._owner, "/")
        ports, port = join_cells(frame, self._port, "/")
        times_ms: list[float | None] = [None] * len(frame)
        if self._time:
            names, device = join_cells(frame, self._owner + self._port, "/")
            texts, codes = join_cells(frame, self._time, " ")
            times_ms = self._times.read(texts, codes, rows.line, device, names).tolist()
        title = self._layout.header[self._port[0]]
        cells = [(field, frame[column].tolist()) for column, field in self._fields.items()]
        for row, (line, time_ms) in enumerate(zip(rows.line.tolist(), times_ms, strict=True)):
            place, name = f"{rows.source}:{line}", ports[port[row]]
            if name.partition("/")[0] == title:
                log.skip(Skip.REPEATED_HEADER, place)
            elif time_ms is not None and math.isnan(time_ms):
                log.skip(Skip.CUT_SHORT if unfinished else Skip.BAD_TIME, place)
            elif not name:
                log.skip(Skip.NO_DEVICE, place)
            else:
                whose = Port(owners[owner[row]] or self._text.label, name)
                for field, values in cells:
                    log.add(place, time_ms, whose, field, values[row].strip(), unfinished)
