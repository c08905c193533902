"""The site stage's view of the domains: their latest reports, and what silence means.

A silent domain holds its last demands and lets none of its jobs rise. If it stays silent, they take
the fallback, which is safe at full draw.
"""

from collections.abc import Iterator, Mapping, Sequence
from operator import attrgetter
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from wattkeep.core.power.levels import SlotState
from wattkeep.core.power.slots import NO_SLOTS, Slots, mixed_slots
from wattkeep.model.arrays import F32, F64, I32, I64, Bools
from wattkeep.model.jobs import Job
from wattkeep.model.messages.commands import NO_LIMIT_W
from wattkeep.model.messages.conditions import Condition, Severity
from wattkeep.model.messages.reports import Cause, Demand, DomainReport, JobLoads
from wattkeep.model.state import Processor, stored
from wattkeep.model.topology.platform_mix import scale_of
from wattkeep.model.topology.site import Site
from wattkeep.schema.settings.power import DimmerSettings

# A frame or two can miss a deadline without anything being wrong.
_ALERT_AFTER_S = 3


class DomainReports(Processor, tag="domain_reports"):
    _loads: dict[int, JobLoads] = stored("loads")
    _last_heard: dict[int, DomainReport] = stored("last_heard")
    _first_tick: int | None = stored("first_tick")
    slots: Slots = stored("slots")
    bound_w: F64 = stored("bound_w")
    """For each domain; a silent one counts at its rating, if it has one."""
    _placement_changed: bool = stored("placement_changed")

    def __init__(self, site: Site, settings: DimmerSettings) -> None:
        self._site = site
        self._settings = settings
        self._loads = {}
        self._last_heard = {}
        self._first_tick = None
        self._reports: Mapping[int, DomainReport] = {}
        self.heard: list[DomainReport] = []
        self.silent: list[int] = []
        self.slots = NO_SLOTS
        self._placement_changed = False
        # A replay of coolant readings alone has no power to miss.
        self._measures_power = bool(len(site.sensors) or site.gpus)
        self.bound_w = np.zeros(site.domains)

    def last_demands(self) -> list[Demand]:
        """Those of each domain's newest report that had readings."""
        return [demand for report in self._last_heard.values() for demand in report.demands]

    def last_power_w(self) -> float | None:
        """The site's 7 s mean, by each domain's newest readings. None if one has never had any."""
        reports = self._last_heard.values()
        means_w = [x.mean_7s_w if np.isfinite(x.mean_7s_w) else x.power_w for x in reports]
        return sum(means_w) if len(means_w) == self._site.domains else None

    def take(self, tick: int, reports: Mapping[int, DomainReport]) -> bool:
        """Take one tick's reports, and say whether the jobs have changed."""
        if self._first_tick is None:
            self._first_tick = tick
        self.heard, self.silent, moved = [], [], False
        self._reports = reports
        for domain in range(self._site.domains):
            report = reports.get(domain)
            if report is not None:
                known = self._loads.get(domain)
                moved |= known is None or known.key != report.loads.key
                self._loads[domain] = report.loads
            if report is not None and report.coverage > 0:
                self._last_heard[domain] = report
                self.heard.append(report)
                self.bound_w[domain] = report.bound_w
            else:
                self.silent.append(domain)
                if np.isfinite(rating_w := self._rating_w(domain)) and self._settings.worst_case:
                    self.bound_w[domain] = max(self.bound_w[domain], rating_w)
        if self._placement_changed and not self.silent:
            moved, self._placement_changed = True, False
        self._is_new: Bools | np.bool_ = np.False_
        if moved:
            self._loads = dict(sorted(self._loads.items()))
            before, self.slots = self.slots, self._set_placement()
            self._is_new = ~np.isin(self.slots.job_keys, before.job_keys)
        return moved

    def invalidate_limits(self) -> None:
        """The GPUs' limits may have changed under the same placements. Read them again."""
        self._placement_changed = True

    @property
    def all_known(self) -> bool:
        """Whether every domain has reported its jobs."""
        return len(self._loads) == self._site.domains

    def _rating_w(self, domain: int) -> float:
        return float(self._site.tree.domain_rating_w[domain])

    def _name(self, domain: int) -> str:
        return self._site.tree.names[self._site.tree.domain_bounds[domain]]

    def _column(self, name: str) -> NDArray[Any]:
        parts: list[NDArray[Any]] = list(map(attrgetter(name), self._loads.values()))
        if len(parts) == 1:
            return parts[0]
        return np.concatenate(parts) if parts else np.zeros(0, np.uint8)

    def _set_placement(self) -> Slots:
        named: dict[str, Job] = {}
        for loads in self._loads.values():
            named.update((job.name, job) for job in loads.jobs)
        index = {name: i for i, name in enumerate(named)}
        rows = [(index[j.name], domain) for domain, at in self._loads.items() for j in at.jobs]
        job, domain = np.array(rows, np.int64).reshape(-1, 2).T
        min_cap_w, max_cap_w = np.zeros(len(named)), np.full(len(named), np.inf)
        np.maximum.at(min_cap_w, job, self._column("min_cap_w"))
        np.minimum.at(max_cap_w, job, self._column("max_cap_w"))
        max_cap_w[max_cap_w == NO_LIMIT_W] = np.inf
        gpus = self._column("gpus").astype(np.float64)
        jobs = list(named.values())
        slots = Slots(jobs, np.minimum(min_cap_w, max_cap_w), max_cap_w, job, domain, gpus)
        if not (self._is_mixed and len(job)):
            return slots
        columns = (
            self._column(name).astype(np.float64) for name in ("min_cap_w", "max_cap_w", "size")
        )
        return mixed_slots(slots, self._site.platforms, self._column("platforms"), *columns)

    @property
    def _is_mixed(self) -> bool:
        """After a reload to several platforms, a domain's last report may not know of them yet."""
        loads = self._loads.values()
        return self._site.platforms.is_mixed and all(each.platforms is not None for each in loads)

    def _on_job_scale(self, name: str) -> F64:
        """A column of limits, each from its domain's scale to that of the whole job."""
        limits_w, slots = self._column(name).astype(np.float64), self.slots
        if slots.platforms is None or not self._is_mixed:
            return limits_w
        scales = scale_of(self._column("platforms")), slots.scale[slots.job]
        return self._site.platforms.convert(limits_w, *scales)

    def _rescaled(self, loads: JobLoads, demands: Sequence[Demand]) -> Iterator[Demand]:
        if loads.platforms is None or self.slots.platforms is None or not demands:
            yield from demands
            return
        scales = scale_of(loads.platforms).tolist()
        own = {job.name: scale for job, scale in zip(loads.jobs, scales, strict=True)}
        for demand in demands:
            if (job := self.slots.job_index.get(demand.job)) is not None:
                pair = own[demand.job], self.slots.scale[job]
                cap_w = self._site.platforms.convert(np.array(demand.cap_w), *pair)
                yield replace(demand, cap_w=int(max(cap_w, self.slots.min_cap_w[job])))

    def slot_state(self) -> SlotState:
        blind = np.zeros(len(self.slots.job), np.bool_)
        if self.silent and self._settings.worst_case:
            blind = np.isin(self.slots.location, self.silent)
        draw_w = self._column("draw_w").astype(np.float64)
        return SlotState(draw_w, self._on_job_scale("applied_w"), self._column("throttle"), blind)

    def read_gpus(self) -> tuple[F64, F64] | None:
        """For each job, the GPUs that have a reading now, and their watts. None if all have."""
        if not self.silent and all(each.read_gpus is None for each in self._loads.values()):
            return None
        parts = [np.zeros((2, 0))]
        for each in self._loads.values():
            whole = each.read_gpus is None or each.read_w is None
            read = (each.gpus, each.gpus * each.draw_w) if whole else (each.read_gpus, each.read_w)
            parts.append(np.array(read, np.float64))
        slots = self.slots
        by_slot = np.concatenate(parts, axis=1) * ~np.isin(slots.location, self.silent)
        gpus, power_w = (np.bincount(slots.job, each, len(slots.jobs)) for each in by_slot)
        return gpus.astype(np.float64), power_w.astype(np.float64)

    def dark_jobs(self) -> list[int]:
        """Those with GPUs that have lost their power."""
        return [
            self.slots.job_index[each.jobs[job].name]
            for each in self._loads.values()
            if each.dark is not None
            for job in np.flatnonzero(each.dark).tolist()
        ]

    def read_draw_w(self, draw_w: F64) -> F64:
        """Each job's mean without the worst cases that `draw_w` holds. NaN if nothing was read."""
        if (read := self.read_gpus()) is None:
            return draw_w
        gpus, power_w = read
        return power_w / np.where(gpus > 0, gpus, np.nan)

    def fallback_shares(self) -> F64:
        """For each job, the share of its highest limit that its devices bear with no controller.

        It is zero under a device that no cap fits.
        """
        parts: list[F32 | F64] = [np.zeros(0)]
        for each in self._loads.values():
            own = np.ones(len(each.jobs)) if each.fallback_share is None else each.fallback_share
            parts.append(own if each.beyond_fallback is None else own * (each.beyond_fallback == 0))
        shares = np.ones(len(self.slots.jobs))
        np.minimum.at(shares, self.slots.job, np.concatenate(parts))
        return shares

    def ceiling_w(self, state: SlotState) -> I64:
        lowest_w = np.full(len(self.slots.jobs), NO_LIMIT_W, np.int64)
        np.minimum.at(
            lowest_w,
            self.slots.job,
            (self._on_job_scale("ceiling_w") * ~state.blind).astype(np.int64),
        )
        return lowest_w

    def _silent_s(self, tick: int, domain: int) -> int:
        last = self._last_heard.get(domain)
        return tick - (last.tick if last else (self._first_tick or tick) - 1)

    def start_demands(self, state: SlotState) -> Iterator[Demand]:
        """Of jobs that are idle or new. They name the domain, since several devices may ask."""
        if not (self._settings.enabled and self._settings.start_caps):
            return
        is_held = None
        for domain, loads in self._loads.items():
            if loads.start_cap_w is None:
                continue
            if is_held is None:
                # A job that its cap holds back in another domain is at work, and has one cap.
                is_held = self.slots.job_any(state.at_limit) & ~self._is_new
            caps_w = [
                (job.name, cap_w)
                for job, cap_w in zip(loads.jobs, loads.start_cap_w.tolist(), strict=True)
                if cap_w < NO_LIMIT_W and not is_held[self.slots.job_index[job.name]]
            ]
            if caps_w:
                name, limit_w = self._name(domain), round(min(self._rating_w(domain), 2**62))
                figures = Cause.START, name, round(self.bound_w.item(domain)), limit_w
                yield from self._rescaled(loads, [Demand(job, w, *figures) for job, w in caps_w])

    def demands(self, tick: int, fallback_w: I32) -> Iterator[Demand]:
        for report in self.heard:
            if report.demands:
                yield from self._rescaled(report.loads, report.demands)
        if not (self._settings.worst_case and self._settings.enabled):
            return
        for domain in self.silent:
            last = self._last_heard.get(domain)
            yield from self._rescaled(last.loads, last.demands) if last else ()
            if self._silent_s(tick, domain) > self._settings.silent_hold_s:
                reading_w = last.bound_w if last else 0
                limit_w = round(min(self._rating_w(domain), 2**62))
                for job in self.slots.job[self.slots.location == domain].tolist():
                    name, cap_w = self.slots.jobs[job].name, int(fallback_w[job])
                    yield Demand(
                        name, cap_w, Cause.FALLBACK, self._name(domain), reading_w, limit_w
                    )

    def conditions(self, tick: int) -> Iterator[Condition]:
        for domain in sorted(self._reports):
            yield from self._reports[domain].conditions
        for domain in self.silent:
            # A silent domain keeps its last conditions, so that its alerts do not resolve.
            last = self._last_heard.get(domain)
            yield from last.conditions if last else ()
            if self._silent_s(tick, domain) >= _ALERT_AFTER_S and self._measures_power:
                name = self._name(domain)
                summary = (
                    f"No readings come from {name}. Its jobs' caps hold, and then drop to the "
                    "fallback where one is known. Check its collectors."
                )
                yield Condition("no-data", name, Severity.CRITICAL, summary)


def with_power(report: DomainReport, power_w: float, fast_w: F32 | None = None) -> DomainReport:
    """The report as it would be at another power. Only that of a bare site may really differ."""
    loads, change_w = report.loads, power_w - report.power_w
    if len(loads.jobs) == 1:
        read_w = None if loads.read_w is None else loads.read_w + change_w
        loads = replace(loads, draw_w=loads.draw_w + change_w / loads.gpus.item(), read_w=read_w)
    return replace(report, power_w=power_w, loads=loads, fast_w=fast_w)
