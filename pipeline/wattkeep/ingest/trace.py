"""Recorded power, from files to frames."""

import math
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np

from wattkeep.ingest.assembler import Assembler
from wattkeep.ingest.batch import ReadOptions, Skip, SkipTally
from wattkeep.ingest.collection import Collection
from wattkeep.ingest.files import find_files
from wattkeep.ingest.sampling import adapt_settings, describe_sampling
from wattkeep.ingest.spool import Records
from wattkeep.ingest.survey import Survey, settle
from wattkeep.ingest.wiring import UNWIRED, SensorNames, bare_site, total_sensors
from wattkeep.model.errors import InputError
from wattkeep.model.frames import TICK_MS, Origin, PowerFrame
from wattkeep.model.settings import Settings
from wattkeep.model.site import Site
from wattkeep.model.units import format_seconds, format_time

_TOTAL_NAME = re.compile(r"(?:^|[\W_])(?:total|sum|all|site|overall)(?:$|[\W_])", re.IGNORECASE)
_TOTAL_TOLERANCE = 0.05
_LISTED = 5
_LISTED_GAPS = 100


def read_trace(
    paths: str | PathLike[str] | Iterable[str | PathLike[str]],
    *,
    site: Site | None = None,
    limit_w: float | None = None,
    settings: Settings | None = None,
    options: ReadOptions | None = None,
    on_progress: Callable[[float], None] | None = None,
) -> "Trace":
    """Read files and folders of power readings, in any order, plain or gzipped.

    Without `site`, one is made in which every device is a cappable unit of a single job.
    `limit_w` limits the total. `on_progress` is told the share of the bytes that is read.
    Raises InputError, before any frame is made, for what cannot be read without a guess.

        with read_trace("power.csv", limit_w=440e3) as trace:
            pipeline = Pipeline(trace.site, trace.settings)
            for tick, frames in trace.frames():
                results = pipeline.step(tick, frames)
    """
    files = find_files(map(Path, [paths] if isinstance(paths, str | PathLike) else paths))
    size = max(1, sum(file.size for file in files))
    collection = Collection()
    try:
        collection.read(
            files,
            options or ReadOptions(),
            lambda done: on_progress(min(1.0, done / size)) if on_progress else None,
        )
        return Trace(collection, site, limit_w, settings or Settings())
    except BaseException:
        collection.spool.close()
        raise


