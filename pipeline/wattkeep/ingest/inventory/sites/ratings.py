"""A breaker's rating in watts, from whatever its nameplate gives.

Real power is volts × amps × power factor for one phase. For three it is 3 times that if the volts
are line-to-neutral, and √3 times if they are line-to-line. The two differ by 73%, and 230 V is
common as either, so that is asked and never guessed.
"""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from wattkeep.ingest.inventory.cells import amount, sheet_unit, unit_factor
from wattkeep.ingest.inventory.sites.columns import (
    LINE_TO_LINE,
    LINE_TO_NEUTRAL,
    SheetColumn,
    basis_named,
)

# No three-phase supply has these between a line and neutral.
_ONLY_LINE_TO_LINE_V = frozenset({208, 380, 400, 415, 440, 460, 480, 600, 690})
_PHASES = re.compile(
    r"\b(1|3|single|one|three)[- ]?(?:phases?|ph|p|~|[φøΦ])(?![a-z])", re.IGNORECASE
)
_VOLTS = re.compile(r"(?:[0-9]+Y?/)?[0-9][0-9.,]*\s*k?V(?!A(?!C))(?:AC|olts?)?", re.IGNORECASE)
_AMPS = re.compile(r"[0-9][0-9.,]*\s*A(?:mps?)?\b", re.IGNORECASE)
_PHASE_COUNTS = {"1": 1, "single": 1, "one": 1, "3": 3, "three": 3}


@dataclass(frozen=True)
class Cell:
    text: str
    column: SheetColumn


@dataclass(frozen=True)
class Supply:
    """What holds wherever the sheet does not say."""

    voltage: str | None = None
    """`line-to-line` or `line-to-neutral`."""
    power_factor: float | None = None
    derating: float = 1.0


