"""The series that give the power of each sensor and GPU, where there is more than one.

A *series* is one stream of readings. A *part* is what it measures: a feed, a line, an outlet or the
whole. A *total* is a set of parts that add up to the device. `series_merge` holds the rules.

A channel's first series for the whole device keeps the channel's own number, so that most readings
cost nothing here. Any other has its number among those others in the bits above.
"""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

SERIES_SHIFT = 32
CHANNEL_BITS = (1 << SERIES_SHIFT) - 1
MAX_PER_SENSOR = 256
_MAX_PER_GPU = 16


class Total(NamedTuple):
    """One way to add a device up."""

    kind: Hashable = None
    """What its parts have in common, such as the tag that tells them apart. None for the whole."""
    least: int = 1
    """How many parts it must have."""
    is_exact: bool = False
    """A rule has said that it has just so many."""
    is_spare: bool = False
    """It counts only while no other does."""


WHOLE = Total()


@dataclass
class _Shared:
    """A channel that has several series, or parts."""

    numbers: dict[int, int] = field(default_factory=dict)
    """For the hash of each series but the first, its number. The oldest comes first."""
    parts: dict[Hashable, int] = field(default_factory=dict)
    totals: dict[Total, int] = field(default_factory=dict)


class PowerSeries:
    """A series' *slot* is its channel if it is the first, and otherwise follows the channels."""

    def __init__(self, channels: int) -> None:
        self.slots = self._channels = channels
        self.is_used = False
        """Whether any metric has been mapped. A table's readings are settled already."""
        self.rows: list[tuple[int, int]] = []
        """The slot and the part of each series of a shared channel."""
        self.part_total: list[int] = []
        self.totals: list[tuple[int, Total]] = []
        """Each with its channel."""
        self.labels: dict[int, str] = {}
        """For the slots of sensors, the series as a user would know it."""
        self._first = np.zeros(channels, np.int64)
        self._shared: dict[int, _Shared] = {}

    def of_sensor(self, channel: int, label: str, total: Total, part: Hashable) -> int:
        """The number for the rows of this series. Raises ValueError."""
        shared = self._shared.get(channel)
        if shared and len(shared.numbers) >= MAX_PER_SENSOR and hash(label) not in shared.numbers:
            raise ValueError(
                f"more than {MAX_PER_SENSOR} series give the power of one device; remove the tag "
                f"that keeps changing from {label[:200]}"
            )
        number = self._number(channel, hash(label), total, part)
        self.labels[self._channels + number - 1 if number else channel] = label[:200]
        return channel | number << SERIES_SHIFT

    def of_gpu(self, channel: int, identity: Hashable, is_spare: bool) -> int:
        """Each series of a GPU is a total of its own."""
        key, shared = hash(identity), self._shared.get(channel)
        if shared and len(shared.numbers) >= _MAX_PER_GPU and key not in shared.numbers:
            # Each new pod brings a new series, which takes the place of the oldest.
            shared.numbers[key] = shared.numbers.pop(next(iter(shared.numbers)))
        is_first = not is_spare and self._first[channel] in (0, key)
        total = WHOLE if is_first else Total(key, is_spare=is_spare)
        return channel | self._number(channel, key, total, None) << SERIES_SHIFT

    def _number(self, channel: int, key: int, total: Total, part: Hashable) -> int:
        if total == WHOLE and self._first[channel] in (0, key):
            self._first[channel] = key
            return 0
        if (shared := self._shared.get(channel)) is None:
            shared = self._shared[channel] = _Shared()
            self._add(shared, channel, channel, WHOLE, None)
        if key not in shared.numbers:
            self._add(shared, channel, self.slots, total, part)
            self.slots += 1
            shared.numbers[key] = self.slots - self._channels
        return shared.numbers[key]

    def _add(self, shared: _Shared, channel: int, slot: int, total: Total, part: Hashable) -> None:
        if total not in shared.totals:
            shared.totals[total] = len(self.totals)
            self.totals.append((channel, total))
        if (total, part) not in shared.parts:
            shared.parts[total, part] = len(self.part_total)
            self.part_total.append(shared.totals[total])
        self.rows.append((slot, shared.parts[total, part]))
