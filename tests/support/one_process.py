"""`wattkeep run` inside the test's own loop, with GPUs and meters that are plain objects."""

import asyncio
import time
from collections import defaultdict
from contextlib import asynccontextmanager

import numpy as np
import yaml

from wattkeep.agent.actuators.protocol import GpuState
from wattkeep.agent.scope import site_hosts
from wattkeep.bus.reading import last_records
from wattkeep.ingest.formats.metrics.parsing import Metric
from wattkeep.ingest.sources.pollers.protocol import Poll
from wattkeep.schema.deployment.loading import load_deployment
from wattkeep.schema.site_config import SiteConfig
from wattkeep.services.gateway.sources import GatewaySources
from wattkeep.services.live.finding import FoundSite
from wattkeep.services.live.site import LiveSite
from wattkeep.store.live_folder import claim_live_folder
from wattkeep.wire.codec import decode
from wattkeep_sinks.live_run import LiveRun


class Host:
    """An actuator. Its GPUs draw `demand` of their highest limit, or else their limit."""

    def __init__(self, host, gpus, min_w, max_w):
        self.host, self.demand, self.limits_w = host, 1.0, [max_w] * gpus
        self._range_w = min_w, max_w

    @property
    def draws_w(self):
        return [min(each, self.demand * self._range_w[1]) for each in self.limits_w]

    async def read(self, indexes=None):
        draws_w = self.draws_w
        return [
            GpuState(i, f"{self.host}-{i}", draws_w[i], self.limits_w[i], None, *self._range_w)
            for i in indexes or range(len(draws_w))
        ]

    async def set_limit(self, index, limit_w):
        self.limits_w[index] = limit_w
        return ()

    async def close(self): ...


class Meter:
    """A poller of one device of a `Plant`, or of the PSUs of a rack."""

    interval_s, timeout_s = 1.0, 2.0

    def __init__(self, plant, at):
        self._plant, self._at, self._device = plant, at, plant.site.tree.devices[at]
        self.name = self._device.name

    async def poll(self):
        device, noise = self._device, self._plant.rng.normal(1, 0.002)
        power_w = self._plant.power_w()[self._at].item() * noise
        metrics = [
            Metric("psu", {"rack": self.name, "psu": str(i + 1)}, {"power_w": each_w}, None)
            for i in range(device.psus)
            if (each_w := self._plant.psu_gain * power_w / device.psus)
        ]
        if device.metered:
            metrics.append(Metric("meter", {"device": self.name}, {"power_w": power_w}, None))
        for line in range(1, 4) if device.phases == 3 else ():
            fields = {"current_a": power_w / 3 / device.w_per_a}
            metrics.append(
                Metric("meter", {"device": self.name, "phase": f"L{line}"}, fields, None)
            )
        return Poll(metrics)

    async def close(self): ...


class Plant:
    def __init__(self, site, host=Host, meter=Meter):
        tree = site.tree
        self.site, self.psu_gain, self.rng = site, 1.0, np.random.default_rng(0)
        self.hosts, self._in_rack = [], defaultdict(list)
        for each in site_hosts(site).values():
            rack = tree.devices[at := tree.index[each.rack]]
            self.hosts.append(host(each.name, each.gpus, rack.min_cap_w, rack.max_cap_w))
            self._in_rack[at].append(self.hosts[-1])
        self.meters = [meter(self, i) for i, d in enumerate(tree.devices) if d.metered or d.psus]
        self._known = None, None

    def demand(self, share):
        for host in self.hosts:
            host.demand = share

    @property
    def limits_w(self):
        return {limit_w for host in self.hosts for limit_w in host.limits_w}

    def power_w(self):
        """Of each device. It is worked out once in each second."""
        if self._known[0] != (second := int(time.time())):
            own_w = self.site.tree.load_w.copy()
            for at, hosts in self._in_rack.items():
                own_w[at] += sum(sum(host.draws_w) for host in hosts)
            self._known = second, self.site.tree.sum_up(own_w)
        return self._known[1]


@asynccontextmanager
async def one_process(folder, site, /, plant=None, enforce=True, limit_w=None, **keys):
    """Gives the LiveRun, and stops it as SIGTERM does. A plant joins the file's own sources."""
    (folder / "deployment.yaml").write_text(
        yaml.safe_dump({"agent": {"lock_folder": "locks"}} | keys)
    )
    deployment = load_deployment(folder / "deployment.yaml")
    hosts = plant.hosts if plant else ()
    enforced = [each.host for each in hosts if enforce]
    found = FoundSite(SiteConfig(site, deployment.settings), hosts, enforced, limit_w=limit_w)
    sources = GatewaySources.of(deployment, site)
    sources = GatewaySources(
        [*sources.pollers, *(plant.meters if plant else ())], sources.listener, sources.jobs
    )
    run = LiveRun(live := LiveSite(deployment, found, sources, folder / "state"), deployment)
    with claim_live_folder(live.folder):
        begun = asyncio.Event()
        task = asyncio.create_task(run.run([("127.0.0.1", 0)], "", lambda _: begun.set(), None))
        task.add_done_callback(lambda _: begun.set())
        try:
            await begun.wait()
            yield run
        finally:
            if task.done():
                task.result()
            task.cancel()
            await asyncio.wait([task])
            if not task.cancelled():
                task.result()


async def messages(run, topic, kind):
    """All that the bus still holds."""
    records = await last_records(run.site.bus, getattr(run.site.topics, topic), 1 << 30)
    return [each for record in records if isinstance(each := decode(record.value), kind)]
