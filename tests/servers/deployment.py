"""A deployment under test: its file, its workers as processes, and its topics."""

import asyncio
from contextlib import contextmanager

import yaml
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition

from tests.servers.programs import running
from tests.support.outside import WATTKEEP
from wattkeep.bus.kafka.bus import KafkaBus
from wattkeep.bus.kafka.cluster import ensure_topics
from wattkeep.bus.publisher import open_publisher
from wattkeep.wire.codec import decode


def write_deployment(folder, kafka=None, influx=None, receiver=None, **rest):
    if kafka:
        rest["kafka"] = kafka.model_dump(mode="json", exclude_defaults=True)
    if influx:
        rest["influxdb"] = {"url": influx.url, "bucket": influx.bucket}
    if receiver:
        rest["receivers"] = [{"url": receiver.url, "events": ["alert", "reroute"]}]
        rest.setdefault("paging", {"hold": dict.fromkeys(("info", "warning", "critical"), 0)})
    path = folder / "deployment.yaml"
    path.write_text(yaml.safe_dump(rest))
    return path


@contextmanager
def running_worker(config, *flags):
    """A worker that holds its partitions."""
    command = [*WATTKEEP, "worker", "--config", config, *flags]
    with running(command, config.with_name("worker.log"), cwd=config.parent) as worker:
        worker.wait_for_output("Working on")
        yield worker


def publish(kafka, topics, messages):
    async def send():
        await ensure_topics(kafka, topics.all)
        async with open_publisher(KafkaBus(kafka), topics) as publisher:
            await publisher.publish(messages)

    asyncio.run(send())


def write_raw(kafka, records):
    """Write (topic, bytes) pairs, each to the topic's first partition."""

    async def send():
        async with AIOKafkaProducer(bootstrap_servers=list(kafka.bootstrap)) as producer:
            for topic, value in records:
                await producer.send_and_wait(topic.name, value, key=b"test", partition=0)

    asyncio.run(send())


def read_raw(kafka, topic, start=0):
    """All that a one-partition topic holds now."""

    async def read():
        partition, records = TopicPartition(topic.name, 0), []
        options = {"auto_offset_reset": "earliest", "fetch_max_wait_ms": 10}
        async with AIOKafkaConsumer(bootstrap_servers=list(kafka.bootstrap), **options) as consumer:
            consumer.assign([partition])
            end = (await consumer.end_offsets([partition]))[partition]
            consumer.seek(partition, start)
            while start + len(records) < end:
                records.append(await consumer.getone())
        return records

    return asyncio.run(read())


def read_messages(kafka, topic):
    return [decode(record.value) for record in read_raw(kafka, topic)]


def committed(kafka, group, topic):
    async def ask():
        options = {"group_id": f"{kafka.prefix}.{group}", "enable_auto_commit": False}
        async with AIOKafkaConsumer(bootstrap_servers=list(kafka.bootstrap), **options) as consumer:
            return await consumer.committed(TopicPartition(topic.name, 0))

    return asyncio.run(ask())
