"""What a run's caps gained against one fixed cap, and against building for nameplate power.

Work is modelled: each job's GPUs, times the platform's speed at the limit that they had, against
that at what they wanted. What a held GPU wanted is unknown, and the speed curve is rough. So each
figure is worked out at both ends of both, which gives its range.
"""

from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from wattkeep.model.arrays import F64, I64
from wattkeep.model.errors import InputError
from wattkeep.model.messages.frames import Throttle
from wattkeep.model.units import format_seconds, format_time
from wattkeep.planning.growth.demand import demand_at
from wattkeep.planning.growth.places import Rows
from wattkeep.planning.growth.work_lost import CURVE_ERROR
from wattkeep.planning.headroom import Headroom
from wattkeep.planning.measurements import read_measured
from wattkeep.store.queries.grid import curtailments
from wattkeep.store.queries.jobs import sheds
from wattkeep.store.queries.power import power_ticks
from wattkeep.store.reading import Run
from wattkeep.store.shadow import shadow_ticks

SAFE_CAP_ERROR = 0.02
"""The safe cap errs low, by up to about this much against a search in the simulator."""
MODEL_ERROR = 0.1
"""Assumed, of the work lost: rollups hide steps, checkpoints and the first seconds of a cut."""
_IDLE = 1.5
"""A job that draws under this many times a GPU's idle power is not at work."""


class _Spans(NamedTuple):
    """A row for each rollup of each job that was at work."""

    gpu_s: F64
    scale: I64
    """The platform in whose watts the job's figures are."""
    run_w: F64
    """Its limit while nothing is wrong."""
    limit_w: F64
    least_wanted_w: F64
    most_wanted_w: F64


def read_savings(run: Run) -> dict[str, Any]:
    """What cannot be known is NaN. Raises InputError if the run cannot tell what a cap costs."""
    measured, unknowns = read_measured(run, None, None, None)
    headroom = Headroom(measured, run.settings.dimmer.trigger_share)
    if not headroom.caps_known or not run.site.platform:
        raise InputError(
            f"{run.path}: the hardware is unknown, and so is what a cap costs; replay with a "
            "--site that has a platform"
        )
    ticks = power_ticks(run)
    lost = run.table("alert").query("rule == 'power-lost'")["subject"]
    if curtailments(run, ticks):
        unknowns.append("What a static cap would have lost in the run's curtailment.")
    shadow = shadow_ticks(run, ticks)
    if shadow and shadow != [ticks]:
        unknowns.append(
            f"What the caps would really have cost in the {format_seconds(sum(map(len, shadow)))} "
            "in shadow, when none was applied. Those that were decided count."
        )
    return {
        **{"run": str(run.path), "title": run.title, "origin": run.origin.value},
        "shadow": shadow == [ticks],
        "start": format_time(ticks.start),
        "duration_s": len(ticks),
        "harm": f"{lost.iloc[0]} lost power" if len(lost) else None,
        **_work(run, headroom),
        "unknowns": unknowns,
    }


def _work(run: Run, headroom: Headroom) -> dict[str, Any]:
    site = run.site
    spans = _spans(run)
    offered_s = spans.gpu_s.sum() + _stopped_gpu_s(run)
    if not spans.gpu_s.any():
        raise InputError(f"{run.path}: no job's GPUs were seen at work; give a run with some")

    def work(cap_w: F64, wanted_w: F64, steepness: float) -> float:
        mix, highest_w = site.platforms, site.platforms.max_cap_w[spans.scale]
        had, wanted = (mix.speed(x, highest_w, spans.scale) for x in (cap_w, wanted_w))
        return float(np.average(np.minimum(had / wanted, 1) ** steepness, weights=spans.gpu_s))

    def fixed_w(cap_w: float) -> F64:
        caps_w = np.full(len(spans.scale), cap_w)
        return np.minimum(
            site.platforms.convert(caps_w, site.platforms.main, spans.scale), spans.run_w
        )

    def highest_w(found: Headroom, power_w: F64) -> float:
        return float(found.safe_caps_w(power_w).min())

    static_w = highest_w(headroom, headroom.at_cap_w)
    any_load_w = highest_w(headroom, headroom.full_draw_w)
    # If held GPUs wanted no more, a fixed cap could be as high as the limit that they were held at.
    free_w = np.fmax(static_w, np.fmin(_highest_held_w(run, spans), spans.run_w.max()))
    demands = [(spans.most_wanted_w, static_w * each) for each in (1, 1 + SAFE_CAP_ERROR)]
    demands.append((spans.least_wanted_w, free_w))
    standing, nameplate = site.gpus, _nameplate_gpus(headroom)
    cases = []
    for (wanted_w, cap_w), steepness in product(demands, (1, 1 - CURVE_ERROR, 1 + CURVE_ERROR)):
        own = work(spans.limit_w, wanted_w, steepness) * spans.gpu_s.sum() / offered_s
        static, any_load = (work(fixed_w(x), wanted_w, steepness) for x in (cap_w, any_load_w))
        cases.append((own, static, any_load, nameplate / standing or np.nan))
    own_work, *others = np.transpose(cases)

    def against(other: F64) -> dict[str, Any]:
        gain, error = own_work / other - 1, MODEL_ERROR * (1 - own_work)
        return {
            "work": other[0],
            "work_gain": gain[0],
            "work_gain_range": [(gain - error).min(), (gain + error).max()],
            "worth_gpus": (own_work[0] - other[0]) * standing,
        }

    return {
        "gpus": standing,
        "gpu_hours": offered_s / 3600,
        "work": own_work[0],
        "work_range": [own_work.min(), own_work.max()],
        "static": {"cap_w": static_w, "gpus": standing, **against(others[0])},
        "static_for_any_load": {"cap_w": any_load_w, "gpus": standing, **against(others[1])},
        "nameplate": {"gpus": nameplate, "more_gpus": standing - nameplate, **against(others[2])},
    }


