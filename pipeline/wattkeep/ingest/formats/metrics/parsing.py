"""Line protocol, JSON and Prometheus text, as one kind of record. Faults raise ValueError.

Prometheus text is parsed here, and not by `prometheus_client.parser`, which takes over ten times as
long on DCGM's samples. The tests compare the two.
"""

import json
import math
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import msgspec
from line_protocol_parser import LineFormatError, parse_line

from wattkeep.ingest.formats.unix_time import parse_time, unix_ms

MAX_DEPTH = 100
TOO_DEEP = f"the JSON is nested more than {MAX_DEPTH} levels deep"

Value: TypeAlias = float | str | bool

_TIME_KEYS = ("timestamp", "time", "@timestamp", "_time", "ts", "datetime", "date", "epoch", "t")
_TIME_KEY = re.compile(r"(?:.*[._])?(?:time(?:stamp)?|ts|epoch|unix|t)(?:_(?:[mun]?s|utc|unix))?")
_ID_KEY = re.compile(r"(?i)(?:.*[._])?(?:gpu|index|id|device|node|host|rack|psu|port|job|slot)")
_GROUPS = frozenset({"tags", "labels", "fields"})

_QUOTED = r'"(?:[^"\\]++|\\.)*+"'
_SAMPLE = re.compile(
    rf'([A-Za-z_:][\w:]*+)(?:\s*+\{{((?:[^"}}]++|{_QUOTED})*+)\}}\s*+|\s++)'
    r"([-+]?(?:[\d.]++(?:[eE][-+]?\d++)?|(?i:nan|inf(?:inity)?)))"
    r"(?:\s++(-?[\d.]++(?:[eE]\+?\d++)?))?(?:\s++#.*)?",
    re.ASCII,
)
_LABEL = re.compile(rf"\s*+([A-Za-z_][\w.]*+)\s*+=\s*+({_QUOTED})\s*+(?:,\s*+|$)")
_ESCAPE = re.compile(r"\\(.)")


class Metric(NamedTuple):
    """One point. A Prometheus sample has the one field `value`. A JSON null is NaN."""

    name: str
    """Empty for a flat JSON object."""
    tags: Mapping[str, str]
    fields: Mapping[str, Value]
    time_ms: int | None


class BadJsonError(ValueError):
    def __init__(self, cause: str, line: int, column: int) -> None:
        super().__init__(f"invalid JSON at line {line}, column {column}: {cause}")
        self.cause, self.line, self.column = cause, line, column


def parse_message(payload: bytes) -> list[Metric]:
    """One message or scrape, in whichever of the syntaxes it is."""
    try:
        text = payload.decode().removeprefix("\ufeff").strip()
    except UnicodeDecodeError:
        raise ValueError("the message is not UTF-8 text") from None
    if text.startswith(("{", "[")):
        return [metric for document in _documents(text) for metric in json_metrics(document)]
    lines = [line for line in map(str.strip, text.split("\n")) if line and line[0] != "#"]
    if not text:
        raise ValueError("the message is empty")
    try:
        return [parse_line_protocol(line) for line in lines]
    except ValueError:
        if not _SAMPLE.fullmatch(lines[0]):
            raise
    return parse_prometheus(text)


def parse_prometheus(text: str) -> list[Metric]:
    """A scrape in Prometheus's text format or OpenMetrics."""
    metrics = []
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if line and line[0] != "#":
            try:
                metrics.append(parse_sample(line))
            except ValueError as error:
                raise ValueError(f"line {number}: {error}") from None
    return metrics


def parse_line_protocol(line: str) -> Metric:
    """One line that is neither blank nor a comment."""
    try:
        point = parse_line(line)
    except (LineFormatError, ValueError) as error:
        cause = str(error).rstrip(".").lower()
        raise ValueError(f"{line[:60]!r} is not line protocol ({cause})") from None
    if point is None:
        raise ValueError(f"{line[:60]!r} is a comment")
    stamp = point["time"]
    time_ms = None if stamp is None else unix_ms(stamp)
    return Metric(point["measurement"], point["tags"], point["fields"], time_ms)


def parse_sample(line: str) -> Metric:
    """One line of Prometheus text that is neither blank nor a comment."""
    match = _SAMPLE.fullmatch(line)
    if match is None:
        raise ValueError(f"{line[:60]!r} is not a Prometheus sample")
    name, labels, value, stamp = match.groups("")
    time_ms = None
    if stamp:
        # Prometheus writes whole milliseconds, and OpenMetrics seconds.
        relative_ms = stamp.isdigit() and len(stamp) < 10
        time_ms = int(stamp) if relative_ms else unix_ms(float(stamp))
    return Metric(name, _labels(labels), {"value": float(value)}, time_ms)


