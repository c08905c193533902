"""A site in real time, through a real broker and InfluxDB on the same machine.

One worker controls and another feeds InfluxDB. Commands are signed, and snapshots are taken as
often as by default. On `million` the release's workers take turns with today's.
This process sends each tick's frames when the tick ends, and stands in for a host.
"""

import asyncio
import os
import re
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition

from benchmarks.speed.figures import Figure, Series
from benchmarks.speed.tape import Tape
from tests.release.checkout import release_environment
from tests.servers.deployment import read_raw, write_deployment
from tests.servers.influx import Influx, InfluxNode
from tests.servers.kafka import kafka_broker
from tests.servers.programs import Program, running
from tests.support.keys import Pair
from tests.support.outside import WATTKEEP
from wattkeep.bus.topics import Topics
from wattkeep.model.messages.commands import CapCommand
from wattkeep.schema.deployment.file import KafkaConfig
from wattkeep.schema.site.loading import load_site
from wattkeep.wire.codec import decode

_ROUNDS, _SECONDS = 3, 100
_SMALL_SITE_P99_MS = 100
_SETTLE_S = 15
_NEWEST = "SELECT last(power_w) FROM power WHERE level = 'site'"


@dataclass
class Times:
    """Unix seconds, by tick."""

    first_sent: dict[int, float] = field(default_factory=dict)
    last_stored: dict[int, float] = field(default_factory=dict)
    """By the broker's stamp on the tick's last power frame."""
    commanded: dict[int, float] = field(default_factory=dict)
    history_age_s: list[float] = field(default_factory=list)


