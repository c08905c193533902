"""Watches the site's total and each MSB for sustained swings.

Reports are spliced into series (`splice`), kept at several rates (`history`) and transformed on a
stride (`periodogram`). Peaks that last become episodes (`tracker`). Each is traced to its jobs
(`attribution`). It works on raw samples, because a 7 s mean erases periods of 7, 3.5 and 2.3 s.
"""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from wattkeep.core.grid.oscillation.analyser import MAX_RATE_HZ, Analyser
from wattkeep.core.grid.oscillation.attribution import Attribution
from wattkeep.core.grid.oscillation.blame import single_out
from wattkeep.core.grid.oscillation.episode import SAME_TONE, Episode, Moment
from wattkeep.core.grid.oscillation.harmonics import Tone, is_near_multiple
from wattkeep.core.grid.oscillation.lock_in import Swing
from wattkeep.core.grid.oscillation.periodogram import SpectrumWindow
from wattkeep.core.grid.oscillation.spectrum import Band
from wattkeep.core.grid.oscillation.suspects import Suspects
from wattkeep.core.grid.oscillation.tracker import Tracker
from wattkeep.model.arrays import F64
from wattkeep.model.messages.conditions import Condition
from wattkeep.model.messages.reports import DomainReport
from wattkeep.model.messages.results import Bands, Oscillation, Spectrum
from wattkeep.model.state import Processor, stored
from wattkeep.model.topology.site import SITE
from wattkeep.model.units import format_watts
from wattkeep.schema.settings.grid import OscillationSettings

RULE = "oscillation"
SITE_UPDATE_S = 60
MSB_UPDATE_S = 300
SPECTRUM_EVERY_S = (16, 128)
"""Seconds between two spectra: at the start of a run, and once it is many hours old."""
BLAME_EVERY_S = (32, 256)
"""Seconds between two attributions: for the site when it has several jobs, and otherwise."""
SUSPECT_S = 48
"""The least time over which a tone that has no episode is traced."""

Finding: TypeAlias = Oscillation | Spectrum | Bands


