"""Unix and ISO 8601 times, as programs write them. `time_cells` reads those that people type."""

from datetime import UTC, datetime

import numpy as np

from wattkeep.model.arrays import I64

EARLIEST_MS = -2_208_988_800_000
LATEST_MS = 7_258_118_400_000
"""The years 1900 to 2200. A time outside them is not a time."""

MS_PER_UNIT = {"ns": 1e-6, "us": 1e-3, "ms": 1, "s": 1000, "min": 6e4, "h": 3.6e6, "d": 8.64e7}


def unix_unit(stamp: float) -> str:
    """The unit of a Unix time, told by its size. It is right from 1973 until the year 5138."""
    size = abs(stamp)
    return "s" if size < 1e11 else "ms" if size < 1e14 else "us" if size < 1e17 else "ns"


class TimeError(ValueError):
    def __init__(self, stamp: object) -> None:
        super().__init__(f"{str(stamp)[:40]!r} is not a Unix or ISO 8601 time")


def unix_ms(stamp: float) -> int:
    """From a Unix time in any unit. Raises TimeError."""
    per_ms = round(1 / ms) if (ms := MS_PER_UNIT[unix_unit(stamp)]) < 1 else 0
    time_ms = stamp // per_ms if per_ms else stamp * ms
    if not EARLIEST_MS <= time_ms <= LATEST_MS:
        raise TimeError(stamp)
    return round(time_ms)


def unix_ms_of_each(stamps: I64) -> I64:
    """`unix_ms` of whole numbers that are not negative, without its check of the range."""
    fine = np.where(stamps < 10**17, stamps // 1000, stamps // 1_000_000)
    return np.where(stamps < 10**11, stamps * 1000, np.where(stamps < 10**14, stamps, fine))


def parse_time(stamp: object) -> int | None:
    """A Unix time or an ISO 8601 one, which is in UTC unless it names a zone."""
    if stamp is None:
        return None
    if isinstance(stamp, int | float) and not isinstance(stamp, bool):
        return unix_ms(stamp)
    try:
        text = str(stamp)
        if text.replace(".", "", 1).isdigit():
            return unix_ms(float(text))
        moment = datetime.fromisoformat(text)
        time_ms = round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000)
    except (ValueError, OverflowError):
        raise TimeError(stamp) from None
    if not EARLIEST_MS <= time_ms <= LATEST_MS:
        raise TimeError(stamp)
    return time_ms
