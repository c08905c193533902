"""`plan headroom` as an answer."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from wattkeep.model.messages.frames import Origin
from wattkeep.model.names import counted, first_few
from wattkeep.model.topology.devices import level_noun
from wattkeep.model.topology.limits import LIMIT_LEVELS
from wattkeep.model.units import format_seconds, format_watts
from wattkeep.planning.headroom import Headroom
from wattkeep_sinks.views.answer import Answer, Plot, PlotSeries
from wattkeep_sinks.views.findings import PROVENANCE, Verdict
from wattkeep_sinks.views.listings import Cell, Listing
from wattkeep_sinks.views.plans.growth import GROWTH_ASSUMPTIONS, growth_listings, growth_sentence

_LISTED = 6
_NAMED = 3
_LEVELS = {
    "site": "site",
    "building": "buildings",
    **{level: f"{level_noun(level)}s" for level in LIMIT_LEVELS},
    "utility": "utility feeds",
}
_OUTCOMES = {
    "trips": "would trip",
    "overloaded": "would be over its limit",
    "braked": "would be braked",
    "dark": "would go dark",
}


def headroom_assumptions(trigger: float) -> list[str]:
    return [
        f"Safe means that no device's 7 s mean passes {trigger:.0%} of its limit (dimmer.trigger) "
        "in any minute of the run, with no controller.",
        "A device draws the corrected P70 of its racks, or its 7 s peak if that is more. At "
        "another cap, 1% of that peak is taken for noise.",
        "A GPU gains a watt for each watt of a cap that held it, and loses nothing until the cap "
        "is under its draw. Both err on the safe side.",
        "What a rack draws beside its GPUs, and the loads on boards, are as in the site file.",
        "When a feed is lost, its racks move to their other feed, as far as the PSUs there carry.",
        *GROWTH_ASSUMPTIONS,
    ]


def headroom_answer(headroom: Headroom, figures: dict[str, Any]) -> Answer:
    """`figures` are as in the JSON, with None for what is unknown."""
    origin, site = Origin(figures["origin"]), headroom.site
    provenance = "Replayed data." if origin is Origin.REPLAYED else PROVENANCE[origin]
    listings = [*growth_listings(figures), _overview(figures), _devices(figures["devices"])]
    listings.append(_feed_loss(figures["feed_loss"]))
    gpus = [counted(site.gpus, "GPU")] if headroom.caps_known else []
    return Answer(
        "plan headroom",
        origin.value,
        provenance,
        ", ".join([site.name, *gpus, counted(figures["minutes"], "clock minute")]),
        _verdict(headroom, figures),
        [each for each in listings if each.rows],
        [*_cap_plot(headroom, figures), _load_plot(headroom, figures["devices"])],
        figures["assumptions"],
        figures["unknowns"],
    )


def _watts(power_w: float | None) -> str:
    if power_w is None:
        return "unknown"
    return format_watts(power_w) if power_w >= 0 else f"-{format_watts(-power_w)}"


def _verdict(headroom: Headroom, figures: dict[str, Any]) -> Verdict:
    cap = _cap_verdict(headroom, figures)
    parts, tone = [growth_sentence(figures), cap.text], cap.tone
    for each in figures["devices"][:1]:
        if each["load"] is None:
            parts.insert(0, f"What {each['device']} drew is unknown")
            tone = "critical" if tone == "critical" else "warning"
        elif each["headroom_w"] < 0:
            parts.insert(0, f"{each['device']} went {_watts(-each['headroom_w'])} over its limit")
            tone = "critical"
    return Verdict(". ".join(filter(None, parts)), tone)


def _cap_verdict(headroom: Headroom, figures: dict[str, Any]) -> Verdict:
    cap_w, limiting = figures["safe_cap_w"], figures["limiting"]
    if not headroom.caps_known:
        return Verdict("No safe cap can be given, since the hardware is unknown", "warning")
    if cap_w is None:
        return Verdict(f"No cap is low enough for {first_few(limiting, _NAMED)}", "critical")
    if not limiting:
        return Verdict(f"This load needs no cap: it is safe at {_watts(cap_w)} a GPU", "good")
    cap = "at least " * _is_bound(figures) + _watts(cap_w)
    return Verdict(f"The highest safe cap is {cap}, set by {limiting[0]}", "good")


def _is_bound(figures: dict[str, Any]) -> bool:
    return bool((figures["safe_cap_at_most_w"] or 0) > figures["safe_cap_w"])


def _overview(figures: dict[str, Any]) -> Listing:
    rows: list[tuple[Cell, ...]] = [
        ("The site at its highest, by P70 or 7 s mean", _watts(figures["power_w"]))
    ]
    if figures["safe_cap_w"] is not None:
        full_w, stranded = figures["full_draw_cap_w"], _watts(figures["stranded_w"])
        bound = f" (a bound; at most {_watts(figures['safe_cap_at_most_w'])})" * _is_bound(figures)
        rows += [
            ("Highest safe cap for this load", _watts(figures["safe_cap_w"]) + bound),
            ("For any load, by the site file", "none" if full_w is None else _watts(full_w)),
            ("If load were spread evenly", _watts(figures["balanced_cap_w"])),
            ("Stranded by imbalance", f"{stranded} ({figures['stranded_share']:.1%})"),
        ]
    if figures["limiting"]:
        rows.append(("What sets the limit", first_few(figures["limiting"], _NAMED)))
    return Listing("Headroom", "", ("What", "Figure"), rows)


def _devices(devices: Sequence[dict[str, Any]]) -> Listing:
    # The tightest of each level, so that hundreds of racks do not crowd out their boards.
    seen: Counter[str] = Counter()
    rows: list[tuple[Cell, ...]] = []
    for each in devices:
        seen[each["level"]] += 1
        if seen[each["level"]] <= _NAMED:
            load = "unknown" if each["load"] is None else f"{each['load']:.1%}"
            watts = map(_watts, (each["power_w"], each["limit_w"], each["headroom_w"]))
            cap = "–" if each["safe_cap_w"] is None else _watts(each["safe_cap_w"])
            rows.append((each["device"], *watts, load, cap))
    caption = "The tightest of each level, at the higher of its racks' P70 and its 7 s mean."
    caption += f" The JSON has all {len(devices):,}." * (len(rows) < len(devices))
    columns = ("Device", "Power", "Limit", "Headroom", "Load", "Its safe cap")
    return Listing("Devices", caption, columns, rows, (1, 2, 3, 4, 5))


def _feed_loss(found: Sequence[dict[str, Any]]) -> Listing:
    def outcome(each: dict[str, Any]) -> str:
        return f"trips in {format_seconds(each['trip_s'])}" if each["trip_s"] else each["outcome"]

    kinds = Counter(each["outcome"] for each in found)
    shown = [
        each
        for kind in kinds
        for each in [one for one in found if one["outcome"] == kind][: _LISTED // len(kinds)]
    ]
    rows: list[tuple[Cell, ...]] = [
        (
            each["device"],
            each["lost"],
            _watts(each["power_w"]),
            _watts(each["limit_w"]),
            outcome(each),
        )
        for each in shown
    ]
    counts = "; ".join(f"{count:,} {_OUTCOMES[kind]}" for kind, count in kinds.items())
    caption = f"At the measured load, with no controller: {counts}."
    columns = ("Device", "If this is lost", "Would carry", "Can carry", "Outcome")
    return Listing("Losing a feed", caption, columns, rows, (2, 3))


def _cap_plot(headroom: Headroom, figures: dict[str, Any]) -> list[Plot]:
    if not headroom.caps_known:
        return []
    levels, rated = np.array(headroom.levels), np.isfinite(headroom.limit_w)
    load = headroom.at_cap_w / headroom.limit_w[:, None]
    series = [
        PlotSeries(name, headroom.grid_w.tolist(), load[own].max(axis=0).tolist())
        for level, name in _LEVELS.items()
        if (own := rated & (levels == level)).any()
    ]
    cap_w = figures["safe_cap_w"]
    plot = Plot(
        "The tightest device at each cap",
        "Power ÷ limit of whichever is fullest in each level, with one cap on every GPU.",
        "watts",
        "share",
        series,
        "GPU limit",
        x_marks=[] if cap_w is None else [(cap_w, f"safe, {_watts(cap_w)}")],
        y_marks=[(headroom.trigger, "trigger")],
    )
    return [plot]


def _load_plot(headroom: Headroom, devices: Sequence[dict[str, Any]]) -> Plot:
    series = []
    for level, name in _LEVELS.items():
        if loads := [each["load"] for each in devices if each["level"] == level]:
            series.append(
                PlotSeries(name, [(i + 0.5) / len(loads) for i in range(len(loads))], loads)
            )
    return Plot(
        "How evenly the load lies",
        "Power ÷ limit of each device at its highest. A flat line strands nothing.",
        "share",
        "share",
        series,
        "share of the level's devices, tightest first",
        y_marks=[(headroom.trigger, "trigger")],
    )
