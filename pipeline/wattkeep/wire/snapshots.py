"""A stage's memory as bytes: `WKS`, a version byte, then MessagePack in zlib.

Plain values stand for themselves, and all else is a list that begins with its kind. Arrays and
objects are numbered as they come, so that what was shared is shared again. Reading makes only
wattkeep's own data classes, and sets their fields without running their code: it is no pickle.
"""

import dataclasses
import sys
import zlib
from collections import Counter, deque
from collections.abc import Callable, Iterable, Sequence
from enum import Enum
from functools import cache
from itertools import chain
from typing import Any

import msgspec
import numpy as np
from pydantic import BaseModel

from wattkeep.model.errors import InputError
from wattkeep.model.settings import Settings
from wattkeep.model.setup import Setup
from wattkeep.wire.setup import decode_setup, encode_setup

SNAPSHOT_VERSION = 1
_MAGIC = b"WKS"
_MAX_BYTES = 2 << 30
_PACKAGES = ("wattkeep.core.", "wattkeep.model.")
_PLAIN = frozenset({type(None), bool, int, float, str, bytes})
_COLLECTIONS: dict[str, Callable[[Iterable[Any]], Any]] = {
    each.__name__: each for each in (list, tuple, set, frozenset)
}
_MAPPINGS: dict[str, Callable[[Any], Any]] = {"dict": dict, "Counter": Counter}
_SECTIONS = {field.annotation: name for name, field in Settings.model_fields.items()}


def pack_snapshot(setup: Setup, memory: object) -> bytes:
    """A copy of the memory as it is now. `seal_snapshot` is the slow half, and needs no lock."""
    return msgspec.msgpack.encode([encode_setup(setup), _Writer().form(memory)])


def seal_snapshot(packed: bytes) -> bytes:
    return _MAGIC + bytes([SNAPSHOT_VERSION]) + zlib.compress(packed, 1)


def open_snapshot(data: bytes) -> tuple[Setup, Any]:
    """The set-up that it was taken under, and the memory. Raises InputError."""
    if len(data) <= len(_MAGIC) or not data.startswith(_MAGIC):
        raise InputError("this is not a wattkeep snapshot; check what writes to the topic")
    if (version := data[len(_MAGIC)]) != SNAPSHOT_VERSION:
        raise InputError(
            f"this wattkeep reads snapshots of version {SNAPSHOT_VERSION}, not {version}; "
            "upgrade wattkeep"
        )
    try:
        packed = zlib.decompressobj().decompress(data[len(_MAGIC) + 1 :], _MAX_BYTES)
        setup_bytes, form = msgspec.msgpack.decode(packed)
        setup = decode_setup(setup_bytes)
        return setup, _Reader(setup.settings).value(form)
    except (
        zlib.error,
        msgspec.DecodeError,
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        OverflowError,
        RecursionError,
    ) as error:
        raise InputError(f"the snapshot is damaged ({str(error)[:200]})") from None


class _Writer:
    def __init__(self) -> None:
        self._numbers: dict[int, int] = {}

    def form(self, value: Any) -> Any:
        kind: type = type(value)
        if kind in _PLAIN:
            return value
        if kind is np.ndarray or _is_object(kind):
            if id(value) in self._numbers:
                return ["again", self._numbers[id(value)]]
            form = self._array(value) if kind is np.ndarray else self._object(value)
            self._numbers[id(value)] = len(self._numbers)
            return form
        if kind.__name__ in _COLLECTIONS:
            return [kind.__name__, *self._forms(value)]
        if kind.__name__ in _MAPPINGS:
            return [kind.__name__, *self._forms(chain.from_iterable(value.items()))]
        if kind is deque:
            return ["deque", value.maxlen, *self._forms(value)]
        if kind is slice:
            return ["slice", *self._forms((value.start, value.stop, value.step))]
        if isinstance(value, Enum):
            return ["enum", _name(kind), value.value]
        if isinstance(value, np.generic):
            return ["number", value.dtype.str, value.tobytes()]
        if kind is Setup:
            return ["setup", encode_setup(value)]
        return ["settings", _SECTIONS[kind]]

    def _forms(self, values: Iterable[Any]) -> list[Any]:
        return [each if type(each) in _PLAIN else self.form(each) for each in values]

    def _array(self, array: Any) -> list[Any]:
        # The order in memory decides the order of a sum, and so its last bit.
        order = "F" if array.flags.f_contiguous and not array.flags.c_contiguous else "C"
        return ["array", array.dtype.str, array.shape, order, array.tobytes(order)]

    def _object(self, value: Any) -> list[Any]:
        kind: type = type(value)
        names = _declared_fields(kind) or list(vars(value))
        # An older worker refuses a field that it does not know, so a new one is left out if unset.
        if unset := _none_by_default(kind):
            names = [n for n in names if n not in unset or getattr(value, n) is not None]
        fields = self._forms([getattr(value, name) for name in names])
        return ["object", _name(kind), dict(zip(names, fields, strict=True))]


