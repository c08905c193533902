"""From the deployment file to a poller for each PDU, meter and cooling unit. None is contacted."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, Protocol, TypeVar

from wattkeep.ingest.mapping.sensor_names import UNWIRED, SensorNames
from wattkeep.ingest.sources.pollers.device_metrics import DeviceMetrics, Values
from wattkeep.ingest.sources.pollers.points import Parts, Point, points_of
from wattkeep.ingest.sources.pollers.protocol import Poll
from wattkeep.ingest.sources.pollers.redfish import RedfishReader
from wattkeep.model.errors import InputError, install_hint, unknown
from wattkeep.model.topology.site import Site
from wattkeep.schema.deployment.bmc_login import read_login
from wattkeep.schema.deployment.loading import Deployment
from wattkeep.schema.deployment.pollers import (
    DEVICE,
    DeviceEntry,
    PartsEntry,
    RedfishConfig,
    SnmpConfig,
)
from wattkeep.schema.device_profiles import (
    Counter,
    DeviceProfile,
    DeviceReading,
    ModbusProfile,
    RedfishProfile,
    SnmpProfile,
)
from wattkeep.schema.documents import Location, find_document
from wattkeep.schema.host_ranges import expand_hosts
from wattkeep.schema.references import split_address
from wattkeep.schema.secrets import read_secret

P = TypeVar("P", bound=DeviceProfile)
R = TypeVar("R", bound=DeviceReading)

_SNMP_PORT, _MODBUS_PORT = 161, 502
_SHORTEST_PASSWORD = 8
_ELECTRIC = ("power", "current", "voltage")
_COUNTER_OF_KEY: dict[str, Counter] = {
    "unit": "unit",
    "inlet": "inlet",
    "branches": "branch",
    "psus": "psu",
}
# Beside the address, these tell one device from another.
_WHICH_DEVICE = (
    "profile",
    "unit",
    "inlet",
    "unit_id",
    "context",
    "community_env",
    "community_file",
)


class DeviceReader(Protocol):
    async def read(self) -> Values:
        """Raises DeviceError."""

    async def close(self) -> None: ...


class DevicePoller:
    def __init__(
        self,
        site: Site,
        entry: DeviceEntry,
        profile: DeviceProfile,
        parts: Parts,
        reader: DeviceReader,
        points: Sequence[Point[Any]],
    ) -> None:
        self.name = f"{parts.device} at {_target(entry, parts)}"
        self.interval_s, self.timeout_s = entry.interval_s, entry.timeout_s
        self.subjects = list(dict.fromkeys(point.subject for point in points))
        """The site's names for all that it measures."""
        self._reader, self._metrics = reader, DeviceMetrics(site.tree, profile.watts_between_lines)

    async def poll(self) -> Poll:
        values = await self._reader.read()
        poll, heard = self._metrics.poll_of(values), {point.subject for point in values}
        absent = [
            f"{each}: the device has no such part" for each in self.subjects if each not in heard
        ]
        return poll._replace(doubts=[*poll.doubts, *absent])

    async def close(self) -> None:
        await self._reader.close()


