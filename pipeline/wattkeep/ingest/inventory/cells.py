"""Numbers, powers and answers, as people type them into cells. Each raises ValueError."""

import re

from wattkeep.model.units import WATTS_PER_UNIT, power_unit

BLANKS = frozenset({"", "-", "\u2013", "\u2014", "n/a"})
TOTAL = re.compile(r"(?:grand |sub)?totals?:?|sum:?", re.IGNORECASE)
_AMOUNT = re.compile(r"([-+]?[0-9.,][0-9.,'\u2019\s]{0,30}(?:[eE][-+]?[0-9]{1,2})?)\s*(\D{0,20})")
_GROUPED = re.compile(r"[-+]?[1-9][0-9]{0,2}([.,])[0-9]{3}(?:\1[0-9]{3})*")
# Nothing in a sheet of racks or jobs is measured in milliwatts, and GW there is a gateway.
_SHEET_UNITS = {"mw": "MW", "va": "VA", "kva": "kVA", "mva": "MVA"}
_ANSWERS = dict.fromkeys(("yes", "y", "true", "1", "x", "on"), True) | dict.fromkeys(
    ("no", "n", "false", "0", "off"), False
)


def amount(cell: str, decimal_mark: str | None = None) -> tuple[float, str]:
    """A number and the unit after it. `decimal_mark` settles what `3,125` is."""
    match = _AMOUNT.fullmatch(cell)
    digits = re.sub(r"['\u2019\s]", "", match[1]) if match else ""
    grouped = _GROUPED.fullmatch(digits)
    if grouped and digits.count(grouped[1]) == 1 and decimal_mark is None:
        whole, part = digits.split(grouped[1])
        raise ValueError(
            f'"{cell}" may be {whole}{part} or a little over {whole}; '
            f"write {whole}{part} or {digits}0"
        )
    if grouped and (grouped[1] != decimal_mark or digits.count(grouped[1]) > 1):
        digits = digits.replace(grouped[1], "")
    elif "," in digits and "." in digits:
        digits = digits.replace(min(",.", key=digits.rindex), "")
    try:
        return float(digits.replace(",", ".")), match[2].strip() if match else ""
    except ValueError:
        raise ValueError(f'"{cell[:80]}" is not a number') from None


def decimal_mark(cells: list[str], separator: str) -> str | None:
    """The mark that the table's own numbers show, or else the one that its separator implies."""
    numbers = (
        re.fullmatch(r"[-+]?[0-9]+([.,])[0-9]+(?=\s*[A-Za-z%]*$)", c.split(" ")[0]) for c in cells
    )
    marks = {match[1] for match in numbers if match and not _GROUPED.fullmatch(match[0])}
    if marks:
        return marks.pop() if len(marks) == 1 else None
    commas = any(_GROUPED.match(cell) and "," in cell for cell in cells)
    return "." if separator == "," and not commas else None


def whole_number(cell: str) -> int:
    """Counts and priorities have no fractions, so a mark before three digits is for thousands."""
    number, unit = amount(cell, decimal_mark="")
    if unit or not number.is_integer():
        raise ValueError(f'"{cell[:80]}" is not a whole number')
    return int(number)


def sheet_unit(word: str) -> str | None:
    """The usual spelling of a unit of real or apparent power."""
    unit = _SHEET_UNITS.get(word.lower()) or power_unit(word)
    return None if unit in ("mW", "GW") else unit


def unit_factor(unit: str) -> float:
    """Watts or volt-amperes in one of what `sheet_unit` gives."""
    return WATTS_PER_UNIT[unit.replace("VA", "W")]


def yes_or_no(cell: str) -> bool:
    if cell.lower() not in _ANSWERS:
        raise ValueError(f'"{cell[:80]}" is neither yes nor no')
    return _ANSWERS[cell.lower()]
