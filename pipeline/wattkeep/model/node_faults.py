"""A log of node faults, in seconds from its beginning."""

from dataclasses import dataclass


@dataclass(frozen=True)
class NodeFault:
    node: str
    start_s: float
    """Minus infinity if it began before the log."""
    end_s: float
    """Infinite if it outlasts the log."""


@dataclass(frozen=True)
class FaultLog:
    source: str
    faults: tuple[NodeFault, ...]
    span_s: float
    notes: tuple[str, ...] = ()
    """What the reader had to take for granted."""

    @property
    def nodes(self) -> int:
        """Only those that failed are named."""
        return len({fault.node for fault in self.faults})
