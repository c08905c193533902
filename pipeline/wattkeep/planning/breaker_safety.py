"""Judges whether a site's breakers outlast the slowest way in which a cap reaches its GPUs.

The worst that can happen while nobody steers is that every GPU draws its run limit. A breaker must
hold that load, from cold, for longer than the hosts take to reach the fallback, and the fallback
must itself fit. Lines count as devices, with loads of unknown wiring spread evenly over them.
Boards that fail in the same way are reported by the worst of their level.
"""

import math
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache

import numpy as np

from wattkeep.model.arrays import F64, Bools
from wattkeep.model.topology.devices import Level, level_noun
from wattkeep.model.topology.limits import LIMIT_LEVELS, Redundancy
from wattkeep.model.topology.routes import EVEN, WORST
from wattkeep.model.topology.site import SITE, Site
from wattkeep.model.topology.tree import Tree
from wattkeep.model.units import format_seconds, format_watts
from wattkeep.schema.settings import Settings
from wattkeep.schema.site_config import SiteConfig

_MEAN_S = 7
_ROUNDING = 1 + 1e-9


class FindingSeverity(StrEnum):
    ERROR = "error"
    WARNING = "warning"


@dataclass(frozen=True)
class SafetyFinding:
    severity: FindingSeverity
    subject: str
    message: str


def judge_site(site: Site, settings: Settings) -> list[SafetyFinding]:
    """Errors first. Any error means that the site is not safe to run with these settings."""
    if site.fallback_share is None:
        message = "its GPUs' limits are unknown, and so is its worst load; give it a platform"
        return [SafetyFinding(FindingSeverity.ERROR, site.name, message)]
    findings = [
        *_no_fallback(site, settings),
        *_safeguards_off(site, settings),
        *(
            finding
            for silent, delays_s in fallback_delays_s(settings).items()
            for finding in _too_slow(site, settings, silent, delays_s)
        ),
        *_lost_feeds(site, settings),
        *_unmetered_roots(site),
        *_unrated(site),
        *_unwired(site, settings),
    ]
    return sorted(findings, key=lambda each: each.severity is not FindingSeverity.ERROR)


@lru_cache(maxsize=4)
def safety_errors(setup: SiteConfig) -> tuple[SafetyFinding, ...]:
    """The findings for which `wattkeep check` refuses a set-up."""
    findings = judge_site(setup.site, setup.settings)
    return tuple(each for each in findings if each.severity is FindingSeverity.ERROR)


def fallback_delays_s(settings: Settings) -> dict[str, dict[str, float]]:
    """For each thing that can fall silent, the settings that add up to the time to the fallback."""
    lease = settings.lease
    return {
        "the controller": {
            "lease.lease_s": lease.lease_s,
            "lease.ramp_s": lease.ramp_s,
            "lease.actuation_s": lease.actuation_s,
        },
        "its domain's telemetry": {
            "sensors.stale_s": settings.sensors.stale_s,
            "dimmer.silent_hold_s": settings.dimmer.silent_hold_s,
            "lease.actuation_s": lease.actuation_s,
        },
    }


def run_caps_w(site: Site, limit_w: float | None) -> F64:
    """The limit of each rack's GPUs while nothing is wrong."""
    return np.asarray(np.clip(limit_w or np.inf, _lowest_caps_w(site), site.tree.max_cap_w))


def fallback_caps_w(site: Site, limit_w: float | None) -> F64:
    """Where each rack's GPUs go when their lease ends. No GPU or job goes under its lowest."""
    highest_w = np.where(site.tree.gpus > 0, site.tree.max_cap_w, 0)
    wanted_w = np.where(site.beyond_fallback, 0.0, np.floor(highest_w * (site.fallback_share or 0)))
    return np.clip(wanted_w, _lowest_caps_w(site), run_caps_w(site, limit_w))


def fallback_fits(site: Site, settings: Settings) -> bool:
    return not any(_no_fallback(site, settings))


def full_draw_w(site: Site, caps_w: F64, unwired: float = EVEN) -> F64:
    """On each device and line, with every GPU at its cap, and no rack above what its PSUs carry."""
    tree, limits = site.tree, site.limits
    carried_w = np.where(tree.psus > 0, tree.psus, np.inf) * tree.psu_rating_w
    return limits.load_w(np.minimum(_wanted_w(tree, caps_w), carried_w), unwired)[: limits.real]


def trip_times_s(site: Site, power_w: F64) -> F64:
    """How long each device and line holds that power from cold."""
    limits = site.limits
    return site.trip_s(limits.device[: limits.real], power_w / limits.rating_w[: limits.real])


def cap_lands_s(settings: Settings, is_fast: Bools) -> F64:
    """The longest time from an overload to its cap. `is_fast` is past the fast trigger."""
    return np.asarray(settings.sensors.stale_s + _MEAN_S * ~is_fast + settings.lease.actuation_s)


