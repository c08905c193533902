"""Reads a PDU, a power shelf or a cooling unit over Redfish.

Resources are found by following links once. After that, a poll asks only for those that it reads.
"""

import math
from collections.abc import Sequence
from typing import Any

from wattkeep.ingest.sources.pollers.device_metrics import Values
from wattkeep.ingest.sources.pollers.points import Point
from wattkeep.schema.deployment.bmc_login import BmcLogin
from wattkeep.schema.device_profiles import DeviceReading, PropertyReading
from wattkeep.system.redfish.http import (
    ROOT,
    Connection,
    MissingResource,
    ResourceError,
    dig,
    link,
    natural_order,
)
from wattkeep.system.redfish.session import Session, members

_NO_VALUE = (0xFFFF, 0x7FFFFFFF, 0xFFFFFFFF)
_SMALL_NUMBERS = set(map(str, range(1, 33)))
_NOT_MEASURING = ("Absent", "UnavailableOffline", "Starting")


class RedfishReader:
    def __init__(
        self,
        device: str,
        url: str,
        login: BmcLogin,
        points: Sequence[Point[PropertyReading]],
        timeout_s: float,
    ) -> None:
        self._points = points
        self._connection = Connection(device, url, login.tls)
        self._session = Session(self._connection, login.user, login.password, timeout_s)
        self._paths = {"": ROOT}
        """For the steps that have been followed. A poll that runs out of time keeps them."""
        self._first_seen: dict[str, Sequence[str]] = {}
        """For each step into a collection, its members when that step was first taken."""

    async def read(self) -> Values:
        resources: dict[str, dict[str, Any] | ResourceError] = {}
        values: dict[Point[DeviceReading], float] = {}
        for point in self._points:
            steps = point.fill(point.reading.resource)
            if steps not in resources:
                resources[steps] = await self._resource(steps)
            *holder, key = point.fill(point.reading.property).split("/")
            if isinstance(resource := resources[steps], ResourceError):
                values[point] = math.nan
            elif isinstance(found := dig(resource, *holder), dict) and key in found:
                values[point] = _number(found[key], resource) * point.reading.scale
        errors = [each for each in resources.values() if isinstance(each, ResourceError)]
        if len(errors) == len(resources):
            raise errors[0]
        return values

    async def close(self) -> None:
        try:
            await self._session.close()
        finally:
            await self._connection.close()

    async def _resource(self, steps: str) -> dict[str, Any] | ResourceError:
        try:
            return await self._session.get(await self._path(steps))
        except ResourceError as error:
            if isinstance(error, MissingResource):
                # New firmware may have moved it, or anything above it.
                while steps:
                    self._paths.pop(steps, None)
                    steps = steps.rpartition("/")[0]
            return error

    async def _path(self, steps: str) -> str:
        if steps not in self._paths:
            before, _, step = steps.rpartition("/")
            parent_path = await self._path(before)
            parent = await self._session.get(parent_path)
            path = link(parent, step)
            if "Members" in parent:
                path = self._same_member(steps, await members(self._session.get, parent_path))
            if not path:
                raise ResourceError(
                    f'it has no "{steps}"; check `profile`, and the numbers of parts'
                )
            self._paths[steps] = path
        return self._paths[steps]

    def _same_member(self, steps: str, paths: Sequence[str]) -> str | None:
        """When one leaves its collection, the next must not be read in its place."""
        step, earlier = steps.rpartition("/")[2], self._first_seen.get(steps, ())
        if (first := _member(earlier, step)) in paths:
            return first
        if (path := _member(paths, step)) is None or path in earlier:
            return None
        self._first_seen[steps] = paths
        return path


def _member(paths: Sequence[str], step: str) -> str | None:
    """A number is a place in the collection, from 1. Anything else is a member's id.

    Members whose ids are small numbers from 1 have those as their places, whichever are missing.
    """
    by_id = {path.rpartition("/")[2]: path for path in paths}
    if not step.isdecimal() or by_id.keys() <= _SMALL_NUMBERS:
        return by_id.get(step)
    return dict(enumerate(sorted(paths, key=natural_order), 1)).get(int(step))


def _number(value: object, resource: dict[str, Any]) -> float:
    if type(value) not in (int, float) or dig(resource, "Status", "State") in _NOT_MEASURING:
        return math.nan
    number = float(str(value))
    return math.nan if number in _NO_VALUE else number
