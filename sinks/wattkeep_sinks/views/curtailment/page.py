"""A curtailment's figures as a page and as a CSV."""

import csv
import io
import math

from wattkeep.model.messages.frames import Origin
from wattkeep.model.units import format_seconds, format_watts
from wattkeep_sinks.views.answer import Answer, Plot, PlotSeries
from wattkeep_sinks.views.compliance.wording import PROVENANCE
from wattkeep_sinks.views.curtailment.figures import Figures
from wattkeep_sinks.views.findings import Verdict, figure
from wattkeep_sinks.views.listings import ROWS_LISTED, Cell, Listing

_BASELINES = {
    "given": "The baseline was given.",
    "hour": "The baseline is the mean in the hour that ends 30 minutes before the start: "
    "{measured} of readings from {start} to {end}.",
    "before": "The run lacks the usual hour, so the baseline is the mean of what it has from "
    "before the event: {measured} of readings from {start} to {end}.",
    "none": "The run has no readings from before the event, so there is no baseline. "
    "Give one with --baseline.",
}


def curtailment_answer(figures: Figures) -> Answer:
    baseline = figures["baseline"]
    scope = [figures["id"], f"{figures['start']} to {figures['end']}"]
    return Answer(
        f"curtailment of {figures['title']}",
        figures["origin"],
        PROVENANCE[Origin(figures["origin"])],
        " · ".join(filter(None, scope)),
        _verdict(figures),
        [_overview(figures), *([_jobs(figures)] if figures["jobs"] else [])],
        [_plot(figures)],
        [
            "A second is held if the whole site was measured, and its 7 s mean was at or under the "
            f"target. A pass takes {100 * figures['min_held']:g}% of the seconds.",
            _BASELINES[baseline["method"]].format(
                measured=format_seconds(baseline["measured_s"]), **baseline
            ),
            "The energy shed is the baseline less the power, over the seconds that were measured.",
        ],
    )


def intervals_csv(figures: Figures) -> str:
    text, rows = io.StringIO(), figures["intervals"]
    writer = csv.DictWriter(text, [*rows[0], "origin"])
    writer.writeheader()
    writer.writerows(row | {"origin": figures["origin"]} for row in rows)
    return text.getvalue()


def _share(share: float) -> str:
    """Rounded down, so that only all of the time reads as 100%."""
    return f"{math.floor(share * 1000) / 10:g}%"


def _verdict(figures: Figures) -> Verdict:
    held = f"held under {format_watts(figures['target_w'])} for {_share(figures['held_share'])}"
    if figures["ok"]:
        return Verdict(f"Pass: the site was {held} of the time", "good")
    unseen = figures["measured_share"] < 1
    seen = f", and measured for {_share(figures['measured_share'])}" * unseen
    return Verdict(f"Fail: the site was {held} of the time{seen}", "critical")


def _overview(figures: Figures) -> Listing:
    def watts(key: str) -> str:
        return "unknown" if figures[key] is None else format_watts(figures[key])

    after_s = figures["reached_after_s"]
    reached = f"after {format_seconds(after_s)}" if after_s else "by the start"
    rows: list[tuple[Cell, ...]] = [
        ("Target", watts("target_w")),
        ("Baseline", watts("baseline_w")),
        ("Mean power", watts("mean_w")),
        ("Highest 7 s mean", watts("peak_7s_w")),
        ("Target reached", "never" if after_s is None else reached),
        ("Time held", _share(figures["held_share"])),
        ("Time measured", _share(figures["measured_share"])),
        ("Energy shed", figure(figures["shed_kwh"], "{:,.1f} kWh")),
    ]
    if figures["by"]:
        rows.append(("Ordered by", figures["by"]))
    return Listing("The event", "", ("Figure", "Value"), rows, (1,))


def _jobs(figures: Figures) -> Listing:
    rows: list[tuple[Cell, ...]] = [
        (
            job["job"],
            *(format_seconds(job[key]) for key in ("capped_s", "stopped_s")),
            figure(job["gpu_hours_lost"], "{:,.1f}"),
        )
        for job in figures["jobs"][:ROWS_LISTED]
    ]
    caption = "Modelled, and for every cap in that time. Restarts are not counted."
    columns = "Job", "Capped", "Stopped", "GPU-hours lost"
    return Listing("Cost to each job", caption, columns, rows, (1, 2, 3))


def _plot(figures: Figures) -> Plot:
    rows = figures["intervals"]
    minutes = [i * figures["interval_s"] / 60 for i in range(len(rows))]
    series = [
        PlotSeries(name, minutes, [row[key] for row in rows])
        for name, key in (("Mean", "mean_w"), ("Highest 7 s mean", "peak_7s_w"))
    ]
    marks = [(figures[f"{x}_w"], x) for x in ("target", "baseline") if figures[f"{x}_w"]]
    top_w = 1.1 * max(figures["peak_7s_w"], *(power_w for power_w, _ in marks))
    caption = f"In intervals of {format_seconds(figures['interval_s'])}."
    x_title = "minutes from the start"
    return Plot(
        "The site's power", caption, "number", "watts", series, x_title, (), marks, (0, top_w)
    )
