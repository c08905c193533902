"""Runs a source in this process, and keeps the run: its database, summary and report."""

import asyncio
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from wattkeep.core.pipeline import Pipeline
from wattkeep.model.json_values import strict_json
from wattkeep.model.messages.frames import Origin
from wattkeep.model.topology.site import Site
from wattkeep.schema.settings import Settings
from wattkeep.services.embedded.loop import run_embedded
from wattkeep.services.interfaces import BlockSource, Sink, Source
from wattkeep.store.folder import new_run_folder
from wattkeep.store.reading import open_run
from wattkeep.store.writing import RunWriter, save_summary
from wattkeep_sinks.summary.sink import SUMMARY_VERSION, SummarySink
from wattkeep_sinks.views.report.page import write_report
from wattkeep_sinks.views.run_verdict import verdict_figures


@dataclass(frozen=True)
class RunInput:
    """What is run, and on which site."""

    site: Site
    settings: Settings
    source: Source | BlockSource
    origin: Origin
    title: str
    describe: Callable[[], dict[str, Any]]
    """Called after the run. It gives the keys of the summary that only the source knows."""


async def keep_run(
    given: RunInput,
    out: Path | None,
    more_sinks: Callable[[str], Sequence[Sink]],
    speed: float | None,
    on_tick: Callable[[int], None],
    stop: asyncio.Event,
) -> dict[str, Any]:
    """Run to the end or to `stop`, leave a whole run folder or none, and return the summary.

    `more_sinks` is given the name of the run.
    """
    site, settings = given.site, given.settings
    with new_run_folder(out, given.title) as folder:
        tally = SummarySink(site)
        writer = RunWriter(folder.draft, site, settings, given.origin, given.title)
        sinks: list[Sink] = [writer, tally, *more_sinks(folder.path.resolve().name)]
        pipeline = Pipeline(site, settings)
        timing = await run_embedded(pipeline, given.source, sinks, speed, on_tick, stop)
        described = given.describe() | {"timing": asdict(timing)}
        summary = whole_summary(
            site, given.title, given.origin, folder.path, stop.is_set(), tally.figures() | described
        )
        with folder.writing() as draft:
            save_summary(draft, summary)
            write_report(open_run(draft))
    return summary


def whole_summary(
    site: Site,
    title: str,
    origin: Origin,
    folder: Path,
    interrupted: bool,
    figures: Mapping[str, Any],
) -> dict[str, Any]:
    head = {"version": SUMMARY_VERSION, "title": title, "origin": origin, "run": str(folder)}
    summary: dict[str, Any] = strict_json(
        head | {"interrupted": interrupted, "site": _describe_site(site), **figures}
    )
    return summary | {"verdict": verdict_figures(summary)}


def _describe_site(site: Site) -> dict[str, Any]:
    limits_w = (site.limit_w, *(each.limit_w for each in site.buildings), *site.tree.rating_w)
    return {
        "name": site.name,
        "gpus": site.gpus,
        "networks": len(site.networks),
        "has_power": site.domains > 0,
        "has_limits": any(map(math.isfinite, limits_w)),
    }
