"""`nvidia-smi --query-gpu=... --format=csv`, with or without its header, units and index."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, groupby

import numpy as np
import pandas as pd

from wattkeep.ingest.formats.batch import Batch, Channel, OtherReadings, ReadOptions, Skip
from wattkeep.ingest.formats.readers.nvidia_fields import guess_header
from wattkeep.ingest.formats.tables.columns import ColumnChoice, Columns, has_time
from wattkeep.ingest.formats.tables.csv_layout import CsvLayout, layout_under
from wattkeep.ingest.formats.tables.csv_lines import mend_chunks, mend_lines, split_cells
from wattkeep.ingest.formats.tables.header import names_device, names_power
from wattkeep.ingest.formats.tables.implicit_rows import Turns, count_turns
from wattkeep.ingest.formats.tables.table import PowerTable, TableFormat
from wattkeep.ingest.formats.text import Chunk, NotATraceError, Text
from wattkeep.ingest.formats.time_cells import TimeCells
from wattkeep.model.arrays import F64
from wattkeep.model.errors import InputError

_QUERY = "nvidia-smi --query-gpu=timestamp,index,power.draw --format=csv -l 1"

_FIELDS = r"power\.(?:draw|limit)|utilization\.gpu|temperature\.gpu|memory\.(?:used|total)"
_HEADER = re.compile(
    rf'(?:^|[,;\t|])[ "#]*(?:{_FIELDS})(?:[.a-z]*)(?: ?\[\S+\])?[" ]*(?:$|[,;\t|])', re.I
)
_MENTION = re.compile(_FIELDS.encode())
# In order of preference. A module's power includes the CPU of a superchip.
_POWER = (
    "power.draw.instant",
    "power.draw",
    "power.draw.average",
    "module.power.draw.instant",
    "module.power.draw.average",
)
# From Ampere on, `power.draw` is a mean over one second. These GPUs are older, or the exceptions.
_NOT_AVERAGED = re.compile(r"\b(?:A100|A800|A30|V100S?|P100|P40|P4|T4|K80|GTX|TITAN|RTX 20\d\d)\b")
_MEAN_MS = 1000
_IDENTITY = ("index", "uuid", "gpu_uuid", "pci.bus_id", "gpu_bus_id", "serial", "gpu_serial")
_ROWS_TO_COUNT = 300
_ROUND_MS = 1000


def read_nvidia_smi(text: Text, options: ReadOptions) -> Iterator[Batch] | None:
    head = mend_lines(text.head)
    at = next((i for i, line in enumerate(head) if _HEADER.search(line)), None)
    if at is not None:
        layout = layout_under(head, at)
        if _has_power_from_elsewhere(layout):
            return None
    elif any(re.match(r"\| NVIDIA-SMI \d", line) for line in head[:10]):
        raise NotATraceError(
            f"{text.source}:1: this is nvidia-smi's report for people; log {_QUERY}"
        )
    elif (guessed := guess_header(text.source, head, options)) is not None:
        layout = guessed
    else:
        return None
    return _read_sections(text, layout, options)


def _has_power_from_elsewhere(layout: CsvLayout) -> bool:
    """A script's own table may borrow some of nvidia-smi's field names."""
    named = [title.lower() for title in layout.header if names_power(title)]
    return any("." not in title for title in named) and not any("power.draw" in t for t in named)


def _read_sections(text: Text, first: CsvLayout, options: ReadOptions) -> Iterator[Batch]:
    """A log that was started again, as after a driver update, may go on with other fields."""
    field, devices = "", dict[str, None]()
    sections = _under_headers(mend_chunks(text.chunks()), first)
    for layout, pairs in groupby(sections, lambda pair: pair[0]):
        chunks = (chunk for _, chunk in pairs)
        choice = ColumnChoice(text.source, layout)
        columns = _choose_columns(choice, options)
        if columns is None and devices:
            yield from _without_power(text, layout, chunks, options, field, list(devices))
            continue
        if columns is None:
            raise NotATraceError(
                f"{choice.place}: nvidia-smi was asked for no power field; "
                "add power.draw to --query-gpu"
            )
        field = layout.title(columns.power[0])
        for batch in _read_section(text, layout, columns, chunks, options):
            read = dict.fromkeys(batch.names[own] for own in np.unique(batch.device).tolist())
            yield batch if devices else _as_one_moment(batch)
            devices |= read


def _under_headers(chunks: Iterator[Chunk], layout: CsvLayout) -> Iterator[tuple[CsvLayout, Chunk]]:
    for chunk in chunks:
        lines = chunk.data.decode().split("\n") if _MENTION.search(chunk.data) else []
        start = 0
        for i, line in enumerate(lines):
            number = chunk.first_line + i
            if number < layout.first_line or chunk.unfinished or not _HEADER.search(line):
                continue
            new = layout_under(lines[i : i + _ROWS_TO_COUNT], 0)
            if new.header != layout.header:
                before = "".join(line + "\n" for line in lines[start:i])
                yield layout, Chunk(chunk.first_line + start, before.encode())
                layout, start = replace(new, header_line=number, first_line=number + 1), i
        rest = Chunk(chunk.first_line + start, "\n".join(lines[start:]).encode())
        yield layout, rest if start else chunk


def _choose_columns(choice: ColumnChoice, options: ReadOptions) -> Columns | None:
    layout = choice.layout
    field = {title.split("[")[0].strip().lower(): c for c, title in enumerate(layout.header)}
    time = choice.flagged("--time-column", options.time_column)
    device = choice.flagged("--device-column", options.device_column)
    reference = choice.flagged("--reference-column", options.reference_column)[:1]
    power = choice.flagged("--power-column", options.power_column)[:1]
    offered = [field[name] for name in _POWER if field.get(name) in choice.free]
    if not (power or offered):
        return None
    if not power:
        power = (next(filter(layout.values, offered), offered[0]),)
        if others := [column for column in offered if column != power[0] and layout.values(column)]:
            choice.notes.append(
                f"Power is from {layout.listed(power)}, not {layout.listed(others)}; "
                "--power-column picks another."
            )
    if not time and "timestamp" in field:
        time = (field["timestamp"],)
    elif not time and has_time(replace(layout, header=("",) * len(layout.header))):
        time = tuple(choice.time())
    if not device:
        # Fields of nvidia-smi have dots, so these were added by a script, as a host's name is.
        added = [
            c
            for name, c in field.items()
            if names_device(name) and name not in _IDENTITY and "." not in name
        ]
        own = [field[name] for name in _IDENTITY if name in field]
        own = [column for column in own if layout.values(column) or not layout.sample]
        added = [column for column in added if layout.values(column)]
        one_host = all(len(set(layout.values(column))) == 1 for column in added)
        device = (*added, *own[:1]) if own or not one_host else ()
    return Columns(time, device, power, next(iter(reference), None), notes=tuple(choice.notes))


def _read_section(
    text: Text, layout: CsvLayout, columns: Columns, chunks: Iterator[Chunk], options: ReadOptions
) -> Iterator[Batch]:
    turns = None
    if not columns.device:
        seen: list[Chunk] = []
        count, pause_ms = _count_gpus(text.source, layout, columns, chunks, seen, options)
        chunks = chain(seen, chunks)
        if count > 1:
            turns = Turns([f"{text.label}/gpu{turn}" for turn in range(count)], pause_ms)
    by_index = [layout.header[column].lower() for column in columns.device] == ["index"]
    table_format = TableFormat(
        "nvidia-smi CSV"
        if layout.first_line > layout.header_line
        else "nvidia-smi CSV with no header",
        layout,
        columns,
        turns,
        of_gpus=True,
        device_prefix=f"{text.label}/gpu" if by_index else "",
        time_remedy="add timestamp to --query-gpu",
    )
    mean_ms = _mean_ms(layout, columns.power[0])
    return (
        replace(each, mean_ms=mean_ms)
        for each in PowerTable(text, table_format, options).batches(chunks)
    )


def _mean_ms(layout: CsvLayout, power: int) -> int:
    """A GPU that the log does not name is taken for a recent one."""
    fields = [title.split("[")[0].strip().lower() for title in layout.header]
    if fields[power] != "power.draw":
        return _MEAN_MS if fields[power].endswith(".average") else 0
    names = [
        n
        for c, field in enumerate(fields)
        if field in ("name", "gpu_name")
        for n in layout.values(c)
    ]
    return 0 if names and all(map(_NOT_AVERAGED.search, names)) else _MEAN_MS


def _count_gpus(
    source: str,
    layout: CsvLayout,
    columns: Columns,
    chunks: Iterator[Chunk],
    seen: list[Chunk],
    options: ReadOptions,
) -> tuple[int, float]:
    """Read into `seen` only until the count is plain, because a pipe's next line may be far off."""
    rows: list[tuple[int, list[str]]] = []
    for chunk in chain(chunks, [None]):
        if chunk is not None:
            seen.append(chunk)
            rows += _rows(chunk, layout)
        more = chunk is not None and len(rows) < _ROWS_TO_COUNT
        told = (1, np.inf) if len(rows) < 2 and not more else None
        if columns.time and rows:
            time_ms = _times_ms(source, rows, columns.time, options)
            cells = [row[columns.power[0]].rstrip(" W").replace(",", ".") for _, row in rows]
            watts = np.asarray(pd.to_numeric(np.array(cells, object), errors="coerce"), np.float64)
            known = np.isfinite(time_ms)
            told = count_turns(time_ms[known], watts[known], more)
        if options.devices and not (told and told[0] == options.devices):
            return options.devices, np.inf
        if told:
            return told
        if not more or (len(rows) > 1 and not columns.time):
            break
    also = "" if columns.time or options.interval_s else " and, for want of timestamps, --interval"
    raise InputError(
        f"{source}:{layout.first_line}: there is no index column, and the rows do not show how "
        f"many GPUs take turns; pass --devices with their number{also}, or add index to --query-gpu"
    )


