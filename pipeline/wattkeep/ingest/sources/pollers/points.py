"""From a profile and an entry of the deployment file to the points to read on one device."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from wattkeep.schema.device_profiles import COUNTER, DeviceReading, Quantity

R = TypeVar("R", bound=DeviceReading, covariant=True)

LINE_NUMBERS = (1, 2, 3)


@dataclass(frozen=True)
class Parts:
    """Which parts of a device are read. All numbers count from 1."""

    device: str
    unit: int = 1
    inlet: int = 1
    branches: Mapping[int, str] = field(default_factory=dict)
    psus: Mapping[int, str] = field(default_factory=dict)
    """Both from the device's number to the site's name."""


@dataclass(frozen=True, eq=False)
class Point(Generic[R]):
    reading: R
    subject: str
    """The site's name for what it measures: the device, a branch or a PSU."""
    line: int | None
    numbers: Mapping[str, int]

    @property
    def quantity(self) -> Quantity:
        return self.reading.reads

    def fill(self, place: str) -> str:
        """With its numbers in place of the braces."""
        return COUNTER.sub(lambda counter: str(self.numbers[counter[1]]), place)


def points_of(readings: Sequence[R], from_zero: Sequence[str], parts: Parts) -> Iterator[Point[R]]:
    """Three lines are asked for, whatever the site says: one of three would pass for headroom."""
    subjects = {
        "line": dict.fromkeys(LINE_NUMBERS, parts.device),
        "branch": parts.branches,
        "psu": parts.psus,
    }
    for reading in readings:
        counter = next(iter(reading.counters & subjects.keys()), "")
        for number, subject in subjects.get(counter, {0: parts.device}).items():
            given = {"unit": parts.unit, "inlet": parts.inlet, counter: number}
            numbers = {name: each - (name in from_zero) for name, each in given.items()}
            yield Point(reading, subject, number if counter == "line" else reading.line, numbers)
