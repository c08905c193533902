"""Measures how much of one subject's tone is in any other series.

The reference is the tone itself, as the subject's meter saw it. So it follows a step time that
wavers, and a series sampled too slowly for the tone still matches it, at its alias.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple, TypeAlias

import numpy as np

from wattkeep.core.grid.oscillation.harmonics import Tone
from wattkeep.core.grid.oscillation.periodogram import SpectrumWindow
from wattkeep.model.arrays import C128, F64, I64

Phasors: TypeAlias = C128

_SAMPLES_A_CYCLE = 4
_BESIDE_BINS = np.array([0, -6, -5, -4, -3, -2, 2, 3, 4, 5, 6])


class Swing(NamedTuple):
    row: int
    """Its subject. The site is zero."""
    tone: Tone
    window: SpectrumWindow
    """One that parts the tone from its neighbours."""
    start: float


class LockIn:
    """Over the newest `longest_s` of a swing, or as much of it as is remembered."""

    def __init__(self, windows: Sequence[SpectrumWindow], swing: Swing, longest_s: int) -> None:
        self._frequency_hz = frequency_hz = swing.tone.frequency_hz
        # The slowest octave that holds the tone remembers the longest.
        self._octave = octave = next(
            (
                w.octave
                for w in windows[::-1]
                if w.octave.rate_hz >= _SAMPLES_A_CYCLE * frequency_hz
            ),
            windows[0].octave,
        )
        length = octave.samples_w.shape[1]
        width = min(round(swing.window.span_s * octave.rate_hz), octave.count, length)
        lasted_s = min(octave.time_at(length) - swing.start, longest_s)
        count = min(max(int(lasted_s * octave.rate_hz), width), octave.count, length)
        self._first_s = octave.time_at(length - count)
        self._time_s = np.arange(count) / octave.rate_hz
        last = int(self._first_s + self._time_s[-1])
        self.ticks: I64 = np.arange(max(int(self._first_s) + 1, last + 1 - longest_s), last)
        """The whole seconds that the reference covers."""

        taper = _hann(width)
        kernel = taper * np.exp(2j * np.pi * frequency_hz * self._time_s[:width])
        kernel -= taper * kernel.sum() / taper.sum()
        slid_w = np.correlate(octave.samples_w[swing.row, -count:], kernel, "valid")
        began_s = self._time_s[: len(slid_w)]
        self._envelope_w = slid_w * np.exp(-2j * np.pi * frequency_hz * began_s) * 2 / taper.sum()
        self._envelope_w /= octave.gain(np.array(frequency_hz))
        self._envelope_s = began_s + self._time_s[width - 1] / 2

    def in_meters(self, rows: I64) -> tuple[Phasors, F64]:
        """The tone in those subjects' meters as a multiple of the reference, and its noise."""
        return self._match(self._octave.samples_w[rows, -len(self._time_s) :], self._time_s)

    def in_seconds(self, power_w: F64) -> tuple[Phasors, F64]:
        """The same for rows that have one value for each of `ticks`."""
        return self._match(power_w, self.ticks + 0.5 - self._first_s)

    def _match(self, power_w: F64, time_s: F64) -> tuple[Phasors, F64]:
        """Noise is the median of what the same test finds at the frequencies beside the tone."""
        reference_w = np.interp(time_s, self._envelope_s, self._envelope_w)
        reference_w = reference_w * np.exp(2j * np.pi * self._frequency_hz * time_s)
        taper, beside, trends = _probe_shapes(len(time_s))
        probes = (taper * reference_w.conj())[:, None] * beside
        for trend, tapered, norm in trends:
            probes -= tapered * (trend @ probes) / norm
        found = power_w @ probes.real + 1j * (power_w @ probes.imag)
        found *= 2 / max(taper @ np.abs(reference_w) ** 2, 1e-9)
        noise = np.sort(np.abs(found[:, 1:]), axis=1)
        middle = noise.shape[1] // 2
        return found[:, 0], (noise[:, middle - 1] + noise[:, middle]) / 2


# The MSBs of a site swing together, so the same lengths are asked for many times in a row.
@lru_cache(maxsize=16)
def _probe_shapes(count: int) -> tuple[F64, Phasors, list[tuple[F64, F64, float]]]:
    """The taper, the shift to each bin beside the tone, and the trends to take out."""
    taper, place = _hann(count), np.linspace(-0.5, 0.5, count)
    lines = np.ones(count), place
    trends = [(each, (taper * each)[:, None], float(taper @ each**2)) for each in lines]
    return taper, np.exp(2j * np.pi * np.outer(place, _BESIDE_BINS)), trends


@lru_cache(maxsize=16)
def _hann(count: int) -> F64:
    return np.sin(np.pi * (np.arange(count) + 0.5) / count) ** 2
