"""What an engine's process is to read, and the tally of its results and its CPU time."""

import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

import msgspec
import numpy as np

from wattkeep.core.power.sensing.minutes import MINUTE_S
from wattkeep.model.arrays import F32, F64
from wattkeep.services.heap import settled_heap


class Feed(msgspec.Struct, frozen=True):
    """A topic of whole clock minutes, and of one more second, which closes their windows."""

    address: str
    topic: str
    start: int
    minutes: int
    series: int
    messages: int
    names: tuple[str, ...] = ()
    """Of the series, where each message is one sample."""
    site: str = ""
    """Where each message is a frame. The series are its sensors."""

    @property
    def seconds(self) -> int:
        return self.minutes * MINUTE_S

    @property
    def samples(self) -> int:
        return self.series * (self.seconds + 1)


class Tally:
    """Takes results into arrays that are made beforehand, so that it costs an engine little."""

    def __init__(self, feed: Feed, folder: Path) -> None:
        self.feed, self.folder = feed, folder
        self._start, self._seconds = feed.start, feed.seconds
        self._column = {name: i for i, name in enumerate(feed.names)}
        self._mean_w = np.full((feed.seconds, feed.series), np.nan, np.float32)
        self._p70_w = np.full((feed.minutes, feed.series), np.nan, np.float32)
        self._means, self._p70s = memoryview(self._mean_w), memoryview(self._p70_w)
        self._awaited = self._mean_w.size + self._p70_w.size
        self._began_s: float | None = None

    def begin(self) -> None:
        """Starts the clock, unless it runs. Call it no later than on the first message."""
        if self._began_s is None:
            self._began_s = time.process_time()

    def mean(self, series: str, tick: int, mean_w: float) -> None:
        if (second := tick - self._start) < self._seconds:
            self._means[second, self._column[series]] = mean_w
            self._took(1)

    def p70(self, series: str, tick: int, p70_w: float) -> None:
        """`tick` is any second of the minute."""
        self._p70s[(tick - self._start) // MINUTE_S, self._column[series]] = p70_w
        self._took(1)

    def means(self, columns: slice, tick: int, mean_w: F64) -> None:
        if (second := tick - self._start) < self._seconds:
            self._mean_w[second, columns] = mean_w
            self._took(len(mean_w))

    def p70s(self, columns: slice, tick: int, p70_w: F32) -> None:
        self._p70_w[(tick - self._start) // MINUTE_S, columns] = p70_w
        self._took(len(p70_w))

    def _took(self, results: int) -> None:
        self._awaited -= results
        if self._awaited <= 0:
            self.end()

    def end(self, cpu_s: float | None = None) -> NoReturn:
        """Saves what it has, and ends the process: engines take long to stop, or hang."""
        if cpu_s is None:
            assert self._began_s is not None
            cpu_s = time.process_time() - self._began_s
        np.savez(self.folder / "tally.npz", mean_w=self._mean_w, p70_w=self._p70_w, cpu_s=cpu_s)
        os._exit(0)


def serve(*ways: Callable[[Tally], None]) -> None:
    """The main function of an engine's process. Its arguments are a way's name and a folder."""
    way, folder = sys.argv[1], Path(sys.argv[2])
    feed = msgspec.json.decode((folder / "feed.json").read_bytes(), type=Feed)
    with settled_heap():
        {each.__name__: each for each in ways}[way](Tally(feed, folder))
    sys.exit("the engine stopped before its last result")
