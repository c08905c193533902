"""Seeded synthetic loads for the oscillation watch, shared by its tests and its benchmark."""

from dataclasses import dataclass

import numpy as np

from wattkeep.core.grid.oscillation.watch import OscillationWatch
from wattkeep.model.messages.frames import Origin
from wattkeep.model.messages.reports import DomainReport, JobLoads
from wattkeep.model.messages.results import Oscillation
from wattkeep.schema.settings.grid import OscillationSettings

START = 1_800_000_000
MEAN_W = 1e6
_I32, _F32 = np.zeros(0, np.int32), np.zeros(0, np.float32)
_NO_JOBS = JobLoads(0, (), _I32, _I32, _I32, _F32, _F32, np.zeros(0, np.uint8), _I32)


def report(second, samples_w, domain=0, coverage=1.0, interval_ms=None):
    """One domain's report of one second of samples."""
    power_w = float(np.mean(samples_w))
    return DomainReport(
        tick=START + second,
        domain=domain,
        origin=Origin.SIMULATED,
        power_w=power_w,
        bound_w=0,
        coverage=coverage,
        covered_s=1.0,
        loads=_NO_JOBS,
        fast_w=np.asarray(samples_w, np.float32) if len(samples_w) > 1 else None,
        interval_ms=interval_ms or 1000 // len(samples_w),
    )


def reports(power_w, rate_hz=1, **fields):
    """One domain's reports, a second each."""
    return [report(s, row, **fields) for s, row in enumerate(np.reshape(power_w, (-1, rate_hz)))]


def run(*domains, **settings):
    """All results for the domains' reports. A report that is None is a silent second."""
    names = [f"msb-{number}" for number in range(len(domains))]
    watch = OscillationWatch(names, OscillationSettings(**settings))
    results = []
    for second in zip(*domains, strict=True):
        if present := [each for each in second if each is not None]:
            results += watch.step(present[0].tick, present)
    return results + watch.finish()


def finished(results, subject="site"):
    return [
        each
        for each in results
        if isinstance(each, Oscillation) and not each.ongoing and each.subject == subject
    ]


def times(duration_s, rate_hz=1):
    return (np.arange(duration_s * rate_hz) + 0.5) / rate_hz


def sine(cycles):
    return np.sin(2 * np.pi * cycles)


def square(cycles, duty=0.5):
    """Between +1 and −1. Its fundamental is 4 sin(π duty) / π."""
    return np.where(cycles % 1 < duty, 1.0, -1.0)


def white(rng, count, share=0.005):
    return rng.normal(0, share, count)


def red(rng, count, rate_hz, share, correlation_s):
    """First-order autoregressive noise with a standard deviation of `share`."""
    pole = np.exp(-1 / (rate_hz * correlation_s))
    response = 1 / (1 - pole * np.exp(-2j * np.pi * np.fft.rfftfreq(count)))
    shocks = rng.normal(0, share * np.sqrt(1 - pole**2), count)
    return np.fft.irfft(np.fft.rfft(shocks) * response, count)


def uneven_cycles(rng, time_s, period_s, jitter):
    """The count of steps at each time, when each step's length varies by the share `jitter`."""
    steps = int(1.5 * time_s[-1] / period_s) + 5
    edges_s = np.cumsum(period_s * (1 + jitter * rng.standard_normal(steps))) - 2 * period_s
    return np.interp(time_s, edges_s, np.arange(steps))


def restless_load(seed, duration_s, rate_hz=10):
    """Watts with white and red noise, steps, ramps and checkpoints, and no oscillation.

    The red noise is 2%, with a correlation time that the seed picks from 0.3 s to 100 s.
    """
    rng = np.random.default_rng(seed)
    time_s = times(duration_s, rate_hz)
    knots_s = np.cumsum(rng.exponential(400, duration_s // 100 + 2))
    moves_s = np.where(rng.random(len(knots_s)) < 0.5, 0.01, rng.uniform(5, 200, len(knots_s)))
    moves_s[:-1] = np.minimum(moves_s[:-1], 0.9 * np.diff(knots_s))
    levels = rng.uniform(0.6, 1.2, len(knots_s) + 1)
    corners_s = np.column_stack([knots_s, knots_s + moves_s]).ravel()
    level = np.interp(time_s, corners_s, np.column_stack([levels[:-1], levels[1:]]).ravel())
    checkpoint = time_s % rng.uniform(90, 900) < rng.uniform(3, 30)
    correlation_s = (0.3, 1, 3, 10, 30, 100)[seed % 6]
    noise = white(rng, len(time_s)) + red(rng, len(time_s), rate_hz, 0.02, correlation_s)
    return MEAN_W * level * (1 - rng.uniform(0.1, 0.4) * checkpoint) * (1 + noise)


@dataclass(frozen=True)
class Trial:
    """A 2% swing in 0.5% noise, and what the watch made of it. Errors are shares or cycles."""

    episodes: int
    delay: float = np.inf
    """As a share of 10 cycles or 10 s, whichever is longer."""
    frequency_error: float = np.inf
    amplitude_error: float = np.inf
    start_error_cycles: float = np.inf
    end_error_cycles: float = np.inf


def trial(seed, shape):
    """A swing from 0.05 to 10 Hz, on one of the two slowest meters with 10 samples a cycle."""
    rng = np.random.default_rng(seed)
    frequency_hz = 0.05 * 200 ** rng.random()
    rates_hz = [rate for rate in (1, 2, 5, 10, 20, 50, 100, 120) if rate >= 10 * frequency_hz]
    rate_hz = int(rng.choice(rates_hz[:2]))
    allowed_s = max(10 / frequency_hz, 10)
    start_s = rng.uniform(0, 2 * allowed_s)
    end_s = start_s + 3 * allowed_s
    time_s = times(int(end_s + 2 * allowed_s), rate_hz)
    swing = 0.02 * shape(frequency_hz * time_s + rng.random())
    swing *= (time_s >= start_s) & (time_s < end_s)
    results = run(reports(MEAN_W * (1 + swing + white(rng, len(time_s))), rate_hz))
    episodes = finished(results)
    if not episodes:
        return Trial(0)
    episode = episodes[0]
    noticed = min(each.tick for each in results if isinstance(each, Oscillation))
    fundamental_w = 0.02 * MEAN_W * (4 / np.pi if shape is square else 1)
    return Trial(
        episodes=len(episodes),
        delay=(noticed + 1 - START - start_s) / allowed_s,
        frequency_error=abs(episode.frequency_hz / frequency_hz - 1),
        amplitude_error=abs(episode.amplitude_w / fundamental_w - 1),
        start_error_cycles=abs(episode.start - START - start_s) * frequency_hz,
        end_error_cycles=abs(episode.end - START - end_s) * frequency_hz,
    )
