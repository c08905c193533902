"""Joins the domains' reports into one unbroken series for each subject.

The rule: a series moves only when the same devices were measured on both sides of the move. In a
tick where a domain is silent, or its coverage or meter changes, its series stands still, and an
offset takes up the difference. So a device that comes and goes, however regularly, is no swing.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from wattkeep.model.arrays import F32, F64
from wattkeep.model.messages.frames import TICK_MS
from wattkeep.model.messages.reports import DomainReport
from wattkeep.model.state import Stored, stored, stored_as

SAME_COVERAGE = 1e-4
"""Shares closer than this differ by rounding, not by a device."""
SITE_QUORUM = 0.9
"""The site sees the band that this share of its power sees: one slow meter does not blind it."""


@stored_as("splice_view")
@dataclass(frozen=True)
class SplicedPower:
    """How each subject is measured at present. The site is first."""

    offset_w: F64
    """The series less the measured power."""
    coverage: F64
    visible_hz: F64


@stored_as("splice_domain")
@dataclass(slots=True)
class _Domain:
    level_w: float = 0.0
    offset_w: float = 0.0
    coverage: float = 0.0
    fast: bool = False
    visible_hz: float = 0.0
    reported: int = -1

    def follow(self, report: DomainReport) -> F32 | None:
        """Take the tick's mean. Returns its fast samples, if they continue the series."""
        power_w, fast_w = report.power_w, None
        if report.fast_w is not None and len(report.fast_w) > 1:
            total_w = float(np.add.reduce(report.fast_w, dtype=np.float64))
            if math.isfinite(total_w):
                power_w, fast_w = total_w / len(report.fast_w), report.fast_w
        if not (report.coverage > 0 and math.isfinite(power_w)):
            self.fall_silent()
            return None
        samples = 1 if fast_w is None else len(fast_w)
        self.visible_hz = min(samples, TICK_MS / max(report.interval_ms, 1)) / 2
        if abs(report.coverage - self.coverage) < SAME_COVERAGE and self.fast == (samples > 1):
            self.level_w = power_w + self.offset_w
            return fast_w
        self.coverage, self.fast = report.coverage, samples > 1
        self.offset_w = self.level_w - power_w
        return None

    def fall_silent(self) -> None:
        self.coverage, self.offset_w = 0.0, self.level_w


class Splicer(Stored, tag="splicer"):
    """Collects ticks at `rate_hz` samples each, to be taken in blocks."""

    _rate_hz: int = stored("rate_hz")
    _domains: list[_Domain] = stored("domains")
    _levels_w: list[list[float]] = stored("levels_w")
    _fast_w: list[tuple[int, int, F64]] = stored("fast_w")

    def __init__(self, domains: int, rate_hz: int) -> None:
        self._rate_hz = rate_hz
        self._domains = [_Domain() for _ in range(domains)]
        self._levels_w = []
        self._fast_w = []

    def __len__(self) -> int:
        return len(self._levels_w)

    def add(self, tick: int, reports: Sequence[DomainReport]) -> None:
        for report in reports:
            domain = self._domains[report.domain]
            domain.reported = tick
            fast_w = domain.follow(report)
            if fast_w is not None:
                samples_w = _resample(fast_w, self._rate_hz) + domain.offset_w
                self._fast_w.append((report.domain, len(self._levels_w), samples_w))
        if len(reports) < len(self._domains):
            for domain in self._domains:
                if domain.reported != tick:
                    domain.fall_silent()
        self._levels_w.append([domain.level_w for domain in self._domains])

    def extend(self, power_w: F64) -> None:
        """Take ticks × domains that are measured as the last tick was, with no fast samples."""
        self._levels_w += (power_w + [domain.offset_w for domain in self._domains]).tolist()
        for domain, level_w in zip(self._domains, self._levels_w[-1], strict=True):
            domain.level_w = level_w

    def take(self) -> F64:
        """The samples since the last call, as subjects × time. A lone domain is the site."""
        levels_w = np.fromiter(chain.from_iterable(self._levels_w), np.float64)
        levels_w = levels_w.reshape(-1, len(self._domains))
        block_w = np.repeat(levels_w.T, self._rate_hz, axis=1)
        for domain, tick, samples_w in self._fast_w:
            block_w[domain, tick * self._rate_hz : (tick + 1) * self._rate_hz] = samples_w
        self._levels_w, self._fast_w = [], []
        return block_w if len(block_w) == 1 else np.vstack([block_w.sum(axis=0), block_w])

    def view(self) -> SplicedPower:
        rows = [(each.offset_w, each.coverage, each.visible_hz) for each in self._domains]
        if len(rows) > 1:
            offset_w, coverage, _ = map(sum, zip(*rows, strict=True))
            rows.insert(0, (offset_w, coverage / len(rows), self._site_visible_hz()))
        return SplicedPower(*np.array(rows).T)

    def _site_visible_hz(self) -> float:
        power_w = [max(each.level_w - each.offset_w, 0.0) for each in self._domains]
        visible_hz = np.array([each.visible_hz for each in self._domains])
        fastest_first = np.argsort(-visible_hz, kind="stable")
        seen_w = np.cumsum(np.array(power_w)[fastest_first])
        return float(visible_hz[fastest_first[np.searchsorted(seen_w, SITE_QUORUM * seen_w[-1])]])


def _resample(samples_w: F32, count: int) -> F64:
    if len(samples_w) == count:
        return samples_w.astype(np.float64)
    centres = (np.arange(count) + 0.5) * len(samples_w) / count - 0.5
    return np.interp(centres, np.arange(len(samples_w)), samples_w)
