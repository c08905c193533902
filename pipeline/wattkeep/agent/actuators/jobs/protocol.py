"""What the job agent needs of a scheduler.

All that the agent does is marked in the scheduler itself, with the time at which it lapses. So the
agent keeps no state, any copy of it can undo what another did, and nothing unmarked is ever undone.
"""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Protocol, Self

from wattkeep.ingest.inventory.jobs.record import JobRecord
from wattkeep.model.jobs import ShedMethod


class Phase(StrEnum):
    WARNED = "warned"
    STOPPING = "stopping"
    STOPPED = "stopped"
    OVERRULED = "overruled"
    """Someone else let it run again, so it is never stopped a second time."""


MARK = re.compile(rf" ?wattkeep:({'|'.join(Phase)}):([0-9]{{1,11}}):([0-9]{{1,11}})")


@dataclass(frozen=True)
class Mark:
    phase: Phase
    due: int
    """When the job is to stop."""
    until: int

    def __str__(self) -> str:
        return f"wattkeep:{self.phase}:{self.due}:{self.until}"

    @classmethod
    def found_in(cls, text: str) -> Self | None:
        found = MARK.search(text)
        return cls(Phase(found[1]), int(found[2]), int(found[3])) if found else None


@dataclass(frozen=True)
class SeenJob:
    name: str
    hosts: Collection[str]
    is_running: bool
    mark: Mark | None
    record: JobRecord | None = None
    """Where a name can pass to another job, what now bears it."""
    part_names: Collection[str] = ()
    """A command may name a heterogeneous job by any of its parts."""


@dataclass(frozen=True)
class SchedulerState:
    nodes: Collection[str]
    closed_until: Mapping[str, float]
    """The nodes that wattkeep has closed."""
    jobs: Collection[SeenJob]
    """Those that run or are marked."""


class JobActuator(Protocol):
    """Each method raises InputError. Those that write are about the latest `read`."""

    name: str

    async def read(self) -> SchedulerState: ...

    async def close_nodes(self, until: Mapping[str, float]) -> None:
        """Have these nodes closed, each until its time, and no others."""

    async def warn(self, job: str, method: ShedMethod, mark: Mark) -> None:
        """Signal the job, and mark it. Where the signal also begins the stop, that is all."""

    async def stop(self, job: str, method: ShedMethod) -> None: ...

    async def set_mark(self, job: str, mark: Mark) -> None: ...

    async def release(self, job: str, resume: bool) -> None:
        """Take its mark away. With `resume`, first let it run again."""
