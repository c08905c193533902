"""The devices that came closest to their limits."""

from collections import defaultdict
from dataclasses import dataclass

from wattkeep.store.queries.power import devices, highest_p70_w, tightest
from wattkeep.store.reading import Run

LISTED = 8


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
    below = _fed_by(run)
    return [
        TightDevice(**row, p70_w=highest_p70_w(run, _racks_under(row["device"], below)))
        for row in tightest(run, LISTED)
    ]


def _fed_by(run: Run) -> dict[str, dict[str, float]]:
    """For each device, those directly under it and the share of their load that it carries."""
    below: dict[str, dict[str, float]] = defaultdict(dict)
    for row in devices(run):
        for feed in row["feeds"]:
            below[feed][row["device"]] = 1 / len(row["feeds"])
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
