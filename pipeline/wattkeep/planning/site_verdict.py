"""The figures of `wattkeep check`: whether a site is safe, and which devices are tightest."""

from dataclasses import asdict
from typing import Any

import numpy as np

from wattkeep.model.arrays import F64
from wattkeep.model.json_values import strict_json
from wattkeep.model.topology.limits import LIMIT_LEVELS
from wattkeep.model.topology.site import Site
from wattkeep.planning import breaker_safety
from wattkeep.planning.breaker_safety import FindingSeverity
from wattkeep.planning.tiers import tiers_against_weights
from wattkeep.schema.settings import Settings

VERDICT_VERSION = 1


def site_verdict(site: Site, settings: Settings) -> dict[str, Any]:
    tree, lease, limit_w = site.tree, settings.lease, settings.dimmer.gpu_limit_w
    findings = breaker_safety.judge_site(site, settings)
    run_w = breaker_safety.run_caps_w(site, limit_w)

    def span_w(caps_w: F64) -> list[float] | None:
        return [caps_w[tree.gpus > 0].min(), caps_w[tree.gpus > 0].max()] if site.gpus else None

    has_fallback = breaker_safety.fallback_fits(site, settings)
    fallback_w = breaker_safety.fallback_caps_w(site, limit_w)
    return strict_json(
        {
            "version": VERDICT_VERSION,
            "ok": all(each.severity is not FindingSeverity.ERROR for each in findings),
            "site": {
                "name": site.name,
                "gpus": site.gpus,
                "devices": tree.counts,
            },
            "run_caps_w": span_w(run_w),
            "fallback_caps_w": span_w(fallback_w) if has_fallback else None,
            "fallback_after_s": lease.lease_s + lease.ramp_s + lease.actuation_s,
            "tightest": _tightest(site, breaker_safety.full_draw_w(site, run_w)),
            "tiers": tiers_against_weights(site, settings),
            "findings": [asdict(each) for each in findings],
        }
    )


def _tightest(site: Site, power_w: F64) -> list[dict[str, Any]]:
    """The device of each level that is fullest."""
    limits, trip_s = site.limits, breaker_safety.trip_times_s(site, power_w)
    rating_w, of_each = limits.rating_w[: limits.real], np.array(limits.levels[: limits.real])
    load = power_w / rating_w
    levels = (np.flatnonzero((of_each == at) & np.isfinite(rating_w)) for at in LIMIT_LEVELS)
    return [
        {
            "device": limits.names[device],
            "level": limits.levels[device],
            "power_w": power_w[device],
            "rating_w": rating_w[device],
            "load": load[device],
            "trip_s": trip_s[device],
        }
        for device in (each[load[each].argmax()] for each in levels if len(each))
    ]
