"""`schedule run` as figures and as an answer."""

from collections.abc import Callable, Mapping, Sequence
from statistics import fmean
from typing import Any

from wattkeep.model.messages.frames import Origin
from wattkeep.model.names import counted
from wattkeep.model.units import format_seconds, format_watts
from wattkeep.planning.placement.simulation import PlacementOutcome, PlacementTrial
from wattkeep_sinks.views.answer import Answer, Plot, PlotSeries, Unit
from wattkeep_sinks.views.findings import Verdict
from wattkeep_sinks.views.listings import Cell, Listing

_KEYS = (
    *("gpu_allocation", "fragmentation", "power_w", "failure_rate", "expected_failure_rate"),
    *("wait_s", "completion_s", "decision_us", "tasks", "unplaced", "gpus_over_trigger"),
)
_COLUMNS: dict[str, tuple[str, Callable[[float], str]]] = {
    "gpu_allocation": ("Allocated", "{:.2%}".format),
    "fragmentation": ("Fragments", "{:.1%}".format),
    "power_w": ("Power", format_watts),
    "failure_rate": ("Failed", "{:.2%}".format),
    "wait_s": ("Wait", "{:,.1f} s".format),
    "completion_s": ("Done in", "{:,.0f} s".format),
    "gpus_over_trigger": ("At risk", "{:,.0f}".format),
    "decision_us": ("Decision", "{:,.0f} µs".format),
}
_EXAMPLES = 3


def _means(outcomes: Sequence[PlacementOutcome]) -> dict[str, float | None]:
    known = {key: [v for o in outcomes if (v := getattr(o, key)) is not None] for key in _KEYS}
    return {key: fmean(values) if values else None for key, values in known.items()}


def schedule_answer(
    trial: PlacementTrial,
    outcomes: Mapping[str, Sequence[PlacementOutcome]],
    made_up: Sequence[str],
) -> tuple[Answer, dict[str, Any]]:
    """The figures at the top are those of the last policy."""
    policies = {name: _means(own) for name, own in outcomes.items()}
    name, runs = [*policies][-1], len(next(iter(outcomes.values())))
    last, gpus = policies[name], sum(node.gpus for node in trial.nodes)
    examples = [
        {"task": task.name, "node": choice.node, "gpus": choice.gpus, "reason": choice.reason}
        for task, choice in outcomes[name][0].placed[-_EXAMPLES:]
    ]
    figures = {
        "origin": Origin.SIMULATED,
        "policy": name,
        **last,
        **{"load": trial.load, "seed": trial.seed, "runs": runs, "duration_s": trial.duration_s},
        **{"nodes": len(trial.nodes), "gpus": gpus, "policies": policies, "choices": examples},
        "assumptions": _assumptions(trial, made_up),
    }
    span = format_seconds(trial.duration_s) if trial.duration_s else "no departures"
    scope = counted(len(trial.nodes), "node"), counted(gpus, "GPU"), f"load {trial.load:g}", span
    outcome = f"{name} allocates {last['gpu_allocation']:.1%} of the GPUs"
    if trial.duration_s:
        outcome += f", and {last['failure_rate']:.2%} of starts fail"
    reasons: list[tuple[Cell, ...]] = [
        (t.name, c.node, c.reason) for t, c in outcomes[name][0].placed[-_EXAMPLES:]
    ]
    answer = Answer(
        "schedule run",
        Origin.SIMULATED.value,
        "Simulated: only the decision times are measured.",
        ", ".join([*scope, counted(runs, "seed")]),
        Verdict(outcome, "good"),
        [
            _listing(trial, policies),
            Listing(f"Some choices of {name}", "", ("Task", "Node", "Why"), reasons),
        ],
        _plots(trial, outcomes),
        _assumptions(trial, made_up),
    )
    return answer, figures


def _assumptions(trial: PlacementTrial, made_up: Sequence[str]) -> list[str]:
    said = [f"The {' and '.join(made_up)} are made up."] if made_up else []
    said.append("A GPU, or a CPU of 32 threads, draws its full power once any of it is allocated.")
    if trial.duration_s is None:
        return [*said, "Tasks come in random order, none leaves, and one that has no room is lost."]
    return [
        *said,
        "Tasks are drawn from the list, arrive at random, and last from a minute to a day.",
        f"An average idle node fails every {format_seconds(trial.mtbf_s)} (--mtbf), a full one 8 "
        "times as often, and some far more than others. That is much more than in life.",
        "A failed node is out for 30 min. Its tasks start again from their last half hour.",
    ]


def _listing(trial: PlacementTrial, policies: Mapping[str, Mapping[str, float | None]]) -> Listing:
    keys = [key for key in _COLUMNS if all(each[key] is not None for each in policies.values())]
    keys = [key for key in keys if trial.duration_s or key != "failure_rate"]
    rows: list[tuple[Cell, ...]] = [
        (name, *(_COLUMNS[key][1](each[key] or 0) for key in keys))
        for name, each in policies.items()
    ]
    caption = "Means over time." if trial.duration_s else "At the end."
    if "gpus_over_trigger" in keys:
        caption += " At risk are GPUs in use, at the end, under a device that Dimmer would cap."
    columns = ("Policy", *(_COLUMNS[key][0] for key in keys))
    return Listing("Policies", caption, columns, rows, tuple(range(1, len(columns))))


def _plots(trial: PlacementTrial, outcomes: Mapping[str, Sequence[PlacementOutcome]]) -> list[Plot]:
    along: tuple[Unit, str] = (
        ("seconds", "time") if trial.duration_s else ("share", "GPUs asked for")
    )
    wanted: tuple[tuple[str, Unit], ...] = (
        ("Allocation", "share"),
        ("Fragmentation", "share"),
        ("Power", "watts"),
    )
    courses = {name: own[0].course for name, own in outcomes.items()}
    return [
        Plot(
            title,
            f"With seed {trial.seed}.",
            along[0],
            unit,
            [
                PlotSeries(name, [p[0] for p in own], [p[i] for p in own])
                for name, own in courses.items()
            ],
            along[1],
        )
        for i, (title, unit) in enumerate(wanted, 1)
    ]
