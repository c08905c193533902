"""Isolates ports through the REST API of NVIDIA's UFM, whose subnet manager routes around them."""

from collections.abc import Awaitable

import msgspec

from wattkeep.agent.actuators.ports.protocol import OrderRefusedError, PortReading, SwitchPort
from wattkeep.ingest.sources.http_client import HttpClient
from wattkeep.model.errors import DeviceError, InputError, RunError
from wattkeep.schema.deployment.ports import UfmConfig


class _Isolated(msgspec.Struct):
    isolated_ports: list[str]


class UfmActuator:
    def __init__(self, config: UfmConfig, place: str, timeout_s: float) -> None:
        """Reads its secret. Raises InputError."""
        headers, tls = config.headers(place), config.tls(place)
        self._client = HttpClient(config.url, headers, tls, place, timeout_s)

    async def read(self, port: SwitchPort) -> PortReading:
        """An isolated link keeps its carrier, so UFM's list is all that there is to read."""
        body = await _answer(self._client.fetch("/resources/isolated_ports", {}))
        try:
            listed = msgspec.json.decode(body, type=_Isolated).isolated_ports
            ports = {(int(guid, 16), number) for guid, number in (x.split("_", 1) for x in listed)}
        except (msgspec.DecodeError, ValueError):
            raise DeviceError(
                "UFM's list of isolated ports cannot be read; check its URL"
            ) from None
        return PortReading.DISABLED if (port.guid, port.port) in ports else PortReading.UP

    async def set_enabled(self, port: SwitchPort, enabled: bool) -> None:
        policy = {"ports_policy": "HEALTHY"}
        if not enabled:
            policy = {"ports_policy": "UNHEALTHY", "action": "isolate"}
        body = msgspec.json.encode({"ports": [f"{port.guid:016x}_{port.port}"], **policy})
        await _answer(self._client.send("PUT", "/app/unhealthy_ports", body, "application/json"))

    async def close(self) -> None:
        await self._client.close()


async def _answer(request: Awaitable[tuple[int, bytes]]) -> bytes:
    try:
        status, body = await request
    except (InputError, RunError) as error:
        raise DeviceError(str(error)) from None
    if not 200 <= status < 300:
        remedy = "; check its token or password" if status in (401, 403) else ""
        failure = OrderRefusedError if status < 500 else DeviceError
        raise failure(f"UFM answered {status}{remedy}")
    return body
