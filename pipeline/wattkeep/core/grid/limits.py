"""Judges the site's total against the grid operator's ramp and swing limits, as it happens.

It judges the spliced series (`splice`), so a device that comes and goes is no swing and no ramp.
The same series is what it sends as samples, so `compliance` later judges what was judged here.
"""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wattkeep.core.grid.excursions import reach_s, swings_w
from wattkeep.core.grid.oscillation.analyser import MAX_RATE_HZ
from wattkeep.core.grid.splice import SAME_COVERAGE, SplicedPower, Splicer
from wattkeep.model.arrays import F64
from wattkeep.model.messages.conditions import Condition, Severity
from wattkeep.model.messages.reports import DomainReport
from wattkeep.model.messages.results import Samples
from wattkeep.model.state import Processor, stored, stored_as
from wattkeep.model.topology.site import SITE
from wattkeep.model.units import format_watts
from wattkeep.schema.grid_profile import SwingLimit
from wattkeep.schema.settings.grid import GridSettings

SWING_RULE = "swing-limit"
RAMP_RULE = "ramp-limit"
RECENT_S = 10
SWING_EVERY_S = 2
MAX_DRIFT = 0.02
"""How far splicing may carry the samples from the measured total, as a share of it."""


@stored_as("site_swing")
@dataclass(frozen=True)
class SwingReading:
    """The site's recent swing and its limit, both peak to peak."""

    tick: int
    swing_w: float
    limit_w: float


