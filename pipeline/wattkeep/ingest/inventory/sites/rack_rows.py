"""The shape of sheet with a row for each rack, which names every board on the way up.

A board stands in many rows, and they must agree. What a row only implies, through a merged cell
or a column that two feeds share, counts only where no row says otherwise.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from wattkeep.ingest.inventory.sites.drafts import Draft, Drafting
from wattkeep.ingest.inventory.sites.ratings import Cell

_DOWNWARDS = ("building", "msb", "sb", "rpp")
_SUPPLY = ("volts", "phases", "basis", "power_factor", "derating")
_Names = dict[tuple[str, int], str]
"""The boards of one row, by level and feed."""


@dataclass
class _Boards:
    sheet: Drafting
    known: dict[tuple[str, str], Draft] = field(default_factory=dict)
    implied_parents: list[tuple[Draft, str, int]] = field(default_factory=list)
    implied_facts: list[tuple[Draft, Mapping[str, Cell], int]] = field(default_factory=list)

    def read_feed(
        self, side: int, own: _Names, merged: _Names, cells: Sequence[Cell], line: int
    ) -> str | None:
        """Draft the boards of one feed from the top down, and name the lowest."""
        parent, lowest, stated = None, None, False
        for level in _DOWNWARDS:
            name = (merged | own).get((level, side))
            if name is None:
                if side and (shared := (merged | own).get((level, 0))):
                    parent, stated = shared, False
                continue
            if (level, name) not in self.known:
                self.known[level, name] = self.sheet.add(line, name, level)
            draft = self.known[level, name]
            if parent and stated:
                self.sheet.agree(draft, "parent", parent, line)
            elif parent:
                self.implied_parents.append((draft, parent, line))
            self.sheet.fill(draft, _facts(cells, level, (1,) if side else (0, None)), line)
            if side:
                self.implied_facts.append((draft, _facts(cells, level, (1, None)), line))
            parent, lowest, stated = name, name, (level, side) in own
        # With no panel of its own, the second feed stops at a board that feeds nothing here.
        return lowest if lowest == parent else None

    def settle(self) -> None:
        for draft, parent, line in self.implied_parents:
            if "parent" not in draft.values:
                draft.set("parent", parent, line)
        for draft, facts, line in self.implied_facts:
            if "rating" not in draft.values.keys() | draft.unread:
                self.sheet.fill(draft, facts, line)


def read_rack_rows(rows: Mapping[int, Sequence[Cell]], sheet: Drafting) -> None:
    boards = _Boards(sheet)
    above: _Names = {}
    filled_lines, last_rack = [], ""
    on_panel: dict[int, bool] = {}
    for line, cells in rows.items():
        facts, own = _facts(cells, "rack", (0, None)), _names(cells)
        rack = facts["name"].text if "name" in facts else None
        stray = len(cells) == 1 and rack and _pattern(rack) != _pattern(last_rack)
        if stray or (rack is None and (not own or facts.keys() & {"gpus", "hosts"})):
            cause = f'"{rack}" stands alone in its row' if stray else "the row names no rack"
            sheet.problems.append((line, f"{cause}; complete the row, or start it with #"))
            continue
        merged = _merged(own, above)
        above = merged | own
        if any(level != "building" for level, _ in merged):
            filled_lines.append(line)
        first = boards.read_feed(0, own, merged, cells, line)
        second = boards.read_feed(1, own, merged, cells, line)
        if rack:
            draft, last_rack = sheet.add(line, rack, "rack"), rack
            for key, feed in zip(
                ("parent", "second_feed"), filter(None, (first, second)), strict=False
            ):
                draft.set(key, feed, line)
            sheet.fill(draft, facts, line)
            on_panel[line] = any(level == "rpp" for level, _ in above)
    boards.settle()
    if any(on_panel.values()) and (bare := [line for line, has in on_panel.items() if not has]):
        sheet.notes.append(
            f"racks with no panel hang on the board above ({len(bare)}, from line {bare[0]})"
        )
    if filled_lines:
        sheet.notes.append(
            f"rows with no MSB take their blank boards from the row above, as merged cells do "
            f"({len(filled_lines)}, from line {filled_lines[0]})"
        )


def _facts(cells: Sequence[Cell], level: str, sides: Sequence[int | None]) -> dict[str, Cell]:
    """A column of no level is the rack's, but one about the supply serves the boards too."""
    shared = [
        c for c in cells if not c.column.level and (level == "rack" or c.column.fact in _SUPPLY)
    ]
    own = [c for c in cells if c.column.level == level and c.column.side in sides]
    both = [
        c
        for c in cells
        if c.column.level == level and c.column.side is None and c.column.fact in _SUPPLY
    ]
    return {cell.column.fact: cell for cell in (*shared, *both, *own)}


def _names(cells: Sequence[Cell]) -> _Names:
    names = {}
    for cell in cells:
        level = cell.column.level
        if cell.column.fact == "name" and level and level != "rack":
            names[level, cell.column.side or 0] = cell.text
            pair = re.split(r"\s*[,;+&]\s*|\s+/\s+", cell.text)
            if level == "rpp" and cell.column.side is None and len(pair) == 2 and all(pair):
                names[level, 0], names[level, 1] = pair
    return names


def _merged(own: _Names, above: _Names) -> _Names:
    """A merged cell is saved in its first row only: fill the blanks above the highest board."""
    named = [i for i, level in enumerate(_DOWNWARDS) if (level, 0) in own or (level, 1) in own]
    blank = _DOWNWARDS[: min(named, default=len(_DOWNWARDS))]
    return {key: name for key, name in above.items() if key[0] in blank}


def _pattern(name: str) -> str:
    return re.sub(r"[^\W\d]+", "a", re.sub(r"\d+", "0", name))
