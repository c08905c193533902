"""A job as its scheduler tells of it, before it is matched with a site."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from wattkeep.model.names import printable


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
