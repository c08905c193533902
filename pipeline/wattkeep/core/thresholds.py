"""Holds a stage's own results against the site's threshold rules.

A row that is out of bounds stands until a later row of its subject is within them. Results that
are sent only when they change stand for good. The others lapse after two of the longest rollups,
since a job that has ended sends no last row.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase

from wattkeep.core.power.dimmer_reporter import name_some
from wattkeep.model.messages.conditions import Condition
from wattkeep.model.messages.frames import Message
from wattkeep.model.messages.results import Table
from wattkeep.model.messages.tables import SCHEMAS, Cell, rows
from wattkeep.model.state import Processor, stored
from wattkeep.model.topology.site import SITE
from wattkeep.model.units import format_watts
from wattkeep.schema.settings.thresholds import Threshold

_SUBJECTS = ("rack", "link", "subject", "device", "job", "network")
_OF_JOBS = ("cap", "floor")
_STANDING = ("cap", "floor", "rack_capacity", "plane", "link_fault", "dimmer", "thermal_cap")
_LAPSE_S = 130
_CROWD = 5


class Thresholds(Processor, tag="thresholds"):
    _breaches: dict[tuple[str, str], tuple[int, int, int | None, str]] = stored("breaches")
    """By rule and subject: when the breach began, when it was last seen, when it lapses, and its
    message.
    """

    def __init__(self, rules: Sequence[Threshold]) -> None:
        self._rules = {rule.name: rule for rule in rules}
        self._breaches = {}

    def _after_restore(self) -> None:
        self._breaches = {key: v for key, v in self._breaches.items() if key[0] in self._rules}

    def see(self, tick: int, results: Iterable[Message]) -> None:
        for result in results if self._rules else ():
            for rule in self._rules.values():
                if isinstance(result, Table) and SCHEMAS[type(result)].name == rule.result:
                    self._judge(tick, rule, result)

    def conditions(
        self, tick: int, place_of: Callable[[str], str] = lambda _: SITE
    ) -> Iterator[Condition]:
        """If more than a few subjects in one location break a rule, report the location once
        instead.
        """
        crowds = defaultdict(list)
        for (name, subject), (since, known, lapses, words) in sorted(self._breaches.items()):
            if lapses is not None and tick > lapses:
                del self._breaches[name, subject]
            elif (tick if lapses is None else known) - since >= self._rules[name].for_s:
                crowds[name, place_of(subject)].append((subject, words))
        for (name, place), crowd in crowds.items():
            if len(crowd) > _CROWD:
                others = name_some([subject for subject, _ in crowd[1:]])
                crowd = [(place, f"{crowd[0][1]} So are {others}.")]
            for subject, words in crowd:
                yield Condition(name, subject, self._rules[name].severity, words)

    def _judge(self, tick: int, rule: Threshold, result: Table) -> None:
        names = [column.name for column in SCHEMAS[type(result)].columns]
        by = "job" if rule.result in _OF_JOBS else next((n for n in _SUBJECTS if n in names), "")
        worst: dict[str, str | None] = {}
        for cells in rows(result):
            row = dict(zip(names, cells, strict=True))
            subject = str(row.get(by, SITE)) + (f"/plane{row['plane']}" if "plane" in row else "")
            selected = all(fnmatchcase(str(row[name]), each) for name, each in rule.where.items())
            is_over = not row.get("ongoing", row.get("end") is None)
            if is_over or (selected and row[rule.column] is None and rule.result in _STANDING):
                worst.setdefault(subject, None)
            # A reading that is absent resolves nothing.
            elif selected and row[rule.column] is not None:
                worst[subject] = worst.get(subject) or _breach(rule, subject, row)
            elif rule.result in _STANDING:
                worst.setdefault(subject, None)
        span_s = int(getattr(result, "span_s", 1))
        lapses = None if rule.result in _STANDING else tick + max(_LAPSE_S, 2 * span_s)
        for subject, words in worst.items():
            before = self._breaches.pop((rule.name, subject), None)
            if words:
                since = before[0] if before else min(result.tick, tick)
                self._breaches[rule.name, subject] = since, tick, lapses, words


def _breach(rule: Threshold, subject: str, row: dict[str, Cell]) -> str | None:
    value, whole = row[rule.column], row[rule.of] if rule.of else 1
    if not (isinstance(value, int | float) and isinstance(whole, int | float) and whole):
        return None
    value /= whole

    def shown(number: float) -> str:
        if rule.of:
            return f"{number:.1%}"
        return format_watts(number) if rule.column.endswith("_w") else f"{number:.4g}"

    figure = f"{rule.column} of {subject} is {shown(value)}" + f" of {rule.of}" * bool(rule.of)
    if rule.above is not None and value > rule.above:
        return f"The {figure}, above {shown(rule.above)}."
    if rule.below is not None and value < rule.below:
        return f"The {figure}, below {shown(rule.below)}."
    return None
