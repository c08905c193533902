"""Turns conditions into alerts that fire once and resolve once."""

from collections.abc import Iterable

import msgspec

from wattkeep.model.jobs import digest
from wattkeep.model.messages.conditions import Condition, Severity
from wattkeep.model.messages.results import Alert
from wattkeep.model.state import Processor, stored

_RANK = {severity: rank for rank, severity in enumerate(Severity)}
_RESTATED = frozenset({"link-fault", "curtailment"})
"""Their words change only with what they tell of. Those of other rules hold readings, and are kept
as they were when the alert fired."""


class AlertBook(Processor, tag="alert_book"):
    """An alert's id comes from its rule, subject and start, so a replay gives the same one."""

    _firing: dict[tuple[str, str], Alert] = stored("firing")
    _seen: dict[tuple[str, str], int] = stored("seen")

    def __init__(self, resolve_s: int) -> None:
        self._resolve_s = resolve_s
        self._firing = {}
        self._seen = {}

    @property
    def firing(self) -> Iterable[Alert]:
        return self._firing.values()

    def step(self, tick: int, conditions: Iterable[Condition]) -> list[Alert]:
        changed = []
        for condition in conditions:
            rule, subject = key = condition.rule, condition.subject
            self._seen[key] = tick
            alert = self._firing.get(key)
            is_restated = alert and rule in _RESTATED and condition.summary != alert.summary
            if alert is None or is_restated or _RANK[condition.severity] > _RANK[alert.severity]:
                start = alert.start if alert else tick
                name = f"{digest(rule.encode(), subject.encode(), b'%d' % start):016x}"
                severity, summary = condition.severity, condition.summary
                self._firing[key] = Alert(tick, name, rule, subject, severity, summary, start, None)
                changed.append(self._firing[key])
        for key in [key for key, seen in self._seen.items() if tick - seen > self._resolve_s]:
            end = self._seen.pop(key) + 1
            changed.append(msgspec.structs.replace(self._firing.pop(key), tick=tick, end=end))
        return changed

    def end_all(self, tick: int) -> list[Alert]:
        ended = [msgspec.structs.replace(a, tick=tick, end=tick) for a in self._firing.values()]
        self._firing, self._seen = {}, {}
        return ended
