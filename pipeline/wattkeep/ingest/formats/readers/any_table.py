"""Tables from anywhere: long, with a row for each reading, or wide, with a column a device."""

from collections.abc import Iterator

from wattkeep.ingest.formats.batch import Batch, ReadOptions
from wattkeep.ingest.formats.tables.columns import choose_columns, has_time
from wattkeep.ingest.formats.tables.csv_layout import find_layout
from wattkeep.ingest.formats.tables.csv_lines import mend_chunks, mend_lines
from wattkeep.ingest.formats.tables.header import names_energy, names_power
from wattkeep.ingest.formats.tables.implicit_rows import Turns
from wattkeep.ingest.formats.tables.table import PowerTable, TableFormat
from wattkeep.ingest.formats.text import NotATraceError, Text


def read_table(text: Text, options: ReadOptions) -> Iterator[Batch] | None:
    layout = find_layout(mend_lines(text.head))
    if layout is None:
        return None
    named = any(names_power(title) or names_energy(title) for title in layout.header)
    if not (named or options.time_column or options.power_column or has_time(layout)):
        raise NotATraceError(
            f"{text.source}:{layout.header_line}: no column is known to hold a time or a power; "
            "name them with --time-column and --power-column"
        )
    columns = choose_columns(text, layout, options)
    turns = None
    if options.devices and options.devices > 1 and not columns.device:
        turns = Turns([f"{text.label}/{turn}" for turn in range(options.devices)])
    shape = "wide table" if len(columns.power) > 1 else "long table"
    table = PowerTable(text, TableFormat(shape, layout, columns, turns), options)
    return table.batches(mend_chunks(text.chunks()))
