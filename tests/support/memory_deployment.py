"""Workers on the bus in memory, each behind a connection that a test can cut or stall."""

import asyncio
from contextlib import asynccontextmanager

from wattkeep.bus.memory import MemoryBus
from wattkeep.bus.reading import last_records
from wattkeep.bus.topics import Topics
from wattkeep.model.messages.tables import rows
from wattkeep.schema.deployment.file import KafkaConfig
from wattkeep.services.metrics import ServiceMetrics
from wattkeep.services.worker.partition_state import WorkerContext
from wattkeep.services.worker.service import Worker
from wattkeep.services.worker.service_alerts import ServiceAlerts
from wattkeep.wire.codec import decode


class Connection:
    """One process's way to the bus. While it is down, writes wait, as in a hung socket."""

    def __init__(self, bus):
        self._bus, self.up = bus, asyncio.Event()
        self.up.set()

    def __getattr__(self, name):
        return getattr(self._bus, name)

    @asynccontextmanager
    async def producer(self):
        async with self._bus.producer() as producer:
            send = producer.send

            async def send_when_up(records):
                await self.up.wait()
                return await send(records)

            producer.send = send_when_up
            yield producer


class History:
    """A sink that holds rows back until it settles, so that a kill loses those since."""

    name, dropped, rejected, unsettled, waiting = "history", 0, 0, False, 0

    def __init__(self, delivered):
        self._delivered, self._held = delivered, []

    def offer(self, results):
        self._held += [(type(each).__name__, row) for each in results for row in rows(each)]

    async def settle(self):
        self._delivered.update(self._held)
        self._held.clear()
        return b""

    def stored(self): ...

    async def start(self): ...

    let_go = start


class MemoryDeployment:
    def __init__(self, config, **kafka):
        self.config, self.bus = config, MemoryBus(KafkaConfig(**kafka))
        self.topics = Topics(self.bus.config, config.site)
        self.workers, self.delivered = {}, set()

    def add_worker(self, operators=None, signer=None):
        context = WorkerContext(self.topics, self.config, operators, self.bus.config.grace_s)
        worker = Worker(connection := Connection(self.bus), context, signer, ServiceMetrics())
        sinks = {"history": lambda _: [History(self.delivered)]}
        task = asyncio.create_task(worker.run(True, sinks, ServiceAlerts(lambda _: [])))
        self.workers[task] = connection
        return task

    async def stop(self, worker):
        """As on SIGTERM."""
        assert not worker.done(), worker.exception()
        worker.cancel()
        await asyncio.wait([worker])
        del self.workers[worker]

    async def kill(self, worker):
        """Nothing more that it writes arrives, its last snapshots included."""
        self.workers[worker].up.clear()
        await self.stop(worker)

    async def close(self):
        for worker in list(self.workers):
            await self.stop(worker)

    async def timed(self, topic):
        """Every message of a topic, with the time at which it was written."""
        records = await last_records(self.bus, topic, 1 << 30)
        return [(each.time_ms / 1000, decode(each.value)) for each in records]

    async def messages(self, topic):
        return [message for _, message in await self.timed(topic)]
