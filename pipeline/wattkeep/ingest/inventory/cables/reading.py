"""Joins files of cables into one fabric. Most cables are listed twice, once from each end."""

from collections.abc import Sequence
from pathlib import Path
from statistics import median

from wattkeep.ingest.formats.tables.sheet import read_text
from wattkeep.ingest.inventory.cables.ibnetdiscover import is_ibnetdiscover, read_ibnetdiscover
from wattkeep.ingest.inventory.cables.listing import CableListing, ListedCable
from wattkeep.ingest.inventory.cables.lldp import read_lldp
from wattkeep.ingest.inventory.cables.table import read_cable_table
from wattkeep.model.errors import InputError, unknown
from wattkeep.model.fabric.cabling import Cable, Cabling, End, build_cabling
from wattkeep.model.topology.places import matches
from wattkeep.schema.documents import refuse_lines
from wattkeep.schema.site.cables import MAX_CABLES, USUAL_GBPS, cable_problems


def read_cabling(paths: Sequence[Path], switches: Sequence[str], skipped: Sequence[str]) -> Cabling:
    """`switches` and `skipped` are patterns of nodes. Raises InputError.

    No node is guessed to be a switch. A host that was taken for one would offer paths that do not
    exist, and a true last path could then be switched off.
    """
    listed: dict[frozenset[End], ListedCable] = {}
    known: dict[str, int] = {}
    for path in paths:
        listing = _read(path)
        known |= {name: known.get(name) or guid for name, guid in listing.switches.items()}
        for each in listing.cables:
            if not any(matches(end.node, skipped) for end in each[:2]):
                listed.setdefault(frozenset(each[:2]), each)
    if not 0 < len(listed) <= MAX_CABLES:
        raise InputError(f"{paths[0]}: there are {len(listed):,} cables; give 1 to {MAX_CABLES:,}")
    nodes = {end.node for ends in listed for end in ends}
    for pattern in switches:
        if not (found := [node for node in nodes if matches(node, [pattern])]):
            raise InputError(f"--switches: {unknown('node', pattern, nodes)}")
        known = dict.fromkeys(found, 0) | known
    if not known:
        raise InputError(f"{paths[0]}: it does not say which nodes are switches; give --switches")
    usual_gbps = median([each.gbps for each in listed.values() if each.gbps] or [USUAL_GBPS])
    cables = [Cable(each.one, each.other, each.gbps or usual_gbps) for each in listed.values()]
    places = [each.place for each in listed.values()]
    refuse_lines([f"{places[i]}: {cause}" for i, cause in cable_problems(known, cables)])
    return build_cabling(known, cables)


def _read(path: Path) -> CableListing:
    text = read_text(path)
    if text.lstrip().startswith("{"):
        return read_lldp(text, str(path), path.name.partition(".")[0])
    return (read_ibnetdiscover if is_ibnetdiscover(text) else read_cable_table)(text, str(path))
