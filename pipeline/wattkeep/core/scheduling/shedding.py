"""Stops whole jobs where caps are not enough, and brings them back.

1. Only a job whose class allows it is chosen, and only on measured power.
2. It is warned first: early if the need is known early, and otherwise briefly.
3. Its watts count as freed until the readings have had time to show its stop. So no excess is shed
   twice.
4. A job that has not stopped when it should is no longer counted on, and others are chosen. It may
   yet stop, so its order stands while the need does, and its GPUs count against the bound.
5. It comes back once its device would bear it with every job at its floor.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
from msgspec.structs import replace

from wattkeep.core.power.dimmer_reporter import name_some
from wattkeep.core.scheduling.choice import choose_jobs
from wattkeep.core.scheduling.site_room import Need, SiteRoom
from wattkeep.model.jobs import Job, ShedMethod
from wattkeep.model.messages.commands import Shed
from wattkeep.model.messages.conditions import Condition, Severity
from wattkeep.model.messages.results import JobShed
from wattkeep.model.state import Processor, stored, stored_as
from wattkeep.model.topology.room_layout import RoomLayout
from wattkeep.model.units import format_watts
from wattkeep.schema.settings import Settings

_METER_LAG_S, _HOST_LAG_S = 60, 10
_PASSED_OVER_S = 600


@dataclass(frozen=True, slots=True)
class Forecast:
    """When a need will come, and how long it will last."""

    due: Callable[[float], float]
    """From the watts that other jobs will have freed, to when the next must have stopped."""
    lasts_s: float


@stored_as("shed_job")
@dataclass(slots=True)
class ShedJob:
    job: Job
    method: ShedMethod
    limit: int
    due: int
    excess_w: float
    freed_w: float
    start: int | None = None
    """When it was warned."""
    stopped: int | None = None
    room_s: int = 0
    """For how long its limit has had room for it."""
    credit_w: dict[int, float] = field(default_factory=dict)
    """What its stop takes off each limit that has been short."""
    is_overdue: bool = False
    unknown_s: int = 0
    """For how long a silent domain has hidden the room of its site or building."""

    @property
    def outcome(self) -> str:
        if self.stopped is not None:
            return "stopped"
        return "ignored" if self.is_overdue else "warned"


class Shedding(Processor, tag="shedding"):
    _shed: dict[str, ShedJob] = stored("shed")
    _passed_over: dict[str, int] = stored("passed_over")
    """Until when."""

    def __init__(self, layout: RoomLayout, settings: Settings) -> None:
        self._layout, self._settings = layout, settings.scheduling
        self._restart_s = settings.jobs.restart_s
        self._shed, self._passed_over = {}, {}

    @property
    def warned(self) -> list[ShedJob]:
        """Those that have been told, whether or not they have stopped."""
        return [each for each in self._shed.values() if each.start is not None]

    @property
    def orders(self) -> tuple[Shed, ...]:
        names = self._layout.names
        return tuple(Shed(x.job.name, x.method, x.due, names[x.limit]) for x in self.warned)

    def follow(self, tick: int, running: Mapping[str, Job], room: SiteRoom) -> Iterator[JobShed]:
        """See which jobs have stopped, and which need not."""
        self._passed_over = {k: until for k, until in self._passed_over.items() if until > tick}
        for name, each in list(self._shed.items()):
            room_w, runs = room.floor_room_w[each.limit], name in running
            is_barred = runs and running[name].shed is None
            if each.start is None:
                if room_w >= 0 or is_barred or not runs:
                    del self._shed[name]
            elif each.stopped is not None:
                each.room_s = (each.room_s + 1) * bool(room_w >= each.freed_w)
                is_hidden = each.limit >= self._layout.first_group and bool(np.isnan(room_w))
                each.unknown_s = (each.unknown_s + 1) * is_hidden
                if runs:
                    yield self._end(tick, each, "restarted")
            elif not runs:
                each.stopped, each.is_overdue = tick, False
                self._passed_over.pop(name, None)
                yield self._row(tick, each)
            elif is_barred or (tick < each.due and self._has_shrunk(each, room_w)):
                yield self._end(tick, each, "withdrawn")
            elif tick > each.due + self._settings.patience_s:
                self._passed_over[name] = tick + _PASSED_OVER_S
                was_overdue, each.is_overdue = each.is_overdue, True
                if room_w >= 0:
                    yield self._end(tick, each, "ignored")
                elif not was_overdue:
                    yield self._row(tick, each)

    def meet(self, tick: int, need: Need, running: Mapping[str, Job], forecast: Forecast) -> None:
        """Choose the jobs that this need takes beyond those already chosen."""
        freed_w, enough_w = 0.0, need.excess_w - need.margin_w
        soonest = tick + self._settings.urgent_notice_s
        for each in sorted(self._shed.values(), key=lambda each: each.due):
            own_w = self._credit_w(tick, each, need)
            due = int(max(forecast.due(freed_w), soonest))
            # A stop that is planned for a later need counts for this one only if it comes in time.
            if own_w and freed_w < enough_w and each.limit != need.limit and due < each.due:
                each.limit, each.due = need.limit, due
                each.excess_w, each.freed_w = need.excess_w, own_w
            freed_w += own_w
        if freed_w >= enough_w:
            return
        left_gpus = self._settings.max_shed * self._layout.site.gpus
        left_gpus -= sum(each.job.gpus for each in self._shed.values())
        taken = self._shed.keys() | self._passed_over.keys()
        under = (running[name] for name, own_w in need.freed_w.items() if own_w >= 1)
        jobs = [x for x in under if x.shed and x.gpus <= left_gpus and x.name not in taken]
        chosen = choose_jobs(
            np.array([job.priority for job in jobs], np.int64),
            np.array([self._gpu_seconds(job, forecast.lasts_s) for job in jobs]),
            np.array([need.freed_w[job.name] for job in jobs]),
            need.excess_w - freed_w,
        )
        for job in (jobs[each] for each in chosen.tolist()):
            if job.shed and job.gpus <= left_gpus:
                due = int(max(forecast.due(freed_w), soonest))
                own_w = need.freed_w[job.name]
                self._shed[job.name] = ShedJob(job, job.shed, need.limit, due, need.excess_w, own_w)
                self._shed[job.name].credit_w[need.limit] = own_w
                freed_w, left_gpus = freed_w + own_w, left_gpus - job.gpus

    def reachable_w(self, freed_w: Iterable[tuple[Job, float]]) -> float:
        """From what each running job would free. Past `max_shed`, it is scaled down."""
        own = [(job, w) for job, w in freed_w if job.shed and job.name not in self._passed_over]
        gpus = sum(job.gpus for job in {job for job, _ in own})
        left_gpus = self._settings.max_shed * self._layout.site.gpus
        left_gpus -= sum(each.job.gpus for each in self._shed.values() if each.stopped is not None)
        return sum(w for _, w in own) * min(max(left_gpus, 0) / max(gpus, 1), 1)

    def short_limits(self, room: SiteRoom, is_held: bool) -> list[int]:
        """Those that cannot take their jobs back yet. Such watts are not for new jobs."""
        return [
            each.limit
            for each in self.warned
            if each.stopped is None or is_held or not room.floor_room_w[each.limit] >= each.freed_w
        ]

    def forget_plans(self) -> None:
        """Drop the choices that no job has been told of."""
        self._shed = {each.job.name: each for each in self.warned}

    def warn(self, tick: int) -> Iterator[JobShed]:
        notice_s = max(self._settings.notice_s, self._settings.urgent_notice_s)
        for each in self._shed.values():
            if each.start is None and tick >= each.due - notice_s:
                each.start = tick
                yield self._row(tick, each)

    def release_stage(self, tick: int, room: SiteRoom) -> Iterator[JobShed]:
        """The highest priorities first.

        A job whose room is hidden comes back after `hold_s`, as it would with no controller.
        """
        room_w, settings = room.floor_room_w.copy(), self._settings
        ready = [
            each
            for each in self._shed.values()
            if each.room_s >= settings.stage_s or each.unknown_s >= settings.hold_s
        ]
        most_gpus, gpus = settings.stage * self._layout.site.gpus, 0
        for each in sorted(ready, key=lambda each: (-each.job.priority, each.due)):
            if gpus and gpus + each.job.gpus > most_gpus:
                return
            limits = sorted({*each.credit_w, self._layout.first_group})
            if not (room_w[limits] < each.freed_w).any():
                room_w[limits] -= each.freed_w
                gpus += each.job.gpus
                # Those that stay wait until this one shows in the readings.
                for other in self._shed.values():
                    other.room_s *= other.limit != each.limit
                yield self._end(tick, each, "released")

    def release_all(self, tick: int) -> list[JobShed]:
        return [self._end(tick, each, "released") for each in self.warned]

    def open_results(self, tick: int) -> Iterator[JobShed]:
        return (self._row(tick, each) for each in self.warned)

    def conditions(self) -> Iterator[Condition]:
        by_limit: dict[int, list[ShedJob]] = {}
        for each in self.warned:
            by_limit.setdefault(each.limit, []).append(each)
        for limit, shed in by_limit.items():
            name = self._layout.names[limit]
            summary = (
                f"Caps leave {name} {format_watts(shed[0].excess_w)} over its target, so these "
                f"jobs are to stop: {name_some([each.job.name for each in shed])}."
            )
            yield Condition("jobs-shed", name, Severity.WARNING, summary)
        if self._passed_over:
            summary = (
                f"Told to stop, and still running: {name_some(list(self._passed_over))}. "
                "See the log of `wattkeep schedule agent`."
            )
            yield Condition("shed-ignored", "jobs", Severity.WARNING, summary)

    def _has_shrunk(self, shed: ShedJob, room_w: float) -> bool:
        """Its need is gone, or a late meter had shown over twice as much as there is."""
        is_metered = shed.limit < self._layout.first_group
        # The stops of other jobs take from the need too.
        own = (x for x in self._shed.values() if x.limit == shed.limit and x.stopped is not None)
        return room_w >= 0 or (is_metered and -room_w < shed.excess_w / 2 and not any(own))

    def _credit_w(self, tick: int, shed: ShedJob, need: Need) -> float:
        """What a job that is already chosen has still to take off this need."""
        if shed.stopped is None and (own_w := need.freed_w.get(shed.job.name)):
            shed.credit_w[need.limit] = own_w
        lag_s = _METER_LAG_S if need.limit < self._layout.first_group else _HOST_LAG_S
        is_shown = shed.stopped is not None and tick >= shed.stopped + lag_s
        return 0.0 if is_shown or shed.is_overdue else shed.credit_w.get(need.limit, 0.0)

    def _gpu_seconds(self, job: Job, lasts_s: float) -> float:
        restart_s = 0 if job.shed is ShedMethod.SUSPEND else self._restart_s
        return job.gpus * job.terms.weight * (lasts_s + restart_s)

    def _end(self, tick: int, shed: ShedJob, outcome: str) -> JobShed:
        del self._shed[shed.job.name]
        return replace(self._row(tick, shed), end=tick, outcome=outcome)

    def _row(self, tick: int, shed: ShedJob) -> JobShed:
        return JobShed(
            tick=tick,
            job=shed.job.name,
            start=tick if shed.start is None else shed.start,
            due=shed.due,
            stopped=shed.stopped,
            end=None,
            outcome=shed.outcome,
            method=shed.method,
            gpus=shed.job.gpus,
            device=self._layout.names[shed.limit],
            excess_w=round(shed.excess_w),
            freed_w=round(shed.freed_w),
        )