@cache
def _is_object(kind: type) -> bool:
    """Whether it is written as its class and its fields."""
    named = kind.__name__ in _COLLECTIONS or kind.__name__ in _MAPPINGS
    return not (named or issubclass(kind, deque | slice | Enum | np.generic | BaseModel | Setup))


@cache
def _declared_fields(kind: type) -> Sequence[str]:
    if issubclass(kind, msgspec.Struct):
        return kind.__struct_fields__
    if dataclasses.is_dataclass(kind):
        return [field.name for field in dataclasses.fields(kind)]
    return getattr(kind, "_fields", getattr(kind, "__slots__", ()))


@cache
def _none_by_default(kind: type) -> frozenset[str]:
    fields = msgspec.structs.fields(kind) if issubclass(kind, msgspec.Struct) else ()
    return frozenset(field.name for field in fields if field.default is None)


@cache
def _name(kind: type) -> str:
    assert kind.__module__.startswith(_PACKAGES), f"a snapshot cannot hold a {kind}"
    return f"{kind.__module__}:{kind.__name__}"


class _Reader:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._numbered: list[Any] = []

    def value(self, form: Any) -> Any:
        if not isinstance(form, list):
            return form
        match form:
            case [kind, *items] if kind in _COLLECTIONS:
                return _COLLECTIONS[kind](map(self.value, items))
            case [kind, *items] if kind in _MAPPINGS:
                values = list(map(self.value, items))
                return _MAPPINGS[kind](dict(zip(values[::2], values[1::2], strict=True)))
            case ["deque", length, *items]:
                return deque(map(self.value, items), length)
            case ["slice", *bounds]:
                return slice(*map(self.value, bounds))
            case ["enum", name, value] if issubclass(kind := _own_class(name), Enum):
                return kind(value)
            case ["number", dtype, data]:
                return np.frombuffer(data, dtype)[0]
            case ["settings", section] if section in Settings.model_fields:
                return getattr(self._settings, section)
            case ["setup", data]:
                return decode_setup(data)
            case ["again", number]:
                return self._numbered[number]
            case ["array", dtype, shape, order, data]:
                made = np.frombuffer(data, dtype).reshape(shape, order=order).copy(order)
            case ["object", name, fields]:
                made = _made(_own_class(name), {k: self.value(v) for k, v in fields.items()})
            case _:
                raise ValueError("a value is of no known kind")
        self._numbered.append(made)
        return made


def _own_class(name: str) -> type:
    module, _, title = name.partition(":")
    kind = getattr(sys.modules.get(module), title, None)
    if not (module.startswith(_PACKAGES) and isinstance(kind, type) and kind.__module__ == module):
        raise ValueError(f"{name!r} is not a class of wattkeep's")
    return kind


def _made(kind: type, fields: dict[str, Any]) -> Any:
    if issubclass(kind, msgspec.Struct | tuple):
        return kind(**fields)
    made: object = object.__new__(kind)
    for name, value in fields.items():
        object.__setattr__(made, name, value)
    return made
