"""Queries about devices and their power."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, TypedDict, cast

import msgspec

from wattkeep.model.messages.results import DimmerEpisode
from wattkeep.model.topology.site import SITE
from wattkeep.store.layout import IS_HEAD
from wattkeep.store.queries.select import (
    open_episodes,
    select,
    value,
)
from wattkeep.store.reading import Run

if TYPE_CHECKING:
    import pandas as pd

_WINDOW_S = 7
_LATEST_POWER = """
SELECT power.device, tick, span_s, peak_7s_w, limit_w, coverage, covered_s
FROM device CROSS JOIN power ON power.device = device.device AND tick = (
    SELECT max(tick) FROM power WHERE power.device = device.device AND tick <= ?
)
"""
_TIGHTEST_SECOND = """
SELECT tick, max(coalesce(peak_7s_w / limit_w, -1 / (1 + peak_7s_w))) FROM power
WHERE covered_s > 0 AND tick + span_s > ?
"""
# With one max() in a query, SQLite takes the bare columns from the row that holds it.
_RANKED = """
WITH worst AS (
    SELECT device, level, tick, peak_7s_w, limit_w, peak_7s_w / limit_w AS share,
           max(iif(tick + span_s > ?2, coalesce(peak_7s_w / limit_w, -1 / (1 + peak_7s_w)), -2))
           AS tightness,
           sum(power_w * covered_s) / sum(covered_s * (power_w IS NOT NULL)) AS mean_w
    FROM power WHERE level != 'site' AND peak_7s_w IS NOT NULL AND covered_s > 0 GROUP BY device
), placed AS (
    SELECT *, row_number() OVER (PARTITION BY level ORDER BY tightness DESC, device) AS place
    FROM worst
), chosen AS (
    SELECT * FROM placed ORDER BY place > 1, tightness DESC, device LIMIT ?1
)
SELECT device, level, tick, peak_7s_w, mean_w, limit_w, share FROM chosen
ORDER BY tightness DESC, device
"""
_HIGHEST_P70 = """
SELECT sum(p70.p70_w * racks.value) AS p70_w
FROM json_each(?) AS racks CROSS JOIN p70 ON p70.rack = racks.key
GROUP BY tick ORDER BY 1 DESC LIMIT 1
"""
_TOTAL = """
SELECT tick, span_s, power_w, peak_7s_w, limit_w, coverage FROM power
WHERE device = ?1 AND covered_s > 0 AND coverage > 0 AND power_w IS NOT NULL
AND tick >= coalesce((SELECT max(tick) FROM power WHERE device = ?1 AND tick <= ?2), ?2)
AND tick + span_s > ?2 AND tick < ?3 ORDER BY tick
"""
_COVERAGE = f"""
SELECT power.device, coverage FROM device CROSS JOIN power ON power.device = device.device
AND tick = (SELECT max(tick) FROM power WHERE power.device = device.device AND tick <= ?1)
WHERE ({IS_HEAD} OR device.device = ?2) AND tick + span_s > ?1 ORDER BY 1
"""
_ENVELOPE = """
SELECT min(tick) AS start, max(tick) + 1 AS "end", round(min(power_w), 1) AS low_w,
       round(max(power_w), 1) AS high_w
FROM sample WHERE power_w IS NOT NULL GROUP BY tick / ? ORDER BY 1
"""


class DeviceRow(TypedDict):
    device: str
    level: str
    feeds: tuple[str, ...]
    rating_w: float | None
    gpus: int


class LatestPower(TypedDict):
    device: str
    tick: int
    span_s: int
    peak_7s_w: float | None
    limit_w: float | None
    coverage: float | None
    covered_s: float | None


class Tightness(TypedDict):
    """A device at its worst moment, with its mean over the run."""

    device: str
    level: str
    tick: int
    peak_7s_w: float
    mean_w: float | None
    limit_w: float | None
    share: float | None


class Coverage(TypedDict):
    device: str
    coverage: float | None


class SampleRange(TypedDict):
    start: int
    end: int
    low_w: float
    high_w: float


class DimmerRow(TypedDict):
    device: str
    start: int
    end: int | None


def devices(run: Run) -> list[DeviceRow]:
    """The site, its buildings, its devices and their lines."""
    rows = run.rows("SELECT * FROM device")
    return [cast(DeviceRow, row | {"feeds": tuple(json.loads(row["feeds"]))}) for row in rows]


def heads(run: Run) -> dict[str, float | None]:
    """The head of each domain, such as an MSB, with the domain's rating."""
    rows = run.rows(f"SELECT device, rating_w FROM device WHERE {IS_HEAD}")
    return {row["device"]: row["rating_w"] for row in rows}


