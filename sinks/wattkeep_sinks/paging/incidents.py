"""Gathers alerts into incidents, so that one cause makes one page. No clock and no I/O.

1. An alert waits for its hold, and for the end of any silence over it. If it ends first, nobody
   hears of it.
2. It joins an incident if an open alert there explains it from the same place or above, or it
   explains one of them from above.
3. Alerts of kindred rules also join if they fall due together, or begin within `gather_s` under
   one MSB. So six racks that lose a panel are one incident, though the panel has no alert.
4. A mild alert in common is no common cause. So only an incident's gravest alerts count for one
   that explains them, and for a critical one if they are critical too.
5. An incident lasts until its last alert has ended.
6. One that someone has acknowledged is told of again only if it grows graver than it then was.

Joining hides nothing: a receiver is told again whenever an incident's severity rises.
"""

from collections.abc import Iterator
from functools import lru_cache

import msgspec

from wattkeep.model.messages.conditions import Severity, silenced_by
from wattkeep.model.messages.results import Alert
from wattkeep.model.topology.places import Places, matches
from wattkeep.schema.alert_rules import RULES
from wattkeep.schema.deployment.paging import PagingConfig

MAINTENANCE, SILENCE, ACKNOWLEDGED = "maintenance", "silence", "acknowledged"
# A breaker heats whether or not somebody is at work, so only their own names silence these.
_PROTECTIVE = frozenset(
    {"overload", "caps-exhausted", "breaker-heat", "power-lost", "no-commands", "site-unsafe"}
)
_CACHED_PLACES = 65_536


class Incident(msgspec.Struct):
    id: str
    """That of its first alert."""
    start: int
    open: dict[str, Alert] = {}
    last_end: int | None = None


class Books(msgspec.Struct):
    """All that `Incidents` remembers."""

    waiting: dict[str, Alert] = {}
    incidents: dict[str, Incident] = {}
    windows: dict[str, str] = {}
    """The place of each open `maintenance` alert."""
    silences: dict[str, tuple[str, str]] = {}
    """The rule and the place of each open `silence` alert."""
    acknowledgements: dict[str, str] = {}
    """For each alert that someone has taken on, the words that say who."""


def _explains(cause: str, effect: str) -> bool:
    return cause == effect or (cause in RULES and effect in RULES[cause].explains)


class Incidents:
    def __init__(self, config: PagingConfig, places: Places, books: Books | None = None) -> None:
        self.books = books or Books()
        self.lineage = lru_cache(_CACHED_PLACES)(places.lineage)
        self._config, self._places = config, places
        self._changed: dict[str, Incident] = {}
        self._home = {name: each for each in self.books.incidents.values() for name in each.open}

    def take(self, alert: Alert) -> None:
        books = self.books
        if alert.rule == ACKNOWLEDGED:
            books.acknowledgements[alert.subject] = alert.summary
            if alert.end is not None:
                del books.acknowledgements[alert.subject]
            if incident := self._home.get(alert.subject):
                self._changed[incident.id] = incident
            return
        if alert.rule == SILENCE:
            books.silences[alert.id] = silenced_by(alert.subject)
            if alert.end is not None:
                del books.silences[alert.id]
            return
        if alert.rule == MAINTENANCE:
            books.windows[alert.id] = alert.subject
            if alert.end is not None:
                del books.windows[alert.id]
        if incident := self._home.get(alert.id):
            self._changed[incident.id] = incident
            incident.open[alert.id] = alert
            if alert.end is not None:
                del incident.open[alert.id], self._home[alert.id]
                incident.last_end = max(alert.end, incident.last_end or 0)
                if not incident.open:
                    del books.incidents[incident.id]
        elif alert.end is None:
            books.waiting[alert.id] = alert
        else:
            books.waiting.pop(alert.id, None)

    def advance(self, tick: int) -> Iterator[Incident]:
        """The incidents that have changed since the last call. One with no open alert is over."""
        free = [each for each in self.books.waiting.values() if not self._silenced(each, tick)]
        # Parents first, so that their children find them.
        free.sort(key=lambda each: (len(self.lineage(each.subject)), each.start, each.id))
        due = [a for a in free if tick >= a.start + self._config.hold_s(a.rule, a.severity)]
        opened: list[Incident] = []
        for alert in due:
            if (incident := self._home_for(alert, opened)) is None:
                incident = self.books.incidents[alert.id] = Incident(alert.id, alert.start)
                opened.append(incident)
            self._join(alert, incident)
        # What would join is named in the first page, but raises no severity before its own time.
        for alert in (each for each in free if opened and each.id in self.books.waiting):
            if (incident := self._home_for(alert, opened)) in opened and incident:
                ranks = [rank(each.severity) for each in incident.open.values()]
                if rank(alert.severity) <= max(ranks):
                    self._join(alert, incident)
        changed, self._changed = self._changed, {}
        return iter(changed.values())

    def acknowledgement(self, incident: Incident) -> str | None:
        """Who is seeing to it. It counts only from one of its gravest alerts."""
        gravest = max((rank(each.severity) for each in incident.open.values()), default=0)
        own = (x.id for x in incident.open.values() if rank(x.severity) == gravest)
        return next(filter(None, map(self.books.acknowledgements.get, own)), None)

    def _join(self, alert: Alert, incident: Incident) -> None:
        incident.open[alert.id] = self.books.waiting.pop(alert.id)
        incident.start = min(incident.start, alert.start)
        self._home[alert.id] = self._changed[incident.id] = incident

    def _home_for(self, alert: Alert, opened: list[Incident]) -> Incident | None:
        lineage = self.lineage(alert.subject)
        msb, kindred = self._places.msb(lineage), None
        for incident in self.books.incidents.values():
            is_new = any(incident is each for each in opened)
            gathering = abs(alert.start - incident.start) <= self._config.gather_s
            gravest = max((each.severity for each in incident.open.values()), key=rank)
            both_critical = gravest is alert.severity is Severity.CRITICAL
            for other in incident.open.values():
                leads = other.severity is gravest
                down = _explains(other.rule, alert.rule) and (leads or not both_critical)
                up = _explains(alert.rule, other.rule) and leads
                if not (down or up):
                    continue
                above = self.lineage(other.subject)
                if (down and other.subject in lineage) or (up and alert.subject in above):
                    return incident
                if kindred is None and gathering and (is_new or (msb and msb in above)):
                    kindred = incident
                    if is_new:
                        return incident
        return kindred

    def _silenced(self, alert: Alert, tick: int) -> bool:
        lineage, named_only = self.lineage(alert.subject), alert.rule in _PROTECTIVE
        silences = [
            (each.rules, each.places)
            for each in self._config.silences
            if each.start.timestamp() <= tick < each.end.timestamp()
        ]
        silences += [((rule,), (place,)) for rule, place in self.books.silences.values()]
        for rules, places in silences:
            by_rule = alert.rule in rules if named_only else matches(alert.rule, rules)
            if by_rule and any(matches(place, places) for place in lineage):
                return True
        windows = self.books.windows.values()
        if named_only or alert.rule == MAINTENANCE or not windows:
            return False
        return any(matches(place, windows) for place in lineage)


def rank(severity: Severity) -> int:
    return _RANKS[severity]


_RANKS = {severity: number for number, severity in enumerate(Severity)}
