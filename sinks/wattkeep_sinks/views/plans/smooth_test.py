"""`smooth-test` as figures and as an answer."""

import math
from collections.abc import Sequence
from typing import Any

from wattkeep.model.smooth_trial import (
    MAX_FLOOR_ERROR,
    MAX_SLOWDOWN,
    MAX_SWING_LEFT,
    SENSOR_LAG_S,
    SWING_PERCENTILES,
    SmoothTrial,
    TrainingStretch,
)
from wattkeep.model.units import format_seconds, format_watts
from wattkeep_sinks.views.answer import Answer, Plot, PlotSeries
from wattkeep_sinks.views.findings import Verdict
from wattkeep_sinks.views.listings import Badge, Cell, Listing

_PLOTTED_STEPS = 3
_LEAST_PLOTTED_S = 3.0
_ASSUMPTIONS = (
    "The wait is a stand-in for an all-reduce: a kernel that spins on 16 SMs and moves no data. "
    "A real collective shares the GPU's memory and power with the fill; measure your own job too.",
    "Power is nvidia-smi's power.draw.instant. Its logs lie beside this page, for wattkeep replay.",
    f"Held is the mean of the readings taken at least {SENSOR_LAG_S * 1000:g} ms into a wait. A "
    f"swing is from percentile {SWING_PERCENTILES[0]} to {SWING_PERCENTILES[1]} of all readings.",
)


def smooth_test_answer(
    gpu_name: str, limit_w: float, trials: Sequence[SmoothTrial]
) -> tuple[Answer, dict[str, Any]]:
    floor_w = trials[0].floor_w
    answer = Answer(
        "smooth-test",
        "live",
        "Measured on this GPU.",
        f"{gpu_name}, limit {format_watts(limit_w)}, floor {format_watts(floor_w)}",
        _verdict(trials),
        [_listing(trials)],
        [_plot(each, limit_w) for each in trials],
        _ASSUMPTIONS,
    )
    figures = {
        "gpu": gpu_name,
        "limit_w": limit_w,
        "floor_w": floor_w,
        "ok": not any(each.misses for each in trials),
        "trials": [_figures(each) for each in trials],
    }
    return answer, figures


def _figures(trial: SmoothTrial) -> dict[str, Any]:
    measures = ("step_s", "mean_w", "swing_w", "waiting_w")
    return {
        "wait_s": trial.wait_s,
        "floor_error": trial.floor_error,
        "swing_left": trial.swing_left,
        "slowdown": trial.slowdown,
        "misses": trial.misses,
        "plain": {name: getattr(trial.plain, name) for name in measures},
        "filled": {name: getattr(trial.filled, name) for name in measures},
    }


def _verdict(trials: Sequence[SmoothTrial]) -> Verdict:
    missed = [
        f"{' and '.join(each.misses)} with waits of {format_seconds(each.wait_s)}"
        for each in trials
        if each.misses
    ]
    if missed:
        return Verdict(f"Missed: {'; '.join(missed)}", "warning")
    cut = 1 - max(each.swing_left for each in trials)
    slowdown = max(0, *(each.slowdown for each in trials))
    return Verdict(
        f"The floor holds: the swing falls by {cut:.0%} or more, and steps are at most "
        f"{slowdown:.1%} slower",
        "good",
    )


def _listing(trials: Sequence[SmoothTrial]) -> Listing:
    rows: list[tuple[Cell, ...]] = [
        (
            format_seconds(each.wait_s),
            format_seconds(each.plain.step_s),
            "not seen" if math.isnan(each.floor_error) else f"{each.filled.waiting_w:.0f} W",
            f"{each.plain.swing_w:.0f} to {each.filled.swing_w:.0f} W",
            f"{each.slowdown:+.1%}",
            f"{each.filled.mean_w * (1 + each.slowdown) / each.plain.mean_w - 1:+.0%}",
            Badge("missed", "warning") if each.misses else Badge("met", "good"),
        )
        for each in trials
    ]
    caption = (
        f"Targets: the floor held within {MAX_FLOOR_ERROR:.0%}, at most {MAX_SWING_LEFT:.0%} of "
        f"the swing left, and steps under {MAX_SLOWDOWN:.0%} slower."
    )
    columns = ("Wait", "Step", "Held", "Swing", "Step time", "Energy", "Targets")
    return Listing("Trials", caption, columns, rows, (0, 1, 2, 3, 4, 5))


def _plot(trial: SmoothTrial, limit_w: float) -> Plot:
    span_s = max(_PLOTTED_STEPS * trial.plain.step_s, _LEAST_PLOTTED_S)
    return Plot(
        f"Power with waits of {format_seconds(trial.wait_s)}",
        "",
        "seconds",
        "watts",
        [_series("plain", trial.plain, span_s), _series("filled", trial.filled, span_s)],
        y_marks=[(trial.floor_w, "floor")],
        y_range=(0, 1.1 * limit_w),
    )


def _series(name: str, stretch: TrainingStretch, span_s: float) -> PlotSeries:
    since_s = stretch.time_s - stretch.wait_ends[0]
    shown = (since_s >= 0) & (since_s <= min(span_s, stretch.wait_ends[-1] - stretch.wait_ends[0]))
    return PlotSeries(name, since_s[shown].round(3).tolist(), stretch.power_w[shown].tolist())
