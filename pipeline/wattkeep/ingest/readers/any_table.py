"""Tables from anywhere: long, with a row for each reading, or wide, with a column a device."""

from collections.abc import Iterator

from wattkeep.ingest.batch import Batch, ReadOptions
from wattkeep.ingest.tables.columns import choose_columns, has_time
from wattkeep.ingest.tables.grid import find_grid
from wattkeep.ingest.tables.header import names_energy, names_power
from wattkeep.ingest.tables.line_breaks import mend_chunks, mend_head
from wattkeep.ingest.tables.table import Layout, Table
from wattkeep.ingest.tables.turns import Turns
from wattkeep.ingest.text import NotATraceError, Text


def read_table(text: Text, options: ReadOptions) -> Iterator[Batch] | None:
    grid = find_grid(mend_head(text.head))
    if grid is None:
        return None
    named = any(names_power(title) or names_energy(title) for title in grid.header)
    if not (named or options.time_column or options.power_column or has_time(grid)):
        raise NotATraceError(
            f"{text.source}:{grid.header_line}: no column is known to hold a time or a power; "
            "name them with --time-column and --power-column"
        )
    columns = choose_columns(text.source, grid, options)
    turns = None
    if options.devices and options.devices > 1 and not columns.device:
        turns = Turns([f"{text.label}/{turn}" for turn in range(options.devices)])
    shape = "wide table" if len(columns.power) > 1 else "long table"
    table = Table(text, Layout(shape, grid, columns, turns), options)
    return table.batches(mend_chunks(text.chunks()))
