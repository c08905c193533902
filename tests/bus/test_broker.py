import asyncio

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from tests.support.messages import TICK, plain, power_frame, windows
from wattkeep.bus.kafka.bus import KafkaBus
from wattkeep.bus.kafka.cluster import ensure_topics
from wattkeep.bus.publisher import open_publisher
from wattkeep.bus.reading import last_records, open_tail
from wattkeep.bus.topics import Topic, Topics
from wattkeep.model.errors import RunError
from wattkeep.model.messages.commands import JobAssignment
from wattkeep.model.messages.frames import Origin
from wattkeep.schema.site.loading import load_site
from wattkeep.wire.codec import decode
from wattkeep.wire.signing import Signer, TrustedKeys

pytestmark = pytest.mark.servers
SITE = load_site("hall")


async def test_two_processes_can_create_the_topics_at_once(kafka):
    topics = Topics(kafka, SITE)
    await asyncio.gather(ensure_topics(kafka, topics.all), ensure_topics(kafka, topics.all))
    assert await last_records(KafkaBus(kafka), topics.power) == []
    frames = [power_frame(SITE, 0, tick) for tick in (TICK, TICK + 1)]
    async with open_publisher(KafkaBus(kafka), topics) as publisher:
        await publisher.publish(frames)
    (record,) = await last_records(KafkaBus(kafka), topics.power)
    assert plain(decode(record.value)) == plain(frames[1])


async def test_a_topic_with_other_partitions_is_refused(kafka):
    await ensure_topics(kafka, [Topic(kafka.prefix, 2)])
    with pytest.raises(RunError, match="has 2 partitions, and this deployment needs 3"):
        await ensure_topics(kafka, [Topic(kafka.prefix, 3)])


async def test_a_topic_that_the_broker_cannot_make_gives_its_reason(kafka):
    with pytest.raises(RunError, match=r"did not create topic.*replication"):
        await ensure_topics(kafka.model_copy(update={"replication": 3}), [Topic(kafka.prefix)])


async def test_a_result_larger_than_the_brokers_limit_arrives_whole(kafka):
    topics = Topics(kafka, SITE)
    await ensure_topics(kafka, topics.all)
    devices = [f"rack-{i}" for i in range(100_000)]
    async with (
        asyncio.timeout(60),
        open_tail(KafkaBus(kafka), topics.results.tps) as records,
        open_publisher(KafkaBus(kafka), topics) as publisher,
    ):
        await publisher.confirm(await publisher.enqueue([windows(devices)], {"origin": "live"}))
        found = []
        while len(found) < len(devices):
            record = await anext(records)
            found += decode(record.value).device
    assert found == devices
    assert record.offset > 0
    assert record.headers == {"origin": "live"}


async def test_seats_are_signed_and_go_to_their_domains_partition(kafka):
    topics, key = Topics(kafka, SITE), Ed25519PrivateKey.generate()
    seats = JobAssignment(TICK, Origin.LIVE, TICK + 20, 1, ("r1",), ("a",), (("n1", "n2/0"),))
    await ensure_topics(kafka, topics.all)
    async with open_publisher(KafkaBus(kafka), topics, Signer(key)) as publisher:
        await publisher.publish([seats])
    (record,) = await last_records(KafkaBus(kafka), topics.seats)
    assert TrustedKeys([key.public_key()]).verify(record.value, record.headers)
    assert (record.tp.partition, decode(record.value)) == (topics.partition_of(1), seats)
