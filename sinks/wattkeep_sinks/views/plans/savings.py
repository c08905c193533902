"""`report savings` as an answer."""

from typing import Any

from wattkeep.model.messages.frames import Origin
from wattkeep.model.names import counted
from wattkeep.model.units import format_seconds, format_watts
from wattkeep.planning.growth.work_lost import CURVE_ERROR
from wattkeep.planning.savings import MODEL_ERROR, SAFE_CAP_ERROR
from wattkeep_sinks.views.answer import Answer, Plot, PlotSeries
from wattkeep_sinks.views.findings import PROVENANCE, Verdict, figure
from wattkeep_sinks.views.listings import Cell, Listing

SAVINGS_ASSUMPTIONS = [
    "Work is modelled from the platform's speed curve, for GPUs that were at work. A job that was "
    "shed does none. Restarts, the network and jobs' own curves are not counted.",
    "A GPU that a cap held wanted all of its usual limit. The range also covers that it wanted no "
    f"more than it had, and a cap that costs {CURVE_ERROR:.0%} more or less than the curve says.",
    "The best static cap is the safe cap of `plan headroom`, found with hindsight; the range "
    f"covers one {SAFE_CAP_ERROR:.0%} higher. The cap for any load could have been set beforehand.",
    f"The range allows the run's own loss to be off by a further {MODEL_ERROR:.0%} of itself.",
    "All work counts alike. Strict priorities give up some of it to keep the highest one fast.",
    "At nameplate, each GPU is budgeted at its highest limit, and racks are filled only as far as "
    "that fits. A site that plans for the loss of a feed then keeps the whole reserve.",
]
_BASELINES = {
    "static": "Best static cap",
    "static_for_any_load": "Static cap for any load",
    "nameplate": "Built for nameplate",
}


def savings_answer(figures: dict[str, Any]) -> Answer:
    origin = Origin(figures["origin"])
    scope = (
        f"{counted(figures['gpus'], 'GPU')}, {format_seconds(figures['duration_s'])} "
        f"from {figures['start']}"
    )
    provenance = PROVENANCE[origin] + " In shadow: no cap was applied." * figures["shadow"]
    return Answer(
        f"savings of {figures['title']}",
        origin.value,
        provenance,
        scope,
        _verdict(figures),
        [_baselines(figures)],
        [_plot(figures)],
        figures["assumptions"],
        figures["unknowns"],
    )


def _verdict(figures: dict[str, Any]) -> Verdict:
    if harm := figures["harm"]:
        return Verdict(f"{harm}. No saving is claimed for such a run", "critical")
    static, more_gpus = figures["static"], figures["nameplate"]["more_gpus"]
    capacity = f"{counted(more_gpus, 'GPU')} more than at nameplate"
    if not more_gpus:
        capacity = "no more GPUs than at nameplate"
    if (gain := static["work_gain"]) is None:
        return Verdict(f"No static cap is safe for this load. The site has {capacity}", "warning")
    work = f"{abs(gain):.1%} {'more' if gain > 0 else 'less'} work than"
    if not round(gain, 3):
        work = "The same work as"
    text = f"{work} the best static cap ({_range(static)}), with {capacity}"
    return Verdict(text, "warning" if round(gain, 3) < 0 else "good")


def _range(baseline: dict[str, Any]) -> str:
    return " to ".join(figure(each, "{:+z.1%}") for each in baseline["work_gain_range"])


def _baselines(figures: dict[str, Any]) -> Listing:
    own = "This run", f"{figures['gpus']:,}", f"{figures['work']:.1%}", "–", "–", "–"
    rows: list[tuple[Cell, ...]] = [own]
    for key, name in _BASELINES.items():
        each = figures[key]
        rows.append(
            (
                f"{name}, {format_watts(each['cap_w'])}" if each.get("cap_w") else name,
                f"{each['gpus']:,}",
                figure(each["work"], "{:.1%}"),
                figure(each["work_gain"], "{:+z.1%}"),
                _range(each),
                figure(each["worth_gpus"], "{:+z,.0f}"),
            )
        )
    caption = "Work is a share of what all the site's GPUs would do uncapped."
    columns = "Way", "GPUs", "Work", "This run's gain", "Range", "Worth, in GPUs"
    return Listing("Against other ways", caption, columns, rows, (1, 2, 3, 4, 5))


def _plot(figures: dict[str, Any]) -> Plot:
    names = ["This run", "Best static", "Any load", "Nameplate"]
    work = [figures["work"], *(figures[key]["work"] for key in _BASELINES)]
    series = [PlotSeries("work", names, work, "bars")]
    return Plot("Work", "Modelled.", "name", "share", series, y_range=(0, 1.02))