def level_of(run: Run, device: str | None) -> str | None:
    return value(run, str, "SELECT level FROM device WHERE device = ?", device)


def power_ticks(run: Run) -> range:
    """From the first tick with the site's power to the last. Empty if there is none."""
    sql = "SELECT {} FROM power WHERE device = ? ORDER BY tick {} LIMIT 1"
    start = value(run, int, sql.format("tick", "ASC"), SITE)
    stop = value(run, int, sql.format("tick + span_s", "DESC"), SITE)
    return range(0) if start is None or stop is None else range(start, stop)


def latest_power(run: Run, tick: int) -> list[LatestPower]:
    """The last row of each device up to a tick."""
    return select(run, LatestPower, _LATEST_POWER, tick)


def first_whole_window(run: Run) -> int:
    """The first tick with 7 s behind it. Earlier means are of fewer seconds, and make no peak."""
    ticks = power_ticks(run)
    return ticks.start + (_WINDOW_S - 1) * (len(ticks) >= _WINDOW_S)


def tightest_second(run: Run) -> int | None:
    """When any device came closest to its limit, or else the site drew most."""
    return value(run, int, _TIGHTEST_SECOND, first_whole_window(run))


def tightest(run: Run, count: int) -> list[Tightness]:
    """Tightest first. The tightest of each level is always among them."""
    return select(run, Tightness, _RANKED, count, first_whole_window(run))


def highest_p70_w(run: Run, racks: Mapping[str, float]) -> float | None:
    """The sum of a share of each rack, in the minute when that was highest."""
    return value(run, float, _HIGHEST_P70, json.dumps(racks))


def coverage_at(run: Run, tick: int) -> list[Coverage]:
    """Of the site and each MSB. Empty for a tick that was never decided."""
    return select(run, Coverage, _COVERAGE, tick, SITE)


def measured_seconds(run: Run, device: str, ticks: range) -> pd.DataFrame:
    """`power_series` with a row for each second."""
    rows = power_series(run, device, ticks)
    first, stop = (
        rows["tick"].clip(ticks.start),
        (rows["tick"] + rows["span_s"]).clip(None, ticks.stop),
    )
    rows = rows.assign(tick=first, span_s=1).loc[rows.index.repeat((stop - first).astype(int))]
    return rows.assign(tick=rows["tick"] + rows.groupby(level=0).cumcount().to_numpy())


def measured_spans(run: Run, ticks: range, span_s: int) -> int:
    """In how many spans of this length the site's power was known at all."""
    return int((measured_seconds(run, SITE, ticks)["tick"] // span_s).nunique())


def power_series(run: Run, device: str, ticks: range) -> pd.DataFrame:
    """Its measured rows that overlap the ticks, with the columns of `_TOTAL`."""
    return run.query(_TOTAL, [device, ticks.start, ticks.stop]).astype(float)


def share_series(run: Run, device: str) -> pd.DataFrame:
    """Its 7 s mean as a share of its limit: tick, share and span_s."""
    sql = (
        "SELECT tick, peak_7s_w / limit_w AS share, span_s FROM power "
        "WHERE device = ? AND covered_s > 0 ORDER BY tick"
    )
    return run.query(sql, [device])


def sample_rate_hz(run: Run) -> int:
    return value(run, int, "SELECT max(step) + 1 FROM sample") or 1


def fast_samples(run: Run, ticks: range) -> pd.DataFrame:
    """The site's total within each tick: tick, step, power_w and visible_hz."""
    sql = "SELECT * FROM sample WHERE tick >= ? AND tick < ? ORDER BY tick"
    return run.query(sql, [ticks.start, ticks.stop])


def sample_ranges(run: Run, span_s: int) -> list[SampleRange]:
    """The lowest and highest fast sample of each span."""
    return select(run, SampleRange, _ENVELOPE, span_s)


def cutting_devices(run: Run, tick: int | None) -> list[str]:
    """Those for which Dimmer holds a cap at a tick. With None, those for which it still does."""
    return [row["device"] for row in open_episodes(run, DimmerRow, "dimmer", tick)]


def first_episode(run: Run) -> DimmerEpisode | None:
    rows = run.rows("SELECT * FROM dimmer ORDER BY start, device LIMIT 1")
    return msgspec.convert(rows[0], DimmerEpisode) if rows else None
