"""Which racks take no new job. They close at once, and open in stages."""

from collections.abc import Iterator

import numpy as np

from wattkeep.model.arrays import I64, Bools
from wattkeep.model.messages.commands import OPEN
from wattkeep.model.messages.conditions import Condition, Severity
from wattkeep.model.state import Processor, stored
from wattkeep.model.topology.room_layout import RoomLayout


class Admission(Processor, tag="admission"):
    _full_until: I64 = stored("full_until")
    closed_by: I64 = stored("closed_by")
    """For each rack: a limit, or `OPEN`."""

    def __init__(self, layout: RoomLayout, calm_s: int) -> None:
        self._layout, self._calm_s = layout, calm_s
        self._gpus = layout.site.tree.gpus[layout.racks]
        self._full_until = np.zeros(len(layout.names), np.int64)
        self.closed_by = np.full(len(layout.racks), OPEN)
        self._may_open = np.zeros(0, np.int64)

    def close(self, tick: int, full: Bools) -> None:
        """`full` marks the limits that have no room."""
        self._full_until[full] = tick + self._calm_s
        full_above = self._layout.first_above(self._full_until > tick)
        self._may_open = np.flatnonzero((self.closed_by != OPEN) & (full_above == OPEN))
        self.closed_by = np.where(full_above == OPEN, self.closed_by, full_above)

    def open_stage(self, gpus: float) -> bool:
        """Open racks with about so many GPUs, and say whether any were waiting."""
        fitting = int(np.searchsorted(np.cumsum(self._gpus[self._may_open]), gpus, "right"))
        self.closed_by[self._may_open[: max(fitting, 1)]] = OPEN
        return len(self._may_open) > 0

    def conditions(self) -> Iterator[Condition]:
        for limit in np.unique(self.closed_by[self.closed_by != OPEN]).tolist():
            name = self._layout.names[limit]
            summary = f"{name} ran out of room, so no new job is to start under it."
            yield Condition("no-room", name, Severity.INFO, summary)