class DevicePollers:
    """Every method raises InputError."""

    def __init__(self, deployment: Deployment, site: Site) -> None:
        self._deployment, self._site, self._sensors = deployment, site, SensorNames(site)
        self._polled_at: dict[tuple[str, str], str] = {}
        self._read_as: dict[tuple[object, ...], str] = {}

    def snmp(self) -> Iterator[DevicePoller]:
        if not (entries := self._deployment.gateway.snmp):
            return
        with self._extra("snmp"):
            from wattkeep.ingest.sources.pollers import snmp

        by_community, by_user = cache(snmp.CommunityClient), cache(snmp.UserClient)
        for i, entry in enumerate(entries):
            at = "gateway", "snmp", i
            client: snmp.CommunityClient | snmp.UserClient
            if entry.user:
                passwords = self._passwords(at, entry)
                protocols = entry.auth_protocol, entry.privacy_protocol
                client = by_user(snmp.UsmLogin(entry.user, *protocols, *passwords))
            else:
                client = by_community(self._secret(at, entry, "community"))
            profile = self._profile(at, entry, SnmpProfile)
            for parts in self._parts(at, entry, profile):
                points = self._checked(at, [*points_of(profile.readings, profile.from_zero, parts)])
                address = self._address(at, entry, parts, _SNMP_PORT)
                reader = snmp.SnmpReader(
                    client, address, entry.context or "", points, entry.timeout_s
                )
                yield DevicePoller(self._site, entry, profile, parts, reader, points)

    def modbus(self) -> Iterator[DevicePoller]:
        if not (entries := self._deployment.gateway.modbus):
            return
        with self._extra("modbus"):
            from wattkeep.ingest.sources.pollers.modbus import ModbusReader

        for i, entry in enumerate(entries):
            profile = self._profile(at := ("gateway", "modbus", i), entry, ModbusProfile)
            for parts in self._parts(at, entry, profile):
                points = self._checked(at, [*points_of(profile.readings, (), parts)])
                address = self._address(at, entry, parts, _MODBUS_PORT)
                reader = ModbusReader(entry, profile, address, points)
                yield DevicePoller(self._site, entry, profile, parts, reader, points)

    def redfish(self) -> Iterator[DevicePoller]:
        for i, entry in enumerate(self._deployment.gateway.redfish):
            profile = self._profile(at := ("gateway", "redfish", i), entry, RedfishProfile)
            for parts in self._parts(at, entry, profile):
                points = self._checked(at, [*points_of(profile.readings, profile.from_zero, parts)])
                url = _target(entry, parts)
                login = read_login(self._deployment, url, [(at, entry)])
                reader = RedfishReader(parts.device, url, login, points, entry.timeout_s)
                yield DevicePoller(self._site, entry, profile, parts, reader, points)

    def _error(self, at: Location, cause: object) -> InputError:
        return InputError(f"{self._deployment.document.place(at)}: {cause}")

    @contextmanager
    def _extra(self, name: str) -> Iterator[None]:
        try:
            yield
        except ImportError:
            cause = f"this needs the extra `{name}`; {install_hint(name)}"
            raise self._error(("gateway", name), cause) from None

    def _secret(self, at: Location, entry: SnmpConfig, key: str) -> str:
        variable, file = getattr(entry, f"{key}_env"), getattr(entry, f"{key}_file")
        place = self._deployment.document.place(at)
        return read_secret(place, key.replace("_", " "), variable, Path(file) if file else None)

    def _passwords(self, at: Location, entry: SnmpConfig) -> tuple[str, str]:
        auth, privacy = (
            self._secret(at, entry, f"{kind}_password") for kind in ("auth", "privacy")
        )
        if any(0 < len(each) < _SHORTEST_PASSWORD for each in (auth, privacy)):
            raise self._error(at, f"SNMP takes no password under {_SHORTEST_PASSWORD} characters")
        return auth, privacy

    def _profile(self, at: Location, entry: DeviceEntry, schema: type[P]) -> P:
        try:
            document = find_document(str(at[1]), entry.profile, self._deployment.folder)
        except InputError as error:
            raise self._error((*at, "profile"), error) from None
        return document.validate(schema)

    def _address(
        self, at: Location, entry: DeviceEntry, parts: Parts, port: int
    ) -> tuple[str, int]:
        try:
            host, given = split_address(_target(entry, parts))
        except ValueError as error:
            raise self._error((*at, "address"), f'for "{parts.device}", {error}') from None
        return host, given or port

    def _parts(self, at: Location, entry: DeviceEntry, profile: DeviceProfile) -> Iterator[Parts]:
        """For each device of the entry."""
        for key, counter in _COUNTER_OF_KEY.items():
            if key in entry.model_fields_set and not profile.uses(counter):
                raise self._error((*at, key), f'profile "{entry.profile}" has no use for `{key}`')
        psus = range(0)
        if isinstance(entry, RedfishConfig) and profile.uses("psu"):
            if not entry.psus:
                raise self._error(at, '"psus" is missing; say how many the shelf holds')
            psus = range(entry.first_psu, entry.first_psu + entry.psus)
        is_one = entry.device in self._site.tree.index
        for device in [entry.device] if is_one else expand_hosts(entry.device):
            parts = Parts(device)
            if isinstance(entry, PartsEntry):
                branches = {i: name.replace(DEVICE, device) for i, name in entry.branches.items()}
                if len({device, *branches.values()}) <= len(branches):
                    cause = "two branches have one name, or the device is its own branch"
                    raise self._error((*at, "branches"), f"{cause}; give each a device in the site")
                in_rack = {i: f"{device}/psu{number}" for i, number in enumerate(psus, 1)}
                parts = Parts(device, entry.unit, entry.inlet, branches, in_rack)
            which = [getattr(entry, key, None) for key in _WHICH_DEVICE]
            other = self._read_as.setdefault((_target(entry, parts), *which), device)
            if other != device:
                raise self._error(at, f'"{device}" has the address of "{other}"; give each its own')
            yield parts

    def _checked(self, at: Location, points: list[Point[R]]) -> list[Point[R]]:
        """The site must have a sensor for each, which nothing else polls."""
        place, cooling = self._deployment.document.place(at), self._site.cooling_layout
        loops, tree = [loop.name for loop in cooling.loops] if cooling else [], self._site.tree
        has_watts = {point.subject for point in points if point.quantity == "power"}
        for point in points:
            if point.quantity not in _ELECTRIC:
                if point.subject not in loops:
                    cause = unknown("coolant loop", point.subject, loops)
                    raise self._error(at, f"{cause}; loops are listed in the site's `cooling`")
            elif self._sensors.exact(point.subject) == UNWIRED:
                raise self._error(at, self._sensors.explain(point.subject))
            elif (
                point.subject not in has_watts
                and not tree.devices[tree.index[point.subject]].phases
            ):
                cause = f'only the current of "{point.subject}" is read'
                raise self._error(at, f"{cause}; give it `voltage` and `phases` in the site")
            if (
                first := self._polled_at.setdefault((point.subject, point.quantity), place)
            ) != place:
                raise self._error(at, f'"{point.subject}" is polled at {first} too; keep one entry')
        return points


def _target(entry: DeviceEntry, parts: Parts) -> str:
    return entry.target.replace(DEVICE, parts.device)
