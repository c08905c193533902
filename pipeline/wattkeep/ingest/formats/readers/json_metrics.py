"""JSON: flat objects, Telegraf's metrics, Prometheus's query replies and Redfish resources."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from wattkeep.ingest.formats.batch import Batch, ReadOptions, Skip
from wattkeep.ingest.formats.metrics.batching import Parsed, to_batches
from wattkeep.ingest.formats.metrics.json_stream import Values, is_json, json_values
from wattkeep.ingest.formats.metrics.parsing import (
    TOO_DEEP,
    as_text,
    flat_metric,
    flatten,
    is_telegraf,
    telegraf_metric,
    time_key,
)
from wattkeep.ingest.formats.metrics.query_reply import is_query_reply, reply_metrics
from wattkeep.ingest.formats.metrics.redfish import is_redfish, redfish_metrics
from wattkeep.ingest.formats.tables.header import time_unit
from wattkeep.ingest.formats.text import NotATraceError, Text
from wattkeep.ingest.formats.time_cells import TimeCells
from wattkeep.ingest.formats.unix_time import TimeError, parse_time
from wattkeep.ingest.mapping.subjects import subject_of
from wattkeep.model.arrays import I32
from wattkeep.model.errors import InputError, unknown

_WRAPPERS = ("metrics", "data", "readings", "samples", "records", "results", "items", "rows")
_TIME_IN_NAME = re.compile(
    r"[-_./]?(?<!\d)(?:(1\d{9}(?:\d{3})?)|(20\d\d-?\d\d-?\d\d)[T_ -](\d\d)[-:]?(\d\d)[-:]?(\d\d)Z?)"
    r"(?!\d)"
)
_REDFISH_NOTE = (
    "Redfish replies name no machine, so each file counts as one. Join the replies of one "
    "machine with cat, so that its total is told from its parts."
)


def read_json(text: Text, options: ReadOptions) -> Iterator[Batch] | None:
    if not is_json(text.head):
        return None
    documents = _Documents(text, options)
    return to_batches(text, options, map(documents.read, json_values(text)))


class _Documents:
    def __init__(self, text: Text, options: ReadOptions) -> None:
        self._source, self._options = text.source, options
        self._machine, self._polled_ms = split_name(text.label)
        self._times: TimeCells | None = None
        self._time_key = ""
        self._stamps: dict[int, str] = {}

    def read(self, values: Values) -> Parsed:
        parsed, self._stamps = Parsed(), {}
        for fault in values.faults:
            parsed.skip(*fault)
        for line, value in values.found:
            for document in _unwrapped(value):
                self._add(parsed, line, document)
        if self._times and self._stamps:
            self._read_stamps(parsed, self._times)
        return parsed

    def _add(self, parsed: Parsed, line: int, document: object) -> None:
        place = f"{self._source}:{line}"
        try:
            if not isinstance(document, dict):
                cause = "the JSON holds a value that is not an object"
                parsed.skip(line, Skip.NOT_POWER, f"{place}: {cause}; give each reading as one")
            elif is_telegraf(document):
                parsed.add(line, telegraf_metric(document))
            elif is_query_reply(document):
                for metric in reply_metrics(document):
                    parsed.add(line, metric)
            elif is_redfish(document):
                self._add_redfish(parsed, line, document)
            else:
                self._add_flat(parsed, line, document)
        except TimeError as error:
            parsed.skip(line, Skip.BAD_TIME, f"{place}: {error}; correct it")
        except ValueError as error:
            if str(error) == TOO_DEEP:
                raise InputError(f"{place}: {error}; check that this is a power trace") from None
            parsed.skip(line, Skip.NOT_POWER, f"{place}: {error}; check how it was saved")

    def _add_redfish(self, parsed: Parsed, line: int, resource: dict[str, Any]) -> None:
        for metric in redfish_metrics(resource, self._polled_ms):
            parsed.add(line, metric._replace(tags={**metric.tags, "host": self._machine}))
        parsed.assumed["device"] = self._options.device_column or "the file's name, and the part"
        if self._polled_ms:
            parsed.assumed["time"] = "the file's name, where a reading has none"
        parsed.notes = (_REDFISH_NOTE,)

    def _add_flat(self, parsed: Parsed, line: int, entry: dict[str, Any]) -> None:
        cells = flatten(entry)
        if named := self._options.time_column:
            key = next((key for key in cells if key.casefold() == named.casefold()), None)
            if key is None and self._times is None:
                cause = unknown("key", named, cells)
                raise NotATraceError(f"{self._source}:{line}: --time-column: {cause}")
        else:
            key = time_key(tuple(cells))
        if key is not None:
            if self._times is None:
                self._times = TimeCells(self._source, time_unit(key), self._options)
                self._time_key = key
            self._stamps[len(parsed.metrics)] = as_text(cells.pop(key)).strip()
        parsed.add(line, flat_metric(cells, None))

    def _read_stamps(self, parsed: Parsed, times: TimeCells) -> None:
        """As a table's times are read, so that zones, date orders and their flags work alike."""
        rows = list(self._stamps)
        texts, codes = _factorized(list(self._stamps.values()))
        # Only the hour that a zone repeats needs to know each row's device.
        metrics = (parsed.metrics[row] for row in rows)
        devices = [str(subject_of(m)) for m in metrics] if self._options.tz else [""] * len(rows)
        names, device = _factorized(devices)
        line = np.array(parsed.lines, np.int64)[rows]
        time_ms = times.read(texts, codes, line, device, names)
        unreadable = set()
        for row, at_ms in zip(rows, time_ms.tolist(), strict=True):
            if at_ms == at_ms:
                parsed.metrics[row] = parsed.metrics[row]._replace(time_ms=int(at_ms))
            else:
                unreadable.add(row)
                place, stamp = f"{self._source}:{parsed.lines[row]}", self._stamps[row][:40]
                message = f"{place}: {stamp!r} is not a time; check --time-column"
                parsed.skip(parsed.lines[row], Skip.BAD_TIME, message)
        if unreadable:
            parsed.lines = [n for row, n in enumerate(parsed.lines) if row not in unreadable]
            parsed.metrics = [m for row, m in enumerate(parsed.metrics) if row not in unreadable]
        parsed.assumed |= times.assumed
        if "time" in times.assumed:
            parsed.assumed["time"] = f"{self._time_key} ({times.assumed['time']})"
        parsed.notes += times.notes


def _factorized(texts: list[str]) -> tuple[list[str], I32]:
    index: dict[str, int] = {}
    codes = np.array([index.setdefault(text, len(index)) for text in texts], np.int32)
    return list(index), codes


def _unwrapped(value: object) -> list[object]:
    """The entries of a batch. A flat entry inherits what its wrapper says, such as the time."""
    if isinstance(value, dict):
        for key in _WRAPPERS:
            if isinstance(entries := value.get(key), list) and entries:
                shared = {k: v for k, v in value.items() if not isinstance(v, list | dict)}
                return [shared | entry if isinstance(entry, dict) else entry for entry in entries]
    return [value]


def split_name(label: str) -> tuple[str, int | None]:
    """A poll that is saved as `bmc7_20260317T120000.json` is of bmc7, at that time in UTC."""
    if match := _TIME_IN_NAME.search(label):
        with suppress(TimeError):
            day = (match[2] or "").replace("-", "")
            time_ms = parse_time(match[1] or f"{day}T{match[3]}{match[4]}{match[5]}")
            machine = (label[: match.start()] + label[match.end() :]).strip("-_./")
            return machine or "machine", time_ms
    return label, None