def _lowest_caps_w(site: Site) -> F64:
    lowest_w = site.tree.min_cap_w.copy()
    for job, names in site.jobs.items():
        racks = [site.tree.index[name] for name in names]
        lowest_w[racks] = np.maximum(lowest_w[racks], job.min_cap_w)
    return lowest_w


def _wanted_w(tree: Tree, caps_w: F64) -> F64:
    return tree.load_w + tree.gpus * np.where(tree.gpus > 0, caps_w, 0)


def _no_fallback(site: Site, settings: Settings) -> Iterator[SafetyFinding]:
    tree, limits = site.tree, site.limits
    power_w = limits.load_w(_wanted_w(tree, fallback_caps_w(site, settings.dimmer.gpu_limit_w)))
    over = [
        (limits.names[device], power_w[device], limits.rating_w[device], others)
        for device, others in _worst_of_each_level(
            site, power_w > limits.rating_w * _ROUNDING, limits.rating_w / np.maximum(power_w, 1)
        )
    ]
    groups = [(each.name, list(each.domains), each.limit_w) for each in site.buildings]
    for name, domains, limit_w in [*groups, (SITE, list(range(site.domains)), site.limit_w)]:
        if (total_w := power_w[tree.heads[domains]].sum()) > limit_w * _ROUNDING:
            over.append((name, total_w, limit_w, ""))
    for name, total_w, limit_w, others in over:
        yield SafetyFinding(
            FindingSeverity.ERROR,
            name,
            f"no fallback cap fits: with GPUs at their lowest limit it carries "
            f"{_load(total_w, limit_w)}{others}; check the rating and its unit, move load away, "
            "or lower the min_cap of any job under it",
        )


def _safeguards_off(site: Site, settings: Settings) -> Iterator[SafetyFinding]:
    dimmer = settings.dimmer
    power_w = full_draw_w(site, run_caps_w(site, dimmer.gpu_limit_w))
    trip_s = trip_times_s(site, power_w)
    if not math.isfinite(trip_s[first := int(trip_s.argmin())]):
        return
    for key, on, outcome in (
        ("dimmer.enabled", dimmer.enabled, "nothing caps it"),
        ("dimmer.worst_case", dimmer.worst_case, "a lost sensor can hide that"),
        ("lease.fallback", settings.lease.fallback, "hosts stay there if the controller is lost"),
    ):
        if not on:
            yield SafetyFinding(
                FindingSeverity.ERROR,
                site.limits.names[first],
                f"at full draw it {_trips(site, first, power_w, trip_s)}, and with {key} off "
                f"{outcome}; turn that on{_or_lower_limit(site, math.inf)}",
            )


def _too_slow(
    site: Site, settings: Settings, silent: str, delays_s: Mapping[str, float]
) -> Iterator[SafetyFinding]:
    total_s = sum(delays_s.values())
    power_w = full_draw_w(site, run_caps_w(site, settings.dimmer.gpu_limit_w))
    trip_s = trip_times_s(site, power_w)
    terms = " + ".join(f"{key} {delay_s:g}" for key, delay_s in delays_s.items())
    for device, others in _worst_of_each_level(site, trip_s <= total_s * _ROUNDING, trip_s):
        yield SafetyFinding(
            FindingSeverity.ERROR,
            site.limits.names[device],
            f"at full draw it {_trips(site, device, power_w, trip_s)}{others}, but if {silent} "
            f"falls silent the fallback takes {format_seconds(total_s)} ({terms}); shorten "
            f"those, move load away{_or_lower_limit(site, total_s)}",
        )


def _or_lower_limit(site: Site, hold_s: float) -> str:
    """Offer the highest run limit at which every breaker outlasts `hold_s`, if there is one."""
    tree = site.tree

    def trips(limit_w: int) -> bool:
        trip_s = trip_times_s(site, full_draw_w(site, run_caps_w(site, limit_w))).min()
        return bool(math.isfinite(trip_s) and trip_s <= hold_s * _ROUNDING)

    limits_w = range(1, int(tree.max_cap_w[tree.gpus > 0].max(initial=0)) + 1)
    safe_w = bisect_left(limits_w, True, key=trips)
    return f", or set dimmer.gpu_limit_w to {safe_w} W or less" if safe_w else ""


