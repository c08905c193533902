"""Reaching the brokers, and making sure of the topics."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any

from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.errors import (
    InvalidReplicationFactorError,
    KafkaError,
    TopicAlreadyExistsError,
    TopicAuthorizationFailedError,
    for_code,
)

from wattkeep.bus.kafka.compat_aiokafka import describe_topics, harden
from wattkeep.bus.kafka.diagnosis import denial, diagnose
from wattkeep.bus.kafka.security import security_options
from wattkeep.bus.topics import Topic
from wattkeep.model.errors import RunError, unknown
from wattkeep.schema.deployment.file import USUAL_REPLICAS, KafkaConfig

_REACH_S = 15.0
_POLL_S = 0.05


def client_options(config: KafkaConfig) -> dict[str, Any]:
    """What every client of ours connects with. It reads the secrets, and so raises InputError."""
    where = {"bootstrap_servers": list(config.bootstrap), "client_id": "wattkeep"}
    return where | security_options(config)


def cluster_name(config: KafkaConfig) -> str:
    return f"Kafka at {', '.join(config.bootstrap)}"


@asynccontextmanager
async def reaching(config: KafkaConfig, within_s: float = _REACH_S) -> AsyncIterator[None]:
    """Bounds a step of start-up, and turns its failure into a one-line RunError."""
    try:
        async with asyncio.timeout(within_s):
            yield
    except (KafkaError, OSError) as error:
        raise await explained(config, error) from None


async def explained(config: KafkaConfig, error: BaseException) -> RunError:
    """A client's failure in one line, with its remedy. It may connect again to learn the cause."""
    cause = denial(config, error) or await diagnose(config)
    if cause:
        return RunError(f"{cluster_name(config)}: {cause}")
    return RunError(
        f"{cluster_name(config)} cannot be reached ({type(error).__name__}); "
        "start it, or check kafka.bootstrap in the --config file"
    )


async def ensure_topics(config: KafkaConfig, topics: Sequence[Topic]) -> None:
    """Create what is missing. Raises RunError if a topic is there in another shape."""
    admin = harden(AIOKafkaAdminClient(**client_options(config)))
    try:
        async with reaching(config):
            await admin.start()
            await _create(admin, config, topics)
            found = await _partitions_once_led(admin, topics)
    finally:
        await admin.close()
    for topic in topics:
        if found[topic.name] != topic.partitions:
            raise RunError(
                f"topic {topic.name} has {found[topic.name]} partitions, and this deployment needs "
                f"{topic.partitions}; use the site and kafka.partitions that made it, or another "
                "kafka.prefix"
            )


async def find_topics(
    config: KafkaConfig, names: Sequence[str], hint: str = "gateway.topics"
) -> list[Topic]:
    """Topics that others own. Raises RunError, with the hint, if one is missing."""
    admin = harden(AIOKafkaAdminClient(**client_options(config)))
    try:
        async with reaching(config):
            await admin.start()
            await _led_partitions(admin, names)
            existing = await admin.list_topics()
            if missing := [name for name in names if name not in existing]:
                cause = unknown("topic", missing[0], existing)
                raise RunError(f"{cluster_name(config)}: {cause} ({hint})")
            found = await _partitions_once_led(admin, [Topic(name) for name in names])
    finally:
        await admin.close()
    return [Topic(name, found[name]) for name in dict.fromkeys(names)]


def topic_settings(config: KafkaConfig, topic: Topic) -> dict[str, str]:
    if topic.compact:
        # Kafka compacts only the segments that it has closed, by default after a week.
        return {"cleanup.policy": "compact", "segment.ms": "600000"}
    settings = {"retention.ms": str(round(config.retention_s * 1000))}
    return settings | ({"message.timestamp.type": "LogAppendTime"} if topic.stamped else {})


async def _create(admin: AIOKafkaAdminClient, config: KafkaConfig, topics: Sequence[Topic]) -> None:
    existing = set(await admin.list_topics())
    missing = [topic for topic in topics if topic.name not in existing]
    if not missing:
        return
    # The brokers are not counted: one that is down for now is not listed, but can hold a replica.
    for replicas in [config.replication] if config.replication else range(USUAL_REPLICAS, 0, -1):
        reply = await admin.create_topics(
            [
                NewTopic(each.name, each.partitions, replicas, None, topic_settings(config, each))
                for each in missing
            ]
        )
        if all(code != InvalidReplicationFactorError.errno for _, code, *_ in reply.topic_errors):
            break
    for name, code, *detail in reply.topic_errors:
        if code == TopicAuthorizationFailedError.errno:
            cause = denial(config, TopicAuthorizationFailedError(name), "Create or Describe")
            raise RunError(f"{cluster_name(config)}: {cause}")
        # Another process of the deployment may have been quicker.
        if code not in (0, TopicAlreadyExistsError.errno):
            cause = next(filter(None, detail), for_code(code).__name__)
            raise RunError(f"{cluster_name(config)} did not create topic {name}: {cause}")


async def _partitions_once_led(
    admin: AIOKafkaAdminClient, topics: Sequence[Topic]
) -> dict[str, int]:
    while True:
        found = await _led_partitions(admin, [topic.name for topic in topics])
        if all(topic.name in found for topic in topics):
            return found
        await asyncio.sleep(_POLL_S)


async def _led_partitions(admin: AIOKafkaAdminClient, names: Sequence[str]) -> dict[str, int]:
    described = await describe_topics(admin, names)
    for each in described:
        if each["error_code"] == TopicAuthorizationFailedError.errno:
            raise TopicAuthorizationFailedError(each["topic"])
    return {
        each["topic"]: len(each["partitions"])
        for each in described
        if each["partitions"] and all(part["leader"] >= 0 for part in each["partitions"])
    }
