"""A simulated scheduler: it starts no job in a closed rack, and stops those that are shed."""

from collections.abc import Sequence

import numpy as np

from wattkeep.model.arrays import I64, Bools
from wattkeep.model.jobs import ShedMethod
from wattkeep.model.messages.commands import OPEN, JobCommand

# Assumed: from the moment that a job is due to stop until its GPUs are idle.
_STOP_S = 2


class Scheduler:
    """Arrays are by job, as the workload's are."""

    def __init__(self, names: Sequence[str], homes: I64, restart_s: int) -> None:
        """`homes` has the job of each rack that holds GPUs."""
        self._index = {name: i for i, name in enumerate(names)}
        self._homes, self._restart_s, count = homes, restart_s, len(names) + 1
        self._command: JobCommand | None = None
        self._suspended, self._requeued = np.zeros((2, count), np.bool_)
        self._works_from = np.zeros(count, np.int64)
        self.restarting = np.zeros(count, np.bool_)
        """It draws its power, and does no new work yet."""

    def obey(self, command: JobCommand) -> None:
        self._command = command

    def allow(self, tick: int, wanted: Bools, running: Bools) -> Bools:
        """Which jobs run in this tick, of those that have work."""
        if (command := self._command) is None:
            return wanted
        stopped, closed = np.zeros((2, len(wanted)), np.bool_)
        if tick < command.expires:
            closed[self._homes[command.closed_by != OPEN]] = True
            for shed in (each for each in command.shed if tick >= each.at + _STOP_S):
                stopped[job := self._index[shed.job]] = True
                marks = self._suspended if shed.method is ShedMethod.SUSPEND else self._requeued
                marks[job] |= running[job]
        # A suspended job has kept its racks, and any other must be admitted.
        allowed: Bools = wanted & ~stopped & (running | self._suspended | ~closed)
        self._works_from[allowed & self._requeued] = tick + self._restart_s
        self._suspended &= wanted & ~allowed
        self._requeued &= wanted & ~allowed
        self.restarting = tick < self._works_from
        return allowed
