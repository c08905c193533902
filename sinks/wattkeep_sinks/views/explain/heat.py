"""A cut that a hot or dry rack asked for: its readings, and those in words."""

from wattkeep.model.messages.reports import Cause
from wattkeep.model.messages.results import CapChange
from wattkeep.store.queries.cooling import heat_readings
from wattkeep.store.reading import Run
from wattkeep_sinks.views.explain.stretches import Facts

THERMAL_CAUSES = (Cause.OVERHEAT, Cause.COOLANT)


def heat_behind(run: Run, cut: CapChange) -> Facts | None:
    if cut.cause not in THERMAL_CAUSES:
        return None
    readings = heat_readings(run, cut.device, cut.tick)
    settings = run.settings.cooling
    return {**readings, "max_die_c": settings.max_die_c, "min_flow": settings.min_flow}


def heat_reason(cut: Facts) -> str:
    heat, rack = cut["heat"], cut["device"]
    if cut["cause"] == Cause.COOLANT and (share := heat["flow_share"]) is not None:
        if share < heat["min_flow"]:
            return (
                f"the coolant of {rack} flowed at {heat['flow_l_per_min']:.3g} L/min, {share:.0%} "
                f"of its design flow and under the least of {heat['min_flow']:.0%}."
            )
    elif heat["die_c"] is not None and heat["die_c"] > heat["max_die_c"]:
        return (
            f"the hottest GPU of {rack} was at {heat['die_c']:.1f} °C, over the limit of "
            f"{heat['max_die_c']:g} °C."
        )
    trouble = "losing its coolant flow" if cut["cause"] == Cause.COOLANT else "overheating"
    return f"{rack} was still being held down after {trouble}."
