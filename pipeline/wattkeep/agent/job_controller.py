"""Brings one scheduler to what the latest job command says.

Each round reads the scheduler, and writes only the difference. So a write that failed is tried
again, and every write is read back.

- Only nodes in the scope are closed, and only jobs that lie wholly in it are stopped.
- Nothing new is begun on a command that is no longer fresh.
- With no command in force, what is marked stands until it lapses, and is then undone.
"""

import logging
import time
from collections.abc import Awaitable, Collection
from dataclasses import dataclass, field, replace

from wattkeep.agent.actuators.jobs.protocol import JobActuator, Mark, Phase, SchedulerState, SeenJob
from wattkeep.ingest.inventory.jobs.placing import classed
from wattkeep.model.errors import InputError
from wattkeep.model.messages.commands import OPEN, JobCommand, Shed
from wattkeep.model.names import counted, first_few, printable
from wattkeep.model.topology.room_layout import RoomLayout
from wattkeep.model.units import format_time
from wattkeep.schema.settings import Settings

log = logging.getLogger(__name__)

_NAMES_SHOWN = 5


@dataclass
class JobSummary:
    """How many of each were written."""

    closed_nodes: int = 0
    opened_nodes: int = 0
    warned_jobs: int = 0
    released_jobs: int = 0
    failures: list[str] = field(default_factory=list)
    """Of each scheduler's latest round."""

    def text(self) -> str:
        return (
            f"Closed {counted(self.closed_nodes, 'node')} and opened {self.opened_nodes:,}. Told "
            f"{counted(self.warned_jobs, 'job')} to stop, and released {self.released_jobs:,}."
        )


@dataclass(frozen=True)
class Authority:
    """What a command is read with."""

    layout: RoomLayout
    settings: Settings
    scope: Collection[str]
    """The site's names for the hosts that may be written to."""

    def covers(self, node: str) -> bool:
        return node in self.scope or node.partition(".")[0] in self.scope

    def closing_device(self, command: JobCommand, node: str) -> str | None:
        rack = self.layout.find_rack(node)
        limit = OPEN if rack is None else command.closed_by.item(rack)
        return None if limit <= OPEN else self.layout.names[limit]


