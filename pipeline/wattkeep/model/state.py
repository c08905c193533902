"""Declares what a snapshot stores, under names that do not depend on the code's.

    class Orders(Processor, tag="orders"):
        _waiting: list[CapOrder] = stored("waiting")

1. Only tags and stored names reach a snapshot, so classes, modules and attributes can be renamed.
2. A tag or a stored name never changes without a new snapshot version and a migration.
3. Fields can be added freely. One that a snapshot lacks takes its default, and a reader skips one
   that it does not know.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

T = TypeVar("T", bound=type)

REQUIRED: Any = object()
CLASS_OF_TAG: dict[str, type] = {}
TAG_OF_CLASS: dict[type, str] = {}


@dataclass(frozen=True)
class StoredField:
    name: str
    default: Any


@dataclass(frozen=True)
class State:
    """A processor's stored fields, by their stored names. A child processor's is a `State` too."""

    tag: str
    fields: dict[str, Any]

    def only(self, *names: str) -> "State":
        return State(self.tag, {k: v for k, v in self.fields.items() if k in names})

    def without(self, *names: str) -> "State":
        return State(self.tag, {k: v for k, v in self.fields.items() if k not in names})


def stored(name: str, default: Any = REQUIRED) -> Any:
    """Declare an attribute as stored. In a `Processor`, the default is what `__init__` sets."""
    return StoredField(name, default)


def stored_as(tag: str) -> Callable[[T], T]:
    """Let a snapshot hold an enum, or a dataclass, named tuple or struct by its fields' names."""

    def register(kind: T) -> T:
        assert CLASS_OF_TAG.setdefault(tag, kind) is kind, f"the tag {tag} is taken"
        TAG_OF_CLASS[kind] = tag
        return kind

    return register


class Stored:
    """An object that a snapshot rebuilds without `__init__`, so it declares every attribute."""

    stored_fields: ClassVar[dict[str, StoredField]] = {}
    """By attribute."""

    def __init_subclass__(cls, tag: str | None = None) -> None:
        super().__init_subclass__()
        declared = {k: v for k, v in vars(cls).items() if isinstance(v, StoredField)}
        for attribute in declared:
            delattr(cls, attribute)
        cls.stored_fields = cls.stored_fields | declared
        if tag:
            stored_as(tag)(cls)


class Processor(Stored):
    """It is built from the site and settings, and declares only the attributes that time changes.

    A takeover and a reload both build a new processor, and give it the old one's state.
    """

    def snapshot(self) -> State:
        """Its state. This shares the processor's arrays, so use it before the next step."""
        fields = {
            field.name: _snapshot_of(getattr(self, attribute))
            for attribute, field in self.stored_fields.items()
        }
        return State(TAG_OF_CLASS[type(self)], fields)

    def restore(self, state: State) -> None:
        """Give a new processor a state. Raises ValueError if that is another kind's."""
        if not isinstance(state, State) or state.tag != TAG_OF_CLASS[type(self)]:
            raise ValueError(f"this is not the state of a {TAG_OF_CLASS[type(self)]}")
        for attribute, field in self.stored_fields.items():
            if field.name not in state.fields:
                continue
            own, kept = getattr(self, attribute, None), state.fields[field.name]
            if not (children := _processors_in(own)):
                setattr(self, attribute, kept)
            elif kept:
                states = kept if isinstance(own, list) else [kept]
                for child, its_state in zip(children, states, strict=False):
                    child.restore(its_state)
        self._after_restore()

    def _after_restore(self) -> None:
        """Work out again whatever follows from the stored attributes."""


def _processors_in(value: object) -> list[Processor]:
    values: list[Any] = value if isinstance(value, list) else [value]
    return values if values and isinstance(values[0], Processor) else []


def _snapshot_of(value: Any) -> Any:
    states = [child.snapshot() for child in _processors_in(value)]
    if not states:
        return value
    return states if isinstance(value, list) else states[0]
