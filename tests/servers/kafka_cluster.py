"""Three Kafka nodes, each a broker and a controller, with Kafka's own time-outs."""

import asyncio
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.conn import create_conn
from aiokafka.protocol.metadata import MetadataRequest

from tests.servers.kafka import Broker
from tests.servers.programs import free_ports, wait_for
from wattkeep.bus.kafka.compat_aiokafka import describe_topics

NODES = 3


def administer(address, action):
    """Runs `action` with an admin client, and gives its result."""

    async def run():
        admin = AIOKafkaAdminClient(bootstrap_servers=address, request_timeout_ms=20_000)
        await admin.start()
        try:
            return await action(admin)
        finally:
            await admin.close()

    return asyncio.run(run())


def ask(broker, request):
    """The reply of this very broker, where a client would choose one."""

    async def run():
        host, port = broker.address.split(":")
        connection = await create_conn(host, int(port))
        try:
            return await connection.send(request)
        finally:
            connection.close()

    return asyncio.run(run())


def partitions_of(address, *topics):
    """For each topic that exists, its partitions as Kafka describes them, in order."""
    found = administer(address, lambda admin: describe_topics(admin, topics))
    return {
        each["topic"]: sorted(each["partitions"], key=lambda part: part["partition"])
        for each in found
        if each["partitions"]
    }


def delete_topic(address, topic, make_again=False):
    """With `make_again`, as an operator would: at once, and with the brokers' own settings."""

    async def action(admin):
        await admin.delete_topics([topic.name])
        if make_again:
            replicas = len((await admin.describe_cluster())["brokers"])
            await admin.create_topics([NewTopic(topic.name, topic.partitions, replicas)])

    administer(address, action)


class Cluster(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self._folder = folder

    def __enter__(self):
        controllers = free_ports(NODES)

        def make(node):
            (own := self._folder / f"kafka{node}").mkdir()
            return Broker(own, auto_create=True, node=node, controllers=controllers)

        # None serves until a majority is up.
        with ThreadPoolExecutor(NODES) as pool, ExitStack() as stack:
            self.brokers = list(pool.map(make, range(1, NODES + 1)))
            for broker in self.brokers:
                stack.callback(broker.kill)
            list(pool.map(Broker.start, self.brokers))
            wait_for(self._is_formed, "each broker to list all three")
            self.push(stack.pop_all())
        self.address = ",".join(each.address for each in self.brokers)
        return self

    def _is_formed(self):
        return all(len(ask(each, MetadataRequest([])).brokers) == NODES for each in self.brokers)

    def leader_of(self, place):
        partition = partitions_of(self.address, place.topic)[place.topic][place.partition]
        return self.brokers[partition["leader"] - 1]

    def controller(self):
        """The node that leads the quorum. No client of ours can ask, so their logs are read."""
        epochs = {
            int(epoch): broker
            for broker in self.brokers
            for epoch in re.findall(r"active controller at epoch (\d+)", broker.program.output)
        }
        return epochs[max(epochs)]

    def wait_until_in_sync(self, topics):
        def in_sync():
            found = partitions_of(self.address, *(each.name for each in topics))
            return all(len(part["isr"]) == NODES for parts in found.values() for part in parts)

        wait_for(in_sync, "every replica to be in sync")
