"""The room under every limit of the site: the domains' own, and that of its groups.

Meters and hosts show a cut at different moments, and for that long their difference is far off. So
what the site draws beside its GPUs is taken as its median over two minutes. A job's stop then shows
at once, through its hosts, and is never made twice.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from wattkeep.core.power.records.totals import Totals
from wattkeep.model.arrays import F64
from wattkeep.model.messages.reports import DomainReport, Room
from wattkeep.model.state import Processor, stored
from wattkeep.model.topology.room_layout import RoomLayout
from wattkeep.schema.settings.power import DimmerSettings

_MEMORY_S, _LEAST_S = 120, 7
_ORDER_MARGIN = 0.01


@dataclass(frozen=True, slots=True)
class Need:
    """A limit that caps alone cannot hold."""

    limit: int
    excess_w: float
    """Over its target."""
    margin_w: float
    """From its target to the limit itself."""
    freed_w: Mapping[str, float]
    """For each job under it."""


class SiteRoom(Processor, tag="site_room"):
    """After `step`, its arrays follow the layout. NaN is unknown."""

    _other_w: F64 = stored("other_w")
    """For each domain: what it drew beside its GPUs in the last seconds, the newest last."""

    def __init__(self, layout: RoomLayout, totals: Totals, settings: DimmerSettings) -> None:
        self._layout, self._totals, self._settings = layout, totals, settings
        self._other_w = np.full((layout.site.domains, _MEMORY_S), np.nan)
        self.line_w, self.room_w, self.floor_room_w = np.full((3, len(layout.names)), np.nan)
        self.needs: list[Need] = []
        self.floor_w = np.nan
        """What the site would draw with every job at its floor."""

    def step(
        self,
        reports: Sequence[DomainReport],
        limit_w: F64,
        ordered_w: float,
        holding: list[int],
    ) -> None:
        """`limit_w` is each group's now, and `ordered_w` what a curtailment will bring the site to.

        `holding` are the groups that take more from a job than it should have to give.
        """
        layout, totals = self._layout, self._totals
        self.line_w, self.room_w, self.floor_room_w = np.full((3, len(layout.names)), np.nan)
        # A domain that has been reloaded a tick before or after the site may not fit the layout.
        rooms = [
            (each, each.room)
            for each in reports
            if each.room and len(each.room.room_w) == len(layout.of_domain[each.domain])
        ]
        self.needs = [need for each in rooms for need in self._take_domain(*each)]
        mean_w, floor_w = self._domain_power_w(rooms)

        groups = slice(layout.first_group, None)
        line_w = np.minimum(limit_w, self._settings.trigger_share * totals.limit_w)
        room_w = line_w - self._by_group(mean_w)
        room_w[holding] = np.minimum(room_w[holding], 0)
        self.line_w[groups], self.room_w[groups] = line_w, np.where(line_w < np.inf, room_w, np.inf)
        aim_w, most_w = self._settings.target_share * totals.limit_w, totals.limit_w.copy()
        aim_w[0], most_w[0] = (
            min(aim_w[0], (1 - _ORDER_MARGIN) * ordered_w),
            min(most_w[0], ordered_w),
        )
        floor_w = self._by_group(floor_w)
        self.floor_w = floor_w.item(0)
        self.floor_room_w[groups] = np.where(aim_w < np.inf, aim_w - floor_w, np.inf)
        for group in np.flatnonzero(floor_w > most_w).tolist():
            freed_w: dict[str, float] = {}
            for report, room in (each for each in rooms if totals.members[group, each[0].domain]):
                for job, own_w in zip(report.loads.jobs, room.job_freed_w.tolist(), strict=True):
                    freed_w[job.name] = freed_w.get(job.name, 0) + own_w
            over_w = floor_w[group] - aim_w[group], most_w[group] - aim_w[group]
            self.needs.append(Need(groups.start + group, *over_w, freed_w))

    def _take_domain(self, report: DomainReport, room: Room) -> Iterator[Need]:
        own = self._layout.of_domain[report.domain]
        self.line_w[own], self.room_w[own] = room.line_w, room.room_w
        self.floor_room_w[own] = room.floor_room_w
        for each in room.shortages:
            names = [report.loads.jobs[job].name for job in each.job.tolist()]
            if (excess_w := -room.floor_room_w.item(each.limit)) > 0:
                freed_w = dict(zip(names, each.freed_w.tolist(), strict=True))
                yield Need(own.item(each.limit), excess_w, each.margin_w, freed_w)

    def _domain_power_w(self, rooms: Sequence[tuple[DomainReport, Room]]) -> tuple[F64, F64]:
        """Each domain's mean less what it may yield, and its power with every job at its floor."""
        mean_w, gpus_w, other_w = np.full((3, len(self._other_w)), np.nan)
        for report, room in rooms:
            mean_w[report.domain] = report.mean_7s_w - room.yield_w
            gpus_w[report.domain] = room.job_floor_w.sum()
            # GPUs with no reading count at their worst case, which can only make this too low.
            other_w[report.domain] = report.power_w - float(report.loads.gpus @ report.loads.draw_w)
        self._other_w = np.column_stack([self._other_w[:, 1:], other_w])
        seen = np.count_nonzero(~np.isnan(self._other_w), axis=1)
        # NaN sorts last.
        median_w = np.sort(self._other_w)[np.arange(len(seen)), seen // 2]
        # Their floors are worst cases at once, so the median must not lag behind them.
        unread = [each.domain for each, _ in rooms if each.loads.read_gpus is not None]
        median_w[unread] = np.minimum(median_w, other_w)[unread]
        return mean_w, np.where(seen >= _LEAST_S, median_w + gpus_w, np.nan)

    def _by_group(self, domain_w: F64) -> F64:
        return np.asarray(np.where(self._totals.members > 0, domain_w, 0).sum(axis=1))
