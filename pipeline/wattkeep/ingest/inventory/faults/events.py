"""Faults as JSON events, each a start or an end, as in the InfiniteHBD trace."""

import io
import math
from collections import defaultdict, deque
from typing import Any

from wattkeep.ingest.formats.batch import ReadOptions
from wattkeep.ingest.formats.metrics.json_stream import json_values
from wattkeep.ingest.formats.metrics.parsing import as_text
from wattkeep.ingest.formats.text import Text
from wattkeep.ingest.inventory.faults.times import TimeCell, read_times
from wattkeep.model.errors import InputError, unknown
from wattkeep.model.node_faults import FaultLog, NodeFault
from wattkeep.schema.documents import refuse_lines

_KEYS = ("node_id", "event_time", "event_type")
_KINDS = ("fault_start", "fault_end")


def read_events(text: str, source: str, unit: str | None, options: ReadOptions) -> FaultLog:
    """Read events, and pair each start with an end. Raises InputError."""
    parts = list(json_values(Text(source, source, io.BytesIO(text.encode()).read)))
    refuse_lines([message for part in parts for *_, message in part.faults])
    events = [each for part in parts for each in part.found]
    refuse_lines([f"{source}:{line}: {cause}" for line, each in events if (cause := _flaw(each))])
    if not events:
        raise InputError(f"{source}:1: there are no events; give a log with at least one fault")
    cells = [TimeCell(str(each["event_time"]), line, unit or "days") for line, each in events]
    times_s, taken = read_times(cells, source, options)
    # Starts come first within an instant, so that a fault of no length finds its end.
    ordered = sorted(
        (time_s, each["event_type"] == "fault_end", line, as_text(each["node_id"]).strip())
        for time_s, (line, each) in zip(times_s, events, strict=True)
    )
    faults, notes = _paired(ordered)
    return FaultLog(source, tuple(faults), max(times_s), (taken, *notes))


def _flaw(event: Any) -> str | None:
    given = event if isinstance(event, dict) else {}
    for key in _KEYS:
        if type(given.get(key)) not in (str, int, float) or not str(given[key]).strip():
            return f"an event has no {key}; give a list of objects, each with {', '.join(_KEYS)}"
    if given["event_type"] not in _KINDS:
        return unknown("event_type", str(given["event_type"])[:80], _KINDS)
    return None


def _paired(events: list[tuple[float, bool, int, str]]) -> tuple[list[NodeFault], list[str]]:
    """A node is down until it has as many ends as starts, so which ends which does not matter."""
    begun: defaultdict[str, deque[tuple[float, int]]] = defaultdict(deque)
    faults, early, stray = [], [], []
    for time_s, ends, line, node in events:
        first = node not in begun
        if not ends:
            begun[node].append((time_s, line))
        elif begun[node]:
            faults.append(NodeFault(node, begun[node].popleft()[0], time_s))
        elif first:
            faults.append(NodeFault(node, -math.inf, time_s))
            early.append(line)
        else:
            stray.append(line)
    faults += [NodeFault(node, start_s, math.inf) for node in begun for start_s, _ in begun[node]]
    late = [line for starts in begun.values() for _, line in starts]
    notes = unmatched_notes(early, late)
    if stray:
        notes.append(f"Ends on a node that was already up were left out: {_where(stray)}.")
    return faults, notes


def unmatched_notes(early: list[int], late: list[int]) -> list[str]:
    """From the lines of faults that have no start, and of those that have no end."""
    kinds = (early, "no start count from the log's beginning"), (late, "no end last to its end")
    return [f"Faults with {what}: {_where(lines)}." for lines, what in kinds if lines]


def _where(lines: list[int]) -> str:
    return f"{len(lines):,}, the first on line {min(lines)}"
