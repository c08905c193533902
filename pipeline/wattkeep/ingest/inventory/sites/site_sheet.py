"""From a spreadsheet to a site. `docs/guides/describe-a-site.md` shows both shapes of sheet.

The rows become the entries of a site file, each remembering its line, and pass the same checks.
"""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wattkeep.ingest.formats.tables.sheet import Sheet, find_sheet, read_text
from wattkeep.ingest.inventory.cells import BLANKS, TOTAL, decimal_mark
from wattkeep.ingest.inventory.sites.columns import SheetColumn, count_known, read_titles
from wattkeep.ingest.inventory.sites.device_rows import read_device_rows
from wattkeep.ingest.inventory.sites.drafts import Draft, Drafting
from wattkeep.ingest.inventory.sites.rack_rows import read_rack_rows
from wattkeep.ingest.inventory.sites.ratings import Cell, Ratings, Supply
from wattkeep.model.errors import InputError
from wattkeep.model.topology.site import Site
from wattkeep.model.validation import FORMAT_VERSION
from wattkeep.schema.documents import Document, Location, Problem, builtin_names, refuse_lines
from wattkeep.schema.platforms import load_platform
from wattkeep.schema.site.loading import build_site

DEFAULT_PLATFORM = "catalina"
_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xls", ".ods")
_DOWNWARDS = ("building", "msb", "sb", "rpp", "rack", None)
_NUMERIC = ("rating", "load", "volts", "amps", "power_factor", "derating")


@dataclass(frozen=True)
class SiteSheet:
    site: Site
    content: Mapping[str, Any]
    """The same site, as the keys and values of a site file."""
    columns: Mapping[str, str]
    """What each column that was used gave, by its title."""
    notes: Sequence[str]
    """What was assumed or left out."""


def is_sheet(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES)


def read_site_sheet(
    path: Path, name: str | None = None, platform: str | None = None, supply: Supply | None = None
) -> SiteSheet:
    """Raises InputError, with every problem at its line of the sheet."""
    table = find_sheet(read_text(path), str(path), count_known)
    if table is None:
        raise InputError(
            f"{path}:1: found no header; a sheet has the columns name, level, parent and rating, "
            "or rack, panel and MSB with their ratings"
        )
    columns = read_titles(table.header.cells)
    by_device = any(column and column.fact == "parent" for column in columns)
    if by_device:
        columns = _device_columns(columns)
    place = f"{path}:{table.header.line}"
    refuse_lines([f"{place}: {cause}" for cause in _header_problems(table, columns, by_device)])
    numeric = [i for i, column in enumerate(columns) if column and column.fact in _NUMERIC]
    mark = decimal_mark([row.cells[i] for row in table.rows for i in numeric], table.separator)
    sheet = Drafting(Ratings(supply or Supply(), mark))
    (read_device_rows if by_device else read_rack_rows)(_cells(table, columns, sheet), sheet)
    if not any(draft.values.get("level") != "building" for draft in sheet.drafts):
        refuse_lines([f"{path}:{line}: {cause}" for line, cause in sheet.problems])
        raise InputError(f"{place}: no device stands under the header; add the rows")

    platform = _settle_platforms(sheet, platform, path.parent)
    heading = {"version": FORMAT_VERSION, "name": name or path.stem, "platform": platform}
    document, found, unread = _document(sheet, heading, path, table.header.line)
    titles = zip(table.header.cells, columns, strict=True)
    unused = ", ".join(f'"{title}"' for title, column in titles if title and not column)
    if unused and not any(column and column.fact in ("rating", "amps") for column in columns):
        cause = f'no column gives ratings; if one of {unused} does, call it "rating (kW)"'
        found.append(((), cause))
    site = build_site(document, found, unread)
    notes = [*sheet.notes, *sorted(sheet.ratings.assumed)]
    if unused:
        notes.append(f"not used: {unused}")
    return SiteSheet(site, document.data, {c.title: _meaning(c) for c in columns if c}, notes)


def _device_columns(columns: Sequence[SheetColumn | None]) -> list[SheetColumn | None]:
    """Here a row has one device, so a column about another, like `Panel`, is only a remark."""
    kept = [
        c if c and (not c.level or (c.level, c.fact) == ("building", "name")) else None
        for c in columns
    ]
    names = [c for c in kept if c and c.fact == "name" and not c.level]
    best = next((c for c in names if "name" in c.title.lower()), next(iter(names), None))
    return [None if column in names and column is not best else column for column in kept]


