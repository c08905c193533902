"""Finds a power field that has stopped while the rest of its source's metrics go on."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass

from wattkeep.ingest.formats.batch import Vanished
from wattkeep.ingest.mapping.guessing.catalogue import Series

_MISSED_WHILE_READING = 3
# Not one: an input may end in the middle of a scrape.
_MISSED_AT_END = 2


@dataclass
class _Trail:
    valued_ms: int
    step_ms: int = 0
    missed: int = 0
    first_missed_ms: int = 0
    last_missed_ms: int = 0


class FieldWatch:
    """Takes metrics in the order of their lines."""

    def __init__(self) -> None:
        self._trails: dict[Hashable, dict[Series, _Trail]] = defaultdict(dict)
        self._latest_ms: dict[Hashable, int] = {}
        self._missing: dict[Series, _Trail] = {}

    def valued(self, source: Hashable, series: Series, time_ms: int) -> None:
        trails = self._trails[source]
        last_ms = trails[series].valued_ms if series in trails else time_ms
        if time_ms > last_ms or series not in trails:
            trails[series] = _Trail(time_ms, time_ms - last_ms)
            self._missing.pop(series, None)

    def reported(self, source: Hashable, time_ms: int) -> None:
        if source not in self._trails or self._latest_ms.get(source) == time_ms:
            return
        self._latest_ms[source] = time_ms
        for series, trail in self._trails[source].items():
            if time_ms > (trail.last_missed_ms if trail.missed else trail.valued_ms):
                if not trail.missed:
                    trail.first_missed_ms = time_ms
                    self._missing[series] = trail
                trail.missed += 1
                trail.last_missed_ms = time_ms

    def losses(self, at_end: bool) -> Iterator[Vanished]:
        """Each once. Other metrics may come more often, so the field's own pace counts too."""
        needed = _MISSED_AT_END if at_end else _MISSED_WHILE_READING
        for series, trail in list(self._missing.items()):
            silence_ms = trail.last_missed_ms - trail.valued_ms
            if trail.missed >= needed and silence_ms > (needed - 0.5) * trail.step_ms:
                del self._missing[series]
                yield Vanished(trail.first_missed_ms, series.device, series.label)
