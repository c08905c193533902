"""Builds the orders that take more than a tick: curtailments and maintenance windows."""

import logging
import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

from wattkeep.core.fabric.maintenance import matches_any
from wattkeep.model.errors import InputError, unknown
from wattkeep.model.messages.commands import Curtail, Maintenance, OperatorOrder, Silence
from wattkeep.model.topology.places import Places, matches
from wattkeep.model.topology.site import Site
from wattkeep.model.units import format_time, format_watts

log = logging.getLogger(__name__)

Orders: TypeAlias = tuple[Sequence[OperatorOrder], str]
"""Orders, and a sentence on what is true once they are taken."""
Span: TypeAlias = Callable[[int], tuple[int, int]]
"""From the present tick to a start and an end."""
RELOAD_LEAD_S = 5
"""How long a reload takes to reach every stage."""
_RAMP_SHARE_PER_S = 0.1 / 60


def curtailment(
    now: int, site: Site, power_w: float, span: Span, ramp_w_per_s: float | None
) -> Orders:
    rating_w = float(site.tree.domain_rating_w.sum())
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
