"""Watches the site's total for sustained swings."""

from collections import deque
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from wattkeep.model.reports import Condition, DomainReport, Severity
from wattkeep.model.results import Oscillation, Spectrum
from wattkeep.model.settings.grid import OscillationSettings
from wattkeep.model.site import SITE

WINDOW_S = 96


class OscillationWatch:
    def __init__(self, subjects: Sequence[str], settings: OscillationSettings) -> None:
        self._settings = settings
        self._power_w: deque[float] = deque(maxlen=WINDOW_S)
        self._episode: Oscillation | None = None

    @property
    def conditions(self) -> Sequence[Condition]:
        if self._episode is None:
            return ()
        summary = f"Power swings at {self._episode.frequency_hz:.3g} Hz"
        return (Condition("oscillation", SITE, Severity.WARNING, summary),)

    def step(self, tick: int, reports: Sequence[DomainReport]) -> list[Oscillation | Spectrum]:
        self._power_w.append(sum(report.power_w for report in reports))
        if len(self._power_w) < WINDOW_S or tick % 16 or not reports:
            return []
        mean_w = float(np.mean(self._power_w))
        tapered = (np.array(self._power_w) - mean_w) * np.hanning(WINDOW_S)
        amplitude_w = np.abs(np.fft.rfft(tapered))[4:] * 4 / WINDOW_S
        hz = np.fft.rfftfreq(WINDOW_S)[4:]
        spectrum = Spectrum(
            tick=tick,
            subject=SITE,
            span_s=WINDOW_S,
            frequency_hz=hz.astype(np.float32),
            amplitude_w=amplitude_w.astype(np.float32),
        )
        peak = int(amplitude_w.argmax())
        floor_w = max(self._settings.min_amplitude * mean_w, 6 * float(np.median(amplitude_w)))
        if amplitude_w[peak] <= floor_w:
            return [spectrum, *self.finish()]
        self._episode = Oscillation(
            tick=tick,
            id=self._episode.id if self._episode else f"{SITE}@{tick}",
            subject=SITE,
            start=self._episode.start if self._episode else tick - WINDOW_S + 1,
            end=tick,
            ongoing=True,
            frequency_hz=float(hz[peak]),
            amplitude_w=float(amplitude_w[peak]),
            mean_w=mean_w,
            severity=Severity.WARNING,
            visible_hz=500 / max(report.interval_ms for report in reports),
            coverage=min(report.coverage for report in reports),
        )
        return [spectrum, self._episode]

    def finish(self) -> list[Oscillation | Spectrum]:
        episode, self._episode = self._episode, None
        return [replace(episode, ongoing=False)] if episode else []
