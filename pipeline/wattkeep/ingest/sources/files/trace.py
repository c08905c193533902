"""Recorded power, from files to frames."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np

from wattkeep.ingest.formats.batch import ReadOptions, Skip, SkipTally
from wattkeep.ingest.framing.framer import Sealed
from wattkeep.ingest.framing.gpu_jobs import GpuJobMap
from wattkeep.ingest.framing.sampling import Sampling
from wattkeep.ingest.inventory.jobs import JobRecord
from wattkeep.ingest.mapping.file_mapping import with_mapping
from wattkeep.ingest.mapping.guessing.overlaps import find_overlaps
from wattkeep.ingest.mapping.sensor_names import UNWIRED, SensorNames
from wattkeep.ingest.sources.files.bare_site import bare_site
from wattkeep.ingest.sources.files.collection import Collection
from wattkeep.ingest.sources.files.finding import TraceFile, find_files
from wattkeep.ingest.sources.files.record_framer import Due, RecordFramer
from wattkeep.ingest.sources.files.sampling import (
    adapt_rollups,
    adapt_settings,
    describe_means,
    describe_sampling,
    describe_updates,
    update_interval_ms,
)
from wattkeep.ingest.sources.files.spool import Records
from wattkeep.ingest.sources.files.stats import IngestStats
from wattkeep.ingest.sources.files.survey import Survey, settle
from wattkeep.ingest.sources.files.wiring import Wiring, total_sensors, wire_site
from wattkeep.model.errors import InputError
from wattkeep.model.messages.blocks import FrameBlock
from wattkeep.model.messages.frames import TICK_MS
from wattkeep.model.topology.site import Site
from wattkeep.model.units import format_time
from wattkeep.schema.deployment.file import GatewayConfig
from wattkeep.schema.settings import Settings

_LISTED = 5


def read_trace(
    paths: str | PathLike[str] | Iterable[str | PathLike[str] | TraceFile],
    *,
    site: Site | None = None,
    limit_w: float | None = None,
    settings: Settings | None = None,
    options: ReadOptions | None = None,
    jobs: Sequence[JobRecord] = (),
    on_progress: Callable[[float], None] | None = None,
    gateway: GatewayConfig | Mapping[str, Any] | None = None,
) -> "Trace":
    """Read files and folders of power readings, in any order, plain or gzipped.

    Without `site`, one is made in which every device is a cappable unit of a single job.
    `limit_w` limits the total, and `jobs` says what ran on the hosts of `site`.
    `on_progress` is told the share of the bytes that is read. `gateway` is that section of a
    deployment file, for its `rules` and `names`.
    Raises InputError, before any frame is made, for what cannot be read without a guess.

        with read_trace("power.csv", limit_w=440e3) as trace:
            pipeline = Pipeline(trace.site, trace.settings)
            for tick, frames in trace.frames():
                results = pipeline.step(tick, frames)
    """
    named = [paths] if isinstance(paths, str | PathLike) else list(paths)
    files = find_files(Path(each) for each in named if not isinstance(each, TraceFile))
    files += [each for each in named if isinstance(each, TraceFile)]
    size = max(1, sum(file.size for file in files))
    collection, config = Collection(), GatewayConfig.model_validate(gateway or {})
    try:
        collection.read(
            files,
            with_mapping(options or ReadOptions(), site, config),
            lambda done: on_progress(min(1.0, done / size)) if on_progress else None,
        )
        # Rows that are timed by an interval each stand for the whole of it, the last one too.
        last_hold_ms = round(min((options and options.interval_s) or 0, 86_400) * 1000)
        return Trace(collection, site, limit_w, settings or Settings(), jobs, last_hold_ms, config)
    except BaseException:
        collection.close()
        raise


class Trace:
    """Readings in time order. Close it, or use `with`, to free its temporary file."""

    site: Site
    settings: Settings
    """Those given, with `sensors.stale_s` and `sensors.jump_s` raised to suit slow sampling,
    and `results` to suit a long trace."""
    interval_ms: int
    """How often a typical device was sampled."""
    ticks: int
    """How many ticks `frames` gives."""

    first_ms: int
    wiring: Wiring
    left_out: dict[Skip, list[int]]
    """The channels whose readings are not used, by reason."""
    totalled: list[int]
    """The channels that add up to the total."""
    notes: list[str]

    def __init__(
        self,
        collection: Collection,
        site: Site | None,
        limit_w: float | None,
        settings: Settings,
        jobs: Sequence[JobRecord] = (),
        last_hold_ms: int = 0,
        config: GatewayConfig | None = None,
    ) -> None:
        self._collection, self._jobs, self._config = collection, jobs, config or GatewayConfig()
        collection.name_devices()
        self._disagreements: dict[str, None] = {}
        self.notes, self.left_out = [], {}
        self._strays: list[tuple[int, int]] = []
        if site is None:
            self._survey_all(settings, find_totals=True)
            limit_w = math.inf if limit_w is None else limit_w
            self.wiring = bare_site(collection.channels, self._survey.readings > 0, limit_w)
            self._note_references()
        else:
            self._wire(site if limit_w is None else replace(site, limit_w=limit_w))
            self._survey_all(settings, find_totals=False)
        self.site, self.first_ms = self.wiring.site, self._survey.first_ms
        self._learn_sampling(settings)
        last_hold_ms = self.interval_ms if collection.fills_interval else last_hold_ms
        self._last_hold_ms = max(min(last_hold_ms, self.interval_ms), 1)

        jump_ms = self.settings.sensors.jump_s * 1000
        self._gaps = self._survey.gaps(jump_ms)
        edges_ms = np.concatenate([[self._survey.first_ms], *self._gaps, [self._survey.last_ms]])
        self._stretches_ms = edges_ms.reshape(-1, 2)
        edges_ms = self._stretches_ms.copy()
        edges_ms[-1, 1] += self._last_hold_ms - 1
        self.ticks = int((np.diff(edges_ms // TICK_MS) + 1).sum())
        self.settings, notes = adapt_rollups(self.settings, self.site, self.ticks, self.interval_ms)
        self.notes += notes

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._collection.close()

    @property
    def sources_with_ports(self) -> set[str]:
        return self._collection.with_ports

    def new_framer(self) -> RecordFramer:
        wiring, others = self.wiring, self._collection.other_channels
        # GPUs are summed a tick at a time, so nothing faster can be seen in their total.
        interval_ms = max(self.interval_ms, TICK_MS if wiring.estimated else 0)
        sampling = Sampling(self.site, interval_ms, self._total)
        priorities = self._config.jobs.priorities
        gpu_jobs = GpuJobMap(self.site, wiring.channels, priorities, self._disagree)
        return RecordFramer(wiring, others, self.settings.sensors, sampling, gpu_jobs, self._jobs)

    def _disagree(self, cause: str) -> None:
        if len(self._disagreements) < _LISTED:
            self._disagreements[cause] = None

    def job_notes(self, first_ms: int, last_ms: int) -> list[str]:
        """Where the job list disagrees with the site, or misses the trace."""
        notes = [f"In the job list, {cause}." for cause in self._disagreements]
        during = (job.start <= last_ms / 1000 and job.end > first_ms // 1000 for job in self._jobs)
        if self._jobs and not any(during):
            first_s = min(job.start for job in self._jobs)
            since = f", which begins {format_time(first_s)}," if math.isfinite(first_s) else ""
            notes.append(f"No job of the list{since} ran during the trace. Check both time zones.")
        return notes

    def frames(self) -> Sealed:
        """Each tick with a frame for each domain, in rising order. It can be called again.

        The trace, and each stretch before a jumped gap, ends with its last reading, which is
        held for a millisecond: it shows in its tick, and has no weight in a longer mean.
        """
        framer = self.new_framer()
        return chain.from_iterable(map(framer.frames, self._due(framer)))

    def blocks(self) -> Iterator[FrameBlock]:
        """The ticks of `frames`, for `Pipeline.step_block`. Their cost follows the readings."""
        framer = self.new_framer()
        return chain.from_iterable(map(framer.blocks, self._due(framer)))

    def _due(self, framer: RecordFramer) -> Iterator[Due]:
        others, others_ms = self._collection.others.blocks(), -math.inf
        stretches = iter(self._stretches_ms.tolist())
        first_ms, last_ms = next(stretches)
        tick = first_ms // TICK_MS
        repeats = self._survey.merged or self._survey.skips.counts
        for block in self._blocks(SkipTally()):
            records = settle(block, len(self.wiring.target)).records if repeats else block
            framer.add(records)
            reached_ms = int(records["time_ms"][-1])
            ahead_ms = reached_ms + self.settings.sensors.jump_s * 1000
            while others_ms < ahead_ms and (more := next(others, None)) is not None:
                framer.add_others(more)
                others_ms = more["time_ms"][-1]
            while reached_ms >= last_ms:
                if (stretch := next(stretches, None)) is None:
                    yield framer.take_last(tick, last_ms + self._last_hold_ms - 1)
                    return
                yield framer.take(tick, last_ms // TICK_MS + 1, last_ms + 1)
                tick, last_ms = stretch[0] // TICK_MS, stretch[1]
            yield framer.take(tick, reached_ms // TICK_MS)
            tick = max(tick, reached_ms // TICK_MS)

    def describe(self) -> dict[str, Any]:
        """What was read, skipped and assumed: the `input` and `notes` of a run's summary."""
        survey = self._survey
        stats = IngestStats(
            readings=int(survey.readings.sum()) + survey.merged,
            channels=set(np.flatnonzero(survey.readings).tolist()),
            first_ms=survey.first_ms,
            last_ms=survey.last_ms,
            merged=survey.merged,
            first_merged=survey.first_merged,
            gaps_ms=self._gaps.tolist(),
        )
        stats.skips.merge(self._set_aside)
        stats.skips.merge(survey.skips)
        notes = [*self.notes, *self.job_notes(survey.first_ms, survey.last_ms)]
        return stats.describe(
            self._collection, self.interval_ms, notes, self.totalled, self.left_out
        )

    def _learn_sampling(self, settings: Settings) -> None:
        used, sensor = self._survey.readings > 0, self.wiring.sensor
        wired = used & (sensor != UNWIRED)
        reporting = np.zeros(len(self.site.sensors), np.bool_)
        reporting[sensor[wired]] = True
        self._total = total_sensors(self.site, reporting)
        # GPUs are part of the total only where they stand in for their rack.
        of_total = used & ~wired & bool(self.wiring.estimated)
        of_total[wired] = self._total[sensor[wired]]
        self.totalled = np.flatnonzero(of_total).tolist()
        typical_ms = np.sort(self._survey.intervals_ms(0.5, of_total))
        self.interval_ms = round(typical_ms[len(typical_ms) // 2]) if len(typical_ms) else TICK_MS
        opening = next(self._blocks(SkipTally()))
        if 2 * self.interval_ms < (mean_ms := self._collection.mean_ms):
            self.notes.append(describe_means(mean_ms))
            self.interval_ms = mean_ms
        elif update_ms := update_interval_ms(
            opening[of_total[opening["device"]]], self.interval_ms
        ):
            self.notes.append(describe_updates(self.interval_ms, update_ms))
            self.interval_ms = update_ms
        slowest_ms = self._survey.intervals_ms(0.9, used).max(initial=0)
        self.settings = adapt_settings(settings, slowest_ms)
        self.notes += describe_sampling(self.interval_ms, settings, self.settings)

    def _note_references(self) -> None:
        if self.wiring.site.tree.psus.any():
            self.notes.append(
                "Power figures come from the reference column. Where it has no reading, they come "
                "from the power column, corrected. P70 and its error are the power column's."
            )
        elif any(channel.reference for channel in self._collection.channels):
            self.notes.append("No device has readings in both columns, so none is calibrated.")

    def _wire(self, site: Site) -> None:
        channels = self._collection.channels
        if any(channel.reference for channel in channels):
            raise InputError(
                "--reference-column: a site says itself which meter checks which PSUs; leave out "
                "the site, or name the readings after its meters and PSUs"
            )
        names = [channel.name for channel in channels]
        self.wiring, notes = wire_site(site, self._config, channels)
        self.left_out = self.wiring.left_out
        unwired = sorted(self.left_out.get(Skip.UNKNOWN_DEVICE, ()))
        sensors = SensorNames(site)
        causes = [sensors.explain(names[device]) for device in unwired[:_LISTED]]
        if len(unwired) == len(names):
            first = next(self._collection.blocks())[:1]
            raise InputError(
                f"{next(self._collection.places(first))}: no device of the trace is in the site "
                f'"{site.name}", so rename them or leave out --site: '
                f"{sensors.explain(names[first['device'][0]])}"
            )
        self.notes += notes
        self.notes += [f"Left out: {cause}" + "." * (cause[-1] != "?") for cause in causes]
        if len(unwired) > _LISTED:
            self.notes.append(f"{len(unwired) - _LISTED:,} more devices are not in the site.")

    def _survey_all(self, settings: Settings, find_totals: bool) -> None:
        """Survey the trace, and once more if that shows readings which must be set aside."""
        self._run_survey(settings)
        self._strays = self._survey.strays()
        overlaps: dict[Skip, list[int]] = {}
        if find_totals:
            overlaps, notes = find_overlaps(self._collection.channels, self._survey.mean_w)
            self.left_out |= overlaps
            self.notes += notes
        if self._strays or overlaps:
            self._run_survey(settings)

    def _run_survey(self, settings: Settings) -> None:
        collection = self._collection
        self._set_aside = SkipTally()
        self._survey = Survey(
            len(collection.channels), settings.sensors.jump_s * 1000, collection.places
        )
        for block in self._blocks(self._set_aside):
            self._survey.add(block)

    def _blocks(self, set_aside: SkipTally) -> Iterator[Records]:
        for block in self._collection.blocks():
            time_ms = block["time_ms"]
            reasons = [(why, np.isin(block["device"], of)) for why, of in self.left_out.items()]
            reasons += [(Skip.STRAY_TIME, (time_ms >= a) & (time_ms <= b)) for a, b in self._strays]
            kept = np.ones(len(block), np.bool_)
            for reason, rows in reasons:
                dropped = block[rows & kept]
                set_aside.add(reason, len(dropped), self._collection.places(dropped))
                kept &= ~rows
            if kept.any():
                yield block[kept] if reasons else block
