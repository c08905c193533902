"""What training jobs say of their progress through their hosts' agents, from GPUs to jobs."""

import math
from collections import defaultdict
from collections.abc import Mapping

from wattkeep.ingest.formats.metrics.parsing import Metric
from wattkeep.ingest.framing.gpu_jobs import GpuJobMap
from wattkeep.ingest.mapping.devices import Devices
from wattkeep.model.messages.frames import JobProgress

TRAINING_METRIC = "wattkeep_training"

_STANDS_S = 10
_FIELDS = "step_s", "span_s", "saved_at", "floor_w"


def read_progress(metric: Metric, devices: Devices, tick: int) -> tuple[int, JobProgress]:
    """Of one GPU, whose job is not yet known. Raises ValueError."""
    figures = [metric.fields.get(name, 0) for name in _FIELDS]
    step_s, span_s, saved_at, floor_w = numbers = [
        math.nan if isinstance(each, str) else float(each) for each in figures
    ]
    if not all(0 <= each < math.inf for each in numbers):
        raise ValueError(f"{TRAINING_METRIC}: {', '.join(_FIELDS)} must be numbers of 0 or more")
    if saved_at > tick + _STANDS_S:
        raise ValueError(f"{TRAINING_METRIC}: saved_at is in the future; check the job's clock")
    host = devices.rename(metric.tags.get("host", ""))
    gpu = devices.gpu(f"{host}/{metric.tags.get('gpu', '0')}")
    return gpu, JobProgress("", step_s, span_s, int(saved_at), floor_w)


class TrainingReports:
    def __init__(self, gpu_jobs: GpuJobMap) -> None:
        self._gpu_jobs = gpu_jobs
        self._standing: dict[int, tuple[int, tuple[int, str], JobProgress]] = {}

    def step(
        self, tick: int, news: Mapping[int, JobProgress]
    ) -> dict[int, tuple[JobProgress, ...]]:
        """By domain. A report stays with the job that had its GPU when it came."""
        self._standing = {k: v for k, v in self._standing.items() if tick - v[0] <= _STANDS_S}
        for gpu, progress in news.items():
            if owner := self._gpu_jobs.job_on(gpu):
                self._standing[gpu] = tick, owner, progress
        by_job = defaultdict(list)
        for _, owner, progress in self._standing.values():
            by_job[owner].append(progress)
        found = defaultdict(list)
        for (domain, job), own in sorted(by_job.items()):
            step_s, span_s = max((each.step_s, each.span_s) for each in own)
            floor_w = min((each.floor_w for each in own if each.floor_w), default=0.0)
            saved_at = max(each.saved_at for each in own)
            found[domain].append(JobProgress(job, step_s, span_s, saved_at, floor_w))
        return {domain: tuple(own) for domain, own in found.items()}
