"""Bytes in any common encoding, as chunks of whole UTF-8 lines."""

import codecs
import io
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

from charset_normalizer import from_bytes

from wattkeep.model.errors import InputError

SPACES = " "
"""As a table's separator: any run of white space."""
COMMENTS = ("#", "//")
CHUNK_BYTES = 4 << 20
MAX_LINE_BYTES = 64 << 20
"""Of JSON, which may be all on one line."""
MAX_ROW_BYTES = 4 << 20
MAX_COLUMNS = 65_536
_MAX_BLANK_BYTES = 2 << 20
_HEAD_BYTES = 1 << 20
_LEAST_HEAD_LINES = 4
_HEAD_LINES = 300

_NARROW_ENCODINGS = ["utf_8", "cp1252", "utf_16"]
_WIDE_ENCODINGS = ["utf_16", "utf_32", "utf_16_le", "utf_16_be"]
_NOT_ASCII = bytes(range(128, 256))
_BINARY = {
    b"PK\x03\x04": "a zip archive or a spreadsheet; unpack it, or save it as CSV",
    b"\xd0\xcf\x11\xe0": "an old Excel workbook; save it as .xlsx or as CSV",
    b"PAR1": "a Parquet file; export it as CSV",
}


@dataclass(frozen=True)
class Chunk:
    first_line: int
    data: bytes
    """Whole lines, each with its line feed."""
    unfinished: bool = False
    """The input ended inside this chunk's only line, which may or may not be whole."""


class Text:
    """One input, read once. `read` may return less than it is asked for, as a pipe does.

    `head` waits for `wait_lines` lines, so a live pipe wants only a few.
    """

    def __init__(
        self, source: str, label: str, read: Callable[[int], bytes], wait_lines: int = _HEAD_LINES
    ) -> None:
        self.source = source
        """How messages name the input."""
        self.label = label
        """The device's name, where the content gives none."""
        self._read, self._wait_lines = read, wait_lines
        self._is_json = False
        self._chunks = self._cut()
        self._peeked: list[Chunk] = []

    @cached_property
    def head(self) -> list[str]:
        """The first lines, by which a reader knows its format. They are in `chunks` too."""
        data = b""
        for chunk in self._chunks:
            self._peeked.append(chunk)
            data += chunk.data[: _HEAD_BYTES if self._is_json else None]
            enough = self._is_json or data.count(b"\n") >= _LEAST_HEAD_LINES
            if (len(data) >= _HEAD_BYTES and enough) or data.count(b"\n") >= self._wait_lines:
                break
        if not self._is_json:
            # A table's rows must be whole, or they would seem narrower than its header.
            least = len(b"\n".join(data.split(b"\n", _LEAST_HEAD_LINES)[:_LEAST_HEAD_LINES]))
            data = data[: max(least, data.rfind(b"\n", 0, _HEAD_BYTES)) + 1]
        lines = data.decode(errors="ignore").removesuffix("\n").split("\n", _HEAD_LINES)
        for number, line in enumerate(() if self._is_json else lines[:_HEAD_LINES], 1):
            if len(line) > MAX_COLUMNS and max(map(line.count, ",;\t| ")) >= MAX_COLUMNS:
                raise NotATraceError(
                    f"{self.source}:{number}: the line has more than {MAX_COLUMNS:,} columns; "
                    "save the table with a row for each reading"
                )
        return lines[:_HEAD_LINES]

    def chunks(self) -> Iterator[Chunk]:
        return chain(self._peeked, self._chunks)

    def _cut(self) -> Iterator[Chunk]:
        line, rest, blank_bytes, is_first = 1, b"", 0, True
        for block in self._blocks():
            if is_first and (start := block.lstrip()[:1]):
                self._is_json, is_first = start in b"{[`", False
            written = len(block.rstrip())
            blank_bytes = len(block) - written + (0 if written else blank_bytes)
            if blank_bytes > _MAX_BLANK_BYTES:
                line += block.count(b"\n", 0, written)
                raise InputError(
                    f"{self.source}:{line}: more than {_MAX_BLANK_BYTES >> 20} MB of empty lines "
                    "stand here; remove them"
                )
            most = MAX_LINE_BYTES if self._is_json else MAX_ROW_BYTES
            if len(rest) + len(block.partition(b"\n")[0]) > most:
                raise (NotATraceError if line == 1 else InputError)(
                    f"{self.source}:{line}: the line is longer than {most >> 20} MB; "
                    "check that this is a power trace"
                )
            whole, newline, rest = (rest + block).rpartition(b"\n")
            if newline:
                yield Chunk(line, whole + newline)
                line += whole.count(b"\n") + 1
        if rest:
            yield Chunk(line, rest + b"\n", unfinished=True)

    def _blocks(self) -> Iterator[bytes]:
        """The input as UTF-8, with line feeds. Its first block decides how it is encoded."""
        first = self._read(max(CHUNK_BYTES, 512))
        for mark, what in _BINARY.items():
            if first.startswith(mark):
                raise NotATraceError(f"{self.source}:1: this is {what}")
        decoder = codecs.getincrementaldecoder(text_encoding(first))("replace")
        lines = io.IncrementalNewlineDecoder(decoder, translate=True)
        for block in chain([first], iter(lambda: self._read(CHUNK_BYTES), b""), [b""]):
            text = lines.decode(block, final=not block)
            if block is first and "\0" in text[:64].partition("\n")[0]:
                raise NotATraceError(f"{self.source}:1: this is not text; export it as CSV")
            # Files that were joined with cat carry a byte order mark at each seam. A crash leaves
            # zeros in a log, and pandas would end the cell at the first: 7\0\0 as 7 W.
            yield text.replace("\ufeff", "").replace("\0", "?").encode()


class NotATraceError(InputError):
    """The input holds no readings at all. In a folder, such a file is left out."""


def text_encoding(start: bytes) -> str:
    """The encoding of a text that begins so, and may be cut inside a character."""
    is_wide = b"\0" in start[:4]
    whole = start[: len(start) // 4 * 4] if is_wide else start.rstrip(_NOT_ASCII)
    tried = _WIDE_ENCODINGS if is_wide else _NARROW_ENCODINGS
    # A table is no language, so nothing is ruled out for looking odd, and valid UTF-8 always wins.
    found = [each.encoding for each in from_bytes(whole, cp_isolation=tried, threshold=math.inf)]
    return "utf_8" if "utf_8" in found or not found else found[0]
