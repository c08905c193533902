"""Reads the times and rates that the `control` commands take."""

import math
from collections.abc import Callable
from datetime import datetime

from wattkeep.model.errors import InputError, quoted
from wattkeep.model.units import format_time, parse_seconds
from wattkeep.services.control.orders import Span
from wattkeep_cli.options import seconds, watts

_SECONDS_IN = {"s": 1, "min": 60, "h": 3600}
_LONGEST_ID = 300
_LONGEST_S = 366 * 86400


def read_moment(flag: str, text: str) -> Callable[[int], int]:
    """A time with its zone, or a duration that counts from the tick that it is given."""
    try:
        after_s = parse_seconds(text)
    except ValueError:
        try:
            time = datetime.fromisoformat(text)
        except ValueError:
            raise InputError(
                f"{flag}: {quoted(text)} is not a time; write it like 2027-01-15T08:00:00Z, or 10m"
            ) from None
        if time.tzinfo is None:
            raise InputError(
                f"{flag}: {quoted(text)} has no zone; end it with Z or +01:00"
            ) from None
        return lambda _: math.floor(time.timestamp())
    if after_s > _LONGEST_S:
        raise InputError(f"{flag}: {quoted(text)} is more than a year; check its unit")
    return lambda since: since + math.ceil(after_s)


def read_span(start: str | None, until: str | None, duration: str | None) -> Span:
    if (until is None) == (duration is None):
        raise InputError("--duration: say when it ends, with either --duration 2h or --until")
    if duration is not None:
        seconds("--duration", duration)
    flag = "--until" if duration is None else "--duration"
    begins, ends = read_moment("--at", start or "0s"), read_moment(flag, until or duration or "")

    def span(now: int) -> tuple[int, int]:
        first = begins(now)
        if (last := ends(first)) <= max(first, now):
            raise InputError(f"{flag}: it would be over at {format_time(last)}, before it begins")
        return first, last

    return span


def read_ramp(text: str | None) -> float | None:
    """In watts a second."""
    if text is None:
        return None
    power, _, per = text.partition("/")
    if per not in _SECONDS_IN:
        raise InputError(f"--ramp: {quoted(text)} is not a rate; write it like 5MW/min or 80kW/s")
    return watts("--ramp", power) / _SECONDS_IN[per]


def read_id(text: str) -> str:
    if len(text) > _LONGEST_ID or not text.isprintable():
        raise InputError(f"--id: it takes up to {_LONGEST_ID} printable characters, like dr-0115")
    return text.strip()
