"""Whether a peak is only a by-product of another tone.

A training step is closer to a square than to a sine, so it has harmonics at whole multiples of
its frequency. Those beyond half the sampling rate fold back as aliases, and may land below the
fundamental. A by-product has to be in the right place and also weak enough, so that a second job
which happens to lie near a multiple of the first is not lost.
"""

from typing import Protocol

MAX_ALIASED_ORDER = 12


class Tone(Protocol):
    @property
    def frequency_hz(self) -> float: ...
    @property
    def amplitude_w(self) -> float: ...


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
    # Narrow pulses have harmonics as strong as the fundamental, and two dips a step stronger ones.
    strongest = 2.0 if order == 2 else min(1.2, 5 / order)
    return peak.amplitude_w <= strongest * parent.amplitude_w and _near(
        peak.frequency_hz, order * parent.frequency_hz, order * parent.frequency_hz, span_s
    )


def _is_sideband(parent: Tone, peak: Tone, span_s: float) -> bool:
    """The taper's side lobes, and the skirts of a tone that wavers."""
    bins = abs(peak.frequency_hz - parent.frequency_hz) * span_s
    return peak.amplitude_w * max(bins**2, 3) <= 1.5 * parent.amplitude_w


def _is_alias(parent: Tone, peak: Tone, span_s: float, rate_hz: float) -> bool:
    # A wave with two edges a cycle has harmonics that fall as 1/order, and less when its
    # phases are about equally long.
    highest = min(int(1.8 * parent.amplitude_w / peak.amplitude_w), MAX_ALIASED_ORDER)
    for order in range(max(int(rate_hz / 2 / parent.frequency_hz) + 1, 2), highest + 1):
        true_hz = order * parent.frequency_hz
        folded_hz = abs(true_hz - rate_hz * round(true_hz / rate_hz))
        if _near(peak.frequency_hz, folded_hz, true_hz, span_s):
            return True
    return False


def _near(seen_hz: float, expected_hz: float, true_hz: float, span_s: float) -> bool:
    """Within half a bin, and the share of the true frequency by which step times waver."""
    return abs(seen_hz - expected_hz) <= 0.5 / span_s + 0.01 * true_hz
