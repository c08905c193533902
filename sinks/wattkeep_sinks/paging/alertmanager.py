"""One peer of a Prometheus Alertmanager.

Labels are an alert's identity there, so an incident that grows graver ends under its old labels.
Whatever is not sent again runs out, and so nothing stays firing after wattkeep has gone.
"""

import json
import time
from typing import Any

from wattkeep.model.units import format_time
from wattkeep_sinks.paging.http import HttpReceiver

_PATH = "/api/v2/alerts"
_MISSED_REPEATS = 4


class Alertmanager(HttpReceiver):
    REPEAT_S = 60.0

    def __init__(self, url: str, timeout_s: float) -> None:
        super().__init__(url.rstrip("/").removesuffix(_PATH) + _PATH, timeout_s)

    async def send(self, body: bytes) -> None:
        await self._post(json.dumps(_alerts(json.loads(body), time.time())).encode(), {})


def _alerts(notice: dict[str, Any], wall_s: float) -> list[dict[str, Any]]:
    now, source = format_time(wall_s), {key: notice[key] for key in ("site", "origin", "run")}
    if notice["type"] == "heartbeat":
        ends = format_time(wall_s + 3 * notice["interval_s"])
        labels = {"alertname": "WattkeepHeartbeat", "severity": "none", **source}
        return [{"labels": labels, "startsAt": now, "endsAt": ends}]

    def alert(head: dict[str, str], ends: str) -> dict[str, Any]:
        labels = {"alertname": head["rule"], "subject": head["subject"]}
        return {
            "labels": {**labels, "severity": head["severity"], "incident": notice["id"], **source},
            "annotations": {
                "summary": notice["summary"],
                "description": f"{notice['did']} {notice['next']}",
                "place": notice["place"],
                "alerts": str(notice["count"]),
            },
            # Its ends are by the wall clock, which a simulation can be ahead of.
            "startsAt": min(notice["start"], now),
            "endsAt": ends,
        }

    ahead = format_time(wall_s + _MISSED_REPEATS * (Alertmanager.REPEAT_S or 0))
    replaced = [alert(notice["replaces"], now)] if notice["replaces"] else []
    return [*replaced, alert(notice, ahead if notice["status"] == "firing" else now)]
