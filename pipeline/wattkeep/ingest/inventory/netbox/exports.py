"""Reads NetBox's CSV exports: power feeds, and if they are there, outlets, ports and devices."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import yaml

from wattkeep.ingest.formats.tables.sheet import Sheet, find_sheet, read_text
from wattkeep.ingest.inventory.cells import TOTAL
from wattkeep.ingest.inventory.netbox.records import Equipment, Feed, Inventory, Outlet, Port
from wattkeep.model.errors import InputError, unknown

# A list is known by its first titles, and needs the others too.
_TITLES = {
    "power feeds": (
        ("power panel", "amperage"),
        ("name", "rack", "status", "voltage", "phase", "link peers"),
    ),
    "power outlets": (("device", "feed leg"), ("name", "power port", "link peers")),
    "power ports": (("device", "maximum draw (w)"), ("name",)),
    "devices": (("rack", "role", "manufacturer"), ("name", "type")),
}
_DRAWS = ("allocated draw (w)", "maximum draw (w)")
_STATUSES = ("active", "offline", "planned", "failed")
_ALL_DATA = "export the list with All Data"


def is_feed_export(path: Path) -> bool:
    sheet = _sheet(path)
    return sheet is not None and _kind(sheet) == "power feeds"


def read_exports(path: Path, derate: float | None) -> Inventory:
    """From a folder of them, or one file. `derate` stands in for a missing column."""
    found, descriptions, seen = Inventory(str(path)), _descriptions(path), dict[str, Path]()
    for file in sorted(path.glob("*.[cC][sS][vV]")) if path.is_dir() else [path]:
        if (sheet := _sheet(file)) is None or (kind := _kind(sheet)) is None:
            continue
        if seen.setdefault(kind, file) != file:
            raise InputError(f"{file}: {seen[kind].name} lists {kind} too; keep one of them")
        for line, row in _rows(sheet, kind, file):
            try:
                if kind == "power feeds":
                    found.sites |= {row["site"]} if row.get("site") else set()
                    found.feeds.append(_feed(row, derate))
                elif kind == "power outlets":
                    own = row["device"], row["power port"], row["feed leg"]
                    found.outlets.append(Outlet(*own, _ports(row["link peers"])))
                elif kind == "power ports":
                    draws_w = (_number(row, title) for title in _DRAWS if row.get(title))
                    found.draw_w[Port(row["device"], row["name"])] = next(draws_w, None)
                else:
                    model = row["type"], descriptions.get(row["type"], "")
                    found.equipment.append(Equipment(row["name"], row["rack"], *model))
            except ValueError as error:
                raise InputError(f"{file}:{line}: {error}") from None
    if "power feeds" not in seen:
        raise InputError(f"{path}: found no CSV export of NetBox's power feeds; {_ALL_DATA}")
    if ("power outlets" in seen) != ("devices" in seen):
        raise InputError(f"{path}: give the exports of both power outlets and devices, or neither")
    return found


def _descriptions(folder: Path) -> dict[str, str]:
    """Of each device type. NetBox exports that one list as YAML, with a document for each."""
    found = {}
    for file in sorted(folder.glob("*device*types*.yaml")):
        try:
            for each in yaml.load_all(read_text(file), yaml.BaseLoader):
                found[each["model"]] = "".join(each.get("description", ""))
        except (yaml.YAMLError, KeyError, TypeError, RecursionError):
            raise InputError(f"{file}: this is not NetBox's export of device types") from None
    return found


def _sheet(path: Path) -> Sheet | None:
    known = {title for telling, _ in _TITLES.values() for title in telling}

    def count(cells: Sequence[str]) -> int:
        return sum(cell.lower() in known for cell in cells)

    return find_sheet(read_text(path), str(path), count)


def _kind(sheet: Sheet) -> str | None:
    titles = {cell.lower() for cell in sheet.header.cells}
    return next((kind for kind, (own, _) in _TITLES.items() if titles.issuperset(own)), None)


def _rows(sheet: Sheet, kind: str, path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    titles = [cell.lower() for cell in sheet.header.cells]
    if lacking := [title for title in _TITLES[kind][1] if title not in titles]:
        raise InputError(f'{path}:{sheet.header.line}: no column is "{lacking[0]}"; {_ALL_DATA}')
    for row in sheet.rows:
        if overflow := sheet.overflow(row):
            raise InputError(f"{path}:{row.line}: {overflow}")
        if not TOTAL.fullmatch(row.cells[0]):
            yield row.line, dict(zip(titles, row.cells, strict=False))


def _feed(row: dict[str, str], derate: float | None) -> Feed:
    if used := row.get("max utilization"):
        # A spreadsheet may have saved 80% as 0.8.
        derate = _number(row, "max utilization")
        derate /= 100 if used.endswith("%") or derate > 1 else 1
    if derate is None:
        raise ValueError(f'"Max Utilization" is missing; {_ALL_DATA}, or give --derating')
    if (phase := row["phase"].lower().replace("-", " ")) not in ("single phase", "three phase"):
        raise ValueError(f'"{row["phase"]}" is no phase; export the list in English')
    if row["status"].lower() not in _STATUSES:
        raise ValueError(unknown("status", row["status"][:80], _STATUSES))
    return Feed(
        name=row["name"],
        panel=row["power panel"],
        rack=row["rack"],
        status=row["status"].lower(),
        is_three_phase=phase == "three phase",
        voltage_v=abs(_number(row, "voltage")),
        current_a=_number(row, "amperage"),
        derate=derate,
        ports=_ports(row["link peers"]),
    )


def _number(row: dict[str, str], title: str) -> float:
    text = row[title].removesuffix("%").strip()
    if not re.fullmatch(r"-?[0-9]{1,9}(?:\.[0-9]+)?|0,[0-9]+", text):
        raise ValueError(f'{title}: "{row[title][:80]}" is not a number')
    return float(text.replace(",", "."))


def _ports(peers: str) -> tuple[Port, ...]:
    """From `device > port`, of which there may be several."""
    listed = peers.split(",") if peers.count(" > ") > 1 else [peers] * bool(peers)
    if not all(" > " in each for each in listed):
        raise ValueError(f'link peers: "{peers[:80]}" is not like "device > port"')
    return tuple(Port(*map(str.strip, each.rsplit(" > ", 1))) for each in listed)
