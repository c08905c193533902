"""Where each channel of a trace goes in a site.

A mapped channel goes where the gateway would send it. A guessed one goes by its name: that of a
meter or PSU, or `<host>/<gpu>`, or `<host>` for the total of a host's GPUs.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from wattkeep.ingest.formats.batch import Channel, SeriesField, Skip
from wattkeep.ingest.formats.metrics.parsing import Metric
from wattkeep.ingest.mapping.channels import Channels, Rows
from wattkeep.ingest.mapping.mapper import Mapper
from wattkeep.ingest.mapping.power_series import CHANNEL_BITS
from wattkeep.ingest.mapping.routing import MappedSeries
from wattkeep.ingest.mapping.sensor_names import UNWIRED, known_host
from wattkeep.ingest.sources.files.spool import Records
from wattkeep.model.arrays import I64, Bools
from wattkeep.model.errors import InputError
from wattkeep.model.names import first_few
from wattkeep.model.topology.site import Site
from wattkeep.model.topology.tree import Tree
from wattkeep.schema.deployment.file import GatewayConfig


class Wiring:
    def __init__(self, site: Site, config: GatewayConfig) -> None:
        self.site, self.channels = site, Channels(site)
        self.target: I64 = np.zeros(0, np.int64)
        """For each channel of power, its number in `channels`, or UNWIRED."""
        self.left_out: dict[Skip, list[int]] = defaultdict(list)
        self.labels: dict[int, tuple[int, str, str]] = {}
        """For each mapped channel of a GPU: the GPU, the metric, and the job that it names."""
        self.estimated: tuple[str, ...] = ()
        """Racks with no sensor in the trace, whose power is made up from their GPUs'."""
        self._mapper = Mapper(site, self.channels, config)
        self._shares: I64 = np.zeros(0, np.int64)
        """A host's total is shared out evenly among so many GPUs, from its target on."""
        self._guessed: dict[str, int] = {}
        self._mapped: set[int] = set()
        self._other_targets: dict[Channel, int] = {}

    @property
    def sensor(self) -> I64:
        """For each channel of power, a position in the site's `SensorLayout`, or UNWIRED."""
        plain = self.target & CHANNEL_BITS
        return np.where(plain < len(self.site.sensors), plain, UNWIRED)

    def set_sensors(self, channels: Sequence[Channel], sensor: I64) -> None:
        self.target, self._shares = sensor, np.ones_like(sensor)
        pairs = zip(channels, sensor.tolist(), strict=True)
        self._guessed = {each.name: at for each, at in pairs if at != UNWIRED}

    def connect(self, channels: Sequence[Channel], with_names: bool = True) -> None:
        """Wire the next channels. Unless `with_names`, guessed ones are left out.

        Raises InputError for more GPUs than the site has.
        """
        first = len(self.target)
        self.target = np.append(self.target, np.full(len(channels), UNWIRED))
        self._shares = np.append(self._shares, np.ones(len(channels), np.int64))
        # What is known comes before a guess, and a host's GPUs before their total.
        ranked = sorted((not x.series, "/" not in x.name, i) for i, x in enumerate(channels, first))
        for *_, number in ranked:
            channel = channels[number - first]
            if channel.series:
                self._connect_mapped(number, channel.series)
            elif not with_names:
                self.left_out[Skip.UNKNOWN_DEVICE].append(number)
            elif reason := self._connect_guessed(number, channel.name):
                self.left_out[reason].append(number)

    def rows(self, records: Records) -> Rows:
        """From records of wired channels."""
        device, watts = records["device"], records["watts"].astype(np.float64)
        rows = Rows(records["time_ms"], self.target[device], watts)
        if self._shares.max(initial=1) == 1:
            return rows
        shares = self._shares[device]
        row = np.repeat(np.arange(len(shares)), shares)
        nth = np.arange(len(row)) - (np.cumsum(shares) - shares)[row]
        return Rows(rows.time_ms[row], rows.channel[row] + nth, (watts / shares)[row])

    def other_rows(self, records: Records, channels: Sequence[Channel]) -> Rows:
        """From records that are not power. Those of unknown devices are dropped."""
        used, at = np.unique(records["channel"], return_inverse=True)
        target = np.array([self.other_target(channels[i]) for i in used.tolist()], np.int64)[at]
        return Rows(records["time_ms"], target, records["value"]).where(target != UNWIRED)

    def other_target(self, channel: Channel) -> int:
        if channel.series:
            if channel not in self._other_targets:
                self._other_targets[channel] = self._route(channel.series)[1]
            return self._other_targets[channel]
        if (power := self._guessed.get(channel.name)) is None:
            return UNWIRED
        self.channels.describe(power, channel.name, channel.lacks)
        return self.channels.alive[power]

    def _route(self, field: SeriesField) -> tuple[MappedSeries, int]:
        metric = Metric(field.metric, dict(field.tags), dict.fromkeys(field.keys, 0.0), None)
        series = self._mapper.series(metric)
        routed = [each.channel for each in series.routes if each.field == field.key]
        targets = series.alive if field.key is None else routed
        return series, targets[field.nth] if field.nth < len(targets) else UNWIRED

    def _connect_mapped(self, number: int, field: SeriesField) -> None:
        series, target = self._route(field)
        if target == UNWIRED:
            self.left_out[Skip.UNKNOWN_DEVICE].append(number)
            return
        self.target[number] = target
        self._mapped.add(target & CHANNEL_BITS)
        if series.gpu is not None:
            self.labels[number] = series.gpu, field.metric, series.job

    def _connect_guessed(self, number: int, given: str) -> Skip | None:
        """Returns why it is left out, if it is."""
        devices = self._mapper.devices
        name = devices.rename(given)
        machine, _, part = name.partition("/")
        if (target := devices.find_sensor(given, name)) == UNWIRED:
            if (host := known_host(self.site, machine)) is None:
                return Skip.UNKNOWN_DEVICE
            if not part and devices.gpus_of(host):
                return Skip.TOTAL
            indexes = [part] if part else range(self.site.host_gpus[host])
            try:
                gpus = [devices.gpu(f"{host}/{index}") for index in indexes]
            except ValueError as error:
                raise InputError(f'site "{self.site.name}": {error}') from None
            target, self._shares[number] = self.channels.gpu_power[gpus[0]], len(gpus)
        if target in self._mapped:
            return Skip.DUPLICATE
        self.target[number] = self._guessed[given] = target
        return None

    def racks_without_sensors(self) -> tuple[set[str], list[str]]:
        """The racks with every GPU and no sensor in the trace, and the hosts that lack GPUs."""
        site, tree, layout = self.site, self.site.tree, self.site.sensors
        heard = Counter(self.channels.gpu_rack[list(self.channels.gpu_names)].tolist())
        short = {tree.names[rack] for rack, count in heard.items() if count < tree.gpus[rack]}
        lacking = [
            host
            for host, rack in site.hosts.items()
            if rack in short and self._mapper.devices.gpus_of(host) < site.host_gpus[host]
        ]
        metered = layout.metered[np.isin(layout.meter, self.sensor)]
        with_psus = layout.psu_rack[np.isin(layout.psu_power, self.sensor)]
        bare = {
            tree.names[rack] for rack in heard.keys() - {*metered.tolist(), *with_psus.tolist()}
        }
        return bare - short, [*lacking, *sorted(short - {*site.hosts.values()})]


