"""Declared state as bytes: `WKS`, a version byte, then MessagePack in zlib.

Plain values stand for themselves, and all else is a list that begins with its kind. Classes and
fields go by the tags and names that `model.state` declares. Arrays and objects are numbered as they
come, so that what was shared is shared again. Reading makes only declared classes: it is no pickle.
"""

import dataclasses
import zlib
from collections import Counter, deque
from collections.abc import Callable, Iterable
from enum import Enum
from functools import cache
from itertools import chain
from typing import Any, get_args

import msgspec
import numpy as np

from wattkeep.model.errors import InputError
from wattkeep.model.state import CLASS_OF_TAG, REQUIRED, TAG_OF_CLASS, State, Stored, stored_as
from wattkeep.schema.settings import Settings
from wattkeep.schema.site_config import SiteConfig
from wattkeep.wire.codec import AnyMessage
from wattkeep.wire.migrations.snapshot_v1 import upgrade_snapshot
from wattkeep.wire.site_config import decode_setup, encode_setup

SNAPSHOT_VERSION = 2
_MAGIC = b"WKS"
_MAX_BYTES = 2 << 30
_PLAIN = frozenset({type(None), bool, int, float, str, bytes})
_COLLECTIONS: dict[str, Callable[[Iterable[Any]], Any]] = {
    each.__name__: each for each in (list, tuple, set, frozenset)
}
_MAPPINGS: dict[str, Callable[[Any], Any]] = {"dict": dict, "Counter": Counter}
_SECTIONS = {field.annotation: name for name, field in Settings.model_fields.items()}

for _message in get_args(AnyMessage):
    stored_as(f"message/{_message.__struct_config__.tag}")(_message)


def pack_snapshot(setup: SiteConfig, state: object) -> bytes:
    """Copy the state as it is now. `seal_snapshot` is the slow half, and needs no lock."""
    return msgspec.msgpack.encode([encode_setup(setup), _Writer().form(state)])


def seal_snapshot(packed: bytes) -> bytes:
    return _MAGIC + bytes([SNAPSHOT_VERSION]) + zlib.compress(packed, 1)


def open_snapshot(data: bytes) -> tuple[SiteConfig, Any]:
    """The set-up that it was taken under, and the state. Raises InputError."""
    if len(data) <= len(_MAGIC) or not data.startswith(_MAGIC):
        raise InputError("this is not a wattkeep snapshot; check what writes to the topic")
    if (version := data[len(_MAGIC)]) not in range(1, SNAPSHOT_VERSION + 1):
        raise InputError(
            f"this wattkeep reads snapshots up to version {SNAPSHOT_VERSION}, not {version}; "
            "upgrade wattkeep"
        )
    try:
        packed = zlib.decompressobj().decompress(data[len(_MAGIC) + 1 :], _MAX_BYTES)
        setup_bytes, form = msgspec.msgpack.decode(packed)
        setup = decode_setup(setup_bytes)
        form = upgrade_snapshot(form) if version == 1 else form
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
        if kind is State:
            return ["state", value.tag, {k: self.form(v) for k, v in value.fields.items()}]
        if kind is np.ndarray or (kind in TAG_OF_CLASS and not isinstance(value, Enum)):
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
            return ["enum", TAG_OF_CLASS[kind], value.value]
        if isinstance(value, np.generic):
            return ["number", value.dtype.str, value.tobytes()]
        if kind is SiteConfig:
            return ["setup", encode_setup(value)]
        assert kind in _SECTIONS, f"{kind} is not declared with stored_as"
        return ["settings", _SECTIONS[kind]]

    def _forms(self, values: Iterable[Any]) -> list[Any]:
        return [each if type(each) in _PLAIN else self.form(each) for each in values]

    def _array(self, array: Any) -> list[Any]:
        # The order in memory decides the order of a sum, and so its last bit.
        order = "F" if array.flags.f_contiguous and not array.flags.c_contiguous else "C"
        return ["array", array.dtype.str, array.shape, order, array.tobytes(order)]

    def _object(self, value: Any) -> list[Any]:
        kind: type = type(value)
        held = ((name, getattr(value, at)) for name, at in field_names(kind).items())
        fields = {name: self.form(each) for name, each in held if each is not msgspec.UNSET}
        return ["object", TAG_OF_CLASS[kind], fields]


@cache
def field_names(kind: type) -> dict[str, str]:
    """For a declared class, the attribute behind each stored name."""
    if issubclass(kind, Stored):
        return {field.name: attribute for attribute, field in kind.stored_fields.items()}
    if dataclasses.is_dataclass(kind):
        return {field.name: field.name for field in dataclasses.fields(kind)}
    return {name: name for name in getattr(kind, "__struct_fields__", getattr(kind, "_fields", ()))}


class _Reader:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._numbered: list[Any] = []
        self._is_skipping = False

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
            case ["enum", tag, _] if self._class_of(tag) is object:
                return None
            case ["enum", tag, value] if issubclass(kind := self._class_of(tag), Enum):
                return kind(value)
            case ["state", tag, fields]:
                return State(tag, self._fields(self._class_of(tag), fields))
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
            case ["object", tag, fields]:
                kind = self._class_of(tag)
                made = _make(kind, self._fields(kind, fields))
            case _:
                raise ValueError("a value is of no known kind")
        self._numbered.append(made)
        return made

    def _class_of(self, tag: str) -> type:
        if tag not in CLASS_OF_TAG and not self._is_skipping:
            raise ValueError(f"{tag!r} is not a tag of wattkeep's")
        return CLASS_OF_TAG.get(tag, object)

    def _fields(self, kind: type, forms: dict[str, Any]) -> dict[str, Any]:
        """Those that the class declares. The rest are read too, since their arrays have numbers."""
        known, values, was_skipping = field_names(kind), {}, self._is_skipping
        for name, form in forms.items():
            self._is_skipping = was_skipping or name not in known
            values[name] = self.value(form)
        self._is_skipping = was_skipping
        return {name: value for name, value in values.items() if name in known}


def _make(kind: type, fields: dict[str, Any]) -> Any:
    if not issubclass(kind, Stored):
        return kind(**fields)
    made = object.__new__(kind)
    for attribute, field in kind.stored_fields.items():
        if (value := fields.get(field.name, field.default)) is REQUIRED:
            raise ValueError(f"a {TAG_OF_CLASS[kind]} lacks its {field.name}")
        setattr(made, attribute, value)
    return made
