"""Actuators that run a program: `ibportstate`, or one of the user's own."""

import re
from collections.abc import Sequence
from pathlib import Path

from wattkeep.agent.actuators.ports.protocol import OrderRefusedError, PortReading, SwitchPort
from wattkeep.model.errors import DeviceError
from wattkeep.schema.deployment.ports import InfinibandTools
from wattkeep.system.tools import run_tool

_STATES = re.compile(r"^LinkState:\.*(\w+)\nPhysLinkState:\.*(\w+)", re.MULTILINE)


class IbportstateActuator:
    """It goes by the switch's GUID, since a LID may change. The exit status tells little: a query
    fails after it has printed the port's state, if the port's peer does not answer.
    """

    def __init__(self, tools: InfinibandTools, folder: Path, timeout_s: float) -> None:
        self._tools, self._folder, self._timeout_s = tools, folder, timeout_s

    async def read(self, port: SwitchPort) -> PortReading:
        state, physical = await self._run(port, "query")
        if physical == "Disabled":
            return PortReading.DISABLED
        return PortReading.UP if state == "Active" else PortReading.DOWN

    async def set_enabled(self, port: SwitchPort, enabled: bool) -> None:
        await self._run(port, "enable" if enabled else "disable")

    async def close(self) -> None:
        """There is no connection."""

    async def _run(self, port: SwitchPort, word: str) -> tuple[str, str]:
        command = self._tools.command("ibportstate", "--Guid", f"{port.guid:#x}", port.port, word)
        _, said, errors = await run_tool(command, self._folder, self._timeout_s)
        if not (found := _STATES.search(said)):
            raise OrderRefusedError(f"ibportstate {word} failed: {errors or 'it gave no cause'}")
        return found[1], found[2]


class CommandActuator:
    def __init__(self, command: Sequence[str], folder: Path, timeout_s: float) -> None:
        self._command, self._folder, self._timeout_s = command, folder, timeout_s

    async def read(self, port: SwitchPort) -> PortReading:
        said = (await self._run(port, "query")).strip().lower()
        if said not in tuple(PortReading):
            raise DeviceError(f"{self._command[0]} query must print up, down or disabled")
        return PortReading(said)

    async def set_enabled(self, port: SwitchPort, enabled: bool) -> None:
        await self._run(port, "enable" if enabled else "disable")

    async def close(self) -> None:
        """There is no connection."""

    async def _run(self, port: SwitchPort, word: str) -> str:
        command = [*self._command, word, port.switch, port.port]
        status, said, _ = await run_tool(command, self._folder, self._timeout_s)
        # What it says is left out of the log, since it may hold a switch's password.
        if status:
            raise OrderRefusedError(f"{self._command[0]} {word} exited with {status}")
        return said
