"""What NVML's return codes mean to an operator. The numbers are those of `nvmlReturn_t`."""

UNINITIALIZED = 1
NOT_SUPPORTED = 3
NO_PERMISSION = 4
DRIVER_NOT_LOADED = 9
LIBRARY_NOT_FOUND = 12
FUNCTION_NOT_FOUND = 13
GPU_IS_LOST = 15
RESET_REQUIRED = 16
OPERATING_SYSTEM = 17
VERSION_MISMATCH = 18

SESSION_ENDED = frozenset({UNINITIALIZED, DRIVER_NOT_LOADED, VERSION_MISMATCH})
GPU_GONE = SESSION_ENDED | {GPU_IS_LOST, RESET_REQUIRED}

_MEANINGS = {
    UNINITIALIZED: "the driver was reloaded; the agent will connect again",
    NOT_SUPPORTED: "this GPU does not support it; cap it through its BMC, or leave it out",
    NO_PERMISSION: "no permission; run the agent as root, with CAP_SYS_ADMIN and /dev/nvidia*",
    DRIVER_NOT_LOADED: "the NVIDIA driver is not loaded; load it, and check with nvidia-smi",
    LIBRARY_NOT_FOUND: "libnvidia-ml.so.1 is not found; install the NVIDIA driver on this host",
    FUNCTION_NOT_FOUND: "the NVIDIA driver is too old; upgrade it",
    GPU_IS_LOST: "the GPU has fallen off the bus; look for an Xid in dmesg, then reset or reboot",
    RESET_REQUIRED: "the GPU needs a reset; drain it and run nvidia-smi --gpu-reset",
    OPERATING_SYSTEM: "the system blocks access; allow /dev/nvidia* in the unit or container",
    VERSION_MISMATCH: "the library and the kernel module differ in version; "
    "restart the agent, and reboot if that does not help",
}


def meaning(code: int, nvml_text: str) -> str:
    return _MEANINGS.get(code, f"NVML says {nvml_text!r}; check with nvidia-smi")
