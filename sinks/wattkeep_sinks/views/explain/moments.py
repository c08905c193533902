"""The seconds that a run covers, and the ways in which people name one of them."""

import math
import re
from contextlib import suppress
from datetime import UTC, datetime, time

from wattkeep.model.errors import InputError
from wattkeep.model.units import format_seconds, format_time, parse_seconds
from wattkeep.store.layout import REPORT
from wattkeep.store.queries.power import power_ticks
from wattkeep.store.reading import Run

_CLOCK = re.compile(r"(\d{1,2}):(\d\d)(?::(\d\d))?[Zz]?")
_DAY_S = 86_400


def run_ticks(run: Run) -> range:
    if not run.has_power:
        raise InputError(
            f"{run.path}: the run has link data only, and no power or jobs; its findings are in "
            f"{REPORT}; give a run of a power trace or a scenario"
        )
    if not (ticks := power_ticks(run)):
        raise InputError(f"{run.path}: the run ended before its first second; repeat the run")
    return ticks


def find_tick(text: str, ticks: range) -> int:
    """Read RFC 3339, a clock time or an offset from the start. A time with no zone is in UTC."""
    try:
        found = [tick for tick in _candidates(text.strip(), ticks) if tick in ticks]
    except (ValueError, OverflowError):
        raise InputError(
            f'"{text}" is not a time; write it like {format_time(ticks.start)}, '
            f"{format_time(ticks.start)[11:19]} (UTC), or 90s from the run's start"
        ) from None
    if not found:
        raise InputError(
            f'"{text}" is outside the run, which lasts {format_seconds(len(ticks))}; give a time '
            f"from {format_time(ticks.start)} to {format_time(ticks[-1])}"
        )
    if len(found) > 1:
        raise InputError(
            f'"{text}" comes {len(found)} times in the run; add the date, as in '
            f"{format_time(found[0])}"
        )
    return found[0]


def find_bound(text: str, ticks: range) -> int:
    """As `find_tick`, for one end of a stretch: a date or an offset may lie outside the run."""
    with suppress(ValueError):
        return ticks.start + min(math.floor(parse_seconds(text)), len(ticks))
    with suppress(ValueError, OverflowError):
        return dated(text.strip())
    return find_tick(text, ticks)


def dated(text: str) -> int:
    moment = datetime.fromisoformat(text.upper())
    return math.floor(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp())


def _candidates(text: str, ticks: range) -> range | list[int]:
    if match := _CLOCK.fullmatch(text):
        clock = time(int(match[1]), int(match[2]), int(match[3] or 0))
        first = ticks.start - ticks.start % _DAY_S
        first += clock.hour * 3600 + clock.minute * 60 + clock.second
        return range(first, ticks.stop, _DAY_S)
    try:
        offset_s = math.floor(parse_seconds(text))
    except ValueError:
        return [dated(text)]
    # A five-minute run has no second 300, but "5m" plainly means its end.
    return [ticks[-1] if offset_s == len(ticks) else ticks.start + offset_s]
