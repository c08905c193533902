"""What receivers are sent: JSON objects, told apart by `type`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec

from wattkeep.model.messages.conditions import Severity
from wattkeep.model.messages.frames import Origin
from wattkeep.model.messages.results import Alert, Reroute
from wattkeep.model.units import format_time
from wattkeep.schema.alert_rules import RULES

_ALERTS_LISTED = 50
_LINKS_PER_NOTICE = 500


class Head(msgspec.Struct, frozen=True):
    rule: str
    subject: str
    severity: Severity


class Listed(Head, frozen=True):
    id: str
    summary: str
    start: str


class NoticeSource(msgspec.Struct, frozen=True, kw_only=True, tag_field="type"):
    version: int = 1
    site: str
    origin: Origin
    run: str


class AlertNotice(NoticeSource, frozen=True, kw_only=True, tag="alert"):
    """An incident. `rule`, `subject`, `severity` and the words are those of its gravest alert."""

    status: str = "firing"
    id: str
    rule: str
    subject: str
    severity: Severity
    summary: str
    did: str
    next: str
    place: str
    start: str
    end: str | None = None
    time: str
    count: int = 1
    alerts: tuple[Listed, ...] = ()
    replaces: Head | None = None
    """What the receiver was told before, if the incident has grown graver."""
    acknowledged: str | msgspec.UnsetType = msgspec.UNSET
    """Who is seeing to it, in a sentence."""


class Notices:
    def __init__(self, source: NoticeSource, advice: Mapping[str, str | None]) -> None:
        """`advice` is for the site's own rules."""
        self._source: dict[str, Any] = msgspec.structs.asdict(source)
        self._advice = advice

    def firing(self, name: str, alerts: Sequence[Alert], place: str, tick: int) -> AlertNotice:
        """The first of the alerts leads."""
        lead = alerts[0]
        if known := RULES.get(lead.rule):
            did, advice = known.did, known.next
        else:
            did = "wattkeep only reports this: it is one of the site's own rules."
            advice = self._advice.get(lead.rule) or "Follow the site's own runbook for the rule."
        listed = tuple(
            Listed(a.rule, a.subject, a.severity, a.id, a.summary, format_time(a.start))
            for a in alerts[:_ALERTS_LISTED]
        )
        return AlertNotice(
            **self._source,
            id=name,
            rule=lead.rule,
            subject=lead.subject,
            severity=lead.severity,
            summary=lead.summary,
            did=did,
            next=advice,
            place=place,
            start=format_time(min(each.start for each in alerts)),
            time=format_time(tick),
            count=len(alerts),
            alerts=listed,
        )

    def trial(self, name: str, tick: int) -> AlertNotice:
        return AlertNotice(
            **self._source,
            id=name,
            rule="test",
            subject="site",
            severity=Severity.INFO,
            summary="This is a test from `wattkeep alerts test`. Nothing is wrong.",
            did="wattkeep sends this, and resolves it at once.",
            next="Nothing is needed.",
            place="site",
            start=format_time(tick),
            time=format_time(tick),
        )

    def heartbeat(self, tick: int, interval_s: float) -> bytes:
        return self._other("heartbeat", time=format_time(tick), interval_s=interval_s)

    def reroutes(self, reroute: Reroute) -> Iterator[bytes]:
        rows = [*zip(reroute.link, reroute.number.tolist(), reroute.denied.tolist(), strict=True)]
        for first in range(0, len(rows), _LINKS_PER_NOTICE):
            links: dict[str, list[object]] = {"denied": [], "readmitted": []}
            for link, number, denied in rows[first : first + _LINKS_PER_NOTICE]:
                links["denied" if denied else "readmitted"].append({"link": link, "number": number})
            time = format_time(reroute.tick)
            yield self._other("reroute", network=reroute.network, time=time, **links)

    def no_reroute(self, tick: int) -> bytes:
        """One that changes nothing, for a trial."""
        return self._other(
            "reroute", network="test", time=format_time(tick), denied=[], readmitted=[]
        )

    def _other(self, kind: str, **fields: object) -> bytes:
        return msgspec.json.encode({"type": kind, **self._source, **fields})


def resolved(notice: AlertNotice, end: int, tick: int) -> AlertNotice:
    times = {"end": format_time(end), "time": format_time(tick)}
    return msgspec.structs.replace(notice, status="resolved", replaces=None, **times)
