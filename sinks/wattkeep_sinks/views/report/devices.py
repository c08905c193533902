"""The devices that came closest to their limits."""

import json
from collections import defaultdict
from dataclasses import dataclass

from wattkeep.store.reading import Run

LISTED = 8

# With one max() in a query, SQLite takes the bare columns from the row that holds it.
_RANKED = """
WITH worst AS (
    SELECT device, level, peak_7s_w, limit_w, peak_7s_w / limit_w AS share,
           max(coalesce(peak_7s_w / limit_w, -1 / (1 + peak_7s_w))) AS tightness,
           sum(power_w * covered_s) / sum(covered_s * (power_w IS NOT NULL)) AS mean_w
    FROM power WHERE level != 'site' AND peak_7s_w IS NOT NULL AND covered_s > 0 GROUP BY device
), placed AS (
    SELECT *, row_number() OVER (PARTITION BY level ORDER BY tightness DESC, device) AS place
    FROM worst
), chosen AS (
    SELECT * FROM placed ORDER BY place > 1, tightness DESC, device LIMIT ?
)
SELECT device, level, peak_7s_w, mean_w, limit_w, share FROM chosen ORDER BY tightness DESC, device
"""

_HIGHEST_P70 = """
SELECT sum(p70.p70_w * racks.value) AS p70_w
FROM json_each(?) AS racks CROSS JOIN p70 ON p70.rack = racks.key
GROUP BY tick ORDER BY 1 DESC LIMIT 1
"""


@dataclass(frozen=True)
class TightDevice:
    """A device at its worst moment: the highest share of its limit, or else the highest power."""

    device: str
    level: str
    peak_7s_w: float
    mean_w: float | None
    limit_w: float | None
    share: float | None
    p70_w: float | None
    """The sum over the racks that it feeds, in the minute when that was highest."""


def tightest_devices(run: Run) -> list[TightDevice]:
    """Tightest first. The tightest of each level is always among them."""
    ranked = run.query(_RANKED, [LISTED])
    below = _fed_by(run)
    found = []
    for row in ranked.astype(object).where(ranked.notna(), None).to_numpy().tolist():
        racks = _racks_under(row[0], below)
        p70_w = run.query(_HIGHEST_P70, [json.dumps(racks)])["p70_w"].dropna()
        device, level, peak_7s_w, mean_w, limit_w, share = row
        highest_w = float(p70_w.iloc[0]) if len(p70_w) else None
        found.append(TightDevice(device, level, peak_7s_w, mean_w, limit_w, share, highest_w))
    return found


def _fed_by(run: Run) -> dict[str, dict[str, float]]:
    """For each device, those directly under it and the share of their load that it carries."""
    below: dict[str, dict[str, float]] = defaultdict(dict)
    for device, feeds in run.devices()["feeds"].items():
        for feed in feeds:
            below[feed][str(device)] = 1 / len(feeds)
    for building, msbs in run.metadata["site"]["buildings"].items():
        below[building] = dict.fromkeys(msbs, 1.0)
    return below


def _racks_under(device: str, below: dict[str, dict[str, float]]) -> dict[str, float]:
    if device not in below:
        return {device: 1.0}
    racks: dict[str, float] = defaultdict(float)
    for child, share in below[device].items():
        for rack, part in _racks_under(child, below).items():
            racks[rack] += share * part
    return racks
