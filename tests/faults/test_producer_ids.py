"""A producer needs an id, and brokers get their stock of ids from the controller."""

import asyncio

import pytest
from aiokafka.protocol.transaction import InitProducerIdRequest

from tests.servers.kafka_cluster import Cluster, ask
from tests.servers.programs import wait_for
from wattkeep.bus.kafka.bus import KafkaBus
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
        # The first request makes a broker fetch its stock.
        wait_for(lambda: not ask(stocked, NEW_ID).error_code, "a stock of ids")
        before = ask(stocked, NEW_ID).producer_id
        controller.pause()

        asyncio.run(start_producer(empty.address))

        # The producer took the one between.
        assert ask(stocked, NEW_ID).producer_id == before + 2
