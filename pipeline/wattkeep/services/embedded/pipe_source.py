"""A pipe that is still being written, as a source of ticks."""

import asyncio
import queue
import threading
import time
from collections.abc import AsyncIterator, Iterator

from wattkeep.ingest.formats.batch import Batch
from wattkeep.ingest.sources.files.collection import Collection
from wattkeep.ingest.sources.files.stream import Stream
from wattkeep.model.errors import InputError
from wattkeep.model.messages.commands import Command
from wattkeep.services.interfaces import TickInput

_POLL_S = 0.05
_MAX_BATCHES = 64


def read_opening(source: str, batches: Iterator[Batch]) -> Collection:
    """Wait for the first batch that has readings. Raises InputError."""

    def opening() -> Iterator[Batch]:
        for batch in batches:
            yield batch
            if len(batch.line):
                return

    collection = Collection()
    collection.read_input(source, opening())
    return collection


class PipeSource:
    """Readers block, so they run in a thread, and silence cannot stop the ticks."""

    def __init__(self, stream: Stream, batches: Iterator[Batch]) -> None:
        self.failure: InputError | None = None
        """What ended the stream early. The run up to it is still whole."""
        self._stream, self._batches = stream, batches
        self._arrivals: queue.Queue[tuple[float, Batch | Exception | None]] = queue.Queue(
            _MAX_BATCHES
        )

    async def ticks(self) -> AsyncIterator[TickInput]:
        threading.Thread(target=self._read, daemon=True).start()
        while (now_s := await self._take_next()) is not None:
            for tick, frames in self._stream.due(now_s):
                yield TickInput(tick, frames)
        for tick, frames in self._stream.finish():
            yield TickInput(tick, frames)

    def obey(self, command: Command) -> None:
        """Ignore the command: a pipe's load does not react."""

    async def _take_next(self) -> float | None:
        """Wait for input. Returns the time up to which all is taken, or None at the pipe's end."""
        if self._arrivals.empty():
            await asyncio.sleep(_POLL_S)
        try:
            # Date each batch by its arrival, so that a slow pipeline makes no reading late.
            now_s, arrival = self._arrivals.get_nowait()
            if isinstance(arrival, Exception):
                raise arrival
            if arrival is None:
                return None
            self._stream.add(arrival, now_s)
        except queue.Empty:
            return time.monotonic()
        except InputError as error:
            self.failure = error
            return None
        return now_s

    def _read(self) -> None:
        try:
            for batch in self._batches:
                self._arrivals.put((time.monotonic(), batch))
            self._arrivals.put((time.monotonic(), None))
        except Exception as error:
            self._arrivals.put((time.monotonic(), error))
