"""The headers that travel beside a message. Those of a signature are in `wire.signing`."""

from typing import NamedTuple

ORIGIN_HEADER = "origin"
STAGE_HEADER = "stage"
POSITION_HEADER = "position"

SITE_STAGE = "site"
FABRIC_STAGE = "fabric"
DOMAIN_STAGE = "domain"


class Position(NamedTuple):
    """What a result was made from. Whichever worker makes it, and however often, this is equal."""

    source: str
    """The stage's input partition, and its epoch: when the log that it read was begun."""
    offset: int
    number: int
    """Among the results of that record."""

    def __str__(self) -> str:
        return f"{self.source}@{self.offset}+{self.number}"


def read_position(text: str) -> Position | None:
    source, _, rest = text.rpartition("@")
    numbers = rest.split("+")
    if len(numbers) == 2 and all(n.isascii() and n.isdigit() and len(n) < 19 for n in numbers):
        return Position(source, *map(int, numbers))
    return None