def _header_problems(
    table: Sheet, columns: Sequence[SheetColumn | None], by_device: bool
) -> Iterator[str]:
    seen: dict[tuple[str, str | None, int], str] = {}
    for column in filter(None, columns):
        level = column.level or (None if by_device else "rack")
        key = (column.fact, level, column.side or 0)
        if key in seen:
            yield f'"{column.title}" gives the same as "{seen[key]}"; rename or remove one of them'
        seen.setdefault(key, column.title)
    if by_device and ("name", None, 0) not in seen:
        yield 'no column names the devices; call one "name"'
    for level, what in () if by_device else (("rack", "rack"), ("msb", "MSB")):
        if ("name", level, 0) not in seen:
            yield (
                f'no column names the {what}; add "{what}", or give each device a row '
                'with its "name" and "parent"'
            )


def _cells(
    table: Sheet, columns: Sequence[SheetColumn | None], sheet: Drafting
) -> dict[int, list[Cell]]:
    """The cells that say something, by line."""
    rows = {}
    for row in table.rows:
        pairs = zip(row.cells, columns, strict=False)
        cells = [
            Cell(text, column) for text, column in pairs if column and text.lower() not in BLANKS
        ]
        words = [cell for cell in cells if cell.column.fact in ("name", "level", "parent")]
        if len(words) <= 1 and TOTAL.fullmatch(next(filter(None, row.cells))):
            sheet.notes.append(f"line {row.line} is a total, and is left out")
        elif overflow := table.overflow(row):
            sheet.problems.append((row.line, overflow))
        elif cells:
            rows[row.line] = cells
    return rows


def _settle_platforms(sheet: Drafting, chosen: str | None, folder: Path) -> str:
    """The site's platform. A file's path is made whole, as the site file may be saved anywhere."""

    def located(name: str, start: Path) -> str:
        if name.lower() in builtin_names("hardware"):
            return name.lower()
        return str((start / name).resolve()) if os.path.lexists(start / name) else name

    racks = [draft.values for draft in sheet.drafts if draft.values.get("level") == "rack"]
    named = {
        name: located(str(name), folder) for name in {r.get("platform") for r in racks} if name
    }
    if chosen is not None:
        chosen = located(chosen, Path())
        try:
            load_platform(chosen)
        except InputError as error:
            raise InputError(f"--platform: {error}") from None
    elif racks and all("platform" in rack for rack in racks):
        chosen = named[racks[0]["platform"]]
    else:
        chosen = DEFAULT_PLATFORM
        sheet.notes.append(f"racks that name no platform are {chosen}; --platform sets another")
    for rack in racks:
        if "platform" in rack:
            rack["platform"] = named[rack["platform"]]
        if rack.get("platform") == chosen:
            del rack["platform"]
    return chosen


def _document(
    sheet: Drafting, heading: Mapping[str, Any], path: Path, header_line: int
) -> tuple[Document, list[Problem], set[Location]]:
    lists: dict[str, list[dict[str, Any]]] = defaultdict(list)
    lines: dict[Location, int] = {(): header_line}
    unread: set[Location] = set()
    for draft in sorted(sheet.drafts, key=lambda each: _DOWNWARDS.index(each.values.get("level"))):
        kind, entry = _entry(draft)
        at = (kind, len(lists[kind]))
        lists[kind].append(entry)
        lines |= {at: draft.line} | {(*at, key): line for key, line in draft.lines.items()}
        unread |= {(*at, key) for key in draft.unread}
        if "platform" in draft.lines:
            lines.setdefault(("platform",), draft.lines["platform"])
    # One question, such as a column's unit, is asked once however many rows raise it.
    rows = defaultdict(list)
    for line, cause in dict.fromkeys(sheet.problems):
        rows[cause].append(line)
    found: list[Problem] = []
    for cause, (first, *others) in rows.items():
        lines["rows", first] = first
        also = f" (also on {len(others)} more line{'s' * (len(others) > 1)})" if others else ""
        found.append((("rows", first), cause + also))
    return Document(str(path), {**heading, **lists}, lines, path.parent), found, unread


def _entry(draft: Draft) -> tuple[str, dict[str, Any]]:
    values = draft.values
    if values.get("level") == "building":
        limit = {"limit": values["rating"]} if "rating" in values else {}
        return "buildings", {"name": values["name"]} | limit
    first = {
        key: values[key] for key in ("name", "level", "parent", "second_feed") if key in values
    }
    return "devices", first | values


def _meaning(column: SheetColumn) -> str:
    owner = " ".join(filter(None, ("second" if column.side else None, column.level)))
    unit = f" ({column.unit})" if column.unit else ""
    return f"{owner} {column.fact.replace('_', ' ')}{unit}".strip()