class OscillationWatch(Processor, tag="oscillation_watch"):
    """`subjects` are the names of the MSBs, by domain number."""

    _suspects: Suspects = stored("suspects")
    _trackers: list[Tracker] = stored("trackers")
    _analyser: Analyser | None = stored("analyser")
    _attribution: Attribution = stored("attribution")
    _culprits: tuple[tuple[str, float], ...] = stored("culprits")
    _bands_sent: bool = stored("bands_sent")
    _tick: int = stored("tick")
    _spectrum_due: float = stored("spectrum_due")
    _conditions: tuple[Condition, ...] = stored("conditions")

    def __init__(self, subjects: Sequence[str], settings: OscillationSettings) -> None:
        self._domains = len(subjects)
        self._settings = settings
        self._suspects = suspects = Suspects(self._trace)
        self._trackers = [Tracker(SITE, 0, SITE_UPDATE_S, settings, suspects)]
        if len(subjects) > 1:
            self._trackers += (
                Tracker(name, row, MSB_UPDATE_S, settings, suspects)
                for row, name in enumerate(subjects, 1)
            )
        self._analyser = None
        self._attribution = Attribution(self._domains)
        self._culprits = ()
        self._bands_sent = False
        self._tick = 0
        self._spectrum_due = 0.0
        self._conditions = ()

    @property
    def conditions(self) -> Sequence[Condition]:
        """One for each episode of the site, and of an MSB where the site has none like it."""
        return self._conditions

    @property
    def culprits(self) -> Sequence[tuple[str, float]]:
        """Jobs and their zero-to-peak watts in the site's ongoing episodes, largest first.

        It includes jobs that share a swing, and leaves out an episode whose swing has stopped.
        """
        return self._culprits

    @property
    def job_tones(self) -> dict[str, tuple[float, float]]:
        """The slowest tone of each job that makes one, if it was read in the last tick, and the
        span that it was read from.
        """
        episodes = [each for tracker in self._trackers for each in tracker.episodes]
        slowest: dict[str, Episode] = {}
        for episode in sorted(episodes, key=lambda each: each.frequency_hz):
            if (job := episode.blame.job) and not (episode.missing or episode.stopped):
                slowest.setdefault(job, episode)
        return {
            job: (each.frequency_hz, each.window.span_s)
            for job, each in slowest.items()
            if each.seen == self._tick
        }

    @property
    def bands(self) -> Sequence[Band]:
        """The site's present swing in each frequency band. Empty before the first tick."""
        if self._analyser is None:
            return ()
        return self._analyser.site.bands(float(self._analyser.view.visible_hz[0]))

    def step(self, tick: int, reports: Sequence[DomainReport]) -> list[Finding]:
        """Take the domains that reported in `tick`. Ticks rise, and may jump."""
        rate_hz = 1
        for report in reports:
            if report.fast_w is not None:
                rate_hz = min(max(rate_hz, len(report.fast_w)), MAX_RATE_HZ)
        results: list[Finding] = []
        if self._analyser is not None and (
            rate_hz > self._analyser.rate_hz or tick - self._tick - 1 > self._settings.pause_s
        ):
            results += self.finish()
        if self._analyser is None:
            self._analyser = Analyser(self._domains, rate_hz, tick, self._settings)
            self._tick = tick - 1
        self._attribution.add(tick, reports)
        while self._tick < tick:
            self._tick += 1
            if self._analyser.add(self._tick, reports if self._tick == tick else ()):
                results += self._assess(self._analyser)
        return results

    @property
    def due_in_s(self) -> int:
        """For how many ticks after a `step` its conditions cannot change, the last one apart."""
        assert self._analyser
        return self._analyser.due_in_s

    def extend(self, reports: Sequence[DomainReport], power_w: F64) -> list[Finding]:
        """`step` for up to `due_in_s` ticks × domains, like the reports but for their power."""
        assert self._analyser
        self._tick += len(power_w)
        self._attribution.extend(self._tick, reports, power_w)
        return self._assess(self._analyser) if self._analyser.extend(power_w) else []

    def finish(self) -> list[Finding]:
        """Close every episode, at the last tick seen if it was still swinging."""
        analyser, self._conditions, self._culprits = self._analyser, (), ()
        if analyser is None:
            return []
        self._look(analyser, last=True)
        self._blame(analyser, last=True)
        self._analyser = None
        closed = [result for tracker in self._trackers for result in tracker.close(self._tick)]
        summary = self._spectrum(analyser)
        if not self._bands_sent:
            summary.append(self._bands(analyser))
        return [*closed, *summary]

    def _assess(self, analyser: Analyser) -> list[Finding]:
        self._look(analyser)
        self._blame(analyser)
        results: list[Finding] = []
        for tracker in self._trackers:
            if tracker.episodes:
                results += tracker.news(self._tick)
        self._culprits = _culprits(self._trackers[0].episodes)
        self._conditions = tuple(_condition(each.sent) for each in self._alarming() if each.sent)
        if self._tick >= self._spectrum_due:
            results += self._spectrum(analyser)
        return results

    def _look(self, analyser: Analyser, *, last: bool = False) -> None:
        self._suspects.advance(self._tick)
        following = any(tracker.episodes for tracker in self._trackers)
        for fresh, peaks in analyser.read(self._tick, last=last, following=following):
            coverage, visible_hz = analyser.view.coverage, analyser.view.visible_hz
            for row, tracker in enumerate(self._trackers):
                if row in peaks or tracker.episodes:
                    now = Moment(self._tick, float(coverage[row]), float(visible_hz[row]))
                    tracker.look(analyser.windows, fresh, peaks.get(row, ()), now)

    def _blame(self, analyser: Analyser, *, last: bool = False) -> None:
        for row, tracker in enumerate(self._trackers):
            for episode in tracker.episodes:
                if episode.missing:
                    continue
                jobs, blame = self._attribution.jobs, episode.blame
                blame.keep_to(jobs)
                if last or self._tick >= blame.due:
                    often_s, seldom_s = BLAME_EVERY_S
                    swing = Swing(row, episode.tone, episode.window, episode.start)
                    elsewhere = _slower_jobs(episode.tone, tracker.episodes)
                    shares = self._attribution.shares(analyser, swing, elsewhere)
                    blame.take(self._tick, shares, seldom_s if row or len(jobs) < 2 else often_s)

    def _trace(self, tone: Tone, window: SpectrumWindow) -> str | None:
        """The job behind a tone in the site's total, where there are jobs to tell apart."""
        if self._analyser is None or len(self._attribution.jobs) < 2:
            return None
        swing = Swing(0, tone, window, self._tick - max(window.span_s, SUSPECT_S))
        elsewhere = _slower_jobs(tone, self._trackers[0].episodes)
        return single_out(self._attribution.shares(self._analyser, swing, elsewhere) or {})[0]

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

    def _spectrum(self, analyser: Analyser) -> list[Finding]:
        visible_hz = float(analyser.view.visible_hz[0])
        spectrum = analyser.site.spectrum(self._tick, visible_hz)
        if spectrum is None or not analyser.view.coverage[0]:
            return []
        young_s, old_s = SPECTRUM_EVERY_S
        every_s = min(max((self._tick - analyser.start) / 256, young_s), old_s)
        # Never more often than every eight readings of a slow meter.
        self._spectrum_due = self._tick + max(every_s, 4 / visible_hz)
        return [self._bands(analyser), spectrum]

    def _bands(self, analyser: Analyser) -> Bands:
        self._bands_sent = True
        visible_hz = float(analyser.view.visible_hz[0])
        bands = analyser.site.bands(visible_hz)
        return Bands(
            tick=self._tick,
            low_hz=np.array([band.low_hz for band in bands], np.float32),
            high_hz=np.array([band.high_hz for band in bands], np.float32),
            rms_w=np.array([np.nan if b.rms_w is None else b.rms_w for b in bands], np.float32),
            visible_hz=visible_hz,
            coverage=float(analyser.view.coverage[0]),
        )


