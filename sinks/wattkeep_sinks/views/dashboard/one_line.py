"""A one-line diagram of a device: all that feeds it, and what it feeds as far as that fits."""

from collections import defaultdict
from statistics import fmean
from typing import Any

import numpy as np

from wattkeep.model.arrays import I64
from wattkeep.model.topology.devices import Level
from wattkeep.model.topology.site import Site
from wattkeep_sinks.views.dashboard.moment import Moment

WIDEST_ROW = 24


def one_line_diagram(moment: Moment, name: str) -> dict[str, Any] | None:
    """None for a site of version 1, whose tree the tiles show well enough."""
    site = moment.run.site
    if site.version == 1:
        return None
    tree = site.tree
    if name in site.limits.names:
        starts = [site.limits.device.item(site.limits.names.index(name))]
    else:
        starts = [tree.index[each] for each in moment.tree.under(name) if each in moment.tree.msbs]
    shown, is_whole = _chosen(site, starts[:WIDEST_ROW])
    rows = _rows(site, shown)
    dead = np.isin(tree.names, moment.dark)
    shares = tree.shares(np.where(dead[tree.edge_feed], 0.0, 1.0))
    drawn = {device for row in rows for device in row}
    edges = []
    for edge in np.flatnonzero(np.isin(tree.edge_child, list(drawn))).tolist():
        child, feed = tree.edge_child.item(edge), tree.edge_feed.item(edge)
        if feed in drawn:
            state = "dead" if dead[feed] else "live" if shares[edge] else "standby"
            edges.append({"from": tree.names[feed], "to": tree.names[child], "state": state})
    return {
        "rows": [[_box(moment, site, each) for each in row] for row in rows],
        "edges": edges,
        "whole": is_whole and len(starts) <= WIDEST_ROW,
    }


def _chosen(site: Site, starts: list[int]) -> tuple[set[int], bool]:
    """The devices to draw, and whether all that is under `starts` is among them."""
    tree = site.tree

    def neighbours(devices: set[int], near: I64, far: I64) -> set[int]:
        return set(far[np.isin(near, list(devices))].tolist())

    shown = row = set(starts)
    while (row := neighbours(row, tree.edge_feed, tree.edge_child)) and len(row) <= WIDEST_ROW:
        shown = shown | row
    # Each load is drawn with its other feeds, unless those would double a wide row.
    above = shown if len(shown) <= WIDEST_ROW else set(starts)
    while above := neighbours(above, tree.edge_child, tree.edge_feed):
        shown = shown | above
    return {each for each in shown if tree.devices[each].level is not Level.DOMAIN}, not row


def _rows(site: Site, shown: set[int]) -> list[list[int]]:
    """From the top down, with each device near those that feed it, so that few wires cross."""
    tree, by_depth = site.tree, defaultdict(list)
    depth: dict[int, int] = {}
    feeds = {
        i: [tree.index[f] for f in tree.devices[i].feeds if tree.index[f] in shown] for i in shown
    }
    for device in sorted(shown):
        depth[device] = 1 + max((depth[feed] for feed in feeds[device]), default=0)
        by_depth[depth[device]].append(device)
    across: dict[int, float] = {}
    for _, row in sorted(by_depth.items()):
        row.sort(key=lambda each: fmean([across[feed] for feed in feeds[each]] or [0]))
        across |= {device: (i + 0.5) / len(row) for i, device in enumerate(row)}
    return [row for _, row in sorted(by_depth.items())]


def _box(moment: Moment, site: Site, at: int) -> dict[str, Any]:
    device = site.tree.devices[at]
    lines = []
    for line in moment.tree.lines.get(device.name, ()):
        power_w = moment.readings[line].power_w
        amps = None if power_w is None else f"{power_w / device.w_per_a:,.0f} A"
        lines.append(moment.device(line) | {"label": line.rpartition("/")[2], "amps": amps})
    return moment.device(device.name) | {"dead": device.name in moment.dark, "lines": lines}
