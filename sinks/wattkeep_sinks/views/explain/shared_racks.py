"""The cap that hosts really wrote for a job whose GPUs could not be told from others'.

Such GPUs take the lowest cap of their rack's jobs. A change that a job took from another keeps
that other's name in `job`.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from operator import attrgetter, itemgetter
from typing import NamedTuple

from msgspec.structs import replace

from wattkeep.model.messages.reports import Cause
from wattkeep.model.messages.results import CapChange
from wattkeep.store.queries.jobs import sharing
from wattkeep.store.reading import Run

_tick = attrgetter("tick")
_OPEN = 2**63
"""The stop of a span that has not ended."""


class Sharing(NamedTuple):
    """A span in which some GPUs of a job were unidentified."""

    start: int
    stop: int
    rack: str
    others: tuple[str, ...]


def read_sharing(run: Run) -> dict[str, list[Sharing]]:
    """By job."""
    rows = sharing(run)
    spans = defaultdict(list)
    for rack, of_rack in groupby(rows, itemgetter("rack")):
        stop = _OPEN
        for start, of_tick in groupby(of_rack, itemgetter("tick")):
            jobs = {row["job"]: row["unidentified_gpus"] for row in of_tick}
            for job in filter(jobs.get, jobs):
                spans[job].append(Sharing(start, stop, rack, tuple(jobs.keys() - {job})))
            stop = start
    return spans


def shared_rack(run: Run, job: str, other: str, tick: int) -> str | None:
    """A rack in which `job` had unidentified GPUs beside those of `other`."""
    spans = read_sharing(run).get(job, ())
    return next((s.rack for s in spans if s.start <= tick < s.stop and other in s.others), None)


def written_changes(
    job: str, gpus: int, spans: Sequence[Sharing], changes: Mapping[str, Sequence[CapChange]]
) -> Iterator[CapChange]:
    """Each change of the lowest cap on any of a job's GPUs. `changes` are by job, in time order."""
    ticks = {change.tick for change in changes.get(job, ())}
    for span in spans:
        ticks |= {span.start, span.stop}
        for other in span.others:
            of_other = changes.get(other, ())
            first, last = (bisect_right(of_other, at, key=_tick) for at in span[:2])
            ticks.update(map(_tick, of_other[first:last]))
    upcoming = sorted(spans, reverse=True)
    current: list[Sharing] = []
    before: CapChange | None = None
    for tick in sorted(ticks - {_OPEN}):
        while upcoming and upcoming[-1].start <= tick:
            current.append(upcoming.pop())
        current = [span for span in current if tick < span.stop]
        others = sorted({other for span in current for other in span.others})
        now = _lowest((changes.get(name, ()) for name in (job, *others)), tick)
        previous_w = before.cap_w if before else None
        if now and now.cap_w != previous_w:
            yield replace(now, tick=tick, gpus=gpus, previous_w=previous_w)
        elif before and not now:
            yield replace(before, tick=tick, cap_w=None, previous_w=previous_w, cause=Cause.RELEASE)
        before = now


def _lowest(histories: Iterable[Sequence[CapChange]], tick: int) -> CapChange | None:
    """The change behind the lowest cap that stands at a tick. Among equals, the first."""
    in_force = [
        history[after - 1]
        for history in histories
        if (after := bisect_right(history, tick, key=_tick))
    ]
    capped = [change for change in in_force if change.cap_w is not None]
    return min(capped, key=lambda change: change.cap_w or 0, default=None)
