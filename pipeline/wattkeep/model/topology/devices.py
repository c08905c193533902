"""One device of a site's supply graph: its kind, its feeds and its rating."""

import math
from dataclasses import dataclass
from enum import IntEnum

from wattkeep.model.topology.breakers import TripCurve


class Level(IntEnum):
    """A device's kind, roughly from the top down. The numbers are in digests, and are no order."""

    DOMAIN = 11
    """Stands above the roots of a domain that has several, and is their sum."""
    UTILITY = 4
    GENERATOR = 5
    TRANSFORMER = 6
    MSB = 0
    UPS = 7
    SB = 1
    BUSWAY = 8
    RPP = 2
    PDU = 9
    BRANCH = 10
    RACK = 3
    HOST = 12
    """A rack of one server, for a server that is wired or built unlike its neighbours."""

    @property
    def label(self) -> str:
        return self.name.lower()

    @property
    def is_rack(self) -> bool:
        """It holds GPUs, and feeds nothing. Every other device is a *board*."""
        return self in (Level.RACK, Level.HOST)


def level_noun(label: str) -> str:
    """A level as a sentence would name it: `MSB`, `busway`."""
    if label == "branch":
        return "branch breaker"
    return label.upper() if label in ("msb", "ups", "sb", "rpp", "pdu") else label


@dataclass(frozen=True)
class Device:
    name: str
    level: Level
    feeds: tuple[str, ...] = ()
    """The devices above. Only the head of a domain has none."""
    rating_w: float = math.inf
    """What it may carry without end."""
    load_w: float = 0.0
    """What hangs directly on the device, beside GPUs and the devices under it."""
    metered: bool = True
    gpus: int = 0
    min_cap_w: float = 0.0
    max_cap_w: float = math.inf
    """Infinite when the hardware is unknown, as in a bare trace."""
    psus: int = 0
    """Split evenly between the feeds."""
    psu_rating_w: float = math.inf
    shares: tuple[float, ...] = ()
    """The load on each feed, in any unit. Empty if they are equal. A feed with 0 stands by."""
    cords: tuple[tuple[str, ...], ...] = ()
    """For each feed, the lines that its cords hang on, as `wiring` names them. Empty if unknown."""
    phases: int = 0
    """1 or 3, or 0 where the site does not say."""
    w_per_a: float = 0.0
    """The watts that one amp on one line stands for. Zero if the voltage is unknown."""
    derate: float = 1.0
    """`rating_w` as a share of the nameplate rating, from which the trip curve counts."""
    trip_curve: TripCurve | None = None
    """Where it differs from that of its level."""
    platform: str = ""
    """Where it differs from the site's."""
    accuracy: float = 0.0
    """Of its meter. Zero where the site does not say."""
