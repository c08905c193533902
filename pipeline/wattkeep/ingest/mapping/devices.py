"""From the names that collectors use to channels. A name that the site lacks raises ValueError."""

import re
from collections import Counter
from collections.abc import Mapping

import numpy as np

from wattkeep.ingest.mapping.channels import Channels
from wattkeep.ingest.mapping.sensor_names import UNWIRED, SensorNames
from wattkeep.model.arrays import F64
from wattkeep.model.fabric.cabled_network import CabledNetwork
from wattkeep.model.fabric.live_paths import nic_ranges
from wattkeep.model.names import printable
from wattkeep.model.topology.cooling import OF_LOOPS, Gauge
from wattkeep.model.topology.devices import Level
from wattkeep.model.topology.site import Site
from wattkeep.model.topology.wiring import LINES

_MOST_NAME_BYTES = 500_000
"""Of ports that the site lacks. Their names must fit into one frame."""
_PORT = re.compile(r"(.+)/nic([0-9]{1,9})/plane([0-9]{1,9})")


class Devices:
    def __init__(self, site: Site, channels: Channels, names: Mapping[str, str]) -> None:
        self._site, self._channels, self._names = site, channels, names
        self._sensors = SensorNames(site)
        tree, layout = site.tree, site.sensors
        self._psu_state: dict[int, int] = dict(
            zip(layout.psu_power.tolist(), layout.psu_ok.tolist(), strict=True)
        )
        self.rating_w: F64 = np.full(len(layout), np.inf)
        self.rating_w[layout.meter] = tree.rating_w[layout.metered]
        self.rating_w[layout.psu_power] = tree.psu_rating_w[layout.psu_rack]
        self.rating_w[layout.line] = tree.rating_w[layout.line_metered, None] / len(LINES)
        w_per_a = np.array([device.w_per_a for device in tree.devices])
        one_line = np.array([device.phases == 1 for device in tree.devices], np.bool_)
        self.w_per_a: F64 = np.zeros(len(layout))
        """For each sensor that a current can stand for. Zero for the others."""
        self.w_per_a[layout.meter] = (w_per_a * one_line)[layout.metered]
        self.w_per_a[layout.line] = w_per_a[layout.line_metered, None]
        self.takes_currents = bool(self.w_per_a.any())
        self._lines = set(layout.line.ravel().tolist())
        cooling = site.cooling_layout
        self._cooling = {each: i for i, each in enumerate(cooling.sensors if cooling else ())}
        self._gpus: dict[tuple[str, str], int] = {}
        self._first_gpu: list[int] = (np.cumsum(tree.gpus) - tree.gpus).tolist()
        self._gpus_heard: Counter[int] = Counter()
        self._gpus_on: Counter[str] = Counter()
        self._nics = nic_ranges(site)
        self._heard: dict[str, int] = {}
        self._heard_bytes = 0

    def rename(self, name: str) -> str:
        """The whole name, or else its machine and the rest of it, each on its own."""
        # With no list of names and no domain to drop, nothing below can change it.
        if not (self._names or "." in name):
            return name
        if name in self._names:
            return self._names[name]
        machine, slash, rest = name.partition("/")
        machine = self._names.get(machine, machine)
        if not self._knows(machine) and self._knows(short := machine.partition(".")[0]):
            machine = short
        return machine + slash + self._names.get(rest, rest)

    def without_collector(self, name: str) -> str:
        """Telegraf and scrapes put their own host before a device that has a name in the site."""
        if self._sensors.find(name) != UNWIRED:
            return name
        rest = self.rename(name.partition("/")[2])
        return name if self._sensors.find(rest) == UNWIRED else rest

    def is_host(self, name: str) -> bool:
        """True of a host's parts too."""
        machine = name.partition("/")[0]
        tree = self._site.tree
        if (at := tree.index.get(machine)) is not None:
            return tree.devices[at].level is Level.HOST and bool(tree.sensorless[at])
        return machine in self._site.hosts

    def is_rack(self, name: str) -> bool:
        tree = self._site.tree
        return name in tree.index and tree.devices[tree.index[name]].level.is_rack

    def is_psu(self, channel: int) -> bool:
        return channel in self._psu_state

    def is_line(self, channel: int) -> bool:
        return channel in self._lines

    def find_current(self, name: str, line: str | None) -> str | None:
        """The sensor that takes a current: a line of this device, or its only one."""
        for each in (f"{name}/{line}", name) if self.takes_currents else ():
            if (at := self._sensors.find(each)) != UNWIRED and self.w_per_a[at]:
                return each
        return None

    def is_measured(self, name: str) -> bool:
        """Whether the site has such a sensor, or a host for such a GPU."""
        machine, _, part = name.partition("/")
        return self._sensors.find(name) != UNWIRED or (part[:3] == "gpu" and self._knows(machine))

    def find_sensor(self, *names: str) -> int:
        """The position of the first of these that is a meter or a PSU, or else UNWIRED."""
        return next((at for at in map(self._sensors.find, names) if at != UNWIRED), UNWIRED)

    def sensor(self, name: str) -> int:
        if (position := self._sensors.find(name)) != UNWIRED:
            return position
        if name in self._site.tree.index:
            raise ValueError(self._sensors.explain(name))
        raise _stranger("device", name)

    def psu_state(self, name: str) -> int:
        if (position := self._psu_state.get(self.sensor(name))) is None:
            raise ValueError(f'"{name}" is a meter, and only a PSU has a state')
        return position

    def cooling(self, gauge: Gauge, name: str) -> int:
        """Its channel. `name` is a loop's, a rack's or an MSB's, as suits the gauge."""
        self.must_have(gauge)
        if (position := self._cooling.get((gauge, name))) is None:
            what = "loop" if gauge in OF_LOOPS else "rack" if gauge is Gauge.DIE else "MSB"
            raise _stranger(what, name)
        return self._channels.cooling[position]

    def has(self, gauge: Gauge) -> bool:
        return self._site.cooling is not None and gauge in self._site.cooling.sensors

    def must_have(self, gauge: Gauge) -> None:
        if not self.has(gauge):
            raise ValueError(f'the site has no "{gauge}" sensors; list them in its `cooling`')

    def rack(self, host: str) -> int:
        """A rack may stand for its own host."""
        if (rack := self._site.tree.index.get(self._site.hosts.get(host, host))) is None:
            raise _stranger("host", host)
        return rack

    def gpu(self, name: str) -> int:
        """GPUs take their rack's numbers in the order in which they are first heard."""
        host, _, index = name.rpartition("/")
        key = host, index.removeprefix("gpu")
        if key not in self._gpus:
            if not host:
                raise _stranger("host", name)
            tree, rack = self._site.tree, self.rack(host)
            if self._gpus_heard[rack] >= tree.gpus[rack]:
                raise ValueError(
                    f'"{name}" is one GPU more than the {tree.gpus[rack]} of "{tree.names[rack]}"; '
                    "correct the site"
                )
            gpu = self._first_gpu[rack] + self._gpus_heard[rack]
            self._gpus_heard[rack] += 1
            self._gpus_on[host] += 1
            self._gpus[key], self._channels.gpu_names[gpu] = gpu, key
        return self._gpus[key]

    def gpus_of(self, host: str) -> int:
        """How many of its GPUs have been heard."""
        return self._gpus_on[host]

    def port(self, name: str) -> int:
        """Its number among the ports of all networks, or else a spare one."""
        for network, first in zip(self._site.networks, self._channels.network_bounds, strict=False):
            if isinstance(network, CabledNetwork) and (end := network.find_end(name)) is not None:
                return first + end
        match = _PORT.fullmatch(name)
        if match and match[1] in self._nics:
            number, first, count = self._nics[match[1]]
            nic, plane, planes = int(match[2]), int(match[3]), self._site.networks[number].planes
            if nic < count and plane < planes:
                return self._channels.network_bounds[number] + (first + nic) * planes + plane
        if self._channels.ports == self._channels.network_bounds[-1]:
            raise _stranger('port (like "host/nic0/plane0")', name)
        return self._spare_port(printable(name))

    def _spare_port(self, name: str) -> int:
        channels = self._channels
        if name not in self._heard:
            number, owner = channels.network_bounds[-1] + len(self._heard), name.partition("/")[0]
            size = self._heard_bytes + len(f"{owner}{name}".encode())
            if number >= channels.ports or size > _MOST_NAME_BYTES:
                raise ValueError(
                    f"{len(self._heard):,} ports that the site does not describe are watched, and "
                    "there is no room for more; give it their `fabric.cables`"
                )
            self._heard[name], self._heard_bytes = number, size
            channels.heard.append((owner, name))
        return self._heard[name]

    def _knows(self, machine: str) -> bool:
        return machine in self._site.hosts or machine in self._site.tree.index


def _stranger(what: str, name: str) -> ValueError:
    # With no search for a near name, which takes seconds in a large site.
    return ValueError(
        f'the site has no {what} "{name[:200]}"; add it, map it under gateway.names, '
        "or pass over it with a rule that reads nothing"
    )
