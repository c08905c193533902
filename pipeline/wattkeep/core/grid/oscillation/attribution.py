"""Which jobs make a swing.

The rule: a job is blamed only on evidence, and there are two kinds.

1. Spread. A synchronous job swings by the same watts on every GPU, so fast meters show its tone
   in each MSB in proportion to its GPUs there. This rules jobs out, at any frequency.
2. Telemetry. The job's own draw swings in step with the tone. Polled one-second means weaken a
   fast tone, but alike for all jobs, so shares hold. Near whole hertz they show nothing.

Telemetry divides the swing among the jobs that the spread leaves. Where it is blind, the spread
must leave exactly one. On fast meters a job that is known to step at another frequency is the
last suspect, since the aliases of its harmonics can lie anywhere in its telemetry.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from wattkeep.core.grid.oscillation.analyser import Analyser
from wattkeep.core.grid.oscillation.blame import Shares
from wattkeep.core.grid.oscillation.job_traces import KEPT_S, JobIndex, JobTraces
from wattkeep.core.grid.oscillation.lock_in import LockIn, Phasors, Swing
from wattkeep.model.arrays import F64, Bools
from wattkeep.model.messages.reports import DomainReport
from wattkeep.model.state import Processor, stored

LEAST_SECONDS = 14
"""With fewer, the frequencies beside a tone, which give its noise, wrap round onto it."""
OVER_NOISE = 3.5
FAINTEST = 0.005
"""Less of a tone than this, in a job's telemetry, is not evidence however quiet the job is."""
LEAST_SHARE = 0.05
SPREAD_ERROR = 0.015
"""What meters' gains and uneven racks may add to an MSB's part of a tone."""
POLLS_S = (1, 2, 3)
"""How often jobs are assumed to be polled, when judging what their telemetry must show.
The first is also the span of the mean that a poll reads."""
WAVER = 0.03
"""How far a tone may have been from its measured frequency, as a share."""
GAIN_MARGIN = 0.7
"""A meter also sees the losses of conversion, which a GPU's own reading does not."""
_TICK_NYQUIST_HZ = 0.5
_WAVERS = np.linspace(1 - WAVER, 1 + WAVER, 13)


@dataclass(frozen=True)
class _Telemetry:
    """For each job of the site, in multiples of the tone. Zero for a job outside the subject."""

    tone: Phasors
    noise: F64
    able: Bools
    """Whether the job draws enough to make the whole swing."""


