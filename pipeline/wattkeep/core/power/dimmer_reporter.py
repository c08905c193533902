"""Puts Dimmer's state into words: demands with their reasons, episodes and conditions."""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache

import msgspec
import numpy as np

from wattkeep.core.power.dimmer import Dimmer
from wattkeep.core.power.levels import SlotState
from wattkeep.core.power.outlook import DeviceState
from wattkeep.model.arrays import I64, Bools
from wattkeep.model.messages.conditions import Condition, Severity
from wattkeep.model.messages.reports import Cause, Demand
from wattkeep.model.messages.results import DimmerEpisode, JobDevices
from wattkeep.model.names import first_few
from wattkeep.model.state import Processor, stored
from wattkeep.model.units import format_watts
from wattkeep.schema.settings import Settings

_NAMES_SHOWN = 8


class DimmerReporter(Processor, tag="dimmer_reporter"):
    """After `step`, each demand and condition is paired with the index of its device."""

    _open: dict[int, DimmerEpisode] = stored("open")
    over_s: I64 = stored("over_s")
    """For how long each device's mean has been over its limit."""
    _any_over: bool = stored("any_over")

    def __init__(
        self, names: Sequence[str], dimmer: Dimmer, settings: Settings, reserves: int = 0
    ) -> None:
        """The last `reserves` of the names are loads that only a loss would bring."""
        self._names, self._real = names, len(names) - reserves
        self._dimmer = dimmer
        self._settings = settings
        self._open = {}
        self.over_s = np.zeros(len(names), np.int64)
        self._any_over = False
        self.demands: list[tuple[int, Demand]] = []
        self.conditions: list[tuple[int, Condition]] = []

    def step(
        self, tick: int, devices: DeviceState, slots: SlotState, lowered: Bools, why: Cause
    ) -> list[DimmerEpisode | JobDevices]:
        """`lowered` marks devices whose limit is under the usual one, and `why` is the reason."""
        dimmer = self._dimmer
        self.demands, self.conditions = [], []
        over = dimmer.mean_w > devices.limit_w
        if self._any_over or over.any():
            self._any_over = bool(over.any())
            self.over_s = (self.over_s + 1) * over
            self.conditions += self._overloads(devices)
        self.conditions += map(self._hunting, np.flatnonzero(dimmer.hunting.is_hunting).tolist())
        if not (self._open or dimmer.engaged.any()):
            return []
        engaged = np.flatnonzero(dimmer.engaged).tolist()
        causes = {
            each: self._cause(each, devices, why if lowered[each] else None) for each in engaged
        }
        episodes = self._follow_episodes(tick, causes, devices)
        self.demands += self._lowest_demands(causes, devices)
        self.conditions += [(each, self._capping(each)) for each in engaged]
        for device in np.flatnonzero((dimmer.exhausted & dimmer.engaged)[: self._real]).tolist():
            self.conditions.append((device, self._exhausted(device, devices, slots)))
        return [*episodes, *(self._shares(tick, device) for device in dimmer.moved)]

    @property
    def is_settled(self) -> bool:
        """Dimmer is settled, and no device is on its way to an overload alert."""
        waiting = (self.over_s > 0) & (self.over_s <= self._settings.alerts.overload_s)
        return self._dimmer.is_settled and not waiting.any()

    def _shares(self, tick: int, device: int) -> JobDevices:
        claims = self._dimmer.claims
        rows = slice(*np.searchsorted(claims.device, [device, device + 1]))
        job, demand_w = claims.job[rows], self._dimmer.demand_w[rows]
        return JobDevices(
            tick=tick,
            device=self._names[device],
            job=tuple(claims.slots.jobs[each].name for each in job),
            priority=self._dimmer.merit.priority[job],
            gpus=claims.counted_gpus[rows].astype(np.float32),
            cap_w=np.where(np.isfinite(demand_w), demand_w, np.nan).astype(np.float32),
            floor_w=claims.slots.min_cap_w[job].astype(np.float32),
        )

    def _cause(self, device: int, devices: DeviceState, lowered: Cause | None) -> Cause:
        if lowered:
            return lowered
        if device >= self._real:
            return Cause.RESERVE
        if devices.blind[device]:
            return Cause.BLIND
        return Cause.STEP if self._dimmer.stepped[device] else Cause.OVERLOAD

    def _follow_episodes(
        self, tick: int, causes: dict[int, Cause], devices: DeviceState
    ) -> list[DimmerEpisode]:
        changed = [
            msgspec.structs.replace(self._open.pop(device), tick=tick, end=tick)
            for device in sorted(self._open.keys() - causes.keys())
        ]
        for device, cause in causes.items():
            mean_w = 0 if math.isnan(mean := self._dimmer.mean_w.item(device)) else int(mean)
            if (episode := self._open.get(device)) is None:
                name, limit_w = self._names[device], round(devices.limit_w[device])
                self._open[device] = DimmerEpisode(tick, name, tick, None, cause, mean_w, limit_w)
                changed.append(self._open[device])
            elif mean_w > episode.peak_7s_w:
                self._open[device] = msgspec.structs.replace(episode, tick=tick, peak_7s_w=mean_w)
        return changed

    def end(self, tick: int) -> list[DimmerEpisode]:
        """End every open episode."""
        return [msgspec.structs.replace(each, tick=tick, end=tick) for each in self.finish()]

    def finish(self) -> list[DimmerEpisode]:
        """The episodes that are still open, with their peaks so far."""
        return [self._open[device] for device in sorted(self._open)]

    def _lowest_demands(
        self, causes: dict[int, Cause], devices: DeviceState
    ) -> Iterator[tuple[int, Demand]]:
        claims, demand_w = self._dimmer.claims, self._dimmer.demand_w
        rows = np.flatnonzero(np.isfinite(demand_w))
        rows = rows[np.lexsort((demand_w[rows], claims.job[rows]))]
        rows = rows[np.flatnonzero(np.diff(claims.job[rows], prepend=-1))]
        at = claims.device[rows]
        mean_w, bound_w = self._dimmer.mean_w[at], devices.bound_w[at]
        stepped = self._dimmer.stepped[at] & (bound_w > mean_w)
        readings_w = np.where(stepped | np.isnan(mean_w), bound_w, mean_w)
        limits_w = np.minimum(devices.limit_w[at], 2**62)
        columns = (
            each.tolist() for each in (at, claims.job[rows], demand_w[rows], readings_w, limits_w)
        )
        for device, job, cap_w, reading_w, limit_w in zip(*columns, strict=True):
            names = claims.slots.jobs[job].name, self._names[device]
            figures = round(reading_w), round(limit_w)
            yield device, Demand(names[0], int(cap_w), causes[device], names[1], *figures)

    def _overloads(self, devices: DeviceState) -> Iterator[tuple[int, Condition]]:
        lasting = self.over_s > self._settings.alerts.overload_s
        for device in np.flatnonzero(lasting & ~devices.blind).tolist():
            name = self._names[device]
            if device >= self._real:
                summary = (
                    f"{name} would draw {format_watts(self._dimmer.mean_w[device])}, over its "
                    f"limit of {format_watts(devices.limit_w[device])}."
                )
                yield device, Condition("reserve-short", name, Severity.WARNING, summary)
                continue
            summary = (
                f"{name} draws {format_watts(self._dimmer.mean_w[device])}, over its limit of "
                f"{format_watts(devices.limit_w[device])}. Check that hosts apply their caps."
            )
            yield device, Condition("overload", name, Severity.CRITICAL, summary)

    def _capping(self, device: int) -> Condition:
        episode = self._open[device]
        return _capping(episode.device, episode.limit_w, self._dimmer.bands.trigger.item(device))

    def _hunting(self, device: int) -> tuple[int, Condition]:
        name, slowed = self._names[device], self._dimmer.hunting.slowed[device]
        summary = (
            f"Caps under {name} keep rising and falling while its jobs ask for the same, so they "
            f"now rise {slowed} times slower. Check how late its meter is."
        )
        return device, Condition("hunting", name, Severity.WARNING, summary)

    def _exhausted(self, device: int, devices: DeviceState, slots: SlotState) -> Condition:
        dimmer = self._dimmer
        _, claims = dimmer.claims.under(np.arange(len(self._names)) == device)
        target_w = dimmer.bands.target[device] * devices.limit_w[device]
        excess_w = dimmer.mean_w[device] - target_w
        draw_w = claims.mean(slots.draw_w) * claims.gpus
        order = np.lexsort((-draw_w, dimmer.merit.priority[claims.job]))
        # GPUs that draw well under their floor are idle already, and pausing them saves nothing.
        working = draw_w >= 0.75 * claims.slots.min_cap_w[claims.job] * claims.gpus
        order = order[working[order]]
        enough = int(np.searchsorted(np.cumsum(draw_w[order]), excess_w)) + 1
        names = [claims.slots.jobs[job].name for job in claims.job[order[:enough]]]
        advice = f"Pause {name_some(names)}." if names else "No job runs under it; shed other load."
        summary = (
            f"{self._names[device]} is {format_watts(excess_w)} over its target with every job "
            f"at its floor. {advice}"
        )
        return Condition("caps-exhausted", self._names[device], Severity.CRITICAL, summary)


@lru_cache(maxsize=4096)
def _capping(device: str, limit_w: int, trigger: float) -> Condition:
    summary = (
        f"{device} passed {trigger * 100:.3g}% of its limit of {format_watts(limit_w)}, and "
        "Dimmer caps jobs under it."
    )
    return Condition("capping", device, Severity.INFO, summary)


def name_some(names: Sequence[str]) -> str:
    return first_few(names, _NAMES_SHOWN)
