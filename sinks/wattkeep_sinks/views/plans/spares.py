"""The answer of `plan spares`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from wattkeep.model.names import counted
from wattkeep.model.units import format_seconds
from wattkeep.planning.spares import SparesOutcome, SparesPlan
from wattkeep_sinks.summary.job_totals import TIMES
from wattkeep_sinks.views.answer import Answer, Plot, PlotSeries
from wattkeep_sinks.views.findings import Verdict
from wattkeep_sinks.views.listings import Cell, Listing

_DAY_S = 86_400


def spares_figures(plan: SparesPlan, asked: Sequence[int]) -> dict[str, Any]:
    """The headline is for the first count that was asked for, or else for the best."""
    curve = [_figures(plan.outcome(spares)) for spares in range(plan.most_down + 1)]
    best = max(curve, key=lambda each: each["effective_node_share"])["spares"]
    doubling = (2**power for power in range(plan.most_down.bit_length()))
    listed = sorted({0, *doubling, best, plan.most_down, *asked})
    log = plan.log
    return {
        "log": {"path": log.source, "faults": len(log.faults), "nodes": log.nodes},
        "span_s": log.span_s,
        "nodes": plan.nodes,
        "checkpoint_s": plan.checkpoint_s,
        "restart_s": plan.restart_s,
        **_figures(plan.outcome(asked[0] if asked else best)),
        "without_spares": curve[0],
        "best_spares": best,
        "most_down": plan.most_down,
        "options": [_figures(plan.outcome(spares)) for spares in listed],
        "curve": {
            key: [each[key] for each in curve]
            for key in ("spares", "effective_share", "effective_node_share")
        },
        "assumptions": _assumptions(plan),
        "unknowns": _unknowns(plan),
    }


def spares_answer(figures: dict[str, Any]) -> Answer:
    log, spares = figures["log"], figures["spares"]
    verdict = f"Effective training time is {figures['effective_share']:.1%} with "
    if spares:
        without = figures["without_spares"]["effective_share"]
        verdict += f"{counted(spares, 'spare node')}, and {without:.1%} with none"
    else:
        verdict += "no spares"
    span_s = figures["span_s"]
    span = f"{span_s / _DAY_S:.1f} days" if span_s >= 2 * _DAY_S else format_seconds(span_s)
    return Answer(
        "plan spares",
        "modelled",
        f"Modelled: a job of {counted(figures['nodes'], 'node')} is run against the log's faults.",
        f"{Path(log['path']).name}, {counted(log['faults'], 'fault')} on "
        f"{counted(log['nodes'], 'node')} in {span}",
        Verdict(verdict, "good"),
        [_options(figures)],
        [_plot(figures)],
        figures["assumptions"],
        figures["unknowns"],
    )


def _figures(outcome: SparesOutcome) -> dict[str, Any]:
    return {
        "spares": outcome.spares,
        "effective_share": outcome.effective_share,
        "effective_node_share": outcome.effective_node_share,
        **{key: getattr(outcome.ledger, key) for key in ("interruptions", *TIMES)},
    }


def _options(figures: dict[str, Any]) -> Listing:
    rows: list[tuple[Cell, ...]] = [
        (
            f"{each['spares']:,}" + " (best)" * (each["spares"] == figures["best_spares"]),
            f"{each['effective_share']:.1%}",
            f"{each['effective_node_share']:.1%}",
            f"{each['interruptions']:,}",
            *(f"{each[key] / figures['span_s']:.1%}" for key in TIMES[1:]),
        )
        for each in figures["options"]
    ]
    columns = ("Spares", "Effective", "Per node", "Interruptions", "Lost", "Restarts", "Waiting")
    caption = "Shares of the log's time. Per node counts the spares too, and picks the best."
    return Listing("Spare nodes", caption, columns, rows, tuple(range(1, len(columns))))


def _plot(figures: dict[str, Any]) -> Plot:
    curve = figures["curve"]
    return Plot(
        "Effective training time",
        f"At most {counted(figures['most_down'], 'node')} down at once; more spares add nothing.",
        "number",
        "share",
        [
            PlotSeries("of the job's time", curve["spares"], curve["effective_share"]),
            PlotSeries("per node, spares too", curve["spares"], curve["effective_node_share"]),
        ],
        "spare nodes",
        [(figures["best_spares"], "best")],
        y_range=(0, 1.02),
    )


def _assumptions(plan: SparesPlan) -> list[str]:
    return [
        f"The job needs all its nodes, and saves a checkpoint, at no cost, after every "
        f"{format_seconds(plan.checkpoint_s)} of training.",
        "A node that goes down, even for an instant, loses the job its work since then. Nodes "
        "that go down together are one interruption, and so are overlapping faults of one node.",
        f"A restart takes {format_seconds(plan.restart_s)}, and begins once no more nodes are "
        "down than there are spares. A fault during a restart begins it again.",
        "Any spare can stand in for any node, and then fails as that node does in the log. A "
        "repaired node becomes a spare, and spares do not fail while they stand by.",
        *plan.log.notes,
    ]


def _unknowns(plan: SparesPlan) -> list[str]:
    return [
        f"How many nodes the log watched: it names only the {plan.log.nodes:,} that failed. It is "
        f"taken to cover exactly the job's {plan.nodes:,}. If it covers more, the job would meet "
        "fewer faults; if fewer, more.",
        "How fast repairs would be with a job waiting for them: they take as long as in the log.",
    ]