def wire_site(
    site: Site, config: GatewayConfig, channels: Sequence[Channel]
) -> tuple[Wiring, list[str]]:
    """The wiring, and notes on it. Raises InputError.

    A rack whose sensors the trace lacks loses them in the site, so that its GPUs stand in.
    """
    wiring, notes = Wiring(site, config), []
    wiring.connect(channels)
    estimated, lacking = wiring.racks_without_sensors()
    if lacking:
        cause = f"lacks some or all GPUs of {first_few(lacking)}"
        if not estimated and (wiring.sensor == UNWIRED).all():
            raise InputError(
                f'site "{site.name}": the trace {cause}, so no rack\'s power is known; add their '
                "readings, or leave out --site"
            )
        notes.append(f"The trace {cause}. Their jobs' GPU power counts as unknown in those racks.")
    if estimated:
        notes.append(
            f"No meter or PSU reports for {first_few(sorted(estimated))}. Rack power there is "
            "an estimate: its GPUs, plus the rack's other load from the site file."
        )
        devices = (
            replace(each, metered=False, psus=0) if each.name in estimated else each
            for each in site.tree.devices
        )
        wiring = Wiring(replace(site, tree=Tree(tuple(devices))), config)
        wiring.connect(channels)
        wiring.estimated = tuple(sorted(estimated))
    return wiring, notes


def total_sensors(site: Site, reporting: Bools) -> Bools:
    """The reporting sensors with none above them: summed, they count each watt once."""
    tree, layout = site.tree, site.sensors
    measured = np.zeros(len(tree), np.bool_)
    measured[layout.metered] = reporting[layout.meter]
    by_lines = reporting[layout.line].all(axis=1) & ~measured[layout.line_metered]
    measured[layout.line_metered] |= by_lines
    under = np.zeros(len(tree), np.bool_)
    for i, device in enumerate(tree.devices):
        feeds = [tree.index[feed] for feed in device.feeds]
        under[i] = any(measured[feed] or under[feed] for feed in feeds)
    total = np.zeros(len(layout), np.bool_)
    total[layout.meter] = ~under[layout.metered]
    total[layout.line] = (by_lines & ~under[layout.line_metered])[:, None]
    total[layout.psu_power] = ~(under | measured)[layout.psu_rack]
    return total & reporting
