"""GPU platforms: what a rack holds, what it draws, and how speed follows the power limit."""

from itertools import pairwise
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from wattkeep.model.arrays import F64
from wattkeep.model.units import PositiveWatts, Watts
from wattkeep.model.validation import Name, Schema, Version


class Platform(Schema):
    version: Version = 1
    name: Name
    gpu: Name
    gpus_per_rack: PositiveInt
    memory_gb: PositiveFloat
    min_cap: PositiveWatts
    max_cap: PositiveWatts
    idle: Watts
    """What one GPU draws with no work."""
    rack_load: Watts
    """What a rack draws beside its GPUs: CPUs, switches, fans, conversion loss."""
    psus_per_rack: PositiveInt
    psu_rating: PositiveWatts
    cooling: Literal["air", "air-assisted liquid", "facility liquid"]
    speed_curve: tuple[tuple[PositiveWatts, PositiveFloat], ...] = Field(min_length=2)
    """Pairs of a GPU limit and the training speed there, with 1 for uncapped."""
    relative_speed: PositiveFloat | None = None
    """The work of one uncapped GPU, with an H100 SXM as 1. Only for comparing platforms."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.min_cap >= self.max_cap:
            raise ValueError("min_cap must be below max_cap")
        for (low_w, slow), (high_w, fast) in pairwise(sorted(self.speed_curve)):
            if fast < slow or low_w == high_w:
                raise ValueError(
                    f"speed_curve goes from {slow:g} at {low_w:g} W to {fast:g} at {high_w:g} W; "
                    "it needs one speed for each limit, and none that falls as power rises"
                )
        return self

    def speed(self, cap_w: ArrayLike) -> F64:
        limits_w, speeds = np.transpose([(0.0, 0.0), *sorted(self.speed_curve)])
        return np.asarray(np.interp(np.asarray(cap_w, np.float64), limits_w, speeds))
