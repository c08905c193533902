"""From a meter's registers to values, unless their words are in the wrong order.

Swapped words of a float mostly make nonsense, but one time in thirty a number that could be a
reading, and often a low one. So each reply is decoded both ways:
1. if only the stated order makes sense, that order is proved;
2. if only the other does, the reply is refused, and the proof is gone;
3. if both do, and differ, the reply counts only while there is a proof.
"""

import math
import struct
from collections.abc import Mapping, Sequence

from wattkeep.ingest.sources.pollers.device_metrics import Values
from wattkeep.ingest.sources.pollers.points import Point
from wattkeep.model.errors import DeviceError
from wattkeep.schema.device_profiles import RegisterReading, WordOrder

_FORMATS = {"float32": ">f", "int16": ">h", "uint16": ">H", "int32": ">i", "uint32": ">I"}
_NO_VALUE = {
    "float32": {"80008000", "ffc00000", "7fc00000", "ffffffff"},
    "int16": {"8000", "7fff"},
    "uint16": {"ffff", "8000"},
    "int32": {"80000000", "80008000", "7fffffff"},
    "uint32": {"ffffffff", "80000000", "80008000"},
}
_SENSIBLE = {"power": (1, 1e9), "current": (1e-2, 1e5), "voltage": (1, 1e6)}
_OTHERWISE_SENSIBLE = 1e-2, 1e8
_OTHER: dict[WordOrder, WordOrder] = {"high-first": "low-first", "low-first": "high-first"}


def words_in(reading: RegisterReading) -> int:
    return struct.calcsize(_FORMATS[reading.type]) // 2


class RegisterDecoder:
    def __init__(self, points: Sequence[Point[RegisterReading]], order: WordOrder) -> None:
        self._points, self._order = points, order
        self._has_floats = any(point.reading.type == "float32" for point in points)
        self._is_proved = False

    def decode(self, words: Mapping[int, int]) -> Values:
        """`words` are by address. Raises DeviceError."""
        own, other = (self._values(words, order) for order in (self._order, _OTHER[self._order]))
        own_faults, other_faults = _nonsense(own), _nonsense(other)
        if len(other_faults) < len(own_faults):
            self._is_proved = False
            raise DeviceError(
                "its registers make sense only with their words swapped; set `word_order: "
                f"{_OTHER[self._order]}`, or check that the addresses are not off by one"
            )
        if own_faults and not self._is_proved:
            raise DeviceError("its registers make no sense; check `profile` and `word_order`")
        self._is_proved |= len(own_faults) < len(other_faults)
        differ = any(abs(own[point] - other[point]) > 0 for point in self._points)
        if self._has_floats and differ and not self._is_proved:
            raise DeviceError("the order of its words cannot be told yet; add a voltage to its map")
        return {point: math.nan if point in own_faults else own[point] for point in own}

    def _values(self, words: Mapping[int, int], order: WordOrder) -> Values:
        return {point: _value(point.reading, words, order) for point in self._points}


def _value(reading: RegisterReading, words: Mapping[int, int], order: WordOrder) -> float:
    own = [words[reading.address + i] for i in range(words_in(reading))]
    raw = struct.pack(f">{len(own)}H", *(own if order == "high-first" else reversed(own)))
    if raw.hex() in _NO_VALUE[reading.type]:
        return math.nan
    number: float = struct.unpack(_FORMATS[reading.type], raw)[0]
    return number * reading.scale


def _nonsense(values: Values) -> list[object]:
    """The points with a value that no meter gives. Power may flow either way."""

    def is_sensible(quantity: str, value: float) -> bool:
        least, most = _SENSIBLE.get(quantity, _OTHERWISE_SENSIBLE)
        size = abs(value) if quantity == "power" else value
        return value == 0 or math.isnan(value) or least <= size <= most

    return [point for point, value in values.items() if not is_sensible(point.quantity, value)]
