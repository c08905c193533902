"""Effective training time: the share of a job's time whose work is kept.

A job saves a checkpoint after every `checkpoint_s` of training. An interruption loses the work
since the last one, and the job must then restart for `restart_s`, with its GPUs in hand, before it
trains again. Every second lands in exactly one of four sums. The stream and `plan spares` both
keep this ledger, so they cannot disagree on what the figure means.
"""

from dataclasses import dataclass

from wattkeep.model.state import stored_as


@stored_as("ledger")
@dataclass
class Ledger:
    effective_s: float = 0
    """Training that no interruption has undone, so far."""
    lost_s: float = 0
    restarting_s: float = 0
    waiting_s: float = 0
    interruptions: int = 0
    unsaved_s: float = 0
    """The part of `effective_s` since the last checkpoint."""
    restart_left_s: float = 0

    @property
    def total_s(self) -> float:
        return self.effective_s + self.lost_s + self.restarting_s + self.waiting_s

    @property
    def effective_share(self) -> float | None:
        return self.effective_s / self.total_s if self.total_s else None

    def run(self, span_s: float, checkpoint_s: float) -> None:
        """The job has its GPUs: it finishes any restart, and then trains."""
        trained_s = self._restart(span_s)
        self.effective_s += trained_s
        self.unsaved_s = (self.unsaved_s + trained_s) % checkpoint_s

    def stand(self, span_s: float) -> None:
        """The job has its GPUs, and they are idle: a restart, and waiting beyond that."""
        self.waiting_s += self._restart(span_s)

    def wait(self, span_s: float) -> None:
        """The job lacks GPUs, so it cannot even restart."""
        self.waiting_s += span_s

    def interrupt(self, restart_s: float) -> None:
        """A restart that was under way begins again."""
        self.interruptions += 1
        self.effective_s -= self.unsaved_s
        self.lost_s += self.unsaved_s
        self.unsaved_s = 0
        self.restart_left_s = restart_s

    def _restart(self, span_s: float) -> float:
        """What is left of the span."""
        taken_s = min(span_s, self.restart_left_s)
        self.restart_left_s -= taken_s
        self.restarting_s += taken_s
        return span_s - taken_s
