"""JSON: flat objects, Telegraf's metrics, Prometheus's query replies and Redfish resources."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

from wattkeep.ingest.formats.batch import Batch, ReadOptions, Skip
from wattkeep.ingest.formats.metrics.batching import Parsed, to_batches
from wattkeep.ingest.formats.metrics.json_stream import Values, is_json, json_values
from wattkeep.ingest.formats.metrics.parsing import (
    TOO_DEEP,
    Value,
    as_text,
    flat_metric,
    flatten,
    is_telegraf,
    telegraf_metric,
    time_key,
)
from wattkeep.ingest.formats.metrics.query_reply import (
    UNNAMED,
    UNNAMED_NOTE,
    is_query_reply,
    reply_metrics,
)
from wattkeep.ingest.formats.metrics.redfish import is_redfish, redfish_metrics
from wattkeep.ingest.formats.metrics.stamps import Stamps
from wattkeep.ingest.formats.text import NotATraceError, Text
from wattkeep.ingest.formats.unix_time import TimeError, parse_time
from wattkeep.model.errors import InputError, unknown

_WRAPPERS = (
    "metrics",
    "data",
    "readings",
    "samples",
    "records",
    "results",
    "items",
    "rows",
    "gpu_data",
)
_CARD = re.compile(r"card(\d+)")
_FINER_TIMES = (
    'Telegraf\'s JSON keeps whole seconds unless it is given json_timestamp_units = "1ms".'
)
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
        self._stamps: Stamps | None = None

    def read(self, values: Values) -> Parsed:
        parsed = Parsed()
        for fault in values.faults:
            parsed.skip(*fault)
        for line, value in values.found:
            for document in chain.from_iterable(map(_by_card, _unwrapped(value))):
                self._add(parsed, line, document)
        if self._stamps:
            self._stamps.apply(parsed)
        return parsed

    def _add(self, parsed: Parsed, line: int, document: object) -> None:
        place = f"{self._source}:{line}"
        try:
            if not isinstance(document, dict):
                cause = "the JSON holds a value that is not an object"
                parsed.skip(line, Skip.NOT_POWER, f"{place}: {cause}; give each reading as one")
            elif is_telegraf(document):
                parsed.add(line, metric := telegraf_metric(document))
                if (metric.time_ms or 1) % 1000 == 0:
                    parsed.remedy_for_same_time = _FINER_TIMES
            elif is_query_reply(document):
                for metric in reply_metrics(document):
                    parsed.add(line, metric)
                    if metric.name == UNNAMED and not (self._options.unit or parsed.notes):
                        parsed.notes = (UNNAMED_NOTE,)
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
        cells = _with_units(flatten(entry))
        if named := self._options.time_column:
            key = next((key for key in cells if key.casefold() == named.casefold()), None)
            if key is None and self._stamps is None:
                cause = unknown("key", named, cells)
                raise NotATraceError(f"{self._source}:{line}: --time-column: {cause}")
        else:
            key = time_key(tuple(cells))
        if key is not None:
            self._stamps = self._stamps or Stamps(self._source, key, self._options)
            self._stamps.add(parsed, as_text(cells.pop(key)).strip())
        parsed.add(line, flat_metric(cells, None))


def _unwrapped(value: object) -> list[object]:
    """The entries of a batch. A flat entry inherits what its wrapper says, such as the time."""
    if isinstance(value, dict):
        for key in _WRAPPERS:
            if isinstance(entries := value.get(key), list) and entries:
                shared = {k: v for k, v in value.items() if not isinstance(v, list | dict)}
                return [shared | entry if isinstance(entry, dict) else entry for entry in entries]
    return [value]


def _with_units(cells: dict[str, Value]) -> dict[str, Value]:
    """Make `"141 W"` of each `{"value": 141, "unit": "W"}`, as amd-smi writes them."""
    for name in [key.removesuffix(".unit") for key in cells if key.endswith(".unit")]:
        if f"{name}.value" in cells:
            cells[name] = f"{as_text(cells.pop(f'{name}.value'))} {cells.pop(f'{name}.unit')}"
    return cells


def _by_card(document: object) -> list[object]:
    """rocm-smi's object of cards, as a flat object for each."""
    if isinstance(document, dict):
        cards = {
            x[1]: v for k, v in document.items() if (x := _CARD.fullmatch(k)) and type(v) is dict
        }
        shared = {k: v for k, v in document.items() if not isinstance(v, list | dict)}
        return [{**shared, **card, "gpu": index} for index, card in cards.items()] or [document]
    return [document]


def split_name(label: str) -> tuple[str, int | None]:
    """A poll that is saved as `bmc7_20260317T120000.json` is of bmc7, at that time in UTC."""
    if match := _TIME_IN_NAME.search(label):
        with suppress(TimeError):
            day = (match[2] or "").replace("-", "")
            time_ms = parse_time(match[1] or f"{day}T{match[3]}{match[4]}{match[5]}")
            machine = (label[: match.start()] + label[match.end() :]).strip("-_./")
            return machine or "machine", time_ms
    return label, None
