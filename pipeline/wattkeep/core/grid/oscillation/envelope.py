"""When a tone was there: its amplitude through time, by complex demodulation.

The kernel is symmetric, so the envelope passes half the tone's amplitude at the very moment the
tone starts or stops, however long the kernel is.
"""

import numpy as np

from wattkeep.core.grid.oscillation.harmonics import Tone
from wattkeep.core.grid.oscillation.periodogram import SpectrumWindow
from wattkeep.model.arrays import F64, Bools

_STEADY_CYCLES = 2
_STEADY_SHARE = 0.55


class Envelope:
    """One tone of one subject, over all that the window's octave remembers."""

    def __init__(self, window: SpectrumWindow, subject: int, tone: Tone) -> None:
        self._window = window
        self._samples_w = window.octave.samples_w[subject]
        self._cycles_a_sample = tone.frequency_hz / window.octave.rate_hz
        self._half_w = tone.amplitude_w * window.octave.gain(np.array(tone.frequency_hz)) / 2
        self._width = window.samples // 2

    def is_steady(self) -> bool:
        """Whether the tone is in most cycles of the window, and in the newest.

        A few dips far apart only ring at its frequency, and a long window remembers a tone for
        many cycles after it has stopped.
        """
        width = round(_STEADY_CYCLES / self._cycles_a_sample)
        present = self._present(self._samples_w[-self._window.samples :], width)
        return bool(min(present.mean(), present[-width:].mean()) >= _STEADY_SHARE)

    def began(self) -> float | None:
        """The start of the stretch that lasts until now, or None if the tone is not there now."""
        present = self._present(self._samples_w, self._width)
        return max(self._after_last(~present), self._window.octave.start) if present[-1] else None

    def stopped(self) -> float | None:
        """The end of the latest stretch, or None if the tone is still there."""
        present = self._present(self._samples_w, self._width)
        return None if present[-1] else self._after_last(present)

    def _present(self, samples_w: F64, width: int) -> Bools:
        place = np.arange(width) + 0.5
        taper = np.sin(np.pi * place / width) ** 2 * 4 / width
        kernel = taper * np.exp(2j * np.pi * self._cycles_a_sample * place)
        kernel -= taper * kernel.sum() / taper.sum()
        present: Bools = np.abs(np.convolve(samples_w, kernel, "valid")) >= self._half_w
        return present

    def _after_last(self, marks: Bools) -> float:
        marked = np.flatnonzero(marks)
        return self._window.octave.time_at(int(marked[-1]) + self._width / 2 if len(marked) else 0)
