"""Alerts on stderr as they fire and resolve, for someone who is watching a run."""

import sys
from collections.abc import Sequence

from rich.console import Console

from wattkeep.model.messages.results import Alert, Result
from wattkeep.model.units import format_time
from wattkeep_cli.output.plain_text import plain


def tell(words: str) -> None:
    # Through `sys.stderr`, which a progress bar takes over so that lines appear above it.
    print(plain(Console(stderr=True), words).plain, file=sys.stderr, flush=True)


class AlertLines:
    async def start(self) -> None:
        """There is nothing to open."""

    async def close(self) -> None:
        """There is nothing to deliver."""

    def offer(self, results: Sequence[Result]) -> None:
        for alert in results:
            if isinstance(alert, Alert) and alert.end is None:
                head = f"{format_time(alert.tick)} {alert.severity.upper()}"
                tell(f"{head} {alert.rule} {alert.subject}: {alert.summary}")
            elif isinstance(alert, Alert):
                tell(f"{format_time(alert.tick)} RESOLVED {alert.rule} {alert.subject}")
