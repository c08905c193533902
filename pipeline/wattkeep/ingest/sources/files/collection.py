"""Reads files into one spool, under one list of device names."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from wattkeep.ingest.formats.batch import Batch, Channel, OtherReadings, ReadOptions, SkipTally
from wattkeep.ingest.formats.readers import read_batches
from wattkeep.ingest.formats.text import NotATraceError
from wattkeep.ingest.mapping.guessing.device_names import DeviceNames
from wattkeep.ingest.sources.files.finding import TraceFile, open_text
from wattkeep.ingest.sources.files.spool import OTHER_RECORD, RECORD, Records, Spool
from wattkeep.model.arrays import I32
from wattkeep.model.errors import InputError
from wattkeep.model.names import printable

MAX_DEVICES = 250_000
_MAX_NAME = 200


class Collection:
    """All that some files hold. `Records` index into its `channels` and `sources`."""

    def __init__(self) -> None:
        self.spool, self.others = Spool(), Spool(record=OTHER_RECORD)
        self.other_channels: dict[Channel, int] = {}
        self.sources: list[str] = []
        self.skips = SkipTally()
        self.notes: list[str] = []
        self.mean_ms = 0
        """The longest span over which any sensor has averaged its readings."""
        self.left_out: dict[str, None] = {}
        """The columns and fields of power that were not read."""
        self.fills_interval = False
        self.with_ports: set[str] = set()
        """The sources that also hold ports' states or counters."""
        self.remedy_for_same_time = ""
        self._index: dict[Channel, int] = {}
        self._names: DeviceNames | None = None
        self._merged: I32 | None = None
        self._assumed: dict[str, dict[str, None]] = {}

    def close(self) -> None:
        self.spool.close()
        self.others.close()

    @property
    def channels(self) -> list[Channel]:
        return list(self._index)

    @property
    def assumed(self) -> dict[str, str]:
        """Where files differ, each value that was taken."""
        return {key: "; ".join(values) for key, values in self._assumed.items()}

    def name_devices(self) -> None:
        """Settle which series are one device. Call it once, before `channels` are used."""
        series = self.channels
        self._names = DeviceNames(series, self.spool.blocks)
        if any(each.labels for each in series):
            self._index = {}
            self._merged = np.array([self._enter(each) for each in series], np.int32)
            self.other_channels = {self._renamed(x): i for x, i in self.other_channels.items()}

    def _renamed(self, channel: Channel) -> Channel:
        shown = "/".join(label.value for label in channel.labels if label.shown)
        name = self._names.name(channel) if self._names else shown or channel.name
        return channel._replace(name=printable(name))

    def _enter(self, channel: Channel) -> int:
        channel = self._renamed(channel)
        return self._index.setdefault(
            channel._replace(labels=()) if self._names else channel, len(self._index)
        )

    def blocks(self) -> Iterator[Records]:
        """The records of `read`, in time order."""
        for block in self.spool.blocks():
            if self._merged is not None:
                block["device"] = self._merged[block["device"]]
            yield block

    def places(self, records: Records) -> Iterator[str]:
        return (f"{self.sources[record['file']]}:{record['line']}" for record in records)

    def read(
        self, files: Sequence[TraceFile], options: ReadOptions, on_read: Callable[[int], None]
    ) -> None:
        """`on_read` is told how many bytes of all the files have been read."""
        left_out: list[InputError] = []
        done = 0
        for file in files:
            try:
                with open_text(file, lambda at: on_read(done + at)) as text:  # noqa: B023
                    self.read_input(text.source, read_batches(text, options))
            except NotATraceError as error:
                if file.named:
                    raise
                left_out.append(error)
            done += file.size
        if not self._index:
            raise InputError("\n".join(map(str, left_out[:10])) or "no trace was named")
        self.notes += [f"A file was left out: {error}." for error in left_out[:10]]
        if len(left_out) > 10:
            self.notes.append(f"{len(left_out) - 10} more files were left out.")

    def read_input(self, source: str, batches: Iterable[Batch]) -> None:
        """Raises NotATraceError if no batch has a reading."""
        self.sources.append(source)
        skips = SkipTally()
        last = None
        notes: tuple[str, ...] = ()
        for batch in batches:
            skips.add_lines(source, batch.skipped)
            self.others.add(self.other_records(batch))
            notes = batch.notes or notes
            self.with_ports |= {source} if batch.has_ports else set()
            self.left_out |= dict.fromkeys(batch.left_out)
            if len(batch.line):
                self.spool.add(self.records(batch))
                last = batch
        if last is None and skips.counts:
            reason, count = skips.counts.most_common(1)[0]
            raise NotATraceError(
                f"{skips.first[reason][0]}: {reason} (on {count:,} of the lines), and no line "
                "gives a reading; check the separator and columns"
            )
        if last is None:
            raise NotATraceError(f"{source}:1: there are no power readings; check how it was saved")
        self.skips.merge(skips)
        self.add_notes(notes)
        for key, value in last.assumed.items():
            self._assumed.setdefault(key, {})[value] = None

    def add_notes(self, notes: Iterable[str]) -> None:
        self.notes += [note for note in notes if note not in self.notes]

    def records(self, batch: Batch) -> Records:
        """The readings of a batch of the latest input. New devices join `channels`."""
        self.mean_ms = max(self.mean_ms, batch.mean_ms)
        self.fills_interval |= batch.fills_interval
        self.remedy_for_same_time = self.remedy_for_same_time or batch.remedy_for_same_time
        series = batch.device * 2 + (0 if batch.reference is None else batch.reference)
        index = np.zeros(2 * len(batch.names), np.int32)
        for own in np.flatnonzero(np.bincount(series)).tolist():
            mapped = batch.series[own // 2] if batch.series else None
            labels = batch.labels[own // 2] if own // 2 < len(batch.labels) else ()
            channel = Channel(batch.names[own // 2], bool(own % 2), mapped, labels=labels)
            index[own] = self._enter(channel)
            if len(self._index) > MAX_DEVICES or len(channel.name) > _MAX_NAME:
                cause = f"there are more than {MAX_DEVICES:,} devices"
                if len(channel.name) > _MAX_NAME:
                    cause = f"a device's name has more than {_MAX_NAME} characters"
                line = batch.line[series == own][0]
                raise InputError(f"{self.sources[-1]}:{line}: {cause}; check --device-column")
        records = np.empty(len(batch.line), RECORD)
        records["time_ms"], records["device"] = batch.time_ms, index[series]
        records["watts"], records["line"] = batch.watts, batch.line
        records["file"] = len(self.sources) - 1
        return records

    def other_records(self, batch: Batch) -> Records:
        """Its readings that are not power. New channels join `other_channels`."""
        others, known = batch.others or OtherReadings.of(()), self.other_channels
        named = map(self._renamed, others.channels)
        index = np.array([known.setdefault(each, len(known)) for each in named], np.int64)
        records = np.empty(len(others.time_ms), OTHER_RECORD)
        records["time_ms"], records["channel"] = others.time_ms, index[others.channel]
        records["value"] = others.value
        return records
