"""What each built-in site sends to Kafka and InfluxDB over `demo`, and its snapshots at the end.

python -m benchmarks.sizing [SITE...]
"""

import re
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TypeVar

from wattkeep.bus.topics import TopicPartition, Topics
from wattkeep.core.domain_stage import DomainStage
from wattkeep.core.fabric_stage import FabricStage
from wattkeep.core.site_stage import SiteStage
from wattkeep.core.stage import Stage
from wattkeep.model.messages.commands import Command
from wattkeep.model.messages.frames import Message, Origin
from wattkeep.model.messages.results import Table
from wattkeep.schema.deployment.file import KafkaConfig
from wattkeep.schema.settings import Settings
from wattkeep.schema.site.loading import load_site
from wattkeep.schema.site_config import SiteConfig
from wattkeep.wire.chunks import encode_chunks
from wattkeep.wire.snapshots import open_snapshot, pack_snapshot, seal_snapshot
from wattkeep_generators.experiments.policies import Trial
from wattkeep_generators.scenario import load_scenario
from wattkeep_generators.simulator import Simulator
from wattkeep_sinks.influx.lines import LineWriter

SITES = ("row", "hall", "150mw", "million", "fabric131k")
PARTITIONS = 4
SERIES = re.compile(r"(?:\\.|[^\\ ])+")

T = TypeVar("T")


def build_stages(setup: SiteConfig, topics: Topics) -> dict[TopicPartition, Stage]:
    networks = (FabricStage(setup, i) for i in range(len(setup.site.networks)))
    domains = (DomainStage(setup, block) for block in topics.blocks)
    return dict(zip(topics.stages, (SiteStage(setup), *networks, *domains), strict=True))


def traffic(
    simulator: Simulator,
    topics: Topics,
    stages: dict[TopicPartition, Stage],
    spent_ms: dict[TopicPartition, float],
) -> Iterator[Message]:
    """Every message of a closed loop, routed as the workers route it. It adds to `spent_ms`."""

    def route(messages: Iterable[Message]) -> Iterator[Message]:
        for message in messages:
            yield message
            if stage := stages.get(place := topics.route(message)):
                outputs, took_ms = timed(partial(stage.push, message))
                spent_ms[place] += took_ms
                yield from route(outputs)
            elif isinstance(message, Command):
                simulator.obey(message)

    for each in simulator:
        yield from route((*each.orders, *each.frames))


def streams(messages: Iterable[Message], topics: Topics, seconds: int) -> dict[str, str]:
    sent: Counter[str] = Counter()
    largest: Counter[str] = Counter()
    writer, series = LineWriter("site", Origin.SIMULATED, "wattkeep"), set[str]()
    records = lines = text_bytes = 0
    for message in messages:
        topic, sizes = topics.route(message).topic, list(map(len, encode_chunks(message)))
        sent[topic] += sum(sizes)
        largest[topic] = max(largest[topic], *sizes)
        records += len(sizes)
        for line in writer.lines(message) if isinstance(message, Table) else ():
            series.add(SERIES.findall(line)[0])
            lines, text_bytes = lines + 1, text_bytes + len(line.encode()) + 1
    shown = topics.power, topics.nic, topics.site_log, topics.commands, topics.results
    names = {each.name: each.name.rpartition(".")[2] for each in shown}
    return {
        **{f"`{names[each]}`, kB/s": f"{sent[each] / seconds / 1e3:,.2f}" for each in names},
        "all five, GB a day": f"{sent.total() / seconds * 86_400 / 1e9:,.2f}",
        "messages a second": f"{records / seconds:,.0f}",
        **{f"largest in `{names[each]}`, kB": f"{largest[each] / 1e3:,.1f}" for each in names},
        "InfluxDB lines a second": f"{lines / seconds:,.0f}",
        "InfluxDB line protocol, kB/s": f"{text_bytes / seconds / 1e3:,.1f}",
        "InfluxDB series": f"{len(series):,}",
    }


def timed(work: Callable[[], T]) -> tuple[T, float]:
    began = time.process_time()
    return work(), (time.process_time() - began) * 1000


def snapshot(name: str, setup: SiteConfig, stage: Stage | None) -> dict[str, str]:
    packed, pack_ms = timed(lambda: pack_snapshot(setup, stage and stage.snapshot()))
    sealed, seal_ms = timed(lambda: seal_snapshot(packed))
    _, open_ms = timed(lambda: open_snapshot(sealed))
    return {
        f"{name}: sealed, kB": f"{len(sealed) / 1e3:,.0f}",
        f"{name}: pack / seal / open, ms": f"{pack_ms:,.0f} / {seal_ms:,.0f} / {open_ms:,.0f}",
    }


def measure(site: str) -> dict[str, str]:
    given = Trial(load_site(site), load_scenario("demo"), Settings())
    setup, simulator = SiteConfig(given.site, given.settings), given.simulator()
    topics = Topics(KafkaConfig(partitions=PARTITIONS), given.site)
    stages = build_stages(setup, topics)
    counts = given.site.gpus, given.site.domains, len(given.site.networks)
    figures = {"GPUs / domains / networks": " / ".join(f"{each:,}" for each in counts)}
    spent_ms, seconds = dict.fromkeys(stages, 0.0), simulator.duration_s
    figures |= streams(traffic(simulator, topics, stages, spent_ms), topics, seconds)
    # Every snapshot holds the set-up, and a process encodes and decodes that only once.
    figures |= snapshot("set-up alone", setup, None)
    for name, topic in (
        ("site", topics.site_log),
        ("fabric", topics.nic),
        ("domain", topics.power),
    ):
        place = TopicPartition(topic.name, 0)
        figures[f"{name} stage: a tick, ms"] = f"{spent_ms[place] / seconds:,.1f}"
        figures |= snapshot(f"{name} stage", setup, stages[place])
    return figures


def main(*sites: str) -> None:
    columns = [measure(site) for site in sites]
    print(f"| | {' | '.join(f'`{site}`' for site in sites)} |")
    print("|---" * (len(sites) + 1) + "|")
    for row in columns[0]:
        print(f"| {row} | {' | '.join(column[row] for column in columns)} |")


if __name__ == "__main__":
    main(*sys.argv[1:] or SITES)
