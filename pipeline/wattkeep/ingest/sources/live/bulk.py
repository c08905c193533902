"""Reads many messages at once, where their shapes are known and nothing about them is unusual.

It has no rules of its own. A message with a missing value, a refusal or an odd number is left to
`Intake.take`. The first message of a new series is read here too, since a large site brings all its
series in one second. Any other shape is read here from its third message on.
"""

import math
from array import array
from collections.abc import Sequence
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wattkeep.ingest.formats.metrics.parsing import Value
from wattkeep.ingest.formats.unix_time import LATEST_MS, unix_ms_of_each
from wattkeep.ingest.mapping.channels import Rows
from wattkeep.ingest.mapping.mapper import Mapper
from wattkeep.ingest.mapping.routing import FieldRoute, MappedSeries
from wattkeep.ingest.mapping.values import Convert, Watts
from wattkeep.ingest.sources.live.agents import AGENT_METRIC
from wattkeep.ingest.sources.live.control_metrics import JOB_METRIC, TICK_METRIC
from wattkeep.ingest.sources.live.shapes import Cut, Shape, cut, read_shape
from wattkeep.ingest.sources.live.training import TRAINING_METRIC
from wattkeep.model.arrays import F64, I64, Bools

_MAX_SHAPE_BYTES = 4096
_MAX_BYTES = 400_000_000
_BYTES_PER_ENTRY = 100
# The first plans, which no message fits.
_NEW, _SEEN, _UNREADABLE = range(3)
_WATTS, _FIXED, _CONVERTED = range(3)
_NOT_SERIES = frozenset({JOB_METRIC, TICK_METRIC, AGENT_METRIC, TRAINING_METRIC})


class GpuLabel(NamedTuple):
    """What a reading of a GPU's power says about its job."""

    gpu: int
    metric: str
    job: str


class _Plan(NamedTuple):
    """How the messages of one shape are read."""

    holes: int = -1
    time_hole: int = 0
    first_step: int = 0
    steps: int = 0
    readings: int = 0
    of_gpu: bool = False


class _Step(NamedTuple):
    """How a message gives one row."""

    channel: int
    kind: int
    hole: int = 0
    number: float = 0
    """The factor for watts, the fixed value, or which of the converters."""
    most_w: float = math.inf


class Bulk(NamedTuple):
    taken: Bools
    """For each message, as are `time_ms`, `of_gpu`, `plan` and `shapes`."""
    time_ms: I64
    of_gpu: Bools
    plan: I64
    shapes: list[bytes]
    rows: Rows
    message: I64
    """For each row."""
    readings: int
    ignored: int