def decode_json(text: str | bytes) -> Any:
    """Raises BadJsonError, or ValueError for JSON that is too deep."""
    try:
        try:
            return msgspec.json.decode(text)
        except ValueError:
            # Slower, but it takes the NaN that Python programs write, and says where a fault is.
            return json.loads(text, parse_int=float)
    except json.JSONDecodeError as error:
        raise bad_json(error) from None
    except RecursionError:
        raise ValueError(TOO_DEEP) from None


def bad_json(error: json.JSONDecodeError) -> BadJsonError:
    cause = error.msg[0].lower() + error.msg[1:].removesuffix(" at").removesuffix(" starting")
    return BadJsonError(cause, error.lineno, error.colno)


def json_metrics(document: object) -> Iterator[Metric]:
    """Telegraf's JSON, single or batch, or flat objects; alone or in an array."""
    if isinstance(document, dict) and isinstance(document.get("metrics"), list):
        document = document["metrics"]
    for entry in document if isinstance(document, list) else [document]:
        if not isinstance(entry, dict):
            raise ValueError(f"{str(entry)[:40]!r} is not a JSON object")
        if is_telegraf(entry):
            yield telegraf_metric(entry)
        else:
            cells = flatten(entry)
            key = time_key(tuple(cells))
            yield flat_metric(cells, parse_time(cells.pop(key)) if key else None)


def is_telegraf(entry: Mapping[str, Any]) -> bool:
    return isinstance(entry.get("fields"), dict) and ("name" in entry or "measurement" in entry)


def telegraf_metric(entry: Mapping[str, Any]) -> Metric:
    """Also the points of InfluxDB's clients, which say `measurement` and `time`."""
    tags = entry.get("tags") or {}
    if not isinstance(tags, dict):
        raise ValueError('"tags" is not a JSON object')
    return Metric(
        str(entry.get("name") or entry.get("measurement")),
        {key: as_text(value) for key, value in tags.items()},
        flatten(entry["fields"]),
        parse_time(entry.get("timestamp", entry.get("time"))),
    )


def flat_metric(cells: Mapping[str, Value], time_ms: int | None) -> Metric:
    """Every cell is a field. Text, and numbers under names like `gpu` or `id`, are tags too."""
    tags = {
        key: as_text(value)
        for key, value in cells.items()
        if isinstance(value, str) or (_is_id(key) and value == value)
    }
    return Metric("", tags, cells, time_ms)


def flatten(entry: Mapping[str, Any], prefix: str = "", depth: int = 1) -> dict[str, Value]:
    """Nested keys are joined with dots. Arrays are left out."""
    if depth > MAX_DEPTH:
        raise ValueError(TOO_DEEP)
    cells: dict[str, Value] = {}
    for key, value in entry.items():
        if isinstance(value, dict):
            cells |= flatten(value, prefix if key in _GROUPS else f"{prefix}{key}.", depth + 1)
        elif not isinstance(value, list):
            cells[prefix + key] = math.nan if value is None else value
    return cells


@lru_cache(maxsize=1024)
def time_key(keys: tuple[str, ...]) -> str | None:
    """Which of a flat object's keys holds its time."""
    lowered = {key.lower(): key for key in keys}
    exact = (lowered[key] for key in _TIME_KEYS if key in lowered)
    return next(exact, None) or next(
        (k for w, k in lowered.items() if _TIME_KEY.fullmatch(w)), None
    )


def as_text(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None or value != value else str(value)


def _documents(text: str) -> list[Any]:
    try:
        return [decode_json(text)]
    except BadJsonError as error:
        if error.cause != "extra data":
            raise
    return [decode_json(line) for line in text.split("\n") if line.strip()]


@lru_cache(maxsize=1024)
def _is_id(key: str) -> bool:
    return bool(_ID_KEY.fullmatch(key))


@lru_cache(maxsize=16_384)
def _labels(text: str) -> Mapping[str, str]:
    """Cached, because each of a GPU's series repeats its labels in every scrape."""
    labels, at, text = {}, 0, text.strip()
    while at < len(text):
        match = _LABEL.match(text, at)
        if match is None:
            raise ValueError(f'{text[at : at + 60]!r} is not a label like gpu="0"')
        labels[match[1]] = _ESCAPE.sub(lambda m: "\n" if m[1] == "n" else m[1], match[2][1:-1])
        at = match.end()
    return labels