class LimitWatch(Processor, tag="grid_limit_watch"):
    _means_w: F64 = stored("means_w")
    _tick: int | None = stored("tick")
    _swing_due: int = stored("swing_due")
    _swing: SwingReading | None = stored("swing")
    _swing_conditions: tuple[Condition, ...] = stored("swing_conditions")
    _ramp_conditions: tuple[Condition, ...] = stored("ramp_conditions")
    _rate_hz: int = stored("rate_hz")
    _splicer: Splicer = stored("splicer")
    _offsets_w: F64 = stored("offsets_w")
    _seconds_w: deque[F64] = stored("seconds_w")
    _totals_w: deque[float] = stored("totals_w")
    _anchor_w: float | None = stored("anchor_w")
    _best_coverage: float = stored("best_coverage")

    def __init__(self, domains: int, settings: GridSettings) -> None:
        self._domains = domains
        self._profile = profile = settings.profile
        self._swings = profile.swings if profile else ()
        self._ramps = profile.ramps if profile else ()
        self._ramp_kept_s = max((math.ceil(each.within) + 1 for each in self._ramps), default=1)
        self._swing_kept_s = max(map(_needed_s, self._swings), default=1)
        self._means_w = np.full(self._ramp_kept_s, np.nan)
        self._tick = None
        self._swing_due = 0
        self._swing = None
        self._swing_conditions = ()
        self._ramp_conditions = ()
        self._begin(rate_hz=1)

    @property
    def conditions(self) -> Sequence[Condition]:
        """At most one for swings and one for ramps: each for the limit that is most exceeded."""
        return self._swing_conditions + self._ramp_conditions

    @property
    def swing(self) -> SwingReading | None:
        """For the limit that is most used up. None while no limit's band can be seen."""
        return self._swing

    @property
    def is_active(self) -> bool:
        """False while it has neither a profile to judge by nor fast samples to keep."""
        return self._profile is not None or self._rate_hz > 1

    def step(self, tick: int, reports: Sequence[DomainReport]) -> list[Samples]:
        """Take the domains that reported in `tick`. Ticks rise, and may jump."""
        fastest = max((len(each.fast_w) for each in reports if each.fast_w is not None), default=1)
        if min(fastest, MAX_RATE_HZ) > self._rate_hz:
            self._begin(min(fastest, MAX_RATE_HZ))
        if not self.is_active:
            return []
        if self._tick is not None:
            for missed in range(self._tick + 1, tick)[: max(self._ramp_kept_s, self._swing_kept_s)]:
                self._add(missed, ())
        self._tick = tick
        series_w, view = self._add(tick, reports)
        self._judge_ramps()
        if tick >= self._swing_due:
            self._swing_due = tick + SWING_EVERY_S
            self._judge_swings(tick, float(view.visible_hz[0]))
        return self._samples(tick, series_w, view) if self._rate_hz > 1 else []

    def _begin(self, rate_hz: int) -> None:
        self._rate_hz = rate_hz
        self._splicer = Splicer(self._domains, rate_hz)
        self._offsets_w = np.zeros(self._domains)
        self._seconds_w = deque(maxlen=self._swing_kept_s)
        self._totals_w = deque(maxlen=self._swing_kept_s)
        # A new splice starts from zero, and the ramp so far must end there.
        self._means_w -= self._means_w[-1]
        self._anchor_w = None
        self._best_coverage = 0.0

    def _add(self, tick: int, reports: Sequence[DomainReport]) -> tuple[F64, SplicedPower]:
        self._splicer.add(tick, reports)
        series_w, view = self._splicer.take()[0].copy(), self._splicer.view()
        mean_w = float(series_w.mean())
        self._means_w[:-1] = self._means_w[1:]
        self._means_w[-1] = mean_w
        offsets_w, heard = view.offset_w[-self._domains :], view.coverage[-self._domains :] > 0
        moving = np.count_nonzero(heard & (offsets_w == self._offsets_w))
        self._offsets_w = offsets_w
        if heard.any():
            self._totals_w.append(mean_w - float(view.offset_w[0]))
        # A cycle that stands still resumes from another level, which would add to its swing.
        if 2 * moving <= np.count_nonzero(heard):
            series_w[:] = np.nan
        self._seconds_w.append(series_w)
        return series_w, view

    def _samples(self, tick: int, series_w: F64, view: SplicedPower) -> list[Samples]:
        """The spliced series, offset to match the measured total. The offset changes only in a tick
        that is left out.
        """
        coverage, anchor_w = float(view.coverage[0]), -float(view.offset_w[0])
        if not coverage:
            return []
        self._best_coverage = max(self._best_coverage, coverage)
        if self._anchor_w is None or (
            coverage > self._best_coverage - SAME_COVERAGE
            and abs(anchor_w - self._anchor_w) > MAX_DRIFT * abs(self._totals_w[-1])
        ):
            self._anchor_w = anchor_w
            return []
        if np.isnan(series_w[0]):
            return []
        steps = np.arange(self._rate_hz, dtype=np.int32)
        power_w = (series_w + self._anchor_w).astype(np.float32)
        return [Samples(tick, steps, power_w, float(view.visible_hz[0]))]

    def _judge_ramps(self) -> None:
        self._ramp_conditions, worst = (), 1.0
        for limit in self._ramps:
            means_w = self._means_w[-math.ceil(limit.within) - 1 :]
            ramp_w = float(np.fmax.reduce(means_w) - np.fmin.reduce(means_w))
            if ramp_w > worst * limit.change:
                worst = ramp_w / limit.change
                summary = (
                    f"Power changed by {format_watts(ramp_w)} within {limit.within:g} s; "
                    f"the grid's limit is {format_watts(limit.change)}"
                )
                self._ramp_conditions = (Condition(RAMP_RULE, SITE, Severity.CRITICAL, summary),)

    def _judge_swings(self, tick: int, visible_hz: float) -> None:
        self._swing, self._swing_conditions = None, ()
        readings = [
            (reading, limit)
            for limit in self._swings
            if limit.band_hz[0] < visible_hz and (reading := self._read(tick, limit))
        ]
        if not readings:
            return
        self._swing, limit = max(readings, key=lambda each: each[0].swing_w / each[0].limit_w)
        if self._swing.swing_w > self._swing.limit_w:
            low_hz, high_hz = limit.band_hz
            summary = (
                f"Power swings by {format_watts(self._swing.swing_w)} peak to peak in "
                f"{low_hz:g} to {min(high_hz, visible_hz):g} Hz; "
                f"the grid's limit is {format_watts(self._swing.limit_w)}"
            )
            self._swing_conditions = (Condition(SWING_RULE, SITE, Severity.CRITICAL, summary),)

    def _read(self, tick: int, limit: SwingLimit) -> SwingReading | None:
        if not self._totals_w:
            return None
        series_w = np.concatenate(list(self._seconds_w)[-_needed_s(limit) :])
        swing_w = swings_w(series_w, self._rate_hz, limit.band_hz, limit.span_s)
        recent_w = float(np.fmax.reduce(swing_w[-_recent_s(limit) * self._rate_hz :]))
        limit_w = limit.allowed_w(sum(self._totals_w) / len(self._totals_w))
        if math.isnan(recent_w) or limit_w <= 0:
            return None
        return SwingReading(tick, recent_w, limit_w)


def _recent_s(limit: SwingLimit) -> int:
    """Spans that end in this many seconds cover the recent past, and none falls between looks."""
    return max(math.ceil(RECENT_S - limit.span_s), 2 * SWING_EVERY_S)


def _needed_s(limit: SwingLimit) -> int:
    return reach_s(limit.band_hz) + math.ceil(limit.span_s) + _recent_s(limit)