def _lost_feeds(site: Site, settings: Settings) -> Iterator[SafetyFinding]:
    """A site that sheds must survive each loss. For one of version 1, this is only a warning."""
    if site.redundancy is Redundancy.RESERVE and settings.dimmer.enabled:
        return
    tree, limits, dimmer = site.tree, site.limits, settings.dimmer
    rating_w = limits.rating_w[: limits.real]
    power_w, lost = limits.losses.worst(_wanted_w(tree, run_caps_w(site, dimmer.gpu_limit_w)))
    trip_s = trip_times_s(site, power_w)
    cap_s = cap_lands_s(settings, power_w > dimmer.fast_trigger * rating_w)
    severity, remedy = FindingSeverity.WARNING, "hang fewer racks on the pair, or lower"
    if site.redundancy:
        severity, remedy = FindingSeverity.ERROR, "set `redundancy: reserve`, move racks, or lower"
    uncapped = bool(site.redundancy and not dimmer.enabled)
    trips = (lost >= 0) & (np.isfinite(trip_s) if uncapped else trip_s <= cap_s)
    for device, others in _worst_of_each_level(site, trips, trip_s):
        late = f"a cap can take {format_seconds(cap_s[device])} to land; {remedy}"
        yield SafetyFinding(
            severity,
            limits.names[device],
            f"if {tree.names[lost[device]]} is lost at full draw, it "
            f"{_trips(site, device, power_w, trip_s)}{others}, and "
            f"{'dimmer.enabled is off; turn that on, or lower' if uncapped else late} "
            "dimmer.gpu_limit_w",
        )
    if site.redundancy:
        yield from _too_little_to_shed(site)


def _too_little_to_shed(site: Site) -> Iterator[SafetyFinding]:
    tree, limits = site.tree, site.limits
    power_w, lost = limits.losses.worst(_wanted_w(tree, _lowest_caps_w(site)))
    trip_s = trip_times_s(site, power_w)
    for device, others in _worst_of_each_level(site, (lost >= 0) & np.isfinite(trip_s), trip_s):
        yield SafetyFinding(
            FindingSeverity.ERROR,
            limits.names[device],
            f"if {tree.names[lost[device]]} is lost, no cap saves it: with GPUs at their lowest "
            f"limit it {_trips(site, device, power_w, trip_s)}{others}; move load away",
        )


def _unmetered_roots(site: Site) -> Iterator[SafetyFinding]:
    tree = site.tree
    unmetered = np.isin(np.arange(len(tree)), tree.roots) & ~tree.metered
    for device, others in _worst_of_each_level(site, unmetered, tree.rating_w):
        yield SafetyFinding(
            FindingSeverity.WARNING,
            tree.names[device],
            f"it has no meter{others}, so any load on it that the site does not declare goes "
            "unseen; connect its meter, or declare its load at the highest that it can be",
        )


def _unrated(site: Site) -> Iterator[SafetyFinding]:
    tree = site.tree
    unrated = np.isinf(tree.rating_w) & ~tree.is_rack & (tree.level != Level.DOMAIN)
    for device, others in _worst_of_each_level(site, unrated & (site.version > 1), tree.rating_w):
        yield SafetyFinding(
            FindingSeverity.WARNING,
            tree.names[device],
            f"its rating is unknown{others}, so nothing protects it; look it up",
        )


def _unwired(site: Site, settings: Settings) -> Iterator[SafetyFinding]:
    """The line that could be fullest, where the site does not say what hangs on which."""
    limits, caps_w = site.limits, run_caps_w(site, settings.dimmer.gpu_limit_w)
    even_w, worst_w = (full_draw_w(site, caps_w, unwired) for unwired in (EVEN, WORST))
    load = worst_w / limits.rating_w[: limits.real] * (worst_w > even_w * _ROUNDING)
    if load[line := int(load.argmax())] > 1:
        yield SafetyFinding(
            FindingSeverity.WARNING,
            limits.names[limits.device[line]],
            "the site does not say which of its lines the loads hang on. They are judged as "
            f"balanced, but one line could carry {_load(worst_w[line], limits.rating_w[line])}; "
            "give `lines`, and collect the current of each line",
        )


def _worst_of_each_level(site: Site, failing: Bools, margin: F64) -> Iterator[tuple[int, str]]:
    """The failing limit with the least margin, and words for how many more there are."""
    rows = np.flatnonzero(failing)
    levels = np.array([site.limits.levels[row] for row in rows.tolist()], str)
    for level in LIMIT_LEVELS:
        if len(devices := rows[levels == level]):
            more = len(devices) - 1
            kind = level_noun(level) + "s" * (more > 1)
            others = f" (this check also fails for {more:,} more {kind})" if more else ""
            yield int(devices[margin[devices].argmin()]), others


def _load(power_w: float, limit_w: float) -> str:
    return f"{format_watts(power_w)}, {power_w / limit_w:.0%} of its {format_watts(limit_w)}"


def _trips(site: Site, device: int, power_w: F64, trip_s: F64) -> str:
    load = _load(power_w[device], site.limits.rating_w[device])
    return f"carries {load}, and trips in {format_seconds(trip_s[device])}"
