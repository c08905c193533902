"""Turns one subject's peaks into episodes.

It is hard to open an episode and easy to keep one. To open, a peak must be significant, large
enough, no by-product of another tone, and present without a break for several cycles up to now.
From then on the episode follows the peak in one window, until it has been gone for a pause.
A tone is no by-product of one that another job makes.
"""

from collections.abc import Sequence
from typing import NamedTuple

from wattkeep.core.grid.oscillation.envelope import Envelope
from wattkeep.core.grid.oscillation.episode import SAME_TONE, Episode, Moment
from wattkeep.core.grid.oscillation.harmonics import Tone, explains, is_harmonic, is_near_multiple
from wattkeep.core.grid.oscillation.periodogram import MAX_CYCLES, MIN_FILL, Peak, SpectrumWindow
from wattkeep.core.grid.oscillation.suspects import Suspects
from wattkeep.model.messages.results import Oscillation
from wattkeep.model.state import Processor, stored, stored_as
from wattkeep.schema.settings.grid import OscillationSettings

OPEN_CYCLES = 6
"""With fewer in the window, too few bins lie under a peak to tell it from red noise."""
FOLLOW_CYCLES = 8
KEEP_OVER_NOISE = 2.5
PAUSE_CYCLES = 3
PARTED_BINS = 4
"""Tones this far apart do not disturb each other's readings."""


@stored_as("swing_candidate")
class _Waiting(NamedTuple):
    frequency_hz: float
    span_s: float
    start: float
    since: int
    last: int


