"""What placement can know of a site: which devices are tight, and which nodes have sick links."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from wattkeep.model.arrays import F64
from wattkeep.model.errors import InputError, unknown
from wattkeep.model.tasks import WHOLE, Node
from wattkeep.model.topology.places import Places
from wattkeep.model.topology.site import Site
from wattkeep.planning.placement.cluster import Cluster, NodeState

# In the weights' units, where one GPU of fragmentation is 1. A device begins to count at 85% of
# its trigger, and costs this at the trigger, and more with the square beyond.
_TIGHT_FROM, _AT_TRIGGER = 0.85, 20.0
_OPEN_INCIDENT, _PAST_INCIDENT = 50.0, 2.0
# Of a host that the site does not describe.
_GPUS, _CORES_PER_GPU, _MIB_PER_GPU = 4, 32, 240 * 1024
_IDLE_BELOW = 0.15


_Loads = TypeVar("_Loads", float, F64)


def tightness_cost(load: _Loads) -> _Loads:
    """Of a device at this share of its trigger."""
    return _AT_TRIGGER * ((load - _TIGHT_FROM) / (1 - _TIGHT_FROM)) ** 2 * (load > _TIGHT_FROM)


@dataclass(frozen=True)
class SiteState:
    site: Site
    power_w: Mapping[str, float]
    """What each device draws before any task is placed."""
    usable_w: Mapping[str, float]
    """Its limit times Dimmer's trigger."""
    incidents: Mapping[str, bool]
    """For each link, host or switch that has had one, whether it is still open."""

    def free_nodes(self) -> list[Node]:
        """The hosts of the racks that stand idle. Raises InputError."""
        if self.site.platform is None:
            raise InputError(
                f'--nodes: the site "{self.site.name}" has no platform; give a list of nodes'
            )
        nodes = []
        mix = self.site.platforms
        for rack in (self.site.tree.devices[i] for i in self.site.tree.racks):
            platform = mix.platforms[mix.index.get(rack.platform, mix.main)]
            gpu_w = (self.power_w[rack.name] - rack.load_w) / (rack.gpus or math.nan)
            if gpu_w < platform.idle + _IDLE_BELOW * (rack.max_cap_w - platform.idle):
                watts = platform.idle, rack.max_cap_w
                for name, gpus in self._hosts(rack.name, rack.gpus).items():
                    amounts = gpus * _CORES_PER_GPU * WHOLE, gpus * _MIB_PER_GPU, gpus
                    nodes.append(Node(name, *amounts, platform.gpu, None, watts))
        if not nodes:
            raise InputError("no rack of the run stands idle; list the free nodes with --nodes")
        return nodes

    @cached_property
    def hosts_in(self) -> Mapping[str, list[str]]:
        racks = defaultdict(list)
        for host, rack in self.site.hosts.items():
            racks[rack].append(host)
        return dict(racks)

    def _hosts(self, rack: str, gpus: int) -> dict[str, int]:
        named = {host: self.site.host_gpus[host] for host in self.hosts_in.get(rack, ())}
        starts = range(0, gpus, _GPUS)
        return named or {f"{rack}/host{i // _GPUS}": min(_GPUS, gpus - i) for i in starts}


class SiteCaution:
    """It follows the cluster, so a device grows dearer as tasks are placed under it."""

    def __init__(self, state: SiteState, cluster: Cluster) -> None:
        """Raises InputError for a node that is not in the site."""
        self._power_w, self._usable_w = dict(state.power_w), state.usable_w
        self._cluster, site = cluster, state.site
        self._places, self._tree = Places(site), site.tree
        racks = [self._rack(node_state.node.name) for node_state in cluster.node_states]
        shares = {rack: self._shares(rack) for rack in set(racks)}
        self._feeding = [shares[rack] for rack in racks]
        sick: dict[str, float] = defaultdict(float)
        for subject, is_open in state.incidents.items():
            sick[_host_of(state, subject)] += _OPEN_INCIDENT if is_open else _PAST_INCIDENT
        self._sickness = [sick[node_state.node.name] for node_state in cluster.node_states]
        cluster.watchers.append(self._follow)

    def __call__(self, node_state: NodeState, added_w: float) -> float:
        cost = float(self._sickness[node_state.index])
        for device, share in self._feeding[node_state.index]:
            load = (self._power_w[device] + share * added_w) / self._usable_w[device]
            cost += tightness_cost(load)
        return cost

    def gpus_over_trigger(self) -> int:
        """Those in use under a device that Dimmer would have to cap."""
        return sum(
            len(node_state.free) - node_state.whole
            for node_state in self._cluster.node_states
            if any(
                self._power_w[name] > self._usable_w[name]
                for name, _ in self._feeding[node_state.index]
            )
        )

    def _follow(self, node_state: NodeState, change_w: float) -> None:
        for device, share in self._feeding[node_state.index]:
            self._power_w[device] += share * change_w

    def _rack(self, node: str) -> str:
        tree = self._tree
        lineage = self._places.lineage(node)
        rack = next((name for name in lineage if name in tree.index), None)
        if rack is None or tree.index[rack] not in tree.racks:
            raise InputError(f"{unknown('host', node, self._places.names)} (--nodes)")
        return rack

    def _shares(self, rack: str) -> list[tuple[str, float]]:
        feeds = self._tree.devices[self._tree.index[rack]].feeds
        above = Counter(name for feed in feeds for name in self._places.lineage(feed))
        shares = [(rack, 1.0), *((name, count / len(feeds)) for name, count in above.items())]
        return [each for each in shares if math.isfinite(self._usable_w[each[0]])]


def _host_of(state: SiteState, subject: str) -> str:
    """From `rack/nic5/plane3` or `rack/host1` to the host's name. Loose ports begin with theirs."""
    site, (rack, _, rest) = state.site, subject.partition("/")
    part = re.match(r"(nic|host)([0-9]+)", rest)
    network = next(
        (each for each in site.networks if rack in each.racks and each.is_computed), None
    )
    if network is None or part is None:
        return rack
    nic = int(part[2]) * (network.nics_per_host if part[1] == "host" else 1)
    if named := state.hosts_in.get(rack):
        return named[min(nic // site.host_gpus[named[0]], len(named) - 1)]
    return f"{rack}/host{nic // _GPUS}"