def _slower_jobs(tone: Tone, episodes: Sequence[Episode]) -> set[str]:
    """Those named by slower swings, whose telemetry is clearer, if `tone` is not their harmonic."""
    return {
        job
        for episode in episodes
        if (1 + SAME_TONE) * episode.tone.frequency_hz < tone.frequency_hz
        and not (episode.missing or is_near_multiple(episode.tone, tone))
        and (job := episode.blame.job)
    }


def _culprits(episodes: Sequence[Episode]) -> tuple[tuple[str, float], ...]:
    swing_w: dict[str, float] = {}
    for episode in episodes:
        if not episode.stopped:
            for job, share in episode.blame.shares.items():
                swing_w[job] = swing_w.get(job, 0.0) + share * episode.amplitude_w
    return tuple(sorted(swing_w.items(), key=lambda each: -each[1]))


def _condition(swing: Oscillation) -> Condition:
    summary = (
        f"Power swings by ±{format_watts(swing.amplitude_w)} "
        f"({swing.amplitude_w / swing.mean_w:.1%} of the mean) at {swing.frequency_hz:.3g} Hz; "
    )
    if swing.job is None:
        summary += (
            "no single job stands out, so look for jobs or plant with a cycle of "
            f"{1 / swing.frequency_hz:.3g} s"
        )
    else:
        summary += (
            f'job "{swing.job}" makes {swing.job_share:.0%} of it, so give that job a power floor '
            "or a lower cap"
        )
    return Condition(RULE, swing.subject, swing.severity, summary)
