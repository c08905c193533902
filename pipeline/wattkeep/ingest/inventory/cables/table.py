"""A table with a row for each cable: two nodes, the port of each, and perhaps a speed."""

import re
from collections.abc import Sequence

from wattkeep.ingest.formats.tables.sheet import find_sheet
from wattkeep.ingest.inventory.cables.listing import CableListing, ListedCable
from wattkeep.ingest.inventory.cells import BLANKS, amount
from wattkeep.model.errors import InputError
from wattkeep.model.fabric.cabling import End

_AS_DECIMAL = re.compile(r"^(\d+)[.,]0+$")
"""A spreadsheet may write port 1 as 1.0."""
_PORT = re.compile(r"port|interface|termination", re.IGNORECASE)
_SPEED = re.compile(r"gbps|gb/s|speed|rate", re.IGNORECASE)
_SWITCH = re.compile(r"switch|leaf|spine", re.IGNORECASE)
_NODE = re.compile(
    r"host|server|node|device|switch|leaf|spine|peer|from|to\b|source|dest|^[abz]$", re.IGNORECASE
)
_GBPS = "", "g", "gb", "gbps", "gb/s", "gbit/s", "gbe"


def _columns(titles: Sequence[str]) -> tuple[list[int], list[int], list[int]]:
    """Those of the nodes, of the ports, and of the speed."""
    speeds = [i for i, title in enumerate(titles) if _SPEED.search(title)]
    ports = [i for i, title in enumerate(titles) if _PORT.search(title) and i not in speeds]
    nodes = [i for i, x in enumerate(titles) if _NODE.search(x) and i not in (*ports, *speeds)]
    return nodes, ports, speeds


def read_cable_table(text: str, source: str) -> CableListing:
    """The first column of ports goes with the first of nodes. Raises InputError."""
    sheet = find_sheet(text, source, lambda row: all(len(x) >= 2 for x in _columns(row)[:2]))
    if sheet is None:
        raise InputError(
            f"{source}:1: this is not from ibnetdiscover or lldpcli, and has no header of cables; "
            "begin a table with `node,port,peer,peer_port`"
        )
    titles, (nodes, ports, speeds) = sheet.header.cells, _columns(sheet.header.cells)
    for found, most in ((nodes, 2), (ports, 2), (speeds, 1)):
        if len(found) > most:
            names = ", ".join(f'"{titles[i]}"' for i in found)
            raise InputError(f"{source}:{sheet.header.line}: of {names}, keep only {most}")
    listing = CableListing()
    for row in sheet.rows:
        place, cells = f"{source}:{row.line}", row.cells
        try:
            if cause := sheet.overflow(row):
                raise ValueError(cause)
            if blank := [titles[i] for i in (*nodes, *ports) if cells[i].lower() in BLANKS]:
                raise ValueError(f'"{blank[0]}" is empty; a cable has two ends')
            gbps = _gbps(cells[speeds[0]]) if speeds else None
        except ValueError as error:
            raise InputError(f"{place}: {error}") from None
        one, other = (
            End(cells[node], _AS_DECIMAL.sub(r"\1", cells[port]))
            for node, port in zip(nodes, ports, strict=True)
        )
        listing.cables.append(ListedCable(one, other, gbps, place))
        listing.switches |= {cells[i]: 0 for i in nodes if _SWITCH.search(titles[i])}
    return listing


def _gbps(cell: str) -> float | None:
    if cell.lower() in BLANKS:
        return None
    number, unit = amount(cell)
    if number <= 0 or unit.lower() not in _GBPS:
        raise ValueError(f'"{cell}" is not a speed; write it like 400 or 400G')
    return number
