"""The two metrics by which a writer of samples tells the gateway what no collector would."""

from wattkeep.ingest.formats.metrics.parsing import Metric
from wattkeep.model.errors import unknown
from wattkeep.model.jobs import LOWEST_PRIORITY, Job
from wattkeep.model.topology.tree import Tree

JOB_METRIC = "wattkeep_job"
"""A job's share of a rack. Those of one tick replace all that the rack held before."""
TICK_METRIC = "wattkeep_tick"
"""One of a writer's streams has nothing more for this tick."""


def read_job(metric: Metric, tree: Tree) -> tuple[int, Job, int]:
    """The rack, the job and its GPUs there. Raises ValueError."""
    rack, name = metric.tags.get("rack", ""), metric.tags.get("job", "")
    if rack not in tree.index:
        raise ValueError(f"{JOB_METRIC}: {unknown('rack', rack, ())}")
    if not name or not name.isprintable():
        raise ValueError(f'{JOB_METRIC}: the tag "job" needs one line of text')
    job = Job(
        name,
        _whole(metric, "job_gpus", 1, 2**31),
        _whole(metric, "priority", LOWEST_PRIORITY, 2**40),
        metric.fields.get("pretraining") is True,
        _whole(metric, "min_cap_w", 0, 10**6),
    )
    return tree.index[rack], job, _whole(metric, "gpus", 1, 2**31)


def read_tick(metric: Metric) -> tuple[str, int]:
    """The stream's name, and how many there are. Raises ValueError."""
    return metric.tags.get("part", ""), _whole(metric, "parts", 1, 4096)


def _whole(metric: Metric, field: str, lowest: int, highest: int) -> int:
    value = metric.fields.get(field, 0)
    if isinstance(value, str) or not lowest <= value <= highest:
        raise ValueError(f"{metric.name}: {field} must be a number from {lowest:,} to {highest:,}")
    return int(value)