def _spans(run: Run) -> _Spans:
    site, mix = run.site, run.site.platforms
    jobs = run.table("job").dropna(subset="draw_w")
    placed = run.table("job_rack")
    of_rack = pd.Series(mix.of_devices(site.tree), site.tree.names)
    scales = placed["rack"].map(of_rack).groupby(placed["job"]).min()
    scale = jobs["job"].map(scales).fillna(mix.main).to_numpy(np.int64)
    draw_w, cap_w, applied_w, gpus, span_s = (
        jobs[name].to_numpy(np.float64)
        for name in ("draw_w", "cap_w", "applied_w", "gpus", "span_s")
    )
    run_w = np.full(len(jobs), run.settings.dimmer.gpu_limit_w or np.inf)
    run_w = np.minimum(run_w, mix.max_cap_w[scale])
    # Where caps were decided and not applied, as in a replay, the decision counts.
    limit_w = np.fmin(np.fmin(np.where(cap_w > 0, cap_w, np.nan), applied_w), run_w)
    is_held = (jobs["throttle"].to_numpy(np.int64) & Throttle.CAP.value) > 0
    # Hosts that give no reasons at all have not said that they run free.
    is_held = (is_held | ~is_held.any()) & (applied_w < np.inf)
    least_w = np.clip(np.where(is_held & (draw_w > 0.9 * applied_w), applied_w, draw_w), 1, run_w)
    most_w = np.where(is_held, run_w, least_w)
    gpu_s = gpus * span_s * (draw_w > _IDLE * mix.idle_w[scale])
    return _Spans(gpu_s, scale, run_w, limit_w, least_w, most_w)


def _highest_held_w(run: Run, spans: _Spans) -> float:
    """In the watts of the site's own platform. NaN if no GPU was held under its usual limit."""
    mix, is_held = (
        run.site.platforms,
        (spans.least_wanted_w < spans.most_wanted_w) & (spans.gpu_s > 0),
    )
    held_w = mix.convert(spans.least_wanted_w, spans.scale, mix.main)[is_held]
    return float(np.fmax.reduce(held_w, initial=np.nan))


def _stopped_gpu_s(run: Run) -> int:
    stopped = (each for each in sheds(run) if each.stopped is not None)
    end = power_ticks(run).stop
    return sum(each.gpus * max((each.end or end) - (each.stopped or 0), 0) for each in stopped)


def _nameplate_gpus(headroom: Headroom) -> int:
    """Of those that stand, how many fit if each is budgeted at its highest limit.

    Each rack is filled to the share that its tightest limit allows, with any one board lost if
    the site plans for that.
    """
    tree, rows = headroom.site.tree, Rows(headroom)
    full, routes = demand_at(headroom, rows, headroom.max_cap_w), rows.routes()
    own_w = np.zeros(len(tree))
    own_w[tree.racks] = full.rack_w[0] * (tree.gpus[tree.racks] > 0)
    racks_w = np.abs(routes.load(own_w, len(rows.names)))
    fits = 1 - np.maximum(full.row_w[0] - rows.limit_w, 0) / np.maximum(racks_w, 1)
    filled = np.ones(len(tree))
    np.minimum.at(filled, routes.source, np.maximum(fits, 0)[routes.limit])
    return int(filled @ tree.gpus + 1e-6)
