"""Builds a run's summary as its results pass. `docs/reference/stored-formats.md` has its keys."""

import heapq
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import deepcopy
from itertools import islice
from typing import Any, TypeVar

import numpy as np

from wattkeep.model.json_values import strict_json
from wattkeep.model.messages.reports import Cause
from wattkeep.model.messages.results import (
    Alert,
    Bands,
    Calibrations,
    CapChange,
    DimmerEpisode,
    FloorChange,
    HeatReached,
    JobStep,
    JobTotals,
    LinkFault,
    Oscillation,
    PowerRows,
    Repairs,
    Result,
    repair_weight_s,
)
from wattkeep.model.topology.site import SITE, Site
from wattkeep.model.units import format_time
from wattkeep_sinks.summary.efficiency import EfficiencyTally
from wattkeep_sinks.summary.job_totals import LatestJobTotals
from wattkeep_sinks.summary.tallies import (
    FULL_COVERAGE,
    BandPeaks,
    CalibrationSums,
    EpisodeTally,
    Forgotten,
    PowerSpan,
)

T = TypeVar("T")

SUMMARY_VERSION = 1
REPAIRS_LISTED = 20


class SummarySink:
    """Keeps sums and the latest state of each episode, so a longer run takes no more memory
    unless more happens in it."""

    def __init__(self, site: Site) -> None:
        self._all_reporting = self._any_reporting = PowerSpan()
        # A lone switchboard carries the whole site, so its rating limits the total too.
        self._limit_w = site.tree.devices[0].rating_w if site.domains == 1 else math.inf
        self._rating_w, self._highest_limit_w, self._peak_share = self._limit_w, 0.0, 0.0
        self._calibrations: defaultdict[str, CalibrationSums] = defaultdict(CalibrationSums)
        self._episodes, self._now = EpisodeTally(), 0
        self._hottest: HeatReached | None = None
        self._lowest_cap_w: dict[str, int] = {}
        self._forgotten = Forgotten()
        self._highest_floor_w: dict[str, int] = {}
        self._jobs = LatestJobTotals()
        self._bands = BandPeaks()
        self._oscillations: dict[str, Oscillation] = {}
        self._link_faults: dict[tuple[str, int], LinkFault] = {}
        self._repairs: dict[str, Repairs] = {}
        self._alerts: dict[str, Alert] = {}
        self._efficiency = EfficiencyTally(site)

    async def start(self) -> None:
        """There is nothing to open."""

    async def close(self) -> None:
        """There is nothing to deliver."""

    def offer(self, results: Sequence[Result]) -> None:
        self._efficiency.offer(results)
        for result in results:
            match result:
                case PowerRows() if SITE in result.device:
                    self._add_total(result, result.device.index(SITE))
                case Calibrations():
                    self._add_calibrations(result)
                case DimmerEpisode():
                    self._episodes.add(result)
                case CapChange() if result.cap_w is not None and not _is_climb(result):
                    lowest_w = self._lowest_cap_w.get(result.job, result.cap_w)
                    self._lowest_cap_w[result.job] = min(lowest_w, result.cap_w)
                case FloorChange() if result.floor_w > self._highest_floor_w.get(result.job, 0):
                    self._highest_floor_w[result.job] = result.floor_w
                case HeatReached() if not self._hottest or result.heat > self._hottest.heat:
                    self._hottest = result
                case JobStep():
                    self._jobs.add_step(result)
                case JobTotals():
                    self._jobs.add(result)
                case Bands():
                    self._bands.add(result)
                case Oscillation() if result.subject == SITE:
                    self._oscillations[result.id] = result
                case LinkFault():
                    self._link_faults[result.link, result.start] = result
                case Repairs():
                    self._repairs[result.network] = result
                case Alert():
                    self._alerts[result.id] = result

    def alert(self, name: str) -> Alert | None:
        return self._alerts.get(name)

    def trim(self, most: int) -> bool:
        """For a run with no end: keep about so many of each kind. Returns whether any went."""
        gone = self._forgotten
        caps_w, floors_w = (
            _drop_oldest(each, most) for each in (self._lowest_cap_w, self._highest_floor_w)
        )
        gone.capped, gone.floored = gone.capped + len(caps_w), gone.floored + len(floors_w)
        gone.caps_w = sorted([*gone.caps_w, *caps_w])[:1]
        gone.floors_w = sorted([*gone.floors_w, *floors_w])[-1:]
        dropped = [
            _drop_oldest(self._alerts, most, lambda each: each.end is not None),
            _drop_oldest(self._link_faults, most, lambda each: each.end is not None),
            _drop_oldest(self._oscillations, most, lambda each: not each.ongoing),
        ]
        return self._jobs.trim(most) or any(dropped)

    def _add_total(self, windows: PowerRows, row: int) -> None:
        power_w, covered_s = windows.power_w.item(row), windows.covered_s.item(row)
        coverage, limit_w = windows.coverage.item(row), windows.limit_w.item(row)
        self._now = max(self._now, windows.tick + windows.span_s)
        if limit_w < self._limit_w:
            self._limit_w = limit_w
        if math.isfinite(power_w) and covered_s > 0 and coverage > 0:
            in_force_w = limit_w if limit_w < self._rating_w else self._rating_w
            self._highest_limit_w = max(self._highest_limit_w, in_force_w)
            if in_force_w > 0 and (share := windows.peak_7s_w.item(row) / in_force_w) > 0:
                self._peak_share = max(self._peak_share, share)
            figures = windows.tick, windows.span_s, power_w, covered_s, coverage
            # The two are one for as long as every device has reported.
            if coverage < FULL_COVERAGE and self._any_reporting is self._all_reporting:
                self._any_reporting = deepcopy(self._all_reporting)
            self._any_reporting.add(*figures)
            if coverage >= FULL_COVERAGE and self._any_reporting is not self._all_reporting:
                self._all_reporting.add(*figures)

    def _add_calibrations(self, minute: Calibrations) -> None:
        columns = np.column_stack(
            [minute.reference_w, minute.mean_w, minute.p70_w, minute.max_w, minute.corrected_w]
        )
        for row in np.flatnonzero(np.isfinite(columns).all(axis=1) & (minute.reference_w > 0)):
            self._calibrations[minute.device[row]].add(*columns[row].tolist())

    def figures(self) -> dict[str, Any]:
        """The keys of the summary that follow from results alone."""
        gone, hottest = self._forgotten, self._hottest
        complete = self._all_reporting.span_s > self._any_reporting.span_s / 2
        span = self._all_reporting if complete else self._any_reporting
        share = self._peak_share if self._highest_limit_w > self._limit_w else None
        limits = {"limit_w": self._limit_w, "peak_7s_share": share}
        figures = {
            "power": span.figures() | {"all_reporting": complete, **limits},
            "calibration": [
                {"device": device} | sums.figures() for device, sums in self._calibrations.items()
            ],
            "dimmer": {
                "episodes": self._episodes.count,
                "capping_s": self._episodes.open_s(self._now),
                "min_cap_w": min([*self._lowest_cap_w.values(), *gone.caps_w], default=None),
                "jobs_capped": len(self._lowest_cap_w) + gone.capped,
            },
            "hottest_breaker": hottest and {"device": hottest.device, "heat": hottest.heat},
            "jobs": self._jobs.figures(),
            "oscillations": _episodes(
                self._oscillations,
                *("frequency_hz", "amplitude_w", "job", "job_share", "severity", "ongoing"),
            ),
            "bands": self._bands.figures(),
            "smoother": {
                "jobs": len(self._highest_floor_w) + gone.floored,
                "max_floor_w": max([*self._highest_floor_w.values(), *gone.floors_w], default=None),
            },
            "link_faults": _episodes(
                self._link_faults, "link", "kind", "action", "network", "links", "flaps"
            ),
            "repairs": _first_repairs(self._repairs.values()),
            "efficiency": self._efficiency.figures(),
            "alerts": _episodes(self._alerts, "id", "rule", "subject", "severity", "summary"),
        }
        return strict_json(figures)


