"""What one file says of a fabric."""

from dataclasses import dataclass, field
from typing import NamedTuple

from wattkeep.model.fabric.cabling import End


class ListedCable(NamedTuple):
    one: End
    other: End
    gbps: float | None
    place: str


@dataclass
class CableListing:
    cables: list[ListedCable] = field(default_factory=list)
    switches: dict[str, int] = field(default_factory=dict)
    """Those nodes that the file says are switches, each with its GUID or 0."""
