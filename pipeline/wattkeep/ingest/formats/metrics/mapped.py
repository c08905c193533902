"""Takes from a file's metrics the readings that the mapping knows, and leaves the rest to guess."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from wattkeep.ingest.formats.batch import Batch, Channel, Skip
from wattkeep.ingest.formats.metrics.parsing import Metric
from wattkeep.ingest.mapping.file_mapping import FileMapping, Plan, Step
from wattkeep.ingest.mapping.guessing.catalogue import listed
from wattkeep.ingest.mapping.guessing.power_fields import label_of, power_fields, sensor_of
from wattkeep.model.arrays import F64
from wattkeep.model.errors import InputError

_NOTED_REFUSALS = 5


@dataclass
class MappedRows:
    power: list[tuple[float, Channel, float, int]] = field(default_factory=list)
    """Time, channel, watts and line."""
    others: list[tuple[float, Channel, float]] = field(default_factory=list)
    skipped: dict[Skip, list[int]] = field(default_factory=lambda: defaultdict(list))


class MappedReader:
    def __init__(self, source: str, mapping: FileMapping) -> None:
        self.labels: dict[str, None] = {}
        """The fields that power is read from."""
        self.refusals: dict[str, None] = {}
        self.left_out: dict[str, None] = {}
        """Fields that would have been guessed at, had their machine no known one."""
        self._source, self._mapping = source, mapping
        self._machines: set[str] = set()

    @property
    def notes(self) -> tuple[str, ...]:
        notes = [f"Left out: {cause}." for cause in self.refusals]
        if self.left_out:
            notes.append(f"Left out, so that nothing counts twice: {listed(list(self.left_out))}.")
        return tuple(notes)

    def split(self, metrics: Sequence[Metric]) -> tuple[list[Plan], list[Metric]]:
        """For each metric: its plan, and itself with only the fields that may be guessed at."""
        plans = list(map(self._mapping.plan, metrics))
        steps = {step for plan in plans for step in plan.steps if step.is_power}
        self._machines |= {step.channel.name.partition("/")[0] for step in steps}
        return plans, list(map(self._left_to_guess, plans, metrics))

    def _left_to_guess(self, plan: Plan, metric: Metric) -> Metric:
        if plan.has_power:
            return metric._replace(fields={})
        if plan.ruled:
            fields = {key: value for key, value in metric.fields.items() if key not in plan.ruled}
            metric = metric._replace(fields=fields)
        if plan.machine in self._machines and not plan.refusal:
            unread = (each for each in power_fields(metric) if not each.meaning.is_energy)
            self.left_out |= {each.label: None for each in unread}
            return metric._replace(fields={})
        return metric

    def read(
        self, plans: Sequence[Plan], metrics: Sequence[Metric], lines: Sequence[int], time_ms: F64
    ) -> MappedRows:
        rows, signs = MappedRows(), set[tuple[float, Channel]]()
        for plan, metric, line, at_ms in zip(plans, metrics, lines, time_ms.tolist(), strict=True):
            if plan.ruled and plan.refusal:
                self._refuse(rows, Skip.UNKNOWN_DEVICE, line, plan.refusal)
            if math.isnan(at_ms):
                rows.skipped[Skip.BAD_TIME] += [line] * plan.has_power
                continue
            before = len(rows.power)
            for step in plan.steps:
                self._take(rows, plan, step, metric, line, at_ms)
            if len(rows.power) == before:
                signs.update((at_ms, channel) for channel in plan.alive)
        rows.others += [(at_ms, channel, 0) for at_ms, channel in signs]
        return rows

    def _take(
        self, rows: MappedRows, plan: Plan, step: Step, metric: Metric, line: int, at_ms: float
    ) -> None:
        try:
            value = step.convert(metric.fields[step.key])
        except ValueError as error:
            if step.is_power and plan.is_gpu:
                raise InputError(f"{self._source}:{line}: {error}, or pass --unit mW") from None
            self._refuse(rows, Skip.OUT_OF_RANGE, line, str(error))
            return
        if value is None:
            rows.skipped[Skip.NO_VALUE] += [line] * step.is_power
        elif step.is_power:
            rows.power.append((at_ms, step.channel, value, line))
            self.labels[label_of(metric.name, sensor_of(metric), step.key)] = None
        else:
            rows.others.append((at_ms, step.channel, value))

    def _refuse(self, rows: MappedRows, reason: Skip, line: int, cause: str) -> None:
        rows.skipped[reason].append(line)
        if len(self.refusals) < _NOTED_REFUSALS:
            self.refusals[cause] = None


def with_mapped(batch: Batch, rows: MappedRows) -> Batch:
    """The guessed readings of some lines, and then their mapped ones."""
    index: dict[Channel, int] = {}
    first = len(batch.names)
    table = [(t, first + index.setdefault(each, len(index)), w, n) for t, each, w, n in rows.power]
    time_ms, device, watts, line = np.array(table, np.float64).reshape(-1, 4).T
    return replace(
        batch,
        time_ms=np.append(batch.time_ms, time_ms.astype(np.int64)),
        device=np.append(batch.device, device.astype(np.int32)),
        watts=np.append(batch.watts, watts),
        line=np.append(batch.line, line.astype(np.int64)),
        names=(*batch.names, *(each.name for each in index)),
        series=(*[None] * first, *(each.series for each in index)),
    )
