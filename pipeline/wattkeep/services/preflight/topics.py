"""Whether the topics are there, in the shape and with the settings that we give them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from wattkeep.bus.kafka.cluster import topic_settings
from wattkeep.bus.kafka.survey import TopicState
from wattkeep.bus.topics import Topic
from wattkeep.model.names import first_few
from wattkeep.planning.breaker_safety import FindingSeverity, SafetyFinding
from wattkeep.schema.deployment.file import USUAL_REPLICAS, KafkaConfig

# Our largest message, with its headers and Kafka's framing.
_MESSAGE_BYTES = 1_000_000
# With another value of these, records are lost or misjudged. The others only cost disk or history.
_VITAL = ("cleanup.policy", "message.timestamp.type")
_ALTER = "with kafka-configs.sh --alter"


def judge_topics(
    config: KafkaConfig, topics: Sequence[Topic], found: Mapping[str, TopicState], brokers: int
) -> list[SafetyFinding]:
    """Topics that are wrong in the same way share a finding."""
    struck = defaultdict(list)
    for topic in topics:
        for fault in _faults(config, topic, found.get(topic.name), brokers):
            struck[fault].append(topic.name)
    return [
        SafetyFinding(severity, first_few(names), words)
        for (severity, words), names in struck.items()
    ]


def _faults(
    config: KafkaConfig, topic: Topic, state: TopicState | None, brokers: int
) -> Iterator[tuple[FindingSeverity, str]]:
    if state is None:
        yield FindingSeverity.WARNING, "missing; start `wattkeep worker`, which creates the topics"
        return
    if state.partitions != topic.partitions:
        words = f"{state.partitions} partitions, and this deployment needs {topic.partitions}"
        remedy = "use the site and kafka.partitions that made it, or another kafka.prefix"
        yield FindingSeverity.ERROR, f"{words}; {remedy}"
    if state.leaderless:
        yield FindingSeverity.ERROR, "a partition has no leader; start the brokers that hold it"
    elif state.out_of_sync:
        yield FindingSeverity.WARNING, "a replica is out of sync; check the brokers that hold it"
    yield from (
        (FindingSeverity.WARNING, words) for words in _replica_faults(config, state, brokers)
    )
    if state.settings is None:
        yield FindingSeverity.WARNING, "settings not checked; grant DescribeConfigs to check them"
        return
    wanted = {"cleanup.policy": "delete"} | topic_settings(config, topic)
    for key, value in wanted.items():
        if (actual := state.settings.get(key, value)) != value:
            severity = FindingSeverity.ERROR if key in _VITAL else FindingSeverity.WARNING
            yield severity, f"{key} is {actual}; set it to {value} {_ALTER}"
    if (limit := int(state.settings.get("max.message.bytes", _MESSAGE_BYTES))) < _MESSAGE_BYTES:
        words = f"max.message.bytes is {limit}, so a large message would be refused"
        yield FindingSeverity.ERROR, f"{words}; set it to {_MESSAGE_BYTES} or more {_ALTER}"


def _replica_faults(config: KafkaConfig, state: TopicState, brokers: int) -> Iterator[str]:
    replicas, remedy = state.replicas, "add replicas with kafka-reassign-partitions.sh"
    if replicas < (config.replication or 0):
        yield f"replication is {replicas}, and kafka.replication is {config.replication}; {remedy}"
    elif replicas < min(USUAL_REPLICAS, brokers):
        yield f"replication is {replicas} on {brokers} brokers, so control rests on each; {remedy}"
    if state.settings is None or "min.insync.replicas" not in state.settings:
        return
    in_sync = int(state.settings["min.insync.replicas"])
    if replicas > 1 and in_sync >= replicas:
        yield (
            f"min.insync.replicas is {in_sync} of {replicas}, so losing one broker stops control; "
            f"set it to {replicas - 1} {_ALTER}"
        )
    elif replicas >= USUAL_REPLICAS and in_sync == 1:
        yield f"min.insync.replicas is 1, so an order can rest on one disk; set it to 2 {_ALTER}"
