"""A recording: a stream's messages, with the site and settings that they need.

The file is a mark, a version byte, and then entries, each appended whole as its message arrives.
An entry is its kind, tick and length, a CRC-32 of those and the payload, and the payload: the
wire's bytes, compressed on their own. So a kill costs at most the entry that was being written.
The first entry is the heading, in MessagePack.
"""

import struct
import zlib
from array import array
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from pathlib import Path
from typing import BinaryIO

import numpy as np

from wattkeep.model.arrays import I64
from wattkeep.model.errors import InputError, RunError, os_cause
from wattkeep.model.messages.frames import Message
from wattkeep.schema.site_config import SiteConfig
from wattkeep.wire.codec import decode
from wattkeep.wire.site_config import pack_setup, unpack_setup

MARK = b"\x89wattkeep recording\n"
FORMAT_VERSION = 1
_ENTRY = struct.Struct("<BqI")
_CHECK = struct.Struct("<I")
_MAX_BYTES = 256 << 20


class Kind(IntEnum):
    """In the order in which a tick's messages are played."""

    HEADING = 0
    ORDER = 1
    POWER = 2
    NIC = 3
    MISS = 4


class RecordingWriter:
    def __init__(self, path: Path, file: BinaryIO) -> None:
        self.size_bytes = 0
        self._path, self._file = path, file

    def append(self, kind: Kind, tick: int, payload: bytes) -> None:
        """`tick` is when to play it. Raises RunError."""
        packed = zlib.compress(payload, 3)
        entry = _ENTRY.pack(kind, tick, len(packed))
        data = entry + _CHECK.pack(zlib.crc32(packed, zlib.crc32(entry))) + packed
        if kind is Kind.HEADING:
            data = MARK + bytes([FORMAT_VERSION]) + data
        try:
            while data:
                written = self._file.write(data)
                self.size_bytes, data = self.size_bytes + written, data[written:]
        except OSError as error:
            raise RunError(
                f"{self._path}: {os_cause(error)}; what was recorded so far can be replayed"
            ) from None


@contextmanager
def new_recording(path: Path, heading: SiteConfig) -> Iterator[RecordingWriter]:
    """Never overwrites, and leaves no file unless a message was appended. Raises InputError."""
    try:
        file = path.open("xb", buffering=0)
    except OSError as error:
        raise InputError(f"{path}: {os_cause(error)}; choose another --out") from None
    writer, heading_bytes = RecordingWriter(path, file), None
    try:
        with file:
            writer.append(Kind.HEADING, 0, pack_setup(heading))
            heading_bytes = writer.size_bytes
            yield writer
    finally:
        if heading_bytes in (None, writer.size_bytes):
            path.unlink(missing_ok=True)


def is_recording(path: Path) -> bool:
    # Only a regular file, since a look into a pipe would take its first bytes away.
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return file.read(len(MARK)) == MARK
    except OSError:
        return False


class Recording:
    """Partitions drift apart, so entries are indexed first, and then read in order of tick."""

    def __init__(self, source: str, file: BinaryIO) -> None:
        """Read and check the heading. Raises InputError."""
        self._source, self._file = source, file
        self.lost_bytes = 0
        """From the first entry that is cut short or damaged to the end of the file."""
        version = file.read(len(MARK) + 1)[len(MARK) :]
        if version and version[0] != FORMAT_VERSION:
            raise InputError(
                f"{source}: this wattkeep reads recordings of version {FORMAT_VERSION}, "
                f"not {version[0]}; upgrade wattkeep"
            )
        kind, tick, offset = self._scan()
        if not (kind == Kind.POWER).any() or kind[0] != Kind.HEADING:
            raise InputError(f"{source}: the recording ends before its first frame; record again")
        self.heading = self._heading(int(offset[0]))
        order = np.lexsort((kind[1:], tick[1:])) + 1
        self.kind, self.tick, self._offset = kind[order], tick[order], offset[order]

    def message(self, entry: int) -> Message:
        """`entry` is a position in `kind` and `tick`. Raises InputError."""
        offset = int(self._offset[entry])
        try:
            return decode(self._payload(offset))
        except (InputError, zlib.error) as error:
            raise InputError(f"{self._source}: at byte {offset}: {error}") from None

    def _scan(self) -> I64:
        index, offset = array("q"), self._file.tell()
        while entry := self._entry(offset):
            index.extend((entry[0], entry[1], offset))
            offset = self._file.tell()
        self.lost_bytes = self._file.seek(0, 2) - offset
        return np.array(index, np.int64).reshape(-1, 3).T

    def _entry(self, offset: int) -> tuple[int, int, bytes] | None:
        self._file.seek(offset)
        entry, check = self._file.read(_ENTRY.size), self._file.read(_CHECK.size)
        if len(check) < _CHECK.size:
            return None
        kind, tick, size = _ENTRY.unpack(entry)
        packed = self._file.read(size) if size <= _MAX_BYTES else b""
        whole = _CHECK.pack(zlib.crc32(packed, zlib.crc32(entry))) == check
        return (kind, tick, packed) if whole else None

    def _payload(self, offset: int) -> bytes:
        if (entry := self._entry(offset)) is None:
            raise InputError("the file changed while it was read; replay a copy")
        return zlib.decompressobj().decompress(entry[2], _MAX_BYTES)

    def _heading(self, offset: int) -> SiteConfig:
        try:
            return unpack_setup(self._payload(offset))
        except (InputError, zlib.error) as error:
            raise InputError(
                f"{self._source}: {error}; replay it with the wattkeep that recorded it"
            ) from None
