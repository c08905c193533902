"""What wattkeep tells hosts, and what operators tell wattkeep.

A command is absolute and leased: it states the whole wanted state, so losing or repeating one is
harmless, and it lapses at a time counted from its frame, so a backlog cannot act.
"""

from typing import TypeAlias

import msgspec

from wattkeep.model.arrays import F32, I32
from wattkeep.model.jobs import ShedMethod
from wattkeep.model.messages.frames import Message, Origin

NO_LIMIT_W = 2**31 - 1
"""Stands for the highest limit of hardware that is unknown."""


class Staging(msgspec.Struct, frozen=True):
    """What hosts do by themselves when a job starts or stops, for the grid's sake."""

    start_cap_w: int
    start_floor_w: int
    """For a job that no command lists yet."""
    stop_floor_w: int
    stop_ramp_w_per_s: float
    """After a job, its GPUs are filled to the lower of this floor and their draw, and ramp down."""


class CapCommand(Message, frozen=True, tag="cap_command"):
    """The limit of every GPU of each job. Sent every tick, which renews the lease."""

    origin: Origin
    expires: int
    jobs: tuple[str, ...]
    cap_w: I32
    floor_w: I32
    """Hosts fill gaps in the work up to this. Never above the cap; zero for none."""
    fallback_w: I32
    """What the job may draw once the lease has run out."""
    staging: Staging | None = None
    scales: tuple[str, ...] = ()
    """For each job that runs on several platforms, the one whose watts these are, and for each
    other job nothing. Empty if there is no such job."""


class RerouteCommand(Message, frozen=True, tag="reroute_command"):
    """The links of one network to keep out of all path sets. NICs spray over the rest."""

    origin: Origin
    expires: int
    network: int
    denied: I32
    """A NIC replaces a denied path with another of the same plane, and keeps probing the link."""
    plane_weight: F32 | None = None
    """The share of its traffic that a NIC sends on each plane that it can use."""
    layout: int = 0
    """`Network.digest`, for a fabric of cables."""
    down: I32 | None = None
    """On a fabric of cables, the links that are down by their own state."""


class Shed(msgspec.Struct, frozen=True):
    """A job that is to be warned now, and stopped at a moment."""

    job: str
    method: ShedMethod
    at: int
    device: str
    """What lacks the power."""


OPEN = -1


class JobCommand(Message, frozen=True, tag="job_command"):
    """Where jobs may start, and which must stop. A job that it does not list may run.

    Its arrays follow the site's `RoomLayout`.
    """

    origin: Origin
    expires: int
    layout: int
    """That layout's digest."""
    line_w: F32
    room_w: F32
    """For each limit: where Dimmer would cut, and what new jobs may add. NaN is unknown."""
    closed_by: I32
    """For each rack: the limit that lets no job start there, or `OPEN`."""
    shed: tuple[Shed, ...] = ()


Command: TypeAlias = CapCommand | RerouteCommand | JobCommand


class JobAssignment(Message, frozen=True, tag="seats"):
    """Tells the hosts of one domain which job's cap is theirs. Signed like a command.

    Each entry is one job in one rack. It is sent when jobs move, and again every few ticks.
    """

    origin: Origin
    expires: int
    domain: int
    rack: tuple[str, ...]
    job: tuple[str, ...]
    members: tuple[tuple[str, ...], ...]
    """In a rack that jobs share, the job's GPUs that are known, as `host` or `host/index`."""


ForHosts: TypeAlias = Command | JobAssignment
"""All that is signed and leased."""


class OperatorOrder(Message, frozen=True, kw_only=True):
    issued_ms: int = 0
    """By the sender's clock. It is signed with the rest, so a copy cannot be sent again later."""
    by: str = ""
    """Who gave it, in the sender's own words. The stage that takes it adds the key that signed."""


class Freeze(OperatorOrder, frozen=True, tag="freeze"):
    """From this tick no cap rises. Cuts that protect a device still happen."""


class Resume(OperatorOrder, frozen=True, tag="resume"):
    """Ends a freeze."""


class EndCurtail(OperatorOrder, frozen=True, tag="end_curtail"):
    """Ends a curtailment early, at its own ramp."""

    id: str = ""
    """With none: those with none that have begun, or else the next such."""


class Curtail(OperatorOrder, frozen=True, tag="curtail"):
    """Hold the site at or under a power from `start` to `end`, ramping before and after."""

    power_w: int
    start: int
    end: int
    ramp_w_per_s: float
    id: str = ""
    """It replaces the one with this id. With none, it replaces those with none that it overlaps."""

    def replaces(self, other: "Curtail") -> bool:
        overlaps = self.start < other.end and other.start < self.end
        return self.id == other.id and (bool(self.id) or overlaps)


class Maintenance(OperatorOrder, frozen=True, tag="maintenance"):
    """From `start` to `end`, faults of what matches are routed around, and raise nothing."""

    network: int
    start: int
    end: int
    match: tuple[str, ...]
    """Names of links, hosts or switches, with `*` for any text."""


class Silence(OperatorOrder, frozen=True, tag="silence"):
    """From `start` to `end`, nobody is paged about these places, unless a breaker is at risk."""

    start: int
    end: int
    match: tuple[str, ...]
    rules: tuple[str, ...] = ()
    """Only alerts of these, with `*` for any text. With none, it is a maintenance window."""


class Acknowledge(OperatorOrder, frozen=True, tag="acknowledge"):
    """Someone is seeing to this alert, so its incident is quiet until it worsens or ends."""

    alert: str
    """Its id, or a rule or a subject for all of theirs that are firing."""


class Reload(OperatorOrder, frozen=True, tag="reload"):
    """From this tick, decide with another site and settings. It goes to every stage."""

    setup: bytes


class Receipt(Message, frozen=True, tag="receipt"):
    """One stage's answer to an order."""

    order: str
    """A digest of the order's bytes."""
    kind: str
    stage: str
    key_id: str | None
    refusal: str | None


SiteOrder: TypeAlias = Freeze | Resume | Curtail | EndCurtail | Silence | Acknowledge
Order: TypeAlias = SiteOrder | Maintenance
