"""A comparison of policies in words and as a page. The terminal uses the same words."""

from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import Any, TypeAlias

from wattkeep.model.load_trace import LoadTrace
from wattkeep.model.messages.frames import Origin
from wattkeep.model.names import counted
from wattkeep.model.units import format_seconds, format_watts
from wattkeep_sinks.views.document import offline_page
from wattkeep_sinks.views.findings import PROVENANCE, Verdict, tiers_sentence
from wattkeep_sinks.views.lines import Line, line
from wattkeep_sinks.views.listings import Badge

Comparison: TypeAlias = Mapping[str, Any]

_DEPLOYABLE = "none", "dimmer", "weights"
"""The static cap needs hindsight, and the other policies exist only in the simulator."""


def scope(comparison: Comparison) -> str:
    site, first, runs = comparison["site"], comparison["seed"], comparison["runs"]
    seeds = f"seed {first}" if runs == 1 else f"seeds {first} to {first + runs - 1}"
    duration = format_seconds(comparison["duration_s"])
    return f"{site['name']}, {counted(site['gpus'], 'GPU')}, {duration}, {seeds}"


def verdict(comparison: Comparison) -> Verdict:
    """The one sentence to read first. It is about Dimmer, whenever Dimmer ran."""
    policies = comparison["policies"]
    if (dimmer := policies.get("dimmer")) is None:
        if tripping := [name for name, figures in policies.items() if figures["breaker_trips"]]:
            return Verdict(f"Breakers tripped under {', '.join(tripping)}", "critical")
        return Verdict("No breaker tripped", "good")
    if trips := dimmer["breaker_trips"]:
        runs = f"{dimmer['runs_with_a_trip']} of {counted(comparison['runs'], 'run')}"
        return Verdict(f"{counted(trips, 'breaker')} tripped under Dimmer, in {runs}", "critical")
    if (gain := dimmer["gain_over_static"]) is None:
        return Verdict("Dimmer tripped no breaker", "good")
    if round(gain, 3) == 0:
        return Verdict("Dimmer tripped no breaker, and did the same work as a static cap", "good")
    work = f"{abs(gain):.1%} {'more' if gain > 0 else 'less'} work than a static cap"
    return Verdict(f"Dimmer tripped no breaker, and did {work}", "good" if gain > 0 else "warning")


def columns(comparison: Comparison) -> dict[str, list[str]]:
    """The table, with a cell for each policy. Columns with nothing to say are left out."""
    policies, runs = comparison["policies"].values(), comparison["runs"]

    def column(key: str, shown: Callable[[float], str]) -> list[str]:
        return [shown(each[key]) for each in policies if each[key] is not None]

    spread = [
        f"{100 * each['min_throughput']:.1f}-{each['max_throughput']:.1%}" for each in policies
    ]
    table = {
        "trips": column("breaker_trips", "{:,}".format),
        "runs tripped": column("runs_with_a_trip", lambda count: f"{count}/{runs}"),
        "worst heat": column("max_breaker_heat", "{:.0%}".format),
        "throughput": column("throughput", "{:.1%}".format),
        "over seeds": spread if runs > 1 else [],
        "over static": column("gain_over_static", "{:+z.1%}".format),
        "of oracle": column("share_of_oracle", "{:.1%}".format),
    }
    return {title: cells for title, cells in table.items() if cells}


def marks(comparison: Comparison) -> list[Badge | None]:
    """For each policy: whether it tripped a breaker, or did most work of those a site can run."""
    policies = comparison["policies"]
    safe = [
        name for name in policies if name in _DEPLOYABLE and not policies[name]["breaker_trips"]
    ]
    best = max(safe, key=lambda name: policies[name]["throughput"], default=None)
    best_mark, trip_mark = Badge("best to deploy", "good"), Badge("tripped", "critical")
    return [
        trip_mark if figures["breaker_trips"] else best_mark if name == best else None
        for name, figures in policies.items()
    ]


def notes(comparison: Comparison) -> list[str]:
    said = ["Throughput is against the same jobs uncapped. A breaker trips at a heat of 100%."]
    if static := comparison["policies"].get("static"):
        cap = format_watts(static["static_cap_w"]) + " on average" * (comparison["runs"] > 1)
        said.append(f"The static cap is {cap}, found for each seed with hindsight.")
        if platform := comparison.get("static_platform"):
            said[-1] += f" That is on {platform}. Other platforms are held to the same speed."
    if tiers := comparison.get("tiers"):
        said.append(tiers_sentence(tiers))
    return said


def comparison_page(comparison: Comparison, traces: Mapping[str, LoadTrace]) -> str:
    def drawn(values: list[float]) -> Line:
        return line(range(len(values)), values, [1] * len(values))

    table, scores = columns(comparison), comparison["scores"]
    badges = [asdict(each) if each else "" for each in marks(comparison)]
    views = {
        "title": f"compare {comparison['scenario']}",
        "origin": Origin.SIMULATED.value,
        "provenance": PROVENANCE[Origin.SIMULATED],
        "scope": scope(comparison),
        "verdict": asdict(verdict(comparison)),
        **{key: comparison[key] for key in ("seed", "duration_s", "trigger")},
        "table": {
            "title": "Policies",
            "caption": " ".join(notes(comparison)),
            "columns": ["policy", "", *table],
            "rows": list(zip(comparison["policies"], badges, *table.values(), strict=True)),
            "figures": list(range(2, len(table) + 2)),
        },
        "policies": [
            {
                "name": name,
                "description": figures["description"],
                "seeds": [score["seed"] for score in scores[name]],
                "throughput": [score["throughput"] for score in scores[name]],
                "heat": [score["peak_breaker_heat"] for score in scores[name]],
                "load": drawn(traces[name].load),
                "load_7s": drawn(traces[name].load_7s),
                "trips_s": traces[name].trips_s,
            }
            for name, figures in comparison["policies"].items()
        ],
    }
    return offline_page(f"compare {comparison['scenario']}", views, "comparison.js")
