"""Telemetry, sealed a second at a time. A tick is the Unix second at which its frame begins."""

from collections.abc import Sequence
from enum import IntEnum, IntFlag, StrEnum
from typing import TypeAlias

import msgspec
import numpy as np

from wattkeep.model.arrays import F32, I32, U8, U16, U32
from wattkeep.model.jobs import Placement
from wattkeep.model.messages.conditions import Condition
from wattkeep.model.state import stored_as

TICK_MS = 1000


@stored_as("origin")
class Origin(StrEnum):
    """Where data came from. Only what is live may reach hardware, or page unasked."""

    LIVE = "live"
    SIMULATED = "simulated"
    REPLAYED = "replayed"


class Message(msgspec.Struct, frozen=True, tag_field="type"):
    """Anything that may cross the wire. Nobody changes a message's arrays once it is made."""

    tick: int


@stored_as("readings")
class Readings(msgspec.Struct, frozen=True):
    """A row of sensors over one tick. Each holds its last reading until the next arrives."""

    values: F32
    """The mean over the covered part of the tick. Finite, and meaningless where none is."""
    covered_ms: U16
    """The validity mask: how much of the tick the sensor had a value for. Zero is absent."""
    age_ms: U32
    """From the newest reading to the end of the tick."""

    def __len__(self) -> int:
        return len(self.values)

    def cut(self, start: int, stop: int) -> "Readings":
        span = slice(start, stop)
        return Readings(self.values[span], self.covered_ms[span], self.age_ms[span])


def absent_readings(count: int) -> Readings:
    return Readings(
        np.zeros(count, np.float32), np.zeros(count, np.uint16), np.zeros(count, np.uint32)
    )


def join_readings(parts: Sequence[Readings]) -> Readings:
    if len(parts) == 1:
        return parts[0]
    return Readings(
        np.concatenate([part.values for part in parts]),
        np.concatenate([part.covered_ms for part in parts]),
        np.concatenate([part.age_ms for part in parts]),
    )


class Throttle(IntFlag):
    """Why GPUs say that they are slowed."""

    CAP = 1
    THERMAL = 2
    BRAKE = 4


@stored_as("gpu_readings")
class GpuReadings(msgspec.Struct, frozen=True):
    """What the hosts say, for each slot of the placement."""

    power: Readings
    """Watts of all the slot's GPUs together."""
    applied_w: F32
    """The highest limit in force on one of them; zero if unknown. As old as `power`."""
    throttle: U8
    silent: F32 | None = None
    """How many of the slot's GPUs did not report. Only a rack with no sensor has figures then."""
    median_w: F32 | None = None
    """The median limit, where the slot's GPUs differ in theirs; otherwise zero."""


@stored_as("cooling_readings")
class CoolingReadings(msgspec.Struct, frozen=True):
    """The latest of each cooling sensor, however old. The stage judges their age."""

    layout: int
    """The domain's entry in `CoolingLayout.digests`."""
    sensors: Readings


class PortState(IntEnum):
    UP = 0
    DOWN = 1
    ADMIN_DOWN = 2


WITNESSES_AGREE_S = 300
"""By then every collector has told of a port's down."""


class Counter(IntEnum):
    """What `NicFrame.counts` counts. Vendors' many names map onto these."""

    DOWNS = 0
    ERRORS = 1
    """Uncorrected: CRC and symbol errors."""
    RESETS = 2
    """The port's counters started again from zero."""
    SATURATED = 3
    """A counter stands at its maximum, and so says nothing."""
    TRANSITIONS = 4
    """Changes of carrier, in either direction."""


@stored_as("link_states")
class LinkStates(msgspec.Struct, frozen=True):
    link: I32
    state: U8


@stored_as("link_counts")
class LinkCounts(msgspec.Struct, frozen=True):
    link: I32
    counter: U8
    rise: U32


@stored_as("heard_ports")
class HeardPorts(msgspec.Struct, frozen=True):
    """News of ports that are in no network of the site. A `link` is a position in `names`."""

    owners: tuple[str, ...]
    """The host or switch of each."""
    names: tuple[str, ...]
    states: LinkStates | None = None
    counts: LinkCounts | None = None


@stored_as("job_progress")
class JobProgress(msgspec.Struct, frozen=True):
    """What a training job says of itself."""

    job: str
    step_s: float
    span_s: float
    """Its mean step, and the time that this is the mean of. Both are zero while it takes none."""
    saved_at: int
    """When its last checkpoint was done, or 0."""
    floor_w: float = 0.0
    """The least that one of its GPUs has been measured to hold in a wait, or 0."""

    @property
    def is_stepping(self) -> bool:
        """Any user of a host can send these figures, so absurd ones count as none."""
        return all(1e-6 <= each <= 1e6 for each in (self.step_s, self.span_s))


class PowerFrame(Message, frozen=True, tag="power_frame"):
    """One domain for one tick."""

    domain: int
    origin: Origin
    layout: int
    """The domain's entry in `SensorLayout.digests`."""
    sensors: Readings
    placement: Placement
    gpus: GpuReadings | None = None
    fast_w: F32 | None = None
    """The domain's total at even steps through the tick, where a meter is that fast."""
    interval_ms: int = TICK_MS
    """How often the total is really measured, which bounds the frequencies that it can show."""
    conditions: tuple[Condition, ...] = ()
    """What only the reader or the gateway can see, such as a power field that has vanished."""
    members: tuple[tuple[str, ...], ...] = ()
    """For each slot, what `JobAssignment.members` is to say. Empty if no rack is shared."""
    cooling: CoolingReadings | None = None
    """Only where the site has cooling, and only on the ticks that end a sample."""
    ports: HeardPorts | None = None
    """Only in the first domain's frames."""
    progress: tuple[JobProgress, ...] = ()


@stored_as("path_counts")
class PathCounts(msgspec.Struct, frozen=True):
    """Packets by path, which is a pair of NICs and an entropy value."""

    source: I32
    destination: I32
    entropy: U32
    sent: U32
    lost: U32
    trimmed: U32
    marked: U32


class NicFrame(Message, frozen=True, tag="nic_frame"):
    """One network for one tick: what changed, what counted, and a rotating refresh of states."""

    network: int
    origin: Origin
    layout: int
    """`Network.digest`."""
    states: LinkStates | None = None
    counts: LinkCounts | None = None
    paths: PathCounts | None = None
    chunk: int = 0
    chunks: int = 1
    """A busy tick is cut into chunks that each fit one message."""


Frame: TypeAlias = PowerFrame | NicFrame
