"""What the gateway needs of anything that it polls."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from wattkeep.ingest.formats.metrics.parsing import Metric


class Poll(NamedTuple):
    metrics: Sequence[Metric] = ()
    text: bytes = b""
    """A scrape, still to be parsed."""
    doubts: Sequence[str] = ()
    """Why readings that should be there are left out. One cause always has the same words."""
    instance: str = ""
    """Whom a scrape is about."""


class Poller(Protocol):
    """It is called by one task at a time, and its caller keeps the time."""

    name: str
    """Safe to show."""
    interval_s: float
    timeout_s: float

    async def poll(self) -> Poll:
        """Connects if need be. Raises DeviceError."""

    async def close(self) -> None:
        """Never raises. A later poll connects again."""
