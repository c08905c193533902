"""The stored form of a site, which recordings, runs, snapshots and reload orders hold.

It is apart from `Site`, so that the code's names can change while these never do. A new field
needs a default, which older data then takes.
"""

from collections.abc import Callable
from typing import TypeVar

from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import asdict

from wattkeep.model.fabric.cabled_network import CabledNetwork, cabled_network
from wattkeep.model.fabric.cabling import Cable, Cabling, End
from wattkeep.model.fabric.network import Network
from wattkeep.model.jobs import Job
from wattkeep.model.topology.breakers import TripCurve
from wattkeep.model.topology.cooling import Coolant, Cooling, CoolingKind, Gauge, Loop
from wattkeep.model.topology.devices import Device, Level
from wattkeep.model.topology.hardware import Platform
from wattkeep.model.topology.job_classes import JobClass
from wattkeep.model.topology.limits import Redundancy
from wattkeep.model.topology.site import Building, Site
from wattkeep.model.topology.tree import Tree

S = TypeVar("S", bound=Struct)
T = TypeVar("T")


class _TripCurve(Struct):
    points: tuple[tuple[float, float], ...]


class _Details(Struct):
    """What only a site of version 2 says of a device."""

    shares: tuple[float, ...] = ()
    cords: tuple[tuple[str, ...], ...] = ()
    phases: int = 0
    w_per_a: float = 0.0
    derate: float = 1.0
    trip_curve: _TripCurve | None = None
    platform: str = ""
    accuracy: float | UnsetType = UNSET


_NO_DETAILS = _Details()


class _Device(Struct, omit_defaults=True):
    """With no details, it has the bytes of version 1, so that such a site keeps its id."""

    name: str
    level: int
    feeds: tuple[str, ...]
    rating_w: float
    load_w: float
    metered: bool
    gpus: int
    min_cap_w: float
    max_cap_w: float
    psus: int
    psu_rating_w: float
    details: _Details | None = None


class _Tree(Struct):
    devices: tuple[_Device, ...]


class _Building(Struct):
    name: str
    domains: tuple[int, ...]
    limit_w: float


class _Cabling(Struct):
    switches: dict[str, int]
    cables: tuple[tuple[tuple[str, str], tuple[str, str], float], ...]
    host_racks: dict[str, str]


class _Network(Struct, omit_defaults=True):
    name: str
    planes: int
    port_gbps: float
    racks: tuple[str, ...]
    rack_nics: tuple[int, ...]
    switch_ports: int
    nics_per_host: int
    peers: tuple[str, ...]
    port_names: tuple[str, ...]
    cabled: _Cabling | None = None


class _Loop(Struct):
    name: str
    msb: str
    racks: tuple[str, ...]
    design_l_per_min: float | None
    coolant: Coolant | None


class _Cooling(Struct):
    kind: CoolingKind
    coolant: Coolant
    sensors: tuple[Gauge, ...]
    loops: tuple[_Loop, ...] | None
    design_l_per_min: float | None
    board_it_share: float
    own_feed: bool


class StoredSite(Struct):
    """A platform and a job class go by the keys of their files, and a job by those of messages."""

    name: str
    tree: _Tree
    platform: Platform | None
    limit_w: float
    buildings: tuple[_Building, ...]
    networks: tuple[_Network, ...]
    trip_curves: dict[int, _TripCurve]
    jobs: dict[Job, tuple[str, ...]]
    hosts: dict[str, str]
    job_classes: tuple[JobClass, ...]
    cooling: _Cooling | None = None
    redundancy: Redundancy | None = None
    other_platforms: tuple[Platform, ...] = ()


def store_site(site: Site) -> StoredSite:
    """Parts are copied by their names. One that the code has renamed fails here, and loudly."""
    return _copy(
        site,
        StoredSite,
        tree=_Tree(tuple(map(_store_device, site.tree.devices))),
        buildings=tuple(_copy(each, _Building) for each in site.buildings),
        networks=tuple(map(_store_network, site.networks)),
        trip_curves={k.value: _TripCurve(v.points) for k, v in site.trip_curves.items()},
        cooling=_store_cooling(site.cooling) if site.cooling else None,
    )


def restore_site(stored: StoredSite) -> Site:
    """Raises ValueError for a level that only a later wattkeep knows."""
    return _make(
        Site,
        stored,
        tree=Tree(tuple(map(_restore_device, stored.tree.devices))),
        buildings=tuple(_make(Building, each) for each in stored.buildings),
        networks=tuple(map(_restore_network, stored.networks)),
        trip_curves={Level(k): TripCurve(v.points) for k, v in stored.trip_curves.items()},
        cooling=_restore_cooling(stored.cooling) if stored.cooling else None,
    )


def _store_device(device: Device) -> _Device:
    curve = device.trip_curve and _TripCurve(device.trip_curve.points)
    details = _copy(device, _Details, trip_curve=curve, accuracy=device.accuracy or UNSET)
    stated = None if details == _NO_DETAILS else details
    return _copy(device, _Device, level=device.level.value, details=stated)


def _restore_device(stored: _Device) -> Device:
    fields, details = asdict(stored), stored.details or _NO_DETAILS
    del fields["details"]
    curve = details.trip_curve and TripCurve(details.trip_curve.points)
    fields |= {"level": Level(stored.level), "accuracy": details.accuracy or 0.0}
    return _make(Device, details, **fields, trip_curve=curve)


def _store_network(network: Network) -> _Network:
    if not isinstance(network, CabledNetwork):
        return _copy(network, _Network, cabled=None)
    cabling = network.cabling
    cabled = _Cabling(dict(cabling.switches), cabling.cables, dict(network.host_racks))
    return _copy(network, _Network, cabled=cabled)


def _restore_network(stored: _Network) -> Network:
    if (cabled := stored.cabled) is None:
        return Network(**{key: value for key, value in asdict(stored).items() if key != "cabled"})
    cables = tuple(Cable(End(*lower), End(*upper), gbps) for lower, upper, gbps in cabled.cables)
    return cabled_network(stored.name, Cabling(cabled.switches, cables), cabled.host_racks)


def _store_cooling(cooling: Cooling) -> _Cooling:
    loops = None if cooling.loops is None else tuple(_copy(each, _Loop) for each in cooling.loops)
    return _copy(cooling, _Cooling, loops=loops)


def _restore_cooling(stored: _Cooling) -> Cooling:
    loops = None if stored.loops is None else tuple(_make(Loop, each) for each in stored.loops)
    return _make(Cooling, stored, loops=loops)


def _copy(part: object, form: type[S], **converted: object) -> S:
    names = (name for name in form.__struct_fields__ if name not in converted)
    return form(**{name: getattr(part, name) for name in names}, **converted)


def _make(kind: Callable[..., T], stored: Struct, **converted: object) -> T:
    return kind(**asdict(stored) | converted)
