"""Settings that suit how often a trace was sampled."""

import math

import numpy as np

from wattkeep.ingest.sources.files.spool import Records
from wattkeep.model.arrays import F32, I64
from wattkeep.model.topology.site import Site
from wattkeep.model.units import format_seconds
from wattkeep.schema.settings import Settings
from wattkeep.schema.settings.results import ResultSettings

# One missed sample is bridged, and two are not.
_HELD_INTERVALS = 2.5
# Readings further apart than this are separate moments, not samples of one run.
_SLOWEST_MS = 2 * 3_600_000
_WINDOW_MS = 7000
_SLOWEST_UPDATE_MS = 1100
_LEAST_UPDATES = 10
_JUDGED_DEVICES = 16
# For each table of rollups. More rows would take longer to store than the trace takes to replay.
_MOST_SPANS = 5_000
_MOST_ROWS = 250_000
_SPANS_S = (60, 300, 900, 3600, 6 * 3600, 86_400)


def adapt_settings(settings: Settings, slowest_ms: float) -> Settings:
    """Raise the stale and jump times to suit the slowest device, unless the user set them."""
    sensors = settings.sensors
    raised: dict[str, float] = {}
    needed_s = math.ceil(_HELD_INTERVALS * slowest_ms / 1000) if slowest_ms <= _SLOWEST_MS else 0
    if "stale_s" not in sensors.model_fields_set and needed_s > sensors.stale_s:
        raised["stale_s"] = float(needed_s)
    jump_s = max(2 * needed_s, math.ceil(min(sensors.stale_s, 1e9)))
    if "jump_s" not in sensors.model_fields_set and jump_s > sensors.jump_s:
        raised["jump_s"] = jump_s
    if not raised:
        return settings
    return settings.model_copy(update={"sensors": sensors.model_copy(update=raised)})


def adapt_rollups(
    settings: Settings, site: Site, ticks: int, interval_ms: int
) -> tuple[Settings, list[str]]:
    """Lengthen the spans of stored rows to suit a long trace, unless the user set them."""
    results, devices = settings.results, len(site.tree)
    least_s = max(ticks / _MOST_SPANS, ticks * devices / _MOST_ROWS)
    if results.model_fields_set or least_s <= results.rollup_for(devices):
        return settings, []
    # `plan headroom` compares the devices of a site minute by minute.
    spans_s = _SPANS_S if site.is_bare else _SPANS_S[:1]
    span_s = next((s for s in spans_s if s >= max(least_s, 4 * interval_ms / 1000)), spans_s[-1])
    if span_s == results.rollup_for(devices):
        return settings, []
    note = (
        f"The trace is long, so each stored row of a device or job spans {format_seconds(span_s)}"
    )
    if span_s > _SPANS_S[0]:
        note += ", and P70 is that of the minute in each span in which the total was highest"
    longer = ResultSettings(rollup_s=span_s, p70_s=span_s)
    return settings.model_copy(update={"results": longer}), [f"{note} (results.rollup_s)."]


def describe_sampling(interval_ms: int, given: Settings, adapted: Settings) -> list[str]:
    notes = []
    if interval_ms > _WINDOW_MS:
        notes.append(
            f"Readings come every {format_seconds(interval_ms / 1000)}, which is too slow for a "
            "7 s window: peaks between them are not seen."
        )
    if adapted.sensors.stale_s != given.sensors.stale_s:
        notes.append(
            f"To suit the sampling, a reading is held for up to "
            f"{format_seconds(adapted.sensors.stale_s)} (sensors.stale_s)."
        )
    return notes


def update_interval_ms(records: Records, interval_ms: int) -> int | None:
    """How often the sensors really update, if they were logged at least twice as fast."""
    if 2 * interval_ms > _SLOWEST_UPDATE_MS:
        return None
    devices = np.unique(records["device"])[:_JUDGED_DEVICES]
    series = (records[records["device"] == device] for device in devices)
    found = [ms for one in series if (ms := _update_ms(one["time_ms"], one["watts"])) is not None]
    # One sensor that keeps up is enough for the total to show fast loads.
    if not found or not 2 * interval_ms <= min(found) <= _SLOWEST_UPDATE_MS:
        return None
    return round(float(f"{min(found):.2g}"))


def _update_ms(time_ms: I64, watts: F32) -> float | None:
    changes = np.flatnonzero(np.diff(watts)) + 1
    # A clean square wave changes at even times too, but only among a few levels.
    if len(np.unique(watts[changes])) < _LEAST_UPDATES:
        return None
    gaps_ms = np.diff(time_ms[changes])
    short_ms = np.quantile(gaps_ms, 0.25)
    # An update that repeats its value makes a gap of two periods or more.
    single_ms = gaps_ms[(gaps_ms > short_ms / 2) & (gaps_ms < short_ms * 1.5)]
    return float(single_ms.mean() if 2 * len(single_ms) >= len(gaps_ms) else gaps_ms.min())


def describe_updates(logged_ms: int, update_ms: int) -> str:
    return (
        f"Readings were logged every {logged_ms} ms, but change only every {update_ms} ms, which "
        f"is taken as the sensor's rate. A load faster than {500 / update_ms:.2g} Hz aliases: it "
        "shows as a slower swing that is not there."
    )


def describe_means(mean_ms: int) -> str:
    return (
        f"Each reading is taken for a mean over {format_seconds(mean_ms / 1000)}, as on most GPUs "
        f"from Ampere on, so nothing above {500 / mean_ms:.2g} Hz is assessed. Log "
        "power.draw.instant to see faster swings."
    )