@dataclass
class Ratings:
    """Reads the powers of one sheet. Its methods raise ValueError."""

    supply: Supply
    decimal_mark: str | None
    assumed: set[str] = field(default_factory=set)
    """What the user should be told."""

    def rating_w(self, facts: Mapping[str, Cell]) -> float | None:
        stated = facts.get("rating")
        if stated and not _AMPS.search(stated.text):
            # Beside amps, a power is what someone has already worked out from them.
            share = 1.0 if "amps" in facts else self._derating(facts)
            return self.power_w(stated, facts) * share
        if stated or "amps" in facts:
            return self._from_amps(_unpacked(facts)) * self._derating(facts)
        return None

    def power_w(self, cell: Cell, facts: Mapping[str, Cell]) -> float:
        number, word = self._amount(cell)
        title = cell.column.title
        unit = sheet_unit(word) if word else cell.column.unit
        if word and unit is None:
            raise ValueError(f'{title}: "{cell.text}" is not a power; write it like 190 kW')
        if unit is None:
            raise ValueError(f'{title}: the unit is not given; call the column "{title} (kW)"')
        if not unit.endswith("VA"):
            return number * unit_factor(unit)
        factor = self._power_factor(facts)
        if factor is None:
            raise ValueError(
                f'{title}: {unit} is not real power; add a column "power factor", '
                "or give --power-factor"
            )
        return number * unit_factor(unit) * factor

    def _from_amps(self, facts: Mapping[str, Cell]) -> float:
        if lacking := [fact for fact in ("volts", "phases") if fact not in facts]:
            columns = " and ".join(f'"{fact}"' for fact in lacking)
            raise ValueError(f"amps alone give no power; fill in {columns}, or give kW")
        amps, unit = self._amount(facts["amps"])
        if unit.lower() not in ("", "a", "amp", "amps"):
            raise ValueError(f'"{facts["amps"].text}" is not a current; write it like 32 A')
        volts, basis = self._volts(facts)
        first = re.match(r"[0-9]+|[a-z]*", facts["phases"].text.lower())
        phases = _PHASE_COUNTS.get(first[0] if first else "")
        if phases is None:
            raise ValueError(f'"{facts["phases"].text}" is no number of phases; give 1 or 3')
        apparent_va = volts * amps
        if phases == 3:
            basis = basis or self._usual_basis(volts, amps)
            apparent_va *= math.sqrt(3) if basis == LINE_TO_LINE else 3
        factor = self._power_factor(facts)
        if factor is None:
            self.assumed.add(
                "ratings in amps take a power factor of 1; --power-factor sets another"
            )
        return apparent_va * (factor or 1.0)

    def _volts(self, facts: Mapping[str, Cell]) -> tuple[float, str | None]:
        cell = facts["volts"]
        if pair := re.fullmatch(r"([0-9]+) ?[YV]? ?/ ?([0-9]+) ?(?:V|VAC)?", cell.text.upper()):
            low_v, high_v = sorted(map(float, pair.groups()))
            if math.isclose(high_v, low_v * math.sqrt(3), rel_tol=0.02):
                return low_v, LINE_TO_NEUTRAL
        volts, unit = self._amount(cell)
        if not re.match(r"$|k?v(?!a\b)|l|ph", unit.lower()):
            raise ValueError(f'"{cell.text}" is not a voltage; write it like 400 V')
        stated = facts.get("basis")
        if stated and not basis_named(stated.text):
            raise ValueError(f'"{stated.text}" is neither line-to-line nor line-to-neutral')
        basis = basis_named(unit) or (basis_named(stated.text) if stated else cell.column.unit)
        return volts * (1e3 if unit.lower().startswith("kv") else 1), basis

    def _usual_basis(self, volts: float, amps: float) -> str:
        if volts in _ONLY_LINE_TO_LINE_V:
            self.assumed.add(f"{volts:g} V three-phase is taken as line-to-line")
            return LINE_TO_LINE
        if self.supply.voltage:
            return self.supply.voltage
        raise ValueError(
            f"{volts:g} V, {amps:g} A, three-phase is {math.sqrt(3) * volts * amps / 1e3:.1f} kVA "
            f"if the voltage is line-to-line and {3 * volts * amps / 1e3:.1f} kVA if it is "
            'line-to-neutral; say which in a column "voltage type", or with --voltage'
        )

    def _power_factor(self, facts: Mapping[str, Cell]) -> float | None:
        cell = facts.get("power_factor")
        return self._share(cell) if cell else self.supply.power_factor

    def _derating(self, facts: Mapping[str, Cell]) -> float:
        cell = facts.get("derating")
        return self._share(cell) if cell else self.supply.derating

    def _share(self, cell: Cell) -> float:
        number, unit = self._amount(cell)
        share = number / 100 if unit == "%" or number > 1 else number
        if unit not in ("", "%") or not 0.5 <= share <= 1:
            raise ValueError(
                f'{cell.column.title}: "{cell.text}" is not between 50% and 100%; '
                "give the share that may be used, like 80%"
            )
        return share

    def _amount(self, cell: Cell) -> tuple[float, str]:
        try:
            number, unit = amount(cell.text, self.decimal_mark)
        except ValueError as error:
            raise ValueError(f"{cell.column.title}: {error}") from None
        if number < 0:
            raise ValueError(f'{cell.column.title}: "{cell.text}" is negative; check the cell')
        return number, unit


def _unpacked(facts: Mapping[str, Cell]) -> dict[str, Cell]:
    """`400 V 32 A 3-phase` in one cell, as if it stood in three."""
    unpacked = dict(facts)
    if cell := facts.get("rating"):
        rest, column = cell.text, SheetColumn(cell.column.title, "rating")
        for fact, pattern in (("volts", _VOLTS), ("amps", _AMPS), ("phases", _PHASES)):
            if match := pattern.search(rest):
                unpacked[fact] = Cell(match[0], column)
                rest = rest.replace(match[0], " ", 1)
        if re.search(r"[0-9]", rest):
            raise ValueError(
                f'{column.title}: "{cell.text}" is unclear; write it like 400 V 32 A 3-phase'
            )
        if basis_named(rest):
            unpacked["basis"] = Cell(rest, column)
    return unpacked
