"""Swings and ramps, measured in the time domain, for live alerts and for compliance alike.

A swing is the peak to peak, within a span, of the power with all outside a band removed. A ramp
is the change of the one-second means within a span. NaN is a gap, in the input and the output.

The filter needs the power on both sides of a moment, and at an end of the record or beside a gap
one side is unknown. Any one guess at it invents a swing: a mirror bends a ramp, and a mirror
turned upside down shifts a sine. So there the swing is the least of what the two guesses give and
of the unfiltered peak to peak.
"""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import Literal

import numpy as np

from wattkeep.model.arrays import C128, F64

EDGE = 0.3
"""The gain falls from 1 to 0 within this share of an edge's frequency, outside the band."""
ATTENUATION_DB = 60


def swings_w(power_w: F64, rate_hz: int, band_hz: tuple[float, float], span_s: float) -> F64:
    """For each sample, the swing in the span that ends with it."""
    window, reach = round(span_s * rate_hz) + 1, reach_s(band_hz) * rate_hz
    swing_w = np.full(len(power_w), np.nan)
    for stretch in _unbroken(power_w):
        raw_w = power_w[stretch]
        mirrored_w = _ranges_w(_filtered_w(raw_w, rate_hz, band_hz, "even"), window)
        inverted_w = _ranges_w(_filtered_w(raw_w, rate_hz, band_hz, "odd"), window)
        bound_w = _ranges_w(raw_w, window)
        bound_w[reach + window - 1 : max(len(raw_w) - reach, 0)] = np.inf
        swing_w[stretch] = np.minimum(np.minimum(mirrored_w, inverted_w), bound_w)
    return swing_w


def ramps_w(means_w: F64, span_s: float) -> F64:
    """For each one-second mean, the largest rise or fall in the span that ends with it."""
    return np.where(np.isnan(means_w), np.nan, _ranges_w(means_w, math.ceil(span_s) + 1))


def in_band_w(power_w: F64, rate_hz: int, band_hz: tuple[float, float]) -> F64:
    """The power with all outside the band removed, to be drawn. Its ends are mirrored."""
    passed_w = np.full(len(power_w), np.nan)
    for stretch in _unbroken(power_w):
        passed_w[stretch] = _filtered_w(power_w[stretch], rate_hz, band_hz, "even")
    return passed_w


def reach_s(band_hz: tuple[float, float]) -> int:
    """How far to each side of a moment the filter looks: half of Kaiser's length."""
    return math.ceil((ATTENUATION_DB - 7.95) / (14.36 * EDGE * band_hz[0]) / 2)


def _band_pass(rate_hz: int, band_hz: tuple[float, float]) -> F64:
    """A symmetric kernel, so its phase is zero."""
    low_hz, high_hz = band_hz
    reach = reach_s(band_hz) * rate_hz
    kernel = -_low_pass(low_hz * (1 - EDGE / 2) / rate_hz, reach)
    if high_hz * (1 + EDGE) >= rate_hz / 2:
        kernel[reach] += 1
    else:
        short = min(math.ceil(reach * low_hz / high_hz), reach)
        cutoff = high_hz * (1 + EDGE / 2) / rate_hz
        kernel[reach - short : reach + short + 1] += _low_pass(cutoff, short)
    return kernel


def _low_pass(cycles_per_sample: float, reach: int) -> F64:
    taper = np.kaiser(2 * reach + 1, 0.1102 * (ATTENUATION_DB - 8.7))
    kernel = np.sinc(2 * cycles_per_sample * np.arange(-reach, reach + 1)) * taper
    return np.asarray(kernel / kernel.sum(), np.float64)


@lru_cache(maxsize=8)
def _response(rate_hz: int, band_hz: tuple[float, float], size: int) -> C128:
    return np.fft.rfft(_band_pass(rate_hz, band_hz), size)


def _filtered_w(
    power_w: F64, rate_hz: int, band_hz: tuple[float, float], ends: Literal["even", "odd"]
) -> F64:
    reach = reach_s(band_hz) * rate_hz
    padded_w = np.pad(power_w - power_w[0], reach, "reflect", reflect_type=ends)
    size = 1 << (len(padded_w) - 1).bit_length()
    passed_w = np.fft.irfft(np.fft.rfft(padded_w, size) * _response(rate_hz, band_hz, size), size)
    return passed_w[2 * reach : len(padded_w)]


def _unbroken(power_w: F64) -> Iterator[slice]:
    edges = np.flatnonzero(np.diff(np.isfinite(power_w), prepend=False, append=False))
    return map(slice, edges[::2], edges[1::2])


def _ranges_w(power_w: F64, window: int) -> F64:
    return _trailing_max(power_w, window) + _trailing_max(-power_w, window)


def _trailing_max(values: F64, window: int) -> F64:
    """In linear time: a window is the end of one block and the start of the next."""
    count = len(values)
    window = max(min(window, count), 1)
    blocks = np.full((count // window + 2, window), np.nan)
    blocks.ravel()[window - 1 : window - 1 + count] = values
    from_start = np.fmax.accumulate(blocks, axis=1).ravel()
    to_end = np.fmax.accumulate(blocks[:, ::-1], axis=1)[:, ::-1].ravel()
    return np.asarray(np.fmax(to_end[:count], from_start[window - 1 : window - 1 + count]))
