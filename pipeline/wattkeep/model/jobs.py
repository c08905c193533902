"""Jobs, and where their GPUs stand."""

import hashlib
from collections.abc import Iterable
from enum import StrEnum

import msgspec
import numpy as np
from msgspec.structs import force_setattr
from numpy.typing import ArrayLike

from wattkeep.model.arrays import F64, I32
from wattkeep.model.speed_curves import SPEED_CURVES, SpeedCurve, parse_speed_curve
from wattkeep.model.state import stored_as

LOWEST_PRIORITY = -1_000_000
"""Given to GPUs with no known job."""


LEAST_WEIGHT, MOST_WEIGHT = 0.01, 100.0


@stored_as("job_sharing_terms")
class Sharing(msgspec.Struct, frozen=True, omit_defaults=True):
    """What decides a job's share of a cut within its priority."""

    weight: float = 1.0
    """What its work is worth, GPU for GPU."""
    max_slowdown: float = 1.0
    speed_curve: SpeedCurve = ()
    """Empty is that of its platform. It may be given by name, as in a file."""

    def __post_init__(self) -> None:
        if not (LEAST_WEIGHT <= self.weight <= MOST_WEIGHT and 0 <= self.max_slowdown <= 1):
            raise ValueError(
                f"weight is {LEAST_WEIGHT:g} to {MOST_WEIGHT:g}, and max_slowdown 0 to 1"
            )
        force_setattr(self, "weight", float(self.weight))
        force_setattr(self, "max_slowdown", float(self.max_slowdown))
        if self.speed_curve not in ((), *SPEED_CURVES.values()):
            force_setattr(self, "speed_curve", parse_speed_curve(self.speed_curve))

    @property
    def stated(self) -> "Sharing | msgspec.UnsetType":
        """As a `Job` holds it."""
        return msgspec.UNSET if self == PLAIN_SHARING else self

    def speed(self, cap_share: ArrayLike) -> F64:
        """By its own curve."""
        shares, speeds = np.transpose([(0.0, 0.0), *self.speed_curve])
        return np.asarray(np.interp(np.asarray(cap_share, np.float64), shares, speeds))


PLAIN_SHARING = Sharing()


@stored_as("shed_method")
class ShedMethod(StrEnum):
    """How a job may be stopped when caps cannot free enough power."""

    SUSPEND = "suspend"
    REQUEUE = "requeue"
    EVICT = "evict"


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
    sharing: Sharing | msgspec.UnsetType = msgspec.UNSET
    """Unset where it is plain, which leaves it out of messages, and so out of a site's id."""
    shed: ShedMethod | msgspec.UnsetType = msgspec.UNSET
    """Unset, it is never stopped."""

    @property
    def terms(self) -> Sharing:
        return self.sharing or PLAIN_SHARING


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


IDLE = "idle"
"""In a simulation, the job that holds the racks on which nothing runs."""
UNKNOWN_PREFIX = "unknown@"


def unknown_job(rack: str, gpus: int) -> Job:
    """What stands in for the GPUs of a rack that no known job holds."""
    return Job(UNKNOWN_PREFIX + rack, gpus, LOWEST_PRIORITY)


def digest(*parts: bytes) -> int:
    """A 63-bit hash that is the same in every process."""
    hashed = hashlib.blake2b(b"\0".join(parts), digest_size=8)
    return int.from_bytes(hashed.digest()) >> 1
