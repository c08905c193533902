"""Reads a fault log in either form."""

import re
from pathlib import Path

from wattkeep.ingest.formats.batch import ReadOptions
from wattkeep.ingest.formats.tables.sheet import read_text
from wattkeep.ingest.inventory.faults.events import read_events
from wattkeep.ingest.inventory.faults.table import read_table
from wattkeep.ingest.inventory.faults.times import SECONDS_PER_UNIT
from wattkeep.model.errors import InputError, unknown
from wattkeep.model.node_faults import FaultLog

# By a key too, so that JSON under a comment is read as JSON, and not as a table.
_JSON = re.compile(r'\A\s*(?:\{|\[\s*(?:[\]\[{"\d]|\Z))|"node_id"\s*:')


def read_fault_log(
    path: Path, unit: str | None = None, tz: str | None = None, date_order: str | None = None
) -> FaultLog:
    """`unit` is that of times which are bare numbers. Raises InputError."""
    if unit is not None and unit not in SECONDS_PER_UNIT:
        raise InputError(f"--time-unit: {unknown('unit', unit, ('ms', 's', 'min', 'h', 'd'))}")
    text = read_text(path)
    read = read_events if _JSON.search(text[:4096]) else read_table
    return read(text, str(path), unit, ReadOptions(tz=tz, date_order=date_order))
