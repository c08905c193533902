"""When a job started or ended."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, tzinfo

from wattkeep.ingest.formats.unix_time import unix_ms

_NOT_YET = frozenset({"", "-", "unknown", "none", "n/a"})
_ISO_DATE = re.compile(r"\d{4}[-/]\d\d[-/]\d\d(?:[T ]\d\d:[\d:.]+(?:Z|[-+][\d:]+)?)?$")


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


def spreadsheet_times(
    cells: Sequence[tuple[int, str]], source: str, date_order: str | None
) -> dict[str, str]:
    """ISO 8601 for each cell that is a date in another spelling. Each comes with its line.

    They are read together, since one date may show the order of all. Raises InputError.
    """
    # Imported here: pandas takes half a second, and `check` of a site alone needs none of it.
    from wattkeep.ingest.formats.batch import ReadOptions
    from wattkeep.ingest.formats.time_cells import TimeCells, looks_like_date

    dated = {
        text: line
        for line, text in reversed(cells)
        if looks_like_date(text) and not _ISO_DATE.match(text)
    }
    if not dated:
        return {}
    return TimeCells(source, None, ReadOptions(date_order=date_order)).in_iso(dated)
