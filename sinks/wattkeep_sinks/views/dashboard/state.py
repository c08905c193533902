"""What the page shows: a finished run, or the last minutes of one that goes on.

Views are made when asked for, and kept until the record changes, so many viewers cost as one.
Their age is worked out for every answer, so a kept view cannot pass for a fresh one.
"""

import time
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from wattkeep.model.errors import InputError
from wattkeep.model.units import format_seconds
from wattkeep.schema.alert_rules import RULES
from wattkeep.store.queries.power import tightest_second
from wattkeep.store.reading import Run
from wattkeep.store.recent import RecentRun
from wattkeep_sinks.views import findings, run_verdict
from wattkeep_sinks.views.dashboard.moment import Moment, recorded_ticks
from wattkeep_sinks.views.dashboard.power_tree import PowerTree
from wattkeep_sinks.views.dashboard.verdict import SafetyVerdict, verdict
from wattkeep_sinks.views.dashboard.views import VIEWS
from wattkeep_sinks.views.report.devices import tightest_devices
from wattkeep_sinks.views.story import story

_VIEWS_KEPT = 32
_WHOLE_RECORD_S = 10


class DashboardState:
    def __init__(self, *, dated: bool = False, clock: Callable[[], float] = time.time) -> None:
        """`dated` says that ticks follow the wall clock, so one that lags it is a backlog."""
        self._dated, self._clock = dated, clock
        self._record: Run | RecentRun | None = None
        self._trouble: str | None = None

    def show(self, record: Run | RecentRun | None) -> None:
        if record is self._record:
            return
        self._record = record
        if record is None:
            return
        self._run = record.run if isinstance(record, RecentRun) else record
        self._tree, self._ticks = PowerTree(self._run), recorded_ticks(self._run)
        self._offers = -1
        self._finished = None if isinstance(record, RecentRun) else _finished(record)
        self._moment = lru_cache(2)(self._make_moment)
        self._view = lru_cache(_VIEWS_KEPT)(self._make_view)
        self._slow: dict[str, tuple[float, dict[str, Any]]] = {}

    def warn(self, trouble: str | None) -> None:
        self._trouble = trouble

    def answer(self, view: str, name: str = "", at: int | None = None) -> dict[str, Any]:
        """`at` is a second of a finished run. It is by default the last, and held to the run."""
        record = self._record
        if isinstance(record, RecentRun) and record.offers != self._offers:
            record.flush()
            self._offers, self._ticks = record.offers, recorded_ticks(self._run)
            self._moment.cache_clear()
            self._view.cache_clear()
        if record is None or not self._ticks:
            return {"status": self._empty_status(), "view": None}
        tick = self._ticks[-1]
        if self._finished and at is not None:
            tick = max(self._ticks.start, min(at, tick))
        status = self._status(self._moment(tick))
        try:
            shown = self._whole(view) if VIEWS[view].whole_record else self._view(view, name, tick)
        except InputError as error:
            return {"status": status, "view": None, "error": str(error)}
        return {"status": status, "view": shown}

    def _make_moment(self, tick: int) -> Moment:
        return Moment(self._run, self._tree, self._ticks, tick, not self._finished)

    def _make_view(self, view: str, name: str, tick: int) -> dict[str, Any]:
        return VIEWS[view].make(self._moment(tick), name)

    def _whole(self, view: str) -> dict[str, Any]:
        now_s, kept = time.monotonic(), self._slow.get(view)
        if kept is None or (not self._finished and now_s - kept[0] > _WHOLE_RECORD_S):
            kept = self._slow[view] = now_s, self._make_view(view, "", self._ticks[-1])
        return kept[1]

    def _empty_status(self) -> dict[str, Any]:
        answer = SafetyVerdict(
            "Unknown: no results yet", "warning", "The page fills in when they come."
        )
        if isinstance(self._record, Run):
            answer = SafetyVerdict("This run has nothing to show", "plain")
        return {"verdict": answer._asdict(), "trouble": self._trouble, "stale": False}

    def _status(self, moment: Moment) -> dict[str, Any]:
        run, age_s, answer = moment.run, self._age_s(moment), verdict(moment)
        stale = age_s is not None and age_s > moment.settings.sensors.stale_s
        if age_s is not None and stale:
            text = f"Unknown: the newest data is {format_seconds(round(age_s))} old"
            detail = f"Check the workers and the brokers. The last verdict was: {answer.text}."
            answer = SafetyVerdict(text, "critical", detail)
        return {
            "title": run.title,
            "origin": run.origin.value,
            "provenance": findings.PROVENANCE[run.origin],
            "verdict": answer._asdict(),
            "tick": moment.tick,
            "first": self._ticks.start,
            "last": self._ticks[-1],
            "age_s": age_s if age_s is None else round(age_s, 1),
            "stale": stale,
            "trouble": self._trouble,
            "finished": self._finished,
            "alerts": len(moment.alerts),
            "next": _next_step(moment),
        }

    def _age_s(self, moment: Moment) -> float | None:
        if not isinstance(self._record, RecentRun):
            return None
        heard_s = self._record.heard_s
        return max(0.0, self._clock() - (min(heard_s, moment.tick + 1) if self._dated else heard_s))


def _finished(run: Run) -> dict[str, Any]:
    """One that was killed, or a live site's folder, has no summary, and so no verdict."""
    found: dict[str, Any] = {"verdict": None, "tightest": tightest_second(run)}
    if summary := run.summary:
        found |= {
            "verdict": run_verdict.verdict(summary),
            "peak": None if findings.links_only(summary) else findings.peak_power(summary),
            "story": story(run, tightest_devices(run)),
        }
    return found


def _next_step(moment: Moment) -> str | None:
    """For the gravest open alert, if it is critical."""
    first = next((each for each in moment.alerts if each["severity"] == "critical"), None)
    rule = first and RULES.get(first["rule"])
    return rule.next if rule else None