class JobController:
    def __init__(self, actuator: JobActuator, summary: JobSummary) -> None:
        self._actuator, self._summary = actuator, summary
        self._said: set[str] = set()
        self._saying: set[str] = set()
        self.failures: list[str] = []
        self.is_busy = False
        """The last round wrote, or a job's notice is running."""

    async def follow(self, command: JobCommand | None, authority: Authority) -> None:
        """One round. In shadow, which is an empty scope, it only reads."""
        if (state := await self._begin()) is None:
            return
        if command is None:
            if authority.scope:
                await self._undo(state, time.time())
            return
        await self._admit(state, command, authority)
        wanted = {each.job: each for each in command.shed}
        for job in state.jobs:
            shed = next(filter(None, map(wanted.get, (job.name, *job.part_names))), None)
            if shed and job.mark is None:
                await self._warn(job, shed, command, authority)
            elif job.mark and authority.scope:
                if shed:
                    await self._go_on(job, job.mark, shed, command, authority)
                else:
                    await self._release(job)

    async def release(self, lapsed_by: float) -> None:
        """Undo all that lapses by then, whichever process did it."""
        if state := await self._begin():
            await self._undo(state, lapsed_by)

    async def _begin(self) -> SchedulerState | None:
        self._said, self._saying, self.failures, self.is_busy = self._saying, set(), [], False
        try:
            return await self._actuator.read()
        except InputError as error:
            self._fail("read it", error)
            return None

    async def _undo(self, state: SchedulerState, lapsed_by: float) -> None:
        await self._close(state, {k: v for k, v in state.closed_until.items() if v > lapsed_by})
        for job in state.jobs:
            if job.mark and job.mark.until <= lapsed_by:
                await self._release(job)

    async def _admit(
        self, state: SchedulerState, command: JobCommand, authority: Authority
    ) -> None:
        full = {x: device for x in state.nodes if (device := authority.closing_device(command, x))}
        why = f"under {first_few(sorted(set(full.values())), _NAMES_SHOWN)}"
        if outside := [node for node in full if not authority.covers(node)]:
            self._say(logging.INFO, f"Would close {counted(len(outside), 'node')}, {why}")
        if not authority.scope:
            return
        closed, is_fresh = state.closed_until, _is_fresh(command, authority)
        until = {
            node: _renewed(closed.get(node, 0), command)
            for node in full
            if authority.covers(node) and (is_fresh or node in closed)
        }
        await self._close(state, until, f", {why}")

    async def _close(self, state: SchedulerState, until: dict[str, float], why: str = "") -> None:
        before = state.closed_until
        if until == before or not await self._write(
            "close nodes", self._actuator.close_nodes(until)
        ):
            return
        if closed := sorted(until.keys() - before.keys()):
            self._summary.closed_nodes += len(closed)
            self._say(logging.INFO, f"Closed {first_few(closed, _NAMES_SHOWN)}{why}")
        if opened := sorted(before.keys() - until.keys()):
            self._summary.opened_nodes += len(opened)
            self._say(logging.INFO, f"Opened {first_few(opened, _NAMES_SHOWN)}")

    async def _warn(
        self, job: SeenJob, shed: Shed, command: JobCommand, authority: Authority
    ) -> None:
        # A job that has been started anew under other devices is no longer the one that was meant.
        is_meant = any(authority.closing_device(command, host) for host in job.hosts)
        if not (job.is_running and is_meant and _is_fresh(command, authority)):
            return
        deed = f"{shed.method} {job.name} for {shed.device}"
        if job.record and classed(job.record, authority.layout.site).shed is None:
            self._fail(deed, InputError("no class lets the job that now has this name be shed"))
            return
        if not all(map(authority.covers, job.hosts)):
            self._say(logging.INFO, f"Would {deed}")
            return
        due = _due(shed, authority)
        mark = Mark(Phase.WARNED, due, command.expires)
        if await self._write(deed, self._actuator.warn(job.name, shed.method, mark)):
            self._summary.warned_jobs += 1
            self._say(logging.WARNING, f"Warned, and will {deed} at {format_time(due)}")

    async def _go_on(
        self, job: SeenJob, mark: Mark, shed: Shed, command: JobCommand, authority: Authority
    ) -> None:
        phase, due, actuator = mark.phase, mark.due, self._actuator
        # If someone else stopped it or let it run, it is no longer ours.
        if phase is Phase.OVERRULED or phase is (Phase.STOPPED if job.is_running else Phase.WARNED):
            await self._release(job)
            return
        if phase is Phase.WARNED:
            if _is_fresh(command, authority):
                # A need that is more urgent may have brought the stop forward.
                self.is_busy, due = True, min(due, _due(shed, authority))
                phase = Phase.STOPPING if time.time() >= due else phase
        elif not job.is_running:
            phase = Phase.STOPPED
        new = Mark(phase, due, int(_renewed(mark.until, command)))
        is_marked = new == mark or await self._write(
            f"mark {job.name}", actuator.set_mark(job.name, new)
        )
        deed = f"{shed.method} {job.name}"
        if is_marked and phase is Phase.STOPPING:
            await self._write(deed, actuator.stop(job.name, shed.method))
        elif is_marked and phase is Phase.STOPPED and mark.phase is not phase:
            self._say(logging.WARNING, f"{job.name} has stopped")

    async def _release(self, job: SeenJob) -> None:
        if (mark := job.mark) is None or mark.phase is Phase.OVERRULED:
            return
        if mark.phase is Phase.STOPPED and job.is_running and mark.until > time.time():
            write = self._actuator.set_mark(job.name, replace(mark, phase=Phase.OVERRULED))
            if await self._write(f"mark {job.name}", write):
                self._say(logging.WARNING, f"Someone has resumed {job.name}, so it is left to run")
            return
        resume = mark.phase is not Phase.WARNED and not job.is_running
        if await self._write(f"release {job.name}", self._actuator.release(job.name, resume)):
            self._summary.released_jobs += 1
            self._say(logging.INFO, f"Released {job.name}")

    async def _write(self, deed: str, write: Awaitable[None]) -> bool:
        try:
            await write
        except InputError as error:
            self._fail(deed, error)
            return False
        self.is_busy = True
        return True

    def _fail(self, deed: str, error: InputError) -> None:
        self.failures.append(self._say(logging.WARNING, f"Cannot {deed}: {str(error)[:300]}"))

    def _say(self, level: int, text: str) -> str:
        """What holds round after round is said once."""
        text = printable(f"{self._actuator.name}: {text}")
        if text not in self._said:
            log.log(level, "%s", text)
        self._saying.add(text)
        return text


def _is_fresh(command: JobCommand, authority: Authority) -> bool:
    return time.time() < command.tick + authority.settings.lease.lease_s


def _due(shed: Shed, authority: Authority) -> int:
    return max(shed.at, int(time.time()) + authority.settings.scheduling.urgent_notice_s)


def _renewed(until: float, command: JobCommand) -> float:
    """Only once half of the hold has passed, since each renewal is a write."""
    return until if until > (command.tick + command.expires) / 2 else command.expires
