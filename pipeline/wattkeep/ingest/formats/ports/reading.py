"""Telling files of ports from files of power, and reading them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from wattkeep.ingest.formats.batch import ReadOptions, Skip
from wattkeep.ingest.formats.metrics.batching import Parsed
from wattkeep.ingest.formats.ports.ethtool import is_ethtool, read_ethtool
from wattkeep.ingest.formats.ports.infiniband import is_infiniband_report, read_infiniband_report
from wattkeep.ingest.formats.ports.log import Port, PortLog
from wattkeep.ingest.formats.ports.table import PortTable, find_port_table
from wattkeep.ingest.formats.readers import read_batches
from wattkeep.ingest.formats.readers.metrics import parse_line_protocol_text, parse_prometheus_text
from wattkeep.ingest.formats.tables.columns import NoSuchColumnError
from wattkeep.ingest.formats.text import NotATraceError, Text
from wattkeep.ingest.mapping.ports import port_fields, port_of
from wattkeep.ingest.sources.files.finding import TraceFile, open_text
from wattkeep.model.errors import InputError

_LISTED = 10


def shows_ports(file: TraceFile, options: ReadOptions) -> bool:
    """Its first lines settle it. Metrics never do, because power may come on any later line."""
    with suppress(InputError), open_text(file, lambda _: None) as text:
        is_report = is_ethtool(text.head) or is_infiniband_report(text.head)
        return is_report or find_port_table(text.head, options) is not None
    return False


def holds_power(file: TraceFile, options: ReadOptions) -> bool:
    """True too of a file that is refused for its power, so that the refusal is heard."""
    if shows_ports(file, options):
        return False
    try:
        with open_text(file, lambda _: None) as text:
            return any(len(batch.line) for batch in read_batches(text, options))
    except (NotATraceError, NoSuchColumnError):
        return False
    except InputError:
        return True


def read_ports(
    files: Sequence[TraceFile], options: ReadOptions, on_progress: Callable[[float], None]
) -> PortLog | None:
    """None if no file speaks of ports. Raises InputError."""
    log, done, size = PortLog(options.interval_s), 0, max(1, sum(file.size for file in files))
    silent: list[tuple[TraceFile, str]] = []
    known = False
    for file in files:
        before, skipped = log.readings, log.skips.counts.total()
        try:
            with open_text(file, lambda at: on_progress((done + at) / size)) as text:  # noqa: B023
                is_own = _read(text, options, log)
        except NotATraceError:
            is_own = False
        known |= is_own
        if log.readings == before:
            told = is_own and log.skips.counts.total() > skipped
            why = f" ({', '.join(log.skips.counts)})" if told else ""
            silent.append((file, f"{file.source}:1: no port state or counter can be read{why}"))
        done += file.size
    if not known:
        return None
    if refused := [cause for file, cause in silent if file.named or not log.readings]:
        raise InputError(f"{refused[0]}; check how it was saved, or leave it out")
    log.notes += [f"A file was left out: {cause}." for _, cause in silent[:_LISTED]]
    if len(silent) > _LISTED:
        log.notes.append(f"{len(silent) - _LISTED} more files were left out.")
    return log


def _read(text: Text, options: ReadOptions, log: PortLog) -> bool:
    if is_infiniband_report(text.head):
        read_infiniband_report(text, options, log)
    elif is_ethtool(text.head):
        read_ethtool(text, log)
    elif layout := find_port_table(text.head, options):
        PortTable(text, layout, options).read_into(log)
    elif parts := parse_prometheus_text(text):
        return _read_metrics(text, "Prometheus text", parts, log)
    elif parts := parse_line_protocol_text(text):
        return _read_metrics(text, "line protocol", parts, log)
    else:
        return False
    return True


def _read_metrics(text: Text, syntax: str, parts: Iterator[Parsed], log: PortLog) -> bool:
    found, timed = False, False
    for parsed in parts:
        stamped = sum(metric.time_ms is not None for metric in parsed.metrics)
        timed = timed or 2 * stamped > len(parsed.metrics)
        for reason, lines in parsed.skipped.items():
            why = Skip.BAD_SAMPLE if reason is Skip.NOT_POWER else reason
            log.skips.add(why, len(lines), (f"{text.source}:{line}" for line in lines))
        for line, metric in zip(parsed.lines, parsed.metrics, strict=True):
            if not (fields := port_fields(metric)):
                continue
            place, (owner, name) = f"{text.source}:{line}", port_of(metric)
            if not name or (timed and metric.time_ms is None):
                log.skip(Skip.BAD_TIME if name else Skip.NO_DEVICE, place)
                continue
            found, port = True, Port(owner or text.label, name)
            for field in fields:
                log.add(place, metric.time_ms, port, field, metric.fields[field.key])
    if found:
        log.assume(format=syntax)
    return found