class Trace:
    """Readings in time order. Close it, or use `with`, to free its temporary file."""

    site: Site
    settings: Settings
    """Those given, with `sensors.stale_s` and `sensors.jump_s` raised to suit slow sampling."""
    interval_ms: int
    """How often a typical device was sampled."""
    ticks: int
    """How many ticks `frames` gives."""

    def __init__(
        self, collection: Collection, site: Site | None, limit_w: float | None, settings: Settings
    ) -> None:
        self._collection = collection
        self._notes = list(collection.notes)
        self._strays: list[tuple[int, int]] = []
        self._left_out: dict[Skip, list[int]] = {}
        if site is None:
            self._survey_all(settings, find_totals=True)
            limit_w = math.inf if limit_w is None else limit_w
            self.site, self._sensor = bare_site(
                collection.names, self._survey.readings > 0, limit_w
            )
        else:
            self.site = site if limit_w is None else replace(site, limit_w=limit_w)
            self._wire(site)
            self._survey_all(settings, find_totals=False)

        used = self._survey.readings > 0
        reporting = np.zeros(len(self.site.sensors), np.bool_)
        reporting[self._sensor[used]] = True
        self._total = total_sensors(self.site, reporting)
        typical_ms = np.sort(self._survey.intervals_ms(0.5, used & self._total[self._sensor]))
        self.interval_ms = round(typical_ms[len(typical_ms) // 2]) if len(typical_ms) else TICK_MS
        slowest_ms = self._survey.intervals_ms(0.9, used).max(initial=0)
        self.settings = adapt_settings(settings, slowest_ms)
        self._notes += describe_sampling(self.interval_ms, settings, self.settings)

        self._gaps = self._survey.gaps(self.settings.sensors.jump_s * 1000)
        edges_ms = np.concatenate([[self._survey.first_ms], *self._gaps, [self._survey.last_ms]])
        self._stretches_ms = edges_ms.reshape(-1, 2)
        self.ticks = int((np.diff(self._stretches_ms // TICK_MS) + 1).sum())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._collection.spool.close()

    def frames(self) -> Iterator[tuple[int, list[PowerFrame]]]:
        """Each tick with a frame for each domain, in rising order. It can be called again.

        The trace, and each stretch before a jumped gap, ends with its last reading, which is
        held for a millisecond: it shows in its tick, and has no weight in a longer mean.
        """
        stale_s = self.settings.sensors.stale_s
        assembler = Assembler(self.site, Origin.REPLAYED, stale_s, self.interval_ms, self._total)
        stretches = iter(self._stretches_ms.tolist())
        first_ms, last_ms = next(stretches)
        tick = first_ms // TICK_MS
        repeats = self._survey.merged or self._survey.skips.counts
        for block in self._blocks(SkipTally()):
            records = settle(block, len(self._sensor)).records if repeats else block
            assembler.add(records["time_ms"], self._sensor[records["device"]], records["watts"])
            reached_ms = int(records["time_ms"][-1])
            while reached_ms >= last_ms:
                yield from assembler.seal(tick, last_ms // TICK_MS + 1, last_ms + 1)
                if (stretch := next(stretches, None)) is None:
                    return
                tick, last_ms = stretch[0] // TICK_MS, stretch[1]
            yield from assembler.seal(tick, reached_ms // TICK_MS)
            tick = max(tick, reached_ms // TICK_MS)

    def describe(self) -> dict[str, Any]:
        """What was read, skipped and assumed: the `input` and `notes` of a run's summary."""
        survey, skips = self._survey, SkipTally()
        for tally in (self._collection.skips, self._set_aside, survey.skips):
            skips.merge(tally)
        gaps = [
            {
                "start": format_time(a / 1000),
                "end": format_time(b / 1000),
                "duration_s": (b - a) / 1000,
            }
            for a, b in self._gaps[:_LISTED_GAPS].tolist()
        ]
        described = {
            "readings": int(survey.readings.sum()) + survey.merged,
            "skipped": skips.counts.total(),
            "devices": int(np.count_nonzero(survey.readings)),
            "start": format_time(survey.first_ms / 1000),
            "duration_s": (survey.last_ms - survey.first_ms) / 1000,
            "interval_s": self.interval_ms / 1000,
            "assumed": self._collection.assumed,
            "skipped_by_reason": {
                reason.value: {"count": count, "first": skips.first[reason]}
                for reason, count in skips.counts.most_common()
            },
            "gaps": gaps,
        }
        skipped = [
            f"Skipped {count:,} ({reason}), at {', '.join(skips.first[reason])}"
            + (" and more." if count > len(skips.first[reason]) else ".")
            for reason, count in skips.counts.most_common()
        ]
        return {"input": described, "notes": [*self._notes, *skipped, *self._timing_notes()]}

    def _timing_notes(self) -> Iterator[str]:
        if self._survey.merged:
            yield (
                f"Readings of one device share a timestamp but differ ({self._survey.merged:,}, "
                f"first at {self._survey.first_merged}), and were averaged. If they are from "
                "different devices, pass --device-column; if the clock went back, pass --tz."
            )
        if len(self._gaps):
            lengths_ms = self._gaps[:, 1] - self._gaps[:, 0]
            longest = format_seconds(lengths_ms.max() / 1000)
            after = format_time(self._gaps[lengths_ms.argmax(), 0] / 1000)
            if len(self._gaps) == 1:
                yield f"A gap of {longest} after {after} was jumped."
            else:
                yield f"{len(self._gaps):,} gaps were jumped, the longest {longest} after {after}."

    def _wire(self, site: Site) -> None:
        names, sensors = self._collection.names, SensorNames(site)
        self._sensor = np.array([sensors.find(name) for name in names])
        unwired = np.flatnonzero(self._sensor == UNWIRED).tolist()
        causes = [sensors.explain(names[device]) for device in unwired[:_LISTED]]
        if len(unwired) == len(names):
            first = next(self._collection.spool.blocks())[:1]
            raise InputError(
                f"{next(self._collection.places(first))}: no device of the trace is in the site "
                f'"{site.name}", so rename them or leave out --site: '
                f"{sensors.explain(names[first['device'][0]])}"
            )
        if unwired:
            self._left_out[Skip.UNKNOWN_DEVICE] = unwired
        self._notes += [f"Left out: {cause}" + "." * (cause[-1] != "?") for cause in causes]
        if len(unwired) > _LISTED:
            self._notes.append(f"{len(unwired) - _LISTED:,} more devices are not in the site.")

    def _survey_all(self, settings: Settings, find_totals: bool) -> None:
        """Survey the trace, and once more if that shows readings which must be set aside."""
        self._run_survey(settings)
        self._strays = self._survey.strays()
        totals = self._totals() if find_totals else []
        if totals:
            self._left_out[Skip.TOTAL] = totals
        if self._strays or totals:
            self._run_survey(settings)

    def _run_survey(self, settings: Settings) -> None:
        collection = self._collection
        self._set_aside = SkipTally()
        self._survey = Survey(
            len(collection.names), settings.sensors.jump_s * 1000, collection.places
        )
        for block in self._blocks(self._set_aside):
            self._survey.add(block)

    def _totals(self) -> list[int]:
        """Devices that are named like a total, and that match the sum of the others."""
        names, mean_w = self._collection.names, self._survey.mean_w
        named = [device for device, name in enumerate(names) if _TOTAL_NAME.search(name)]
        parts_w = mean_w.sum() - mean_w[named].sum()
        if len(named) == len(names):
            return []
        listed = ", ".join(f'"{names[device]}"' for device in named[:_LISTED])
        each = [d for d in named if math.isclose(mean_w[d], parts_w, rel_tol=_TOTAL_TOLERANCE)]
        together = math.isclose(mean_w[named].sum(), parts_w, rel_tol=_TOTAL_TOLERANCE)
        if named and len(names) - len(named) > 1 and (together or each == named):
            self._notes.append(f"Left out as the total of the other devices: {listed}.")
            return named
        if named:
            self._notes.append(
                f"Added to the other devices, though named like a total: {listed}. "
                "If it includes them, say so with --site."
            )
        return []

    def _blocks(self, set_aside: SkipTally) -> Iterator[Records]:
        for block in self._collection.spool.blocks():
            time_ms = block["time_ms"]
            reasons = [(why, np.isin(block["device"], of)) for why, of in self._left_out.items()]
            reasons += [(Skip.STRAY_TIME, (time_ms >= a) & (time_ms <= b)) for a, b in self._strays]
            kept = np.ones(len(block), np.bool_)
            for reason, rows in reasons:
                dropped = block[rows & kept]
                set_aside.add(reason, len(dropped), self._collection.places(dropped))
                kept &= ~rows
            if kept.any():
                yield block[kept] if reasons else block
