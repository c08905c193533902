"""The JSON values of an input, one at a time: lines, documents in a row, or an array's items."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from wattkeep.ingest.formats.batch import Skip
from wattkeep.ingest.formats.metrics.parsing import TOO_DEEP, BadJsonError, bad_json, decode_json
from wattkeep.ingest.formats.text import NotATraceError, Text
from wattkeep.model.errors import InputError

MAX_DOCUMENT_BYTES = 128 << 20
_ALWAYS_RETRIED = 1 << 20
_START = re.compile(r'\s*(?:\{\s*(?:$|["\'}]|\w+\s*:)|\[\s*(?:$|[\[{]|\]\s*$))')
# No line of JSON starts like a comment or a Markdown fence, which pasted files often have.
_REMARK = re.compile(r"^(?://|#|```).*", re.MULTILINE)
_SPACE = re.compile(r"[ \t\n]*")


@dataclass
class Values:
    """Those that end in one chunk, each with its first line."""

    found: list[tuple[int, Any]] = field(default_factory=list)
    faults: list[tuple[int, Skip, str]] = field(default_factory=list)


def is_json(head: list[str]) -> bool:
    return bool(_START.match(next(iter(_written(head)), "")))


def json_values(text: Text) -> Iterator[Values]:
    """A bad line among JSON lines is a fault to skip. Any other bad JSON raises InputError."""
    written = _written(text.head)[:3]
    opens_document = written[0].rstrip().endswith(("{", "[")) or written[0].lstrip()[0] == "["
    if _is_whole(written[0]) or (not opens_document and any(map(_is_whole, written[1:]))):
        return _lines(text)
    return _documents(text)


def _written(head: list[str]) -> list[str]:
    return [line for line in head if line.strip() and not _REMARK.match(line)]


def _is_whole(line: str) -> bool:
    try:
        return line[0] in "{[" and isinstance(decode_json(line), dict | list)
    except ValueError:
        return False


def _lines(text: Text) -> Iterator[Values]:
    for chunk in text.chunks():
        values = Values()
        for number, line in enumerate(chunk.data.decode().split("\n"), chunk.first_line):
            if not line.strip() or _REMARK.match(line):
                continue
            try:
                value = decode_json(line)
            except BadJsonError as error:
                reason = Skip.CUT_SHORT if chunk.unfinished else Skip.BAD_JSON
                values.faults.append((number, reason, _fault(text, number, error)))
            except ValueError:
                raise _too_deep(text, number) from None
            else:
                values.found += [(number, v) for v in (value if type(value) is list else [value])]
        yield values


def _documents(text: Text) -> Iterator[Values]:
    scanner = _Scanner(text)
    tried = 0
    for chunk in text.chunks():
        scanner.rest += _REMARK.sub("", chunk.data.decode())
        # A large document is parsed again only when it has doubled, which keeps reading linear.
        size = len(scanner.rest)
        if tried < _ALWAYS_RETRIED or size > min(2 * tried, MAX_DOCUMENT_BYTES):
            yield scanner.scan(at_end=False)
            tried = len(scanner.rest)
        if tried > MAX_DOCUMENT_BYTES:
            raise InputError(
                f"{text.source}:{scanner.line}: the JSON object is larger than "
                f"{MAX_DOCUMENT_BYTES >> 20} MB; save it in parts, or as JSON lines"
            )
    yield scanner.scan(at_end=True)


class _Scanner:
    """Holds only the value that has begun, so an array may be of any length."""

    def __init__(self, text: Text) -> None:
        self.rest, self.line = "", 1
        self._text, self._column = text, 0
        self._decoder = json.JSONDecoder(parse_int=float)
        self._in_array = self._after_item = False

    def scan(self, at_end: bool) -> Values:
        values, rest = Values(), self.rest
        at = counted = 0
        line = self.line
        try:
            while (at := _after_space(rest, at)) < len(rest):
                if self._is_punctuation(at):
                    at += 1
                    continue
                value, end = self._decoder.raw_decode(rest, at)
                line += rest.count("\n", counted, at)
                values.found.append((line, value))
                counted, at, self._after_item = at, end, self._in_array
            if at_end and self._in_array:
                raise json.JSONDecodeError("Expecting ']'", rest, len(rest))
        except json.JSONDecodeError as error:
            if at_end or error.pos < len(rest):
                raise self._refusal(error) from None
        except RecursionError:
            raise _too_deep(self._text, line) from None
        newline = rest.rfind("\n", 0, at)
        self._column = at - newline - 1 + (self._column if newline < 0 else 0)
        self.rest, self.line = rest[at:], line + rest.count("\n", counted, at)
        return values

    def _is_punctuation(self, at: int) -> bool:
        mark = self.rest[at]
        if mark == ("]" if self._in_array else "["):
            self._in_array, self._after_item = not self._in_array, False
            return True
        if self._after_item and mark != ",":
            raise json.JSONDecodeError("Expecting ',' delimiter", self.rest, at)
        was_comma, self._after_item = self._after_item, False
        return was_comma

    def _refusal(self, error: json.JSONDecodeError) -> InputError:
        line = self.line + error.lineno - 1
        if error.pos >= len(self.rest):
            return NotATraceError(
                f"{self._text.source}:{line - 1}: invalid JSON: the file ends inside a value; "
                "save it again, whole"
            )
        fault = bad_json(error)
        fault.column += self._column if error.lineno == 1 else 0
        return NotATraceError(_fault(self._text, line, fault))


def _after_space(text: str, at: int) -> int:
    space = _SPACE.match(text, at)
    return space.end() if space else at


def _fault(text: Text, line: int, error: BadJsonError) -> str:
    return (
        f"{text.source}:{line}: invalid JSON at line {line}, column {error.column} "
        f"({error.cause}); correct it, or save it again"
    )


def _too_deep(text: Text, line: int) -> InputError:
    return InputError(f"{text.source}:{line}: {TOO_DEEP}; check that this is a power trace")
