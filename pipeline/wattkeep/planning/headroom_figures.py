"""The figures of `plan headroom`, as plain values."""

import math
from typing import Any

import numpy as np

from wattkeep.model.arrays import F64
from wattkeep.planning.breaker_safety import trip_times_s
from wattkeep.planning.headroom import Headroom

# Devices whose own safe cap is this near the lowest would bind next.
_LIMITING_WITHIN_W = 10


def headroom_figures(headroom: Headroom) -> dict[str, Any]:
    """What cannot be known is NaN or None."""
    caps_w = np.full(len(headroom.names), np.nan)
    figures: dict[str, Any] = dict.fromkeys(
        ("safe_cap_w", "full_draw_cap_w", "balanced_cap_w", "stranded_w", "stranded_share")
    )
    figures["safe_cap_at_most_w"] = None
    figures |= {"limiting": [], "power_w": headroom.power_w[-1]}
    if headroom.caps_known:
        caps_w = headroom.safe_caps_w(headroom.at_cap_w)
        figures |= _caps(headroom, caps_w)
        if headroom.is_bound(headroom.rack_caps_w(caps_w.min(keepdims=True))[:, 0]):
            free = headroom.wanting_no_more()
            figures["safe_cap_at_most_w"] = free.safe_caps_w(free.at_cap_w).min()
    rows = zip(
        *(headroom.names, headroom.levels, headroom.limit_w),
        *(headroom.power_w, headroom.peak_7s_w, caps_w),
        strict=True,
    )
    devices = [
        {
            "device": name,
            "level": level,
            "limit_w": limit_w,
            "power_w": power_w,
            "peak_7s_w": peak_w,
            "headroom_w": limit_w - power_w,
            "load": power_w / limit_w,
            "safe_cap_w": cap_w,
        }
        for name, level, limit_w, power_w, peak_w, cap_w in rows
        if math.isfinite(limit_w)
    ]
    devices.sort(key=lambda each: -np.nan_to_num(each["load"], nan=np.inf))
    return figures | {"devices": devices, "feed_loss": _feed_loss(headroom)}


def _caps(headroom: Headroom, caps_w: F64) -> dict[str, Any]:
    highest_w, safe_w = headroom.grid_w[-1], caps_w.min()
    full_w = headroom.safe_caps_w(headroom.full_draw_w).min()
    if np.isnan(safe_w):
        hopeless = [headroom.names[i] for i in np.flatnonzero(np.isnan(caps_w))]
        return {"limiting": hopeless}
    order = np.argsort(caps_w, kind="stable")
    near = order[(caps_w[order] <= safe_w + _LIMITING_WITHIN_W) & (caps_w[order] < highest_w)]
    balanced_w = max(headroom.balanced_cap_w(), safe_w)
    could_w = headroom.power_at(balanced_w)[-1]
    stranded_w = could_w - headroom.power_at(safe_w)[-1]
    return {
        "safe_cap_w": int(safe_w),
        "full_draw_cap_w": None if np.isnan(full_w) else int(full_w),
        "balanced_cap_w": int(balanced_w),
        "stranded_w": stranded_w,
        "stranded_share": stranded_w / could_w,
        "limiting": [headroom.names[i] for i in near],
    }


def _feed_loss(headroom: Headroom) -> list[dict[str, Any]]:
    """At the measured load, before any cap lands. Those that trip soonest come first."""
    site, tree = headroom.site, headroom.site.tree
    own_w = tree.load_w.copy()
    own_w[tree.racks] = np.nan_to_num(headroom.rack_w)
    limits = site.limits
    power_w, lost = limits.losses.worst(own_w)
    trip_s = trip_times_s(site, power_w)
    is_over = (power_w > limits.rating_w[: limits.real]) & ~tree.is_rack[
        limits.device[: limits.real]
    ]
    found = [
        {
            "device": limits.names[i],
            "outcome": "trips" if np.isfinite(trip_s[i]) else "overloaded",
            "lost": tree.names[lost[i]],
            "power_w": power_w[i],
            "limit_w": limits.rating_w[i],
            "trip_s": trip_s[i],
        }
        for i in np.argsort(trip_s, kind="stable")
        if lost[i] >= 0 and is_over[i]
    ]
    for rack in tree.racks:
        device = tree.devices[rack]
        psus_left = device.psus - device.psus // len(device.feeds)
        left_w = psus_left * device.psu_rating_w if device.psus else math.inf
        outcome, left_w = ("braked", left_w) if len(device.feeds) > 1 else ("dark", 0.0)
        # Losing a head takes all under it, which is no news.
        if outcome == "dark" and tree.parent[tree.parent[rack]] < 0:
            continue
        if outcome == "dark" or own_w[rack] > left_w:
            figures = {"power_w": own_w[rack], "limit_w": left_w, "trip_s": None}
            found.append(
                {"device": device.name, "outcome": outcome, "lost": device.feeds[0], **figures}
            )
    return found
