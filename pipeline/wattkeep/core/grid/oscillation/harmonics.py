"""Whether a peak is only a by-product of another tone.

A training step is closer to a square than to a sine, so it has harmonics at whole multiples of
its frequency. Those beyond half the sampling rate fold back as aliases, and may land below the
fundamental. A by-product has to be in the right place and also weak enough, so that a second job
which happens to lie near a multiple of the first is not lost.
"""

from typing import NamedTuple

from wattkeep.model.state import stored_as

MAX_ALIASED_ORDER = 16
NARROWEST_PULSE = 3.3
"""Harmonic k of pulses a tenth of a cycle wide is at most this ÷ k of the fundamental."""


@stored_as("tone")
class Tone(NamedTuple):
    frequency_hz: float
    amplitude_w: float
    waver_hz: float = 0.0
    """How far its frequency has lately strayed, as a standard deviation."""


def explains(parent: Tone, peak: Tone, span_s: float, visible_hz: float) -> bool:
    """Whether `parent` accounts for `peak`, which was seen in a window of `span_s`."""
    return (
        is_harmonic(parent, peak, span_s)
        or _is_sideband(parent, peak, span_s)
        or _is_alias(parent, peak, span_s, 2 * visible_hz)
    )


def is_harmonic(parent: Tone, peak: Tone, span_s: float) -> bool:
    order = round(peak.frequency_hz / parent.frequency_hz)
    # Harmonics that the window cannot part make no peaks of their own.
    if order < 2 or parent.frequency_hz * span_s < 1.5:
        return False
    # A step with two dips in it has a second harmonic above its fundamental.
    strongest = 2.0 if order == 2 else min(1.2, 1.5 * NARROWEST_PULSE / order)
    miss_hz = abs(peak.frequency_hz - order * parent.frequency_hz)
    weak = peak.amplitude_w <= strongest * parent.amplitude_w
    return weak and miss_hz <= _reach_hz(parent, order, span_s)


def is_near_multiple(parent: Tone, peak: Tone) -> bool:
    """Enough for a harmonic where one job is known to make both.

    Only low orders count: beyond them, so wide a tolerance would take in most frequencies.
    """
    ratio = peak.frequency_hz / parent.frequency_hz
    return 1.5 < ratio < 4.5 and abs(ratio / round(ratio) - 1) <= 0.04


def _is_sideband(parent: Tone, peak: Tone, span_s: float) -> bool:
    """The taper's side lobes, and the skirts that uneven step times put on a tone."""
    apart_hz = abs(peak.frequency_hz - parent.frequency_hz)
    share = peak.amplitude_w / parent.amplitude_w
    if share > 0.6:
        return False
    return share * (apart_hz * span_s) ** 2 <= 1.5 or share * apart_hz <= 4 * parent.waver_hz


def _is_alias(parent: Tone, peak: Tone, span_s: float, rate_hz: float) -> bool:
    share = peak.amplitude_w / parent.amplitude_w
    if share > 1.1:
        return False
    lowest = max(int(rate_hz / 2 / parent.frequency_hz) + 1, 2)
    for order in range(lowest, min(int(NARROWEST_PULSE / share), MAX_ALIASED_ORDER) + 1):
        true_hz = order * parent.frequency_hz
        folded_hz = abs(true_hz - rate_hz * round(true_hz / rate_hz))
        if abs(peak.frequency_hz - folded_hz) <= _reach_hz(parent, order, span_s):
            return True
    return False


def _reach_hz(parent: Tone, order: int, span_s: float) -> float:
    """Half a bin, and the doubt in the fundamental, which a harmonic multiplies."""
    return 0.5 / span_s + order * (0.01 * parent.frequency_hz + 2 * parent.waver_hz)
