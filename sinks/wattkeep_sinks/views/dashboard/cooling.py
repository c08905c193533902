"""Cooling: the latest PUE, WUE and heat, the hottest loops, and the racks that are held down."""

from collections import defaultdict
from typing import Any

from wattkeep.model.topology.site import SITE
from wattkeep.model.units import format_seconds
from wattkeep_sinks.views.dashboard.moment import Moment
from wattkeep_sinks.views.explain.stretches import Facts
from wattkeep_sinks.views.findings import Finding, figure
from wattkeep_sinks.views.listings import ROWS_LISTED
from wattkeep_sinks.views.report import cooling

# A rollup comes when it has ended. One that is older than the last two says nothing of the present.
_LATEST = """
SELECT * FROM efficiency WHERE device = ?1 AND tick <= ?2 AND tick + 2 * span_s >= ?2
ORDER BY tick DESC LIMIT 1
"""
_HELD = """
SELECT * FROM (SELECT *, max(tick) FROM thermal_cap WHERE tick <= ? GROUP BY rack)
WHERE cap_w IS NOT NULL ORDER BY cap_w, rack LIMIT ?
"""
_ADVICE = "SELECT * FROM advice WHERE tick = (SELECT max(tick) FROM advice WHERE tick <= ?)"


def cooling_view(moment: Moment, _name: str) -> dict[str, Any]:
    run, tick = moment.run, moment.tick
    if not run.has_table("efficiency"):
        return {"findings": _findings(moment, None), "charts": None, "listings": []}
    latest = next(iter(run.rows(_LATEST, SITE, tick)), None)
    is_high = any(alert["rule"] == "high-pue" for alert in moment.alerts)
    listings = [
        cooling.advice_listing(run.rows(_ADVICE, tick) if is_high else ()),
        cooling.thermal_cap_listing(run.rows(_HELD, tick, ROWS_LISTED), "As at their last change."),
    ]
    if latest:
        caption = f"Means over {format_seconds(latest['span_s'])}."
        listings.append(cooling.loop_listing(run, latest["tick"], latest["tick"], caption))
    return {
        "findings": _findings(moment, latest),
        "charts": cooling.cooling_charts(run, *moment.charted),
        "listings": listings,
    }


def _findings(moment: Moment, latest: Facts | None) -> list[Finding]:
    now: Facts = latest or defaultdict(lambda: None)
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
