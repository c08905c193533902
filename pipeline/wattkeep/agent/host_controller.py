"""Drives one actuator, in a task of its own, so that a host that hangs delays no other.

A round reads, writes what is due, and reads that back. Nothing is queued: each write asks for its
target just before it goes, so a slow BMC gets the newest value and never a backlog.
"""

import asyncio
import logging
import math
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

from wattkeep.agent.actuators.protocol import Actuator, GpuFault, GpuState
from wattkeep.agent.gpu import ControlledGpu, Setpoint
from wattkeep.agent.locks import GpuLocks
from wattkeep.agent.scope import Host
from wattkeep.agent.summary import Summary
from wattkeep.agent.targets import Target, Targets
from wattkeep.agent.telemetry import gpu_line, printable
from wattkeep.model.errors import DeviceError
from wattkeep.model.jobs import digest
from wattkeep.system.retry import back_off_s
from wattkeep.system.schedule import until_next_reading_s

log = logging.getLogger(__name__)

_MAX_RETRY_AFTER_S = 30.0
_TRIES_AT_STOP = 4
_EARLY_S = 0.005


class HostController:
    def __init__(
        self,
        actuator: Actuator,
        host: Host,
        targets: Targets,
        locks: GpuLocks | None,
        send: Callable[[Iterable[str | None]], None],
        summary: Summary,
    ) -> None:
        """With no `locks` it is in shadow, and writes nothing."""
        self.actuator, self.host = actuator, host
        self.enforcing = locks is not None
        self.gpus = [ControlledGpu() for _ in range(host.gpus)]
        self._targets, self._locks, self._send, self._summary = targets, locks, send, summary
        self._wake, self._stopping = asyncio.Event(), asyncio.Event()
        self._turn = asyncio.Lock()
        self._failures = 0
        self._rest_until = 0.0
        self._would_w: dict[str, dict[int, int]] = {}
        self._surplus_seen = False

    def target(self, index: int) -> Target:
        if self._stopping.is_set():
            return self._targets.safe(self.host, index)
        return self._targets.target(self.host, index, time.monotonic())

    def unsafe(self) -> list[int]:
        """While a request is under way nothing is known: it may be a raise."""
        if self._turn.locked():
            return list(range(len(self.gpus)))
        gpus = enumerate(self.gpus)
        return [i for i, gpu in gpus if not gpu.is_safe(self._targets.safe(self.host, i))]

    def nudge(self) -> None:
        """A cap need not wait for the next reading."""
        if any(gpu.limit_due(self.target(i)) for i, gpu in enumerate(self.gpus) if self.enforcing):
            self._wake.set()

    async def run(self, interval_s: float) -> None:
        """Only the regular rounds are reported. The gateway waits for a GPU by the pace of its
        readings, and two in quick succession would have it wait for a third.
        """
        turn, due = digest(self.host.name.encode()) % 1000 / 1000, -math.inf
        while not self._stopping.is_set():
            self._wake.clear()
            if is_regular := time.monotonic() >= due - _EARLY_S:
                due = time.monotonic() + until_next_reading_s(time.time(), interval_s, turn)
            await self._round(is_regular)
            await _wait(self._wake, due)
            await _wait(self._stopping, self._rest_until)

    async def fall_back(self) -> None:
        """Ends `run`. A request under way may finish: cut short, a login would leak its session."""
        self._stopping.set()
        self._wake.set()
        for tries in range(1, _TRIES_AT_STOP + 1):
            for gpu in self.gpus:
                gpu.limit.settled()
                gpu.floor.settled()
            await self._round(is_reported=False)
            if not (self.enforcing and self.unsafe()) or tries == _TRIES_AT_STOP:
                return
            await asyncio.sleep(max(back_off_s(tries), self._rest_until - time.monotonic()))

    async def _round(self, is_reported: bool) -> None:
        async with self._turn:
            try:
                await self._read(None)
                if is_reported:
                    self._report()
                if not self.enforcing:
                    self._say_what_it_would_set()
                elif written := [i for i in range(len(self.gpus)) if await self._write_due(i)]:
                    await self._read(written)
            except DeviceError as error:
                self._failures += 1
                self._rest(max(back_off_s(self._failures), error.retry_after_s))
                for gpu in self.gpus:
                    gpu.lost(str(error))
            else:
                self._failures = 0

    async def _read(self, indexes: Sequence[int] | None) -> None:
        found = {each.index: each for each in await self.actuator.read(indexes)}
        now = time.monotonic()
        for index in range(len(self.gpus)) if indexes is None else indexes:
            each = found.pop(index, GpuFault(index, "the site lists it, and the host does not"))
            if isinstance(each, GpuState):
                self.gpus[index].read(each, now)
            else:
                self.gpus[index].lost(each.reason)
        if found and not self._surplus_seen:
            self._surplus_seen = True
            log.warning(
                "%s: the site gives it %d GPUs, so GPU %s is not watched or capped; correct that",
                *(self.host.name, len(self.gpus), ", ".join(map(str, found))),
            )

    def _report(self) -> None:
        time_ns = time.time_ns()
        self._send([gpu_line(self.host.name, gpu.state, time_ns) for gpu in self.gpus if gpu.state])

    async def _write_due(self, index: int) -> bool:
        """A floor is never above the limit, so it falls before the limit does and rises after."""
        gpu = self.gpus[index]
        if gpu.state is None or self._locks is None:
            return False
        try:
            self._locks.hold(gpu.state.identity)
        except DeviceError as error:
            gpu.limit.trouble = str(error)
            return False
        floor_w = gpu.floor_due(self.target(index))
        falls = floor_w is not None and floor_w < (gpu.state.floor_w or 0)
        steps = [(gpu.limit, gpu.limit_due), (gpu.floor, gpu.floor_due)]
        written = False
        for knob, due in reversed(steps) if falls else steps:
            amount_w, now = due(self.target(index)), time.monotonic()
            if amount_w is None:
                knob.settled()
            elif knob.ready(amount_w, now) and (now >= self._rest_until or self._stopping.is_set()):
                written |= await self._write(gpu.state, knob, amount_w)
        return written

    async def _write(self, state: GpuState, knob: Setpoint, amount_w: int) -> bool:
        is_limit = knob is self.gpus[state.index].limit
        write = self.actuator.set_limit if is_limit else self.actuator.set_floor
        try:
            met = await write(state.index, amount_w)
        except DeviceError as error:
            knob.written(amount_w, time.monotonic(), str(error))
            self._rest(error.retry_after_s)
            return False
        knob.written(amount_w, time.monotonic())
        self._summary.writes += 1
        self._summary.overcome += len(met)
        after = f" ({printable('; '.join(met))})" if met else ""
        log.info("%s/%d: %s set to %d W%s", self.host.name, state.index, knob.name, amount_w, after)
        return True

    def _rest(self, wait_s: float) -> None:
        self._rest_until = time.monotonic() + min(wait_s, _MAX_RETRY_AFTER_S)

    def _say_what_it_would_set(self) -> None:
        for name, due in (("limit", ControlledGpu.limit_due), ("floor", ControlledGpu.floor_due)):
            each_w = {i: due(gpu, self.target(i)) for i, gpu in enumerate(self.gpus)}
            would_w = {i: amount_w for i, amount_w in each_w.items() if amount_w is not None}
            if would_w != self._would_w.get(name, {}):
                changes = ", ".join(f"GPU {i} to {amount_w} W" for i, amount_w in would_w.items())
                log.info("%s: would set the %s of %s", self.host.name, name, changes or "no GPU")
            self._would_w[name] = would_w


async def _wait(event: asyncio.Event, until: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(until - time.monotonic()):
            await event.wait()
