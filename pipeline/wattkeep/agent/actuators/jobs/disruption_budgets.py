"""Judges a whole job against Kubernetes' disruption budgets.

The API judges one eviction at a time, and a Job's suspension not at all. A gang that lost only some
of its pods would stall, and free little.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import msgspec

from wattkeep.ingest.inventory.jobs.pods import KubernetesObject, Pod
from wattkeep.model.errors import InputError


class _Expression(msgspec.Struct):
    key: str
    operator: str
    values: list[str] = []

    def matches(self, labels: Mapping[str, str]) -> bool:
        if self.operator in ("Exists", "DoesNotExist"):
            return (self.key in labels) == (self.operator == "Exists")
        return (labels.get(self.key) in self.values) == (self.operator == "In")


class _Selector(msgspec.Struct, rename="camel"):
    match_labels: dict[str, str] = {}
    match_expressions: list[_Expression] = []


class _Spec(msgspec.Struct):
    selector: _Selector | None = None


class _Status(msgspec.Struct, rename="camel"):
    disruptions_allowed: int = 0


class DisruptionBudget(KubernetesObject):
    spec: _Spec = msgspec.field(default_factory=_Spec)
    status: _Status = msgspec.field(default_factory=_Status)

    def covers(self, pod: Pod) -> bool:
        selector, labels = self.spec.selector, pod.metadata.labels
        return (
            selector is not None
            and pod.metadata.namespace == self.metadata.namespace
            and selector.match_labels.items() <= labels.items()
            and all(each.matches(labels) for each in selector.match_expressions)
        )


def spend_budgets(
    budgets: Iterable[DisruptionBudget], pods: Sequence[Pod], spent: Counter[str]
) -> None:
    """`spent` has what the budgets do not show yet, by their ids. Raises InputError."""
    needed: Counter[str] = Counter()
    for budget in budgets:
        names = budget.metadata
        left = budget.status.disruptions_allowed - spent[names.uid]
        needed[names.uid] = count = sum(map(budget.covers, pods))
        if count > max(left, 0):
            raise InputError(
                f"the disruption budget {names.name} lets {left} of its {count} pods go"
            )
    spent += needed
