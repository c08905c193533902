"""Cuts many messages at once into their numbers and their shapes.

A shape is a message with a hole in place of each number that looks like a field's value or a time:
`gpu,gpu=3,host=n1 power_w=_ _`. A series repeats its shape, so that need be understood only once.
The cut is a guess, and `read_shape` checks it by giving the real parser numbers that it can trace.
"""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from wattkeep.ingest.formats.metrics.parsing import Metric, parse_message
from wattkeep.model.arrays import F64, I64, U8, Bools

# Neither is ever part of UTF-8 text.
_HOLE, _END = b"\xfe", b"\xff"
_AFTER_NUMBER = b", }\r\n" + _END
_AFTER_HOLE = _AFTER_NUMBER + b"iu"
_ENDS_FRACTION = np.isin(np.arange(256), list(_AFTER_NUMBER))
# As many as 64 bits hold, unless the first is a 9.
_MOST_DIGITS = 19
_MARGIN = b"_" * _MOST_DIGITS
_PLACE_VALUES = 10 ** np.arange(_MOST_DIGITS)[::-1]
_LOW_BITS_OF_LAST = 15 * np.tri(_MOST_DIGITS + 1, _MOST_DIGITS, -1, np.uint8)[:, ::-1]
_TRACER = 918_273_645
"""Holes are filled with numbers from this one on. With ten digits, Prometheus's stamps, which
change their unit at that length, would pass for times in seconds."""


class Cut(NamedTuple):
    shapes: list[bytes]
    """Empty for a message with an odd number, such as `1.5i`, or one of too many digits."""
    bounds: I64
    """The numbers of message i run from `bounds[i]` up to `bounds[i + 1]`."""
    numbers: F64
    """None is negative: a sign stays in the shape."""
    wholes: I64
    """Each number exactly, or -1 if it has a decimal point."""


class Shape(NamedTuple):
    example: Metric
    holes: int
    time_hole: int
    field_holes: dict[str, int]
    """The other fields are the same in every message."""


def cut(messages: Sequence[bytes]) -> Cut:
    joined = _END.join([_MARGIN, *messages, b""])
    text = np.frombuffer(joined, np.uint8)
    at_end = text == _END[0]
    if len(ends := np.flatnonzero(at_end)) != len(messages) + 1:
        return cut([b"" if _END in each else each for each in messages])
    found = _find_numbers(joined, ~at_end)
    follows = found << 1
    starts, stops = np.flatnonzero(_as_mask(found ^ follows, len(text))).reshape(-1, 2).T
    numbers, wholes, odd = _read_numbers(text, starts, stops)
    if odd.any():
        spoilt = set(np.searchsorted(ends, starts[odd]).tolist())
        return cut([b"" if i in spoilt else each for i, each in enumerate(messages, 1)])
    marked = text.copy()
    marked[starts] = _HOLE[0]
    shapes = marked[~_as_mask(found & follows, len(text))].tobytes().split(_END)[1:-1]
    return Cut(shapes, np.searchsorted(starts, ends), numbers, wholes)


def _find_numbers(joined: bytes, inside: Bools) -> int:
    """A set of bytes is an int with a bit for each, so `bits << 1` is the bytes that follow."""
    text = np.frombuffer(joined, np.uint8)
    spaces, found = text == ord(" "), 0
    numeric = (text - ord("0") < 10) | (text == ord("."))

    def numbers_after(openers: Bools, within: int) -> int:
        openers[1:] |= openers[:-1] & (text[1:] == ord("-"))
        openers[:-1] &= numeric[1:]
        return _runs(_as_bits(numeric), (_as_bits(openers) & within) << 1)

    lines = _as_bits(inside)
    if b"{" in joined:
        json = _runs(lines, _as_bits(~inside[:-1] & (text[1:] == ord("{"))) << 1)
        colons = np.append(False, (text[:-1] == ord('"')) & (text[1:] == ord(":")))
        colons[1:] |= colons[:-1] & spaces[1:]
        found, lines = numbers_after(colons, json), lines ^ json
        if lines.bit_length() <= len(_MARGIN):
            return found
    if b"\\" in joined:
        spaces[1:] &= text[:-1] != ord("\\")
    past_tags = _runs(lines, _as_bits(spaces) & lines)
    return found | numbers_after(spaces | (text == ord("=")), past_tags)


