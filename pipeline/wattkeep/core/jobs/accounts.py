"""Energy, interruptions and effective training time of every job, from readings, and from what
jobs say of their steps and checkpoints.

A tick costs a few array operations. A job's account is touched only when its activity or its
placement changes, and once in each rollup. A job that has gone is kept, without its name, for
`jobs.return_s`; so memory follows the jobs of the last hours, and not of all time.
"""

from collections.abc import Sequence

import numpy as np

from wattkeep.core.jobs.account import Activity, JobAccount
from wattkeep.core.power.domain_reports import DomainReports
from wattkeep.core.power.slots import NO_SLOTS, Slots, carry
from wattkeep.model.arrays import F64, I32, I64, U8
from wattkeep.model.jobs import LOWEST_PRIORITY
from wattkeep.model.messages.commands import NO_LIMIT_W
from wattkeep.model.messages.frames import JobProgress, Throttle
from wattkeep.model.messages.results import JobTotals
from wattkeep.model.state import Processor, stored
from wattkeep.model.topology.site import Site
from wattkeep.schema.settings import Settings

GONE_KEPT = 10_000
# Under the lowest limit of each built-in platform, so that no cap looks like a stall.
_IDLE_MARGIN = 1.25
_FLOOR_MARGIN = 1.02


class JobAccounts(Processor, tag="job_accounts"):
    _slots: Slots = stored("slots")
    _accounts: list[JobAccount] = stored("accounts")
    _gone: dict[int, JobAccount] = stored("gone")
    """By the digest of the name, oldest first."""
    _activity: I64 = stored("activity")
    _sums: F64 = stored("sums")
    """Joules and GPU-seconds that were read, and are not yet in the accounts."""
    _next: int = stored("next")

    def __init__(self, site: Site, settings: Settings) -> None:
        self._settings = settings.jobs
        self._rollup_s = settings.results.rollup_for(len(site.tree))
        idle_w = site.platform.idle * _IDLE_MARGIN if site.platform else None
        self._stall_w = settings.jobs.stall_w or idle_w
        self._mix = site.platforms
        self._slots = NO_SLOTS
        self._accounts = []
        self._gone = {}
        self._activity = np.zeros(0, np.int64)
        self._sums = np.zeros((2, 0))
        self._next = 0

    def step(
        self,
        tick: int,
        board: DomainReports,
        draw_w: F64,
        throttle: U8,
        floor_w: I32 | None,
        seconds: int = 1,
        progress: Sequence[JobProgress] = (),
    ) -> list[JobTotals]:
        """The `seconds` from `tick` lie within one rollup."""
        results = []
        if tick > self._next:
            if self._next % self._rollup_s:
                results += self.finish()
            self._turn(self._next, np.zeros_like(self._activity))
        if board.slots is not self._slots:
            results += self._set_placement(tick, board.slots)
        gpus = self._slots.job_gpus
        read_gpus, read_w = board.read_gpus() or (gpus, draw_w * gpus)
        self._sums[0] += read_w * seconds
        self._sums[1] += read_gpus * seconds
        told = [(i, x) for x in progress if (i := self._slots.job_index.get(x.job)) is not None]
        if told:  # A job may hold a floor of its own, which nobody commanded.
            floor_w = np.zeros(len(gpus), np.int32) if floor_w is None else floor_w.copy()
            for job, each in told:
                floor_w[job] = max(floor_w[job], min(each.floor_w, NO_LIMIT_W))
        activity = self._judge(read_gpus, read_w, throttle, floor_w)
        for job, each in told:
            activity[job] = Activity.WORKING if each.is_stepping else activity[job]
            if each.saved_at > max(self._accounts[job].saved_at, self._accounts[job].since):
                self._book(job, tick)
                self._accounts[job].save(each.saved_at, self._settings)
        for job in board.dark_jobs():
            if activity[job] != Activity.WORKING:
                activity[job] = Activity.UNPOWERED
        self._turn(tick, activity)
        self._next = tick + seconds
        if self._next % self._rollup_s == 0:
            results += self.finish()
            self._forget(self._next - 1)
        return results

    def finish(self) -> list[JobTotals]:
        """The totals up to the last tick."""
        return self._totals(list(range(len(self._accounts))), self._next)

    def _judge(self, read_gpus: F64, read_w: F64, throttle: U8, floor_w: I32 | None) -> I64:
        if self._stall_w is None:
            return np.zeros_like(self._activity)
        capped = (throttle & Throttle.CAP.value) > 0
        stall_w: float | F64 = self._stall_w
        if (platforms := self._slots.platforms) is not None and not self._settings.stall_w:
            stall_w = (self._mix.members(platforms) * self._mix.idle_w).max(axis=1) * _IDLE_MARGIN
        working = capped | (read_w > stall_w * read_gpus)
        # So few GPUs might all be spares, which say nothing of the job.
        seen = read_gpus > self._slots.job_gpus * self._settings.spares
        if floor_w is not None:
            # Dummy work holds an idle job at its floor too.
            seen &= capped | ~working | (read_w > floor_w * _FLOOR_MARGIN * read_gpus)
        activity: I64 = (working + Activity.IDLE.value) * seen
        return activity

    def _turn(self, tick: int, activity: I64) -> None:
        for job in (activity != self._activity).nonzero()[0].tolist():
            self._book(job, tick)
        self._activity = activity

    def _book(self, job: int, until: int) -> None:
        account = self._accounts[job]
        account.held_gpu_s += account.gpus * (until - account.booked)
        account.energy_j += self._sums.item(0, job)
        account.read_gpu_s += self._sums.item(1, job)
        self._sums[:, job] = 0
        account.book(Activity(self._activity.item(job)), until, self._settings)

    def _set_placement(self, tick: int, slots: Slots) -> list[JobTotals]:
        old, new = self._slots.job_keys, slots.job_keys
        left = np.flatnonzero(~np.isin(old, new)).tolist()
        results = self._totals(left, tick)
        self._gone |= {old.item(job): self._accounts[job] for job in left}
        self._forget(tick)
        position = {key: job for job, key in enumerate(old.tolist())}
        accounts = []
        for key, gpus in zip(new.tolist(), slots.job_gpus.astype(np.int64).tolist(), strict=True):
            if key in position:
                account = self._accounts[position[key]]
                if gpus != account.gpus:
                    self._book(position[key], tick)
            elif key in self._gone:
                account = self._gone.pop(key)
                account.come_back(tick, self._settings)
            else:
                account = JobAccount(since=tick, booked=tick)
            account.resize(gpus)
            accounts.append(account)
        self._sums = carry(self._sums, old, new, 0)
        self._activity = carry(self._activity, old, new, Activity.UNSEEN)
        self._slots, self._accounts = slots, accounts
        return results

    def _forget(self, tick: int) -> None:
        gone = self._gone
        while gone:
            key, oldest = next(iter(gone.items()))
            if len(gone) <= GONE_KEPT and tick - oldest.booked <= self._settings.return_s:
                return
            del gone[key]

    def _totals(self, jobs: list[int], until: int) -> list[JobTotals]:
        settings, names, counts, coverage = self._settings, [], [], []
        for job in jobs:
            self._book(job, until)
            # The placeholder job for unassigned GPUs trains nothing.
            if self._slots.jobs[job].priority == LOWEST_PRIORITY:
                continue
            account = self._accounts[job]
            ledger = account.so_far(settings)
            names.append(self._slots.jobs[job].name)
            coverage.append(account.read_gpu_s / max(account.held_gpu_s, 1))
            sizes = account.full_gpus, account.spare_gpus(settings), ledger.interruptions
            times_s = ledger.effective_s, ledger.lost_s, ledger.restarting_s, ledger.waiting_s
            # An absurd reading must not stop the stage that also decides caps.
            energy_j = round(min(max(0, account.energy_j), 2**62))
            counts.append((account.since, *sizes, *times_s, account.unseen_s, energy_j))
        if not names:
            return []
        columns = np.array(counts, np.int64).T.copy()
        return [JobTotals(until - 1, tuple(names), np.array(coverage, np.float32), *columns)]
