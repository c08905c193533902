"""Recorded power as the demand of a simulated job."""

from itertools import islice
from pathlib import Path

import numpy as np

from wattkeep.model.arrays import F64
from wattkeep.model.errors import InputError
from wattkeep.model.messages.frames import PowerFrame

_MOST_SECONDS = 86_400


def read_shape(path: Path) -> F64:
    """The trace's total in each second, as a share of the highest. Raises InputError.

    Seconds in which some device is silent are left out, and so is all after the first day.
    """
    # Imported here, since the readers load pandas, and most scenarios have no trace.
    from wattkeep.ingest.sources.files.trace import read_trace

    totals_w = []
    with read_trace(path) as trace:
        meters = trace.site.sensors.meter
        for _, (frame, *_) in islice(trace.frames(), _MOST_SECONDS):
            if isinstance(frame, PowerFrame) and frame.sensors.covered_ms[meters].all():
                totals_w.append(float(frame.sensors.values[meters].sum()))
    if max(totals_w, default=0) <= 0:
        raise InputError(
            f"{path}: in no second do all its devices report power; give another trace"
        )
    return np.divide(totals_w, max(totals_w))
