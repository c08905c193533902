"""The site, its buildings and its domains, each second: the rows that stores keep in full."""

from collections.abc import Sequence

import numpy as np

from wattkeep.core.power.sensing.steps import PowerSteps
from wattkeep.core.power.sensing.window import WINDOW_S, Window
from wattkeep.model.arrays import F64
from wattkeep.model.messages.reports import DomainReport
from wattkeep.model.messages.results import PowerRows
from wattkeep.model.state import Processor, stored
from wattkeep.model.topology.site import SITE, Site


class Totals(Processor, tag="site_totals"):
    _window: Window = stored("window")
    _newest: list[int] = stored("newest")

    def __init__(self, site: Site) -> None:
        tree, buildings = site.tree, site.buildings
        self.groups = (SITE, *(building.name for building in buildings))
        """The devices above the MSBs."""
        self.limit_w = np.array([site.limit_w, *(building.limit_w for building in buildings)])
        self.members = np.zeros((len(self.groups), site.domains))
        """One row for each group, with a 1 for each of its domains."""
        self.members[0] = 1
        for row, building in enumerate(buildings, 1):
            self.members[row, list(building.domains)] = 1
        self._sizes = self.members.sum(axis=1)
        self._names = (*self.groups, *(tree.names[head] for head in tree.heads))
        levels = (tree.devices[head].level.label for head in tree.heads)
        self._levels = (SITE, *["building"] * len(buildings), *levels)
        self._ratings_w = tree.domain_rating_w
        self._window = Window(len(self._names))
        self._newest = [-1] * site.domains

    def is_news(self, report: DomainReport) -> bool:
        """False for a report that was seen before."""
        news = report.tick > self._newest[report.domain]
        if news:
            self._newest[report.domain] = report.tick
        return news

    def late(self, report: DomainReport) -> PowerRows:
        """The row of an MSB whose report missed its tick. The totals stay as control saw them."""
        row = slice(len(self.groups) + report.domain, len(self.groups) + report.domain + 1)
        figures = report.power_w, report.mean_7s_w, self._ratings_w[report.domain]
        columns = np.array([*figures, report.coverage, report.covered_s], np.float32)[:, None]
        return PowerRows(report.tick, 1, self._names[row], self._levels[row], *columns)

    def step(self, tick: int, heard: Sequence[DomainReport], limit_w: F64) -> PowerRows:
        groups = len(self.groups)
        table = np.zeros((5, len(self._names)))
        table[:3, [groups + report.domain for report in heard]] = (
            [report.power_w for report in heard],
            [report.coverage for report in heard],
            [report.covered_s for report in heard],
        )
        power_w, coverage, covered_s = table[:3]
        shares = table[:3, None, groups:] * self.members
        table[:2, :groups] = shares[:2].sum(axis=2)
        coverage[:groups] /= self._sizes
        covered_s[:groups] = shares[2].max(axis=1)
        table[3] = self._window.push(tick, power_w, covered_s)
        table[4, :groups], table[4, groups:] = limit_w, self._ratings_w
        power_w[covered_s == 0] = np.nan
        power, covering, covered, mean_7s, limit = table.astype(np.float32)
        self._latest = PowerRows(
            tick, 1, self._names, self._levels, power, mean_7s, limit, covering, covered
        )
        return self._latest

    @property
    def is_even(self) -> bool:
        return self._window.is_even

    def extend(self, domains: PowerSteps) -> list[PowerRows]:
        """`step` for many ticks in which only the domains' power changes. A row may span many."""
        power_w = np.hstack([domains.power_w @ self.members.T, domains.power_w])
        steps, ticks = PowerSteps(domains.ticks, power_w), domains.ticks
        # The 7 s mean lags each step, so the start of a long one gets a row of its own.
        cuts = np.union1d(ticks, ticks[:-1][np.diff(ticks) > 2 * WINDOW_S] + WINDOW_S - 1)
        spans_s, latest = np.diff(cuts), self._latest
        columns = (
            power_w[steps.rows_at(cuts[:-1])].astype(np.float32),
            self._window.extend(steps, cuts).astype(np.float32),
            latest.covered_s * spans_s[:, None].astype(np.float32),
        )
        return [
            PowerRows(
                tick,
                span_s,
                self._names,
                self._levels,
                power,
                peak,
                latest.limit_w,
                latest.coverage,
                covered,
            )
            for tick, span_s, power, peak, covered in zip(
                cuts.tolist(), spans_s.tolist(), *columns, strict=False
            )
        ]
