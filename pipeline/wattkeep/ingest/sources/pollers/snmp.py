"""Reads a PDU or a UPS over SNMP, version 2c or 3, with one request for each poll."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from pyasn1.error import PyAsn1Error
from pyasn1.type import univ
from pysnmp.error import PySnmpError
from pysnmp.hlapi.v1arch import asyncio as v2c
from pysnmp.hlapi.v3arch import asyncio as v3
from pysnmp.proto import errind, rfc1902
from pysnmp.smi.view import MibViewController

from wattkeep.ingest.sources.pollers.device_metrics import Values
from wattkeep.ingest.sources.pollers.host_lookup import HostLookup
from wattkeep.ingest.sources.pollers.points import Point
from wattkeep.model.errors import DeviceError
from wattkeep.schema.device_profiles import DeviceReading, OidReading

_MOST_OIDS = 24
"""For each request. Small agents answer in one datagram of 1,500 bytes at most."""
_NO_VALUE = frozenset({0xFFFF, 0x7FFFFFFF, 0xFFFFFFFF})
_MOST_DECIMALS = 9
_AUTH = {
    "MD5": v3.USM_AUTH_HMAC96_MD5,
    "SHA": v3.USM_AUTH_HMAC96_SHA,
    "SHA224": v3.USM_AUTH_HMAC128_SHA224,
    "SHA256": v3.USM_AUTH_HMAC192_SHA256,
    "SHA384": v3.USM_AUTH_HMAC256_SHA384,
    "SHA512": v3.USM_AUTH_HMAC384_SHA512,
}
_PRIVACY = {
    "DES": v3.USM_PRIV_CBC56_DES,
    "AES": v3.USM_PRIV_CFB128_AES,
    "AES192": v3.USM_PRIV_CFB192_AES,
    "AES256": v3.USM_PRIV_CFB256_AES,
}


@dataclass(frozen=True)
class UsmLogin:
    user: str
    auth_protocol: str
    privacy_protocol: str
    auth_password: str = field(repr=False)
    privacy_password: str = field(repr=False)


class CommunityClient:
    """Version 2c, for all devices with one community. It costs half of what an engine does."""

    REMEDY = "check its address and its community"
    api = v2c

    def __init__(self, community: str) -> None:
        self._community = v2c.CommunityData(community)
        self._dispatcher: Any = None

    def request(self, oids: Sequence[str]) -> list[Any]:
        return [(rfc1902.ObjectName(oid), univ.Null("")) for oid in oids]

    async def get(self, target: Any, context: str, request: Sequence[Any]) -> Any:
        self._dispatcher = self._dispatcher or v2c.SnmpDispatcher()
        return await v2c.get_cmd(self._dispatcher, self._community, target, *request)

    def close(self) -> None:
        dispatcher, self._dispatcher = self._dispatcher, None
        if dispatcher:
            dispatcher.transport_dispatcher.close_dispatcher()


class UserClient:
    """Version 3, for all devices with one login. An engine takes a quarter of a second to make."""

    REMEDY = "check its address, user, protocols, passwords and context"
    api = v3

    def __init__(self, login: UsmLogin) -> None:
        self._user = v3.UsmUserData(
            login.user.encode(),
            login.auth_password.encode(),
            login.privacy_password.encode() or None,
            _AUTH[login.auth_protocol],
            _PRIVACY[login.privacy_protocol] if login.privacy_password else None,
        )
        self._engine: Any = v3.SnmpEngine()
        mibs = MibViewController(self._engine.get_mib_builder())
        # Done now, and once for all devices, since the first polls would time out over it.
        self._object = cache(
            lambda oid: v3.ObjectType(v3.ObjectIdentity(oid)).resolve_with_mib(mibs)
        )

    def request(self, oids: Sequence[str]) -> list[Any]:
        return list(map(self._object, oids))

    async def get(self, target: Any, context: str, request: Sequence[Any]) -> Any:
        self._engine = self._engine or v3.SnmpEngine()
        scope = v3.ContextData(contextName=context.encode())
        return await v3.get_cmd(self._engine, self._user, target, scope, *request, lookupMib=False)

    def close(self) -> None:
        engine, self._engine = self._engine, None
        if engine:
            engine.close_dispatcher()


class SnmpReader:
    def __init__(
        self,
        client: CommunityClient | UserClient,
        address: tuple[str, int],
        context: str,
        points: Sequence[Point[OidReading]],
        timeout_s: float,
    ) -> None:
        self._client, self._context = client, context
        self._host, self._port = HostLookup(address[0], timeout_s / 2), address[1]
        self._timeout_s = timeout_s
        self._oids = {
            point: (point.fill(point.reading.oid), point.fill(point.reading.decimals_oid or ""))
            for point in points
        }
        self._asked = list(
            dict.fromkeys(oid for pair in self._oids.values() for oid in pair if oid)
        )
        starts = range(0, len(self._asked), _MOST_OIDS)
        self._requests = [client.request(self._asked[at : at + _MOST_OIDS]) for at in starts]
        self._target: Any = None

    async def read(self) -> Values:
        replies = [each for request in self._requests for each in await self._get(request)]
        numbers = {str(oid): _number(value) for oid, value in replies}
        values: dict[Point[DeviceReading], float] = {}
        for point, (oid, decimals_oid) in self._oids.items():
            if (number := numbers.get(oid)) is not None:
                decimals = numbers.get(decimals_oid) if decimals_oid else 0
                is_known = decimals is not None and 0 <= decimals <= _MOST_DECIMALS
                scale = point.reading.scale / 10 ** (decimals or 0) if is_known else math.nan
                values[point] = number * scale
        return values

    async def close(self) -> None:
        self._client.close()

    async def _get(self, request: Sequence[Any]) -> Any:
        # The name is looked up again after a failure, since the device may have moved.
        target, self._target = self._target, None
        try:
            target = target or await self._look_up()
            trouble, status, _, replies = await self._client.get(target, self._context, request)
        # The library's own words can hold the request, and so the community.
        except PySnmpError as error:
            cause = type(error).__name__
            raise DeviceError(f"it cannot be asked ({cause}); {self._client.REMEDY}") from None
        if isinstance(trouble, errind.RequestTimedOut):
            raise DeviceError(f"it does not answer; {self._client.REMEDY}")
        if trouble or status:
            cause = type(trouble).__name__ if trouble else status.prettyPrint()
            raise DeviceError(f"it refuses the request ({cause}); {self._client.REMEDY}")
        self._target = target
        return replies

    async def _look_up(self) -> Any:
        api, host = self._client.api, await self._host.address()
        kind = api.Udp6TransportTarget if ":" in host else api.UdpTransportTarget
        # The library's time-out must end first, or its request would outlive the poll.
        return await kind.create((host, self._port), timeout=0.8 * self._timeout_s, retries=0)


def _number(value: object) -> float | None:
    """None if the device has no such object, and NaN if that has no value."""
    if isinstance(value, univ.Integer):
        return math.nan if int(value) in _NO_VALUE else float(int(value))
    if isinstance(value, univ.Null):
        return None
    try:
        return float(str(value))
    except (ValueError, PyAsn1Error):
        return math.nan