class Tracker(Processor, tag="swing_tracker"):
    episodes: list[Episode] = stored("episodes")
    _waiting: list[_Waiting] = stored("waiting")

    def __init__(
        self,
        subject: str,
        row: int,
        update_s: int,
        settings: OscillationSettings,
        suspects: Suspects,
    ):
        self._suspects = suspects
        self.episodes = []
        self._waiting = []
        self._subject = subject
        self._row = row
        self._update_s = update_s
        self._settings = settings

    def look(
        self, windows: Sequence[SpectrumWindow], fresh: range, peaks: Sequence[Peak], now: Moment
    ) -> None:
        """Take the peaks of the windows whose numbers are `fresh`."""
        for episode in self.episodes:
            if episode.window.number in fresh:
                self._follow(episode, windows, peaks, now)
        candidates = [peak for peak in peaks if self._stands_out(peak, windows[peak.window])]
        for peak in sorted(candidates, key=lambda peak: (peak.window, -peak.amplitude_w)):
            self._consider(peak, windows, peaks, now)

    def news(self, tick: int) -> list[Oscillation]:
        """Episodes that have opened, worsened, changed job or ended, or are due again."""
        results = []
        for episode in list(self.episodes):
            if self._is_over(episode, tick):
                self.episodes.remove(episode)
                results.append(episode.result(tick, self._settings, ongoing=False))
            elif (
                episode.sent is None
                or episode.seen - episode.sent.tick >= self._update_s
                or episode.severity(self._settings) != episode.sent.severity
                or episode.blame.job != episode.sent.job
            ):
                episode.sent = episode.result(tick, self._settings, ongoing=True)
                results.append(episode.sent)
        return results

    def close(self, tick: int) -> list[Oscillation]:
        for episode in self.episodes:
            self._mark_end(episode, tick)
        episodes, self.episodes = self.episodes, []
        return [episode.result(tick, self._settings, ongoing=False) for episode in episodes]

    def _follow(
        self,
        episode: Episode,
        windows: Sequence[SpectrumWindow],
        peaks: Sequence[Peak],
        now: Moment,
    ) -> None:
        window = episode.window
        reach_hz = max(1 / window.span_s, SAME_TONE * episode.frequency_hz)
        near = [
            peak
            for peak in peaks
            if peak.window == window.number
            and abs(peak.frequency_hz - episode.frequency_hz) <= reach_hz
            and peak.amplitude_w >= max(episode.amplitude_w / 2, KEEP_OVER_NOISE * peak.noise_w)
        ]
        if not near:
            episode.missing = True
            self._mark_end(episode, now.tick)
            return
        episode.read(max(near, key=lambda peak: peak.amplitude_w), now)
        cycles = episode.frequency_hz * window.span_s
        longer = windows[min(window.number + 1, len(windows) - 1)]
        if cycles < FOLLOW_CYCLES and longer.span_s <= now.tick - episode.start:
            episode.window = longer
        elif cycles > (1 - 2 * SAME_TONE) * MAX_CYCLES:
            episode.window = windows[max(window.number - 1, 0)]

    def _mark_end(self, episode: Episode, tick: int) -> None:
        """The peak can sink into the noise before the envelope shows the stop, so try again."""
        if episode.stopped:
            return
        envelope = Envelope(episode.window, self._row, episode.tone)
        stopped = envelope.stopped()
        earliest = max(episode.seen - episode.window.span_s, episode.start)
        episode.end = float(tick) if stopped is None else max(stopped, earliest)
        episode.stopped = stopped is not None

    def _stands_out(self, peak: Peak, window: SpectrumWindow) -> bool:
        # Twice the noise is nearly three standard errors: a tone just under the limit stays out.
        return (
            peak.significant
            and peak.amplitude_w - 2 * peak.noise_w >= self._settings.min_amplitude * peak.mean_w
            and peak.frequency_hz * window.span_s >= OPEN_CYCLES
            and peak.frequency_hz >= self._settings.min_frequency_hz
        )

    def _consider(
        self, peak: Peak, windows: Sequence[SpectrumWindow], peaks: Sequence[Peak], now: Moment
    ) -> None:
        window = windows[peak.window]
        span_s = window.span_s
        owners = [e for e in self.episodes if e.passed(peak.frequency_hz, span_s, now.tick)]
        # Another window may take over a lost tone, but only on samples from after it stopped.
        if any(not e.missing or (e.stopped and now.tick - e.end < span_s / 2) for e in owners):
            return
        tone = peak.tone
        strangers = [episode for episode in self.episodes if episode not in owners]
        beside = [other.tone for other in peaks if other.window == peak.window and other != peak]
        if self._is_by_product(tone, window, strangers, beside, now.visible_hz):
            return
        envelope = Envelope(window, self._row, tone)
        start = envelope.began()
        lasted_s = max(MIN_FILL * span_s, self._settings.min_cycles / peak.frequency_hz)
        if start is None or now.tick + 1 - start < lasted_s or not envelope.is_steady():
            return
        if owners:
            owners[0].window = window
            owners[0].read(peak, now)
        elif self._has_hidden_fundamental(tone, windows, window, beside):
            return
        elif not self.episodes:
            self._open(peak, window, start, now)
        elif now.tick - (waiting := self._wait(peak, span_s, start, now.tick)).since >= span_s:
            self._open(peak, window, waiting.start, now)

    def _is_by_product(
        self,
        tone: Tone,
        window: SpectrumWindow,
        episodes: Sequence[Episode],
        beside: Sequence[Tone],
        visible_hz: float,
    ) -> bool:
        job_of, span_s = self._suspects.job, window.span_s
        for episode in episodes:
            if explains(episode.tone, tone, span_s, visible_hz):
                job = job_of(tone, window)
                # A job that already has an episode is not a second job.
                if not _differ(job, episode.blame.job) or any(e.blame.job == job for e in episodes):
                    return True
            elif (
                episode.blame.job
                and is_near_multiple(episode.tone, tone)
                and not _differ(job_of(tone, window), episode.blame.job)
            ):
                return True
        # A tone with no episode yet may be the peak's own fundamental, wrongly traced.
        named_hz = [episode.tone.frequency_hz for episode in episodes if episode.blame.job]
        return any(
            _outranks(other, tone, span_s, visible_hz)
            and not (
                any(abs(other.frequency_hz / hz - 1) <= SAME_TONE for hz in named_hz)
                and _differ(job_of(tone, window), job_of(other, window))
            )
            for other in beside
        )

    def _has_hidden_fundamental(
        self,
        tone: Tone,
        windows: Sequence[SpectrumWindow],
        window: SpectrumWindow,
        beside: Sequence[Tone],
    ) -> bool:
        """A job's fundamental can share one peak with a neighbour, which a longer window parts."""
        longer = windows[min(window.number + 2, len(windows) - 1)]
        for order in (2, 3):
            lower = tone._replace(frequency_hz=tone.frequency_hz / order)
            if (
                any(
                    abs(other.frequency_hz - lower.frequency_hz) * window.span_s <= 1.5
                    and other.amplitude_w > tone.amplitude_w
                    for other in beside
                )
                and (job := self._suspects.job(tone, window))
                and not _differ(job, self._suspects.job(lower, longer))
            ):
                return True
        return False

    def _wait(self, peak: Peak, span_s: float, start: float, tick: int) -> _Waiting:
        """Beside a swing, a peak must also pass for a whole window: by-products come and go."""
        waiting = [each for each in self._waiting if tick - each.last <= each.span_s / 2]
        same = [each for each in waiting if abs(each.frequency_hz - peak.frequency_hz) * span_s < 1]
        since, start = min(((each.since, each.start) for each in same), default=(tick, start))
        self._waiting = [each for each in waiting if each not in same]
        self._waiting.append(_Waiting(peak.frequency_hz, span_s, start, since, tick))
        return self._waiting[-1]

    def _open(self, peak: Peak, window: SpectrumWindow, start: float, now: Moment) -> None:
        for episode in self.episodes:
            if self._is_fundamental_of(episode, peak.tone, window, start, now.visible_hz):
                episode.start = min(start, episode.start) if episode.blame.job else start
                episode.retune(window, peak, now)
                episode.sent = None
                return
        for episode in self.episodes:
            bins = abs(episode.frequency_hz - peak.frequency_hz) * episode.window.span_s
            if bins < PARTED_BINS and episode.window.number < window.number:
                episode.window = window
        self.episodes.append(Episode(self._subject, start, window, peak, now))

    def _is_fundamental_of(
        self, episode: Episode, tone: Tone, window: SpectrumWindow, start: float, visible_hz: float
    ) -> bool:
        """A harmonic completes its cycles sooner, and so may have been noticed first."""
        job = self._suspects.job(tone, window)
        if _differ(job, episode.blame.job):
            return False
        if job and is_near_multiple(tone, episode.tone):
            return True
        if job and episode.blame.job:
            return explains(tone, episode.tone, window.span_s, visible_hz)
        together = abs(episode.start - start) <= window.span_s / 2
        return together and is_harmonic(tone, episode.tone, window.span_s)

    def _is_over(self, episode: Episode, tick: int) -> bool:
        if episode.missing:
            pause_s = max(self._settings.pause_s, PAUSE_CYCLES / episode.frequency_hz)
            # A swing that resumes must fill half the window before it shows again.
            return tick - episode.seen > pause_s + episode.window.span_s / 2
        # Two tones that have drifted together go on as the older.
        return any(
            not older.missing
            and abs(older.frequency_hz - episode.frequency_hz) * episode.window.span_s < 0.5
            for older in self.episodes[: self.episodes.index(episode)]
        )


def _differ(job: str | None, other: str | None) -> bool:
    return job is not None and other is not None and job != other


def _outranks(other: Tone, tone: Tone, span_s: float, visible_hz: float) -> bool:
    """Where each would explain the other, as an alias can, the stronger is the fundamental."""
    return explains(other, tone, span_s, visible_hz) and (
        other.amplitude_w > tone.amplitude_w or not explains(tone, other, span_s, visible_hz)
    )
