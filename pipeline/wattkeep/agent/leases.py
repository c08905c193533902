"""The hosts' side of a cap command.

A host takes the command with the highest tick, and of two with the same tick the lower cap. When
a job's lease runs out, its cap ramps to the lower of where it was and the fallback. Jobs start
that ramp at different moments, so that the whole site does not step at once. Its floor
ramps away in the same time.
"""

from collections.abc import Sequence

import numpy as np

from wattkeep.model.arrays import F64, Bools
from wattkeep.model.jobs import digest
from wattkeep.model.messages.commands import CapCommand, Staging
from wattkeep.schema.settings.power import LeaseSettings


class Leases:
    def __init__(
        self,
        jobs: Sequence[str],
        run_w: F64 | float,
        fallback_w: F64 | float,
        now: float,
        settings: LeaseSettings,
    ) -> None:
        """Jobs start at `run_w`, with one lease's time to hear from the controller."""
        self._settings = settings
        self.staging: Staging | None = None
        self._newest_expiry = now + settings.lease_s
        self._newest_tick = -np.inf
        self.index: dict[str, int] = {}
        """The place of each job in every array."""
        self._cap_w, self._floor_w, self._fallback_w, self._tick, self._expires = np.zeros((5, 0))
        self.follow(jobs, run_w, fallback_w)

    def follow(self, jobs: Sequence[str], run_w: F64 | float, fallback_w: F64 | float) -> None:
        """Jobs that stay keep their leases, new ones are admitted, and the rest are forgotten."""
        before = np.array([self.index.get(job, -1) for job in jobs], np.int64)

        def carried(amounts: F64) -> F64:
            return np.append(amounts, -np.inf)[before]

        self.index = {job: i for i, job in enumerate(jobs)}
        self._run_w = np.broadcast_to(np.asarray(run_w, np.float64), len(jobs))
        self._cap_w, self._floor_w = carried(self._cap_w), carried(self._floor_w)
        self._tick, self._expires = carried(self._tick), carried(self._expires)
        self._fallback_w = np.where(before < 0, fallback_w, carried(self._fallback_w))
        self._stagger = np.array([digest(job.encode()) % 1000 / 1000 for job in jobs])
        self.admit(before < 0)

    def accept(self, command: CapCommand, now: float, expires: float | None = None) -> bool:
        """False if it has already lapsed. A host on a clock of its own gives `expires` on that."""
        expires = command.expires if expires is None else expires
        if expires <= now:
            return False
        if command.tick >= self._newest_tick:
            self._newest_tick, self._newest_expiry = command.tick, expires
            self.staging = command.staging
        job = np.array([self.index.get(name, -1) for name in command.jobs], np.int64)
        rows = np.flatnonzero(job >= 0)
        rows = rows[command.tick >= self._tick[job[rows]]]
        job = job[rows]
        rival_w = np.where(self._tick[job] == command.tick, self._cap_w[job], np.inf)
        self._cap_w[job] = np.minimum(command.cap_w[rows], rival_w)
        self._floor_w[job] = command.floor_w[rows]
        self._fallback_w[job] = command.fallback_w[rows]
        self._tick[job], self._expires[job] = command.tick, expires
        return True

    def admit(self, starting: Bools) -> None:
        """Jobs that the controller cannot know yet run on its newest lease."""
        staging = self.staging
        start_w = staging.start_cap_w if staging else np.inf
        self._cap_w[starting] = np.minimum(self._run_w[starting], start_w)
        self._floor_w[starting] = staging.start_floor_w if staging else 0
        self._expires[starting] = self._newest_expiry

    def commanded(self, now: float) -> Bools:
        """The jobs that a command has named, and whose lease still runs."""
        return np.isfinite(self._tick) & (now < self._expires)

    def first_expiry(self, jobs: Sequence[int]) -> float:
        """Until then, time alone changes nothing for these."""
        return float(self._expires[jobs].min())

    def safe_caps(self) -> F64:
        """Where each ramp ends."""
        return np.minimum(self._cap_w, self._fallback_w)

    def caps(self, now: float) -> F64:
        """The limit of each job's GPUs, in the order of `index`."""
        if not self._settings.fallback:
            return self._cap_w.copy()
        return self._cap_w - self._lapsed(now) * np.maximum(self._cap_w - self._fallback_w, 0)

    def floors(self, now: float) -> F64:
        return np.minimum(self._floor_w * (1 - self._lapsed(now)), self.caps(now))

    def _lapsed(self, now: float) -> F64:
        """How far each job is along its ramp, from 0 to 1."""
        half_s = self._settings.ramp_s / 2
        lapsed: F64 = np.clip((now - self._expires) / half_s - self._stagger, 0, 1)
        return lapsed
