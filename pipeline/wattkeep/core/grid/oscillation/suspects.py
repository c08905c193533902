"""Which job swings at a frequency, so that a second job is not taken for the first one's harmonic.

The question comes up for every harmonic of every MSB in every analysis. So each answer holds for
the whole site, is cached for a while, and is worked out at a bounded rate.
"""

from collections.abc import Callable
from typing import NamedTuple

from wattkeep.core.grid.oscillation.harmonics import Tone
from wattkeep.core.grid.oscillation.periodogram import SpectrumWindow
from wattkeep.model.state import Processor, stored, stored_as

KEPT_S = 32
MOST_AT_ONCE = 16
"""One more answer may be worked out for each second that passes."""


@stored_as("suspect")
class _Answer(NamedTuple):
    frequency_hz: float
    job: str | None
    tick: int


class Suspects(Processor, tag="swing_suspects"):
    _answers: list[_Answer] = stored("answers")
    _allowed: int = stored("allowed")
    _tick: int = stored("tick")

    def __init__(self, trace: Callable[[Tone, SpectrumWindow], str | None]) -> None:
        self._trace = trace
        self._answers = []
        self._allowed = self._tick = 0

    def advance(self, tick: int) -> None:
        self._allowed = min(self._allowed + tick - self._tick, MOST_AT_ONCE)
        self._answers = [each for each in self._answers if tick - each.tick < KEPT_S]
        self._tick = tick

    def job(self, tone: Tone, window: SpectrumWindow) -> str | None:
        reach_hz = max(0.25 / window.span_s, 0.015 * tone.frequency_hz)
        for answer in self._answers:
            if abs(answer.frequency_hz - tone.frequency_hz) <= reach_hz:
                return answer.job
        if self._allowed <= 0:
            return None
        self._allowed -= 1
        self._answers.append(_Answer(tone.frequency_hz, self._trace(tone, window), self._tick))
        return self._answers[-1].job
