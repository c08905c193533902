"""Says in one line what is missing, on a machine that cannot fill."""

from importlib.util import find_spec

from wattkeep.model.errors import RunError, install_hint


def require_gpu() -> None:
    """Raises RunError unless PyTorch has an NVIDIA GPU, and Triton and NVML are installed."""
    _require("torch")
    import torch

    if not torch.cuda.is_available() or torch.version.hip:
        raise RunError("PyTorch sees no NVIDIA GPU; check its build, and CUDA_VISIBLE_DEVICES")
    _require("triton")
    _require("pynvml")


def _require(module: str) -> None:
    if find_spec(module) is None:
        raise RunError(f"{module} is not installed; {install_hint('torch')}")
