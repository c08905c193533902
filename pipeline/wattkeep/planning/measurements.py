"""What a run measured, minute by minute, for `plan headroom`; and what it could not."""

import numpy as np
import pandas as pd

from wattkeep.model.arrays import F64, Bools
from wattkeep.model.errors import InputError
from wattkeep.model.messages.frames import Throttle
from wattkeep.model.names import counted
from wattkeep.model.topology.site import Site
from wattkeep.model.units import format_seconds, format_watts
from wattkeep.planning.headroom import MeasuredMinutes
from wattkeep.store.queries.power import first_whole_window
from wattkeep.store.reading import Moment, Run

_MINUTE_S = 60
# The P70 of fewer readings says little.
_MIN_SECONDS = 15
_DAY_MINUTES = 1440
_NAMED = 3


def read_measured(
    run: Run, start: Moment | None, end: Moment | None, cap_w: float | None
) -> tuple[MeasuredMinutes, list[str]]:
    """`cap_w` is the limit that was in force, where hosts did not say. Raises InputError."""
    site, tree = run.site, run.site.tree
    racks = pd.Index([tree.names[rack] for rack in tree.racks])
    rows = run.table("p70", start=start, end=end)
    rows = rows[rows["seconds"] >= min(_MIN_SECONDS, rows["seconds"].max())]
    if rows.empty:
        remedy = "give a run with power. A live one stores each clock minute once that has ended"
        if start is not None or end is not None:
            remedy = "widen --start and --end to hold the start of a clock minute of the run"
        raise InputError(f"{run.path}: no rack has a reading in that time; {remedy}")
    minutes = pd.Index(sorted(set(rows["tick"])))

    def by_minute(frame: pd.DataFrame, key: str, column: str, names: pd.Index, how: str) -> F64:
        grouped = frame.groupby([frame["tick"] // _MINUTE_S * _MINUTE_S, key])[column].agg(how)
        return grouped.unstack().reindex(index=minutes, columns=names).to_numpy(np.float64, True)

    rows = rows.assign(factor=rows["corrected_w"] / rows["mean_w"].where(rows["mean_w"] > 0))
    factor = pd.DataFrame(by_minute(rows, "rack", "factor", racks, "max"))
    # No correction has been learnt in the first minute, so it takes that of the next.
    factor = factor.mask((factor - 1).abs() < 1e-5).bfill()
    p70_w = by_minute(rows, "rack", "p70_w", racks, "max") * factor.fillna(1).to_numpy()

    power = run.table("power", start=start, end=end)
    peak_w = by_minute(power, "device", "peak_7s_w", pd.Index(site.limits.names), "max")
    uncorrected = factor.isna().all().to_numpy() & (tree.psus[tree.racks] > 0)
    peak_w[:, tree.racks[tree.psus[tree.racks] > 0]] = np.nan

    lowest_w, highest_w = np.full((2, *p70_w.shape), np.nan if cap_w is None else cap_w)
    held, changed = np.ones(p70_w.shape, np.bool_), frozenset[int]()
    jobs = run.table("job", start=start, end=end).dropna(subset="applied_w")
    if len(jobs):
        jobs = jobs.assign(held=(jobs["throttle"].astype(int) & Throttle.CAP.value) > 0)
        names = pd.Index(sorted(set(jobs["job"])))
        asked = ("applied_w", "min"), ("applied_w", "max"), ("held", "max")
        by_job = [by_minute(jobs, "job", column, names, how) for column, how in asked]
        # Hosts that give no reasons at all have not said that they run free.
        by_job[2] = by_job[2] if jobs["held"].any() else np.ones_like(by_job[2])
        lowest_w, highest_w, flags = _for_racks(run, by_job, names, racks, minutes)
        held = flags != 0
        if site.platforms.is_mixed:
            # A job's limit may be in the watts of another platform, which are never more.
            highest_w = np.full(p70_w.shape, np.nan)
        # A peak from before a cut would be laid to the lower cap. Those racks count as held.
        changes = run.table("cap", start=start, end=end)["tick"] // _MINUTE_S * _MINUTE_S
        changed = frozenset(np.flatnonzero(minutes.isin(changes)).tolist())
    unknowns = _unknowns(site, p70_w, racks, uncorrected, run.settings.results.p70_s)
    if len(jobs) and jobs["held"].any():
        unknowns.append(
            "What capped GPUs would have drawn: they count as wanting all of any higher cap, so "
            "such a stretch gives a bound. An uncapped one gives a figure."
        )
    if changed:
        unknowns.append(
            f"Which cap the peaks of {counted(len(changed), 'minute')} belong to, since caps moved "
            "in them. They count in each device's power, and are left out of the safe cap."
        )
    if not len(jobs) and cap_w is None and site.platform:
        unknowns.append(
            "The limit that the GPUs had: no host reported one, so they are taken to have run at "
            f"{format_watts(site.platform.max_cap)}. If it was lower, the safe cap is too high; "
            "give --measured-at."
        )
    is_whole = power["tick"] + power["span_s"] > first_whole_window(run)
    seen = power[is_whole & (power["covered_s"] > 0)].groupby("device")["peak_7s_w"].max()
    peaks_w = {str(name): float(power_w) for name, power_w in seen.items()}
    arrays = p70_w, peak_w, lowest_w, highest_w, held
    return MeasuredMinutes(site, *arrays, changed, peaks_w), unknowns


def _for_racks(
    run: Run, by_job: list[F64], jobs: pd.Index, racks: pd.Index, minutes: pd.Index
) -> F64:
    """The lowest limit, highest limit and flag of every job that each rack held in each minute.

    Where it is not known which jobs those were, of all the jobs.
    """
    reducers = np.fmin, np.fmax, np.fmax
    whole = [each.reduce(figures, axis=1) for each, figures in zip(reducers, by_job, strict=True)]
    result = np.repeat(np.array(whole)[:, :, None], len(racks), axis=2)
    placed = run.table("job_rack").sort_values(["rack", "tick"])
    moves = placed[["rack", "tick"]].drop_duplicates()
    moves["until"] = moves.groupby("rack")["tick"].shift(-1).fillna(np.inf)
    placed = placed.merge(moves)
    rack, job = (
        racks.get_indexer(pd.Index(placed["rack"])),
        jobs.get_indexer(pd.Index(placed["job"])),
    )
    since, until = placed["tick"].to_numpy(), placed["until"].to_numpy()
    for row, minute in enumerate(minutes):
        on = (since < minute + _MINUTE_S) & (until > minute) & (rack >= 0) & (job >= 0)
        for own, each, figures in zip(result[:, row], reducers, by_job, strict=True):
            known = np.full(len(racks), np.nan)
            each.at(known, rack[on], figures[row, job[on]])
            np.copyto(own, known, where=~np.isnan(known))
    return result


def _unknowns(site: Site, p70_w: F64, racks: pd.Index, uncorrected: Bools, row_s: int) -> list[str]:
    tree, found = site.tree, []
    if len(p70_w) * row_s < _DAY_MINUTES * _MINUTE_S:
        span = format_seconds(len(p70_w) * row_s)
        found.append(f"Any other load: the run covers about {span}, and no busier hour.")
    if len(missing := racks[np.flatnonzero(np.isnan(p70_w).any(axis=0))]):
        named = ", ".join(missing[:_NAMED]) + (" and others" if len(missing) > _NAMED else "")
        found.append(
            f"What {len(missing):,} of {len(racks):,} racks drew in some minutes ({named}): they "
            "count at their worst case."
        )
    if not np.isfinite(tree.max_cap_w[tree.gpus > 0]).all() or not site.gpus:
        found.append("Any cap: the hardware is unknown. Replay with a --site that has a platform.")
    if uncorrected.all() or not tree.psus.any():
        found.append(
            "The sensors' error: no meter above them has corrected them, and PSUs and BMCs can "
            "read a tenth high or low."
        )
    if not np.isfinite([*tree.rating_w, site.limit_w]).any():
        found.append("Any headroom above the racks: nothing there has a rating.")
    return found
