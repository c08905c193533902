"""What a stage remembers, apart from what it can work out again from its set-up.

A processor names the attributes that time changes in `STATE`. Snapshots and reloads both build a
new stage and give it the old one's memory. The names are part of the snapshot format: add to them
freely, since a name that a snapshot lacks keeps its starting value, but do not rename one.
"""

from collections.abc import Mapping
from typing import Any, TypeAlias

Memory: TypeAlias = dict[str, Any]


def remember(processor: Any) -> Memory:
    """It shares the processor's arrays, so use it before the processor's next step."""
    return {name: _remembered(getattr(processor, name)) for name in processor.STATE}


def recall(processor: Any, memory: Mapping[str, Any]) -> None:
    """For a new processor. Its `_recalled`, if it has one, then works out what follows."""
    for name in processor.STATE:
        if name not in memory:
            continue
        new, kept = getattr(processor, name, None), memory[name]
        if hasattr(new, "STATE"):
            recall(new, kept or {})
        elif _are_processors(new):
            for each, its in zip(new or (), kept or (), strict=False):
                recall(each, its)
        else:
            setattr(processor, name, kept)
    if recalled := getattr(processor, "_recalled", None):
        recalled()


def _remembered(value: Any) -> Any:
    if hasattr(value, "STATE"):
        return remember(value)
    return list(map(remember, value)) if _are_processors(value) else value


def _are_processors(value: object) -> bool:
    return isinstance(value, list) and bool(value) and hasattr(value[0], "STATE")
