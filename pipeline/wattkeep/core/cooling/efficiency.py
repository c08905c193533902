"""Interim PUE, WUE and COP of the site and each MSB, and the alert on the site's PUE.

A ratio is of two sums over the samples in which both its parts were known. The site's sample is
known only if every domain's is, since a total with a part missing would look efficient.
"""

from collections import deque
from collections.abc import Mapping

import numpy as np
from msgspec.structs import astuple

from wattkeep.core.cooling.advice import advise, in_words
from wattkeep.core.cooling.loop_history import ratio, span_for
from wattkeep.model.arrays import F64
from wattkeep.model.messages.conditions import Condition, Severity
from wattkeep.model.messages.reports import DomainReport
from wattkeep.model.messages.results import Efficiency, Table
from wattkeep.model.state import Processor, stored
from wattkeep.model.topology.cooling import SAMPLE_S, CoolingLayout, is_sample
from wattkeep.model.topology.site import SITE, Site
from wattkeep.model.units import format_seconds
from wattkeep.schema.settings import Settings

_FACILITY, _IT, _HEAT, _COOLING, _WATER, _DIE = range(6)
# PUE, WUE and COP.
_ABOVE, _BELOW = [_FACILITY, _WATER, _HEAT], [_IT, _IT, _COOLING]
_L_PER_KWH = 60 * 1000
"""For one L/min and one watt."""
# A PUE is never under 1. If it is lower than meter error explains, a sensor is wrong.
_LEAST_PUE = 0.97
_RESOLVES_UNDER = 0.01
_ADVISE_EVERY_S = 60


class EfficiencyWatch(Processor, tag="efficiency_watch"):
    _open: tuple[int, int] | None = stored("open")
    _sums: F64 = stored("sums")
    _counts: F64 = stored("counts")
    _pairs: F64 = stored("pairs")
    _die_c: F64 = stored("die_c")
    _samples: int = stored("samples")
    _recent: deque[tuple[int, float, float]] = stored("recent")
    """The tick, facility power and IT power of the site's known samples."""
    conditions: tuple[Condition, ...] = stored("conditions")

    def __init__(self, site: Site, settings: Settings) -> None:
        self._site, self._settings = site, settings.cooling
        self._span_s = span_for(settings.results.rollup_for(len(site.tree)))
        self._names = (SITE, *(site.tree.names[msb] for msb in site.tree.heads))
        self._recent = deque()
        self.conditions = ()
        self._liquid = _with_loops(site.cooling_layout, site.domains)
        self._reset()

    def _after_restore(self) -> None:
        if self._site.cooling is None:
            self.conditions = ()

    def _reset(self) -> None:
        self._open = None
        self._sums, self._counts = np.zeros((2, _DIE, len(self._names)))
        self._pairs = np.zeros((2, len(_ABOVE), len(self._names)))
        self._die_c = np.full(len(self._names), np.nan)
        self._samples = 0

    def step(
        self, tick: int, reports: Mapping[int, DomainReport], gpus: F64, draw_w: F64
    ) -> list[Table]:
        """`gpus` and `draw_w` are for each job."""
        results = self.close_before(tick)
        if self._site.cooling is None or not is_sample(tick):
            return results
        table = np.full((_DIE + 1, len(self._names)), np.nan)
        for domain, report in reports.items():
            if report.cooling:
                table[:, 1 + domain] = astuple(report.cooling)
        table[:_DIE, 0] = table[:_DIE, 1:].sum(axis=1)
        table[_HEAT, 0] = table[_HEAT, 1:][self._liquid].sum() if self._liquid else np.nan
        table[_DIE, 0] = np.fmax.reduce(table[_DIE, 1:])
        pairs = np.array([table[_ABOVE], table[_BELOW]])
        pairs[:, 0, table[_FACILITY] < _LEAST_PUE * table[_IT]] = np.nan
        known = ~np.isnan(table[:_DIE])
        self._open = self._open or (tick - tick % self._span_s, self._span_s)
        self._sums += np.where(known, table[:_DIE], 0)
        self._counts += known
        self._pairs += np.where(np.isnan(pairs).any(axis=0), 0, pairs)
        self._die_c = np.fmax(self._die_c, table[_DIE])
        self._samples += 1
        return results + self._judge(tick, pairs.item(0, 0, 0), pairs.item(1, 0, 0), gpus, draw_w)

    def close_before(self, tick: int | None) -> list[Table]:
        if self._open is None or (tick is not None and tick < sum(self._open)):
            return []
        ratios = ratio(*self._pairs) * np.array([[1], [_L_PER_KWH], [1]])
        table = np.vstack([ratios, ratio(self._sums, self._counts), self._die_c]).astype(np.float32)
        result = Efficiency(*self._open, self._samples * SAMPLE_S, self._names, *table)
        self._reset()
        return [] if np.isnan(table).all() else [result]

    def _judge(self, tick: int, total_w: float, it_w: float, gpus: F64, draw_w: F64) -> list[Table]:
        settings, recent = self._settings, self._recent
        while recent and recent[0][0] <= tick - settings.pue_window_s:
            recent.popleft()
        if total_w > 0 and it_w > 0:
            recent.append((tick, total_w, it_w))
        # Too few samples neither raise the alert nor resolve it.
        if len(recent) * SAMPLE_S < 0.8 * settings.pue_window_s:
            return []
        total_w, it_w = (sum(each[i] for each in recent) / len(recent) for i in (1, 2))
        if total_w / it_w <= settings.max_pue - _RESOLVES_UNDER * bool(self.conditions):
            self.conditions = ()
            return []
        is_due = not self.conditions or tick % _ADVISE_EVERY_S < SAMPLE_S
        if not (is_due and total_w / it_w > settings.max_pue):
            return []
        advice = advise(tick, total_w, it_w, gpus, draw_w, self._site.platform, settings)
        words = (
            f"The interim PUE over {format_seconds(settings.pue_window_s)} is "
            f"{total_w / it_w:.3f}, against a limit of {settings.max_pue:g}. "
            f"{in_words(advice, settings)}"
        )
        self.conditions = (Condition("high-pue", SITE, Severity.WARNING, words),)
        return [advice]


def _with_loops(layout: CoolingLayout | None, domains: int) -> list[int]:
    """The domains that have heat to count."""
    if layout is None:
        return []
    return np.flatnonzero(np.bincount(layout.loop_domain, minlength=domains)).tolist()
