"""When a job started or ended."""

import re
from datetime import UTC, datetime, tzinfo

from wattkeep.ingest.formats.unix_time import unix_ms

_NOT_YET = frozenset({"", "-", "unknown", "none", "n/a"})


def unix_seconds(cell: str, zone: tzinfo, later: bool = False) -> float | None:
    """None for a time that has not come. Raises ValueError.

    In the hour that autumn repeats, `later` takes the second of the two moments.
    """
    if cell.lower() in _NOT_YET:
        return None
    try:
        if re.fullmatch(r"[0-9]{9,19}(?:[.,][0-9]+)?", cell):
            return unix_ms(float(cell.replace(",", "."))) / 1000
        moment = datetime.fromisoformat(re.sub(r" ?(?:UTC|z)$", "Z", cell.replace("/", "-")))
        moment = moment if moment.tzinfo else moment.replace(tzinfo=zone, fold=later)
        return moment.astimezone(UTC).timestamp()
    except (ValueError, OverflowError):
        raise ValueError(
            f'"{cell[:80]}" is not a time; write it like 2026-03-01T14:00:00, or in Unix seconds'
        ) from None
