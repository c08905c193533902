"""Which links are sick, from their states and counters.

A link that goes down is out at once. Each down also adds to a penalty that decays, so a link that
keeps flapping stays out between its flaps, and one that flapped long ago starts clean.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from wattkeep.model.frames import Counter, LinkCounts, LinkStates, PortState
from wattkeep.model.settings.fabric import FabricSettings

DOWN_PENALTY = 1000.0
_FORGOTTEN_BELOW = 1.0


class Fault(StrEnum):
    DOWN = "down"
    FLAPPING = "flapping"
    LOSSY = "lossy"


@dataclass(slots=True)
class _Record:
    penalty: float = 0.0
    errors: float = 0.0
    down: bool = False
    troubled: int = 0
    fault: Fault | None = None


class LinkHealth:
    """Keeps a record only of links that have lately had trouble, so size costs nothing."""

    def __init__(self, settings: FabricSettings) -> None:
        self._settings = settings
        self._records: dict[int, _Record] = {}
        self._last: int | None = None

    def step(
        self, tick: int, states: Iterable[LinkStates], counts: Iterable[LinkCounts]
    ) -> dict[int, Fault]:
        """Take one tick's evidence, and return every link that is faulty now."""
        self._decay(tick)
        downs = self._take_states(states)
        for link, rise in _rises(counts, Counter.DOWNS).items():
            # The counter and the state tell of the same events, and the counter misses none.
            downs[link] = max(downs.get(link, 0), rise)
        for link, count in downs.items():
            record = self._records.setdefault(link, _Record())
            record.penalty, record.troubled = record.penalty + DOWN_PENALTY * count, tick
        for link, rise in _rises(counts, Counter.ERRORS).items():
            record = self._records.setdefault(link, _Record())
            record.errors, record.troubled = record.errors + rise, tick
        for record in self._records.values():
            record.fault = self._judge(tick, record)
        return {link: each.fault for link, each in sorted(self._records.items()) if each.fault}

    @property
    def down(self) -> set[int]:
        return {link for link, record in self._records.items() if record.down}

    def _decay(self, tick: int) -> None:
        elapsed_s, self._last = tick - (tick if self._last is None else self._last), tick
        kept = 0.5 ** (elapsed_s / self._settings.half_life_s)
        for link, record in list(self._records.items()):
            record.penalty *= kept
            record.errors *= kept
            if not record.fault and max(record.penalty, record.errors) < _FORGOTTEN_BELOW:
                del self._records[link]

    def _take_states(self, parts: Iterable[LinkStates]) -> dict[int, int]:
        downs = {}
        for states in parts:
            down = states.state != PortState.UP
            news = down | np.isin(states.link, list(self._records))
            for link, is_down in zip(states.link[news].tolist(), down[news].tolist(), strict=True):
                record = self._records.setdefault(link, _Record())
                if is_down and not record.down:
                    downs[link] = 1
                record.down = is_down
        return downs

    def _judge(self, tick: int, record: _Record) -> Fault | None:
        settings = self._settings
        if record.down:
            record.troubled = tick
        if record.penalty > (
            settings.reuse if record.fault is Fault.FLAPPING else settings.suppress
        ):
            return Fault.FLAPPING
        if record.down:
            return record.fault or Fault.DOWN
        if record.errors > settings.error_threshold:
            return record.fault or Fault.LOSSY
        return record.fault if tick - record.troubled < settings.readmit_s else None


def _rises(parts: Iterable[LinkCounts], counter: Counter) -> dict[int, int]:
    rises: dict[int, int] = {}
    for counts in parts:
        rows = (counts.counter == counter) & (counts.rise > 0)
        for link, rise in zip(counts.link[rows].tolist(), counts.rise[rows].tolist(), strict=True):
            rises[link] = rises.get(link, 0) + rise
    return rises
