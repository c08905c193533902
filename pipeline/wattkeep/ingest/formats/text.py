"""Bytes in any common encoding, as chunks of whole UTF-8 lines."""

import codecs
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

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

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_BINARY = {
    b"PK\x03\x04": "a zip archive or a spreadsheet; unpack it, or save it as CSV",
    b"\xd0\xcf\x11\xe0": "an Excel workbook; save it as CSV",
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
        for block in _with_line_feeds(self._blocks()):
            if is_first and (start := block.lstrip(b"\xef\xbb\xbf \t\n")[:1]):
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
                yield Chunk(line, _as_utf8(whole + newline))
                line += whole.count(b"\n") + 1
        if rest:
            yield Chunk(line, _as_utf8(rest + b"\n"), unfinished=True)

    def _blocks(self) -> Iterator[bytes]:
        first = self._read(max(CHUNK_BYTES, 512))
        blocks = chain([first], iter(lambda: self._read(CHUNK_BYTES), b""))
        if encoding := _wide_encoding(first):
            return (text.encode() for text in codecs.iterdecode(blocks, encoding, "replace"))
        for mark, what in _BINARY.items():
            if first.startswith(mark):
                raise NotATraceError(f"{self.source}:1: this is {what}")
        if b"\0" in first[:64].partition(b"\n")[0]:
            raise NotATraceError(f"{self.source}:1: this is not text; export it as CSV")
        return blocks


class NotATraceError(InputError):
    """The input holds no readings at all. In a folder, such a file is left out."""


def _wide_encoding(start: bytes) -> str | None:
    for mark, encoding in _MARKS:
        if start.startswith(mark):
            return encoding
    even, odd = start[0:16:2], start[1:16:2]
    if len(odd) > 1 and all(even) and not any(odd):
        return "utf-16-le"
    if len(odd) > 1 and all(odd) and not any(even):
        return "utf-16-be"
    return None


def _with_line_feeds(blocks: Iterator[bytes]) -> Iterator[bytes]:
    after_return = False
    for block in blocks:
        data = block.removeprefix(b"\n") if after_return else block
        after_return = block.endswith(b"\r")
        yield data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data


def _as_utf8(data: bytes) -> bytes:
    # A crash leaves zeros in a log, and pandas would end the cell at the first: 7\0\0 as 7 W.
    data = data.replace(b"\0", b"?")
    if data.isascii():
        return data
    try:
        text = data.decode()
    except UnicodeDecodeError:
        text = "\n".join(map(_decode_line, data.split(b"\n")))
    # Files that were joined with cat carry a byte order mark at each seam.
    return text.replace("\ufeff", "").encode()


def _decode_line(line: bytes) -> str:
    try:
        return line.decode()
    except UnicodeDecodeError:
        return line.removeprefix(codecs.BOM_UTF8).decode("cp1252", "replace")
