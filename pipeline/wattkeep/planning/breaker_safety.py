"""Judges whether a site's breakers outlast the slowest way in which a cap reaches its GPUs.

The worst that can happen while nobody steers is that every GPU draws its run limit. A breaker must
hold that load, from cold, for longer than the hosts take to reach the fallback, and the fallback
must itself fit. Boards that fail in the same way are reported by the worst of their level.
"""

import math
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache

import numpy as np

from wattkeep.model.arrays import F64, I64, Bools
from wattkeep.model.topology.site import SITE, Site
from wattkeep.model.topology.tree import Level, Tree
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
    lease, dimmer = settings.lease, settings.dimmer
    lost_controller = {
        "lease.lease_s": lease.lease_s,
        "lease.ramp_s": lease.ramp_s,
        "lease.actuation_s": lease.actuation_s,
    }
    lost_telemetry = {
        "sensors.stale_s": settings.sensors.stale_s,
        "dimmer.silent_hold_s": dimmer.silent_hold_s,
        "lease.actuation_s": lease.actuation_s,
    }
    return [
        *_no_fallback(site, settings),
        *_safeguards_off(site, settings),
        *_too_slow(site, settings, "the controller", lost_controller),
        *_too_slow(site, settings, "its domain's telemetry", lost_telemetry),
        *_lost_feeds(site, settings),
        *_unmetered_msbs(site.tree),
    ]


@lru_cache(maxsize=4)
def safety_errors(setup: SiteConfig) -> tuple[SafetyFinding, ...]:
    """The findings for which `wattkeep check` refuses a set-up."""
    findings = judge_site(setup.site, setup.settings)
    return tuple(each for each in findings if each.severity is FindingSeverity.ERROR)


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


def full_draw_w(tree: Tree, caps_w: F64) -> F64:
    """Each device's power with every GPU at its cap, and no rack above what its PSUs carry."""
    return tree.sum_up(_braked_w(tree, _wanted_w(tree, caps_w), tree.psus))


def trip_times_s(site: Site, power_w: F64) -> F64:
    """How long each device holds that power from cold. Racks have no breaker, and never trip."""
    times_s = np.full(len(power_w), np.inf)
    for level, curve in site.trip_curves.items():
        boards = site.tree.level == level
        times_s[boards] = curve.trip_s(power_w[boards] / site.tree.rating_w[boards])
    return times_s


def _lowest_caps_w(site: Site) -> F64:
    lowest_w = site.tree.min_cap_w.copy()
    for job, names in site.jobs.items():
        racks = [site.tree.index[name] for name in names]
        lowest_w[racks] = np.maximum(lowest_w[racks], job.min_cap_w)
    return lowest_w


def _wanted_w(tree: Tree, caps_w: F64) -> F64:
    return tree.load_w + tree.gpus * np.where(tree.gpus > 0, caps_w, 0)


def _braked_w(tree: Tree, own_w: F64, psus: F64 | I64) -> F64:
    return np.minimum(own_w, np.where(tree.psus > 0, psus, np.inf) * tree.psu_rating_w)


def _no_fallback(site: Site, settings: Settings) -> Iterator[SafetyFinding]:
    tree = site.tree
    power_w = tree.sum_up(_wanted_w(tree, fallback_caps_w(site, settings.dimmer.gpu_limit_w)))
    over = [
        (tree.names[device], power_w[device], tree.rating_w[device], others)
        for device, others in _worst_of_each_level(
            tree, power_w > tree.rating_w * _ROUNDING, tree.rating_w / np.maximum(power_w, 1)
        )
    ]
    groups = [(each.name, list(each.domains), each.limit_w) for each in site.buildings]
    for name, domains, limit_w in [*groups, (SITE, list(range(site.domains)), site.limit_w)]:
        if (total_w := power_w[tree.msbs[domains]].sum()) > limit_w * _ROUNDING:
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
    tree, dimmer = site.tree, settings.dimmer
    power_w = full_draw_w(tree, run_caps_w(site, dimmer.gpu_limit_w))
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
                tree.names[first],
                f"at full draw it {_trips(tree, first, power_w, trip_s)}, and with {key} off "
                f"{outcome}; turn that on{_or_lower_limit(site, math.inf)}",
            )


def _too_slow(
    site: Site, settings: Settings, silent: str, delays_s: Mapping[str, float]
) -> Iterator[SafetyFinding]:
    tree, total_s = site.tree, sum(delays_s.values())
    power_w = full_draw_w(tree, run_caps_w(site, settings.dimmer.gpu_limit_w))
    trip_s = trip_times_s(site, power_w)
    terms = " + ".join(f"{key} {delay_s:g}" for key, delay_s in delays_s.items())
    for device, others in _worst_of_each_level(tree, trip_s <= total_s * _ROUNDING, trip_s):
        yield SafetyFinding(
            FindingSeverity.ERROR,
            tree.names[device],
            f"at full draw it {_trips(tree, device, power_w, trip_s)}{others}, but if {silent} "
            f"falls silent the fallback takes {format_seconds(total_s)} ({terms}); shorten "
            f"those, move load away{_or_lower_limit(site, total_s)}",
        )


