"""The NVIDIA GPUs of this host, through NVML."""

import contextlib
from collections.abc import Callable
from typing import Any, TypeVar

from wattkeep.agent.actuators.local import GpuModel, LocalActuator
from wattkeep.agent.actuators.nvml_errors import GPU_GONE, SESSION_ENDED, meaning
from wattkeep.agent.actuators.protocol import GpuState
from wattkeep.model.errors import DeviceError

T = TypeVar("T")


class NvmlActuator(LocalActuator):
    LIBRARY, WHEN_HUNG = "NVML", "look for an Xid in dmesg"

    def __init__(self, host: str, *, timeout_s: float = 5.0) -> None:
        super().__init__(host, timeout_s=timeout_s)
        self._nvml: Any = None
        self._told_of_persistence: set[int] = set()

    def _explain(self, error: Exception) -> str | None:
        if isinstance(error, ImportError):
            return "nvidia-ml-py is not installed; install wattkeep again, with its dependencies"
        if not isinstance(error, self._nvml.NVMLError):
            return None
        self._stale |= error.value in SESSION_ENDED
        return meaning(error.value, str(error))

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

    def _model(self, index: int) -> GpuModel:
        gpu, state = self._find(index)[0], self._state(index)
        default_w = _watts(self._optional(self._nvml.nvmlDeviceGetPowerManagementDefaultLimit, gpu))
        name = self._optional(self._nvml.nvmlDeviceGetName, gpu)
        return GpuModel(name, state.min_w, default_w or state.max_w)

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
        min_mw, max_mw = nvml.nvmlDeviceGetPowerManagementLimitConstraints(gpu)
        limit_mw = min(max(limit_w * 1000, min_mw), max_mw)
        persistent = self._optional(nvml.nvmlDeviceGetPersistenceMode, gpu)
        self._check_write(index, identity, deadline_s)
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
