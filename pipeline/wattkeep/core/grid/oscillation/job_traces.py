"""What each job has drawn in each domain, over the last few minutes."""

from dataclasses import dataclass

import numpy as np

from wattkeep.model.arrays import F32, F64, I64
from wattkeep.model.messages.reports import DomainReport, JobLoads
from wattkeep.model.state import Processor, Stored, stored, stored_as

KEPT_S = 256


@stored_as("job_index")
@dataclass(frozen=True)
class JobIndex:
    """Indexes the site's jobs by group: the GPUs that one job has in one domain."""

    names: tuple[str, ...]
    present: frozenset[str]
    """The same names, for look-up."""
    job: I64
    """For each group, an index into `names`."""
    domain: I64
    gpus: F64


class _Trace(Stored, tag="job_trace"):
    """One domain's watts a GPU, as a ring of ticks × jobs. NaN is a second without a reading."""

    key: int | None = stored("key")
    names: list[str] = stored("names")
    gpus: list[int] = stored("gpus")
    draw_w: F32 = stored("draw_w")
    tick: int = stored("tick")

    def __init__(self) -> None:
        self.key = None
        self.names = []
        self.gpus = []
        self.draw_w = np.zeros((KEPT_S, 0), np.float32)
        self.tick = -KEPT_S

    def set_placement(self, loads: JobLoads) -> None:
        """Jobs that stay keep their past, and jobs that have left are forgotten."""
        before = {name: column for column, name in enumerate(self.names)}
        self.key, self.gpus = loads.key, loads.gpus.tolist()
        self.names = [job.name for job in loads.jobs]
        padded_w = np.column_stack([self.draw_w, np.full(KEPT_S, np.nan, np.float32)])
        self.draw_w = padded_w[:, [before.get(name, -1) for name in self.names]]

    def read(self, ticks: I64) -> F32:
        draw_w = self.draw_w[ticks % KEPT_S]
        draw_w[ticks > self.tick] = np.nan
        return draw_w


class JobTraces(Processor, tag="job_traces"):
    """A tick costs one row copy for each domain. All other work waits until someone asks."""

    _traces: list[_Trace] = stored("traces")
    _job_index: JobIndex | None = stored("job_index")

    def __init__(self, domains: int) -> None:
        self._traces = [_Trace() for _ in range(domains)]
        self._job_index = None

    def add(self, tick: int, report: DomainReport) -> None:
        trace, loads = self._traces[report.domain], report.loads
        if loads.key != trace.key or len(loads.jobs) != len(trace.names):
            trace.set_placement(loads)
            self._job_index = None
        if tick > trace.tick + 1:
            trace.draw_w[np.arange(max(trace.tick + 1, tick - KEPT_S), tick) % KEPT_S] = np.nan
        # A silent domain reports its jobs' worst case, which is no reading.
        trace.draw_w[tick % KEPT_S] = loads.draw_w if report.coverage > 0 else np.nan
        trace.tick = tick

    def extend(self, last: int, report: DomainReport, power_w: F64) -> None:
        """Take the ticks up to `last`, which differ from the report only in the domain's power."""
        trace, change_w = self._traces[report.domain], power_w[-KEPT_S:, None] - report.power_w
        ticks = np.arange(last + 1 - len(change_w), last + 1)
        # Only a bare site's power changes, and all of it is its one job's.
        trace.draw_w[ticks % KEPT_S] = (
            report.loads.draw_w + change_w / report.loads.gpus.sum().clip(1)
        )
        trace.tick = last

    @property
    def job_index(self) -> JobIndex:
        if self._job_index is None:
            index: dict[str, int] = {}
            rows = [
                (index.setdefault(name, len(index)), domain, gpus)
                for domain, trace in enumerate(self._traces)
                for name, gpus in zip(trace.names, trace.gpus, strict=True)
            ]
            job, domain, gpus = np.array(rows, np.int64).reshape(-1, 3).T
            self._job_index = JobIndex(
                tuple(index), frozenset(index), job, domain, gpus.astype(np.float64)
            )
        return self._job_index

    def draw_w(self, domain: int | None, ticks: I64) -> F64:
        """Groups × ticks, for one domain or for all. A missing second holds the group's mean."""
        traces = self._traces if domain is None else [self._traces[domain]]
        draw_w = np.hstack([trace.read(ticks) for trace in traces]).T.astype(np.float64)
        known = np.isfinite(draw_w)
        if known.all():
            return draw_w
        mean_w = draw_w.sum(axis=1, where=known) / np.maximum(known.sum(axis=1), 1)
        return np.where(known, draw_w, mean_w[:, None])
