"""Reads records of the results topic, for sinks and for the live page alike."""

from typing import cast

from wattkeep.bus.headers import (
    ORIGIN_HEADER,
    POSITION_HEADER,
    read_position,
)
from wattkeep.bus.records import Record
from wattkeep.model.errors import InputError
from wattkeep.model.messages.frames import Origin
from wattkeep.model.messages.results import Result, Table
from wattkeep.wire.codec import decode

_MAX_SOURCES = 4096


def result_in(record: Record) -> tuple[Result, Origin]:
    """Decode a record. Raises InputError if it holds no result."""
    message = decode(record.value)
    if not isinstance(message, Table):
        raise InputError(f"a {type(message).__name__} is not a result")
    try:
        return cast(Result, message), Origin(record.headers.get(ORIGIN_HEADER, ""))
    except ValueError:
        raise InputError(f'the "{ORIGIN_HEADER}" header is missing or unknown') from None


def is_new(record: Record, marks: dict[str, tuple[int, int]]) -> bool:
    """False for a result that a stage made twice. `marks` keeps each stage's newest position."""
    if (position := read_position(record.headers.get(POSITION_HEADER, ""))) is None:
        return True
    mark, newest = (position.offset, position.number), marks.pop(position.source, (-1, 0))
    marks[position.source] = max(mark, newest)
    if len(marks) > _MAX_SOURCES:
        del marks[next(iter(marks))]
    return mark > newest
