"""Watches the site's total and each MSB for sustained swings.

Reports are spliced into series (`splice`), kept at several rates (`history`) and transformed on a
stride (`periodogram`). Peaks that last become episodes (`tracker`). It works on raw samples,
because a 7 s mean erases periods of 7, 3.5 and 2.3 s.
"""

from collections.abc import Sequence

from wattkeep.core.grid.analyser import MAX_RATE_HZ, Analyser
from wattkeep.core.grid.episode import SAME_TONE, Episode, Moment
from wattkeep.core.grid.spectrum import Band
from wattkeep.core.grid.tracker import Tracker
from wattkeep.model.conditions import Condition
from wattkeep.model.reports import DomainReport
from wattkeep.model.results import Oscillation, Spectrum
from wattkeep.model.settings.grid import OscillationSettings
from wattkeep.model.site import SITE
from wattkeep.model.units import format_watts

RULE = "oscillation"
SITE_UPDATE_S = 60
MSB_UPDATE_S = 300
SPECTRUM_EVERY_S = (16, 128)
"""At the start of a run, and once it is many hours old."""


class OscillationWatch:
    """`subjects` are the names of the MSBs, by domain number."""

    def __init__(self, subjects: Sequence[str], settings: OscillationSettings) -> None:
        self._domains = len(subjects)
        self._settings = settings
        self._trackers = [Tracker(SITE, 0, SITE_UPDATE_S, settings)]
        if len(subjects) > 1:
            self._trackers += (
                Tracker(name, row, MSB_UPDATE_S, settings) for row, name in enumerate(subjects, 1)
            )
        self._analyser: Analyser | None = None
        self._tick = 0
        self._spectrum_due = 0.0
        self._conditions: tuple[Condition, ...] = ()

    @property
    def conditions(self) -> Sequence[Condition]:
        """One for each episode of the site, and of an MSB where the site has none like it."""
        return self._conditions

    @property
    def bands(self) -> Sequence[Band]:
        """The site's present swing in each frequency band. Empty before the first tick."""
        if self._analyser is None:
            return ()
        return self._analyser.site.bands(float(self._analyser.view.visible_hz[0]))

    def step(self, tick: int, reports: Sequence[DomainReport]) -> list[Oscillation | Spectrum]:
        """Take the domains that reported in `tick`. Ticks rise, and may jump."""
        rate_hz = 1
        for report in reports:
            if report.fast_w is not None:
                rate_hz = min(max(rate_hz, len(report.fast_w)), MAX_RATE_HZ)
        results: list[Oscillation | Spectrum] = []
        if self._analyser is not None and (
            rate_hz > self._analyser.rate_hz or tick - self._tick - 1 > self._settings.pause_s
        ):
            results += self.finish()
        if self._analyser is None:
            self._analyser = Analyser(self._domains, rate_hz, tick, self._settings)
            self._tick = tick - 1
        while self._tick < tick:
            self._tick += 1
            if self._analyser.add(self._tick, reports if self._tick == tick else ()):
                results += self._assess(self._analyser)
        return results

    def finish(self) -> list[Oscillation | Spectrum]:
        """Close every episode, at the last tick seen if it was still swinging."""
        analyser, self._analyser, self._conditions = self._analyser, None, ()
        if analyser is None:
            return []
        self._look(analyser, last=True)
        closed = [result for tracker in self._trackers for result in tracker.close(self._tick)]
        return [*closed, *self._spectrum(analyser)]

    def _assess(self, analyser: Analyser) -> list[Oscillation | Spectrum]:
        self._look(analyser)
        results: list[Oscillation | Spectrum] = []
        for tracker in self._trackers:
            if tracker.episodes:
                results += tracker.news(self._tick)
        self._conditions = tuple(_condition(each.sent) for each in self._alarming() if each.sent)
        if self._tick >= self._spectrum_due:
            results += self._spectrum(analyser)
        return results

    def _look(self, analyser: Analyser, *, last: bool = False) -> None:
        for fresh, peaks in analyser.read(self._tick, last=last):
            coverage, visible_hz = analyser.view.coverage, analyser.view.visible_hz
            for row, tracker in enumerate(self._trackers):
                if row in peaks or tracker.episodes:
                    now = Moment(self._tick, float(coverage[row]), float(visible_hz[row]))
                    tracker.look(analyser.windows, fresh, peaks.get(row, ()), now)

    def _alarming(self) -> list[Episode]:
        site = self._trackers[0].episodes
        alarming = list(site)
        for tracker in self._trackers[1:]:
            for episode in tracker.episodes:
                reach_hz = 2 * SAME_TONE * episode.frequency_hz
                if any(abs(each.frequency_hz - episode.frequency_hz) <= reach_hz for each in site):
                    episode.covered = self._tick
                # The site may notice the same swing a little later, or let it go a little sooner.
                elif episode.seen - episode.covered > episode.window.span_s / 2:
                    alarming.append(episode)
        return alarming

    def _spectrum(self, analyser: Analyser) -> list[Spectrum]:
        visible_hz = float(analyser.view.visible_hz[0])
        spectrum = analyser.site.spectrum(self._tick, visible_hz)
        if spectrum is None or not analyser.view.coverage[0]:
            return []
        young_s, old_s = SPECTRUM_EVERY_S
        every_s = min(max((self._tick - analyser.start) / 256, young_s), old_s)
        # Never more often than every eight readings of a slow meter.
        self._spectrum_due = self._tick + max(every_s, 4 / visible_hz)
        return [spectrum]


def _condition(swing: Oscillation) -> Condition:
    summary = (
        f"Power swings by ±{format_watts(swing.amplitude_w)} "
        f"({swing.amplitude_w / swing.mean_w:.1%} of the mean) at {swing.frequency_hz:.3g} Hz"
    )
    return Condition(RULE, swing.subject, swing.severity, summary)
