"""A job's cap changes, grouped into stretches from a first cut to the full release."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, TypeAlias

from wattkeep.model.messages.results import CapChange
from wattkeep.model.units import format_time
from wattkeep.store.queries.jobs import cap_changes, rollup_span
from wattkeep.store.reading import Run
from wattkeep_sinks.views.explain.shared_racks import read_sharing, written_changes

Facts: TypeAlias = dict[str, Any]
"""Plain values only, ready for JSON."""


def is_cut(change: CapChange) -> bool:
    if change.cap_w is None:
        return False
    return change.previous_w is None or change.cap_w < change.previous_w


@dataclass(frozen=True)
class Stretch:
    changes: Sequence[CapChange]
    """Each of them sets a cap."""
    stop: int
    """The tick of the release, or the end of the run."""
    released: bool

    @property
    def start(self) -> int:
        return self.changes[0].tick

    @property
    def deepest(self) -> CapChange:
        return min(self.changes, key=lambda change: change.cap_w or 0)

    def until(self, tick: int) -> list[CapChange]:
        return [change for change in self.changes if change.tick <= tick]

    def modelled_gpu_hours_lost(self) -> float | None:
        """None when the hardware, and so its speed curve, is unknown."""
        spans = pairwise([*(change.tick for change in self.changes), self.stop])
        lost_s = 0.0
        for change, (start, stop) in zip(self.changes, spans, strict=True):
            if change.speed is None:
                return None
            lost_s += change.gpus * (1 - change.speed) * (stop - start)
        return lost_s / 3600

    def facts(self) -> Facts:
        deepest = self.deepest
        return {
            "start": format_time(self.start),
            "end": format_time(self.stop) if self.released else None,
            "duration_s": self.stop - self.start,
            "cuts": sum(map(is_cut, self.changes)),
            "min_cap_w": deepest.cap_w,
            "deepest_at": format_time(deepest.tick),
            "device": deepest.device,
            "cause": deepest.cause.value,
            "modelled_gpu_hours_lost": self.modelled_gpu_hours_lost(),
        }


def read_stretches(run: Run, run_stop: int, job: str | None = None) -> dict[str, list[Stretch]]:
    """By job, in time order. A job that was never capped has no entry."""
    sharing = {name: spans for name, spans in read_sharing(run).items() if job in (None, name)}
    by_job: dict[str, list[CapChange]] = defaultdict(list)
    for change in cap_changes(run, None if sharing else job):
        by_job[change.job].append(change)
    written = {name: changes for name, changes in by_job.items() if job in (None, name)}
    for name, spans in sharing.items():
        gpus = seen["gpus"] if (seen := rollup_span(run, name)) else 0
        written[name] = list(written_changes(name, gpus, spans, by_job))
    return {name: _group(changes, run_stop) for name, changes in written.items() if changes}


def stretch_at(stretches: Iterable[Stretch], tick: int) -> Stretch | None:
    return next((each for each in stretches if each.start <= tick < each.stop), None)


def _group(changes: Iterable[CapChange], run_stop: int) -> list[Stretch]:
    stretches, capped = [], []
    for change in changes:
        if change.cap_w is not None:
            capped.append(change)
        elif capped:
            stretches.append(Stretch(capped, change.tick, released=True))
            capped = []
    return [*stretches, Stretch(capped, run_stop, released=False)] if capped else stretches
