"""What `plan headroom` says of more racks, as plain values."""

from typing import Any

import numpy as np

from wattkeep.model.errors import InputError, unknown
from wattkeep.planning.growth.more_racks import Growth
from wattkeep.planning.growth.moves import best_moves
from wattkeep.planning.growth.places import Place, Rows, by_kind
from wattkeep.planning.headroom import Headroom
from wattkeep.schema.settings import Settings

_UNKNOWN: dict[str, Any] = {
    **dict.fromkeys(("platform", "rack_level", "gpus_per_rack", "more_racks", "more_gpus")),
    **dict.fromkeys(("more_racks_at_most", "at_full_draw", "with_dimmer")),
    "places": [],
    "limited_by": [],
}


def growth_figures(
    headroom: Headroom, settings: Settings, max_loss: float, platform: str | None = None
) -> dict[str, Any]:
    """Each kind of rack is tried alone. The figures of the one that fits most GPUs, or of
    `platform`, also stand at the top.

    Raises InputError if no rack is of `platform`.
    """
    rows = Rows(headroom)
    places = rows.places()
    kinds = by_kind(places)
    if platform is not None and platform not in (names := [kind.platform for kind in kinds]):
        raise InputError(f"--platform: {unknown('platform', platform, [*filter(None, names)])}")
    cap_w = np.minimum(headroom.max_cap_w, settings.dimmer.gpu_limit_w or np.inf)
    sure, at_most = Growth(headroom, rows, settings, cap_w), None
    if headroom.is_bound(cap_w):
        at_most = Growth(headroom.wanting_no_more(), rows, settings, cap_w)

    def option(own: list[Place]) -> dict[str, Any]:
        kind = own[0].kind
        found: dict[str, Any] = _UNKNOWN | {
            "platform": kind.platform or None,
            "rack_level": kind.level,
        }
        # Nothing can be said of a place that is under no rating, or of racks that drew nothing.
        if not (own := [each for each in own if len(each.rows)]):
            return found
        if not any(np.nansum(sure.demand.peak_rack_w[:, each.racks]) for each in own):
            return found
        found |= sure.with_no_controller(own)
        if headroom.caps_known:
            found["gpus_per_rack"], found["at_full_draw"] = kind.gpus, sure.at_full_draw(own)
            found["with_dimmer"] = sure.with_dimmer(own, max_loss) | {"more_racks_at_most": None}
        if at_most:
            found["more_racks_at_most"] = at_most.with_no_controller(own)["more_racks"]
            most = at_most.with_dimmer(own, max_loss)["more_racks"]
            found["with_dimmer"]["more_racks_at_most"] = most
        return found

    def rank(each: dict[str, Any]) -> tuple[bool, int, int]:
        dimmed = (each["with_dimmer"] or {}).get("more_gpus", 0)
        return platform not in (None, each["platform"]), -(each["more_gpus"] or 0), -dimmed

    options = sorted(map(option, kinds.values()), key=rank)
    fits = [fit for each in options for fit in (each, each["with_dimmer"]) if fit]
    return (options[0] if options else _UNKNOWN) | {
        "is_bound": any((x["more_racks_at_most"] or 0) > (x["more_racks"] or 0) for x in fits),
        "max_loss": max_loss,
        "options": options,
        "moves": best_moves(rows, places, sure.demand),
    }
