"""Slack, PagerDuty, mail and the rest, through Apprise. What it is sent is plain text."""

import asyncio
import json
import logging
import re
import time
from typing import Any

from wattkeep.model.errors import install_hint
from wattkeep_sinks.outbox import TryAgain
from wattkeep_sinks.paging.http import judge_status
from wattkeep_sinks.paging.receiver import BlockingSender, Failed, Receiver

# Slack takes one message a second, and PagerDuty two.
_PAUSE_S = 1.0
# Apprise does not pass on a Retry-After. Both services count their limits by the minute at most.
_AFTER_429_S = "60"
_PAGERDUTY_SUMMARY = 1024
_OTHERS_NAMED = 5
_MENTION = re.compile(r"@(?=everyone|here|channel|all|room)|(?<=<)[@!#]", re.IGNORECASE)


class Chat(Receiver):
    TAKES_ACKNOWLEDGEMENTS = True

    def __init__(self, url: str, timeout_s: float) -> None:
        try:
            import apprise
        except ImportError:
            raise ValueError(f"it needs Apprise; {install_hint('apprise')}") from None
        # Its own log lines can quote the URL.
        logger = logging.getLogger("apprise")
        logger.propagate = False
        logger.handlers = logger.handlers or [logging.NullHandler()]
        self._apprise = apprise.Apprise()
        if not self._apprise.add(url) or len(self._apprise) != 1:
            raise ValueError("Apprise does not take this as one URL; write it like slack://a/b/c")
        self._sender, self._free_s = BlockingSender(self._notify, timeout_s), 0.0

    async def send(self, body: bytes) -> None:
        await asyncio.sleep(max(self._free_s - time.monotonic(), 0))
        try:
            await self._sender.send(body)
        finally:
            self._free_s = time.monotonic() + _PAUSE_S

    def _notify(self, body: bytes) -> None:
        notice = json.loads(body)
        title, text = words(notice)
        kinds = {"info": "info", "warning": "warning", "critical": "failure"}
        is_over = notice["status"] == "resolved"
        service: Any = self._apprise[0]
        if service.service_name == "Pager Duty":
            # Apprise cannot acknowledge there, and a second trigger could page again.
            if "acknowledged" in notice and not is_over:
                return
            service.dedup = f"wattkeep/{notice['origin']}/{notice['id']}/{notice['site']}"[:255]
            service.action = "resolve" if is_over else "trigger"
            title, text = "", f"{title}: {text}"[:_PAGERDUTY_SUMMARY]
        kind = "success" if is_over else kinds[notice["severity"]]
        with self._apprise.notify(text, title, kind, body_format="text") as outcome:
            said = " ".join(entry.message for entry in outcome.logs())
            if outcome:
                return
        if status := re.search(r"error=([1-5][0-9][0-9])\b", said):
            judge_status(int(status[1]), _AFTER_429_S if status[1] == "429" else None)
        if re.search(r"connection error", said, re.IGNORECASE):
            raise TryAgain("no answer")
        raise Failed(f"{service.service_name} did not take it")


def words(notice: dict[str, Any]) -> tuple[str, str]:
    """A title and a text, in which no name can call a whole channel."""
    state = "RESOLVED" if notice["status"] == "resolved" else notice["severity"].upper()
    state = "ACKNOWLEDGED" if "acknowledged" in notice and state != "RESOLVED" else state
    not_live = f", {notice['origin']}" * (notice["origin"] != "live")
    title = f"{state} {notice['rule']} at {notice['subject']} ({notice['site']}{not_live})"
    if notice["status"] == "resolved":
        lines = [
            f"It lasted from {notice['start']} to {notice['end']}. It was: {notice['summary']}"
        ]
    elif "acknowledged" in notice:
        lines = [notice["acknowledged"]]
    else:
        lines = [
            notice["summary"],
            f"What wattkeep does: {notice['did']}",
            f"Next: {notice['next']}",
        ]
        if others := notice["alerts"][1 : 1 + _OTHERS_NAMED]:
            named = ", ".join(f"{each['rule']} at {each['subject']}" for each in others)
            more = notice["count"] - 1 - len(others)
            lines.append(
                f"Also under {notice['place']}: {named}" + f" and {more} more" * (more > 0)
            )
    title, text = (_MENTION.sub("\\g<0>\u200b", each) for each in (title, "\n".join(lines)))
    return title, text
