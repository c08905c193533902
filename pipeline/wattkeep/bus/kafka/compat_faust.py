"""Every use of Faust's private parts, which is why it is pinned to a minor version.

Faust spends more on a message than a stage spends on a frame. So the records that a fetch brings
for one partition and one moment pass through Faust as one message, a bundle, at the last's offset.
The producer could bundle them instead, but a power topic must hold one frame in each record for
the sake of users' own readers, and of older workers during an upgrade.
"""

import asyncio
import dataclasses
from itertools import groupby
from typing import Any

import faust
from faust.app.base import BootStrategy
from faust.transport.drivers import aiokafka as driver

from wattkeep.bus.kafka.compat_aiokafka import (
    fetch_all_partitions_together,
    harden,
    set_fetch_wait,
    stop_consumer,
)
from wattkeep.bus.kafka.readers import FETCH_WAIT_MS, as_record
from wattkeep.bus.records import Record

COMMIT_S = 1.0
# About one tick. Longer bundles of a backlog would keep the live partitions of its topic waiting.
_BUNDLE_MS = 500


class _Bundle(bytes):
    """Faust's raw serializer takes it for an empty value."""

    records: list[Record]


def _bundled(fetched: list[Any]) -> list[Any]:
    bundles, first_ms = [], fetched[0].timestamp if fetched else 0
    for _, moment in groupby(fetched, lambda each: (each.timestamp - first_ms) // _BUNDLE_MS):
        records, bundle = list(moment), _Bundle()
        bundle.records = list(map(as_record, records))
        bundles.append(dataclasses.replace(records[-1], value=bundle, headers=()))
    return bundles


class _ConsumerThread(driver.AIOKafkaConsumerThread):
    def _create_worker_consumer(self, transport: driver.Transport) -> Any:
        # Faust fixes this at 1.5 s. A partition that a fetch has left out, as after a
        # rebalance or a long pause, would wait that long for its next records.
        consumer = super()._create_worker_consumer(transport)
        set_fetch_wait(consumer, FETCH_WAIT_MS)
        return harden(consumer)

    async def on_start(self) -> None:
        await super().on_start()
        fetch_all_partitions_together(self._ensure_consumer())

    async def _fetch_records(self, *arguments: Any, **options: Any) -> Any:
        fetched = await super()._fetch_records(*arguments, **options)
        return {partition: _bundled(records) for partition, records in fetched.items()}

    async def _commit(self, offsets: Any) -> bool:
        # Faust crashes when a commit fails, as one does after any stall. Our place is in the
        # snapshots, so a lost commit costs only a few records that are read again and skipped.
        held = {driver.ensure_aiokafka_TP(tp): at for tp, at in offsets.items()}
        try:
            await asyncio.wait_for(self._ensure_consumer().commit(held), COMMIT_S)
        except Exception:
            return False
        return True

    async def on_thread_stop(self) -> None:
        consumer, self._consumer = self._consumer, None
        await super().on_thread_stop()
        if consumer is not None:
            await stop_consumer(consumer)

    def verify_event_path(self, now: float, tp: Any) -> None:
        """Faust logs errors about any partition that is idle for five minutes."""


class _NoOffsets(dict[Any, None]):
    """In place of the offsets under which Faust drops a record as one that it has read.

    A stage skips its own repeats. Faust would also drop all of a topic that was made again.
    """

    def __getitem__(self, partition: Any) -> None:
        return None


class _Consumer(driver.Consumer):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._read_offset = _NoOffsets()  # type: ignore[assignment]

    def _should_commit(self, tp: Any, offset: int) -> bool:
        """Also a lower offset, for the same reason."""
        return offset != self._committed_offset[tp]

    def _new_consumer_thread(self) -> _ConsumerThread:
        return _ConsumerThread(self, loop=self.loop, beacon=self.beacon)

    async def _add_gap(self, tp: Any, offset_from: int, offset_to: int) -> None:
        """The offsets between two bundles are those of the second one's records."""

    def _new_offset(self, tp: Any) -> int | None:
        """Bundles are acknowledged in order, so the newest stands for all before it."""
        newest = max(self._acked[tp], default=None)
        self._acked[tp].clear()
        self._acked_index[tp].clear()
        return None if newest is None else newest + 1


class _Transport(driver.Transport):
    Consumer = _Consumer


class _BootStrategy(BootStrategy):
    # We write with our own producer, and Faust's would wait minutes for a hung broker.
    enable_kafka_producer = False


class PatchedApp(faust.App):
    BootStrategy = _BootStrategy

    def _new_transport(self) -> _Transport:
        return _Transport(self.conf.broker_consumer, self, loop=self.loop)
