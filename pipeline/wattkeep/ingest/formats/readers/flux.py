"""InfluxDB's CSV, annotated or not: tables of `_time`, `_field` and `_value`, each with its tags.

Each table has columns of its own, so all are first rewritten, line for line, as one long table.
A pivoted result has no `_value`, and is an ordinary table.
"""

import csv
import io
from collections.abc import Iterator
from dataclasses import replace

from wattkeep.ingest.formats.batch import Batch, ReadOptions
from wattkeep.ingest.formats.tables.columns import Columns
from wattkeep.ingest.formats.tables.csv_layout import CsvLayout, layout_under
from wattkeep.ingest.formats.tables.csv_lines import mend_chunks, split_cells
from wattkeep.ingest.formats.tables.table import PowerTable, TableFormat
from wattkeep.ingest.formats.text import Chunk, NotATraceError, Text
from wattkeep.model.errors import InputError, unknown
from wattkeep.model.units import power_unit

_LONG_HEADER = ("_time", "the tags", "_value", "_field", "unit")
_BOOKKEEPING = frozenset({"", "result", "table", "unit"})
# These change while the device stays the same, or are the same for each MIG slice of one GPU.
_DESCRIPTIVE = frozenset(
    {"pstate", "compute_mode", "status", "state", "health", "arch", "modelname", "model"}
    | {"pod", "namespace", "container", "job", "hpc_job", "gpu_i_id", "gpu_i_profile", "url"}
    | {"dcgm_fi_driver_version", "driver_version"}
)
_GPU_ALIASES = frozenset({"uuid", "name", "device", "pci_bus_id"})
_HOSTS = ("hostname", "host", "server", "source")
_BARE_FIELDS = frozenset({"", "value", "gauge", "counter"})


def read_flux(text: Text, options: ReadOptions) -> Iterator[Batch] | None:
    at = next((i for i, line in enumerate(text.head) if "_value" in line.lower()), None)
    if at is None:
        return None
    first = layout_under(text.head[: at + 1], at)
    if not _is_header([title.lower() for title in first.header]):
        return None
    rewriter = _Rewriter(text.source, first.separator, options)
    layout = CsvLayout("\t", _LONG_HEADER, at + 1, at + 2, ())
    wanted = None if options.power_column == "_value" else options.power_column
    columns = Columns((0,), (1,), (2,), unit=4, metric=3, only_metric=wanted)
    table = PowerTable(text, TableFormat("InfluxDB CSV", layout, columns), options)
    return table.batches(rewriter.rewrite(c, text.label) for c in mend_chunks(text.chunks()))


def _is_header(cells: list[str]) -> bool:
    return "_value" in cells and ("table" in cells or "_field" in cells)


class _Rewriter:
    def __init__(self, source: str, separator: str, options: ReadOptions) -> None:
        self._source, self._separator, self._options = source, separator, options
        self._header: list[str] = []
        self._defaults: list[str] = []
        self._tags: list[str] = []
        self._time = ""

    def rewrite(self, chunk: Chunk, label: str) -> Chunk:
        out = io.StringIO()
        writer = csv.writer(out, delimiter="\t", lineterminator="\n")
        for number, line in enumerate(chunk.data.decode().split("\n")[:-1], chunk.first_line):
            writer.writerow(self._row(split_cells(line, self._separator), number, label))
        return replace(chunk, data=out.getvalue().encode())

    def _row(self, cells: list[str], line: int, label: str) -> list[str]:
        if not any(cells) or cells[0].startswith("#"):
            self._defaults = ["", *cells[1:]] if cells[:1] == ["#default"] else self._defaults
            return []
        if _is_header(folded := [cell.lower() for cell in cells]):
            self._begin_table(folded, f"{self._source}:{line}")
            return []
        if len(cells) != len(self._header):
            return ["?"]
        if len(self._defaults) == len(cells):
            cells = [cell or default for cell, default in zip(cells, self._defaults, strict=True)]
        row = dict(zip(self._header, cells, strict=True))
        field, unit = row.get("_field", ""), row.get("unit", "")
        if field in _BARE_FIELDS:
            # Telegraf's IPMI input says what it measures only by its unit.
            field = "power" if power_unit(unit) else row.get("_measurement", field)
        device = "/".join(row[tag] for tag in self._tags if row[tag]) or label
        return [row[self._time], device, row["_value"], field, unit]

    def _begin_table(self, header: list[str], place: str) -> None:
        self._header = header
        usual = "time" if "time" in header and "_time" not in header else "_time"
        self._time = (self._options.time_column or usual).lower()
        if self._time not in header:
            raise NotATraceError(
                f"{place}: the table has no timestamps ({self._time}); keep that column in the "
                "query, or name another with --time-column"
            )
        if flagged := self._options.device_column:
            self._tags = [tag.strip().lower() for tag in flagged.split(",")]
            for tag in self._tags:
                if tag not in header:
                    raise InputError(f"{place}: --device-column: {unknown('tag', tag, header)}")
            return
        left_out = _BOOKKEEPING | _DESCRIPTIVE | {self._time}
        if "index" in header or "gpu" in header:
            left_out |= _GPU_ALIASES
        tags = [tag for tag in header if not tag.startswith("_") and tag not in left_out]
        self._tags = sorted(tags, key=lambda tag: (tag not in _HOSTS, tag))