async def _send(kafka: KafkaConfig, topics: Topics, tape: Tape, times: Times) -> None:
    options = {"enable_idempotence": True, "max_batch_size": 256 * 1024}
    async with AIOKafkaProducer(bootstrap_servers=list(kafka.bootstrap), **options) as producer:
        # Cooling is sampled on every fifth tick, so the tape may move only by multiples of five.
        for tick, second in tape.play(int(time.time()) // 5 * 5 + 5):
            await asyncio.sleep(tick + 1 - time.time())
            times.first_sent[tick] = time.time()
            sent = [await producer.send(at.topic, data, None, at.partition) for at, data in second]
            stored = [
                each for each in await asyncio.gather(*sent) if each.topic == topics.power.name
            ]
            times.last_stored[tick] = max(each.timestamp for each in stored) / 1000
            await asyncio.sleep(tick + 1.8 - time.time())


async def _hear(kafka: KafkaConfig, topics: Topics, times: Times) -> None:
    options = {"auto_offset_reset": "earliest", "fetch_max_wait_ms": 500}
    async with AIOKafkaConsumer(bootstrap_servers=list(kafka.bootstrap), **options) as consumer:
        consumer.assign([TopicPartition(topics.commands.name, 0)])
        async for record in consumer:
            if isinstance(command := decode(record.value), CapCommand):
                times.commanded.setdefault(command.tick, time.time())


async def _watch_history(influx: Influx, times: Times) -> None:
    while True:
        # Out of step with the ticks, so that the samples cover every phase of a second.
        await asyncio.sleep(2.37)
        for row in await asyncio.to_thread(influx.query, _NEWEST):
            times.history_age_s.append(time.time() - row["time"] / 1e9 - 1)


async def _play(kafka: KafkaConfig, topics: Topics, influx: Influx, tape: Tape) -> Times:
    times = Times()
    async with asyncio.TaskGroup() as tasks:
        hearing = tasks.create_task(_hear(kafka, topics, times))
        watching = tasks.create_task(_watch_history(influx, times))
        await _send(kafka, topics, tape, times)
        watching.cancel()
        for _ in range(_SETTLE_S):
            if times.first_sent.keys() - times.commanded.keys():
                await asyncio.sleep(1)
        hearing.cancel()
    if lost := times.first_sent.keys() - times.commanded.keys():
        raise RuntimeError(f"{len(lost)} ticks got no command")
    return times


def _peak_mb(worker: Program) -> float:
    status = Path(f"/proc/{worker.process.pid}/status").read_text()
    return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024 / 1e6


def _cpu_s(worker: Program) -> float:
    fields = Path(f"/proc/{worker.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / 100


def _growth(name: str, ages: Sequence[float]) -> Series:
    fifth = max(len(ages) // 5, 1)
    return Series(name, "s", [float(np.median(ages[-fifth:]) - np.median(ages[:fifth]))])


def _run(
    name: str,
    kafka: KafkaConfig,
    tape: Tape,
    folder: Path,
    influx: Influx,
    environment: Mapping[str, str],
) -> list[Series]:
    """The first is the p99 of the wait for a command."""
    topics = Topics(kafka, load_site(name))
    config = write_deployment(folder, kafka, influx, site=name, signing=Pair().saved(folder))
    with ExitStack() as programs:
        workers = {}
        for role in ("control", "sinks"):
            command = [*WATTKEEP, "worker", "--config", config, "--role", role]
            started = running(command, folder / f"{role}.log", env=environment, cwd=folder)
            workers[role] = programs.enter_context(started)
            workers[role].wait_for_output("Working on")
        time.sleep(_SETTLE_S)
        before_s = {role: _cpu_s(worker) for role, worker in workers.items()}
        times = asyncio.run(_play(kafka, topics, influx, tape))
        cpu_s = {role: _cpu_s(worker) - before_s[role] for role, worker in workers.items()}
        ticks = list(times.first_sent)
        whole = "SELECT count(power_w) FROM power WHERE level = 'site' AND coverage = 1"
        workers["sinks"].wait_for(
            lambda: sum(row["count"] for row in influx.query(whole)) == len(ticks),
            "every tick, whole, in InfluxDB",
        )
        peaks_mb = {role: _peak_mb(worker) for role, worker in workers.items()}
    if refused := read_raw(kafka, topics.dead_letters):
        raise RuntimeError(f"{len(refused)} records were refused: {refused[0].headers}")

    def waits_ms(since: dict[int, float], until: dict[int, float]) -> list[float]:
        return [1000 * (until[tick] - since[tick]) for tick in ticks]

    deciding = waits_ms(times.last_stored, times.commanded)
    in_all = waits_ms(times.first_sent, times.commanded)
    lags_s = [times.commanded[tick] - tick - 1 for tick in ticks]
    return [
        Series("last frame to cap command, p99", "ms", [float(np.percentile(deciding, 99))]),
        Series("last frame to cap command, median", "ms", [float(np.median(deciding))]),
        Series("first frame sent to cap command, p99", "ms", [float(np.percentile(in_all, 99))]),
        _growth("growth of control's lag", lags_s),
        Series("age of InfluxDB's newest tick", "s", [float(np.median(times.history_age_s))]),
        _growth("growth of that age", times.history_age_s),
        *(Series(f"{role} worker's load", "cores", [s / len(ticks)]) for role, s in cpu_s.items()),
        *(Series(f"{role} worker's memory", "MB", [mb]) for role, mb in peaks_mb.items()),
    ]


def _made(folder: Path) -> Path:
    folder.mkdir()
    return folder


def _rounds(
    name: str, partitions: int, seconds: int, sides: Sequence[Mapping[str, str]], rounds: int
) -> list[list[Series]]:
    """For each environment in which workers run. Every run has servers of its own."""
    kafka = KafkaConfig(prefix="speed", partitions=partitions)
    site, taken = load_site(name), [list[list[Series]]() for _ in sides]
    with tempfile.TemporaryDirectory() as tapes:
        tape = Tape(Path(tapes), site, Topics(kafka, site), seconds)
        for environment, runs in [*zip(sides, taken, strict=True)] * rounds:
            with (
                tempfile.TemporaryDirectory() as folder,
                kafka_broker(_made(Path(folder, "kafka"))) as broker,
                InfluxNode(_made(Path(folder, "influx"))) as node,
            ):
                own, influx = (
                    kafka.model_copy(update={"bootstrap": (broker,)}),
                    node.database("speed"),
                )
                runs.append(_run(name, own, tape, Path(folder), influx, environment))
    label = f"`{name}`, {partitions} partition{'s' * (partitions > 1)}"
    return [
        [
            Series(f"{label}: {own[0].name}", own[0].unit, [each.median for each in own])
            for own in zip(*runs, strict=True)
        ]
        for runs in taken
    ]


def figures(quick: bool) -> Iterator[Figure]:
    if not quick:
        with tempfile.TemporaryDirectory() as folder:
            sides = os.environ, release_environment(Path(folder))
            now, then = _rounds("million", 4, _SECONDS, sides, _ROUNDS)
        yield from map(Figure, now)
        yield from (Figure(replace(each, name=f"the release on {each.name}")) for each in then)
        ratio = now[0].over(then[0], "`million`: that p99 against the release's")
        yield Figure(ratio)
        yield Figure(Series("the same, in the worst run", "×", [max(ratio.rounds)]), at_most=0.5)
    for partitions in (1,) if quick else (1, 4):
        ((p99, *others),) = _rounds("150mw", partitions, 20 if quick else 60, [os.environ], 1)
        yield from (Figure(p99, at_most=_SMALL_SITE_P99_MS), *map(Figure, others))
