"""The site stage's log: what the other stages tell it, and when it must stop waiting."""

import math
from enum import StrEnum
from typing import TypeAlias

import msgspec

from wattkeep.model.arrays import F32, I32, I64, U8
from wattkeep.model.jobs import Job
from wattkeep.model.messages.commands import SiteOrder
from wattkeep.model.messages.conditions import Condition
from wattkeep.model.messages.frames import JobProgress, Message, Origin
from wattkeep.model.state import stored_as


@stored_as("cause")
class Cause(StrEnum):
    """Why a cap has its value."""

    OVERLOAD = "overload"
    STEP = "step"
    """The fast cut: one reading far over the limit."""
    CAPACITY = "capacity"
    """A rack lost a PSU or a feed."""
    RESERVE = "reserve"
    """A device would be over its trigger if a feed were lost."""
    BLIND = "blind"
    """Readings are missing, and their worst case is over the trigger."""
    FALLBACK = "fallback"
    """A whole domain has been silent for too long."""
    CURTAILMENT = "curtailment"
    RAMP = "ramp"
    """A new job starts low, and climbs at the grid operator's ramp."""
    START = "start"
    """The job is idle or new, and its breakers could not bear more until a cut would land."""
    SHARING = "sharing"
    """Its watts do more work in other jobs under a full device."""
    OVERHEAT = "overheat"
    """A rack's hottest GPU is over its limit."""
    COOLANT = "coolant"
    """A rack's loop has lost its flow."""
    RELEASE = "release"


@stored_as("demand")
class Demand(msgspec.Struct, frozen=True):
    """The cap that one device needs on one job."""

    job: str
    cap_w: int
    cause: Cause
    device: str
    reading_w: int
    limit_w: int


@stored_as("job_loads")
class JobLoads(msgspec.Struct, frozen=True):
    """The jobs of one domain, in its placement's order. Watts are for one GPU."""

    key: int
    """The placement's."""
    jobs: tuple[Job, ...]
    gpus: I32
    min_cap_w: I32
    max_cap_w: I32
    draw_w: F32
    applied_w: F32
    """Zero if unknown."""
    throttle: U8
    ceiling_w: I32
    """How high the cap may rise. Unlike a demand, this never lowers it."""
    read_gpus: F32 | None = None
    read_w: F32 | None = None
    """How many GPUs had a reading, and their watts together. None if all did: otherwise `draw_w`
    holds worst cases."""
    beyond_fallback: U8 | None = None
    """1 for a job with GPUs under a device that no cap fits. None if there is no such device."""
    platforms: I64 | None = None
    size: F32 | None = None
    """On a site with several platforms: each job's set of them in this domain, and the mean of
    `Slots.size`. Limits and demands are then in watts of that set's scale."""
    fallback_share: F32 | None = None
    """The share of their highest limit that is safe with no controller, by the meters."""
    start_cap_w: I32 | None = None
    """For a job that is idle or new, and otherwise `NO_LIMIT_W`. None if no job needs one."""
    dark: U8 | None = None
    """1 for a job with GPUs that have lost their power. None if there is no such job."""


BUDGET_EVERY_S = 7


@stored_as("budgets")
class Budgets(msgspec.Struct, frozen=True):
    """A domain's full devices, and how their watts are spent. Sent every `BUDGET_EVERY_S`."""

    devices: tuple[str, ...]
    reading_w: F32
    limit_w: F32
    spare_w: F32
    """For each device."""
    device: I32
    job: I32
    """For each claim: a place in `devices`, in order, and one in the report's jobs."""
    gpus: F32
    level_w: F32
    wanting: U8
    """The watts per GPU that the device counts on, and whether the job would draw more."""


@stored_as("shortage")
class Shortage(msgspec.Struct, frozen=True):
    """A device or line that is over its limit with every job at its floor."""

    limit: int
    """A place in the arrays of its `Room`."""
    margin_w: float
    """From Dimmer's target to the limit."""
    job: I32
    freed_w: F32
    """For each job under it: a place in the report's jobs, and what a stop would take off it."""


@stored_as("room")
class Room(msgspec.Struct, frozen=True):
    """What a domain could still take, for its devices and then its lines. NaN is unknown."""

    line_w: F32
    """Where Dimmer would begin to cut."""
    room_w: F32
    """What new jobs may add."""
    floor_room_w: F32
    """What would be left under Dimmer's target, with every job at its floor."""
    yield_w: float
    """What the domain's jobs may be made to give up for new ones."""
    job_floor_w: F32
    job_freed_w: F32
    """For each of the report's jobs: its watts at its floor, and those that a stop would free."""
    shortages: tuple[Shortage, ...] = ()


@stored_as("cooling_totals")
class CoolingTotals(msgspec.Struct, frozen=True):
    """One sample of one domain. NaN is unknown."""

    facility_w: float
    it_w: float
    heat_w: float
    cooling_w: float
    water_l_per_min: float
    die_c: float


class DomainReport(Message, frozen=True, tag="domain_report"):
    domain: int
    origin: Origin
    power_w: float
    """What was measured at the MSB, or under it."""
    bound_w: int
    """The same with everything unmeasured at its worst case."""
    coverage: float
    """The share of the domain that `power_w` accounts for. Zero is a silent domain."""
    covered_s: float
    loads: JobLoads
    demands: tuple[Demand, ...] = ()
    conditions: tuple[Condition, ...] = ()
    fast_w: F32 | None = None
    interval_ms: int = 1000
    mean_7s_w: float = math.nan
    cooling: CoolingTotals | None = None
    budgets: Budgets | None = None
    room: Room | None = None
    progress: tuple[JobProgress, ...] = ()


class FabricReport(Message, frozen=True, tag="fabric_report"):
    network: int
    origin: Origin
    conditions: tuple[Condition, ...] = ()


class Deadline(Message, frozen=True, tag="deadline"):
    """Decide this tick, and all before it, with what has come."""


class Late(Message, frozen=True, tag="late"):
    """In a recording: this domain's report came after its tick was decided."""

    domain: int


class Skipped(Message, frozen=True, tag="skipped"):
    """In a recording: the ticks from this one to `last` were never decided."""

    last: int


Miss: TypeAlias = Late | Skipped
SiteRecord: TypeAlias = DomainReport | FabricReport | Deadline | SiteOrder
