"""Messages as bytes: `WK`, a version byte, then MessagePack.

An array is an extension value whose code names its type and whose data is its raw little-endian
bytes. Decoding gives a sound message or raises InputError, whatever the bytes.
"""

from typing import Any, TypeAlias, get_args

import msgspec
import numpy as np
from msgspec.msgpack import Ext

from wattkeep.model.errors import InputError
from wattkeep.model.messages.commands import Command, JobAssignment, Order, Receipt, Reload
from wattkeep.model.messages.frames import Frame, Message
from wattkeep.model.messages.reports import Miss, SiteRecord
from wattkeep.model.messages.results import Result
from wattkeep.wire.checks import check

WIRE_VERSION = 1
ARRAY_CODES: dict[int, np.dtype[Any]] = {
    1: np.dtype("<f4"),
    2: np.dtype("<i4"),
    3: np.dtype("u1"),
    4: np.dtype("<u2"),
    5: np.dtype("<u4"),
    6: np.dtype("<i8"),
}
AnyMessage: TypeAlias = (
    Frame | SiteRecord | Miss | Order | Reload | Receipt | Command | JobAssignment | Result
)

_MAGIC = b"WK"
_HEADER = _MAGIC + bytes([WIRE_VERSION])
_CODE_OF = {dtype: code for code, dtype in ARRAY_CODES.items()}
_DECLARED: dict[int, tuple[np.dtype[Any], int, object]] = {}
"""By an annotation's identity, since hashing one costs more than reading its array. Each entry
holds its annotation, so that no other object can take that identity."""


def _pack(value: object) -> object:
    if isinstance(value, np.ndarray) and value.ndim == 1:
        if code := _CODE_OF.get(value.dtype):
            return Ext(code, value.tobytes())
        if (little := value.dtype.newbyteorder("<")) in _CODE_OF:
            return _pack(value.astype(little))
    if isinstance(value, np.generic):
        return value.item()
    raise TypeError(f"the wire has no form for {value!r}")


def _declare(annotation: Any) -> tuple[np.dtype[Any], int, object]:
    (scalar,) = get_args(get_args(annotation)[-1]) or get_args(annotation)[-1:]
    code = _CODE_OF[np.dtype(scalar).newbyteorder("<")]
    return _DECLARED.setdefault(id(annotation), (ARRAY_CODES[code], code, annotation))


def _unpack(annotation: Any, value: object) -> object:
    dtype, code, _ = _DECLARED.get(id(annotation)) or _declare(annotation)
    if not isinstance(value, Ext) or value.code != code:
        raise ValueError(f"Expected an array of {dtype.name}")
    return np.frombuffer(bytes(value.data), dtype)


_ENCODER = msgspec.msgpack.Encoder(enc_hook=_pack)
_DECODER: msgspec.msgpack.Decoder[Message] = msgspec.msgpack.Decoder(AnyMessage, dec_hook=_unpack)


def encode(message: Message) -> bytes:
    return _HEADER + _ENCODER.encode(message)


def decode(data: bytes) -> Message:
    """The message's arrays are read-only. Raises InputError."""
    if len(data) < len(_HEADER) or not data.startswith(_MAGIC):
        raise InputError("this is not a wattkeep message; check what writes to the topic")
    if (version := data[len(_MAGIC)]) != WIRE_VERSION:
        raise InputError(
            f"this wattkeep reads wire version {WIRE_VERSION}, not {version}; upgrade wattkeep"
        )
    try:
        message = _DECODER.decode(memoryview(data)[len(_HEADER) :])
    # An unhashable map key is a TypeError, and a wild timestamp an OverflowError.
    except (msgspec.DecodeError, ValueError, TypeError, OverflowError, RecursionError) as error:
        raise InputError(f"the message is malformed: {str(error)[:200]}") from None
    check(message)
    return message
