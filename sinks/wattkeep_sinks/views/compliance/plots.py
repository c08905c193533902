"""The power around a worst interval, small enough to draw."""

import math
from typing import Any

import numpy as np

from wattkeep.core.grid.excursions import in_band_w, reach_s
from wattkeep.model.arrays import F64
from wattkeep.schema.grid_profile import SwingLimit
from wattkeep_sinks.views.compliance.record import PowerRecord
from wattkeep_sinks.views.compliance.survey import Limit, Worst, span_s

CONTEXT_S = 5
BUCKETS = 1000


def worst_view(record: PowerRecord, limit: Limit, worst: Worst) -> dict[str, Any]:
    """The last line is the one that was judged, and `allowed` is the limit laid over it."""
    context_s = max(span_s(limit), CONTEXT_S)
    shown = _around(record, worst, context_s)
    if isinstance(limit, SwingLimit):
        ticks = _around(record, worst, context_s + reach_s(limit.band_hz))
        series = record.samples(ticks)
        if np.isnan(series.power_w[(math.ceil(worst.end) - 1 - ticks.start) * series.rate_hz]):
            series = record.seconds(ticks).slow
        rate_hz, judged_w = series.rate_hz, in_band_w(series.power_w, series.rate_hz, limit.band_hz)
        lines = {"Site power": series.power_w, "Power within the band": judged_w}
    else:
        ticks, rate_hz, judged_w = shown, 1, record.seconds(shown).means_w
        lines = {"Site power, one-second means": judged_w}
    # A sample is drawn at the end of the time that it stands for.
    times = ticks.start + np.arange(1, len(judged_w) + 1) / rate_hz
    inside_w = judged_w[np.abs(times - (worst.start + worst.end) / 2) <= _half_s(worst, rate_hz)]
    middle_w = float(np.nanmax(inside_w) + np.nanmin(inside_w)) / 2
    drawn = (times > shown.start) & (times <= shown.stop)
    return {
        "start": shown.start,
        "end": shown.stop,
        "worst": [worst.start, worst.end],
        "allowed": [middle_w - worst.limit_w / 2, middle_w + worst.limit_w / 2],
        "lines": [{"name": name} | _line(times[drawn], w[drawn]) for name, w in lines.items()],
    }


def _half_s(worst: Worst, rate_hz: int) -> float:
    return (worst.end - worst.start + 1 / rate_hz) / 2


def _around(record: PowerRecord, worst: Worst, margin_s: float) -> range:
    start, stop = math.floor(worst.start - margin_s), math.ceil(worst.end + margin_s)
    return range(max(start, record.ticks.start), min(stop, record.ticks.stop))


def _line(times: F64, power_w: F64) -> dict[str, Any]:
    """Keeps each bucket's lowest and highest point, so that no peak is lost, and its gaps."""
    kept: set[int] = set()
    for bucket in np.array_split(np.arange(len(times)), min(BUCKETS, len(times))):
        gaps = np.isnan(power_w[bucket])
        kept.update(bucket[gaps][:1])
        if len(known := bucket[~gaps]):
            kept.update((known[power_w[known].argmin()], known[power_w[known].argmax()]))
    order = sorted(kept)
    return {
        "t": times[order].round(3).tolist(),
        "y": [None if math.isnan(each) else round(each, 1) for each in power_w[order].tolist()],
    }
