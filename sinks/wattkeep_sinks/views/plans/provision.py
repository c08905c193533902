"""`plan provision` as figures and as an answer."""

import math
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from wattkeep.model.errors import InputError
from wattkeep.model.names import counted, first_few
from wattkeep.model.topology.limits import Redundancy
from wattkeep.model.units import format_watts
from wattkeep.planning.provision import Option, Plan, doubts, provision
from wattkeep_sinks.views.answer import Answer, Plot, PlotSeries
from wattkeep_sinks.views.findings import Verdict
from wattkeep_sinks.views.listings import Cell, Listing

_SHARES_LISTED = (0.6, 0.7, 0.8, 0.9)
_REDUNDANCY = {
    Redundancy.RESERVE: "With any one board lost, every device and line is within its limit.",
    Redundancy.SHED: (
        "With any one board lost, the others hold until a cap lands at the default settings, and "
        "caps can bring them within their limits. That costs work for as long as it lasts."
    ),
}


def provision_figures(plans: Sequence[Plan], measured_curve: bool) -> dict[str, Any]:
    """The first plan is the one asked for, and the others are set against it."""
    plan, question = plans[0], plans[0].question
    sensitivity = []
    for words, moved in doubts(question):
        try:
            sensitivity.append({"assumption": words, **_headline(provision(moved))})
        except InputError:
            sensitivity.append({"assumption": words, "best_cap_w": None, "gpus": 0, "gain": None})
    return {
        "platform": question.platform.name,
        "budget_w": question.budget_w,
        "site": question.site.name if question.site else None,
        **_headline(plan),
        "racks": plan.best.racks,
        "working_gpus": plan.best.gpus * (1 - question.loads.spares),
        "speed": plan.best.speed,
        "throughput": plan.best.throughput,
        "near_best_w": plan.near_best_w,
        "baseline": asdict(plan.baseline),
        "sensitivity": sensitivity,
        "platforms": [
            {"platform": each.question.platform.name, **_headline(each), **_against(each, plan)}
            for each in plans
        ],
        **_redundancy(plan),
        "replaces": _replaces(plan),
        "loads": asdict(question.loads),
        "assumptions": _assumptions(plans, measured_curve),
    }


def _replaces(plan: Plan) -> dict[str, int] | None:
    """The site's racks that are not of the platform, whose places the plan fills anew."""
    site, platform = plan.question.site, plan.question.platform
    if not site or plan.question.own_racks:
        return None
    tree = site.tree
    is_like = (tree.gpus == platform.gpus_per_rack) & (tree.max_cap_w == platform.max_cap)
    if not (other := (tree.gpus > 0) & ~is_like).any():
        return None
    return {"racks": int(other.sum()), "gpus": int(tree.gpus[other].sum()), "site_gpus": site.gpus}


def _redundancy(plan: Plan) -> dict[str, Any]:
    """For a site that plans for the loss of a feed: what fits in each way of doing so."""
    if not (site := plan.question.site) or site.redundancy is None:
        return {}
    modes = []
    for mode in Redundancy:
        try:
            other = provision(replace(plan.question, site=replace(site, redundancy=mode)))
            work = other.best.throughput / plan.best.throughput
            modes.append({"redundancy": mode, **_headline(other), "relative_throughput": work})
        except InputError:
            none = {"best_cap_w": None, "gpus": 0, "gain": None, "relative_throughput": 0}
            modes.append({"redundancy": mode, **none})
    return {"redundancy": site.redundancy, "redundancies": modes, "empty_places": plan.empty_places}


def _headline(plan: Plan) -> dict[str, Any]:
    return {"best_cap_w": plan.best.cap_w, "gpus": plan.best.gpus, "gain": plan.gain}


def _against(plan: Plan, first: Plan) -> dict[str, float | None]:
    own, theirs = (each.question.platform.relative_speed for each in (plan, first))
    scale = 1.0 if plan is first else own / theirs if own and theirs else math.nan
    return {
        "relative_throughput": scale * plan.best.throughput / first.best.throughput,
        "relative_throughput_uncapped": scale * plan.baseline.throughput / first.best.throughput,
    }


def _assumptions(plans: Sequence[Plan], measured_curve: bool) -> list[str]:
    question = plans[0].question
    platform, loads = question.platform, question.loads
    beside = format_watts(platform.rack_load)
    said = [
        "Speed follows your curve, in straight lines between its points."
        if measured_curve
        else "Speed follows the platform's curve. The built-in curves are fitted to a few "
        "published points, so measure your own jobs and give --curve.",
        f"The limit is for {platform.name}. Other platforms take the one that slows them as much, "
        "and their work counts by their `relative_speed`."
        if question.own_racks
        else f"A rack holds {platform.gpus_per_rack} GPUs and {beside} more.",
        f"Network takes {format_watts(loads.network_w)} a GPU (--network), cooling "
        f"{loads.cooling:.1%} on top (--cooling), and conversion {loads.conversion:.1%} "
        "(--conversion).",
        f"Working GPUs draw {loads.draw:.0%} of their limit (--draw), {loads.spares:.1%} of GPUs "
        f"are idle spares (--spares), and {loads.reserve:.1%} is left unplanned (--reserve).",
        "Throughput grows in step with GPUs. Their price and floor space are not counted.",
    ]
    if question.site:
        held = "what the site puts there" if question.own_racks else "one rack of the platform"
        said.append(
            f"Each rack of {question.site.name} is a place for {held}. The loads "
            "on its boards stay, however many places are filled."
        )
        if question.site.redundancy:
            said.append(_REDUNDANCY[question.site.redundancy])
    if len(plans) > 1:
        speeds = (
            f"{each.name} {f'{each.relative_speed:g}' if each.relative_speed else 'unknown'}"
            for each in (plan.question.platform for plan in plans)
        )
        said.append(
            f"Uncapped, one GPU does this much work (--relative-speed): {', '.join(speeds)}."
        )
    return said


