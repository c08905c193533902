"""The GPUs of this host, through NVIDIA's management library.

Each GPU has its own thread, so one that is lost or hangs stops no other. The library is restarted
only when no GPU answers, since starting it beside a sick GPU can fail and take the healthy ones
along, and never under a call in flight, whose memory that would free.
"""

import asyncio
import contextlib
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from wattkeep.agent.actuators.nvml_errors import GPU_GONE, SESSION_ENDED, meaning
from wattkeep.agent.actuators.protocol import GpuFault, GpuState
from wattkeep.model.errors import DeviceError
from wattkeep.system.executor import SerialExecutor

T = TypeVar("T")


class NvmlActuator:
    def __init__(self, host: str, *, timeout_s: float = 5.0) -> None:
        self.host = host
        self._timeout_s = timeout_s
        self._nvml: Any = None
        self._library = SerialExecutor()
        self._executors: defaultdict[int, SerialExecutor] = defaultdict(SerialExecutor)
        self._started = False
        self._stale = True
        self._count = 0
        self._identities: dict[int, str] = {}
        self._told_of_persistence: set[int] = set()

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
        """Unsupported: NVML's power smoothing has no floor in watts that can be read back."""
        if floor_w:
            raise DeviceError(f"GPU {index}: floors are unsupported through NVML")
        return ()

    async def close(self) -> None:
        deadline_s = time.monotonic() + self._timeout_s
        self._stale = True
        if await self._idle(deadline_s):
            with contextlib.suppress(TimeoutError):
                await self._library.run(self._stop, deadline_s)

    async def _connect(self, deadline_s: float) -> None:
        if self._stale and await self._idle(deadline_s):
            self._count = await self._ask(self._library, "start NVML", self._restart, deadline_s)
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
            cause = f"no answer from the driver in {self._timeout_s:g} s; look for an Xid in dmesg"
        except ImportError:
            cause = "nvidia-ml-py is not installed; install wattkeep with its extra, wattkeep[nvml]"
        except DeviceError as error:
            cause = str(error)
        except self._nvml.NVMLError as error:
            self._stale |= error.value in SESSION_ENDED
            cause = meaning(error.value, str(error))
        raise DeviceError(f"cannot {what}: {cause}")

    # All that follows blocks, and so runs in an executor's thread.

    def _restart(self) -> int:
        import pynvml

        self._nvml = pynvml
        self._stop()
        pynvml.nvmlInit()
        self._started = True
        count: int = pynvml.nvmlDeviceGetCount()
        if not count:
            raise DeviceError("the driver shows no GPU; check with nvidia-smi")
        return count

    def _stop(self) -> None:
        if self._started:
            self._started = False
            with contextlib.suppress(self._nvml.NVMLError):
                self._nvml.nvmlShutdown()

    def _find(self, index: int) -> tuple[Any, str]:
        """The handle, and the UUID as a BMC writes it."""
        if not 0 <= index < self._count:
            raise DeviceError(f"the driver shows only {self._count} GPUs; check with nvidia-smi")
        handle = self._nvml.nvmlDeviceGetHandleByIndex(index)
        return handle, self._nvml.nvmlDeviceGetUUID(handle).removeprefix("GPU-").lower()

    def _optional(self, query: Callable[..., T], *arguments: object) -> T | None:
        """One sensor that fails must not keep its GPU from being capped."""
        try:
            return query(*arguments)
        except self._nvml.NVMLError as error:
            if error.value in GPU_GONE:
                raise
            return None

    def _state(self, index: int) -> GpuState:
        nvml, ask = self._nvml, self._optional
        gpu, identity = self._find(index)
        range_mw = ask(nvml.nvmlDeviceGetPowerManagementLimitConstraints, gpu) or (None, None)
        throttle = ask(nvml.nvmlDeviceGetCurrentClocksEventReasons, gpu)
        if throttle is None:  # Older drivers know it by another name.
            throttle = ask(nvml.nvmlDeviceGetCurrentClocksThrottleReasons, gpu)
        return GpuState(
            index=index,
            identity=identity,
            power_w=_watts(ask(nvml.nvmlDeviceGetPowerUsage, gpu)),
            limit_w=_watts(ask(nvml.nvmlDeviceGetPowerManagementLimit, gpu)),
            enforced_w=_watts(ask(nvml.nvmlDeviceGetEnforcedPowerLimit, gpu)),
            min_w=_watts(range_mw[0]),
            max_w=_watts(range_mw[1]),
            throttle=throttle,
            temperature_c=ask(nvml.nvmlDeviceGetTemperature, gpu, nvml.NVML_TEMPERATURE_GPU),
        )

    def _write(self, index: int, limit_w: int, deadline_s: float) -> list[str]:
        nvml = self._nvml
        gpu, identity = self._find(index)
        if self._identities.get(index, identity) != identity:
            raise DeviceError("the driver renumbered its GPUs since they were read; read again")
        min_mw, max_mw = nvml.nvmlDeviceGetPowerManagementLimitConstraints(gpu)
        limit_mw = min(max(limit_w * 1000, min_mw), max_mw)
        persistent = self._optional(nvml.nvmlDeviceGetPersistenceMode, gpu)
        if time.monotonic() >= deadline_s:  # The caller has been told that this write failed.
            raise TimeoutError
        nvml.nvmlDeviceSetPowerManagementLimit(gpu, limit_mw)
        met = []
        if limit_mw != limit_w * 1000:
            met.append(f"{limit_w} W is outside the GPU's range; set {limit_mw / 1000:g} W")
        if persistent == nvml.NVML_FEATURE_DISABLED and index not in self._told_of_persistence:
            self._told_of_persistence.add(index)
            met.append("the limit may not outlive the agent; turn on persistence mode")
        return met


def _watts(milliwatts: int | None) -> float | None:
    return None if milliwatts is None else milliwatts / 1000


def _any_answer(found: dict[int, GpuState | GpuFault]) -> bool:
    return any(isinstance(gpu, GpuState) for gpu in found.values())
