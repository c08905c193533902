"""Which of a machine's series count, so that no watt counts twice.

Each machine is read at one level: power before energy, then the widest level that has a value.
Each device is read from one field. Both are settled when the machine first has a value and never
change, because a device that was dropped would hold its last reading beside its successor's.
"""

import re
from collections import defaultdict
from collections.abc import Mapping
from enum import IntEnum

from wattkeep.ingest.mapping.guessing.catalogue import Series, listed
from wattkeep.ingest.mapping.guessing.vocabulary import Meaning, PowerLevel


class Evidence(IntEnum):
    """The best that a series has shown. Many BMCs give 0 for a total that they do not measure."""

    POSITIVE = 0
    ZERO = 1
    NO_VALUE = 2


class SeriesChoice:
    def __init__(self) -> None:
        self._level: dict[str, tuple[bool, PowerLevel]] = {}
        self._chosen: dict[tuple[str, str], Series] = {}
        self._left_out: dict[str, None] = {}
        self.labels: dict[str, None] = {}
        self.units: dict[str, None] = {}

    @property
    def notes(self) -> tuple[str, ...]:
        if not self._left_out:
            return ()
        return (
            f"Left out, so that nothing counts twice: {listed(list(self._left_out))}. "
            "--power-column reads one of them instead.",
        )

    def counted(self, seen: Mapping[Series, Evidence]) -> set[Series]:
        """The series to read, and one for each device with no value, whose skips are counted.

        Raises ValueError where names do not tell a total from its parts.
        """
        own = sorted((s for s in seen if not s.reference), key=lambda s: _preference(s, seen[s]))
        valued = [series for series in own if seen[series] is not Evidence.NO_VALUE]
        _refuse_unknown_overlap(valued, self._level)
        counted = {series for series in seen if series.reference}
        for series in valued:
            level = (series.meaning.is_energy, series.meaning.level)
            fits = self._level.setdefault(series.machine, level) == level
            if fits and self._chosen.setdefault(_device(series), series) is series:
                counted.add(series)
                self.labels[series.label] = self.units[series.meaning.unit] = None
            elif not series.meaning.is_energy:
                self._left_out[series.label] = None
        accounted = set(map(_device, valued))
        for series in own:
            device = _device(series)
            if self._chosen.get(device) is series:
                counted.add(series)
            elif device not in accounted and device not in self._chosen:
                counted.add(series)
                accounted.add(device)
        return counted


def _device(series: Series) -> tuple[str, str]:
    return series.place, series.device


def _preference(series: Series, evidence: Evidence) -> tuple[bool, Evidence, PowerLevel, int]:
    return series.meaning.is_energy, evidence, series.meaning.level, series.meaning.rank


def _refuse_unknown_overlap(best_first: list[Series], settled: Mapping[str, object]) -> None:
    """`outlet1` and `outlet2` add up. `outlet1` and `bank1` may not."""
    best: dict[str, Meaning] = {}
    kinds: dict[str, dict[str, None]] = defaultdict(dict)
    for series in best_first:
        if series.machine not in settled:
            first = best.setdefault(series.machine, series.meaning)
            alike = first.is_energy == series.meaning.is_energy
            if alike and first.level is series.meaning.level is PowerLevel.OTHER:
                kinds[series.machine][re.sub(r"\d+", "*", series.label)] = None
    for labels in kinds.values():
        if len(labels) > 1:
            raise ValueError(
                f"{listed(list(labels))} are each power, and may overlap; "
                "name one with --power-column"
            )
