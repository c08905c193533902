"""Conditions of racks that have lost PSUs or a feed."""

from collections.abc import Iterator

import numpy as np

from wattkeep.core.power.dimmer import Dimmer
from wattkeep.core.power.dimmer_reporter import name_some
from wattkeep.core.power.sensing.metering import Metering
from wattkeep.model.arrays import Bools
from wattkeep.model.messages.conditions import Condition, Severity
from wattkeep.model.topology.platform_mix import PlatformMix
from wattkeep.model.units import format_watts
from wattkeep.schema.settings import Settings


def rack_conditions(
    metering: Metering, dimmer: Dimmer, mix: PlatformMix, settings: Settings, told: Bools
) -> Iterator[tuple[int, Condition]]:
    """The PSUs of the shelves in `told` are left to another alert."""
    if not metering.psu_failed.any():
        return
    layout, claims = metering.layout, dimmer.claims
    failed = np.flatnonzero(metering.psu_failed)
    failed = failed[~told[layout.tree.psu_shelf[failed]]]
    for rack in np.unique(layout.psu_rack[failed]).tolist():
        name = layout.tree.names[rack]
        psus = [
            layout.psu_name(p).rpartition("/")[2] for p in failed[layout.psu_rack[failed] == rack]
        ]
        left = format_watts(metering.limit_w[rack] if metering.degraded[rack] else 0)
        summary = f"{name} has lost {name_some(psus)}, and can draw {left}."
        yield rack, Condition("capacity-lost", name, Severity.WARNING, summary)
        if not mix.platforms:
            continue
        first, last = np.searchsorted(claims.device, [rack, rack + 1])
        job = claims.job[first:last]
        run_w = dimmer.run_w[job]
        cap_w = np.minimum(dimmer.demand_w[first:last], run_w)
        scale = claims.slots.max_cap_w[job], claims.slots.scale[job]
        lost = 1 - mix.speed(cap_w, *scale) / mix.speed(run_w, *scale)
        if len(job) and lost.max() > settings.dimmer.drain_slowdown:
            worst = int(lost.argmax())
            summary = (
                f"{name} holds {claims.slots.jobs[job[worst]].name} to "
                f"{format_watts(cap_w[worst])} a GPU, which costs the whole job about "
                f"{lost[worst]:.0%} of its speed. Drain the rack."
            )
            yield rack, Condition("drain-rack", name, Severity.CRITICAL, summary)