def provision_answer(plans: Sequence[Plan], figures: dict[str, Any]) -> Answer:
    plan, question = plans[0], plans[0].question
    best, top = plan.best, format_watts(plan.baseline.cap_w)
    outcome = f"no rack fits at {top}"
    if plan.gain is not None:
        outcome = f"{plan.gain:.1%} more work than at {top}" if plan.gain else "no cap does better"
    if replaced := figures["replaces"]:
        outcome += (
            f". That takes out {counted(replaced['racks'], 'rack')} of other hardware, with "
            f"{replaced['gpus']:,} of the {replaced['site_gpus']:,} GPUs that stand"
        )
    budget = format_watts(question.budget_w) if math.isfinite(question.budget_w) else None
    scope = (
        question.platform.name,
        budget,
        f"within {question.site.name}" if question.site else None,
    )
    listings = [_limits(plan), _sensitivity(figures["sensitivity"])]
    if modes := figures.get("redundancies"):
        listings.insert(1, _modes(modes, figures))
    if len(plans) > 1:
        listings.insert(1, _platforms(figures["platforms"]))
    return Answer(
        "plan provision",
        "modelled",
        "Modelled: every figure follows from the assumptions below, and none from hardware.",
        ", ".join(filter(None, scope)),
        Verdict(
            f"{counted(best.gpus, 'GPU')} at {format_watts(best.cap_w)}: {outcome}",
            "warning" if replaced else "good",
        ),
        listings,
        [_plot(plans)],
        figures["assumptions"],
    )


def _percent(share: float | None) -> str:
    return "–" if share is None else f"{share:+z.1%}"


def _limits(plan: Plan) -> Listing:
    def row(option: Option) -> tuple[Cell, ...]:
        base = plan.baseline.throughput
        return (
            format_watts(option.cap_w) + " (best)" * (option == plan.best),
            f"{option.racks:,}",
            f"{option.gpus:,}",
            f"{option.speed:.1%}",
            _percent(option.throughput / base - 1 if base else None),
        )

    round_w = (round(plan.baseline.cap_w * share / 50) * 50 for share in _SHARES_LISTED)
    options = sorted({plan.best, plan.baseline, *map(plan.at, round_w)}, key=lambda o: o.cap_w)
    low, high = map(format_watts, plan.near_best_w)
    caption = f"Limits from {low} to {high} come within 1% of the best."
    columns = ("Limit", "Racks", "GPUs", "Speed", "Work")
    return Listing("GPU limits", caption, columns, [row(each) for each in options], (1, 2, 3, 4))


def _headline_cells(figures: dict[str, Any]) -> tuple[str, ...]:
    cap = format_watts(figures["best_cap_w"]) if figures["best_cap_w"] else "none fits"
    return cap, f"{figures['gpus']:,}", _percent(figures["gain"])


def _sensitivity(moved: Sequence[dict[str, Any]]) -> Listing:
    rows: list[tuple[Cell, ...]] = [(each["assumption"], *_headline_cells(each)) for each in moved]
    columns = ("If", "Best limit", "GPUs", "Gain")
    return Listing("How far the answer moves", "One change at a time.", columns, rows, (1, 2, 3))


def _modes(modes: Sequence[dict[str, Any]], figures: dict[str, Any]) -> Listing:
    rows: list[tuple[Cell, ...]] = [
        (str(each["redundancy"]), *_headline_cells(each), f"{each['relative_throughput']:.2f}×")
        for each in modes
    ]
    empty = first_few(figures["empty_places"]) or "no place"
    caption = f"Work is against {figures['redundancy']}, which leaves {empty} empty."
    columns = ("Redundancy", "Best limit", "GPUs", "Gain", "Work")
    return Listing("If a feed may be lost", caption, columns, rows, (1, 2, 3, 4))


def _platforms(platforms: Sequence[dict[str, Any]]) -> Listing:
    def times(ratio: float) -> str:
        return "unknown" if math.isnan(ratio) else f"{ratio:.2f}×"

    rows: list[tuple[Cell, ...]] = [
        (each["platform"], *_headline_cells(each), times(each["relative_throughput"]))
        for each in platforms
    ]
    caption = f"Each at its own best limit. Work is against {platforms[0]['platform']}."
    columns = ("Platform", "Best limit", "GPUs", "Gain", "Work")
    return Listing("Platforms on this budget", caption, columns, rows, (1, 2, 3, 4))


def _plot(plans: Sequence[Plan]) -> Plot:
    series = [
        PlotSeries(
            each.question.platform.name,
            each.cap_w.tolist(),
            (each.throughput / (each.baseline.throughput or each.best.throughput)).tolist(),
        )
        for each in plans
    ]
    best, highest = plans[0].best, max(max(filter(None, each.y)) for each in series)
    return Plot(
        "Work for the budget",
        "GPUs that fit × the speed of each, against the same platform at its highest limit.",
        "watts",
        "share",
        series,
        "GPU limit",
        x_marks=[(best.cap_w, f"best, {format_watts(best.cap_w)}")],
        y_range=(0.6 * highest, 1.03 * highest),
    )
