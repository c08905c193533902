"""Notices GPUs that are at work though the list of jobs has none on them.

Unless a class says otherwise, such GPUs are cut first. Slurm with `PrivateData=jobs` leaves other
users' jobs out of its list without an error, and so does a second scheduler that nobody asks.
"""

from collections.abc import Sequence

import numpy as np

from wattkeep.model.jobs import UNKNOWN_PREFIX, Placement
from wattkeep.model.messages.conditions import Condition, Severity
from wattkeep.model.messages.frames import GpuReadings
from wattkeep.model.names import first_few
from wattkeep.model.topology.tree import Tree

_EVERY_S = 10
_PATIENCE_S = 60
"""A list is some seconds old, so a new job is unlisted for a while."""
_BUSY = 0.35
"""Of their highest limit, which no GPU draws while it idles."""
_NAMES_SHOWN = 5


class UnlistedJobs:
    def __init__(self, tree: Tree) -> None:
        self._tree, self._looked = tree, -_EVERY_S
        self._busy_since: dict[int, int] = {}
        """By rack."""
        self._conditions: list[tuple[int, Condition]] = []

    def conditions(
        self, tick: int, placements: Sequence[Placement], gpus: Sequence[GpuReadings | None]
    ) -> list[tuple[int, Condition]]:
        """Each with its domain."""
        if tick // _EVERY_S == self._looked // _EVERY_S:
            return self._conditions
        tree, before = self._tree, self._busy_since
        self._looked, self._busy_since, self._conditions = tick, {}, []
        for domain, (placement, read) in enumerate(zip(placements, gpus, strict=True)):
            if read is None:
                continue
            racks = placement.rack + tree.heads[domain]
            unlisted = np.array([job.name.startswith(UNKNOWN_PREFIX) for job in placement.jobs])
            busy = read.power.values > _BUSY * placement.gpus * tree.max_cap_w[racks]
            busy &= unlisted[placement.job] & (read.power.covered_ms > 0)
            since = {rack: before.get(rack, tick) for rack in racks[busy].tolist()}
            self._busy_since |= since
            if names := [tree.names[x] for x, at in since.items() if tick - at >= _PATIENCE_S]:
                summary = (
                    f"GPUs in {first_few(names, _NAMES_SHOWN)} are busy, but the list of jobs has "
                    "none on them. Check that it has every user's jobs."
                )
                head = tree.names[tree.heads[domain]]
                alert = Condition("job-unlisted", head, Severity.WARNING, summary)
                self._conditions.append((domain, alert))
        return self._conditions
