"""Jobs, and where their GPUs stand."""

import hashlib
from collections.abc import Iterable

import msgspec
import numpy as np

from wattkeep.model.arrays import I32
from wattkeep.model.state import stored_as

LOWEST_PRIORITY = -1_000_000
"""Given to GPUs with no known job."""


@stored_as("job")
class Job(msgspec.Struct, frozen=True):
    name: str
    gpus: int
    """In the whole site, not only in the domain that reports it."""
    priority: int = 0
    """Higher is capped later."""
    pretraining: bool = False
    min_cap_w: int = 0
    """The job's own floor. The platform's minimum applies too."""


@stored_as("placement")
class Placement(msgspec.Struct, frozen=True):
    """The jobs of one domain. A slot is the GPUs that one job has in one rack."""

    key: int
    """A digest of the rest, so that a stage sees in one comparison that nothing moved."""
    jobs: tuple[Job, ...]
    job: I32
    """For each slot, an index into `jobs`."""
    rack: I32
    """For each slot, the rack's position among the devices of its domain."""
    gpus: I32


def place(slots: Iterable[tuple[Job, int, int]]) -> Placement:
    """Build a placement from (job, rack, GPUs) rows, keeping their order."""
    index: dict[Job, int] = {}
    rows = [(index.setdefault(job, len(index)), rack, gpus) for job, rack, gpus in slots]
    columns = np.array(rows, np.int32).reshape(-1, 3).T.copy()
    jobs = tuple(index)
    return Placement(digest(msgspec.json.encode(jobs), columns.tobytes()), jobs, *columns)


def unknown_job(rack: str, gpus: int) -> Job:
    """What stands in for the GPUs of a rack that no known job holds."""
    return Job(f"unknown@{rack}", gpus, LOWEST_PRIORITY)


def digest(*parts: bytes) -> int:
    """A 63-bit hash that is the same in every process."""
    hashed = hashlib.blake2b(b"\0".join(parts), digest_size=8)
    return int.from_bytes(hashed.digest()) >> 1
