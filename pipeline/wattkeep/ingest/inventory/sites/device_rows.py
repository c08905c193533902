"""The shape of sheet with a row for each device, which names the device that feeds it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from wattkeep.ingest.inventory.sites.columns import level_named
from wattkeep.ingest.inventory.sites.drafts import Draft, Drafting
from wattkeep.ingest.inventory.sites.ratings import Cell
from wattkeep.model.errors import unknown

_LEVELS = ("building", "msb", "sb", "switchboard", "rpp", "panel", "rack")
_OUTSIDE = frozenset({"utility", "grid", "mains", "none"})


def read_device_rows(rows: Mapping[int, Sequence[Cell]], sheet: Drafting) -> None:
    facts = {
        line: {cell.column.fact: cell for cell in cells if not _names_building(cell)}
        for line, cells in rows.items()
    }
    names = {row["name"].text for row in facts.values() if "name" in row}
    drafts = {}
    for line, row in facts.items():
        if "name" not in row:
            sheet.problems.append((line, "the row names no device; name it, or start it with #"))
            continue
        draft = drafts[line] = sheet.add(line, row["name"].text, None)
        _take_level(draft, row.get("level"), sheet)
        for key in ("parent", "second_feed"):
            if key in row and (row[key].text in names or row[key].text.lower() not in _OUTSIDE):
                draft.set(key, row[key].text, line)
    _infer_levels(
        {line: draft for line, draft in drafts.items() if "level" not in facts[line]}, facts, sheet
    )
    for line, draft in drafts.items():
        sheet.fill(draft, facts[line], line)
        building = next((cell.text for cell in rows[line] if _names_building(cell)), None)
        if building and draft.values.get("level") == "msb":
            sheet.agree(draft, "parent", building, line)
            if building not in names:
                names.add(building)
                sheet.add(line, building, "building")


def _names_building(cell: Cell) -> bool:
    return cell.column.level == "building"


def _take_level(draft: Draft, cell: Cell | None, sheet: Drafting) -> None:
    if cell and (level := level_named(cell.text)):
        draft.set("level", level, draft.line)
    elif cell:
        sheet.problems.append((draft.line, unknown("level", cell.text.lower(), _LEVELS)))
        draft.unread.add("level")


def _infer_levels(
    drafts: Mapping[int, Draft], facts: Mapping[int, Mapping[str, Cell]], sheet: Drafting
) -> None:
    """From the name, else from what the device holds. A leaf may be a spare panel: no guess."""
    fed = defaultdict(list)
    for draft in sheet.drafts:
        for key in ("parent", "second_feed"):
            fed[draft.values.get(key)].append(draft)
    for line, draft in drafts.items():
        holds = any(facts[line][k].text != "0" for k in ("gpus", "hosts") if k in facts[line])
        level = level_named(str(draft.values["name"]))
        if not level and draft.values["name"] not in fed:
            level = "rack" if holds else None
        elif not level and "parent" not in draft.values:
            level = "msb"
        if level:
            draft.set("level", level, line)
    for line, draft in drafts.items():
        below = fed.get(draft.values["name"])
        if "level" not in draft.values and below:
            only_racks = all(each.values.get("level") == "rack" for each in below)
            draft.set("level", "rpp" if only_racks else "sb", line)
        elif "level" not in draft.values:
            cause = f'the level of "{draft.values["name"]}" cannot be told'
            sheet.problems.append((line, f'{cause}; give it in a column "level"'))
            draft.unread.add("level")
    if drafts:
        sheet.notes.append("where no level is given, it follows from the name or the wiring")
