"""What the port agent needs of an actuator."""

from enum import StrEnum
from typing import Protocol

import msgspec

from wattkeep.model.errors import DeviceError


class OrderRefusedError(DeviceError):
    """The answer was no. So unlike an order with no answer, this one cannot take effect later."""


class SwitchPort(msgspec.Struct, frozen=True):
    switch: str
    port: str
    guid: int
    """The switch's, or 0."""


class PortReading(StrEnum):
    UP = "up"
    DOWN = "down"
    DISABLED = "disabled"


class PortActuator(Protocol):
    """Each call may raise DeviceError."""

    async def read(self, port: SwitchPort) -> PortReading: ...

    async def set_enabled(self, port: SwitchPort, enabled: bool) -> None: ...

    async def close(self) -> None:
        """Never raises."""
