"""`nvidia-smi dmon`, in columns or as CSV, with the times of `-o DT` or with none."""

import re
from collections.abc import Iterator
from dataclasses import replace

from wattkeep.ingest.formats.batch import Batch, ReadOptions
from wattkeep.ingest.formats.tables.columns import Columns
from wattkeep.ingest.formats.tables.csv_layout import CsvLayout
from wattkeep.ingest.formats.tables.table import PowerTable, TableFormat
from wattkeep.ingest.formats.text import Chunk, NotATraceError, Text

_HEADER = re.compile(r"\s*#\s*(?:Date[\s,]+)?(?:Time[\s,]+)?gpu[\s,]+[a-z]", re.IGNORECASE)
_FIELDS = frozenset({"pwr", "gtemp", "sm", "mclk", "fb", "pviol", "rxpci", "sbecc"})
_DATE = re.compile(r"^(\d{4})(\d\d)(\d\d)")


def read_dmon(text: Text, options: ReadOptions) -> Iterator[Batch] | None:
    at = next((i for i, line in enumerate(text.head) if _HEADER.match(line)), None)
    header = [] if at is None else _cells(text.head[at].lower().lstrip("# "))
    if at is None or _FIELDS.isdisjoint(header):
        return None
    if "pwr" not in header:
        raise NotATraceError(
            f"{text.source}:{at + 1}: dmon was asked for no power field (pwr); run it with -s p"
        )
    gpu = header.index("gpu")
    layout = CsvLayout(",", tuple(header), at + 1, at + 2, ())
    table_format = TableFormat(
        "nvidia-smi dmon",
        layout,
        Columns(tuple(range(gpu)), (gpu,), (header.index("pwr"),)),
        of_gpus=True,
        device_prefix=f"{text.label}/gpu",
        time_remedy="run dmon with -o DT",
    )
    chunks = (_as_csv(chunk, len(header), header[0] == "date") for chunk in text.chunks())
    return PowerTable(text, table_format, options).batches(chunks)


def _cells(line: str) -> list[str]:
    return line.replace(",", " ").split()


def _as_csv(chunk: Chunk, width: int, dated: bool) -> Chunk:
    rows = []
    for line in chunk.data.decode().split("\n"):
        cells = _cells(line)
        # dmon has no empty cells, so a short row has lost some, and its power may be anywhere.
        row = ",".join(cells) if len(cells) == width else " ".join(cells)
        rows.append(_DATE.sub(r"\1-\2-\3", row) if dated else row)
    return replace(chunk, data="\n".join(rows).encode())