class Attribution(Processor, tag="swing_attribution"):
    _traces: JobTraces = stored("traces")

    def __init__(self, domains: int) -> None:
        self._traces = JobTraces(domains)

    def add(self, tick: int, reports: Sequence[DomainReport]) -> None:
        for report in reports:
            self._traces.add(tick, report)

    def extend(self, last: int, reports: Sequence[DomainReport], power_w: F64) -> None:
        for report in reports:
            self._traces.extend(last, report, power_w[:, report.domain])

    @property
    def jobs(self) -> frozenset[str]:
        """Those that are on the site now."""
        return self._traces.job_index.present

    def shares(
        self, analyser: Analyser, swing: Swing, elsewhere: Collection[str] = ()
    ) -> Shares | None:
        """Each job's part in a swing, or None if the evidence cannot tell.

        `elsewhere` are the jobs known to step at another frequency.
        """
        row = swing.row
        job_index = self._traces.job_index
        if not job_index.names:
            return None
        lock_in = LockIn(analyser.windows, swing, KEPT_S)
        if len(lock_in.ticks) < 2:
            return None
        domain = row - 1 if row else None
        seen = self._telemetry(lock_in, domain, swing.tone.amplitude_w)
        fast = analyser.view.visible_hz[row] > _TICK_NYQUIST_HZ
        least, most = _telemetry_gain(swing.tone.frequency_hz, fast=fast)
        fitting = seen.able & _fits_spread(analyser, lock_in, job_index, domain) & fast
        in_step = np.zeros(len(job_index.names), np.bool_)
        if len(lock_in.ticks) >= LEAST_SECONDS:
            size, doubt = np.abs(seen.tone), np.maximum(OVER_NOISE * seen.noise, FAINTEST)
            in_step = size > doubt
            # A job that would show the tone if it made it, and does not, is cleared.
            fitting &= size + doubt >= least / 2
            if fast:
                # Far more than the tone could leave there is the alias of something else.
                in_step &= size <= 2 * most
        elif len(job_index.names) == 1:
            return None
        free = fitting & [name not in elsewhere for name in job_index.names]
        fitting = free if free.any() else fitting
        shares = _divide(seen.tone * (in_step & fitting if fitting.any() else in_step), least)
        if shares.max() < LEAST_SHARE:
            if np.count_nonzero(fitting) != 1:
                return None
            shares = fitting.astype(np.float64)
        jobs = np.flatnonzero(shares >= LEAST_SHARE)
        return {job_index.names[job]: min(shares.item(job), 1.0) for job in jobs}

    def _telemetry(self, lock_in: LockIn, domain: int | None, amplitude_w: float) -> _Telemetry:
        job_index = self._traces.job_index
        groups = slice(None) if domain is None else np.flatnonzero(job_index.domain == domain)
        groups_w = self._traces.draw_w(domain, lock_in.ticks) * job_index.gpus[groups, None]
        jobs = np.flatnonzero(np.bincount(job_index.job[groups]))
        power_w = np.zeros((len(jobs), len(lock_in.ticks)))
        np.add.at(power_w, np.searchsorted(jobs, job_index.job[groups]), groups_w)
        count = len(job_index.names)
        seen = _Telemetry(
            np.zeros(count, np.complex128), np.zeros(count), np.zeros(count, np.bool_)
        )
        seen.tone[jobs], seen.noise[jobs] = lock_in.in_seconds(power_w)
        seen.able[jobs] = power_w.mean(axis=1) >= amplitude_w
        return seen


def _telemetry_gain(frequency_hz: float, *, fast: bool) -> tuple[float, float]:
    """The least and the most of a metered tone that is left in its job's telemetry."""
    gains = np.sinc(np.multiply.outer(POLLS_S, frequency_hz * _WAVERS))
    mean = np.abs(gains[0]) if fast else np.ones(len(_WAVERS))
    held = np.abs(gains / gains[0]).min(axis=0)
    return GAIN_MARGIN * float((mean * held).min()), float(mean.max())


def _divide(tones: Phasors, least: float) -> F64:
    """Each tone's part of their sum. What the sum lacks of `least` is no job's."""
    total = tones.sum()
    if not total:
        return np.zeros(len(tones))
    shares: F64 = (tones / total).real * abs(total) / max(abs(total), least)
    return shares


def _fits_spread(
    analyser: Analyser, lock_in: LockIn, job_index: JobIndex, domain: int | None
) -> Bools:
    """For each job, whether it alone would give the MSBs the parts of the tone that they have.

    A job answers for every MSB of the subject, and for every other in which it has GPUs.
    """
    view = analyser.view
    usable = (view.visible_hz[1:] > _TICK_NYQUIST_HZ) & (view.coverage[1:] == 1)
    if np.count_nonzero(usable) < 2:
        return np.ones(len(job_index.names), np.bool_)
    tone, noise = lock_in.in_meters(np.arange(len(usable)) + 1)
    tone, noise = tone * usable, noise * usable
    gpus = job_index.gpus * usable[job_index.domain]
    asked = np.ones(len(usable), np.bool_) if domain is None else np.arange(len(usable)) == domain

    def by_job(values: F64) -> F64:
        return np.bincount(job_index.job, values, len(job_index.names)).astype(np.float64)

    def answered(values: F64) -> F64:
        return by_job((values * ~asked)[job_index.domain]) + float(values[asked].sum())

    along: Phasors = gpus * tone[job_index.domain]
    fitted = (by_job(along.real) ** 2 + by_job(along.imag) ** 2) / np.maximum(by_job(gpus**2), 1)
    energy = answered(np.abs(tone) ** 2)
    return energy - fitted <= SPREAD_ERROR**2 * energy + answered(noise**2)