def _drop_oldest(
    kept: dict[Any, T], most: int, is_over: Callable[[T], bool] = lambda _: True
) -> list[T]:
    over = (key for key, each in kept.items() if is_over(each))
    return [kept.pop(key) for key in list(islice(over, max(len(kept) - most, 0)))]


def _is_climb(change: CapChange) -> bool:
    """A low start answers no overload, so neither it nor its climb counts as Dimmer's cap."""
    is_start = change.cause in (Cause.RAMP, Cause.START)
    return is_start or (change.previous_w or math.inf) <= (change.cap_w or 0)


def _first_repairs(lists: Iterable[Repairs]) -> list[dict[str, Any]]:
    """The networks' lists as one. A merge keeps the order that each network gave its own."""
    fields = ("rank", "link", "incidents", "flaps", "out_s")
    ranked = (
        [
            {"network": each.network} | {field: getattr(each, field)[row] for field in fields}
            for row in np.argsort(each.rank)
        ]
        for each in lists
    )
    return list(islice(heapq.merge(*ranked, key=_urgency_s, reverse=True), REPAIRS_LISTED))


def _urgency_s(repair: Mapping[str, Any]) -> int:
    return repair_weight_s(repair["incidents"], repair["flaps"], repair["out_s"])


def _episodes(
    latest: Mapping[Any, Oscillation | LinkFault | Alert], *fields: str
) -> list[dict[str, Any]]:
    return [
        {field: getattr(episode, field) for field in fields}
        | {
            "start": format_time(episode.start),
            "end": None if episode.end is None else format_time(episode.end),
        }
        for episode in sorted(latest.values(), key=lambda episode: episode.start)
    ]
