"""The room of each rack for a new pod: what the site last reported, less what is promised.

Pods are placed far faster than they begin to draw. So each counts at its full draw for a while,
from the moment that it is placed.
"""

import time
from dataclasses import dataclass

import numpy as np

from wattkeep.model.arrays import F64, I64
from wattkeep.model.messages.commands import OPEN, JobCommand
from wattkeep.model.topology.room_layout import RoomLayout
from wattkeep.planning.placement.site_caution import tightness_cost
from wattkeep.schema.settings import Settings

_MOST_PROMISES = 20_000


@dataclass(frozen=True, slots=True)
class _Promise:
    rack: int
    gpus: int
    until_s: float


class Headroom:
    """Arrays are by the layout's racks."""

    def __init__(self, layout: RoomLayout, settings: Settings) -> None:
        self._layout, tree, mix = layout, layout.site.tree, layout.site.platforms
        self._rack, self._limit, self._weight = layout.usual_loads
        self.idle_w = self.full_w = self._gpu_w = np.zeros(len(layout.racks))
        """Of one GPU. Zero where the hardware is unknown."""
        if mix.platforms:
            self.idle_w = mix.idle_w[mix.of_devices(tree)[layout.racks]]
            self.full_w = np.minimum(
                tree.max_cap_w[layout.racks], settings.dimmer.gpu_limit_w or np.inf
            )
            kept_w = np.maximum(
                settings.scheduling.lowest_cap * self.full_w, tree.min_cap_w[layout.racks]
            )
            self._gpu_w = np.maximum(kept_w - self.idle_w, 0)
        self._promises: dict[str, _Promise] = {}

    def promise(self, pod: str, rack: int, gpus: int, lasts_s: float) -> None:
        self.forget(pod)
        self._promises[pod] = _Promise(rack, gpus, time.monotonic() + lasts_s)
        if len(self._promises) > _MOST_PROMISES:
            self.forget(next(iter(self._promises)))

    def forget(self, pod: str) -> None:
        self._promises.pop(pod, None)

    def promised_gpus(self, pod: str) -> int:
        return promise.gpus if (promise := self._promises.get(pod)) else 0

    def refusing_limits(self, command: JobCommand, gpus: int) -> I64:
        """For each rack: a limit with no room for so many more GPUs there, or `OPEN`."""
        short = self._left_w(command, gpus) < 0
        refusing = np.full(len(self._layout.racks), OPEN)
        refusing[self._rack[short]] = self._limit[short]
        return np.where(command.closed_by > OPEN, command.closed_by, refusing)

    def costs(self, command: JobCommand, gpus: int) -> F64:
        """For each rack, in GFGD's units. A device with no reading counts as full."""
        line_w = command.line_w[self._limit].astype(np.float64)
        with np.errstate(invalid="ignore", divide="ignore"):
            load = np.where(line_w == np.inf, 0, 1 - self._left_w(command, gpus) / line_w)
        cost = tightness_cost(np.nan_to_num(load, nan=1, posinf=1, neginf=1))
        return np.asarray(np.bincount(self._rack, cost, len(self._layout.racks)), np.float64)

    def _left_w(self, command: JobCommand, gpus: int) -> F64:
        """For each rack and each limit above it."""
        now_s, racks = time.monotonic(), len(self._layout.racks)
        self._promises = {pod: each for pod, each in self._promises.items() if each.until_s > now_s}
        at, counts = (
            np.array([(x.rack, x.gpus) for x in self._promises.values()], np.int64).reshape(-1, 2).T
        )
        promised_w = (np.bincount(at, counts, racks) * self._gpu_w)[self._rack] * self._weight
        room_w = command.room_w - np.bincount(self._limit, promised_w, len(command.room_w))
        return np.asarray(room_w[self._limit] - (gpus * self._gpu_w)[self._rack] * self._weight)
