"""The GPUs of this host, through their maker's management library.

Each GPU has its own thread, so one that is lost or hangs stops no other. The library is restarted
only when no GPU answers, since starting it beside a sick GPU can fail and take the healthy ones
along, and never under a call in flight, whose memory that would free.
"""

import asyncio
import contextlib
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, TypeVar

from wattkeep.agent.actuators.protocol import GpuFault, GpuState
from wattkeep.model.errors import DeviceError
from wattkeep.system.executor import SerialExecutor

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class GpuModel:
    """None is a value that the driver does not give."""

    name: str | None
    min_w: float | None
    default_w: float | None
    """The limit at which it ships. Some can be set higher."""


class LocalActuator(ABC):
    LIBRARY: ClassVar[str]
    WHEN_HUNG: ClassVar[str]

    def __init__(self, host: str, *, timeout_s: float = 5.0) -> None:
        self.host = host
        self._timeout_s = timeout_s
        self._library = SerialExecutor()
        self._executors: defaultdict[int, SerialExecutor] = defaultdict(SerialExecutor)
        self._started = False
        self._stale = True
        self._count = 0
        self._identities: dict[int, str] = {}

    async def read(self, indexes: Sequence[int] | None = None) -> list[GpuState | GpuFault]:
        deadline_s = time.monotonic() + self._timeout_s
        await self._connect(deadline_s)
        known = {*range(self._count), *self._identities}
        wanted = sorted(known) if indexes is None else indexes
        found = await self._read_each(set(wanted), deadline_s)
        if not found or _any_answer(found):
            self._identities |= {i: g.identity for i, g in found.items() if isinstance(g, GpuState)}
            return [found[index] for index in wanted]
        if time.monotonic() < deadline_s:  # With no time to ask the rest, nothing is known of them.
            others = await self._read_each(known - set(wanted), deadline_s)
            self._stale |= not _any_answer(others)
        reasons = [gpu.reason for gpu in found.values() if isinstance(gpu, GpuFault)]
        more = f" (and {len(reasons) - 1} more GPUs do not answer)" if reasons[1:] else ""
        raise DeviceError(reasons[0] + more)

    async def set_limit(self, index: int, limit_w: int) -> Sequence[str]:
        deadline_s = time.monotonic() + self._timeout_s
        await self._connect(deadline_s)
        return await self._ask(
            self._executors[index],
            f"set GPU {index} to {limit_w} W",
            lambda: self._write(index, limit_w, deadline_s),
            deadline_s,
        )

    async def set_floor(self, index: int, floor_w: int) -> Sequence[str]:
        """Unsupported: neither library has a floor in watts that can be read back."""
        if floor_w:
            raise DeviceError(f"GPU {index}: floors are unsupported through {self.LIBRARY}")
        return ()

    async def describe(self) -> list[GpuModel]:
        """What each GPU is. Raises DeviceError unless all of them answer."""
        deadline_s = time.monotonic() + self._timeout_s
        await self._connect(deadline_s)
        return [
            await self._ask(
                self._executors[i], f"read GPU {i}", partial(self._model, i), deadline_s
            )
            for i in range(self._count)
        ]

    async def close(self) -> None:
        deadline_s = time.monotonic() + self._timeout_s
        self._stale = True
        if await self._idle(deadline_s):
            with contextlib.suppress(TimeoutError):
                await self._library.run(self._stop, deadline_s)

    async def _connect(self, deadline_s: float) -> None:
        if self._stale and await self._idle(deadline_s):
            self._count = await self._ask(
                self._library, f"start {self.LIBRARY}", self._restart, deadline_s
            )
            self._stale = False

    async def _idle(self, deadline_s: float) -> bool:
        for executor in self._executors.values():
            await executor.settle(deadline_s)
        return not any(executor.busy for executor in self._executors.values())

    async def _read_each(
        self, indexes: set[int], deadline_s: float
    ) -> dict[int, GpuState | GpuFault]:
        found = await asyncio.gather(*(self._read(index, deadline_s) for index in sorted(indexes)))
        return {gpu.index: gpu for gpu in found}

    async def _read(self, index: int, deadline_s: float) -> GpuState | GpuFault:
        try:
            return await self._ask(
                self._executors[index], f"read GPU {index}", lambda: self._state(index), deadline_s
            )
        except DeviceError as error:
            return GpuFault(index, str(error))

    async def _ask(
        self, executor: SerialExecutor, what: str, call: Callable[[], T], deadline_s: float
    ) -> T:
        try:
            return await executor.run(call, deadline_s)
        except TimeoutError:
            cause = f"no answer from the driver in {self._timeout_s:g} s; {self.WHEN_HUNG}"
        except DeviceError as error:
            cause = str(error)
        except Exception as error:
            if (explained := self._explain(error)) is None:
                raise
            cause = explained
        raise DeviceError(f"cannot {what}: {cause}")

    def _check_write(self, index: int, identity: str, deadline_s: float) -> None:
        """The last step before a limit is set."""
        if self._identities.get(index, identity) != identity:
            raise DeviceError("the driver renumbered its GPUs since they were read; read again")
        if time.monotonic() >= deadline_s:  # The caller has been told that this write failed.
            raise TimeoutError

    @abstractmethod
    def _explain(self, error: Exception) -> str | None:
        """What an error of the library means to an operator. None for any other error."""

    # All that follows blocks, and so runs in an executor's thread.

    @abstractmethod
    def _restart(self) -> int:
        """Start the library anew, and count its GPUs."""

    @abstractmethod
    def _stop(self) -> None: ...

    @abstractmethod
    def _model(self, index: int) -> GpuModel: ...

    @abstractmethod
    def _state(self, index: int) -> GpuState: ...

    @abstractmethod
    def _write(self, index: int, limit_w: int, deadline_s: float) -> list[str]: ...


def _any_answer(found: dict[int, GpuState | GpuFault]) -> bool:
    return any(isinstance(gpu, GpuState) for gpu in found.values())
