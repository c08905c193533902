"""A gateway with no I/O, on a site small enough to check in the head."""

import numpy as np

from wattkeep.ingest.sources.live.intake import Intake
from wattkeep.model.fabric.network import Network
from wattkeep.model.messages.commands import CapCommand, RerouteCommand
from wattkeep.model.messages.frames import NicFrame, Origin, PowerFrame
from wattkeep.model.topology.devices import Device, Level
from wattkeep.model.topology.site import Site
from wattkeep.model.topology.tree import build_tree
from wattkeep.schema.deployment.file import GatewayConfig
from wattkeep.schema.settings import Settings

T0 = 1_800_000_000
HARDWARE = {"min_cap_w": 200, "max_cap_w": 700, "psus": 2, "psu_rating_w": 3000}
SITE = Site(
    "lab",
    build_tree(
        [
            Device("msb", Level.MSB, rating_w=50_000),
            Device("r1", Level.RACK, ("msb",), gpus=4, **HARDWARE),
        ]
    ),
    networks=(Network("net", 2, 100, ("r1",), (4,)),),
    hosts={"n1": "r1", "n2": "r1"},
)
MSB, RACK, PSU1, PSU2, PSU1_OK, PSU2_OK = range(6)


class Lab:
    """Times are seconds from T0. A line is dated, and arrives, at the time at which it is sent."""

    def __init__(self, origin=Origin.LIVE, **config):
        self.intake = Intake(SITE, GatewayConfig.model_validate(config), Settings().sensors)
        self.origin, self.now = origin, 0
        self.power, self.nic, self.reasons = {}, {}, []

    def send(self, *lines, dated=None, origin=None):
        dated_ms = round((T0 + (self.now if dated is None else dated)) * 1000)
        for line in lines:
            self.reasons += self.intake.take(
                line.encode(), origin or self.origin, dated_ms, T0 + self.now
            )
        return self.at(self.now)

    def at(self, now):
        self.now = now
        for frames in self.intake.seal(T0 + now):
            for frame in frames:
                sealed = self.power if isinstance(frame, PowerFrame) else self.nic
                assert frame.tick - T0 not in sealed
                sealed[frame.tick - T0] = frame
        return self

    def each_second(self, seconds, lines_at):
        for second in seconds:
            self.at(second).send(*lines_at(second))
        return self

    def sensor(self, tick, position):
        readings = self.power[tick].sensors
        return readings.values[position] if readings.covered_ms[position] else None

    def slots(self, tick):
        """For each job: its GPUs, and their watts if they have a reading."""
        placement, gpus = self.power[tick].placement, self.power[tick].gpus
        return {
            placement.jobs[job].name: (
                placement.gpus[i],
                gpus.power.values[i] if gpus and gpus.power.covered_ms[i] else None,
            )
            for i, job in enumerate(placement.job)
        }

    def conditions(self, tick):
        return {each.rule: each.summary for each in self.power[tick].conditions}


def decisions(messages):
    """Every command, in a form that compares."""
    caps = [
        (m.tick, m.jobs, m.cap_w.tolist(), m.floor_w.tolist(), m.fallback_w.tolist())
        for m in messages
        if isinstance(m, CapCommand)
    ]
    reroutes = [(m.tick, m.denied.tolist()) for m in messages if isinstance(m, RerouteCommand)]
    return caps, reroutes


def assert_same_readings(sealed, original):
    """An absent reading's value and age mean nothing."""
    assert (type(sealed), sealed.tick, sealed.origin) == (
        type(original),
        original.tick,
        original.origin,
    )
    if isinstance(sealed, NicFrame):
        return
    assert sealed.placement.key == original.placement.key
    heard = original.gpus.power.covered_ms > 0
    for ours, theirs in (
        (sealed.sensors, original.sensors),
        (sealed.gpus.power, original.gpus.power),
    ):
        present = theirs.covered_ms > 0
        np.testing.assert_array_equal(ours.covered_ms, theirs.covered_ms)
        np.testing.assert_array_equal(ours.values[present], theirs.values[present])
        np.testing.assert_array_equal(ours.age_ms[present], theirs.age_ms[present])
    np.testing.assert_array_equal(sealed.gpus.applied_w[heard], original.gpus.applied_w[heard])
    np.testing.assert_array_equal(sealed.gpus.throttle[heard], original.gpus.throttle[heard])


ROUGH_MINUTE = """\
name: rough
site: row
duration: 60s
plant: {polling: [2s, 2s], actuation: [2s, 2s], psu_dropout: 0.02}
jobs:
  - {name: 'pre train,a="b"', share: 0.5, priority: 100, pretraining: true, step: 5s}
  - {name: batch, share: 0.5, priority: 10, at: 8s, until: 45s}
events:
  - {event: sensors-out, meters: 0.3, psus: 0.2, hosts: 0.3, at: 20s, until: 40s}
  - {event: link-flap, at: 5s, until: 30s}
  - {event: link-errors, at: 15s, until: 25s}
"""