def _rows(chunk: Chunk, layout: CsvLayout) -> list[tuple[int, list[str]]]:
    """The first rows of data in a chunk, with their lines."""
    most = _ROWS_TO_COUNT + max(0, layout.first_line - chunk.first_line)
    lines = enumerate(chunk.data.split(b"\n", most)[:-1], chunk.first_line)
    rows = ((n, split_cells(line.decode(), layout.separator)) for n, line in lines)
    return [
        (number, cells)
        for number, cells in rows
        if number >= layout.first_line
        and len(cells) == len(layout.header)
        and (*cells,) != layout.header
    ]


def _times_ms(
    source: str, rows: list[tuple[int, list[str]]], time: tuple[int, ...], options: ReadOptions
) -> F64:
    texts = [" ".join(cells[column] for column in time) for _, cells in rows]
    codes, line = np.arange(len(rows), dtype=np.int32), np.array([number for number, _ in rows])
    return TimeCells(source, None, options).read(texts, codes, line, codes * 0, [""])


def _without_power(
    text: Text,
    layout: CsvLayout,
    chunks: Iterator[Chunk],
    options: ReadOptions,
    field: str,
    devices: list[str],
) -> Iterator[Batch]:
    time = tuple(c for c, title in enumerate(layout.header) if title.lower() == "timestamp")
    for chunk in chunks:
        lines = chunk.data.count(b"\n")
        # The first rows and the last show for how long the GPUs went on without it.
        tail = chunk.data.split(b"\n")[-2] + b"\n" if lines else b""
        rows = _rows(chunk, layout) + _rows(Chunk(chunk.first_line + lines - 1, tail), layout)
        time_ms = _times_ms(text.source, rows, time, options) if rows and time else np.empty(0)
        seconds_ms = np.unique(time_ms[np.isfinite(time_ms)] // 1000 * 1000).tolist()
        signs = ((at_ms, Channel(name, lacks=field), 0) for at_ms in seconds_ms for name in devices)
        skipped = np.arange(max(chunk.first_line, layout.first_line), chunk.first_line + lines)
        yield Batch.without_rows({Skip.NOT_POWER: skipped}, OtherReadings.of(signs))


def _as_one_moment(batch: Batch) -> Batch:
    """One round over the GPUs is a snapshot, though each is stamped a little later."""
    once = 0 < len(batch.device) == len(np.unique(batch.device))
    if once and np.ptp(batch.time_ms) < _ROUND_MS:
        return replace(batch, time_ms=np.full_like(batch.time_ms, batch.time_ms.min()))
    return batch
