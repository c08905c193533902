"""The AMD GPUs of this host, through the amdsmi binding that ships with ROCm.

It follows AMD's documentation, and has met only a stand-in for that library.
"""

import contextlib
from collections.abc import Callable, Mapping
from typing import Any

from wattkeep.agent.actuators.local import GpuModel, LocalActuator
from wattkeep.agent.actuators.protocol import GpuState
from wattkeep.model.errors import DeviceError

# The numbers are those of `amdsmi_status_t`.
_MEANINGS = {
    2: "this GPU does not support it, as in a virtual machine; cap it from its host or its BMC",
    10: "no permission; run as root, with /dev/kfd, /dev/dri and a writable /sys",
    34: "the amdgpu driver is not loaded; load it, and check with amd-smi",
}
_NO_VALUE = 0xFFFF
"""Fields that a GPU lacks are "N/A", or all ones in 16 bits or more."""
_MICRO = 1_000_000


class AmdActuator(LocalActuator):
    LIBRARY, WHEN_HUNG = "amdsmi", "look for amdgpu in dmesg"

    def __init__(self, host: str, *, timeout_s: float = 5.0) -> None:
        super().__init__(host, timeout_s=timeout_s)
        self._smi: Any = None
        self._handles: list[Any] = []

    def _explain(self, error: Exception) -> str | None:
        # The import loads ROCm's library, and fails in several ways if that is missing.
        if self._smi is None:
            return "amdsmi cannot be loaded; run `pip install /opt/rocm/share/amd_smi`"
        if not isinstance(error, self._smi.AmdSmiException):
            return None
        said = f"amdsmi says {' '.join(str(error).split())!r}; check with amd-smi"
        return _MEANINGS.get(getattr(error, "err_code", 0), said)

    def _restart(self) -> int:
        import amdsmi

        self._smi = amdsmi
        self._stop()
        amdsmi.amdsmi_init()
        self._started = True
        self._handles = amdsmi.amdsmi_get_processor_handles()
        if not self._handles:
            raise DeviceError("the driver shows no GPU; check with amd-smi")
        return len(self._handles)

    def _stop(self) -> None:
        if self._started:
            self._started = False
            with contextlib.suppress(self._smi.AmdSmiException):
                self._smi.amdsmi_shut_down()

    def _find(self, index: int) -> tuple[Any, str]:
        """The handle and the UUID."""
        if not 0 <= index < len(self._handles):
            raise DeviceError(f"the driver shows only {self._count} GPUs; check with amd-smi")
        gpu = self._handles[index]
        return gpu, self._smi.amdsmi_get_gpu_device_uuid(gpu).lower()

    def _optional(self, query: Callable[..., Any], *arguments: object) -> Any:
        """One sensor that fails must not keep its GPU from being capped."""
        with contextlib.suppress(self._smi.AmdSmiException):
            return query(*arguments)

    def _model(self, index: int) -> GpuModel:
        gpu, _ = self._find(index)
        caps_w = _caps_w(self._smi.amdsmi_get_power_cap_info(gpu))
        asic = self._optional(self._smi.amdsmi_get_gpu_asic_info, gpu) or {}
        default_w = caps_w.get("default_power_cap") or caps_w.get("max_power_cap")
        return GpuModel(asic.get("market_name"), caps_w.get("min_power_cap"), default_w)

    def _state(self, index: int) -> GpuState:
        smi, ask = self._smi, self._optional
        gpu, identity = self._find(index)
        power = ask(smi.amdsmi_get_power_info, gpu) or {}
        # From the MI300 on there is an instant reading, and before it only a mean.
        draws_w = (_reading(power.get(f"{kind}_socket_power")) for kind in ("current", "average"))
        power_w = next(filter(None, draws_w), None)
        caps_w = _caps_w(ask(smi.amdsmi_get_power_cap_info, gpu) or {})
        if power_w is None and not caps_w:
            raise DeviceError("it gives neither its power nor its limit; check with amd-smi")
        hottest = smi.AmdSmiTemperatureType.HOTSPOT, smi.AmdSmiTemperatureMetric.CURRENT
        return GpuState(
            index=index,
            identity=identity,
            power_w=power_w,
            limit_w=caps_w.get("power_cap"),
            enforced_w=None,
            min_w=caps_w.get("min_power_cap"),
            max_w=caps_w.get("max_power_cap"),
            temperature_c=_reading(ask(smi.amdsmi_get_temp_metric, gpu, *hottest)),
        )

    def _write(self, index: int, limit_w: int, deadline_s: float) -> list[str]:
        gpu, identity = self._find(index)
        given = self._smi.amdsmi_get_power_cap_info(gpu)
        if "max_power_cap" not in (caps_w := _caps_w(given)):
            raise DeviceError("it gives no range for its limit; check with amd-smi")
        # A cap of zero would ask the driver for its default.
        allowed_w = min(max(limit_w, caps_w.get("min_power_cap", 1)), caps_w["max_power_cap"])
        self._check_write(index, identity, deadline_s)
        self._smi.amdsmi_set_power_cap(gpu, 0, round(allowed_w * _units_per_watt(given)))
        if allowed_w == limit_w:
            return []
        return [f"{limit_w} W is outside the GPU's range; set {allowed_w:g} W"]


def _reading(value: object) -> float | None:
    """Zero is none too: a GPU that has power is never at 0 W or 0 °C."""
    return float(value) if isinstance(value, int | float) and 0 < value < _NO_VALUE else None


def _units_per_watt(caps: Mapping[str, Any]) -> int:
    """Caps are in microwatts on bare metal, and in watts on a virtualisation host."""
    return 1 if _reading(caps.get("max_power_cap")) else _MICRO


def _caps_w(caps: Mapping[str, Any]) -> dict[str, float]:
    """Those of `amdsmi_get_power_cap_info` that have a value."""
    numbers = {key: value for key, value in caps.items() if isinstance(value, int)}
    each_w = {key: _reading(value / _units_per_watt(caps)) for key, value in numbers.items()}
    return {key: cap_w for key, cap_w in each_w.items() if cap_w and numbers[key] != 2**32 - 1}
