"""Reads one GPU's instant power and limit through NVML, which needs no root."""

import pynvml

from wattkeep.model.errors import RunError


class GpuPower:
    def __init__(self, uuid: str) -> None:
        """By UUID, since CUDA and NVML may number GPUs differently."""
        pynvml.nvmlInit()
        self._gpu = pynvml.nvmlDeviceGetHandleByUUID(f"GPU-{uuid}")
        _, highest_mw = pynvml.nvmlDeviceGetPowerManagementLimitConstraints(self._gpu)
        self.highest_limit_w: float = highest_mw / 1000
        self.power_w()

    def power_w(self) -> float:
        """NVML's usual reading is a mean over one second, which would hide most waits."""
        (field,) = pynvml.nvmlDeviceGetFieldValues(self._gpu, [pynvml.NVML_FI_DEV_POWER_INSTANT])
        if field.nvmlReturn != pynvml.NVML_SUCCESS:
            raise RunError(f"the GPU gives no instant power: {pynvml.NVMLError(field.nvmlReturn)}")
        return float(field.value.uiVal / 1000)

    def limit_w(self) -> float:
        return float(pynvml.nvmlDeviceGetEnforcedPowerLimit(self._gpu) / 1000)
