"""Reads a meter over Modbus TCP."""

import logging
from collections.abc import Iterator, Sequence

from pymodbus import ModbusException
from pymodbus.client import AsyncModbusTcpClient

from wattkeep.ingest.sources.pollers.device_metrics import Values
from wattkeep.ingest.sources.pollers.host_lookup import HostLookup
from wattkeep.ingest.sources.pollers.points import Point
from wattkeep.ingest.sources.pollers.registers import RegisterDecoder, words_in
from wattkeep.model.errors import DeviceError
from wattkeep.schema.deployment.pollers import ModbusConfig
from wattkeep.schema.device_profiles import ModbusProfile, RegisterReading

_MOST_WORDS = 125
_ILLEGAL_ADDRESS = 2
_REFUSALS = {
    1: "it has no such registers; check `registers` in the profile",
    _ILLEGAL_ADDRESS: "it lacks an address of the profile; check `profile`",
    10: "its gateway has no way to it; check `unit_id`",
    11: "it does not answer its gateway; check `unit_id`",
}


class ModbusReader:
    def __init__(
        self,
        entry: ModbusConfig,
        profile: ModbusProfile,
        address: tuple[str, int],
        points: Sequence[Point[RegisterReading]],
    ) -> None:
        # It logs each failure, every second. We report what comes of them.
        logging.getLogger("pymodbus").setLevel(logging.CRITICAL)
        self._entry, self._profile = entry, profile
        self._host, self._port = HostLookup(address[0], entry.timeout_s / 2), address[1]
        self._decoder = RegisterDecoder(points, entry.word_order or profile.word_order)
        self._blocks = list(_blocks(profile.readings, largest_gap=_MOST_WORDS))
        self._client: AsyncModbusTcpClient | None = None

    async def read(self) -> Values:
        try:
            words = await self._words()
        except ModbusException:
            await self.close()
            raise DeviceError("it does not answer; check its address and `unit_id`") from None
        except BaseException:
            # A reply that comes after its time must never be taken for that of the next request.
            await self.close()
            raise
        return self._decoder.decode(words)

    async def close(self) -> None:
        client, self._client = self._client, None
        if client:
            client.close()

    async def _words(self) -> dict[int, int]:
        client, words = await self._connected(), dict[int, int]()
        is_input = self._profile.registers == "input"
        read = client.read_input_registers if is_input else client.read_holding_registers
        for block in self._blocks:
            reply = await read(block.start, count=len(block), device_id=self._entry.unit_id)
            # The class of a refusal has another name in each pymodbus that we support.
            code: int = getattr(reply, "exception_code", 0)
            # Some meters refuse a read that spans addresses which they do not use.
            tight = list(_blocks(self._profile.readings, 0)) if code == _ILLEGAL_ADDRESS else None
            if tight and tight != self._blocks:
                self._blocks = tight
                return await self._words()
            if code or len(reply.registers) != len(block):
                raise DeviceError(_REFUSALS.get(code, f"it answers with exception code {code}"))
            words.update(zip(block, reply.registers, strict=True))
        return words

    async def _connected(self) -> AsyncModbusTcpClient:
        self._client = self._client or AsyncModbusTcpClient(
            await self._host.address(),
            port=self._port,
            timeout=0.8 * self._entry.timeout_s,
            retries=0,
            reconnect_delay=0,
        )
        if not (self._client.connected or await self._client.connect()):
            raise DeviceError("it cannot be reached; check its address")
        return self._client


def _blocks(readings: Sequence[RegisterReading], largest_gap: int) -> Iterator[range]:
    """As few reads as hold all the readings."""
    block, *rest = sorted(
        (range(each.address, each.address + words_in(each)) for each in readings), key=min
    )
    for each in rest:
        if each.start - block.stop <= largest_gap and each.stop - block.start <= _MOST_WORDS:
            block = range(block.start, max(block.stop, each.stop))
        else:
            yield block
            block = each
    yield block
