"""What `replay` was asked for, whatever kind of input it turns out to have."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wattkeep.ingest.batch import ReadOptions
from wattkeep.model.deployment import Deployment
from wattkeep.model.frames import Origin
from wattkeep.model.settings import Settings
from wattkeep.model.site import Site
from wattkeep.runtime.ports import Sink, Source
from wattkeep_cli.embedded_run import run_and_report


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
        source: Source,
        progress: Callable[[], float | None],
        describe: Callable[[], dict[str, Any]],
        watchers: Sequence[Sink] = (),
    ) -> None:
        run_and_report(
            site=site,
            settings=settings,
            source=source,
            origin=Origin.REPLAYED,
            title=self.title,
            progress=progress,
            describe=lambda: {"open_loop": True, **describe()},
            deployment=self.deployment,
            speed=self.speed,
            notify=self.notify,
            out=self.out,
            as_json=self.as_json,
            watchers=watchers,
        )