def _or_lower_limit(site: Site, hold_s: float) -> str:
    """Offer the highest run limit at which every breaker outlasts `hold_s`, if there is one."""
    tree = site.tree

    def trips(limit_w: int) -> bool:
        trip_s = trip_times_s(site, full_draw_w(tree, run_caps_w(site, limit_w))).min()
        return bool(math.isfinite(trip_s) and trip_s <= hold_s * _ROUNDING)

    limits_w = range(1, int(tree.max_cap_w[tree.gpus > 0].max(initial=0)) + 1)
    safe_w = bisect_left(limits_w, True, key=trips)
    return f", or set dimmer.gpu_limit_w to {safe_w} W or less" if safe_w else ""


def _lost_feeds(site: Site, settings: Settings) -> Iterator[SafetyFinding]:
    tree, dimmer = site.tree, settings.dimmer
    caps_w = run_caps_w(site, dimmer.gpu_limit_w)
    power_w, lost = worst_with_a_board_lost(tree, _wanted_w(tree, caps_w))
    trip_s = trip_times_s(site, power_w)
    seen_at_once = power_w > dimmer.fast_trigger * tree.rating_w
    cap_s = settings.sensors.stale_s + _MEAN_S * ~seen_at_once + settings.lease.actuation_s
    for device, others in _worst_of_each_level(tree, (lost >= 0) & (trip_s <= cap_s), trip_s):
        yield SafetyFinding(
            FindingSeverity.WARNING,
            tree.names[device],
            f"if {tree.names[lost[device]]} is lost at full draw, it "
            f"{_trips(tree, device, power_w, trip_s)}{others}, and a cap can take "
            f"{format_seconds(cap_s[device])} to land; hang fewer racks on the pair, or lower "
            "dimmer.gpu_limit_w",
        )


def worst_with_a_board_lost(tree: Tree, wanted_w: F64) -> tuple[F64, I64]:
    """Each device's highest power, and the board whose loss brings it (-1 if no loss adds any)."""
    worst_w = tree.sum_up(_braked_w(tree, wanted_w, tree.psus))
    lost = np.full(len(tree), -1)
    place = np.arange(len(tree)) - tree.msbs[tree.domain]
    losable = (tree.level == Level.SB) | (tree.level == Level.RPP)
    # Domains share no feed, so one pass loses the board at the same place in each of them.
    for at in np.unique(place[losable]):
        dead = losable & (place == at)
        dead |= dead[tree.parent] & losable
        fed = ~dead[tree.shelf_feed]
        feeds = np.bincount(tree.shelf_rack, fed, len(tree))
        psus = np.bincount(tree.shelf_rack, fed * tree.shelf_psus, len(tree))
        share = fed / np.maximum(feeds, 1)[tree.shelf_rack]
        power_w = tree.sum_up(_braked_w(tree, wanted_w, psus) * ~dead, share)
        worse = power_w > worst_w * _ROUNDING
        worst_w[worse], lost[worse] = power_w[worse], tree.msbs[tree.domain[worse]] + at
    return worst_w, lost


def _unmetered_msbs(tree: Tree) -> Iterator[SafetyFinding]:
    unmetered = (tree.level == Level.MSB) & ~tree.metered
    for device, others in _worst_of_each_level(tree, unmetered, tree.rating_w):
        yield SafetyFinding(
            FindingSeverity.WARNING,
            tree.names[device],
            f"it has no meter{others}, so any load on it that the site does not declare goes "
            "unseen; connect its meter, or declare its load at the highest that it can be",
        )


def _worst_of_each_level(tree: Tree, failing: Bools, margin: F64) -> Iterator[tuple[int, str]]:
    """The failing device with the least margin, and words for how many more there are."""
    for level in Level:
        if len(devices := np.flatnonzero(failing & (tree.level == level))):
            more = len(devices) - 1
            kind = ("rack" if level is Level.RACK else level.name) + "s" * (more > 1)
            others = f" (this check also fails for {more:,} more {kind})" if more else ""
            yield int(devices[margin[devices].argmin()]), others


def _load(power_w: float, limit_w: float) -> str:
    return f"{format_watts(power_w)}, {power_w / limit_w:.0%} of its {format_watts(limit_w)}"


def _trips(tree: Tree, device: int, power_w: F64, trip_s: F64) -> str:
    load = _load(power_w[device], tree.rating_w[device])
    return f"carries {load}, and trips in {format_seconds(trip_s[device])}"
