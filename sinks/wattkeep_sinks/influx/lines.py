"""Results as InfluxDB line protocol.

Series and time identify a point, so a table's key becomes its tags and its time: a repeat, or a
later state of an episode, overwrites. Names that have no bound (jobs, links, alert ids) would each
open a series for ever. They are fields, and a digest of the key in the nanoseconds of the time
keeps their rows apart. Fast samples alone have true times within their second.
"""

from dataclasses import dataclass
from hashlib import blake2b

from wattkeep.model.messages.frames import Origin
from wattkeep.model.messages.results import Samples, Table
from wattkeep.model.messages.tables import SCHEMAS, Cell, TableSchema, rows

SCHEMA_VERSION = 1

# Each is bounded by the site or by the code.
_TAGS = frozenset({"device", "rack", "level", "network", "plane", "rule"})
_TAGS_OF = {"spectrum": {"subject"}, "oscillation": {"subject"}}
# The device behind a cap can differ between two states of one row.
_NOT_TAGS_OF = {"cap": {"device"}}
_TIMES = ("tick", "decided", "start")
_NS_PER_S = 1_000_000_000
_MAX_TEXT = 4096

# Servers disagree on a backslash in a tag, and none takes a line break, so both are replaced.
_CONTROLS = dict.fromkeys(range(32), "\ufffd")
_TAG_ESCAPES = _CONTROLS | str.maketrans({",": r"\,", " ": r"\ ", "=": r"\=", "\\": "\u29f5"})
_TEXT_ESCAPES = _CONTROLS | str.maketrans({'"': r"\"", "\\": r"\\"})


@dataclass(frozen=True)
class Measurement:
    """Where each column of a table goes, by its position in a row."""

    name: str
    tags: tuple[tuple[str, int], ...]
    fields: tuple[tuple[str, int, type], ...]
    time: int
    distinct: tuple[int, ...]
    """The rest of the key, which is digested into the nanoseconds."""


def _measurement(schema: TableSchema) -> Measurement:
    at = {column.name: i for i, column in enumerate(schema.columns)}
    # An episode with an id may revise its start, so only its id and its tick can place it.
    time = next((name for name in _TIMES if name in schema.key), "tick")
    if schema.name == "alert":
        time = "start"
    bounded = (_TAGS | _TAGS_OF.get(schema.name, set())) - _NOT_TAGS_OF.get(schema.name, set())
    tags = sorted(bounded & at.keys())
    return Measurement(
        schema.name,
        tuple((name, at[name]) for name in tags),
        tuple(
            (column.name, i, column.type)
            for i, column in enumerate(schema.columns)
            if column.name not in tags and not column.name == time == "tick"
        ),
        at[time],
        tuple(at[name] for name in schema.key if name != time and name not in tags),
    )


MEASUREMENTS = {kind: _measurement(schema) for kind, schema in SCHEMAS.items()}


def _tag(name: str, value: Cell) -> str:
    text = "" if value is None else str(value)[:_MAX_TEXT].translate(_TAG_ESCAPES)
    return f",{name}={text}" if text else ""


def stored_tag(text: str) -> str:
    """As the server gives it back."""
    return text[:_MAX_TEXT].translate(_CONTROLS).replace("\\", "\u29f5")


def _field(value: str | int | float, kind: type) -> str:
    # The column decides the type, not the value: 700 after 700.5 would be a conflict.
    if kind is float:
        return repr(float(value))
    if kind is int:
        return f"{int(value)}i"
    if kind is bool:
        return "true" if value else "false"
    return f'"{str(value)[:_MAX_TEXT].translate(_TEXT_ESCAPES)}"'


def _digest_ns(measurement: Measurement, row: tuple[Cell, ...]) -> int:
    if not measurement.distinct:
        return 0
    key = repr([row[i] for i in measurement.distinct]).encode()
    return int.from_bytes(blake2b(key, digest_size=8).digest()) % _NS_PER_S


def _sample_offsets_ns(samples: Samples) -> list[int]:
    """The steps divide their tick evenly. Not even a malformed one leaves it."""
    steps: list[int] = samples.step.tolist()
    count = max([len(steps), *(step + 1 for step in steps)])
    return [step % count * _NS_PER_S // count for step in steps]


class LineWriter:
    def __init__(self, site: str, origin: Origin, run: str) -> None:
        shared = {"origin": origin.value, "run": run, "schema": SCHEMA_VERSION, "site": site}
        self._shared_tags = "".join(_tag(name, str(value)) for name, value in shared.items())

    def lines(self, result: Table) -> list[str]:
        """One line for each row, timed in nanoseconds. What is unknown is left out."""
        measurement = MEASUREMENTS[type(result)]
        if isinstance(result, Samples):
            timed = zip(rows(result), _sample_offsets_ns(result), strict=True)
            return [self._line(measurement, row, offset_ns) for row, offset_ns in timed]
        return [self._line(measurement, row, _digest_ns(measurement, row)) for row in rows(result)]

    def _line(self, measurement: Measurement, row: tuple[Cell, ...], offset_ns: int) -> str:
        tags = "".join(_tag(name, row[i]) for name, i in measurement.tags)
        fields = ",".join(
            f"{name}={_field(value, kind)}"
            for name, i, kind in measurement.fields
            if (value := row[i]) is not None
        )
        time_ns = int(row[measurement.time] or 0) * _NS_PER_S + offset_ns
        return f"{measurement.name}{self._shared_tags}{tags} {fields} {time_ns}"
