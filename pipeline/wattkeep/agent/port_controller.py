"""Brings switches' ports in line with the reroute command in force.

1. Ports are put back before any is taken, and one that cannot be put back still counts as out.
2. The command is judged again here, with what is really out and with this host's own cables.
3. A port is written into the ledger before it is switched off, and read back after.
4. A port that is off and not in the ledger is an operator's, and is never switched on.
5. A port of ours that is found on has been put back by an operator, and is left so.
"""

import logging
import time
from collections.abc import Awaitable, Collection
from dataclasses import dataclass, field

from wattkeep.agent.actuators.ports.protocol import (
    OrderRefusedError,
    PortActuator,
    PortReading,
    SwitchPort,
)
from wattkeep.agent.port_ledger import Ledger, LedgerFile, TakenPort
from wattkeep.model.errors import DeviceError, RunError
from wattkeep.model.fabric.cabling import Cabling
from wattkeep.model.fabric.isolation import Bounds, choose_isolated
from wattkeep.model.messages.commands import RerouteCommand

log = logging.getLogger(__name__)

RENEW_S = 60


@dataclass
class PortSummary:
    taken_out: int = 0
    put_back: int = 0
    still_out: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    def text(self) -> str:
        done = f"Took out {self.taken_out:,}, and put back {self.put_back:,}."
        return f"{done} Still out: {', '.join(self.still_out) or 'none'}."


class PortController:
    def __init__(self, actuator: PortActuator, file: LedgerFile) -> None:
        self._actuator, self._file = actuator, file
        self.summary = PortSummary()
        self._notes: dict[str, str] = {}

    async def follow(
        self, command: RerouteCommand, cabling: Cabling, bounds: Bounds, scope: Collection[str]
    ) -> None:
        """`scope` is the switches that may be touched. With none, it only logs."""
        denied = {cabling.link_name(link): link for link in command.denied.tolist()}
        noted = {*denied, *self.summary.still_out}
        self._notes = {name: note for name, note in self._notes.items() if name in noted}
        self.summary.failures = []
        if not scope:
            for name in denied:
                self._note(name, "would be taken out, but this agent is in shadow")
            return
        async with self._file.locked() as ledger:
            if ledger.spared - denied.keys() or time.time() >= ledger.commanded + RENEW_S:
                ledger.spared &= denied.keys()
                ledger.commanded = int(time.time())
                self._record(ledger)
            for name in [*ledger.taken]:
                await self._try(
                    name, (self._keep_out if name in denied else self._put_back)(ledger, name)
                )
            for name in self._allowed(ledger, command, cabling, bounds, scope):
                switch, port = cabling.switch_end(denied[name])
                own = SwitchPort(switch, port, cabling.switches[switch])
                await self._try(name, self._take(ledger, name, own))
            self.summary.still_out = sorted(ledger.taken)

    async def restore(self, spare: bool, commanded_before: float) -> None:
        """Put all back, unless an agent has had a command since then. With `spare`, an agent that
        runs leaves them in.
        """
        self.summary.failures = []
        async with self._file.locked() as ledger:
            for name in [*ledger.taken] if ledger.commanded < commanded_before else ():
                ledger.spared |= {name} if spare else set()
                await self._try(name, self._put_back(ledger, name))
            if self.summary.failures:
                self._record(ledger)
            self.summary.still_out = sorted(ledger.taken)

    def _allowed(
        self,
        ledger: Ledger,
        command: RerouteCommand,
        cabling: Cabling,
        bounds: Bounds,
        scope: Collection[str],
    ) -> list[str]:
        new = {}
        for link in command.denied.tolist():
            if cabling.switch_end(link).node not in scope:
                self._note(cabling.link_name(link), "is outside the scope of --enforce")
            elif (name := cabling.link_name(link)) not in {*ledger.taken, *ledger.spared}:
                new[link] = name
        if not new:
            return []
        ours = [x for x in range(len(cabling.cables)) if cabling.link_name(x) in ledger.taken]
        down = set(() if command.down is None else command.down.tolist())
        chosen = choose_isolated(cabling, [*ours, *new], down, bounds)
        # With one of ours that should no longer be out, the rest was judged on a false picture.
        chosen = chosen if len(set(ours) & set(chosen)) == len(ledger.taken) else []
        for link in new.keys() - chosen:
            self._note(
                new[link], "stays in: that would take a path that is needed, or pass a bound"
            )
        return [new[link] for link in chosen if link in new]

    async def _take(self, ledger: Ledger, name: str, port: SwitchPort) -> None:
        if await self._actuator.read(port) is PortReading.DISABLED:
            self._note(name, "was switched off by someone else, and is left to them")
            return
        ledger.taken[name] = TakenPort(port, int(time.time()))
        if not self._record(ledger):
            del ledger.taken[name]
            return
        await self._switch_off(ledger, name)

    async def _keep_out(self, ledger: Ledger, name: str) -> None:
        entry = ledger.taken[name]
        reading = await self._actuator.read(entry.port)
        if reading is not PortReading.DISABLED and entry.confirmed:
            del ledger.taken[name]
            ledger.spared.add(name)
            self._record(ledger)
            log.warning("%s was put back by someone else, and is left in", name)
        elif name in ledger.spared:
            await self._put_back(ledger, name)
        elif reading is not PortReading.DISABLED or not entry.confirmed:
            await self._switch_off(ledger, name)

    async def _switch_off(self, ledger: Ledger, name: str) -> None:
        entry = ledger.taken[name]
        try:
            await self._actuator.set_enabled(entry.port, False)
        except OrderRefusedError:
            # If it is off at the next reading, an operator did that.
            if await self._actuator.read(entry.port) is not PortReading.DISABLED:
                del ledger.taken[name]
                self._record(ledger)
            raise
        if await self._actuator.read(entry.port) is not PortReading.DISABLED:
            raise DeviceError("it was told to switch off, and reads as on")
        if not entry.confirmed:
            entry.confirmed = True
            self._record(ledger)
            self.summary.taken_out += 1
            log.warning(
                "%s is taken out, at port %s of %s", name, entry.port.port, entry.port.switch
            )

    async def _put_back(self, ledger: Ledger, name: str) -> None:
        port = ledger.taken[name].port
        if await self._actuator.read(port) is PortReading.DISABLED:
            await self._actuator.set_enabled(port, True)
            if await self._actuator.read(port) is PortReading.DISABLED:
                raise DeviceError("it was told to switch on, and reads as off")
        del ledger.taken[name]
        self._record(ledger)
        self.summary.put_back += 1
        log.warning("%s is put back", name)

    def _record(self, ledger: Ledger) -> bool:
        """A full disk must not keep ports from being put back."""
        try:
            self._file.write(ledger)
        except RunError as error:
            if str(error) not in self.summary.failures:
                self.summary.failures.append(str(error))
                log.warning("%s", error)
            return False
        return True

    async def _try(self, name: str, work: Awaitable[None]) -> None:
        try:
            await work
        except DeviceError as error:
            self.summary.failures.append(f"{name}: {error}")
            self._note(name, f"is not as it should be: {error}")

    def _note(self, name: str, words: str) -> None:
        if self._notes.get(name) != words:
            self._notes[name] = words
            log.warning("%s %s", name, words)
