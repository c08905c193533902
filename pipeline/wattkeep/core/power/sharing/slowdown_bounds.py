"""The alert for a job that is capped further than its `max_slowdown` allows."""

from collections.abc import Iterator, Sequence

import numpy as np

from wattkeep.core.power.arbiter import Arbiter
from wattkeep.core.power.sharing.speeds import speed_at
from wattkeep.core.power.slots import Slots
from wattkeep.model.arrays import F64, Bools
from wattkeep.model.messages.conditions import Condition, Severity
from wattkeep.model.messages.reports import Demand
from wattkeep.model.topology.hardware import Platform


def slowdown_conditions(
    slots: Slots,
    platforms: Sequence[Platform],
    bound: F64,
    arbiter: Arbiter,
    at_limit: Bools,
    demands: Sequence[Demand],
) -> Iterator[Condition]:
    """`bound` is each job's, as a share of its highest limit."""
    # Caps are rounded down to whole watts.
    share = (arbiter.cap_w + 1) / slots.max_cap_w
    for job in np.flatnonzero(at_limit & (share > 0) & (share < bound)).tolist():
        name, terms = slots.jobs[job].name, slots.jobs[job].terms
        if not (own := [each for each in demands if each.job == name]):
            continue
        speeds = speed_at(
            [share[job], arbiter.run_w[job] / slots.max_cap_w[job]],
            terms,
            platforms,
            slots.scale[job],
        )
        device = min(own, key=lambda each: each.cap_w).device
        summary = (
            f"{name} runs about {1 - speeds[0] / speeds[1]:.1%} slower, past its max_slowdown of "
            f"{100 * terms.max_slowdown:g}%, to protect {device}."
        )
        yield Condition("slowdown-exceeded", name, Severity.WARNING, summary)
