"""How much of a node's free GPU the next task could not use, as FGD defines it (USENIX ATC 2023).

It is a mean over the common shapes of task: all free GPU if the shape does not fit or needs none,
otherwise the free part of each GPU that has less than the shape needs. What a shape *can* use is a
sum over single GPUs, so two tables give it in one look-up a GPU, however many shapes there are.
"""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from wattkeep.model.tasks import WHOLE, Task

_COMMON = 0.95
# Beyond this the tables grow large, and each further shape weighs next to nothing.
_MAX_CPU_LEVELS = 128


class Fragmentation:
    """A row of the tables is a GPU model with an amount of free CPU. Amounts are in thousandths."""

    def __init__(self, tasks: Iterable[Task], models: Sequence[str], most_gpus: int) -> None:
        counts = Counter((t.cpu_milli, t.gpus, t.gpu_milli, t.models) for t in tasks)
        shapes, enough = {}, _COMMON * counts.total()
        for shape, count in counts.most_common():
            if enough <= 0:
                break
            shapes[shape], enough = count, enough - count
        cpu_asked = sum(cpu * n for (cpu, gpus, _, _), n in counts.items() if gpus)
        gpu_asked = sum(gpus * milli * n for (_, gpus, milli, _), n in counts.items())
        self.gpu_per_cpu = gpu_asked / cpu_asked if cpu_asked else float(WHOLE)
        """How much GPU the tasks that use one take with each unit of CPU."""
        levels = sorted({cpu for cpu, *_ in shapes})
        stride = -(-len(levels) // _MAX_CPU_LEVELS) or 1
        self.cpu_levels = levels[::-stride][::-1]
        self.rows_per_model = len(self.cpu_levels) + 1
        single = np.zeros((len(models), self.rows_per_model, WHOLE + 1))
        several = np.zeros((len(models), self.rows_per_model, most_gpus + 1))
        for (cpu, gpus, milli, allowed), count in shapes.items():
            level = int(np.searchsorted(self.cpu_levels, cpu)) + 1
            on = [i for i, model in enumerate(models) if not allowed or model in allowed]
            if gpus == 1:
                single[on, level:, milli:] += count
            elif gpus:
                several[on, level:, gpus:] += count
        total = sum(shapes.values()) or 1
        self.by_free = (single * np.arange(WHOLE + 1) / total).reshape(-1, WHOLE + 1)
        """What tasks for one GPU can use of a GPU with so much free."""
        self.by_whole = (several * WHOLE * np.arange(most_gpus + 1) / total).reshape(
            -1, most_gpus + 1
        )
        """What tasks for several can use of so many untouched GPUs."""
        self.free_rows: list[list[float]] = self.by_free.tolist()
        self.whole_rows: list[list[float]] = self.by_whole.tolist()

    def row(self, model: int, cpu: int) -> int:
        return model * self.rows_per_model + bisect_right(self.cpu_levels, cpu)

    def of(self, model: int, cpu: int, free: list[int]) -> float:
        row = self.row(model, cpu)
        usable = sum(map(self.free_rows[row].__getitem__, free))
        return sum(free) - usable - self.whole_rows[row][free.count(WHOLE)]
