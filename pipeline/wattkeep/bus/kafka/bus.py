"""A Kafka cluster as a `Bus`."""

from collections.abc import Collection, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass

from wattkeep.bus.kafka.cluster import cluster_name, ensure_topics, find_topics
from wattkeep.bus.kafka.groups import open_membership
from wattkeep.bus.kafka.producer import open_producer
from wattkeep.bus.kafka.readers import open_log, open_reader
from wattkeep.bus.protocol import Assign, Log, Membership, Producer, Reader, StageConsumer, Take
from wattkeep.bus.topics import Topic, TopicPartition
from wattkeep.schema.deployment.file import KafkaConfig


@dataclass(frozen=True)
class KafkaBus:
    """It holds no connection. Each call makes its own, so one that hangs delays no other."""

    config: KafkaConfig

    @property
    def name(self) -> str:
        return cluster_name(self.config)

    async def ensure_topics(self, topics: Sequence[Topic]) -> None:
        await ensure_topics(self.config, topics)

    async def find_topics(self, names: Sequence[str], hint: str) -> list[Topic]:
        return await find_topics(self.config, names, hint)

    def producer(self) -> AbstractAsyncContextManager[Producer]:
        return open_producer(self.config)

    def log(self, group: str | None = None) -> AbstractAsyncContextManager[Log]:
        return open_log(self.config, group)

    def reader(
        self, tps: Sequence[TopicPartition], positions: dict[TopicPartition, int] | None = None
    ) -> AbstractAsyncContextManager[Reader]:
        return open_reader(self.config, tps, positions)

    def membership(self, topic: Topic, group: str) -> AbstractAsyncContextManager[Membership]:
        return open_membership(self.config, topic, group)

    def stage_consumer(self, topics: Collection[str], assign: Assign, take: Take) -> StageConsumer:
        # Faust is slow to import, and only a worker needs it.
        from wattkeep.bus.kafka.faust_consumer import FaustConsumer

        return FaustConsumer(self.config, topics, assign, take)
