"""One reader for each format, chosen by content.

A reader is a function that looks at `text.head` and returns None if the format is not its own,
or else an iterator with a batch for each chunk. To add a format, add its function to `READERS`.
"""

from collections.abc import Callable, Iterator
from typing import TypeAlias

from wattkeep.ingest.formats.batch import Batch, ReadOptions
from wattkeep.ingest.formats.readers.any_table import read_table
from wattkeep.ingest.formats.readers.dmon import read_dmon
from wattkeep.ingest.formats.readers.flux import read_flux
from wattkeep.ingest.formats.readers.metrics import METRIC_READERS
from wattkeep.ingest.formats.readers.mlperf import read_mlperf
from wattkeep.ingest.formats.readers.nvidia_smi import read_nvidia_smi
from wattkeep.ingest.formats.readers.tool_reports import read_tool_report
from wattkeep.ingest.formats.text import NotATraceError, Text

Reader: TypeAlias = Callable[[Text, ReadOptions], Iterator[Batch] | None]

READERS: dict[str, Reader] = {
    "an MLPerf power log": read_mlperf,
    "the report of nvidia-smi -q, dcgmi dmon, rocm-smi, amd-smi or ipmitool dcmi": read_tool_report,
    **METRIC_READERS,
    "InfluxDB's CSV": read_flux,
    "nvidia-smi dmon": read_dmon,
    "nvidia-smi's CSV": read_nvidia_smi,
    # Last, because many formats look like a table.
    "a table of time, device and power": read_table,
}


def read_batches(text: Text, options: ReadOptions) -> Iterator[Batch]:
    """Read an input of any known format. Raises InputError."""
    written = [(number, line) for number, line in enumerate(text.head, 1) if line.strip()]
    if not written:
        raise NotATraceError(f"{text.source}:1: the file is empty; check how it was saved")
    for reader in READERS.values():
        if (batches := reader(text, options)) is not None:
            return batches
    number, line = written[0]
    raise NotATraceError(
        f"{text.source}:{number}: no known format starts with {line[:60]!r}; "
        f"give one of: {'; '.join(READERS)}"
    )
