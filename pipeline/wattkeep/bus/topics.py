"""The topics of a deployment, and where each message goes.

Domains map to partitions by a table of contiguous blocks. A hash would load partitions unevenly,
and a stage's arrays cover a run of neighbouring domains.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from wattkeep.model.errors import InputError
from wattkeep.model.messages.commands import Command, JobAssignment, Maintenance, Receipt, Reload
from wattkeep.model.messages.frames import Message, NicFrame, PowerFrame
from wattkeep.model.messages.reports import SiteRecord
from wattkeep.model.topology.site import Site
from wattkeep.schema.deployment.file import KafkaConfig

SAMPLE_KINDS = ("rack", "psu", "rpp", "nic")
FEEDS = ("history", "hooks")
"""The consumer groups that read the results, beside that of the stages."""
STAGES = "stages"


class TopicPartition(NamedTuple):
    topic: str
    partition: int

    def __str__(self) -> str:
        return f"{self.topic}/{self.partition}"


def domain_blocks(domains: int, partitions: int) -> tuple[range, ...]:
    """The domains of each partition. Sizes differ by at most one, and none is empty."""
    count = min(domains, partitions)
    return tuple(range(domains * i // count, domains * (i + 1) // count) for i in range(count))


@dataclass(frozen=True)
class Topic:
    name: str
    partitions: int = 1
    compact: bool = False
    """It keeps the last record of each key for ever, and not a span of time."""
    stamped: bool = False
    """The broker dates its records, so every reader judges their age alike, then and later."""

    @property
    def tps(self) -> list[TopicPartition]:
        return [TopicPartition(self.name, i) for i in range(self.partitions)]


def partitions_of(topics: Iterable[Topic]) -> list[TopicPartition]:
    return [tp for each in topics for tp in each.tps]


class Topics:
    def __init__(self, config: KafkaConfig, site: Site) -> None:
        self.blocks = domain_blocks(site.domains, config.partitions)
        self._partition_of = [i for i, block in enumerate(self.blocks) for _ in block]
        self._networks = len(site.networks)
        self.power = Topic(f"{config.prefix}.power", len(self.blocks), stamped=True)
        self.nic = Topic(f"{config.prefix}.nic", max(1, self._networks), stamped=True)
        self.site_log = Topic(f"{config.prefix}.site", stamped=True)
        self.reloads = Topic(f"{config.prefix}.reloads", stamped=True)
        self.receipts = Topic(f"{config.prefix}.receipts")
        self.commands = Topic(f"{config.prefix}.commands")
        self.seats = Topic(f"{config.prefix}.seats", len(self.blocks))
        self.results = Topic(f"{config.prefix}.results")
        self.dead_letters = Topic(f"{config.prefix}.dead-letters")
        self.samples = {kind: Topic(f"{config.prefix}.samples.{kind}") for kind in SAMPLE_KINDS}
        """Read by the gateway, and made only where they are used."""
        self.stages = (
            TopicPartition(self.site_log.name, 0),
            *(TopicPartition(self.nic.name, i) for i in range(self._networks)),
            *(TopicPartition(self.power.name, i) for i in range(len(self.blocks))),
        )
        """The input of each stage."""
        self._savers: list[str | TopicPartition] = [*FEEDS, *self.stages]
        self.snapshots = Topic(f"{config.prefix}.snapshots", len(self._savers), compact=True)

    @property
    def all(self) -> tuple[Topic, ...]:
        inputs = self.power, self.nic, self.site_log, self.reloads
        outputs = self.commands, self.seats, self.results, self.receipts, self.dead_letters
        return *inputs, *outputs, self.snapshots

    def snapshot_partition(self, saver: str | TopicPartition) -> TopicPartition:
        """Where a feed, or the stage with this input, keeps its snapshots."""
        return TopicPartition(self.snapshots.name, self._savers.index(saver))

    def partition_of(self, domain: int) -> int:
        """In the power and seats topics. Raises InputError."""
        if not 0 <= domain < len(self._partition_of):
            raise InputError(f"the site has no domain {domain}; check the site file")
        return self._partition_of[domain]

    def route(self, message: Message) -> TopicPartition:
        """Raises InputError for a domain or network that the site does not have."""
        if isinstance(message, PowerFrame):
            return TopicPartition(self.power.name, self.partition_of(message.domain))
        if isinstance(message, JobAssignment):
            return TopicPartition(self.seats.name, self.partition_of(message.domain))
        if isinstance(message, NicFrame | Maintenance):
            if not 0 <= message.network < self._networks:
                raise InputError(f"the site has no network {message.network}; check the site file")
            return TopicPartition(self.nic.name, message.network)
        if isinstance(message, SiteRecord):
            return TopicPartition(self.site_log.name, 0)
        if isinstance(message, Receipt | Reload):
            return TopicPartition(
                (self.reloads if isinstance(message, Reload) else self.receipts).name, 0
            )
        return TopicPartition(
            (self.commands if isinstance(message, Command) else self.results).name, 0
        )
