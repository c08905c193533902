"""One job's time, from what its GPUs are seen to do.

Idle or missing GPUs count as an interruption only once that has lasted. Idle GPUs may be saving a
checkpoint, and missing ones may be a late report or the job's end. Doubtful seconds count as
training, and are booked again as an interruption once they prove to be one. The sums do not depend
on how time is cut into spans.
"""

import math
from dataclasses import dataclass, field, replace
from enum import IntEnum

from wattkeep.model.state import stored_as
from wattkeep.model.training_time import Ledger
from wattkeep.schema.settings.jobs import JobSettings

# Domains may report one move in different ticks, so GPUs can seem to be missing for a moment.
_MISSING_S = 10


class Activity(IntEnum):
    UNSEEN = 0
    IDLE = 1
    WORKING = 2
    UNPOWERED = 3


@stored_as("job_account")
@dataclass
class JobAccount:
    since: int
    booked: int
    """The first tick that is not yet in the sums."""
    gpus: int = 0
    full_gpus: int = 0
    """The size that a loss is measured from."""
    energy_j: float = 0.0
    held_gpu_s: float = 0.0
    read_gpu_s: float = 0.0
    unseen_s: int = 0
    down: bool = True
    """It has not worked since it began, or since its last interruption."""
    ledger: Ledger = field(default_factory=Ledger)
    doubts: list[tuple[bool, bool, int]] = field(default_factory=list)
    """Since it last worked at full size: whether it worked, whether it lacked GPUs, and seconds."""
    saved_at: int = 0
    """When the last checkpoint that it told of was done. With none, checkpoints are assumed."""

    def spare_gpus(self, settings: JobSettings) -> int:
        return math.floor(self.full_gpus * settings.spares + 1e-6)

    def resize(self, gpus: int) -> None:
        self.gpus, self.full_gpus = gpus, max(gpus, self.full_gpus)

    def book(self, activity: Activity, until: int, settings: JobSettings) -> None:
        """The job has done this from `booked` up to, but not in, the tick `until`."""
        span_s, self.booked = until - self.booked, until
        if span_s <= 0:
            return
        if activity is Activity.UNSEEN:
            self.unseen_s += span_s
            return
        working = activity is Activity.WORKING
        short = self.gpus < self.full_gpus - self.spare_gpus(settings)
        short |= activity is Activity.UNPOWERED
        if self.down:
            self._spend(working, short, span_s, settings)
        elif working and not short:
            self._settle(self._missing_s() >= _MISSING_S, settings)
            self._spend(working, short, span_s, settings)
        else:
            self.doubts.append((working, short, span_s))
            if sum(span_s for _, _, span_s in self.doubts) >= settings.stall_s:
                self._settle(True, settings)

    def come_back(self, tick: int, settings: JobSettings) -> None:
        """It has had no GPUs since `booked`."""
        self.gpus = 0
        self.book(Activity.IDLE if self.ledger.total_s else Activity.UNSEEN, tick, settings)
        if self._missing_s() >= _MISSING_S:
            self._settle(True, settings)

    def save(self, saved_at: int, settings: JobSettings) -> None:
        """It has told of a checkpoint, so a pause until now was no interruption."""
        self.saved_at = saved_at
        self._settle(self._missing_s() >= _MISSING_S, settings)
        self.ledger.unsaved_s = min(max(self.booked - saved_at, 0), self.ledger.effective_s)

    def so_far(self, settings: JobSettings) -> Ledger:
        """The ledger, with doubtful seconds counted as training."""
        if not self.doubts:
            return self.ledger
        ledger = replace(self.ledger)
        ledger.run(sum(span_s for _, _, span_s in self.doubts), self._checkpoint_s(settings))
        return ledger

    def _checkpoint_s(self, settings: JobSettings) -> float:
        return math.inf if self.saved_at else settings.checkpoint_s

    def _missing_s(self) -> int:
        return sum(span_s for _, short, span_s in self.doubts if short)

    def _settle(self, interrupted: bool, settings: JobSettings) -> None:
        if interrupted:
            self.ledger.interrupt(settings.restart_s)
            for doubt in self.doubts:
                self._spend(*doubt, settings)
        else:
            self.ledger = self.so_far(settings)
        self.doubts = []

    def _spend(self, working: bool, short: bool, span_s: int, settings: JobSettings) -> None:
        self.down = not working
        if working:
            self.ledger.run(span_s, self._checkpoint_s(settings))
            if short:
                # It has found a way to train on fewer GPUs.
                self.full_gpus = self.gpus
        elif short:
            self.ledger.wait(span_s)
        else:
            self.ledger.stand(span_s)
