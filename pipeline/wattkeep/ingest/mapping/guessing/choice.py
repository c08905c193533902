"""Which of a machine's series count, so that no watt counts twice.

Each machine is read at one level: power before energy, then the widest level that has a value.
Each device is read from one field. Both are settled when the machine first has a value and never
change, because a device that was dropped would hold its last reading beside its successor's.
Only a field that begins where the chosen one ends, as after a driver update, is read as well.
"""

import math
import re
from collections import defaultdict
from collections.abc import Hashable, Mapping
from enum import IntEnum

from wattkeep.ingest.mapping.guessing.catalogue import Series, listed
from wattkeep.ingest.mapping.guessing.vocabulary import STAND_IN_RANK, Meaning, PowerLevel


class Evidence(IntEnum):
    """The best that a series has shown. Many BMCs give 0 for a total that they do not measure."""

    POSITIVE = 0
    ZERO = 1
    NO_VALUE = 2


class SeriesChoice:
    def __init__(self) -> None:
        self._level: dict[str, tuple[bool, PowerLevel]] = {}
        self._chosen: dict[Hashable, Series] = {}
        self._spans_ms: dict[Series, tuple[float, float]] = {}
        self.left_out: dict[str, None] = {}
        self.labels: dict[str, None] = {}
        self.units: dict[str, None] = {}

    @property
    def notes(self) -> tuple[str, ...]:
        if not self.left_out:
            return ()
        return (
            f"Left out, so that nothing counts twice: {listed(list(self.left_out))}. "
            "--power-column reads one of them instead.",
        )

    def hear(self, series: Series, first_ms: float, last_ms: float) -> None:
        """Take the times of a series' first and last values in some lines."""
        before_ms = self._spans_ms.get(series, (first_ms, last_ms))
        self._spans_ms[series] = min(first_ms, before_ms[0]), max(last_ms, before_ms[1])

    def _takes_turns(self, one: Series, other: Series) -> bool:
        if one.meaning.is_energy or max(one.meaning.rank, other.meaning.rank) >= STAND_IN_RANK:
            return False
        spans_ms = sorted(self._spans_ms.get(each, (-math.inf, math.inf)) for each in (one, other))
        return spans_ms[0][1] < spans_ms[1][0]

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
            chosen = self._chosen.setdefault(_device(series), series) if fits else None
            if _is_same_field(chosen, series) or (chosen and self._takes_turns(chosen, series)):
                counted.add(series)
                self.labels[series.label] = self.units[_spelt(series.meaning)] = None
            elif not series.meaning.is_energy:
                self.left_out[series.label] = None
        accounted = set(map(_device, valued))
        for series in own:
            device = _device(series)
            if _is_same_field(self._chosen.get(device), series):
                counted.add(series)
            elif device not in accounted and device not in self._chosen:
                counted.add(series)
                accounted.add(device)
        return counted


def _device(series: Series) -> Hashable:
    return series.place, series.device


def _is_same_field(chosen: Series | None, series: Series) -> bool:
    """All the series of a chosen field count. Their labels may make them parts, or one device."""
    return chosen is not None and (chosen.field_of, chosen.meaning) == (
        series.field_of,
        series.meaning,
    )


def _spelt(meaning: Meaning) -> str:
    return meaning.unit if meaning.scale == 1 else f"{meaning.scale:g} {meaning.unit}"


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
