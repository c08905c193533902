"""Hann periodograms of the newest samples, and how far each peak stands above the noise.

Windows grow by about √2, so that every frequency has one of 6 to 9 cycles, which answers
quickly, and longer ones, which find weak tones and part close ones. Frequencies are often counted
here in cycles a window, which is also the number of the periodogram's bin.
"""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from wattkeep.core.grid.oscillation.harmonics import Tone
from wattkeep.core.grid.oscillation.history import Octave
from wattkeep.model.arrays import F64, I64, Bools
from wattkeep.model.state import Stored, stored, stored_as

MAX_CYCLES = 48
"""Faster tones are left to shorter windows, where there are any."""
LOWEST_BIN = 1.5
"""Below this lies what is left of the trend."""
FLOOR_BINS = 32
LOBE_BINS = 1.9
FLOOR_EFFICIENCY = 0.35
"""Independent looks at the noise for each bin, after the taper, the median and the fitted slope."""
MIN_FILL = 0.8
_PADDING = 2


@stored_as("spectrum_window")
class SpectrumWindow(NamedTuple):
    number: int
    """Counted from the shortest of all octaves."""
    octave: Octave
    samples: int
    span_s: float


class Peak(NamedTuple):
    window: int
    frequency_hz: float
    amplitude_w: float
    noise_w: float
    """The root mean square of the amplitude that noise alone has here."""
    significant: bool
    mean_w: float

    @property
    def tone(self) -> Tone:
        return Tone(self.frequency_hz, self.amplitude_w)


class Periodogram(Stored, tag="periodogram"):
    """The windows of one octave, for all subjects in one transform."""

    octave: Octave = stored("octave")
    windows: list[SpectrumWindow] = stored("windows")
    _length: int = stored("length")
    spans_s: F64 = stored("spans_s")
    _fit: F64 = stored("fit")
    _trend: F64 = stored("trend")
    _taper: F64 = stored("taper")
    frequency_hz: F64 = stored("frequency_hz")
    _gain: F64 = stored("gain")
    _searched: Bools = stored("searched")
    amplitude_w: F64 = stored("amplitude_w")
    """Subjects × windows × frequencies, zero to peak."""
    filled: int = stored("filled")
    """How many windows, from the shortest, hold enough samples to be read."""
    _level_w: F64 = stored("level_w")

    def __init__(self, octave: Octave, lengths: Sequence[int], first_number: int) -> None:
        self.octave = octave
        self.windows = [
            SpectrumWindow(first_number + row, octave, samples, samples / octave.rate_hz)
            for row, samples in enumerate(lengths)
        ]
        self._length = max(lengths)
        self.spans_s = np.array([window.span_s for window in self.windows])
        self._fit, self._trend, self._taper = _tapers(lengths)
        frequency_hz = np.fft.rfftfreq(_PADDING * self._length, 1 / octave.rate_hz)
        if first_number:
            frequency_hz = frequency_hz[frequency_hz * self.spans_s[0] <= MAX_CYCLES + FLOOR_BINS]
        self.frequency_hz = frequency_hz.astype(np.float64)
        self._gain = octave.gain(self.frequency_hz)
        cycles = np.outer(self.spans_s, self.frequency_hz[1:-1])
        self._searched = (cycles >= LOWEST_BIN) & (cycles <= MAX_CYCLES)
        if not first_number:
            self._searched[0] = cycles[0] >= LOWEST_BIN
        self.amplitude_w = np.zeros((0, len(lengths), len(frequency_hz)))
        self.filled = 0
        self._level_w = np.zeros((0, len(lengths)))

    def refresh(self) -> None:
        self.filled = sum(self.octave.count >= MIN_FILL * each.samples for each in self.windows)
        recent_w = self.octave.samples_w[:, -self._length :]
        line = np.einsum("sn,wkn->swk", recent_w, self._fit)
        tapered_w = recent_w[:, None] * self._taper
        tapered_w -= np.einsum("swk,wkn->swn", line, self._trend)
        transform = np.fft.rfft(tapered_w, _PADDING * self._length)
        self.amplitude_w = np.abs(transform[..., : len(self._gain)])
        self.amplitude_w /= self._gain
        self._level_w = line[..., 0]

    def peaks(
        self,
        offset_w: F64,
        visible_hz: F64,
        min_share: float,
        false_alarm: float,
        needed_share: float = 0,
    ) -> dict[int, list[Peak]]:
        """Each subject's peaks above `min_share` of its mean, by window and then by frequency.

        `offset_w` and `visible_hz` are subjects × windows. Unless one peak reaches `needed_share`,
        none is given, which spares the estimate of their noise.
        """
        mean_w = self._level_w - offset_w
        least_w = np.where(mean_w > 0, min_share * mean_w, np.inf)
        least_w[:, self.filled :] = np.inf
        inner_w = self.amplitude_w[..., 1:-1]
        found = (inner_w > least_w[..., None]) & self._searched
        found &= (inner_w > self.amplitude_w[..., :-2]) & (inner_w >= self.amplitude_w[..., 2:])
        # Within a bin of the limit, a tone cannot be told from its own image.
        found &= self.frequency_hz[1:-1] <= (visible_hz - 1 / self.spans_s)[..., None]
        subject, row, column = np.unravel_index(np.flatnonzero(found), found.shape)
        if not len(subject):
            return {}
        start = (subject * len(self.windows) + row) * len(self._gain)
        shift, amplitude_w = _summit(self.amplitude_w.ravel(), start + column + 1)
        frequency_hz = (column + 1 + shift) * self.frequency_hz[1]
        if not (amplitude_w >= needed_share * mean_w[subject, row]).any():
            return {}
        top_hz = np.minimum(visible_hz[subject, row], self.frequency_hz[-1])
        noise_w, looks = self._noise(start, self.spans_s[row], frequency_hz, top_hz)
        # The F test of one bin against a floor that is itself estimated from `looks` bins.
        ratio = looks * (false_alarm ** (-1 / looks) - 1)
        significant = amplitude_w**2 > ratio * noise_w**2
        number = row + self.windows[0].number
        fields = (number, frequency_hz, amplitude_w, noise_w, significant, mean_w[subject, row])
        rows = zip(*(field.tolist() for field in fields), strict=True)
        peaks = list(map(partial(tuple.__new__, Peak), rows))
        owners, firsts = np.unique(subject, return_index=True)
        spans = pairwise([*firsts.tolist(), len(peaks)])
        return {owner: peaks[a:b] for owner, (a, b) in zip(owners.tolist(), spans, strict=True)}

    def _noise(self, start: I64, span_s: F64, frequency_hz: F64, top_hz: F64) -> tuple[F64, F64]:
        """The floor under each peak, from the bins around it that are not its own harmonics."""
        cycles, top = (frequency_hz * span_s)[:, None], (top_hz * span_s)[:, None]
        lowest = np.maximum(np.minimum(cycles - FLOOR_BINS / 2, top - FLOOR_BINS), LOWEST_BIN)
        bins = lowest + np.arange(FLOOR_BINS)
        multiple = bins / cycles
        harmonic = np.minimum(np.maximum(np.rint(multiple), 1), 3)
        usable = (bins <= top) & (np.abs(bins - harmonic * cycles) >= LOBE_BINS)
        columns = np.rint(np.minimum(bins, top) / (span_s * self.frequency_hz[1])[:, None])
        around_w = self.amplitude_w.ravel()[start[:, None] + columns.astype(np.int64)]
        count = np.maximum(usable.sum(axis=1), 1)
        floor = _sloped_median(np.log(multiple), np.log(around_w + 1e-12), usable, count)
        # Noise power in a bin is exponential, and its median is ln 2 of its mean.
        return np.exp(floor) / np.sqrt(np.log(2)), FLOOR_EFFICIENCY * count


