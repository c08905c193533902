"""What the agent needs of hardware. One actuator is one way in: a host's NVML, or one BMC.

An actuator decides nothing. It is called by one task at a time, and every call ends within its own
time-out. Back-off, read-back and repair are the caller's.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol


@dataclass(frozen=True, slots=True)
class GpuState:
    """None is a value that the hardware does not give."""

    index: int
    """Its number in its host, from 0."""
    identity: str
    """The same however the GPU is reached, where the hardware allows: its UUID."""
    power_w: float | None
    limit_w: float | None
    """The limit that this actuator can write, as it stands."""
    enforced_w: float | None
    """The limit in force, which other writers can hold lower."""
    min_w: float | None
    max_w: float | None
    throttle: int | None = None
    """NVML's bit mask of reasons."""
    temperature_c: float | None = None
    floor_w: float | None = None
    """Zero where a floor can be set and none is. None where the hardware offers no floor."""


@dataclass(frozen=True, slots=True)
class GpuFault:
    """A GPU that cannot be read, while its neighbours can."""

    index: int
    reason: str


class Actuator(Protocol):
    host: str
    """The site's name for the host, or for the rack if the site lists no hosts."""

    async def read(self, indexes: Sequence[int] | None = None) -> list[GpuState | GpuFault]:
        """All GPUs, or those named. Connects if need be. Raises DeviceError if none answers."""

    async def set_limit(self, index: int, limit_w: int) -> Sequence[str]:
        """Keeps within the GPU's range. Returns what it met and overcame. Raises DeviceError."""

    async def set_floor(self, index: int, floor_w: int) -> Sequence[str]:
        """Zero clears it. Otherwise as `set_limit`."""

    async def close(self) -> None:
        """Let go of sessions and handles. Never raises."""
