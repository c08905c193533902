"""One device of the power tree, and the heat of all that is under it."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

from wattkeep.model.errors import InputError, unknown
from wattkeep.model.topology.site import SITE
from wattkeep.store.queries.jobs import jobs_under, latest_placements
from wattkeep.store.queries.power import cutting_devices
from wattkeep_sinks.views.dashboard.alerts import alert_cards
from wattkeep_sinks.views.dashboard.jobs import job_listing
from wattkeep_sinks.views.dashboard.moment import Moment
from wattkeep_sinks.views.dashboard.one_line import one_line_diagram
from wattkeep_sinks.views.dashboard.power_tree import LEVELS, Reading
from wattkeep_sinks.views.lines import line
from wattkeep_sinks.views.report.timeline import power_timeline

TILES_DRAWN = 600
CELLS_DRAWN = 64
"""In one strip. Beyond that, a cell stands for the worst of several devices."""
ALERTS_LISTED = 4
JOBS_LISTED = 12


def tree_view(moment: Moment, name: str) -> dict[str, Any]:
    """Raises InputError for an unknown device."""
    tree, name = moment.tree, name or SITE
    if name not in tree.nodes:
        raise InputError(unknown("device", name, tree.nodes))
    under = tree.under(name)
    near = {name, *under} if under else {*tree.path(name)[1:], *tree.nodes[name].feeds}
    near |= {line for board in near for line in tree.lines.get(board, ())}
    alerts = [alert for alert in moment.alerts if alert["subject"] in near]
    gpus = _jobs_on(moment, {name, *under})
    return {
        "device": moment.device(name),
        "path": tree.path(name),
        "feeds": [] if under else [moment.device(each) for each in _above(moment, name)],
        "groups": _groups(moment, name),
        "diagram": one_line_diagram(moment, name),
        "rollups": rollup_age(moment, under),
        "trigger": moment.settings.dimmer.trigger_share,
        "power": power_chart(moment, name),
        "alerts": alert_cards(moment, alerts, ALERTS_LISTED),
        "listings": [
            job_listing(moment, f"Jobs {'under' if under else 'on'} {name}", gpus, JOBS_LISTED)
        ],
    }


def power_chart(moment: Moment, name: str) -> dict[str, Any]:
    start, end = moment.charted
    chart = power_timeline(moment.run, name, start, end)
    if name == SITE and moment.ratings_w:
        drawn = "limit" if moment.tree.is_bare else "ratings"
        chart["site"][drawn] = line([start], [moment.ratings_w], [end - start])
    if moment.ongoing:
        # The time after the newest row is still to come, and no gap.
        reading = moment.readings[name]
        chart["gaps"] = [gap for gap in chart["gaps"] if gap[1] < end or reading.power_w is None]
    return chart | {"rollups": moment.readings[name].span_s > 1}


def rollup_age(moment: Moment, devices: Iterable[str]) -> str:
    """The cells of a tile are too small to give their age, so this gives that of the oldest."""
    rollups = [reading for name in devices if (reading := moment.readings[name]).span_s > 1]
    oldest = max(rollups, key=lambda reading: reading.age_s, default=None)
    where = "Each device" if moment.tree.is_bare else "Under the MSBs"
    return f"{where}: {oldest._replace(whole=True, dark=False).when}." if oldest else ""


def _above(moment: Moment, name: str) -> list[str]:
    tree = moment.tree
    feeds = tree.nodes[name].feeds
    higher = (each for feed in feeds for each in reversed(tree.path(feed)))
    return [each for each in dict.fromkeys([*feeds, *higher]) if moment.readings[each].limit_w]


def _groups(moment: Moment, name: str) -> list[dict[str, Any]]:
    """A building is a heading over its MSBs, so that the site's map shows every one."""
    tree = moment.tree
    children = tree.fed.get(name, [])
    buildings = [each for each in children if tree.nodes[each].level == "building"]
    members = {each: tree.fed[each] for each in buildings}
    members[name] = [each for each in children if each not in members]
    groups = []
    for head, names in members.items():
        drawn = set(sorted(names, key=lambda n: -_gravity(moment.readings[n]))[:TILES_DRAWN])
        tiles = [tile(moment, each) for each in names if each in drawn]
        heading = None if head == name else moment.device(head)
        groups.append({"heading": heading, "tiles": tiles, "left_out": len(names) - len(tiles)})
    return [group for group in groups if group["tiles"]]


def tile(moment: Moment, name: str) -> dict[str, Any]:
    by_level = defaultdict(list)
    for each in moment.tree.under(name):
        by_level[moment.tree.nodes[each].level].append(moment.readings[each])
    strips = [
        {
            "level": moment.tree.nouns[level],
            "shares": _cells(by_level[level], moment.settings.dimmer.trigger_share),
        }
        for level in LEVELS
        if level in by_level
    ]
    return moment.device(name) | {"strips": strips}


def _cells(readings: list[Reading], trigger: float) -> list[float | str | None]:
    """A partial reading is a lower bound, which can show danger and cannot show safety."""
    size = -(-len(readings) // CELLS_DRAWN)
    worst = (max(readings[i : i + size], key=_gravity) for i in range(0, len(readings), size))
    return [
        "dark"
        if each.dark
        else None
        if each.tone(trigger) == "plain"
        else round(each.share or 0, 3)
        for each in worst
    ]


def _gravity(reading: Reading) -> float:
    """What is unknown ranks above all that is known to be within its limit."""
    return math.inf if reading.dark else max(reading.share or 0, 0 if reading.whole else 1)


def _jobs_on(moment: Moment, devices: set[str]) -> dict[str, int]:
    """With the GPUs that each has there."""
    tree, run = moment.tree, moment.run
    msbs = {tree.msb_of.get(each) for each in devices}
    racks = [name for name, msb in tree.msb_of.items() if msb in msbs and tree.nodes[name].gpus]
    rows = latest_placements(run, racks, moment.tick)
    placed_at: dict[str, int] = defaultdict(int)
    for row in rows:
        msb = tree.msb_of[row["rack"]]
        placed_at[msb] = max(placed_at[msb], row["tick"])
    gpus: Counter[str] = Counter()
    for row in rows:
        if row["rack"] in devices and row["tick"] == placed_at[tree.msb_of[row["rack"]]]:
            gpus[row["job"]] += row["gpus"]
    return gpus or _jobs_asked(moment, devices)


def _jobs_asked(moment: Moment, devices: set[str]) -> dict[str, int]:
    """Where placements are not recorded, a device that is cutting still names its jobs."""
    cutting = devices.intersection(cutting_devices(moment.run, moment.episodes_at))
    gpus: dict[str, int] = {}
    for device in sorted(cutting):
        if cutting.isdisjoint(moment.tree.path(device)[:-1]):
            for each in jobs_under(moment.run, device, moment.tick):
                gpus[each["job"]] = gpus.get(each["job"], 0) + round(each["gpus"])
    return gpus
