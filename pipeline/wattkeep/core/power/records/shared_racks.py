"""GPUs whose job cannot be told, as on a host that two jobs share with no labels on its metrics.

Their agent gives them the lowest cap of their rack's jobs, and their readings belong to no job.
The record has to say so, or it would show a cap and a draw that the job never had.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from wattkeep.model.arrays import I64, Bools
from wattkeep.model.jobs import Placement
from wattkeep.model.messages.frames import Origin, PowerFrame
from wattkeep.model.messages.results import JobSharing
from wattkeep.model.state import Processor, stored
from wattkeep.model.topology.tree import Tree

_Jobs = tuple[tuple[str, int], ...]
"""The jobs of one rack, and how many GPUs of each are unidentified."""


class SharedRacks(Processor, tag="shared_racks"):
    _recorded: dict[str, _Jobs] = stored("recorded")
    """By rack, for those that have unidentified GPUs."""

    def __init__(self, tree: Tree, host_gpus: Mapping[str, int]) -> None:
        self._tree, self._host_gpus = tree, host_gpus
        self._recorded = {}
        self._seen: dict[int, object] = {}
        self._unidentified: dict[int, Bools] = {}
        """By the position of the domain, for those that have any: a flag for each slot."""

    def follow(self, row: Sequence[PowerFrame | None]) -> list[JobSharing]:
        results = []
        for i, frame in enumerate(row):
            # A simulated host knows its job.
            if frame is None or frame.origin is not Origin.LIVE:
                continue
            if self._seen.get(i) != (seen := (frame.placement.key, frame.members)):
                self._seen[i] = seen
                results += self._take(i, frame)
        return results

    def open_results(self, since: int) -> Iterator[JobSharing]:
        for rack, jobs in self._recorded.items():
            names, gpus = zip(*jobs, strict=True)
            yield JobSharing(since, (rack,) * len(jobs), names, np.array(gpus, np.int32))

    def unidentified(self, placements: Sequence[Placement]) -> Bools | None:
        """The slots with such GPUs. None if there are none."""
        if not self._unidentified:
            return None
        none = [np.zeros(len(each.job), np.bool_) for each in placements]
        return np.concatenate([self._unidentified.get(i, each) for i, each in enumerate(none)])

    def reporting(
        self, row: Sequence[PowerFrame | None], placements: Sequence[Placement]
    ) -> Bools | None:
        """Those of the `unidentified` slots whose GPUs all report."""
        if not self._unidentified:
            return None
        parts = [np.zeros(len(each.job), np.bool_) for each in placements]
        for i, flags in self._unidentified.items():
            if (frame := row[i]) and frame.gpus and frame.gpus.silent is not None:
                parts[i] = flags & (frame.gpus.silent <= 0)
        return np.concatenate(parts)

    def _take(self, position: int, frame: PowerFrame) -> list[JobSharing]:
        placement, counts = frame.placement, self._count(frame)
        self._unidentified.pop(position, None)
        if counts.any():
            self._unidentified[position] = counts > 0
        elif not self._recorded:
            return []
        racks: dict[str, _Jobs] = defaultdict(tuple)
        places = placement.rack + self._tree.heads[position]
        for rack, job, count in zip(places, placement.job, counts.tolist(), strict=True):
            racks[self._tree.names[rack]] += ((placement.jobs[job].name, count),)
        rows = []
        for name, jobs in racks.items():
            before = self._recorded.pop(name, None)
            if any(count for _, count in jobs):
                self._recorded[name] = jobs
            if self._recorded.get(name) != before:
                rows += [(name, job, count) for job, count in jobs]
        if not rows:
            return []
        names, job_names, gpus = zip(*rows, strict=True)
        return [JobSharing(frame.tick, names, job_names, np.array(gpus, np.int32))]

    def _count(self, frame: PowerFrame) -> I64:
        """For each slot of a shared rack, the GPUs that its list of members lacks."""
        placement = frame.placement
        jobs_in = Counter(placement.rack.tolist())
        shared = np.array([jobs_in[rack] > 1 for rack in placement.rack.tolist()], np.bool_)
        # A member is a whole host, or one GPU as `host/index`.
        listed = [sum(self._host_gpus.get(name, 1) for name in names) for names in frame.members]
        return np.asarray(np.maximum(placement.gpus - (listed or 0), 0) * shared, np.int64)
