"""Standard input: a file that happens to be piped, or a stream that is still being written.

A file must be put in order first, and a stream cannot wait for its end. They are told apart by
pace: a file ends, or pours in, within the first seconds after its first reading.
"""

import os
import re
import select
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

from wattkeep.ingest.formats.binary_tables import PARQUET_MARK, ZIP_MARK
from wattkeep.ingest.formats.text import CHUNK_BYTES, Text
from wattkeep.ingest.sources.files.finding import GZIP_MARK, TraceFile
from wattkeep.model.errors import InputError, RunError, os_cause

STDIN = "stdin"
WATCH_S = 2.0
POURING_BYTES = 4 << 20
"""In `WATCH_S`. That is about 40,000 lines a second, far more than one collector writes."""

_LINE_WITH_A_NUMBER = re.compile(rb"^(?!#)[^\n]*\b\d+\b[^\n]*\n", re.MULTILINE)
_OPENING_BYTES = 1 << 16


@dataclass(frozen=True)
class OpenPipe:
    descriptor: int
    saved: BinaryIO
    """What came while it was watched."""

    def text(self) -> Text:
        def read(size: int) -> bytes:
            return self.saved.read(size) or os.read(self.descriptor, size)

        self.saved.seek(0)
        return Text(STDIN, STDIN, read, wait_lines=1)


@contextmanager
def open_pipe(
    descriptor: int, live: bool | None, whole_marks: tuple[bytes, ...] = ()
) -> Iterator[TraceFile | OpenPipe]:
    """A saved copy if the input is a file, or else the open pipe. `live` overrides the guess.

    Input that starts with one of `whole_marks`, or is binary, is never live.
    """
    try:
        is_file = stat.S_ISREG(os.fstat(descriptor).st_mode)
    except OSError:
        raise InputError(f"{STDIN}: it is closed; pipe a trace into it, or name a file") from None
    if os.isatty(descriptor):
        raise InputError(f"{STDIN}: nothing is piped in; try `nvidia-smi ... | wattkeep replay -`")
    with TemporaryDirectory(prefix="wattkeep-") as folder:
        path = Path(folder) / STDIN
        with path.open("w+b", buffering=0) as saved:
            copy = _copier(descriptor, saved)
            opening = _await_reading(copy, (GZIP_MARK, PARQUET_MARK, ZIP_MARK, *whole_marks))
            if opening and live is not False and not is_file and _stays_open(copy, live):
                yield OpenPipe(descriptor, saved)
                return
            while copy(None) != b"":
                pass
        yield TraceFile(path, STDIN, STDIN, path.stat().st_size, named=True)


def _copier(descriptor: int, saved: BinaryIO) -> Callable[[float | None], bytes | None]:
    def copy(wait_s: float | None) -> bytes | None:
        """What was copied: empty at the end, and None if nothing came in time."""
        if not select.select([descriptor], [], [], wait_s)[0]:
            return None
        try:
            unwritten = data = os.read(descriptor, CHUNK_BYTES)
            while unwritten:
                unwritten = unwritten[saved.write(unwritten) :]
        except OSError as error:
            raise RunError(
                f"{STDIN}: {os_cause(error)} while saving it; name the file, or set TMPDIR"
            ) from None
        return data

    return copy


def _await_reading(copy: Callable[[float | None], bytes | None], marks: tuple[bytes, ...]) -> bool:
    """Wait for a line that is more than a header. False if the input cannot be a stream."""
    opening = b""
    while data := copy(None):
        opening += data[:_OPENING_BYTES]
        if opening.startswith(marks):
            return False
        lines = (line + b"\n" for line in opening.split(b"\n")[:-1])
        if len(opening) >= _OPENING_BYTES or any(map(_LINE_WITH_A_NUMBER.match, lines)):
            return True
    return False


def _stays_open(copy: Callable[[float | None], bytes | None], live: bool | None) -> bool:
    while True:
        until_s, size = time.monotonic() + WATCH_S, 0
        while (left_s := until_s - time.monotonic()) > 0:
            if (data := copy(left_s)) == b"":
                return False
            size += len(data or b"")
        if live or size < POURING_BYTES:
            return True
