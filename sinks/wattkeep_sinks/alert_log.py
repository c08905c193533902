"""The lines that a live site logs for the alerts of one moment."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence

from wattkeep.model.messages.conditions import Severity
from wattkeep.model.messages.results import Alert
from wattkeep.model.names import first_few, printable

_LISTED = 3


def alert_log(alerts: Sequence[Alert]) -> Iterator[tuple[int, str]]:
    """Each with its level, the gravest first.

    One lost feed makes dozens of devices cap, so many mild alerts of one rule share a line.
    """
    alike: dict[tuple[int, str, bool], list[Alert]] = defaultdict(list)
    for alert in alerts:
        is_over = alert.end is not None
        level = logging.INFO if is_over else logging.getLevelNamesMapping()[alert.severity.name]
        alike[level, alert.rule, is_over].append(alert)
    for (level, rule, is_over), own in sorted(alike.items(), key=lambda each: -each[0][0]):
        is_mild = all(each.severity is Severity.INFO for each in own)
        for shared in [own] if is_mild and len(own) > _LISTED else ([each] for each in own):
            head = f"{rule} {first_few([each.subject for each in shared], _LISTED)}"
            summary = shared[0].summary if len(shared) == 1 else f"First: {shared[0].summary}"
            yield level, printable(f"Resolved: {head}" if is_over else f"{head}: {summary}")
