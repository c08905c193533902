"""One sustained swing of one subject: its readings, and the result that sums them up."""

from collections import deque
from statistics import median
from typing import NamedTuple

from wattkeep.core.grid.oscillation.blame import Blame
from wattkeep.core.grid.oscillation.harmonics import Tone
from wattkeep.core.grid.oscillation.periodogram import Peak, SpectrumWindow
from wattkeep.model.messages.conditions import Severity
from wattkeep.model.messages.results import Oscillation
from wattkeep.model.state import Stored, stored, stored_as
from wattkeep.schema.settings.grid import OscillationSettings

SAME_TONE = 0.05
"""Frequencies this close, as a share, are one tone that drifts."""
_RECENT = 5
_KEPT = 128
_WAVER_READINGS = 32
_MAD_TO_DEVIATION = 1.48


class Moment(NamedTuple):
    """When, and in which window, one subject (the site or an MSB) is being examined."""

    tick: int
    coverage: float
    visible_hz: float


@stored_as("swing_reading")
class _Reading(NamedTuple):
    frequency_hz: float
    amplitude_w: float
    mean_w: float
    coverage: float


class Episode(Stored, tag="swing_episode"):
    id: str = stored("id")
    subject: str = stored("subject")
    start: float = stored("start")
    sent: Oscillation | None = stored("sent")
    covered: int = stored("covered")
    """The last tick at which an episode of the whole site covered this one."""
    _visible_hz: float = stored("visible_hz")
    _peak_share: float = stored("peak_share")
    window: SpectrumWindow = stored("window")
    blame: Blame = stored("blame")
    _recent: deque[_Reading] = stored("recent")
    _path: deque[tuple[int, float]] = stored("path")
    _kept: list[_Reading] = stored("kept")
    _count: int = stored("count")
    _keep_every: int = stored("keep_every")
    frequency_hz: float = stored("frequency_hz")
    amplitude_w: float = stored("amplitude_w")
    tone: Tone = stored("tone")
    seen: int = stored("seen")
    end: float = stored("end")
    missing: bool = stored("missing")
    stopped: bool = stored("stopped")

    def __init__(
        self, subject: str, start: float, window: SpectrumWindow, peak: Peak, now: Moment
    ) -> None:
        self.id = f"{subject}/{now.tick}/{peak.frequency_hz:.3g}Hz"
        self.subject = subject
        self.start = start
        self.sent = None
        self.covered = now.tick - 1
        self._visible_hz = now.visible_hz
        self._peak_share = 0.0
        self.retune(window, peak, now)

    def retune(self, window: SpectrumWindow, peak: Peak, now: Moment) -> None:
        """Forget all readings, and follow `peak` from here on."""
        self.window = window
        self.blame = Blame(now.tick)
        self._recent = deque(maxlen=_RECENT)
        self._path = deque(maxlen=64)
        self._kept = []
        self._count, self._keep_every = 0, 1
        self.read(peak, now)

    def read(self, peak: Peak, now: Moment) -> None:
        reading = _Reading(peak.frequency_hz, peak.amplitude_w, peak.mean_w, now.coverage)
        self._recent.append(reading)
        self._path.append((now.tick, peak.frequency_hz))
        self.frequency_hz = peak.frequency_hz
        self.amplitude_w = median(each.amplitude_w for each in self._recent)
        latest_hz = [frequency_hz for _, frequency_hz in self._path][-_WAVER_READINGS:]
        usual_hz = median(latest_hz)
        waver_hz = _MAD_TO_DEVIATION * median(abs(each - usual_hz) for each in latest_hz)
        centre_hz = median(each.frequency_hz for each in self._recent)
        self.tone = Tone(centre_hz, self.amplitude_w, waver_hz)
        self.seen, self.end = now.tick, float(now.tick)
        self.missing = self.stopped = False
        self._visible_hz = max(min(self._visible_hz, now.visible_hz), peak.frequency_hz)
        mean_w = max(each.mean_w for each in self._recent)
        self._peak_share = max(self._peak_share, self.amplitude_w / mean_w)
        # An even sample of the whole episode, in bounded memory.
        if self._count % self._keep_every == 0:
            self._kept.append(reading)
            if len(self._kept) > _KEPT:
                self._kept, self._keep_every = self._kept[::2], 2 * self._keep_every
        self._count += 1

    def passed(self, frequency_hz: float, span_s: float, tick: int) -> bool:
        """Whether this tone was at `frequency_hz` at some time in the last `span_s`."""
        reach_hz = max(1.5 / span_s, SAME_TONE * frequency_hz)
        if abs(frequency_hz - self.frequency_hz) <= reach_hz:
            return True
        if not 0.5 < frequency_hz / self.frequency_hz < 1.5:
            return False
        return any(
            abs(frequency_hz - then_hz) <= reach_hz and tick - then <= span_s
            for then, then_hz in self._path
        )

    def severity(self, settings: OscillationSettings) -> Severity:
        """By the largest swing that it has sustained, so it never falls."""
        if self._peak_share >= settings.critical_amplitude:
            return Severity.CRITICAL
        return Severity.WARNING if self._peak_share >= settings.warning_amplitude else Severity.INFO

    def result(self, tick: int, settings: OscillationSettings, *, ongoing: bool) -> Oscillation:
        """Medians, which windows that overhang an edge or a pause do not pull down.

        They are of the latest readings while the episode lasts, and of all of it at its end.
        """
        readings = self._recent if ongoing else self._kept
        typical = _Reading(*map(median, zip(*readings, strict=True)))
        job, job_share = self.blame.named(ongoing=ongoing)
        return Oscillation(
            tick=tick,
            id=self.id,
            subject=self.subject,
            start=round(self.start, 3),
            end=round(self.end, 3),
            ongoing=ongoing,
            frequency_hz=typical.frequency_hz,
            amplitude_w=typical.amplitude_w,
            mean_w=typical.mean_w,
            severity=self.severity(settings),
            visible_hz=self._visible_hz,
            coverage=typical.coverage,
            job=job,
            job_share=job_share,
        )
