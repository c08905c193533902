"""Numbers that count tenths or hundredths of their unit, as those of SNMP often do."""

import re
from typing import NamedTuple

from wattkeep.ingest.formats.batch import ReadOptions
from wattkeep.ingest.mapping.rules import guided_rule
from wattkeep.model.units import power_unit

_FRACTIONS = {"tenth": 0.1, "hundredth": 0.01, "thousandth": 0.001, "ten": 10, "hundred": 100}
_STATED = re.compile(
    rf"\b(?:(?P<word>{'|'.join(_FRACTIONS)})s? of (?:an? )?|"
    r"(?<![\d.])(?P<number>0\.0{0,2}1|1/10{1,3}) ?(?:of )?)"
    r"(?P<unit>[kK]?W|(?:kilo|milli)?watts?)\b(?![ -]?hours?)",
    re.IGNORECASE,
)
_IN_UNIT = re.compile(r"\bin (?P<unit>kW|mW|(?i:kilo|milli|mega)watts?)\b(?![ -]?hours?)")
_MULTIPLIED = re.compile(r"(?i:\b[kM]?W ?[x×*/] ?10{1,3}\b|[(\[_ ][x×*] ?10{1,3} ?[kM]?W?\b)")


class Scale(NamedTuple):
    unit: str
    factor: float


def scale_of(name: str, description: str, options: ReadOptions) -> Scale | None:
    """What a profile, the name or its description says. None leaves it to the name's unit.

    Raises ValueError for a name that has a scale which could go either way.
    """
    if options.scale is not None:
        return None
    found = _stated(name, description)
    if found is None and _MULTIPLIED.search(name):
        raise ValueError(
            f'"{name[:80]}" has a scale that could multiply or divide; pass --scale 10, '
            "--scale 0.1 or the like"
        )
    return found if found and power_unit(options.unit or found.unit) == found.unit else None


def _stated(name: str, description: str) -> Scale | None:
    if (rule := guided_rule(name)) and (rule.unit, rule.scale) != ("W", 1):
        return Scale(rule.unit, rule.scale)
    if found := _STATED.search(f"{name}; {description}"):
        number, unit = found["number"] or "", power_unit(found["unit"]) or "W"
        if number.startswith("1/"):
            return Scale(unit, 1 / int(number[2:]))
        return Scale(unit, float(number) if number else _FRACTIONS[found["word"].lower()])
    if (found := _IN_UNIT.search(description)) and "watt" not in name.lower():
        return Scale(power_unit(found["unit"]) or "W", 1)
    return None
