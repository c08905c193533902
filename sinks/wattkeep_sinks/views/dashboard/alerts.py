"""Alerts, each with what happened, what wattkeep did and what to do next."""

from collections.abc import Sequence
from typing import Any

from wattkeep.model.units import format_seconds, format_time
from wattkeep.schema.alert_rules import RULES
from wattkeep.store.queries.alerts import AlertRow, resolved_alerts
from wattkeep_sinks.views.dashboard.moment import Moment
from wattkeep_sinks.views.listings import ROWS_LISTED, Badge, Cell, Hyperlink, Listing, TimeLink


def alerts_view(moment: Moment, _name: str) -> dict[str, Any]:
    rows: list[tuple[Cell, ...]] = [
        (
            severity_badge(alert),
            alert["rule"],
            _subject(moment, alert),
            alert["summary"],
            _began(moment, alert),
            format_seconds(alert["end"] - alert["start"]),
        )
        for alert in resolved_alerts(moment.run, moment.tick, ROWS_LISTED)
    ]
    columns = ("Severity", "Rule", "Subject", "What happened", "Began (UTC)", "Lasted")
    caption = f"The latest first, up to {ROWS_LISTED}."
    return {
        "alerts": alert_cards(moment, moment.alerts, ROWS_LISTED),
        "listings": [Listing("Resolved", caption, columns, rows, (4, 5))],
    }


def alert_cards(moment: Moment, alerts: Sequence[AlertRow], most: int) -> dict[str, Any]:
    return {"total": len(alerts), "listed": [_described(moment, each) for each in alerts[:most]]}


def _described(moment: Moment, alert: AlertRow) -> dict[str, Any]:
    rule = RULES.get(alert["rule"])
    return {
        "id": alert["id"],
        "severity": severity_badge(alert),
        "rule": alert["rule"],
        "subject": _subject(moment, alert),
        "summary": alert["summary"],
        "open_for": format_seconds(max(0, moment.tick + 1 - alert["start"])),
        "did": rule and rule.did,
        "next": rule and rule.next,
    }


def _began(moment: Moment, alert: AlertRow) -> Cell:
    text = format_time(alert["start"])[11:19]
    return text if moment.ongoing else TimeLink(text, alert["start"])


def severity_badge(alert: AlertRow) -> Badge:
    severity = alert["severity"]
    return Badge(severity, "plain" if severity == "info" else severity)


def _subject(moment: Moment, alert: AlertRow) -> Cell:
    subject: str = alert["subject"]
    rule = RULES.get(alert["rule"])
    if rule and rule.group == "Fabric":
        return Hyperlink(subject, "fabric", "")
    if alert["rule"] == "oscillation":
        return Hyperlink(subject, "spectrum", "")
    return Hyperlink(subject, "tree", subject) if subject in moment.tree.nodes else subject
