"""A producer starts and stops while brokers hang."""

import asyncio
import gc

import pytest
from aiokafka.protocol.transaction import InitProducerIdRequest

from tests.servers.kafka_cluster import Cluster, ask
from tests.servers.programs import wait_for
from wattkeep.bus.kafka.bus import KafkaBus
from wattkeep.bus.topics import Topic
from wattkeep.schema.deployment.file import KafkaConfig

pytestmark = [pytest.mark.servers, pytest.mark.alone]

NEW_ID = InitProducerIdRequest(transactional_id=None, transaction_timeout_ms=1000)


async def start_producer(address):
    async with KafkaBus(KafkaConfig(bootstrap=address)).producer():
        pass


def test_while_the_controller_hangs_a_producer_finds_the_broker_that_has_ids(tmp_path):
    with Cluster(tmp_path) as cluster:
        controller = cluster.controller()
        stocked, empty = (each for each in cluster.brokers if each is not controller)
        # The first request makes a broker fetch a stock of ids from the controller.
        wait_for(lambda: not ask(stocked, NEW_ID).error_code, "a stock of ids")
        before = ask(stocked, NEW_ID).producer_id
        controller.pause()

        asyncio.run(start_producer(empty.address))

        # The producer took the one between.
        assert ask(stocked, NEW_ID).producer_id == before + 2


async def stop_with_a_write_at_each_broker(cluster):
    """Gives the writes' receipts, and the tasks that outlive the producer."""
    bus, topic = KafkaBus(KafkaConfig(bootstrap=cluster.address)), Topic("spread", 3)
    records = [(tp, b"x", {}, None) for tp in topic.tps]
    await bus.ensure_topics([topic])
    async with bus.producer() as producer:
        await producer.confirm(await producer.send(records))
        for broker in cluster.brokers:
            broker.pause()
        receipts = await producer.send(records)
    await asyncio.sleep(0.5)
    gc.collect()
    return receipts, asyncio.all_tasks() - {asyncio.current_task()}


def test_a_producer_that_stops_fails_each_write_and_leaves_nothing_behind(tmp_path, caplog):
    with Cluster(tmp_path) as cluster:
        receipts, left = asyncio.run(stop_with_a_write_at_each_broker(cluster))

    assert ["has been stopped" in str(each.exception()) for each in receipts] == [True] * 3
    assert left == set()
    assert [each.message for each in caplog.records if each.name == "asyncio"] == []
