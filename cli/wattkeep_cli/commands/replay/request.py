"""What `replay` was asked for, whatever kind of input it turns out to have."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wattkeep.ingest.formats.batch import ReadOptions
from wattkeep.model.messages.frames import Origin
from wattkeep.model.topology.site import Site
from wattkeep.schema.deployment.loading import Deployment
from wattkeep.schema.settings import Settings
from wattkeep.services.interfaces import BlockSource, Sink, Source
from wattkeep_cli.embedded_run import run_and_report
from wattkeep_sinks.kept_run import RunInput


@dataclass(frozen=True)
class Request:
    title: str
    deployment: Deployment
    site: str | None
    limit_w: float | None
    overrides: Sequence[str]
    jobs: Path | None
    reading: ReadOptions
    speed: float | None
    notify: bool
    out: Path | None
    as_json: bool

    def run(
        self,
        site: Site,
        settings: Settings,
        source: Source | BlockSource,
        progress: Callable[[], float | None],
        describe: Callable[[], dict[str, Any]],
        watchers: Sequence[Sink] = (),
    ) -> None:
        def describe_run() -> dict[str, Any]:
            return {"open_loop": True, **describe()}

        run_and_report(
            RunInput(site, settings, source, Origin.REPLAYED, self.title, describe_run),
            progress=progress,
            deployment=self.deployment,
            speed=self.speed,
            notify=self.notify,
            out=self.out,
            as_json=self.as_json,
            watchers=watchers,
        )
