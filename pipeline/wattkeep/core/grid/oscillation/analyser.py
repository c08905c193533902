"""One unbroken stretch of samples at one rate: its windows, and when each is read."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from wattkeep.core.grid.oscillation.history import Octave
from wattkeep.core.grid.oscillation.periodogram import Peak, Periodogram, SpectrumWindow
from wattkeep.core.grid.oscillation.spectrum import SiteSpectrum
from wattkeep.core.grid.splice import SplicedPower, Splicer
from wattkeep.model.arrays import F64
from wattkeep.model.messages.reports import DomainReport
from wattkeep.model.state import Stored, stored
from wattkeep.schema.settings.grid import OscillationSettings

SHORTEST_WINDOW_S = 4
KEEP_AMPLITUDE = 0.7
"""An episode lasts while its swing is over this share of the least that opens one."""
_LENGTHS = (48, 64, 96, 128, 192, 256, 384, 512, 768, 1024)
MAX_RATE_HZ = _LENGTHS[-1] // SHORTEST_WINDOW_S


class _LowestInWindow(Stored, tag="lowest_in_window"):
    """A value for each subject whose latest rise counts only for windows that began after it.

    A window that still holds a slower meter's samples has that meter's limit, and one that still
    holds the swing of devices now silent is judged against a mean that includes them.
    """

    _now: F64 = stored("now")
    _before: F64 = stored("before")
    _rose: F64 = stored("rose")

    def __init__(self, subjects: int) -> None:
        self._now = np.full(subjects, np.inf)
        self._before = self._now.copy()
        self._rose = np.full(subjects, -np.inf)

    def update(self, tick: int, values: F64) -> None:
        rose = values > self._now
        self._rose[rose], self._before[rose] = tick, self._now[rose]
        self._now = values

    def since(self, began: F64) -> F64:
        """Subjects × windows."""
        lowest = np.minimum(self._before, self._now)
        return np.where(self._rose[:, None] > began, lowest[:, None], self._now[:, None])


class Analyser(Stored, tag="spectrum_analyser"):
    rate_hz: int = stored("rate_hz")
    start: int = stored("start")
    _settings: OscillationSettings = stored("settings")
    _splicer: Splicer = stored("splicer")
    _periodograms: list[Periodogram] = stored("periodograms")
    windows: list[SpectrumWindow] = stored("windows")
    site: SiteSpectrum = stored("site")
    view: SplicedPower = stored("view")
    _stride_s: int = stored("stride_s")
    _reads: int = stored("reads")
    _visible_hz: _LowestInWindow = stored("visible_hz")
    _offset_w: _LowestInWindow = stored("offset_w")

    def __init__(
        self, domains: int, rate_hz: int, start: int, settings: OscillationSettings
    ) -> None:
        subjects = 1 if domains == 1 else domains + 1
        self.rate_hz = rate_hz
        self.start = start
        self._settings = settings
        self._splicer = Splicer(domains, rate_hz)
        self._periodograms = _periodograms(subjects, rate_hz, start, settings)
        self.windows = [window for each in self._periodograms for window in each.windows]
        self.site = SiteSpectrum(self._periodograms, settings.min_frequency_hz / 2)
        self.view = self._splicer.view()
        self._stride_s = max(int(self.windows[0].span_s / 3), 1)
        self._reads = 0
        self._visible_hz = _LowestInWindow(subjects)
        self._offset_w = _LowestInWindow(subjects)

    @property
    def due_in_s(self) -> int:
        """In how many ticks it is time to `read`."""
        return self._read_every_s - len(self._splicer)

    @property
    def _read_every_s(self) -> int:
        # Meters too slow to show any swing give only a spectrum, once in eight of their readings.
        visible_hz = self.view.visible_hz.item(0)
        if 0 < visible_hz < self._settings.min_frequency_hz > self.view.visible_hz.max():
            return math.ceil(4 / visible_hz)
        return self._stride_s

    def add(self, tick: int, reports: Sequence[DomainReport]) -> bool:
        """Take one tick. Returns whether it is time to `read`."""
        self._splicer.add(tick, reports)
        return self.due_in_s <= 0

    def extend(self, power_w: F64) -> bool:
        """`add` for ticks × domains that are measured as the last tick was."""
        self._splicer.extend(power_w)
        return self.due_in_s <= 0

    def read(
        self, tick: int, *, last: bool = False, following: bool = True
    ) -> Iterator[tuple[range, dict[int, list[Peak]]]]:
        """For each octave that is due: the numbers of its windows, and its peaks by subject.

        Unless an episode is `following` one, peaks matter only if one could open an episode.
        """
        self.view = view = self._splicer.view()
        self._visible_hz.update(tick, np.where(view.visible_hz > 0, view.visible_hz, np.inf))
        self._offset_w.update(tick, view.offset_w)
        block_w = self._splicer.take()
        for each in self._periodograms:
            block_w = each.octave.extend(block_w)
        self._reads += 1
        least = KEEP_AMPLITUDE * self._settings.min_amplitude
        needed = 0 if following else self._settings.min_amplitude
        for each in self._periodograms:
            every = max(int(each.windows[0].span_s / 8 / self._read_every_s), 1)
            if last or self._reads % every == 0:
                each.refresh()
                began = tick - each.spans_s
                offset_w, visible_hz = self._offset_w.since(began), self._visible_hz.since(began)
                yield (
                    range(each.windows[0].number, each.windows[-1].number + 1),
                    each.peaks(offset_w, visible_hz, least, self._settings.false_alarm, needed),
                )


def _periodograms(
    subjects: int, rate_hz: int, start: int, settings: OscillationSettings
) -> list[Periodogram]:
    """Octaves down to one whose window holds ten cycles of the slowest swing."""
    shortest = SHORTEST_WINDOW_S * rate_hz
    longest = next(length for length in (256, 512, 1024) if length >= shortest)
    lengths = [length for length in _LENGTHS if shortest <= length <= longest]
    needed_s = max(10, settings.min_cycles) / settings.min_frequency_hz
    periodograms: list[Periodogram] = []
    while not periodograms or periodograms[-1].windows[-1].span_s < needed_s:
        # Twice the window is remembered, to look back for the start of a swing.
        octave = Octave(subjects, 2 * longest, rate_hz, len(periodograms), start)
        number = sum(len(each.windows) for each in periodograms)
        periodograms.append(Periodogram(octave, lengths, number))
        lengths = [3 * longest // 4, longest]
    return periodograms
