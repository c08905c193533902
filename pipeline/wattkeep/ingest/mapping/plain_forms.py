"""Which fields and tags live data is read by, where no rule or profile says.

A file may be guessed at, but a guess here steers real GPUs: a flag with "power" and "cap" in its
name would pin them at their lowest limit. So every word of a field's name must be on a list.
"""

import re
from collections.abc import Collection, Mapping
from functools import lru_cache

from wattkeep.ingest.mapping.guessing.vocabulary import unit_of, words
from wattkeep.ingest.mapping.power_series import WHOLE, Total
from wattkeep.model.errors import quoted

_UNIT_WORDS = "w watt watts kw kilowatt kilowatts mw milliwatt milliwatts megawatt megawatts"
_DRAW_WORDS = frozenset(
    f"""{_UNIT_WORDS} power pwr wattage draw usage consumption consumed reading value instant
    instantaneous current active real total input in pin system meter rack pdu panel rpp sb msb
    switchboard breaker psu ps supply gpu nvidia smi ipmi dcmi redfish""".split()
)
_LIMIT_WORDS = frozenset(
    f"{_UNIT_WORDS} power limit enforced current management mgmt gpu nvidia smi".split()
)

_AMP_WORDS = frozenset({"a", "amp", "amps", "ampere", "amperes"})
_CURRENT_WORDS = _AMP_WORDS | frozenset(
    [
        "current",
        "rms",
        "line",
        "phase",
        "reading",
        "value",
        "input",
        "output",
        "meter",
        "pdu",
        "panel",
        "rpp",
        "sb",
        "msb",
        "ups",
        "busway",
        "switchboard",
        "breaker",
        "branch",
    ]
)

_LINE_TAGS = ("phase", "line")
_PART_TAG = re.compile(
    r"(feed|phase|line|outlet|inlet|cord|bank|branch|circuit)(?:_(?:id|index|name))?", re.IGNORECASE
)
_A_LINE = re.compile(r"l?[1-3]|[abc]", re.IGNORECASE)
_ALL_PARTS = ("", "all", "sum", "total")


@lru_cache(maxsize=4096)
def is_listed_draw(label: str) -> bool:
    return _only(label, _DRAW_WORDS)


def is_listed_limit(label: str) -> bool:
    """`cap` is also the word of flags and counters, so it needs a unit beside it."""
    return _only(label, _LIMIT_WORDS | ({"cap"} if unit_of(label) else set()))


def is_listed_current(label: str) -> bool:
    """`current` also means the present, so it needs a unit beside it."""
    said = words(label)
    return _CURRENT_WORDS.issuperset(said) and not _AMP_WORDS.isdisjoint(said[-1:])


def line_of(tags: Mapping[str, str]) -> str | None:
    """`L1`, `L2` or `L3`, if the tags pick out one line and no other part."""
    parts = part_tags(tags)
    for tag, value in parts.items():
        if len(parts) == 1 and tag.lower().startswith(_LINE_TAGS) and _A_LINE.fullmatch(value):
            return f"L{value[-1].upper().translate(str.maketrans('ABC', '123'))}"
    return None


def unlisted_warning(label: str, device: str) -> str:
    return (
        f"{quoted(label)} looks like the power of {quoted(device)}, but is no field that wattkeep "
        "knows, and is not read; if it is that power, give it a rule"
    )


def part_tags(tags: Mapping[str, str]) -> dict[str, str]:
    """Those that pick out a feed, a line or an outlet of a device."""
    if not (keys := _part_keys(tuple(tags))):
        return {}
    return {tag: value for tag in keys if (value := tags[tag]).lower() not in _ALL_PARTS}


@lru_cache(maxsize=4096)
def _part_keys(keys: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(sorted(filter(_PART_TAG.fullmatch, keys)))


def total_of(parts: Mapping[str, str], is_rack: bool) -> Total:
    """A line implies three, and a rack's feed two. A board's feed only says which side it is."""
    if not parts:
        return WHOLE
    least = 1
    for tag, value in parts.items():
        kind = tag.lower().partition("_")[0]
        if kind in _LINE_TAGS and _A_LINE.fullmatch(value):
            least = max(least, 3)
        elif kind == "feed" and is_rack:
            least = max(least, 2)
    return Total(tuple(parts), least)


def _only(label: str, listed: Collection[str]) -> bool:
    # In a name like `mW`, the unit's own case would split it into two words.
    said = words(re.sub(r"(?<![A-Za-z])[mkM]W(?![A-Za-z])|(?<=[a-z])[kM]W$", " w", label))
    return all(word in listed or word.isdigit() for word in said)
