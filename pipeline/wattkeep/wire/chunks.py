"""Cuts NIC frames, tables and cap commands into pieces that each fit one Kafka message."""

from typing import TypeVar

import msgspec
import numpy as np

from wattkeep.model.errors import InputError
from wattkeep.model.messages.commands import CapCommand
from wattkeep.model.messages.frames import Message, NicFrame
from wattkeep.model.messages.results import Table
from wattkeep.wire.codec import encode

# Kafka's default limit is 1,000,000 bytes, and it counts keys, headers and its own framing.
MAX_MESSAGE_BYTES = 960_000

S = TypeVar("S", bound=msgspec.Struct)


def encode_chunks(message: Message, limit_bytes: int = MAX_MESSAGE_BYTES) -> list[bytes]:
    """The message as one payload, or as several in row order. Raises InputError if it cannot be."""
    payloads = [encode(message)]
    if (size := len(payloads[0])) <= limit_bytes:
        return payloads
    rows = _divisible_rows(message)
    while max(map(len, payloads)) > limit_bytes:
        if len(payloads) >= rows:
            raise InputError(
                f"a {type(message).__name__} of {size:,} bytes cannot be cut to fit the "
                f"{limit_bytes:,} of one message"
            )
        count = min(rows, max(2 * len(payloads), size // limit_bytes + 1))
        payloads = [encode(_piece(message, index, count)) for index in range(count)]
    return payloads


def _divisible_rows(message: Message) -> int:
    if isinstance(message, Table | CapCommand):
        return _rows(message)
    # A frame that is already a chunk cannot be cut without renumbering its siblings.
    if isinstance(message, NicFrame) and message.chunks == 1:
        return max(map(_rows, _parts(message).values()), default=0)
    return 0


def _piece(message: Message, index: int, count: int) -> Message:
    if isinstance(message, NicFrame):
        parts = {name: _share(part, index, count) for name, part in _parts(message).items()}
        return msgspec.structs.replace(message, chunk=index, chunks=count, **parts)
    return _share(message, index, count)


def _parts(frame: NicFrame) -> dict[str, msgspec.Struct]:
    fields = msgspec.structs.asdict(frame)
    return {name: part for name, part in fields.items() if isinstance(part, msgspec.Struct)}


def _rows(table: msgspec.Struct) -> int:
    values = msgspec.structs.astuple(table)
    return max((len(each) for each in values if isinstance(each, tuple | np.ndarray)), default=0)


def _share(table: S, index: int, count: int) -> S:
    rows = _rows(table)
    span = slice(rows * index // count, rows * (index + 1) // count)
    columns = {
        name: column[span]
        for name, column in msgspec.structs.asdict(table).items()
        if isinstance(column, tuple | np.ndarray)
    }
    return msgspec.structs.replace(table, **columns)
