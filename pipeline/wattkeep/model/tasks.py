"""The nodes of a cluster that shares GPUs, and the tasks that ask for them."""

from dataclasses import dataclass
from functools import cached_property

from wattkeep.model.errors import InputError

WHOLE = 1000
"""One GPU or one virtual core, in the thousandths that requests count."""
MAX_GPUS = 128

# Idle and full watts, from the PWR paper (CCGrid 2025).
GPU_WATTS = {
    "T4": (10, 70),
    "A10": (30, 150),
    "G2": (30, 150),
    "P100": (25, 250),
    "V100": (30, 300),
    "A100": (50, 400),
    "G3": (50, 400),
}
UNKNOWN_GPU_WATTS = GPU_WATTS["A100"]


def known_watts(model: str) -> tuple[int, int] | None:
    """`V100M32` is a V100."""
    names = [name for name in GPU_WATTS if model.upper().startswith(name)]
    return GPU_WATTS[max(names, key=len)] if names else None


@dataclass(frozen=True)
class Node:
    name: str
    cpu_milli: int
    memory_mib: int
    gpus: int
    model: str = ""
    faults: float | None = None
    """How often it has failed in the last year, if that is known."""
    gpu_watts: tuple[float, float] | None = None
    """Idle and full. By default its model's."""

    def __post_init__(self) -> None:
        if min(self.cpu_milli, self.memory_mib, self.gpus, self.faults or 0) < 0:
            raise InputError(f"node {self.name}: no amount can be negative")
        if self.gpus > MAX_GPUS:
            raise InputError(f"node {self.name}: {self.gpus} GPUs are more than a node holds")


@dataclass(frozen=True)
class Task:
    cpu_milli: int
    memory_mib: int
    gpus: int = 0
    gpu_milli: int = WHOLE
    """Of each GPU. Only a task with one GPU can ask for a part."""
    models: frozenset[str] = frozenset()
    """Those that it may run on. Empty is any."""
    name: str = ""
    duration_s: float | None = None
    """Only a simulation reads this, and no policy."""

    def __post_init__(self) -> None:
        if min(self.cpu_milli, self.memory_mib, self.gpus, self.duration_s or 0) < 0:
            raise InputError("no amount can be negative")
        if self.gpus and not 0 < self.gpu_milli <= WHOLE:
            raise InputError(f"gpu_milli is {self.gpu_milli}; it must be from 1 to {WHOLE}")
        if self.gpus > 1 and self.gpu_milli != WHOLE:
            raise InputError(f"a task with {self.gpus} GPUs takes them whole; make gpu_milli 1000")
        object.__setattr__(self, "models", frozenset(self.models))
        object.__setattr__(self, "gpu_milli", self.gpu_milli if self.gpus else 0)

    @cached_property
    def request(self) -> tuple[int, int, int, int, frozenset[str]]:
        """Tasks with the same one fit the same places."""
        return self.cpu_milli, self.memory_mib, self.gpus, self.gpu_milli, self.models
