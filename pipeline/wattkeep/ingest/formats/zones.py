"""From the time on a wall clock to UTC."""

import re
from collections.abc import Sequence
from datetime import UTC, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pandas as pd

from wattkeep.model.arrays import F64, I32
from wattkeep.model.errors import InputError, unknown

_OFFSET = re.compile(r"(?:UTC|GMT)?([-+])([01]?\d)(?::?([0-5]\d))?", re.IGNORECASE)
# Clocks go back by 30 minutes or more. A smaller step is only rows out of order.
_CLOCK_STEP_MS = 20 * 60_000
_SAME_NIGHT_MS = 3 * 3_600_000


def find_zone(name: str | None) -> tzinfo:
    if name is None or name.upper() in ("UTC", "Z"):
        return UTC
    if match := _OFFSET.fullmatch(name):
        offset = timedelta(hours=int(match[2]), minutes=int(match[3] or 0))
        return timezone(-offset if match[1] == "-" else offset)
    known = {zone.lower(): zone for zone in available_timezones()}
    if name.lower() not in known:
        cause = unknown("zone", name, known.values())
        remedy = "" if cause.endswith("?") else "; write it like Europe/Paris or +02:00"
        raise InputError(f"--tz: {cause}{remedy}")
    return ZoneInfo(known[name.lower()])


class LocalTimes:
    """Places local times. In the hour that autumn repeats, each device's row order decides."""

    def __init__(self, zone: tzinfo) -> None:
        self.zone = zone
        self.met_repeated_hour = False
        self._last: dict[str, tuple[float, bool]] = {}

    def to_utc(self, local_ms: F64, device: I32, names: Sequence[str]) -> F64:
        """NaN stays NaN, and a time that spring leaves out becomes NaN."""
        known = np.flatnonzero(np.isfinite(local_ms))
        if self.zone is UTC or not len(known):
            return local_ms
        codes, distinct = pd.factorize(local_ms[known].astype(np.int64))
        moments = pd.DatetimeIndex(distinct.astype("datetime64[ms]"))
        one, other = (
            to_ms(moments.tz_localize(self.zone, np.full(len(moments), summer), "NaT"))[codes]
            for summer in (True, False)
        )
        early, late = np.minimum(one, other), np.maximum(one, other)
        repeated = np.flatnonzero(early < late)
        if len(repeated):
            self.met_repeated_hour = True
            steps = np.diff(local_ms[known])
            newest_first = bool((steps < 0).sum() > (steps > 0).sum())
            for i in repeated.tolist():
                if self._is_late(names[device[known[i]]], local_ms[known[i]], newest_first):
                    early[i] = late[i]
        utc_ms = local_ms.copy()
        utc_ms[known] = early
        return utc_ms

    def _is_late(self, device: str, local_ms: float, newest_first: bool) -> bool:
        last_ms, late = self._last.get(device, (local_ms, newest_first))
        if abs(local_ms - last_ms) > _SAME_NIGHT_MS:
            late = newest_first
        elif (local_ms - last_ms) * (1 if newest_first else -1) >= _CLOCK_STEP_MS:
            late = not newest_first
        self._last[device] = (local_ms, late)
        return late


def to_ms(moments: pd.DatetimeIndex) -> F64:
    """Unix milliseconds of times that have a zone; NaN for NaT."""
    whole_ms = moments.tz_convert(None).to_numpy().astype("datetime64[ms]").astype(np.int64)
    return np.where(moments.isna(), np.nan, whole_ms)
