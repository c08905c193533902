"""What `perfquery` and `ibqueryerrors` print. In a loop, a line from `date` gives the time."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from wattkeep.ingest.formats.batch import ReadOptions, Skip
from wattkeep.ingest.formats.ports.log import Port, PortLog
from wattkeep.ingest.formats.text import Text
from wattkeep.ingest.formats.time_cells import TimeCells, is_time_line
from wattkeep.ingest.mapping.ports import PortField, meaning_of

_QUERIED = re.compile(r"# Port (extended )?counters: (.+?) port (\d+)", re.IGNORECASE)
_COUNTER = re.compile(r"(\w+):\.*(\d+)")
_NODE = re.compile(r'Errors for (?:0x\w+ )?"(.*)"', re.IGNORECASE)
_PORT = re.compile(r"GUID (0x[0-9a-f]+) port (\d+):", re.IGNORECASE)
_OVER = re.compile(r"\[(\w+) == (\d+)")
_SUMMARY = re.compile(r"## Summary: \d+ nodes", re.IGNORECASE)
# The sum of all of a switch's ports.
_ALL_PORTS = "255"


@dataclass
class Report:
    stamp: tuple[int, str] | None
    values: dict[tuple[Port, PortField], tuple[int, str]] = field(default_factory=dict)
    """Each with its line."""
    lists_all_errors: bool = False
    guids: dict[Port, int] = field(default_factory=dict)
    """From `ibqueryerrors`: a switch's own, or that of a host's port."""


def is_infiniband_report(head: list[str]) -> bool:
    return any(x.match(line.strip()) for line in head[:50] for x in (_QUERIED, _NODE, _SUMMARY))


def read_infiniband_report(text: Text, options: ReadOptions, log: PortLog) -> None:
    reports, times = (
        list(find_reports(_numbered_lines(text))),
        TimeCells(text.source, None, options),
    )
    stamps = [report.stamp for report in reports if report.stamp]
    codes, lines = np.arange(len(stamps), dtype=np.int32), np.array([line for line, _ in stamps])
    times_ms = iter(
        times.read([x for _, x in stamps], codes, lines, 0 * codes, [""]) if stamps else ()
    )
    # ibqueryerrors leaves out a counter that is zero, which must be known to see it rise.
    listed = dict.fromkeys(key for each in reports if each.lists_all_errors for key in each.values)
    zeros = dict.fromkeys(listed, (1, "0"))
    for report in reports:
        time_ms = next(times_ms) if report.stamp else None
        values = zeros | report.values if report.lists_all_errors else report.values
        for (port, counter), (line, value) in values.items():
            if stamps and (time_ms is None or np.isnan(time_ms)):
                log.skip(Skip.BAD_TIME, f"{text.source}:{line}")
            else:
                log.add(f"{text.source}:{line}", time_ms, port, counter, value)
    log.assume(format="ibqueryerrors" if listed else "perfquery", **times.assumed)


def _numbered_lines(text: Text) -> Iterator[tuple[int, str]]:
    for chunk in text.chunks():
        yield from enumerate(map(str.strip, chunk.data.decode().split("\n")), chunk.first_line)


def find_reports(lines: Iterable[tuple[int, str]]) -> Iterator[Report]:
    """From lines with their numbers, and with no space around them."""
    report, node, port, is_wide = Report(None), "", None, False
    for number, line in lines:
        counters: list[tuple[str, str]] = []
        if is_time_line(line):
            yield from [report] * bool(report.values)
            report = Report((number, line))
        elif found := _QUERIED.match(line):
            yield from [report] * bool(report.values)
            report, is_wide = Report(report.stamp), bool(found[1])
            port = Port(re.sub(r"\s+", "", found[2].lower()), found[3])
        elif _SUMMARY.match(line):
            report.lists_all_errors = True
            yield report
            report = Report(report.stamp)
        elif found := _NODE.match(line):
            node = found[1]
        elif found := _PORT.match(line):
            port, counters = Port(node or found[1], found[2]), _OVER.findall(line)
            report.guids[port] = int(found[1], 16)
        elif found := _COUNTER.fullmatch(line):
            counters = [(found[1], found[2])]
        for name, value in counters:
            if port and port.own_name != _ALL_PORTS and (meaning := meaning_of(name, False)):
                # Extended counters have 64 bits, and never saturate.
                meaning = meaning._replace(bits=None) if is_wide else meaning
                report.values[port, PortField(name, name, meaning)] = number, value
    yield from [report] * bool(report.values)
