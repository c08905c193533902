"""What the name of a column says: its words, its role and its unit."""

import re

from wattkeep.ingest.tables.power_cells import power_unit


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_TIME = _set("time timestamp datetime date ts t epoch unixtime elapsed seconds secs utc")
_POWER = _set("power pwr watt watts wattage draw w kw mw kilowatts milliwatts megawatts")
_NOT_DRAW = _set(
    "limit cap capacity max min peak rating rated budget factor reactive apparent state status "
    "mode source supply id name energy wh kwh mwh hours va kva percent pct target"
)
_DEVICE = _set(
    "device dev host hostname node nodename server machine instance rack pdu psu gpu index uuid "
    "meter sensor panel circuit outlet channel phase socket asset equipment"
)
_NAMING = _set("id name no number label")
_TIME_UNITS = {
    word: unit
    for unit, words in {
        "ns": "ns nanos nanoseconds",
        "us": "us µs micros microseconds",
        "ms": "ms msec millis milliseconds",
        "s": "s sec secs seconds",
        "min": "min minutes",
        "h": "h hours",
        "d": "days",
    }.items()
    for word in words.split()
}
_WORD = re.compile(
    r"(?<![A-Za-z])[mMkKG][Ww](?![a-z])|[kM]W(?![a-z])|[A-Z]+(?![a-z])|[A-Z]?[a-zµ]+"
)


def words(name: str) -> list[str]:
    """`powerDraw [mW]` gives power, draw and mw."""
    return [word.lower() for word in _WORD.findall(name)]


def names_time(name: str) -> bool:
    found = set(words(name))
    return bool(found & _TIME) and not found & (_POWER | {"zone", "c"})


def names_power(name: str) -> bool:
    found = set(words(name))
    return bool(found & _POWER) and not found & _NOT_DRAW and "%" not in name


def names_device(name: str) -> bool:
    found = set(words(name))
    return bool(found & _DEVICE) and found <= _DEVICE | _NAMING and not re.search(r"[\d\[(]", name)


def unit_word(name: str) -> str | None:
    """The word in a name that gives its unit of power."""
    found = (word for word in _WORD.findall(name)[::-1] if power_unit(word) or word.lower() == "mw")
    return next(found, None)


def time_unit(name: str) -> str | None:
    return next((_TIME_UNITS[word] for word in words(name)[::-1] if word in _TIME_UNITS), None)
