"""Numbers for all that a site can report, so that a reading is three numbers and fits an array.

Channels run: the site's sensors, GPU power, a sign of life for each of those, GPU limits, each
throttle reason, GPU temperatures, the cooling sensors, and then one block of ports for their state
and for each counter field.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from wattkeep.ingest.mapping.power_series import PowerSeries
from wattkeep.ingest.mapping.rules import exporter_of
from wattkeep.model.arrays import F64, I64, Bools
from wattkeep.model.messages.frames import Counter
from wattkeep.model.topology.site import Site


class Rows(NamedTuple):
    time_ms: I64
    channel: I64
    value: F64

    @staticmethod
    def joined(parts: Sequence["Rows"]) -> "Rows":
        return parts[0] if len(parts) == 1 else Rows(*map(np.concatenate, zip(*parts, strict=True)))

    def where(self, keep: Bools | I64 | slice) -> "Rows":
        return Rows(self.time_ms[keep], self.channel[keep], self.value[keep])

    def within(self, block: range) -> "Rows":
        """Those of one block of channels, numbered from its start."""
        inside = (self.channel >= block.start) & (self.channel < block.stop)
        time_ms, channel, value = self if inside.all() else self.where(np.flatnonzero(inside))
        return Rows(time_ms, channel - block.start, value)

    def in_order(self) -> "Rows":
        """By channel and time. Of two at one time, the later to arrive stands."""
        rows = self.where(np.lexsort((self.time_ms, self.channel)))
        stands = rows.lasts | (rows.time_ms != np.roll(rows.time_ms, -1))
        return rows if stands.all() else rows.where(stands)

    @property
    def lasts(self) -> Bools:
        """Of rows in order, the newest of each channel."""
        return np.not_equal(np.diff(self.channel, append=-1), 0)

    def before(self, own: F64 | I64, held: F64 | I64) -> F64:
        """For rows in order, each one's predecessor in `own`, or else what its channel `held`."""
        firsts = np.diff(self.channel, prepend=-1) != 0
        return np.where(firsts, held[self.channel], np.roll(own, 1)).astype(np.float64)


NO_ROWS = Rows(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0))


@dataclass(frozen=True)
class CounterField:
    name: str
    counter: Counter
    bits: int | None


class PortChannels:
    """The blocks of ports, from the channel `first` on."""

    def __init__(
        self, network_bounds: list[int], first: int, links: I64 | None = None, spare: int = 0
    ) -> None:
        self.network_bounds = network_bounds
        self.ports = network_bounds[-1] + spare
        self.heard: list[tuple[str, str]] = []
        """The owner and name of each port that has taken one of the `spare` numbers."""
        self.links = links
        """Each port's link in its network, where they are not simply all its NIC ports."""
        self.port_state = range(first, first + self.ports)
        self.counters: dict[CounterField, range] = {}

    def counter(self, field: CounterField) -> range:
        last = next(reversed(self.counters.values()), self.port_state)
        return self.counters.setdefault(field, _after(last, self.ports))


class Channels(PortChannels):
    def __init__(self, site: Site, spare_ports: int = 0) -> None:
        """`spare_ports` are for those that the site does not describe."""
        sensors, gpus = len(site.sensors), site.gpus
        self.gpu_power = range(sensors, sensors + gpus)
        self.held = range(sensors + gpus)
        """What is held and averaged over a tick: the sensors and GPU power."""
        self.alive = _after(self.held, len(self.held))
        self.gpu_limit = _after(self.alive, gpus)
        self.gpu_throttle = _after(self.gpu_limit, 3 * gpus)
        """For each bit of `Throttle`, a row of GPUs."""
        cooling = site.cooling_layout
        self.gpu_temperature = _after(self.gpu_throttle, 0 if cooling is None else gpus)
        self.cooling = _after(self.gpu_temperature, 0 if cooling is None else len(cooling))
        bounds = [0, *accumulate(network.reported for network in site.networks)]
        super().__init__(bounds, self.cooling.stop, spare=spare_ports)

        tree = site.tree
        self.gpu_rack: I64 = np.repeat(np.arange(len(tree)), tree.gpus)
        self.gpu_names: dict[int, tuple[str, str]] = {}
        """The host and index of each GPU that has spoken."""
        sensor_domain = np.repeat(np.arange(site.domains), np.diff(site.sensors.domain_bounds))
        self.domain: I64 = np.concatenate([sensor_domain, tree.domain[self.gpu_rack]])
        """Of each held channel."""
        self.series = PowerSeries(len(self.held))
        self.names: dict[int, str] = {}
        self.fields: dict[int, str] = {}
        """For held channels of watts: the device, and the field that its power is read from."""
        self.watts = np.zeros(len(self.held), np.bool_)
        self.cached = np.zeros(len(self.held), np.bool_)
        """Whose collector repeats its last reading under fresh timestamps."""

    def describe(self, channel: int, name: str, field: str) -> None:
        self.names[channel], self.fields[channel] = name, field
        exporter = exporter_of(field)
        self.watts[channel] = True
        self.cached[channel] = bool(exporter and exporter.repeats_readings)


def _after(block: range, count: int) -> range:
    return range(block.stop, block.stop + count)
