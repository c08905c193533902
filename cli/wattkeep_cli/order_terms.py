"""From the flags of `control` to orders. What can be refused without Kafka is refused first."""

import logging
import math
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import TypeAlias

from wattkeep.core.fabric.maintenance import matches_any
from wattkeep.model.commands import Curtail, Maintenance, OperatorOrder, Silence
from wattkeep.model.errors import InputError, quoted, unknown
from wattkeep.model.places import Places, matches
from wattkeep.model.site import Site
from wattkeep.model.units import format_time, format_watts, parse_seconds
from wattkeep_cli.options import seconds, watts
from wattkeep_cli.order_desk import Orders

log = logging.getLogger(__name__)

Span: TypeAlias = Callable[[int], tuple[int, int]]
"""From the present tick to a start and an end."""

_SECONDS_IN = {"s": 1, "min": 60, "h": 3600}
_RAMP_SHARE_PER_S = 0.1 / 60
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


def curtailment(
    now: int, site: Site, power_w: float, span: Span, ramp_w_per_s: float | None
) -> Orders:
    rating_w = float(site.tree.rating_w[site.tree.msbs].sum())
    rating_w = rating_w if math.isfinite(rating_w) else site.limit_w
    if ramp_w_per_s is None and not math.isfinite(rating_w):
        raise InputError("--ramp: the site has no rating to take one from; give it, like 50kW/min")
    if power_w >= rating_w:
        log.warning("--to is above the site's %s, so it will cap nothing", format_watts(rating_w))
    ramp_w_per_s = ramp_w_per_s or rating_w * _RAMP_SHARE_PER_S
    start, end = span(now)
    effect = (
        f"The site is curtailed to {format_watts(power_w)} from {format_time(start)} until "
        f"{format_time(end)}, at {format_watts(ramp_w_per_s * 60)} a minute"
    )
    return [Curtail(now, round(power_w), start, end, ramp_w_per_s)], effect


def maintenance_window(now: int, site: Site, patterns: Sequence[str], span: Span) -> Orders:
    start, end = span(now)
    matched = [[each for each in patterns if matches_any(net, each)] for net in site.networks]
    names = Places(site).names
    places = tuple(each for each in patterns if any(matches(name, [each]) for name in names))
    for pattern in patterns:
        if pattern not in places and not any(pattern in own for own in matched):
            link = f'; a link looks like "{site.networks[0].link_name(0)}"' if site.networks else ""
            raise InputError(f"{unknown('place', pattern, names)}{link}")
    orders: list[OperatorOrder] = [Silence(now, start, end, places)] if places else []
    orders += [Maintenance(now, i, start, end, tuple(own)) for i, own in enumerate(matched) if own]
    when = f"from {format_time(start)} until {format_time(end)}"
    return orders, f"Faults of {', '.join(patterns)} are expected {when}"
