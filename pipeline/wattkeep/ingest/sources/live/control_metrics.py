"""The two metrics by which a writer of samples tells the gateway what no collector would."""

import msgspec

from wattkeep.ingest.formats.metrics.parsing import Metric
from wattkeep.model.errors import unknown
from wattkeep.model.jobs import LOWEST_PRIORITY, PLAIN_SHARING, Job, Sharing
from wattkeep.model.speed_curves import parse_speed_curve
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
        _sharing(metric).stated,
    )
    return tree.index[rack], job, _whole(metric, "gpus", 1, 2**31)


def read_tick(metric: Metric) -> tuple[str, int]:
    """The stream's name, and how many there are. Raises ValueError."""
    return metric.tags.get("part", ""), _whole(metric, "parts", 1, 4096)


def _sharing(metric: Metric) -> Sharing:
    """The tag `speed_curve` is a name, or pairs like `0.5:0.6/0.75:0.9`."""
    stated: dict[str, object] = {
        name: metric.fields[name] for name in ("weight", "max_slowdown") if name in metric.fields
    }
    if not (curve := metric.tags.get("speed_curve", "")) and not stated:
        return PLAIN_SHARING
    try:
        pairs = [tuple(map(float, each.split(":"))) for each in curve.split("/") if ":" in each]
        stated["speed_curve"] = parse_speed_curve(pairs or curve or ())
        return msgspec.convert(stated, Sharing)
    except (ValueError, msgspec.ValidationError) as error:
        raise ValueError(f"{JOB_METRIC}: {error}") from None


def _whole(metric: Metric, field: str, lowest: int, highest: int) -> int:
    value = metric.fields.get(field, 0)
    if isinstance(value, str) or not lowest <= value <= highest:
        raise ValueError(f"{metric.name}: {field} must be a number from {lowest:,} to {highest:,}")
    return int(value)
