"""A source behind the real broker, with the test in the place of the workers."""

import asyncio

import pytest
from msgspec.structs import replace

from tests.support.keys import Pair, trusting
from tests.support.messages import TICK, plain, reroute_command
from wattkeep.bus.kafka.bus import KafkaBus
from wattkeep.bus.kafka.cluster import ensure_topics
from wattkeep.bus.publisher import open_publisher
from wattkeep.bus.reading import last_records
from wattkeep.bus.topics import TopicPartition, Topics
from wattkeep.model.messages.commands import Maintenance
from wattkeep.model.messages.frames import Origin
from wattkeep.schema.site.loading import load_site
from wattkeep.services.interfaces import TickInput
from wattkeep.services.source_publisher import SourcePublisher
from wattkeep.wire.codec import decode, encode

pytestmark = pytest.mark.servers
ORDER = Maintenance(TICK, 0, TICK, TICK + 60, ("*",))


class Hosts:
    """Gives one order, and ends at the first command that it is told to obey."""

    def __init__(self):
        self.listening, self.told, self.obeyed = asyncio.Event(), asyncio.Event(), []

    async def ticks(self):
        yield TickInput(TICK, [], [ORDER])
        self.listening.set()
        await self.told.wait()

    def obey(self, command):
        self.obeyed.append(command)
        self.told.set()


async def test_orders_go_out_and_only_commands_that_verify_come_back(kafka):
    topics, pair, hosts = Topics(kafka, load_site("row")), Pair(), Hosts()
    control = SourcePublisher(KafkaBus(kafka), topics, hosts, Origin.LIVE, trusted=trusting(pair))
    sound, other = reroute_command([1]), encode(reroute_command([2]))
    await ensure_topics(kafka, topics.all)
    async with (
        asyncio.timeout(60),
        open_publisher(KafkaBus(kafka), topics, pair.signer) as publisher,
        asyncio.TaskGroup() as tasks,
    ):
        tasks.create_task(control.run(1, lambda _: None))
        await hosts.listening.wait()
        for headers in ({}, pair.signer.sign(encode(sound)), Pair().signer.sign(other)):
            await publisher.enqueue_raw(TopicPartition(topics.commands.name, 0), [other], headers)
        await publisher.publish([sound])

    assert plain(hosts.obeyed) == plain([sound])
    assert (control.traffic.commands, control.traffic.refused) == (1, 3)
    (sent,) = (decode(record.value) for record in await last_records(KafkaBus(kafka), topics.nic))
    assert replace(sent, issued_ms=0) == ORDER != sent
