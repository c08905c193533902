"""The cap that a hot or dry rack needs on its jobs.

A die stands above its supply temperature by about a multiple of its power. So a rack over the
limit is cut to

    level × (target − supply) / (die − supply)

Part of that rise comes from load that no cap moves, so a step falls short of the target and not
past it. A loop that has lost its flow does not wait for the heat: its racks are cut at once to the
share of full power that the flow which is left can carry.

Caps stand still between the band under the target and the limit. They rise by half of what the
same law allows, unless it allows full power, and only after the die has had time to follow the
last step. That is why they do not hunt. No cap rises while the flow is lost, or a sensor that has
spoken before is absent.
"""

import math
from dataclasses import dataclass

from wattkeep.model.messages.reports import Cause
from wattkeep.model.state import stored_as
from wattkeep.schema.settings.cooling import CoolingSettings

_TARGET_UNDER_C = 3.0
_BAND_C = 2.0
_MAX_RAISE = 0.12
# Where the supply is not measured. A low guess makes every step smaller.
_ASSUMED_SUPPLY_C = 20.0
# A cut takes this long to land and show. A die that still climbs then is cut again.
_LANDING_S = 10
_CLIMBING_C = 1.0
_FALLING_C = 0.3
# Smaller cuts are skipped, so that noise in a flow cannot ratchet a cap down.
_LEAST_CUT = 0.05


@dataclass(frozen=True, slots=True)
class RackState:
    """One sample of one rack. NaN is unknown. Watts are for one GPU."""

    die_c: float
    supply_c: float
    flow_share: float
    dry: bool
    blind: bool
    level_w: float
    applied_w: float
    """Zero if unknown."""
    min_cap_w: float
    max_cap_w: float


@stored_as("thermal_hold")
@dataclass(slots=True)
class Hold:
    """A rack that is, or has lately been, too hot or dry."""

    cap_w: float = math.inf
    cause: Cause = Cause.OVERHEAT
    changed_at: int = 0
    unsettled_at: int = 0
    """The last tick at which the rack was hot or dry."""
    changed_c: float = math.nan
    last_c: float = math.nan
    hottest_c: float = -math.inf


def steer(hold: Hold, tick: int, rack: RackState, settings: CoolingSettings) -> None:
    target_c = settings.max_die_c - _TARGET_UNDER_C
    supply_c = _ASSUMED_SUPPLY_C if math.isnan(rack.supply_c) else rack.supply_c
    scale = max(target_c - supply_c, 0) / max(rack.die_c - supply_c, 1)
    waited_s, cap_w, cause = tick - hold.changed_at, hold.cap_w, hold.cause
    if rack.dry or rack.blind or rack.die_c > target_c - _BAND_C:
        hold.unsettled_at = tick

    if rack.die_c > settings.max_die_c:
        climbing = rack.die_c > hold.changed_c + _CLIMBING_C
        is_due = math.isinf(cap_w) or waited_s >= (_LANDING_S if climbing else settings.settle_s)
        if is_due and not rack.die_c < hold.last_c - _FALLING_C:
            cap_w, cause = min(cap_w, rack.level_w) * scale, Cause.OVERHEAT
    if rack.dry and rack.flow_share * rack.max_cap_w < (1 - _LEAST_CUT) * cap_w:
        cap_w, cause = rack.flow_share * rack.max_cap_w, Cause.COOLANT
    if min(waited_s, tick - hold.unsettled_at) >= settings.settle_s and math.isfinite(cap_w):
        # Raise from the limit that hosts really hold: they climb more slowly than this cap could,
        # and the die's temperature reflects only their present limit.
        safe_w = min(cap_w, rack.applied_w or cap_w) * scale
        allowed_w = math.inf if math.isnan(rack.die_c) else (safe_w - cap_w) / 2
        allowed_w *= 2 if safe_w > rack.max_cap_w else 1
        cap_w += min(max(allowed_w, 0), _MAX_RAISE * rack.max_cap_w)

    cap_w = math.floor(max(cap_w, rack.min_cap_w)) if cap_w < rack.max_cap_w else math.inf
    if cap_w != hold.cap_w:
        hold.cap_w, hold.cause, hold.changed_at, hold.changed_c = cap_w, cause, tick, rack.die_c
    hold.last_c = rack.die_c