class BulkReader:
    def __init__(self, mapper: Mapper) -> None:
        self._mapper = mapper
        self._forget()

    def _forget(self) -> None:
        self.labels: list[GpuLabel | None] = [None] * 3
        """For each plan."""
        self.knows_jobs = False
        """Whether any of those names a job."""
        self._plan_of: dict[bytes, int] = {}
        self._plans = array("i", _Plan() * 3)
        self._steps = array("d")
        self._converters: list[tuple[Convert, bool]] = []
        """And whether the parser gives an int for a whole number, which line protocol may not."""
        self._bytes, self._era = 0, self._mapper.era

    def read(self, messages: Sequence[bytes], latest_ms: float) -> Bulk:
        if self._bytes > _MAX_BYTES or self._era != self._mapper.era:
            self._forget()
        found, count = cut(messages), len(messages)
        plan = np.fromiter(map(self._plan_of.get, found.shapes, repeat(_NEW)), np.int64, count)
        latest_ms = min(latest_ms, LATEST_MS)
        if (plan == _NEW).any():
            self._plan_new_series(found, plan, latest_ms)
        holes, time_hole, first_step, steps, readings, of_gpu = _columns(self._plans, _Plan, plan)
        first = found.bounds[:-1]
        taken = np.diff(found.bounds) == holes
        stamps = np.full(count, -1)
        stamps[taken] = found.wholes[(first + time_hole)[taken]]
        time_ms = unix_ms_of_each(stamps)
        taken &= (stamps >= 0) & (time_ms <= latest_ms)

        steps = steps * taken
        message = np.repeat(np.arange(count), steps)
        step = np.arange(len(message)) + (first_step - np.cumsum(steps) + steps)[message]
        channel, value = self._values(found, first[message], step)
        rows = Rows(time_ms[message], channel, value)
        if (doubtful := np.isnan(value)).any():
            taken[message[doubtful]] = False
            rows, message = rows.where(taken[message]), message[taken[message]]
        readings = readings[taken]
        counts = int(readings.sum()), int((readings == 0).sum())
        return Bulk(taken, time_ms, of_gpu > 0, plan, found.shapes, rows, message, *counts)

    def _plan_new_series(self, found: Cut, plan: I64, latest_ms: float) -> None:
        """Fill in `plan`, up to the first message that is left to `Intake.take`.

        Series are so worked out in the order of their messages, which gives GPUs their numbers.
        """
        is_time = ((found.wholes >= 0) & (unix_ms_of_each(found.wholes) <= latest_ms)).tolist()
        bounds, mapper = found.bounds.tolist(), self._mapper
        for i in np.flatnonzero(plan <= _UNREADABLE).tolist():
            if (text := found.shapes[i]) not in self._plan_of:
                shape = _of_a_series(text) if len(text) <= _MAX_SHAPE_BYTES else None
                if not (shape and bounds[i + 1] - bounds[i] == shape.holes):
                    return
                if not is_time[bounds[i] + shape.time_hole] or mapper.known(shape.example):
                    return
                self._plan_of[text] = self._add(shape, mapper.series(shape.example))
                self._bytes += len(text) + _BYTES_PER_ENTRY
            elif self._plan_of[text] <= _UNREADABLE:
                return
            plan[i] = self._plan_of[text]

    def _values(self, found: Cut, first: I64, step: I64) -> tuple[I64, F64]:
        """The channel and the value of each step. NaN where it has none, or is refused."""
        channel, kind, hole, number, most_w = _columns(self._steps, _Step, step)
        at = first + hole.astype(np.int64)
        value = np.where(kind == _WATTS, Watts.of_each(found.numbers[at], number, most_w), number)
        if len(others := np.flatnonzero(kind == _CONVERTED)):
            converters = [self._converters[i] for i in number[others].astype(np.int64).tolist()]
            given = found.numbers[at[others]].tolist(), found.wholes[at[others]].tolist()
            value[others] = [
                _converted(convert, whole if takes_ints and whole >= 0 else decimal)
                for (convert, takes_ints), decimal, whole in zip(converters, *given, strict=True)
            ]
        return channel.astype(np.int64), value

    def learn(self, bulk: Bulk) -> None:
        """Once `Intake.take` has had the messages. Only a shape that comes again is worth it."""
        for i in np.flatnonzero(bulk.plan <= _SEEN).tolist():
            known = self._plan_of.get(text := bulk.shapes[i])
            if known == _SEEN:
                self._plan_of[text] = self._plan(_of_a_series(text))
            elif known is None and len(text) <= _MAX_SHAPE_BYTES:
                self._plan_of[text] = _SEEN
                self._bytes += len(text) + _BYTES_PER_ENTRY

    def _plan(self, shape: Shape | None) -> int:
        if shape is None:
            return _UNREADABLE
        series = self._mapper.known(shape.example)
        return _SEEN if series is None else self._add(shape, series)

    def _add(self, shape: Shape, series: MappedSeries) -> int:
        steps = [step for route in series.routes if (step := self._step(shape, route))]
        if series.refusal or len(steps) < len(series.routes):
            return _UNREADABLE
        label = None
        if not any(route.is_power for route in series.routes):
            steps += [_Step(channel, _FIXED) for channel in series.alive]
        elif series.gpu is not None:
            label = GpuLabel(series.gpu, shape.example.name, series.job)
            self.knows_jobs |= bool(series.job)
        first = len(self._steps) // len(_Step._fields)
        self._plans.extend(
            _Plan(shape.holes, shape.time_hole, first, len(steps), len(series.routes), bool(label))
        )
        for step in steps:
            self._steps.extend(step)
        self.labels.append(label)
        self._bytes += len(steps) * _BYTES_PER_ENTRY
        return len(self.labels) - 1

    def _step(self, shape: Shape, route: FieldRoute) -> _Step | None:
        given, convert = shape.example.fields[route.field], route.convert
        if (hole := shape.field_holes.get(route.field)) is None:
            value = _converted(convert, given)
            return None if math.isnan(value) else _Step(route.channel, _FIXED, 0, value)
        if float(given) < 0:
            return None
        if isinstance(convert, Watts):
            return _Step(route.channel, _WATTS, hole, convert.factor, convert.most_w)
        self._converters.append((convert, isinstance(given, int)))
        return _Step(route.channel, _CONVERTED, hole, len(self._converters) - 1)


def _of_a_series(text: bytes) -> Shape | None:
    shape = read_shape(text)
    return None if shape is None or shape.example.name in _NOT_SERIES else shape


def _columns(table: "array[Any]", row: type[_Plan | _Step], at: I64) -> NDArray[Any]:
    return np.frombuffer(table, table.typecode).reshape(-1, len(row._fields)).take(at, axis=0).T


def _converted(convert: Convert, given: Value) -> float:
    try:
        value = convert(given)
    except ValueError:
        return math.nan
    return math.nan if value is None else value
