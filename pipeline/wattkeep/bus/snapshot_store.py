"""Snapshots in a compacted topic. Each stage and feed has a partition of its own.

A snapshot that does not fit one message is cut into parts, and counts only once all are there. Keys
alternate between two sets, so compaction cannot trade the last whole snapshot for the first parts
of one whose writer died. They begin with the format's header, so the last snapshot of an older
version stays too, for a worker that has not been upgraded.
"""

import hashlib
from collections import defaultdict
from collections.abc import AsyncIterator

from wattkeep.bus.protocol import Log
from wattkeep.bus.publisher import Publisher
from wattkeep.bus.records import Record
from wattkeep.bus.topics import TopicPartition
from wattkeep.wire.chunks import MAX_MESSAGE_BYTES


class SnapshotStore:
    def __init__(self, tp: TopicPartition) -> None:
        self.tp = tp
        self._whole_slot = "b"

    async def put(self, publisher: Publisher, snapshot: bytes) -> None:
        """Returns once the brokers hold it. Raises RunError."""
        slot, size = "b" if self._whole_slot == "a" else "a", MAX_MESSAGE_BYTES
        name, starts = _digest(snapshot), range(0, len(snapshot), size)
        for part, start in enumerate(starts):
            headers = {"snapshot": name, "slot": slot, "part": str(part), "parts": str(len(starts))}
            piece, key = snapshot[start : start + size], f"{snapshot[:4].hex()}/{slot}/{part}"
            await publisher.confirm(await publisher.enqueue_raw(self.tp, [piece], headers, key))
        self._whole_slot = slot

    async def newest_first(self, log: Log) -> AsyncIterator[bytes]:
        """Yield each complete snapshot, and skip any other record. Raises RunError."""
        first, stop = await log.bounds(self.tp)
        parts: dict[str, dict[str, bytes]] = defaultdict(dict)
        span = 1
        while stop > first:
            start = max(first, stop - span)
            for record in reversed([each async for each in log.read(self.tp, start, stop)]):
                if (snapshot := _completed(record, parts)) is not None:
                    self._whole_slot = record.headers.get("slot", "b")
                    yield snapshot
            stop, span = start, 2 * span


def _completed(record: Record, parts: dict[str, dict[str, bytes]]) -> bytes | None:
    name = record.headers.get("snapshot", "")
    found = parts[name]
    found[record.headers.get("part", "")] = record.value
    if str(len(found)) != record.headers.get("parts"):
        return None
    snapshot = b"".join(found.get(str(part), b"") for part in range(len(found)))
    del parts[name]
    return snapshot if _digest(snapshot) == name else None


def _digest(snapshot: bytes) -> str:
    return hashlib.sha256(snapshot).hexdigest()[:32]
