"""The `efficiency` key of a run's summary, built from results as they pass."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from wattkeep.model.messages.results import Advice, Efficiency, Result, ThermalCap
from wattkeep.model.messages.tables import SCHEMAS, rows
from wattkeep.model.topology.site import SITE, Site

_MEANS = ("facility_w", "it_w", "heat_w", "cooling_w", "water_l_per_min")
# A mean of ratios is the ratio of the sums only if each is weighted by what it was divided by.
_RATIOS = {"pue": "it_w", "wue_l_per_kwh": "it_w", "cop": "cooling_w"}


class EfficiencyTally:
    def __init__(self, site: Site) -> None:
        self._cooling = site.cooling
        self._sums: defaultdict[str, float] = defaultdict(float)
        self._weights: defaultdict[str, float] = defaultdict(float)
        self._known_s: defaultdict[str, int] = defaultdict(int)
        self._peak_die_c = -math.inf
        self._capped: set[str] = set()
        self._advice: Advice | None = None

    def offer(self, results: Sequence[Result]) -> None:
        for result in results if self._cooling else ():
            match result:
                case Efficiency():
                    self._add(result, result.device.index(SITE))
                case ThermalCap() if result.cap_w is not None:
                    self._capped.add(result.rack)
                case Advice():
                    self._advice = result

    def _add(self, span: Efficiency, row: int) -> None:
        for name in (*_RATIOS, *_MEANS):
            if math.isfinite(value := getattr(span, name).item(row)):
                below = getattr(span, _RATIOS[name]).item(row) if name in _RATIOS else 1
                self._sums[name] += value * below * span.covered_s
                self._weights[name] += below * span.covered_s
                self._known_s[name] += span.covered_s
        if span.die_c[row] > self._peak_die_c:
            self._peak_die_c = span.die_c.item(row)

    def figures(self) -> dict[str, Any]:
        means = {
            name: self._sums[name] / self._weights[name] if self._weights[name] else None
            for name in (*_RATIOS, *_MEANS)
        }
        columns = [column.name for column in SCHEMAS[Advice].columns][1:]
        courses = rows(self._advice) if self._advice else ()
        return {
            "cooling": self._cooling and self._cooling.kind,
            **means,
            "known_s": {name: self._known_s[name] for name in (*_RATIOS, "heat_w")},
            "peak_die_c": self._peak_die_c,
            "racks_capped": len(self._capped),
            "advice": [dict(zip(columns, course[1:], strict=True)) for course in courses],
        }
