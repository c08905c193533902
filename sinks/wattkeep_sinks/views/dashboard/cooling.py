"""Cooling: the latest PUE, WUE and heat, the hottest loops, and the racks that are held down."""

from collections import defaultdict
from typing import Any, cast

from wattkeep.model.units import format_seconds
from wattkeep.store.queries.cooling import EfficiencyRow, advice_at, efficiency_at, thermal_caps_at
from wattkeep_sinks.views.dashboard.moment import Moment
from wattkeep_sinks.views.findings import Finding, figure
from wattkeep_sinks.views.listings import ROWS_LISTED
from wattkeep_sinks.views.report import cooling


def cooling_view(moment: Moment, _name: str) -> dict[str, Any]:
    run, tick = moment.run, moment.tick
    latest = efficiency_at(run, tick)
    is_high = any(alert["rule"] == "high-pue" for alert in moment.alerts)
    held = thermal_caps_at(run, tick)[:ROWS_LISTED]
    listings = [
        cooling.advice_listing(advice_at(run, tick) if is_high else ()),
        cooling.thermal_cap_listing(held, "As at their last change."),
    ]
    if latest:
        caption = f"Means over {format_seconds(latest['span_s'])}."
        listings.append(
            cooling.loop_listing(run, range(latest["tick"], latest["tick"] + 1), caption)
        )
    return {
        "findings": _findings(moment, latest),
        "charts": cooling.cooling_charts(run, *moment.charted),
        "listings": listings,
    }


def _findings(moment: Moment, latest: EfficiencyRow | None) -> list[Finding]:
    now = latest or cast(EfficiencyRow, defaultdict(lambda: None))
    settings, watts = moment.settings.cooling, cooling.watts
    return [
        Finding(
            "Interim PUE",
            figure(now["pue"], "{:.3f}"),
            f"facility {watts(now['facility_w'])}; IT {watts(now['it_w'])}",
            "warning" if (now["pue"] or 0) > settings.max_pue else "plain",
        ),
        Finding(
            "Interim WUE",
            figure(now["wue_l_per_kwh"], "{:.3f} L/kWh"),
            f"water {figure(now['water_l_per_min'], '{:,.1f} L/min')}",
        ),
        Finding("Heat removed", watts(now["heat_w"]), "by the coolant loops"),
        Finding(
            "COP", figure(now["cop"], "{:.2f}"), f"pumps and chillers {watts(now['cooling_w'])}"
        ),
        Finding(
            "Hottest die",
            figure(now["die_c"], "{:.1f} °C"),
            f"limit {settings.max_die_c:g} °C",
            "warning" if (now["die_c"] or 0) > settings.max_die_c else "plain",
        ),
    ]
