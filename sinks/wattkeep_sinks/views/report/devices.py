"""The devices that came closest to their limits."""

from dataclasses import dataclass

import numpy as np

from wattkeep.model.topology.devices import level_noun
from wattkeep.model.topology.routes import EVEN
from wattkeep.model.topology.site import Site
from wattkeep.store.queries.power import highest_p70_w, tightest
from wattkeep.store.reading import Run

LISTED = 8
BARE_LEVELS = {"site": "site", "msb": "total", "rack": "device"}
"""A trace with no site file is stored as racks under an MSB, which its user never spoke of."""


@dataclass(frozen=True)
class TightDevice:
    """A device at its worst moment: the highest share of its limit, or else the highest power."""

    device: str
    level: str
    tick: int
    peak_7s_w: float
    mean_w: float | None
    limit_w: float | None
    share: float | None
    p70_w: float | None
    """The sum over the racks that it feeds, in the minute when that was highest."""
    noun: str


def tightest_devices(run: Run) -> list[TightDevice]:
    """Tightest first. The tightest of each level is always among them."""
    rows = tightest(run, LISTED)
    site = run.site if rows else None
    return [
        TightDevice(
            **row,
            p70_w=highest_p70_w(run, _racks_under(site, row["device"])),
            noun=BARE_LEVELS[row["level"]] if site.is_bare else level_noun(row["level"]),
        )
        for row in rows
        if site
    ]


def _racks_under(site: Site, name: str) -> dict[str, float]:
    """With the share of each that the device, line or building carries."""
    tree, routes = site.tree, site.limits.usual_routes
    domains = next((each.domains for each in site.buildings if each.name == name), None)
    # A live site's history outlasts the devices that have been taken out of its file.
    if domains is None and name not in site.limits.names:
        return {}
    limits = [site.limits.names.index(name)] if domains is None else tree.heads[list(domains)]
    routes = routes.where(np.isin(routes.limit, limits) & tree.is_rack[routes.source])
    names = (tree.names[rack] for rack in routes.source.tolist())
    return dict(zip(names, routes.weight(EVEN).tolist(), strict=True))
