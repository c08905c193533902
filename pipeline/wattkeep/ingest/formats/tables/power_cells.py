"""Cells that hold power: their decimal mark, digit groups and unit."""

import math
import re
from collections.abc import Iterable
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from wattkeep.ingest.formats.batch import ReadOptions
from wattkeep.ingest.formats.energy import JOULES_PER_UNIT, energy_unit
from wattkeep.model.arrays import F64, I64, Bools
from wattkeep.model.errors import InputError, unknown
from wattkeep.model.units import WATTS_PER_UNIT, power_unit

NO_VALUE_WORDS = frozenset(
    {"", "-", "--", "–", "—", "?", "na", "n/a", "#n/a", "nan", "null", "none", "nil", "\\n"}
    | {"[n/a]", "[not supported]", "not supported", "[unknown error]", "err!", "no reading"}
)
SCALES = {**WATTS_PER_UNIT, **JOULES_PER_UNIT}
"""Watts or joules for each unit."""
_MILLI_OR_MEGA = {"mw": ("W", "watts"), "mj": ("J", "joules"), "mwh": ("Wh", "watt-hours")}
_MARKS = {"point": ".", "comma": ","}
_CELL = re.compile(r"([-+]?[\d.,][\d.,'\u2019\s]*?(?:[eE][-+]?\d+)?)\s*([A-Za-z]*)")
_GRAMMARS = {
    mark: re.compile(
        rf"[-+]?(?:\d*|[1-9]\d{{0,2}}(?:[{group}'\u2019\s]\d{{2,3}})*[{group}'\u2019\s]\d{{3}})"
        rf"(?:[{mark}]\d*)?(?:[eE][-+]?\d+)?"
    )
    for mark, group in (".,", ",.")
}
_GROUPING = {".": re.compile(r"[,'\u2019\s]"), ",": re.compile(r"[.'\u2019\s]")}


def flag_unit(options: ReadOptions) -> str | None:
    if options.unit is None:
        return None
    if unit := power_unit(options.unit):
        return unit
    raise InputError(f'--unit: "{options.unit}" is not a unit of power; choose mW, W, kW or MW')


def refuse_doubtful_prefix(place: str, word: str) -> None:
    if word not in SCALES and word.lower() in _MILLI_OR_MEGA:
        unit, spelt = _MILLI_OR_MEGA[word.lower()]
        raise InputError(
            f'{place}: "{word}" could be milli{spelt} or mega{spelt}; '
            f"pass --unit m{unit} or --unit M{unit}"
        )


def parse_number(text: str, mark: str) -> float:
    """NaN unless the text is a number with this decimal mark."""
    if not _GRAMMARS[mark].fullmatch(text):
        return math.nan
    try:
        return float(_GROUPING[mark].sub("", text).replace(",", "."))
    except ValueError:
        return math.nan


class PowerCells:
    """Reads cells of power, or of energy if `unit` is one of energy.

    The first cells that show a decimal mark settle it for the file.
    """

    def __init__(self, source: str, separator: str, unit: str, options: ReadOptions) -> None:
        if options.decimal not in (None, *_MARKS):
            raise InputError(f"--decimal: {unknown('mark', options.decimal or '', _MARKS)}")
        self.mark = _MARKS.get(options.decimal or "")
        self.units_seen: set[str] = set()
        self._source, self._separator, self._unit = source, separator, unit
        self._flagged = options.unit is not None
        self._find_unit = energy_unit if unit in JOULES_PER_UNIT else power_unit

    def preview(self, cells: Iterable[str]) -> None:
        """Settle the mark now if these cells show it, which spares reading a chunk as text."""
        votes, _ = _vote([match[1] for cell in cells if (match := _CELL.fullmatch(cell))])
        if self.mark is None and any(votes.values()):
            self.mark = max(votes, key=lambda mark: votes[mark])

    def read(self, cells: "pd.Series[Any]", line: I64) -> tuple[F64, F64, Bools]:
        """For each row: the number, watts per unit if the cell names one, and if it is blank."""
        if cells.dtype.kind in "iuf":
            numbers = cells.to_numpy(np.float64)
            return numbers, np.full(len(numbers), np.nan), np.isnan(numbers)
        codes, distinct = pd.factorize(cells.fillna(""))
        texts = [normalize("NFKC", str(cell)).strip().replace("−", "-") for cell in distinct]
        parts = [match.groups() if (match := _CELL.fullmatch(t)) else ("", "") for t in texts]
        first_line = line[np.unique(codes, return_index=True)[1]]
        self.mark = self.mark or self._settle_mark(parts, first_line)
        mark, other = ",." if self.mark == "," else ".,"
        numbers, factors = np.full((2, len(parts)), np.nan)
        for i, (digits, word) in enumerate(parts):
            if word and (unit := self.unit_of(word, first_line[i])):
                factors[i] = SCALES[unit]
            elif word:
                continue
            number = parse_number(digits, mark)
            numbers[i] = parse_number(digits, other) if math.isnan(number) else number
        blank = np.array([text.lower() in NO_VALUE_WORDS for text in texts], np.bool_)
        return numbers[codes], factors[codes], blank[codes]

    def unit_of(self, word: str, line: int) -> str | None:
        unit = self._find_unit(word)
        if unit is None and self._flagged and word.lower() == self._unit.lower():
            unit = self._unit
        if unit is None and self._find_unit(word.upper().replace("H", "h")):
            refuse_doubtful_prefix(f"{self._source}:{line}", word)
        if unit:
            self.units_seen.add(unit)
        return unit

    def _settle_mark(self, parts: list[tuple[str, ...]], first_line: I64) -> str | None:
        votes, doubtful = _vote([digits for digits, _ in parts])
        if any(votes.values()):
            return max(votes, key=lambda mark: votes[mark])
        if not doubtful:
            return None
        # Only cells like 1,234 and 1.234 are left. Semicolons go with decimal commas, but 987
        # beside 1,234 looks like thousands, and nobody writes 1.234 kW for a megawatt and more.
        digits, word = parts[doubtful[0]]
        semicolons = self._separator == ";"
        large_unit = SCALES[self._find_unit(word) or self._unit] >= 1000
        if "." in digits and (not semicolons or large_unit):
            return "."
        if "," in digits and semicolons and not any(len(d) == 3 and d.isdigit() for d, _ in parts):
            return ","
        raise InputError(
            f'{self._source}:{first_line[doubtful[0]]}: the mark in "{digits}" could be for '
            "decimals or for thousands; pass --decimal point or --decimal comma"
        )


def _vote(numbers: list[str]) -> tuple[dict[str, int], list[int]]:
    """How many numbers fit only one mark, and which fit both."""
    votes = {".": 0, ",": 0}
    doubtful = []
    for i, digits in enumerate(numbers):
        if "." in digits or "," in digits:
            fits = [mark for mark in votes if not math.isnan(parse_number(digits, mark))]
            if "e" in digits.lower():
                fits = [mark for mark in fits if mark in digits]
            if len(fits) == 1:
                votes[fits[0]] += 1
            elif fits:
                doubtful.append(i)
    return votes, doubtful
