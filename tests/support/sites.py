"""Small sites and hand-made frames, for timelines that a reader can check in the head."""

import numpy as np

from wattkeep.core.pipeline import Pipeline
from wattkeep.model.jobs import Job
from wattkeep.model.messages.commands import CapCommand
from wattkeep.model.messages.frames import GpuReadings, Origin, PowerFrame, Readings
from wattkeep.model.topology.devices import Device, Level
from wattkeep.model.topology.site import Site
from wattkeep.model.topology.tree import build_tree
from wattkeep.schema.platforms import load_platform
from wattkeep.schema.settings import Settings

START = 1_800_000_000
GPUS = 100


def settings(*overrides):
    return Settings().with_overrides(overrides)


def small_site(domains, jobs, **options):
    """`domains` maps an MSB's name to its rating and its racks, which hold 100 GPUs each.

    `jobs` maps a name to a priority and racks, and maybe to further fields of the job.
    """
    devices = []
    for msb, (rating_w, racks) in domains.items():
        devices.append(Device(msb, Level.MSB, rating_w=rating_w))
        devices += [
            Device(rack, Level.RACK, (msb,), gpus=GPUS, min_cap_w=200, max_cap_w=1200)
            for rack in racks
        ]
    held = {
        Job(name, GPUS * len(racks), priority, *more): tuple(racks)
        for name, (priority, racks, *more) in jobs.items()
    }
    return Site("small", build_tree(devices), load_platform("catalina"), jobs=held, **options)


def readings(values):
    """NaN is an absent reading."""
    values = np.array(values, np.float32)
    covered_ms = np.where(np.isnan(values), 0, 1000).astype(np.uint16)
    return Readings(np.nan_to_num(values), covered_ms, np.full(len(values), 1000, np.uint32))


class Bench:
    """GPUs that draw the lower of what they want and their cap, which lands after a delay."""

    def __init__(self, site, *overrides, delay_s=2, want_w=1200, hosts_report=True):
        self.site, self.pipeline = site, Pipeline(site, settings(*overrides))
        self.want_w = dict.fromkeys((job.name for job in site.jobs), want_w)
        self.rack_want_w, self.tick, self.outputs = {}, START, []
        self.commanded = [dict.fromkeys(self.want_w, 1200)] * (delay_s + 1)
        self.power_w = {name: [] for name in site.tree.names}
        self._hosts_report = hosts_report
        self.mute, self.lost, self._delay_s = set(), set(), delay_s

    @property
    def caps(self):
        return self.commanded[-1]

    def run(self, seconds, orders=()):
        for _ in range(seconds):
            frames = [self._frame(domain) for domain in range(self.site.domains)]
            heard = [frame for frame in frames if frame.domain not in self.lost]
            outputs = self.pipeline.step(self.tick, heard, orders)
            command = next(each for each in outputs if isinstance(each, CapCommand))
            self.commanded.append(
                self.caps | dict(zip(command.jobs, command.cap_w.tolist(), strict=True))
            )
            self.outputs += outputs
            self.tick, orders = self.tick + 1, ()
        return self

    def _frame(self, domain):
        placement, names = self.site.placements[domain], self.site.tree.part([domain]).names
        jobs = [placement.jobs[job].name for job in placement.job]
        applied_w = [self.commanded[-1 - self._delay_s][job] for job in jobs]
        slots = zip(jobs, placement.rack.tolist(), strict=True)
        want_w = [self.rack_want_w.get(names[rack], self.want_w[job]) for job, rack in slots]
        racks_w = GPUS * np.minimum(want_w, applied_w)
        tree, own_w = self.site.tree.part([domain]), np.zeros(len(names))
        own_w[placement.rack] = racks_w
        seen_w = []
        for name, power_w in zip(names, tree.sum_up(own_w).tolist(), strict=True):
            self.power_w[name].append(power_w)
            seen_w.append(np.nan if name in self.mute else power_w)
        hosts = readings(np.array(seen_w)[placement.rack])
        gpus = GpuReadings(hosts, np.array(applied_w, np.float32), np.zeros(len(jobs), np.uint8))
        gpus = gpus if self._hosts_report else None
        layout = self.site.sensors.digests[domain]
        return PowerFrame(self.tick, domain, Origin.LIVE, layout, readings(seen_w), placement, gpus)

    def results(self, kind, **fields):
        return [
            each
            for each in self.outputs
            if isinstance(each, kind) and all(getattr(each, k) == v for k, v in fields.items())
        ]
