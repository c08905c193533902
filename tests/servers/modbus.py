"""A real Modbus TCP server, pymodbus's, on a thread."""

import asyncio
import struct
import threading
from contextlib import contextmanager

from pymodbus.server import ModbusTcpServer
from pymodbus.simulator import DataType, SimData, SimDevice

from tests.servers.programs import HOST, free_ports

NO_VALUE = [0x8000, 0x8000]


def floats(values, swapped=False):
    """Registers by address, from floats by address. A list stands for its own registers."""
    words = {}
    for address, value in values.items():
        pair = value if isinstance(value, list) else struct.unpack(">2H", struct.pack(">f", value))
        words |= dict(enumerate(pair[::-1] if swapped else pair, address))
    return words


def pm5000(power_kw, lines_a, volts=239.6):
    """By the addresses on the wire."""
    currents = dict(zip((2999, 3001, 3003), lines_a, strict=True))
    return currents | {3019: 415.2, 3027: volts, 3059: power_kw}


class Meter:
    def __init__(self, loop, server, port):
        self._loop, self._server = loop, server
        self.port, self.address = port, f"{HOST}:{port}"

    def set(self, words):
        async def change():
            for address, word in words.items():
                await self._server.async_setValues(1, 16, address, [word])

        asyncio.run_coroutine_threadsafe(change(), self._loop).result(30)


@contextmanager
def modbus_meter(words, gaps=0, port=None):
    """Unit 1. Addresses between the given ones hold `gaps`, or with None are refused."""
    if gaps is not None:
        words = dict.fromkeys(range(min(words) - 2, max(words) + 3), gaps) | words
    loop, port = asyncio.new_event_loop(), port or free_ports(1)[0]
    threading.Thread(target=loop.run_forever, daemon=True).start()

    async def start():
        data = [
            SimData(at, values=[word], datatype=DataType.REGISTERS)
            for at, word in sorted(words.items())
        ]
        server = ModbusTcpServer(SimDevice(1, data), address=(HOST, port))
        await server.serve_forever(background=True)
        return server

    server = asyncio.run_coroutine_threadsafe(start(), loop).result(30)
    try:
        yield Meter(loop, server, port)
    finally:
        asyncio.run_coroutine_threadsafe(server.shutdown(), loop).result(30)
        loop.call_soon_threadsafe(loop.stop)
