"""What a supply graph adds to a domain's devices: dead feeds, lines and reserves.

Lines and reserves are further limits for Dimmer, under the same law as a device.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from wattkeep.core.power.line_watch import LineWatch
from wattkeep.core.power.outlook import DeviceState
from wattkeep.core.power.reserves import Reserves
from wattkeep.core.power.sensing.dead_feeds import DeadFeeds
from wattkeep.core.power.sensing.feed_meters import FeedMeters
from wattkeep.core.power.sensing.line_loads import line_loads
from wattkeep.core.power.sensing.metering import Measured, Metering
from wattkeep.model.arrays import F64, Bools
from wattkeep.model.messages.conditions import Condition
from wattkeep.model.state import Processor, stored
from wattkeep.model.topology.limits import Limits
from wattkeep.model.topology.routes import Routes
from wattkeep.model.topology.site import Site
from wattkeep.schema.settings import Settings


class Supply(Processor, tag="supply"):
    """In each tick: `find_dead_feeds`, `extend`, and then `watch_lines`."""

    dead_feeds: DeadFeeds = stored("dead_feeds")
    _lines: LineWatch = stored("lines")
    _reserves: Reserves = stored("reserves")

    def __init__(self, site: Site, limits: Limits, metering: Metering, settings: Settings) -> None:
        self._limits, self._tree, self._metering = limits, limits.tree, metering
        self._feed_meters = FeedMeters(limits.tree)
        self.dead_feeds = DeadFeeds(limits.tree, self._feed_meters, settings.sensors.stale_s)
        hosts = defaultdict(list)
        for host, rack in site.hosts.items():
            hosts[rack].append(host)
        self._lines = LineWatch(limits, hosts, settings)
        self._reserves = Reserves(limits, settings.sensors.stale_s)

    @property
    def is_settled(self) -> bool:
        return all(each.is_settled for each in (self.dead_feeds, self._lines, self._reserves))

    def find_dead_feeds(self, measured: Measured, gpus_w: F64 | None) -> None:
        """Before `Metering.climb`, which then sums along the feeds that are left."""
        self.dead_feeds.step(measured, gpus_w, self._metering.shelf_down)
        dead = self.dead_feeds.dead
        self._metering.leave_out(dead, measured)
        self.needs_no_meter: Bools = dead | self._feed_meters.stand_in(measured, dead)

    def extend(
        self, tick: int, devices: DeviceState, measured: Measured, routes: Routes
    ) -> tuple[DeviceState, Bools, Measured]:
        """The state of every limit, which of them are worst cases, and what was measured."""
        limits, tree = self._limits, self._tree
        self._own_w = np.where(tree.is_rack, devices.bound_w, self._metering.own_w)
        self._loads = lines = line_loads(tree, devices.bound_w, measured.line_w, measured.shares)
        bound_w = np.append(devices.bound_w, lines.load_w)
        blind = devices.blind[limits.device]
        blind[len(tree) : limits.real] &= ~lines.is_read
        if len(limits.reserved):
            bound_w = np.append(bound_w, self._reserves.load_w(tick, routes, self._own_w, bound_w))
        limit_w = np.append(devices.limit_w, limits.rating_w[len(tree) :])
        state = DeviceState(bound_w, devices.covered_s[limits.device], limit_w, blind)

        unsure = blind.copy()
        unsure[len(tree) : limits.real] |= lines.is_assumed
        boards, sure = limits.device[len(tree) : limits.real], ~unsure[len(tree) : limits.real]
        with_lines = replace(
            measured,
            power_w=np.append(measured.power_w, lines.load_w * sure),
            coverage=np.append(measured.coverage, sure),
            covered_s=np.append(measured.covered_s, measured.covered_s[boards] * sure),
        )
        return state, unsure, with_lines

    def watch_lines(self, mean_7s_w: F64, routes: Routes) -> None:
        """`mean_7s_w` is of the devices and lines."""
        self._lines.step(self._loads, mean_7s_w[len(self._tree) :], routes, self._own_w)

    def conditions(self) -> Iterator[tuple[int, Condition]]:
        yield from self.dead_feeds.conditions()
        yield from self._lines.conditions()
