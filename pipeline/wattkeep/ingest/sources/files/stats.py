"""What became of an input's readings, as the `input` and `notes` of a run's summary."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from wattkeep.ingest.formats.batch import Skip, SkipTally
from wattkeep.ingest.sources.files.collection import Collection
from wattkeep.model.units import format_seconds, format_time

_LISTED_GAPS = 100
_LISTED_NAMES = 100
_USUAL_REMEDY = (
    "If they are from different devices, pass --device-column; if the clock went back, pass --tz."
)


@dataclass
class IngestStats:
    first_ms: int
    last_ms: int
    readings: int = 0
    channels: set[int] = field(default_factory=set)
    """Those with a reading that was used."""
    skips: SkipTally = field(default_factory=SkipTally)
    """Beside the lines that the readers skipped."""
    merged: int = 0
    first_merged: str = ""
    gaps_ms: list[list[int]] = field(default_factory=list)
    """The last reading before each jumped gap, and the first after it."""

    def describe(
        self,
        collection: Collection,
        interval_ms: int,
        notes: Sequence[str],
        totalled: Sequence[int],
        left_out: Mapping[Skip, Sequence[int]],
    ) -> dict[str, Any]:
        """The last two are channels: those that make the total, and those that were not used."""
        skips, channels = SkipTally(), collection.channels
        skips.merge(collection.skips)
        skips.merge(self.skips)
        added = dict.fromkeys(channels[i].name for i in totalled)
        unused = dict.fromkeys(channels[i].name for each in left_out.values() for i in each)
        described = {
            "readings": self.readings,
            "skipped": skips.counts.total(),
            "devices": len({channels[used].name for used in self.channels}),
            "start": format_time(self.first_ms / 1000),
            "duration_s": (self.last_ms - self.first_ms) / 1000,
            "interval_s": interval_ms / 1000,
            "assumed": collection.assumed,
            "added_up": _listed(list(added)),
            "left_out": _listed([*collection.left_out, *unused]),
            "skipped_by_reason": describe_skips(skips),
            "gaps": describe_gaps(self.gaps_ms),
        }
        return {
            "input": described,
            "notes": [
                *collection.notes,
                *notes,
                *note_skips(skips),
                *self._timing_notes(collection),
            ],
        }

    def _timing_notes(self, collection: Collection) -> Iterator[str]:
        if self.merged:
            yield (
                f"Readings of one device share a timestamp but differ ({self.merged:,}, "
                f"first at {self.first_merged}), and were averaged. "
                f"{collection.remedy_for_same_time or _USUAL_REMEDY}"
            )
        if self.gaps_ms:
            start_ms, end_ms = max(self.gaps_ms, key=lambda gap: gap[1] - gap[0])
            longest, after = (
                format_seconds((end_ms - start_ms) / 1000),
                format_time(start_ms / 1000),
            )
            if len(self.gaps_ms) == 1:
                yield f"A gap of {longest} after {after} was jumped."
            else:
                count = len(self.gaps_ms)
                yield f"{count:,} gaps were jumped, the longest {longest} after {after}."


def _listed(names: list[str]) -> dict[str, Any]:
    return {"count": len(names), "first": names[:_LISTED_NAMES]}


def describe_skips(skips: SkipTally) -> dict[str, Any]:
    return {
        reason.value: {"count": count, "first": skips.first[reason]}
        for reason, count in skips.counts.most_common()
    }


def note_skips(skips: SkipTally) -> list[str]:
    return [
        f"Skipped {count:,} ({reason}), at {', '.join(skips.first[reason])}"
        + (" and more." if count > len(skips.first[reason]) else ".")
        for reason, count in skips.counts.most_common()
    ]


def describe_gaps(gaps_ms: Sequence[Sequence[int]]) -> list[dict[str, Any]]:
    return [
        {"start": format_time(a / 1000), "end": format_time(b / 1000), "duration_s": (b - a) / 1000}
        for a, b in gaps_ms[:_LISTED_GAPS]
    ]
