"""What a reader of the bus is given: one record, or many as columns."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self, TypeAlias

from wattkeep.bus.topics import TopicPartition

Headers: TypeAlias = Sequence[tuple[str, bytes | None]]


@dataclass(frozen=True, slots=True)
class Record:
    tp: TopicPartition
    offset: int
    value: bytes
    headers: Mapping[str, str]
    time_ms: int = 0
    """By the broker's clock, if the topic is `stamped`."""

    @property
    def source(self) -> str:
        return f"{self.tp}@{self.offset}"


@dataclass(frozen=True)
class RecordColumns:
    """Records of one partition. Samples are too many to be made into an object each."""

    tp: TopicPartition
    offsets: list[int] = field(default_factory=list)
    times_ms: list[int] = field(default_factory=list)
    values: list[bytes] = field(default_factory=list)
    headers: list[Headers] = field(default_factory=list)

    @classmethod
    def of(cls, records: Sequence[Record]) -> Self:
        return cls(
            records[0].tp,
            [each.offset for each in records],
            [each.time_ms for each in records],
            [each.value for each in records],
            [[(name, text.encode()) for name, text in each.headers.items()] for each in records],
        )

    def records(self) -> Iterator[Record]:
        for i, offset in enumerate(self.offsets):
            headers = read_headers(self.headers[i])
            yield Record(self.tp, offset, self.values[i], headers, self.times_ms[i])


def read_headers(pairs: Iterable[tuple[str, bytes | None]]) -> dict[str, str]:
    return {name: (raw or b"").decode(errors="replace") for name, raw in pairs}
