"""What the name of a field or sensor says: if it is power, in which unit, and of which part.

Vendors never agree on a name, but they draw on the same words, so names are read word by word.
"""

import re
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache

from wattkeep.ingest.formats.energy import JOULES_PER_UNIT
from wattkeep.ingest.mapping.rules import energy_unit_of, gpu_rule, owned_field
from wattkeep.schema.deployment.gateway import Reads
from wattkeep.schema.profiles import ProfileRule

DOUBTFUL_UNIT = "mw"
"""Milliwatts or megawatts."""


class PowerLevel(IntEnum):
    """How much of a machine a sensor sees, best first. Only sensors of one level add up."""

    TOTAL = 0
    PSU_INPUT = 1
    TOTAL_OUTPUT = 2
    PSU_OUTPUT = 3
    BOARD = 4
    MODULE = 5
    PROCESSOR = 6
    """One GPU or CPU."""
    PROCESSORS = 7
    """The sum of the GPUs, or of the CPUs."""
    OTHER = 8


_RULED_LEVELS = {
    "total": PowerLevel.TOTAL,
    "line": PowerLevel.PSU_INPUT,
    "processor": PowerLevel.PROCESSOR,
    "outlet": PowerLevel.OTHER,
}
_SPARE_RANK = 50
STAND_IN_RANK = 100
"""From here on, a field measures something else than its device, and only stands in for it."""


@dataclass(frozen=True)
class Meaning:
    level: PowerLevel
    part: str
    """Like `psu2`. Empty if the name picks out no part."""
    unit: str
    rank: int
    """Of two fields of one device, the lower is the plainer reading."""
    scale: float = 1

    @property
    def is_energy(self) -> bool:
        return self.unit in JOULES_PER_UNIT


def _set(names: str) -> frozenset[str]:
    return frozenset(names.split())


_UNITS = {
    word: unit
    for unit, spellings in {
        "W": "w watt watts",
        "mW": "milliwatt milliwatts",
        "kW": "kw kilowatt kilowatts",
        "MW": "megawatt megawatts",
        DOUBTFUL_UNIT: "mw",
        "J": "j joule joules",
        "mJ": "mj millijoules",
        "uJ": "uj microjoules",
        "Wh": "wh watthours",
        "kWh": "kwh",
    }.items()
    for word in spellings.split()
}
_CASED_UNIT = re.compile(r"(?:[kM]?Wh|[mkM]W|[umkM]J)(?![A-Za-z])")
_HOURS = re.compile(r"(kilo)?watt[ _]?hours?", re.IGNORECASE)
_WORD = re.compile(r"[A-Z]{2,}s?(?![a-z])|[A-Z]?[a-z]+|[A-Z]|\d+")
_SERIAL = re.compile(r"(?<=Power)_0$|(?<=Energy)_0$")

_POWER = _set("power pwr wattage")
_LIMIT = _set("limit cap")
_BOUND = _set("max maximum min minimum default")
_STATISTIC = _set("avg average mean peak median std highest lowest bucket count threshold")
_ALLOWANCE = _set("capacity allocated available requested rated budget setpoint target tdp range")
_NOT_DRAW = _set("apparent reactive heat headroom saved delta nominal")
_NO_READING = _LIMIT | _BOUND | _STATISTIC | _ALLOWANCE | _NOT_DRAW
_OTHER_QUANTITY = _set(
    "factor state status violation throttle throttling reason reasons mode percent pct ratio "
    "efficiency va var volts voltage amps amperes celsius temp temperature rpm hz seconds time "
    "on good health redundancy profile management brake cycles cycle info id online present "
    "dbm rx tx util utilization type source model name present failures errors ok enabled"
)
_PLAIN = (
    _POWER
    | frozenset(_UNITS)
    | _set("energy draw usage reading readings value active real current now last dcgm fi dev")
)
_WHOLE = _set(
    "total system sys chassis node server host platform consumption consumed meter pwrmeter "
    "dcmi instantaneous rack pdus powercontrol wall"
)
_INPUT, _OUTPUT = _set("input inlet in pin"), _set("output out pout")
_PSU = _set("psu psus ps pws supply supplies powersupply powersupplies pin pout")
_GPU = _set("gpu gpus nvidia")
_CPU = _set("cpu cpus package processors")
_INNER = _set("dram mem memory dimm hbm vreg vr soc core uncore fan fans hdd storage pcie")


