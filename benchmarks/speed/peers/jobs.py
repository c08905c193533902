"""The parts of the job that every engine shares, so that only the engines differ."""

from collections import defaultdict, deque
from itertools import pairwise

import msgspec
import numpy as np

from benchmarks.speed.peers.tally import Tally
from wattkeep.core.power.sensing.minutes import MINUTE_S, Minute
from wattkeep.core.power.sensing.window import WINDOW_S, Window
from wattkeep.model.messages.frames import TICK_MS, PowerFrame
from wattkeep.schema.site.loading import load_site
from wattkeep.wire.codec import decode


class Sample(msgspec.Struct, gc=False):
    """The JSON of a per-sample message, whose key is its series."""

    tick: int
    power_w: float


read_sample = msgspec.json.Decoder(Sample).decode


def p70(values: list[float]) -> float:
    """Interpolated, as numpy does. On 60 values plain Python is faster than numpy."""
    ordered = sorted(values)
    position = 0.7 * (len(ordered) - 1)
    low, high = ordered[int(position)], ordered[min(int(position) + 1, len(ordered) - 1)]
    return low + (high - low) * (position % 1)


class _Domain:
    """The job for one domain's series, in the product's Window and Minute."""

    def __init__(self, tally: Tally, start: int, stop: int) -> None:
        self._tally, self._span = tally, slice(start, stop)
        self._window, self._minute = Window(stop - start), Minute(stop - start)
        self._last = tally.feed.start

    def push(self, tick: int, power_w: np.ndarray, covered_s: np.ndarray) -> None:
        if tick // MINUTE_S != self._last // MINUTE_S:
            self._tally.p70s(self._span, self._last, self._minute.close().p70_w)
        self._last = tick
        self._minute.add(tick, np.where(covered_s > 0, power_w, np.nan))
        self._tally.means(self._span, tick, self._window.push(tick, power_w, covered_s))


class FrameJob:
    """The job on frames, with the product's decoder."""

    def __init__(self, tally: Tally) -> None:
        bounds = load_site(tally.feed.site).sensors.domain_bounds
        self._tally = tally
        self._domains = [_Domain(tally, start, stop) for start, stop in pairwise(bounds)]

    def take(self, message: bytes) -> None:
        self._tally.begin()
        frame = decode(message)
        assert isinstance(frame, PowerFrame)
        sensors = frame.sensors
        self._domains[frame.domain].push(frame.tick, sensors.values, sensors.covered_ms / TICK_MS)


class LineJob:
    """The job on Telegraf's lines, with hand-kept state that nothing saves.

    It takes every short cut that these messages allow: no escapes, one field, no gaps, no disorder.
    """

    def __init__(self, tally: Tally) -> None:
        self._tally = tally
        self._state: dict[str, tuple[deque[float], list[float]]] = defaultdict(
            lambda: (deque(maxlen=WINDOW_S), [])
        )

    def take(self, message: bytes) -> None:
        tally = self._tally
        tally.begin()
        series, field, time_ns = message.decode().split()
        power_w, tick = float(field.removeprefix("power_w=")), int(time_ns) // 10**9
        window, minute = self._state[series]
        if minute and tick % MINUTE_S == 0:
            tally.p70(series, tick - 1, p70(minute))
            minute.clear()
        minute.append(power_w)
        window.append(power_w)
        tally.mean(series, tick, sum(window) / len(window))
