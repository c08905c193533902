"""What `simulate` and `replay` share: run a source in this process, keep the run, report it."""

import asyncio
import logging
import math
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from rich.console import Console

from wattkeep.core.pipeline import Pipeline
from wattkeep.model.deployment import Deployment
from wattkeep.model.frames import Origin
from wattkeep.model.settings import Settings
from wattkeep.model.site import Site
from wattkeep.runtime.embedded import run_embedded
from wattkeep.runtime.ports import Sink, Source
from wattkeep.store.folder import new_run_folder
from wattkeep.store.reading import open_run
from wattkeep.store.writing import RunWriter, save_summary
from wattkeep_cli.json_output import json_text
from wattkeep_cli.outputs import network_sinks
from wattkeep_cli.terminal import print_summary, progress_bar
from wattkeep_sinks.json_values import strict_json
from wattkeep_sinks.report.page import write_report
from wattkeep_sinks.summary import SUMMARY_VERSION, SummarySink

log = logging.getLogger(__name__)


def run_and_report(
    *,
    site: Site,
    settings: Settings,
    source: Source,
    origin: Origin,
    title: str,
    progress: Callable[[], float | None],
    describe: Callable[[], dict[str, Any]],
    deployment: Deployment | None,
    speed: float | None,
    notify: bool,
    out: Path | None,
    as_json: bool,
    watchers: Sequence[Sink] = (),
    runner: asyncio.Runner | None = None,
) -> dict[str, Any]:
    """Run `source` to its end, or to Ctrl-C, and leave a whole run folder or none.

    `progress` gives the share done, if it is known. `describe` is called after the run, and
    gives the keys of the summary that only the source knows. `runner` is an event loop to share.
    Returns the summary.
    """
    if notify and not (deployment and deployment.receivers):
        log.warning("--notify: there is no hook to call; give a --config with `receivers`")
    with _stop_on_signal() as stop, new_run_folder(out, title) as folder:
        tally = SummarySink(site)
        sinks: list[Sink] = [
            RunWriter(folder.draft, site, settings, origin, title),
            tally,
            *watchers,
            *network_sinks(deployment, site, origin, folder.path.resolve().name, notify, settings),
        ]
        pipeline = Pipeline(site, settings)
        with progress_bar(title, progress) as on_tick:
            work = run_embedded(pipeline, source, sinks, speed, on_tick, stop)
            timing = runner.run(work) if runner else asyncio.run(work)
        summary = strict_json(
            {
                "version": SUMMARY_VERSION,
                "title": title,
                "origin": origin,
                "run": str(folder.path),
                "interrupted": stop.is_set(),
                "site": _describe_site(site),
                **tally.figures(),
                **describe(),
                "timing": asdict(timing),
            }
        )
        with folder.writing() as draft:
            save_summary(draft, summary)
            write_report(open_run(draft))
    if as_json:
        print(json_text(summary))
    else:
        print_summary(summary, Console())
    return dict(summary)


def _describe_site(site: Site) -> dict[str, Any]:
    limits_w = (site.limit_w, *(each.limit_w for each in site.buildings), *site.tree.rating_w)
    return {
        "name": site.name,
        "gpus": site.gpus,
        "networks": len(site.networks),
        "has_power": site.domains > 0,
        "has_limits": any(map(math.isfinite, limits_w)),
    }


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