def words(name: str) -> list[str]:
    """`PS1InputPower` is ps, 1, input and power."""
    return [word.lower() for word in _WORD.findall(name)]


def unit_of(name: str) -> str | None:
    """The unit of power or energy that a name or a unit tag spells."""
    if unit := energy_unit_of(name):
        return unit
    if cased := _CASED_UNIT.search(name):
        return cased[0]
    if hours := _HOURS.search(name):
        return "kWh" if hours[1] else "Wh"
    said = words(name)
    # A lone letter is a unit only at the end: w_await is a disk's.
    return next((_UNITS[w] for w in said if w in _UNITS and (len(w) > 1 or w == said[-1])), None)


def is_about_power(name: str) -> bool:
    """True of limits and averages too."""
    return bool(unit_of(name) or (_POWER | {"energy"}) & set(words(name)))


@lru_cache(maxsize=8192)
def is_limit(name: str) -> bool:
    """The limit in force, and not the range in which it may be set."""
    if owned := owned_field(name):
        return _reads(owned, Reads.GPU_LIMIT)
    said = set(words(name))
    others = _BOUND | _STATISTIC | _OTHER_QUANTITY - {"management"} | {"ms", "exception"}
    return bool(said & _LIMIT) and is_about_power(name) and not said & others


def telling_words(name: str) -> str:
    """Those words of a measurement's name or a tag that change what its power means."""
    telling = _NO_READING | _INPUT | _OUTPUT | _PSU | _GPU | _CPU | _INNER | {"module", "total"}
    return " ".join(word for word in words(name) if word in telling)


def read_name(name: str, unit_tag: str, named_by_user: bool = False) -> Meaning | None:
    """None unless the name is that of a present draw, or of an energy counter."""
    said = words(_CASED_UNIT.sub(" ", _HOURS.sub(" ", _SERIAL.sub("", name))))
    unit = unit_of(unit_tag) or unit_of(name)
    if not named_by_user:
        owned = owned_field(name)
        if owned and not (_reads(owned, Reads.GPU_POWER) or energy_unit_of(owned)):
            return None
        if _NO_READING.intersection(said) or (unit_tag and not unit_of(unit_tag)):
            return None
        if unit is None and not _is_power(said):
            return None
    level, part = _place(said)
    rank = sum(word not in _PLAIN and not word.isdigit() for word in said)
    return Meaning(level, part, unit or "W", rank)


def read_rule(rule: ProfileRule) -> Meaning:
    """What a profile says of a field. Its unit and scale are left to `scale_of`."""
    return Meaning(_RULED_LEVELS[rule.level or "total"], "", "W", _SPARE_RANK * rule.spare)


def _reads(field: str, what: Reads) -> bool:
    rule = gpu_rule("", field)
    return rule is not None and rule.reads is what


def _is_power(said: list[str]) -> bool:
    """For a name with no unit. The `power` of `power_supply` says nothing of what is measured."""
    after = [*said[1:], ""]
    power = any(w in _POWER and then not in _PSU for w, then in zip(said, after, strict=False))
    return power and not (_OTHER_QUANTITY | {"energy"}).intersection(said)


def _place(said: list[str]) -> tuple[PowerLevel, str]:
    has = set(said)
    number = "-".join(w for w in said if w.isdigit() or w in ("a", "b", "c", "d"))
    rest = "_".join(word for word in said if word not in _PLAIN)
    if has & _INNER:
        return PowerLevel.OTHER, rest
    if has & _PSU and number:
        return (PowerLevel.PSU_OUTPUT if has & _OUTPUT else PowerLevel.PSU_INPUT), f"psu{number}"
    if has & (_GPU | _CPU):
        kind = "gpu" if has & _GPU else "cpu"
        return (PowerLevel.PROCESSOR if number else PowerLevel.PROCESSORS), kind + number
    if "module" in has:
        return PowerLevel.MODULE, f"module{number}"
    # The hot-swap controllers of an HGX board feed its GPUs and switches.
    if "hsc" in has:
        return (PowerLevel.BOARD, "board") if "total" in has else (PowerLevel.OTHER, rest)
    if has <= _PLAIN | _INPUT | _OUTPUT or (has & (_WHOLE | _PSU) and not number):
        return (PowerLevel.TOTAL_OUTPUT if has & _OUTPUT else PowerLevel.TOTAL), ""
    return PowerLevel.OTHER, rest if number else ""
