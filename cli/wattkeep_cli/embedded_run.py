"""What `simulate` and `replay` share: a run in this process, with its progress and summary."""

import asyncio
import logging
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rich.console import Console

from wattkeep.schema.deployment.loading import Deployment
from wattkeep.services.interfaces import Sink
from wattkeep_cli.output.as_json import json_text
from wattkeep_cli.output.terminal import print_summary, progress_bar
from wattkeep_sinks.configured import network_sinks
from wattkeep_sinks.kept_run import RunInput, keep_run

log = logging.getLogger(__name__)


def run_and_report(
    given: RunInput,
    *,
    progress: Callable[[], float | None],
    deployment: Deployment | None,
    speed: float | None,
    notify: bool,
    out: Path | None,
    as_json: bool,
    watchers: Sequence[Sink] = (),
    runner: asyncio.Runner | None = None,
) -> dict[str, Any]:
    """Run to the end or to Ctrl-C, then print the summary and return it.

    `progress` gives the share done, if it is known. `runner` is an event loop to share.
    """
    if notify and not (deployment and deployment.receivers):
        log.warning("--notify: there is no hook to call; give a --config with `receivers`")

    def sinks(run: str) -> list[Sink]:
        remote = network_sinks(deployment, given.site, given.origin, run, notify, given.settings)
        return [*watchers, *remote]

    with _stop_on_signal() as stop, progress_bar(given.title, progress) as on_tick:
        work = keep_run(given, out, sinks, speed, on_tick, stop)
        summary = runner.run(work) if runner else asyncio.run(work)
    if as_json:
        print(json_text(summary))
    else:
        print_summary(summary, Console())
    return summary


@contextmanager
def _stop_on_signal() -> Iterator[asyncio.Event]:
    """The first Ctrl-C or SIGTERM ends the run with what it has. A second abandons it."""
    stop = asyncio.Event()

    def on_signal(*_: object) -> None:
        if stop.is_set():
            raise KeyboardInterrupt
        stop.set()

    before = {each: signal.signal(each, on_signal) for each in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield stop
    finally:
        for each, handler in before.items():
            signal.signal(each, handler)
