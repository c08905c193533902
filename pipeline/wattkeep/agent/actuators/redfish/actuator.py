"""The GPUs behind one BMC.

A BMC is slow and takes one request at a time, so the time-out covers a whole call, and no work is
thrown away when it ends: a login goes on, discovery resumes, and the GPUs that a read did not reach
come first in the next.
"""

import asyncio
import ssl
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress

from wattkeep.agent.actuators.protocol import GpuFault, GpuState
from wattkeep.agent.actuators.redfish.gpus import Inventory, RedfishGpu, gpu_state, throttle_mask
from wattkeep.agent.actuators.redfish.write import LimitWriter, check_writable, within_range
from wattkeep.model.errors import DeviceError
from wattkeep.system.redfish.http import (
    Connection,
    MissingResource,
    Reply,
    ResourceError,
    dig,
    link,
)
from wattkeep.system.redfish.session import Session

_REDISCOVER_S = 60.0
"""A BMC that is starting lists its GPUs one by one."""
_SHARE_FOR_EXTRAS = 0.2
"""The share of the time-out that optional requests may use, since a cap may be waiting."""


class RedfishActuator:
    def __init__(
        self,
        host: str,
        url: str,
        user: str,
        password: str,
        *,
        tls: ssl.SSLContext | bool = True,
        timeout_s: float = 10.0,
    ) -> None:
        """`tls=False` accepts any certificate. Raises InputError for a bad URL."""
        self.host = host
        self._timeout_s = timeout_s
        self._connection = Connection(host, url, tls)
        self._session = Session(self._connection, user, password, timeout_s)
        self._inventory = Inventory(self._session)
        self._writer = LimitWriter(self._session)
        self._discovered_at_s = 0.0

    async def read(self, indexes: Sequence[int] | None = None) -> list[GpuState | GpuFault]:
        deadline_s = time.monotonic() + self._timeout_s
        async with self._until(deadline_s):
            await self._discover_once()
        gpus = dict(enumerate(self._inventory.gpus))
        wanted = list(gpus if indexes is None else indexes)
        found = await self._read_in_turn({i: gpus[i] for i in wanted if i in gpus}, deadline_s)
        states = [each for each in found.values() if isinstance(each, GpuState)]
        is_read_back = indexes is not None and len(wanted) == 1
        if not is_read_back and self._has_time(deadline_s):
            await self._read_extras([gpus[state.index] for state in states])
        return [found.get(i) or GpuFault(i, self._no_such_gpu()) for i in wanted]

    async def set_limit(self, index: int, limit_w: int) -> Sequence[str]:
        async with self._until(time.monotonic() + self._timeout_s):
            await self._discover_once()
            if not 0 <= index < len(self._inventory.gpus):
                raise DeviceError(self._no_such_gpu())
            path, metrics, state = await self._fetch(index, self._inventory.gpus[index])
            check_writable(self._connection.resolve(path).path, metrics, state)
            allowed_w = within_range(limit_w, state)
            notes = await self._writer.write(path, metrics, allowed_w)
        if allowed_w != limit_w:
            notes.append(f"{limit_w} W is outside the GPU's range, so {allowed_w} W was set")
        return notes

    async def set_floor(self, index: int, floor_w: int) -> Sequence[str]:
        if floor_w:
            raise DeviceError("floors are not supported through Redfish")
        return ()

    async def close(self) -> None:
        try:
            await self._session.close()
        finally:
            await self._connection.close()

    @asynccontextmanager
    async def _until(self, deadline_s: float) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(deadline_s - time.monotonic()):
                yield
        except TimeoutError:
            raise DeviceError(
                f"{self._connection.origin}: no answer within {self._timeout_s:g} s; "
                "check the BMC, or allow it a longer time-out"
            ) from None

    def _has_time(self, deadline_s: float) -> bool:
        return deadline_s - time.monotonic() > self._timeout_s / 2

    def _no_such_gpu(self) -> str:
        return f"the BMC lists only {len(self._inventory.gpus)} GPUs; check the site file"

    async def _discover_once(self) -> None:
        if not self._inventory.gpus:
            await self._inventory.discover()
            self._discovered_at_s = time.monotonic()

    async def _read_in_turn(
        self, gpus: dict[int, RedfishGpu], deadline_s: float
    ) -> dict[int, GpuState | GpuFault]:
        states: dict[int, GpuState] = {}
        errors: dict[int, DeviceError] = {}
        outage: DeviceError | None = None
        for index, gpu in sorted(gpus.items(), key=lambda item: item[1].read_at_s):
            if outage:
                errors[index] = outage
                continue
            started_s, had_time = time.monotonic(), self._has_time(deadline_s)
            try:
                async with self._until(deadline_s):
                    *_, states[index] = await self._fetch(index, gpu)
            except ResourceError as error:
                errors[index] = error
            except DeviceError as error:
                errors[index] = outage = error
            # One that had little time left keeps its turn. One that hangs goes to the back.
            if had_time or not outage:
                gpu.read_at_s = started_s
        if errors and not states and (outage or len(errors) == len(self._inventory.gpus)):
            if all(isinstance(error, MissingResource) for error in errors.values()):
                # New firmware may have moved them all.
                self._inventory = Inventory(self._session)
            raise outage or next(iter(errors.values()))
        return {**states, **{i: GpuFault(i, str(error)) for i, error in errors.items()}}

    async def _fetch(self, index: int, gpu: RedfishGpu) -> tuple[str, Reply, GpuState]:
        try:
            gpu.processor = gpu.processor or await self._session.get(gpu.path)
            if dig(gpu.processor, "Status", "State") == "Absent":
                raise ResourceError("the BMC says that it is absent")
            if not (path := link(gpu.processor, "EnvironmentMetrics")):
                raise ResourceError("it has no EnvironmentMetrics; update the BMC, or use NVML")
            reply = await self._session.send("GET", path)
            state = gpu_state(index, gpu, reply.document(), str(self._connection.origin))
        except ResourceError:
            # It may come back as another part.
            gpu.processor = gpu.throttle = None
            raise
        return path, reply, state

    async def _read_extras(self, gpus: list[RedfishGpu]) -> None:
        """Throttle reasons cost a request for each GPU, so each read renews only the oldest."""
        now_s = time.monotonic()
        with suppress(DeviceError):
            async with self._until(now_s + _SHARE_FOR_EXTRAS * self._timeout_s):
                if now_s - self._discovered_at_s > _REDISCOVER_S:
                    with suppress(ResourceError):
                        await self._inventory.discover()
                    self._discovered_at_s = now_s
                elif gpu := min(gpus, key=lambda gpu: gpu.throttle_read_at_s, default=None):
                    gpu.throttle, gpu.throttle_read_at_s = None, now_s
                    if path := link(gpu.processor, "Metrics"):
                        gpu.throttle = throttle_mask(await self._session.get(path))
