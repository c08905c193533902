"""The file of a fabric's cables, which `wattkeep fabric import` writes and a site names."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Annotated

import yaml
from pydantic import BeforeValidator, Field, PositiveFloat

from wattkeep.model.errors import quoted
from wattkeep.model.fabric.cabling import Cable, Cabling, End, build_cabling
from wattkeep.model.validation import Schema, Version
from wattkeep.schema.documents import read_document

MAX_CABLES = 200_000
USUAL_GBPS = 400.0
_LONGEST_NAME = 100


def _text(value: object) -> object:
    return str(value) if type(value) is int else value


def _guid(value: object) -> object:
    return int(value, 16) if isinstance(value, str) else value or 0


_Word = Annotated[str, BeforeValidator(_text)]


class CablesFile(Schema):
    version: Version = 1
    switches: dict[_Word, Annotated[int, BeforeValidator(_guid), Field(ge=0, lt=2**64)]]
    cables: tuple[tuple[_Word, _Word, _Word, _Word, PositiveFloat], ...] = Field(
        min_length=1, max_length=MAX_CABLES
    )


def load_cabling(path: Path) -> Cabling:
    """Raises InputError."""
    document = read_document(path)
    file = document.validate(CablesFile)
    cables = [Cable(End(a, at), End(b, to), gbps) for a, at, b, to, gbps in file.cables]
    document.refuse((("cables", i), cause) for i, cause in cable_problems(file.switches, cables))
    return build_cabling(file.switches, cables)


def cable_problems(switches: Collection[str], cables: Sequence[Cable]) -> Iterator[tuple[int, str]]:
    """Each with the position of its cable."""
    peers: dict[End, End] = {}
    for i, (one, other, _) in enumerate(cables):
        if odd := [word for word in (*one, *other) if not _is_plain(word)]:
            yield i, f"{quoted(odd[0])} is no name for a node or a port; rename it"
        elif one.node == other.node:
            yield i, f"this cable leads from {one.node} back to it; leave it out"
        elif one.node not in switches and other.node not in switches:
            yield i, f"neither {one.node} nor {other.node} is a switch; name the switches"
        for end, peer in ((one, other), (other, one)):
            if end in peers:
                yield i, f"{end.name} is cabled to {peers[end].name} already; keep one cable"
            peers.setdefault(end, peer)
    if all(end.node in switches for end in peers):
        yield 0, "every node is a switch; the fabric needs its hosts too"


def _is_plain(word: str) -> bool:
    """A name reaches commands, which would take one that begins with a dash for an option."""
    return 0 < len(word) <= _LONGEST_NAME and word.isprintable() and not word.startswith("-")


def cabling_yaml(cabling: Cabling) -> str:
    switches = {name: f"{guid:#x}" if guid else None for name, guid in cabling.switches.items()}
    cables = [[*each.lower, *each.upper, each.gbps] for each in cabling.cables]
    head = yaml.safe_dump({"version": 1, "switches": switches}, sort_keys=False)
    body = yaml.safe_dump({"cables": cables}, default_flow_style=None, width=1000)
    return f"{head}# Each is: node, port, node, port, Gb/s.\n{body}"
