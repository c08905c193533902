"""A job as its scheduler tells of it, before it is matched with a site."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from wattkeep.model.errors import InputError
from wattkeep.model.jobs import ShedMethod
from wattkeep.model.names import printable
from wattkeep.schema.host_ranges import count_hosts

_MAX_HOSTS_IN_ALL = 2_000_000
_MORE_FOR_EACH_JOB = 100


@dataclass(frozen=True)
class JobRecord:
    name: str
    priority: int = 0
    pretraining: bool = False
    min_cap_w: int = 0
    hosts: Mapping[str, int | None] = field(default_factory=dict)
    """The job's GPUs on each host. None is all that no other job holds."""
    racks: Mapping[str, int | None] = field(default_factory=dict)
    """The same for each rack, where the hosts are not known."""
    start: float = -math.inf
    end: float = math.inf
    """Unix seconds. The job runs up to this moment, but not at it."""
    queue: tuple[str, str] | None = None
    """Its QOS and partition, if the site's `job_classes` are to say how it is treated."""
    sharing: Mapping[str, Any] = field(default_factory=dict)
    """Those fields of `Sharing` that it states. They go before its class's."""
    other_queues: tuple[tuple[str, str], ...] = ()
    """Those of its other parts. It takes the class with the highest priority."""
    pod: tuple[str, str] | None = None
    """The PriorityClass and the namespace of its pods, for `job_classes` likewise."""
    gpu_indices: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    """Which GPUs it has, on those of its `hosts` where the scheduler says."""
    has_slices: bool = False
    """It holds parts of GPUs, so its numbers are rounded up."""
    labels: tuple[str, ...] = ()
    """What an exporter may call it, where its name does not end in that."""
    shed: ShedMethod | None = None
    """Only its class gives this."""

    def runs_at(self, unix_s: float) -> bool:
        return self.start <= unix_s < self.end


def printable_name(text: str) -> str:
    """Users name their jobs freely, and one odd name must not cost the whole list."""
    return printable(text).strip()


def spread(gpus: int | None, places: Sequence[str]) -> dict[str, int | None]:
    """Share a job's GPUs as evenly as they go: a total does not say which host has more."""
    if gpus is None or not places:
        return dict.fromkeys(places)
    each, over = divmod(gpus, len(places))
    return {place: each + (i < over) for i, place in enumerate(places)}


def refuse_too_many_hosts(host_lists: Sequence[str], source: str) -> None:
    """Before any is spelt out, since a few bytes of ranges can name millions. Raises InputError."""
    total, most = 0, _MAX_HOSTS_IN_ALL + _MORE_FOR_EACH_JOB * len(host_lists)
    for text in host_lists:
        # A list that cannot be read is refused with its own line.
        with suppress(ValueError):
            total += count_hosts(text)
    if total > most:
        raise InputError(
            f"{source}: its jobs name {total:,} hosts in all, and the most for so many jobs is "
            f"{most:,}; check their ranges"
        )