def _read_numbers(text: U8, starts: I64, stops: I64) -> tuple[F64, I64, Bools]:
    """`Cut.numbers`, `Cut.wholes`, and which are odd."""
    sizes, first = stops - starts, text[starts]
    # A row for each, aligned at the right. The low four bits are a digit's value, or 14 for ".".
    digits = sliding_window_view(text, _MOST_DIGITS)[stops - _MOST_DIGITS]
    digits &= _LOW_BITS_OF_LAST.take(sizes, axis=0, mode="clip")
    pointed, column = np.divmod(np.flatnonzero(digits > 9), _MOST_DIGITS)
    digits[pointed, column] = 0
    wholes = np.einsum("ij,j->i", digits, _PLACE_VALUES)

    odd = (sizes + (first == ord("9")) > _MOST_DIGITS) | (first == ord("."))
    # JSON allows no leading zero.
    odd |= (first == ord("0")) & (sizes > 1) & (text[starts + 1] != ord("."))
    twice = np.diff(pointed, prepend=-1) == 0
    odd[pointed[twice | (column == _MOST_DIGITS - 1) | ~_ENDS_FRACTION[text[stops[pointed]]]]] = (
        True
    )
    if odd.any():
        return np.zeros(0), wholes, odd

    # The quotient of two floats that are exact is the float nearest to the decimal.
    scale, spread = _PLACE_VALUES[column], wholes[pointed]
    scaled = spread - spread // (10 * scale) * 9 * scale
    numbers = wholes.astype(np.float64)
    numbers[pointed], wholes[pointed] = scaled / scale, -1
    long = pointed[scaled > 2**53]
    spans = zip(starts[long].tolist(), stops[long].tolist(), strict=True)
    numbers[long] = [float(text[start:stop].tobytes()) for start, stop in spans]
    return numbers, wholes, odd


def _runs(bits: int, starts: int) -> int:
    """From each start to the end of its run of bits: as far as an addition carries."""
    return ((bits + starts) ^ bits) & bits | starts


def _as_bits(mask: Bools) -> int:
    return int.from_bytes(np.packbits(mask, bitorder="little").tobytes(), "little")


def _as_mask(bits: int, size: int) -> Bools:
    packed = np.frombuffer(bits.to_bytes(size // 8 + 1, "little"), np.uint8)
    return np.unpackbits(packed, count=size, bitorder="little").view(np.bool_)


def read_shape(shape: bytes) -> Shape | None:
    """None unless it is one metric, and its holes are exactly its time and some of its fields."""
    message, *pieces = shape.split(_HOLE)
    for tracer, piece in enumerate(pieces, _TRACER):
        if piece[:1] not in _AFTER_HOLE:
            return None
        message += b"%d%b" % (tracer, piece)
    try:
        if not message[:1].isalpha():
            # Only strict JSON: the parser reads the whole numbers of any other as floats.
            msgspec.json.decode(message)
        (metric,) = parse_message(message)
    except ValueError:
        return None
    holes = list(range(len(pieces)))
    field_holes = {
        key: int(hole)
        for key, value in metric.fields.items()
        if not isinstance(value, str) and 0 <= (hole := abs(value) - _TRACER) < len(holes)
    }
    time_hole = (metric.time_ms or 0) // 1000 - _TRACER
    # In flat JSON, a number under a name like `gpu` is a tag as well as a field.
    if sorted([time_hole, *field_holes.values()]) != holes or field_holes.keys() & metric.tags:
        return None
    return Shape(metric, len(holes), time_hole, field_holes)