def _tapers(lengths: Sequence[int]) -> tuple[F64, F64, F64]:
    """For each window: the weights that fit a line, that line tapered, and the taper itself."""
    taper = np.zeros((len(lengths), max(lengths)))
    line = np.zeros((len(lengths), 2, max(lengths)))
    for row, samples in enumerate(lengths):
        place = (np.arange(samples) + 0.5) / samples
        taper[row, -samples:] = np.sin(np.pi * place) ** 2 * 4 / samples
        line[row, :, -samples:] = np.ones(samples), place - 0.5
    trend = line * taper[:, None]
    return trend / (trend * line).sum(axis=2, keepdims=True), trend, taper


def _summit(amplitude_w: F64, index: I64) -> tuple[F64, F64]:
    """The place, from `index`, and the height of the parabola through three points."""
    left, middle, right = amplitude_w[index - 1], amplitude_w[index], amplitude_w[index + 1]
    shift = (right - left) / (2 * ((middle - left) + (middle - right)))
    return shift, middle + (right - left) * shift / 4


def _sloped_median(x: F64, y: F64, usable: Bools, count: I64) -> F64:
    """Each row's `y` at `x` = 0, on a line between level (white noise) and −1 (red noise)."""
    centred = (x - ((x * usable).sum(axis=1) / count)[:, None]) * usable
    slope = (centred * y).sum(axis=1) / ((centred * centred).sum(axis=1) + 1e-12)
    slope = np.minimum(np.maximum(slope, -1.0), 0.0)
    level = np.where(usable, y - slope[:, None] * x, np.inf)
    level.sort(axis=1)
    median: F64 = level[np.arange(len(level)), count // 2]
    return median
