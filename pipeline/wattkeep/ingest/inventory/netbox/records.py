"""What NetBox knows of a site's power, alike from its API and from its CSV exports."""

from dataclasses import dataclass, field
from typing import NamedTuple


class Port(NamedTuple):
    """A device's power inlet."""

    device: str
    name: str


@dataclass(frozen=True)
class Feed:
    name: str
    panel: str
    rack: str
    status: str
    is_three_phase: bool
    voltage_v: float
    current_a: float
    derate: float
    ports: tuple[Port, ...]
    """Those that it is cabled to."""


@dataclass(frozen=True)
class Outlet:
    device: str
    inlet: str
    """The port of its own device that feeds it. Empty if NetBox does not say."""
    leg: str
    ports: tuple[Port, ...]


@dataclass(frozen=True)
class Equipment:
    """What NetBox calls a device."""

    name: str
    rack: str
    model: str
    description: str = ""
    """Of its model."""


@dataclass
class Inventory:
    source: str
    sites: set[str] = field(default_factory=set)
    feeds: list[Feed] = field(default_factory=list)
    outlets: list[Outlet] = field(default_factory=list)
    equipment: list[Equipment] = field(default_factory=list)
    draw_w: dict[Port, float | None] = field(default_factory=dict)
    """Every port, with its allocated draw, or else its highest."""
