"""Seals a stream's readings into frames as they arrive. It is told the time, and has no clock.

A tick is sealed when every device that is reporting has passed its end, or when its grace is
over. The first readings fix the site and the settings, as a whole file would.
"""

from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from wattkeep.ingest.formats.batch import Batch, Skip
from wattkeep.ingest.framing.framer import Sealed, with_condition
from wattkeep.ingest.sources.files.collection import Collection
from wattkeep.ingest.sources.files.record_framer import Due
from wattkeep.ingest.sources.files.spool import RECORD, Records
from wattkeep.ingest.sources.files.stats import IngestStats
from wattkeep.ingest.sources.files.stream_clock import PipeClock
from wattkeep.ingest.sources.files.survey import settle
from wattkeep.ingest.sources.files.trace import Trace
from wattkeep.model.arrays import Bools
from wattkeep.model.messages.conditions import Condition, Severity
from wattkeep.model.messages.frames import TICK_MS
from wattkeep.model.names import first_few
from wattkeep.model.topology.site import SITE
from wattkeep.model.units import format_seconds, format_time

_NEVER_MS = -(2**62)
_LISTED = 5
_MAX_DOUBTED = 1 << 20


class Stream:
    def __init__(
        self,
        collection: Collection,
        opening: Trace,
        has_site: bool,
        grace_s: float,
        now_s: float,
        warn: Callable[[str], None],
    ) -> None:
        """`opening` is the trace of what `collection` holds so far."""
        self.site, self.settings = opening.site, opening.settings
        self._collection, self._opening, self._warn = collection, opening, warn
        self._grace_ms = round(grace_s * 1000)
        self._stale_ms = round(min(self.settings.sensors.stale_s, 1e9) * 1000)
        self._has_site, self._framer = has_site, opening.new_framer()
        self._left_out = opening.wiring.left_out
        self._left_out |= opening.left_out
        self._newcomers: list[str] = []
        self._notes: dict[str, str] = {}
        self._heard_ms = np.full(len(collection.channels), _NEVER_MS)
        self._waiting = self._doubted = np.empty(0, RECORD)
        self._jumps: deque[list[int]] = deque()
        self._shift_ms = self._late = 0
        self._first_late = ""
        first_ms = opening.first_ms
        self._tick = first_ms // TICK_MS
        self._stats = IngestStats(first_ms, first_ms)
        # Not from the sampling interval, which a stray among the first readings could stretch.
        step_ms = self._grace_ms + TICK_MS
        self._clock = PipeClock(first_ms, step_ms, now_s)
        for others in collection.others.blocks():
            self._framer.add_others(others)
        records = np.concatenate(list(collection.blocks()))
        self._take(self._without(records, Skip.STRAY_TIME, records["time_ms"] < first_ms), now_s)

    def add(self, batch: Batch, now_s: float) -> None:
        """Take a batch as it arrives. Raises InputError."""
        collection = self._collection
        collection.skips.add_lines(collection.sources[-1], batch.skipped)
        collection.add_notes(batch.notes)
        records = collection.records(batch)
        self._admit_newcomers()
        others = collection.other_records(batch)
        others["time_ms"] += self._shift_ms
        self._framer.add_others(others)
        records["time_ms"] += self._shift_ms
        self._take(records, now_s)

    def due(self, now_s: float) -> Sealed:
        """The ticks that are complete, or whose grace is over."""
        reporting_ms = self._heard_ms[self._heard_ms >= self._clock.newest_ms - self._stale_ms]
        complete_ms = int(reporting_ms.min(initial=self._clock.newest_ms))
        stop = max(complete_ms, self._clock.present_ms(now_s) - self._grace_ms) // TICK_MS
        yield from self._jump_before(stop)
        if stop > self._tick:
            self._feed(stop * TICK_MS)
            start, self._tick = self._tick, stop
            yield from self._marked(self._framer.take(start, stop))

    def finish(self) -> Sealed:
        """The ticks that were still open at the end of the input."""
        self._skip(Skip.STRAY_TIME, self._doubted)
        yield from self._jump_before(self._clock.newest_ms // TICK_MS + 1)
        self._feed(self._clock.newest_ms + 1)
        yield from self._marked(self._framer.take_last(self._tick, self._stats.last_ms))

    def describe(self) -> dict[str, Any]:
        stats, opening = self._stats, self._opening
        jobs = opening.job_notes(stats.first_ms, stats.last_ms)
        notes = [*opening.notes, *jobs, *self._notes.values()]
        if self._collection.with_ports and not self.site.networks:
            notes.append("Its ports' counters were not read; save it as a file, and replay that.")
        described = stats.describe(
            self._collection, opening.interval_ms, notes, opening.totalled, self._left_out
        )
        described["input"]["late"] = self._late
        described["input"]["skipped"] += self._late
        return described

    def note(self, topic: str, text: str) -> None:
        """Warn once for each topic, and keep the latest text for the summary."""
        if topic not in self._notes:
            self._warn(text)
        self._notes[topic] = text

    def _take(self, records: Records, now_s: float) -> None:
        for reason, channels in self._left_out.items():
            records = self._without(records, reason, np.isin(records["device"], channels))
        records = self._without_late(records, now_s)
        if not len(records):
            return
        clock = self._clock
        doubted, earliest_ms = self._doubted, records["time_ms"].min()
        records = _in_order(doubted[doubted["time_ms"] >= self._tick * TICK_MS], records)
        self._skip(Skip.STRAY_TIME, doubted[doubted["time_ms"] < self._tick * TICK_MS])
        reporting = np.count_nonzero(self._heard_ms >= clock.newest_ms - self._stale_ms)
        leaps = clock.advance(records, int(reporting) or len(self._heard_ms), now_s)
        self._jumps += [at for at in leaps if at[1] - at[0] > self.settings.sensors.jump_s * 1000]
        believed = int(np.searchsorted(records["time_ms"], clock.newest_ms, "right"))
        records, self._doubted = records[:believed], records[believed:]
        if earliest_ms <= clock.newest_ms or len(self._doubted) > _MAX_DOUBTED:
            # The stream has gone on without the readings that were doubted before.
            refuted = np.isin(self._doubted["line"], doubted["line"])
            self._doubted = self._without(self._doubted, Skip.STRAY_TIME, refuted)
        self._hear(records)

    def _hear(self, records: Records) -> None:
        if len(records):
            before_ms = self._heard_ms.max()
            if before_ms > _NEVER_MS and records["time_ms"][0] - before_ms > self._stale_ms:
                self.note(
                    "slow",
                    f"Readings came more than {format_seconds(self._stale_ms / 1000)} apart, and "
                    "counted as absent in between. If that is their pace, --set sensors.stale_s.",
                )
        np.maximum.at(self._heard_ms, records["device"], records["time_ms"])
        self._waiting = _in_order(self._waiting, records)

    def _without_late(self, records: Records, now_s: float) -> Records:
        late = records["time_ms"] < self._tick * TICK_MS
        if not late.any():
            return records
        if late.all() and self._clock.is_set_back(now_s):
            back_ms = self._clock.present_ms(now_s) - int(records["time_ms"].max())
            self._shift_ms += back_ms
            records["time_ms"] += back_ms
            self.note(
                "set back",
                f"The stream's clock fell behind at {format_time(self._tick)}. To follow on, its "
                f"times are moved {format_seconds(self._shift_ms / 1000)} later.",
            )
            late = records["time_ms"] < self._tick * TICK_MS
        if late.any():
            self._late += int(late.sum())
            self._first_late = self._first_late or next(self._collection.places(records[late]))
            self.note(
                "late",
                f"Readings came after their second was sealed ({self._late:,}, first at "
                f"{self._first_late}), and steered nothing. Raise --grace if the collector sends "
                "in batches, or pass --no-live for an unsorted file.",
            )
        timely: Records = records[~late]
        return timely

    def _admit_newcomers(self) -> None:
        known = len(self._heard_ms)
        channels = self._collection.channels[known:]
        if channels:
            self._opening.wiring.connect(channels, with_names=self._has_site)
            strangers = self._left_out.get(Skip.UNKNOWN_DEVICE, ())
            self._newcomers += [channels[at - known].name for at in strangers if at >= known]
            self._heard_ms = np.append(self._heard_ms, [_NEVER_MS] * len(channels))
            if self._newcomers:
                self.note("newcomers", self._newcomers_summary())

    def _newcomers_summary(self) -> str:
        listed = first_few(self._newcomers, _LISTED)
        return (
            f"Left out of the total, for appearing after the start: {listed}. Start again, or "
            "list every meter and PSU in a --site file."
        )

    def _marked(self, due: Due) -> Sealed:
        for tick, frames in self._framer.frames(due):
            if self._newcomers:
                left_out = Condition(
                    "new-device", SITE, Severity.WARNING, self._newcomers_summary()
                )
                frames[0] = with_condition(frames[0], left_out)
            yield tick, frames

    def _jump_before(self, stop: int) -> Sealed:
        while self._jumps and self._jumps[0][0] // TICK_MS < stop:
            first_ms = self._jumps.popleft()[1]
            self._feed(first_ms)
            last_ms = self._stats.last_ms
            self._stats.gaps_ms.append([last_ms, first_ms])
            start, self._tick = self._tick, first_ms // TICK_MS
            end = max(start, last_ms // TICK_MS + 1)
            yield from self._marked(self._framer.take(start, end, last_ms + 1))

    def _feed(self, before_ms: int) -> None:
        due = int(np.searchsorted(self._waiting["time_ms"], before_ms))
        records, self._waiting = self._waiting[:due], self._waiting[due:]
        if not due:
            return
        settled, stats = settle(records, len(self._heard_ms)), self._stats
        self._skip(Skip.DUPLICATE, settled.duplicates)
        places = self._collection.places(settled.merged)
        stats.first_merged = stats.first_merged or next(places, "")
        stats.merged += len(settled.merged)
        stats.readings += len(settled.records) + len(settled.merged)
        stats.channels.update(np.unique(records["device"]).tolist())
        stats.last_ms = int(records["time_ms"][-1])
        self._framer.add(settled.records)

    def _without(self, records: Records, reason: Skip, rows: Bools) -> Records:
        self._skip(reason, records[rows])
        kept: Records = records[~rows]
        return kept

    def _skip(self, reason: Skip, records: Records) -> None:
        self._stats.skips.add(reason, len(records), self._collection.places(records))


def _in_order(*parts: Records) -> Records:
    records: Records = np.concatenate(parts)
    return records.take(np.argsort(records["time_ms"], kind="stable"))
