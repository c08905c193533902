"""What the title of a column says: whose it is, what it gives, and in which unit."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from wattkeep.ingest.inventory.cells import sheet_unit

LINE_TO_LINE, LINE_TO_NEUTRAL = "line-to-line", "line-to-neutral"


def _by_spelling(spellings: dict[str, str]) -> dict[str, str]:
    return {word: meaning for meaning, words in spellings.items() for word in words.split()}


_PHRASES = {
    r"main (?:switch ?)?board|main switchgear": "msb",
    r"switch board|sub ?board|distribution board": "sb",
    r"(?:remote )?power panel|panel ?board": "rpp",
    r"(?:line|phase) (?:to )?(?:line|phase)|l l|ph ph": "ll",
    r"(?:line|phase) (?:to )?neutral|l n|ph n": "ln",
    r"power factor|cos (?:phi|φ)": "pf",
    r"(?:fed|supplied|powered) (?:from|by)": "parent",
    r"(?:voltage|volts) (?:type|basis|reference|kind)": "basis",
    r"gpu (?:type|model)": "platform",
    r"(?:host|node) (?:names?|list|range)": "hosts",
    r"(?:rated|max|maximum) power|power (?:rating|limit|capacity)": "rating",
    r"per rack": "",
    r"([km]) (w|va)": r"\1\2",
    r"(gp|ps) us": r"\1us",
}
_LEVELS = _by_spelling(
    {
        "building": "building bldg",
        "msb": "msb",
        "sb": "sb switchboard swbd",
        "rpp": "rpp panel panels pdu",
        "rack": "rack cabinet cab",
    }
)
_FACTS = _by_spelling(
    {
        "level": "level type kind tier",
        "parent": "parent feed upstream source",
        "rating": "rating rated capacity limit breaker size max",
        "load": "load",
        "volts": "volts voltage volt v",
        "amps": "amps amp amperes amperage current",
        "phases": "phases phase ph",
        "basis": "basis",
        "power_factor": "pf",
        "derating": "derating derate derated",
        "meter": "meter metered",
        "gpus": "gpus gpu",
        "psus": "psus psu",
        "hosts": "hosts host hostnames hostname nodes node nodelist servers",
        "platform": "platform hardware",
    }
)
_NAMING = frozenset({"name", "id", "tag", "label", "device", "equipment", "asset"})
_FILLERS = frozenset({"no", "number", "of", "count", "num", "in", "s", "factor", "other", "side"})
_SIDES = {"a": 0, "1": 0, "first": 0, "primary": 0, "b": 1, "2": 1, "second": 1, "secondary": 1}


@dataclass(frozen=True)
class SheetColumn:
    title: str
    fact: str
    """`name`, or what it says of the device."""
    level: str | None = None
    """Whose column it is, where a row tells of several devices."""
    side: int | None = None
    """0 for the first feed and 1 for the second."""
    unit: str | None = None
    """Of a voltage, whether it is line-to-line."""


def _words(text: str) -> list[str]:
    text = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z]|k(?:W|VA))", " ", text)
    text = " ".join(re.findall(r"[^\W\d_]+|\d+", text.lower()))
    for phrase, word in _PHRASES.items():
        text = re.sub(rf"\b(?:{phrase})\b", word, text)
    return text.split()


def level_named(text: str) -> str | None:
    """The level that a cell like `Main switchboard` or a name like `rpp-3a` starts with."""
    return _LEVELS.get(next(iter(_words(text)), ""))


def basis_named(text: str) -> str | None:
    words = set(_words(text))
    if words & {"ll", "vll", "delta"}:
        return LINE_TO_LINE
    return LINE_TO_NEUTRAL if words & {"ln", "vln"} else None


def read_title(title: str) -> SheetColumn | None:
    """None if any word is unknown: `Peak load last year` must not pass for `load`."""
    words = _words(title)
    in_amps = re.search(r"[(\[]a[)\]]|\b(?:current|rating|breaker|amps)[ _]a$|^a$", title.lower())
    if in_amps and "a" in words:
        words[len(words) - 1 - words[::-1].index("a")] = "amps"
    basis = basis_named(title)
    words = ["volts" if word in ("ll", "ln", "vll", "vln") else word for word in words]
    levels = {_LEVELS[word] for word in words if word in _LEVELS}
    facts = {_FACTS[word] for word in words if word in _FACTS}
    unit = next(filter(None, map(sheet_unit, words)), None)
    known = (_LEVELS, _FACTS, _NAMING, _FILLERS, _SIDES)
    if not all(sheet_unit(word) or any(word in each for each in known) for word in words):
        return None
    if levels:
        facts.discard("parent")
    if facts & {"volts", "amps", "derating", "phases"}:
        facts.discard("rating")
    if not facts and (unit or levels or _NAMING.intersection(words)):
        facts = {"rating" if unit else "name"}
    if len(facts) != 1 or len(levels) > 1 or (levels and facts == {"level"}):
        return None
    side = next((_SIDES[word] for word in words if word in _SIDES), None)
    fact = facts.pop()
    if fact == "parent" and side:
        fact, side = "second_feed", None
    return SheetColumn(title, fact, next(iter(levels), None), side, basis or unit)


def count_known(titles: Sequence[str]) -> int:
    """How much a row looks like the header of a site sheet."""
    columns = {(c.fact, c.level, c.side) for c in map(read_title, titles[:200]) if c}
    return len(columns) if len(columns) > 1 and any(c[0] == "name" for c in columns) else 0


def read_titles(titles: Sequence[str]) -> list[SheetColumn | None]:
    """A title that stands several times, like `kW`, belongs to the device on its left."""
    columns = [read_title(title) for title in titles]
    times = Counter(title.lower() for title in titles)
    owner = None
    for i, column in enumerate(columns):
        if column and column.fact == "name":
            owner = column
        elif column and owner and not column.level and times[column.title.lower()] > 1:
            columns[i] = replace(column, level=owner.level, side=owner.side)
    return columns
