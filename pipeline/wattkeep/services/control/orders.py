"""Builds the orders that take more than a tick: curtailments, silences and maintenance."""

import logging
import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

from wattkeep.core.fabric.maintenance import matches_any
from wattkeep.model.errors import InputError, unknown
from wattkeep.model.messages.commands import (
    Curtail,
    EndCurtail,
    Maintenance,
    OperatorOrder,
    Silence,
)
from wattkeep.model.names import counted
from wattkeep.model.topology.places import Places, matches
from wattkeep.model.topology.site import Site
from wattkeep.model.units import format_time, format_watts
from wattkeep.schema.alert_rules import RULES
from wattkeep.schema.site_config import SiteConfig

log = logging.getLogger(__name__)

Orders: TypeAlias = tuple[Sequence[OperatorOrder], str]
"""Orders, and a sentence on what is true once they are taken."""
Span: TypeAlias = Callable[[int], tuple[int, int]]
"""From the present tick to a start and an end."""
RELOAD_LEAD_S = 5
"""How long a reload takes to reach every stage."""
_RAMP_SHARE_PER_S = 0.1 / 60


def curtail_order(
    now: int, site: Site, power_w: float, span: Span, ramp_w_per_s: float | None, name: str = ""
) -> Curtail:
    rating_w = float(site.tree.domain_rating_w.sum())
    rating_w = rating_w if math.isfinite(rating_w) else site.limit_w
    if ramp_w_per_s is None and not math.isfinite(rating_w):
        raise InputError("--ramp: the site has no rating to take one from; give it, like 50kW/min")
    if power_w >= rating_w:
        log.warning("--to is above the site's %s, so it will cap nothing", format_watts(rating_w))
    return Curtail(
        now, round(power_w), *span(now), ramp_w_per_s or rating_w * _RAMP_SHARE_PER_S, name
    )


def curtailment(order: Curtail, standing: Sequence[Curtail]) -> Orders:
    """Its sentence tells what it replaces, and what stands lower beside it."""
    ramp = format_watts(order.ramp_w_per_s * 60)
    effect = f"The site is curtailed to {_terms(order)}, at {ramp} a minute"
    for other in standing:
        overlaps = other.start < order.end and order.start < other.end
        if order.replaces(other):
            effect += f". That replaces the order for {_terms(other)}"
        elif overlaps and other.power_w < order.power_w:
            effect += (
                f". The order {other.id or 'with no id'} for {_terms(other)} is lower, and stands"
            )
    return [order], effect


def end_of_curtailment(now: int, name: str, standing: Sequence[Curtail]) -> Orders:
    own = [each for each in standing if each.id == name]
    if not own and (name or standing):
        names = ", ".join(each.id or "one with no id" for each in standing) or "none"
        raise InputError(f"--id: no such curtailment stands; those that do are: {names}")
    left = len(standing) - max(sum(each.start <= now for each in own), 1)
    others = f". {counted(left, 'other')} still booked" if left > 0 else ""
    return [EndCurtail(now, name)], f"The curtailment is over{others}"


def silence(
    now: int, setup: SiteConfig, rules: Sequence[str], places: Sequence[str], span: Span
) -> Orders:
    known = [*RULES, *(each.name for each in setup.settings.alerts.thresholds)]
    for what, patterns, names in (
        ("rule", rules, known),
        ("place", places, Places(setup.site).names),
    ):
        for pattern in patterns:
            # A port is named after its rack, and has no place of its own.
            if not any(matches(name, [pattern, pattern.partition("/")[0]]) for name in names):
                raise InputError(unknown(what, pattern, names))
    start, end = span(now)
    effect = (
        f"Nobody is paged about {', '.join(rules)} at {', '.join(places)} until {format_time(end)}"
    )
    order = Silence(now, start, end, tuple(places), tuple(rules))
    return [order], effect if end > now else "The silence is over"


def _terms(order: Curtail) -> str:
    start, end = format_time(order.start), format_time(order.end)
    return f"{format_watts(order.power_w)} from {start} until {end}"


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
