"""The arbiter: one cap for each job.

A synchronous job runs at the speed of its slowest GPU, so capping some of its GPUs would cost the
whole job and save only a part. The cap is the lowest demand. It falls at once, and rises by one
step a window, no further than every domain allows.
"""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from wattkeep.core.power.lags.limit_lag import LONGEST_S
from wattkeep.core.power.sensing.window import WINDOW_S
from wattkeep.core.power.slots import NO_SLOTS, Slots, carry
from wattkeep.model.arrays import F64, I32, I64, Bools
from wattkeep.model.messages.commands import NO_LIMIT_W, CapCommand, Staging
from wattkeep.model.messages.frames import Origin
from wattkeep.model.messages.reports import Cause, Demand
from wattkeep.model.messages.results import CapChange, CapConfirmed
from wattkeep.model.state import Processor, stored
from wattkeep.model.topology.site import Site
from wattkeep.schema.settings import Settings


class Arbiter(Processor, tag="arbiter"):
    """Every amount here is whole watts."""

    _slots: Slots = stored("slots")
    cap_w: I64 = stored("cap_w")
    run_w: I64 = stored("run_w")
    _changed_at: I64 = stored("changed_at")
    _waiting: set[str] = stored("waiting")
    """The jobs whose last change was to a start cap, which costs them nothing while they idle."""
    _unconfirmed: dict[str, list[tuple[int, int]]] = stored("unconfirmed")

    def __init__(self, site: Site, settings: Settings) -> None:
        self._site = site
        self._settings = settings
        self._slots = NO_SLOTS
        self.cap_w = np.zeros(0, np.int64)
        self.run_w = self.cap_w
        self._changed_at = self.cap_w
        self._unconfirmed, self._waiting = {}, set()
        self._shares: F64 | None = None

    def _after_restore(self) -> None:
        self.set_placement(0, self._slots)

    def set_placement(self, tick: int, slots: Slots) -> list[CapChange]:
        """Follow a change in the jobs. A capped job that has gone gets its release on record."""
        gone = ~np.isin(self._slots.job_keys, slots.job_keys) & (self.cap_w < self.run_w)
        ended = [
            self._change(tick, job, int(self.run_w[job]), Cause.RELEASE)
            for job in np.flatnonzero(gone).tolist()
        ]
        dimmer, highest_w = self._settings.dimmer, np.minimum(slots.max_cap_w, NO_LIMIT_W)
        run_w = np.clip(dimmer.gpu_limit_w or NO_LIMIT_W, slots.min_cap_w, highest_w)
        self.run_w = run_w.astype(np.int64)
        cap_w = carry(self.cap_w, self._slots.job_keys, slots.job_keys, NO_LIMIT_W)
        self.cap_w = np.minimum(cap_w, self.run_w)
        self._changed_at = carry(self._changed_at, self._slots.job_keys, slots.job_keys, -WINDOW_S)
        known = np.isfinite(slots.max_cap_w)
        self._step_w = np.ceil(highest_w * np.where(known, dimmer.max_raise, 1)).astype(np.int64)
        mix = self._site.platforms
        self._scales = () if slots.platforms is None else mix.scale_names(slots.platforms)
        self._no_floor_w = np.zeros(len(slots.jobs), np.int32)
        self._names = tuple(job.name for job in slots.jobs)
        self.index = slots.job_index
        self._unconfirmed = {k: v for k, v in self._unconfirmed.items() if k in self.index}
        self._waiting &= self.index.keys()
        self._slots, self._shares = slots, None
        self.lower_fallback(np.ones(len(slots.jobs)))
        return ended

    def lower_fallback(self, shares: F64) -> None:
        """Each job falls back to this share of its highest limit, or to the site's if lower."""
        if self._shares is not None and np.array_equal(shares, self._shares):
            return
        self._shares, slots = shares, self._slots
        if (of_site := self._site.fallback_share) is not None:
            shares = np.minimum(shares, of_site)
        highest_w = np.minimum(slots.max_cap_w, NO_LIMIT_W)
        fallback_w = highest_w * shares
        if slots.platforms is not None:
            fallback_w = np.minimum(highest_w, self._mixed_fallback_w(shares, slots.platforms))
        self.fallback_w: I32 = np.clip(fallback_w, slots.min_cap_w, self.run_w).astype(np.int32)

    def _mixed_fallback_w(self, shares: F64, platforms: I64) -> F64:
        """The highest cap that keeps each of a job's platforms within its share."""
        mix = self._site.platforms
        each = np.arange(len(mix.platforms))
        own_w = shares[:, None] * mix.max_cap_w
        scaled_w = mix.convert(own_w, each[None], self._slots.scale[:, None])
        return np.asarray(np.where(mix.members(platforms), scaled_w, np.inf).min(axis=1))

    def stage(self, tick: int, new: Bools, start_w: F64) -> list[CapChange]:
        """Hold new jobs down to where their hosts started them."""
        cap_w = np.clip(start_w, self._slots.min_cap_w, self.run_w).astype(np.int64)
        staged = new & (cap_w < self.cap_w)
        changes = [
            self._change(tick, job, int(cap_w[job]), Cause.RAMP)
            for job in np.flatnonzero(staged).tolist()
        ]
        self.cap_w = np.where(staged, cap_w, self.cap_w)
        self._changed_at[staged] = tick
        return changes

    def step(
        self, tick: int, demands: Iterable[Demand], ceiling_w: I64, applied_w: F64
    ) -> list[CapChange | CapConfirmed]:
        """`applied_w` is the highest limit that each job's hosts report, or zero."""
        results: list[CapChange | CapConfirmed] = [*self._confirm(tick, applied_w)]
        wanted_w = self.run_w.copy()
        lowest: dict[int, Demand] = {}
        starts: dict[str, Demand] = {}
        for demand in demands:
            job = self.index.get(demand.job)
            if demand.cause is Cause.START:
                starts[demand.job] = demand
            if job is not None and demand.cap_w < wanted_w[job]:
                wanted_w[job], lowest[job] = demand.cap_w, demand
        # Hosts far under their cap have fallen back. They climb from there, and do not jump.
        fallen = (applied_w > 0) & (applied_w < self.cap_w - 2 * self._step_w)
        if not (lowest or self._waiting or fallen.any() or (self.cap_w < wanted_w).any()):
            return results
        fallen &= self._settings.dimmer.enabled
        fallen_w = np.maximum(applied_w, self._slots.min_cap_w).astype(np.int64)
        from_w = np.where(fallen, np.minimum(fallen_w, self.cap_w), self.cap_w)
        rested = tick - self._changed_at >= WINDOW_S
        raised_w = np.where(rested & ~fallen, np.minimum(ceiling_w, from_w + self._step_w), 0)
        cap_w = np.minimum(wanted_w, np.maximum(from_w, raised_w))
        # A job that has begun is told again, with what its cap now costs.
        is_news = cap_w != self.cap_w
        is_news[[self.index[name] for name in self._waiting - starts.keys()]] = True
        for job in np.flatnonzero(is_news).tolist():
            new_w, name = int(cap_w[job]), self._names[job]
            asker = lowest.get(job) if new_w == wanted_w[job] else starts.get(name)
            cause = asker.cause if asker else Cause.FALLBACK if fallen[job] else Cause.RELEASE
            results.append(self._change(tick, job, new_w, cause, asker))
            self._waiting.discard(name)
            if cause is Cause.START:
                self._waiting.add(name)
            if new_w < self.cap_w[job] and applied_w[job] > new_w:
                waiting = self._unconfirmed.setdefault(self._names[job], [])
                waiting[:] = [*waiting[-self._settings.lease.lease_s :], (tick, new_w)]
        self._changed_at[cap_w != self.cap_w] = tick
        self.cap_w = cap_w
        return results

    def with_start_cap(self, staging: Staging | None, demands: Sequence[Demand]) -> Staging | None:
        """A job that no command lists yet starts where idle GPUs wait.

        It may also follow a capped job at once, and then starts at the fallback.
        """
        caps_w = [each.cap_w for each in demands if each.cause is Cause.START]
        if len(caps_w) < len(demands) and (capped := self.cap_w < self.run_w).any():
            caps_w.append(int(self.fallback_w[capped].max()))
        if (cap_w := min(caps_w, default=NO_LIMIT_W)) >= self.run_w.max(initial=0):
            return staging
        if staging is None:
            return Staging(cap_w, 0, 0, 0.0)
        return replace(staging, start_cap_w=min(cap_w, staging.start_cap_w))

    def may_rise(self, tick: int, applied_w: F64) -> Bools:
        """All jobs but those whose hosts have long stayed under their cap."""
        is_under: Bools = (applied_w > 0) & (applied_w < self.cap_w - self._step_w / 2)
        return ~(is_under & (tick - self._changed_at > LONGEST_S))

    def command(
        self, tick: int, origin: Origin, floor_w: I32 | None = None, staging: Staging | None = None
    ) -> CapCommand:
        return CapCommand(
            tick=tick,
            origin=origin,
            expires=tick + self._settings.lease.lease_s,
            jobs=self._names,
            cap_w=self.cap_w.astype(np.int32),
            floor_w=self._no_floor_w if floor_w is None else floor_w,
            fallback_w=self.fallback_w,
            staging=staging,
            scales=self._scales,
        )

    def caps_in_force(self, demands: Iterable[Demand]) -> Iterator[CapChange]:
        """The caps in force. Each is given as a change from itself, since the reading behind it is
        not kept.
        """
        highest_first = sorted(demands, key=lambda demand: -demand.cap_w)
        lowest_by = {demand.job: demand.device for demand in highest_first}
        for job in np.flatnonzero(self.cap_w < self.run_w).tolist():
            tick, cap_w = int(self._changed_at[job]), int(self.cap_w[job])
            cause = Cause.START if self._names[job] in self._waiting else Cause.RELEASE
            change = self._change(tick, job, cap_w, cause)
            yield replace(change, device=lowest_by.get(change.job))

    def _confirm(self, tick: int, applied_w: F64) -> Iterable[CapConfirmed]:
        for name, waiting in list(self._unconfirmed.items()):
            now_w = round(applied_w[self.index[name]])
            landed = [cut for cut in waiting if 0 < now_w <= cut[1]]
            yield from (CapConfirmed(tick, name, decided, now_w) for decided, _ in landed)
            # A cut that was eased before any host reported it will never be seen.
            cap_w = self.cap_w[self.index[name]]
            waiting[:] = [cut for cut in waiting if cut not in landed and cut[1] >= cap_w]
            if not waiting:
                del self._unconfirmed[name]

    def _change(
        self, tick: int, index: int, cap_w: int, cause: Cause, demand: Demand | None = None
    ) -> CapChange:
        job, mix = self._slots.jobs[index], self._site.platforms
        run_w, previous_w = int(self.run_w[index]), int(self.cap_w[index])
        speed = None
        if mix.platforms and np.isfinite(highest_w := self._slots.max_cap_w[index]):
            speeds = mix.speed(np.array([cap_w, run_w]), highest_w, self._slots.scale[index])
            if job.terms.speed_curve:
                speeds = job.terms.speed(np.array([cap_w, run_w]) / highest_w)
            speed = 1.0 if cause is Cause.START else float(speeds[0] / speeds[1])
        return CapChange(
            tick=tick,
            job=job.name,
            priority=job.priority,
            gpus=job.gpus,
            cap_w=cap_w if cap_w < run_w else None,
            previous_w=previous_w if previous_w < run_w else None,
            max_cap_w=run_w if run_w < NO_LIMIT_W else None,
            cause=cause,
            device=demand.device if demand else None,
            reading_w=demand.reading_w if demand else None,
            limit_w=demand.limit_w if demand else None,
            speed=speed,
        )
