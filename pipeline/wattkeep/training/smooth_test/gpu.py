"""Finds the GPU that the test will run on."""

from dataclasses import dataclass

from wattkeep.model.errors import RunError
from wattkeep.training.requirements import require_gpu


@dataclass(frozen=True)
class Gpu:
    name: str
    uuid: str
    limit_w: float


def current_gpu() -> Gpu:
    """The first that CUDA_VISIBLE_DEVICES shows. Raises RunError."""
    require_gpu()
    import pynvml
    import torch

    from wattkeep.training.gpu_power import GpuPower

    properties = torch.cuda.get_device_properties(torch.cuda.current_device())
    uuid = str(properties.uuid)
    try:
        return Gpu(properties.name, uuid, GpuPower(uuid).limit_w())
    except pynvml.NVMLError as error:
        raise RunError(f"NVML cannot read this GPU's power: {error}; use a whole GPU") from None
