"""Where a feed of sinks stands, as bytes: `WKC`, a version byte, then MessagePack in zlib."""

import zlib

import msgspec

from wattkeep.model.errors import InputError
from wattkeep.model.messages.frames import Origin
from wattkeep.model.messages.results import Alert

CHECKPOINT_VERSION = 1
_HEADER = b"WKC" + bytes([CHECKPOINT_VERSION])
_MAX_BYTES = 256 << 20


class Checkpoint(msgspec.Struct):
    next_offset: int
    committed: int = 0
    """The group's offset was at least this. A lower one means that an operator has set it back."""
    marks: dict[str, tuple[int, int]] = {}
    """For each stage, the position of its newest result."""
    held: dict[str, tuple[Alert, float]] = {}
    paged: set[str] = set()
    sinks: dict[Origin, dict[str, bytes]] = {}
    """What each sink, by its name, leaves to its successor."""


def seal_checkpoint(checkpoint: Checkpoint) -> bytes:
    return _HEADER + zlib.compress(msgspec.msgpack.encode(checkpoint, order="deterministic"), 1)


def open_checkpoint(data: bytes) -> Checkpoint:
    """Decode a checkpoint. Raises InputError."""
    if not data.startswith(_HEADER):
        raise InputError(
            f"this wattkeep reads checkpoints of version {CHECKPOINT_VERSION} only; upgrade it"
        )
    try:
        packed = zlib.decompressobj().decompress(data[len(_HEADER) :], _MAX_BYTES)
        return msgspec.msgpack.decode(packed, type=Checkpoint)
    except (zlib.error, msgspec.DecodeError) as error:
        raise InputError(f"the checkpoint is damaged ({str(error)[:200]})") from None
