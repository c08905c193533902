"""What the name of a column says: its words, its role and its unit."""

import re
from functools import lru_cache

from wattkeep.ingest.formats.energy import energy_unit
from wattkeep.model.units import power_unit


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_TIME = _set("time timestamp datetime date ts t epoch unixtime elapsed seconds secs utc")
_POWER = _set("power pwr watt watts wattage draw w kw mw kilowatts milliwatts megawatts")
_NOT_DRAW = _set(
    "limit cap capacity max min peak rating rated budget factor reactive apparent state status "
    "mode energy wh kwh mwh hour hours va kva percent pct target setpoint cost price violation "
    "temp temperature voltage volts amps"
)
# "Power supply" may hold a name or a state; "Power supply 1 (W)" holds power.
_NOT_DRAW_WITHOUT_UNIT = _set("source supply id name")
_ENERGY = _set("energy joules j mj uj kj wh kwh mwh")
_OTHER_QUANTITIES = _set(
    "temp temperature util utilization usage load clock clocks mhz hz freq frequency fan rpm mem "
    "memory mib humidity wetbulb current speed flow pressure count bytes packets errors"
)
_DEVICE = _set(
    "device dev host hostname node nodename server machine instance rack pdu psu gpu index uuid "
    "meter sensor panel circuit outlet channel phase socket asset equipment tile entity"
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
    r"(?<![A-Za-z])[KMG]WH(?![A-Za-z])|"
    r"(?<![A-Za-z])[mMkKG][Ww](?![a-z])|[kM]W(?![a-z])|[A-Z]+(?![a-z])|[A-Z]?[a-zµ]+"
)
_SPLIT_UNIT = re.compile(r"(?:^|(?<=[(\[]))([kKmM]) W(?=h?\b)")
# In a name that is all in one case, such as DEVICEID, these are told apart.
_JOINABLE = sorted(
    {word for word in _TIME | _POWER | _DEVICE | _NAMING | _NOT_DRAW if len(word) > 2}
    | _set("id kw mw us ms ns metric field load real calculated demand usage total"),
    key=len,
    reverse=True,
)
_JOINED = re.compile("|".join(_JOINABLE), re.IGNORECASE)
_OTHER_UNIT = re.compile(r"[%°]|[(\[][A-Za-z/]+[)\]]|_[CV]$")
_ENERGY_WORD = re.compile(
    r"(?<![A-Za-z])(?i:[umk]?j|[mk]?wh|joules|(?:kilo|mega)?watt[ _-]?hours?)(?![A-Za-z\d])|"
    r"(?<=[a-z])(?:[KM]?Wh|Kwh|J)$"
)


def words(name: str) -> list[str]:
    """`powerDraw [mW]` gives power, draw and mw."""
    return [word.lower() for word in _as_written(name)]


@lru_cache(maxsize=4096)
def _as_written(name: str) -> list[str]:
    found = []
    for word in _WORD.findall(_rejoined(name)):
        parts = _JOINED.findall(word)
        found += parts if "".join(parts) == word else [word]
    return found


def _rejoined(name: str) -> str:
    """`(K W)` gives `(kw)`. That is how a program that capitalises words leaves `(kW)`."""
    return _SPLIT_UNIT.sub(lambda match: match[1].lower() + "w", name)


def names_time(name: str) -> bool:
    found = set(words(name))
    return bool(found & _TIME) and not found & (_POWER | {"zone", "c"})


def names_power(name: str) -> bool:
    found = set(words(name))
    if found & _NOT_DRAW_WITHOUT_UNIT and not unit_word(name):
        return False
    return bool(found & _POWER) and not found & _NOT_DRAW and "%" not in name


def names_energy(name: str) -> bool:
    word = energy_word(name) or ""
    found = {*words(name), (energy_unit(word) or word).lower()} - {"hour", "hours"}
    return bool(found & _ENERGY) and not found & (_NOT_DRAW - _ENERGY) and "%" not in name


def names_other_quantity(name: str) -> bool:
    """A temperature, a limit, or anything else with a unit that is not one of power."""
    if names_power(name):
        return False
    return bool(set(words(name)) & (_OTHER_QUANTITIES | _NOT_DRAW) or _OTHER_UNIT.search(name))


def names_device(name: str) -> bool:
    found = set(words(name))
    return bool(found & _DEVICE) and found <= _DEVICE | _NAMING and not re.search(r"[\d\[(]", name)


def unit_word(name: str) -> str | None:
    """The word in a name that gives its unit of power."""
    found = (word for word in _as_written(name)[::-1] if power_unit(word) or word.lower() == "mw")
    return next(found, None)


def energy_word(name: str) -> str | None:
    """The word in a name that gives its unit of energy, or leaves it between milli and mega."""
    return next(iter(_ENERGY_WORD.findall(_rejoined(name))[::-1]), None)


def subject(name: str) -> list[str]:
    """The words that say what is measured: `GPU 0 power (W)` gives gpu."""
    quantity = _POWER | _ENERGY
    return [word for word in words(name) if len(word) > 1 and word not in quantity]


def device_name(name: str) -> str:
    """A column's name without the quantity at its end: `rack 1 power [kW]` gives `rack 1`."""
    rest = _SPLIT_UNIT.sub(r"\1W", name)
    while (last := re.search(r"[\W_]+([A-Za-z]+)[)\]]?$", rest)) and (
        last[1].lower() in _POWER - {"w"} | {"energy"}
        or power_unit(last[1])
        or energy_unit(last[1])
    ):
        rest = rest[: last.start()]
    return rest or name


def time_unit(name: str) -> str | None:
    return next((_TIME_UNITS[word] for word in words(name)[::-1] if word in _TIME_UNITS), None)
