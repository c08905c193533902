"""When a tone was there: its amplitude through time, by complex demodulation.

The kernel is symmetric, so the envelope passes half the tone's amplitude at the very moment the
tone starts or stops, however long the kernel is.
"""

import numpy as np

from wattkeep.core.grid.periodogram import Window


class Envelope:
    """One tone of one subject, over all that the window's octave remembers."""

    def __init__(
        self, window: Window, subject: int, frequency_hz: float, amplitude_w: float
    ) -> None:
        self._octave = octave = window.octave
        width = window.samples // 2
        place = np.arange(width) + 0.5
        taper = np.sin(np.pi * place / width) ** 2 * 4 / width
        kernel = taper * np.exp(2j * np.pi * frequency_hz / octave.rate_hz * place)
        kernel -= taper * kernel.sum() / taper.sum()
        envelope_w = np.abs(np.convolve(octave.samples_w[subject], kernel, "valid"))
        self._present = envelope_w >= amplitude_w * octave.gain(np.array(frequency_hz)) / 2
        self._centre = (width - 1) / 2

    def began(self) -> float | None:
        """The start of the stretch that lasts until now, or None if the tone is not there now."""
        if not self._present[-1]:
            return None
        absent = np.flatnonzero(~self._present)
        position = absent[-1] + 0.5 + self._centre if len(absent) else 0
        return max(self._octave.time_at(float(position)), self._octave.start)

    def stopped(self) -> float | None:
        """The end of the latest stretch, or None if the tone is still there."""
        if self._present[-1]:
            return None
        present = np.flatnonzero(self._present)
        position = present[-1] + 0.5 + self._centre if len(present) else 0
        return self._octave.time_at(float(position))
