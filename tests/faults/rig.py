"""A whole deployment as processes, in real time: workers, a recorder and a generated site."""

import json
import signal
import time
import urllib.error
import urllib.request
from contextlib import ExitStack

import yaml
from aiokafka import AIOKafkaProducer
from prometheus_client.parser import text_string_to_metric_families

from tests.servers.deployment import read_raw, write_deployment
from tests.servers.programs import HOST, free_ports, running, wait_for
from tests.support.keys import Pair
from tests.support.outside import WATTKEEP
from wattkeep.bus.kafka.bus import KafkaBus
from wattkeep.bus.publisher import open_publisher
from wattkeep.bus.topics import TopicPartition, Topics
from wattkeep.model.messages.commands import CapCommand
from wattkeep.model.messages.results import CapChange
from wattkeep.schema.site.loading import load_site
from wattkeep.wire.codec import decode

SITE = load_site("hall")
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))
GARBAGE = [b"\xff garbage" * 100, b"WK\x07", b"WK\x01\xc1", b"WKS\x01x", b"x" * 990_000]


async def litter(rig):
    """Garbage in every partition of every topic. Only what tests write has a key."""
    async with open_publisher(KafkaBus(rig.kafka), rig.topics) as publisher:
        for topic in rig.topics.all:
            for tp in (TopicPartition(topic.name, i) for i in range(topic.partitions)):
                await publisher.confirm(await publisher.enqueue_raw(tp, GARBAGE[1:], {}, "key"))
    # A batch that cannot be unpacked could never be passed.
    options = {"bootstrap_servers": list(rig.kafka.bootstrap), "compression_type": "zstd"}
    async with AIOKafkaProducer(**options) as producer:
        for topic in rig.topics.all:
            for partition in range(topic.partitions):
                await producer.send(topic.name, GARBAGE[0], b"key", partition)


def overload(at_s, until_s=3600, events=()):
    """A site that batch work takes to 110% of its rating."""
    batch = {"share": 0.435, "priority": 10, "per_msb": True, "at": at_s, "until": until_s}
    jobs = [
        {"name": "pretrain", "share": 0.35, "priority": 100, "pretraining": True, "step": "0.9s"},
        {"name": "finetune", "share": 0.215, "priority": 50, "per_msb": True, "step": "0.7s"},
        {"name": "batch", "step": "0.5s", **batch},
    ]
    return {"name": "overload", "duration": "1h", "jobs": jobs, "events": list(events)}


class WorkerProcess:
    def __init__(self, program, port):
        self.program, self.process, self._port = program, program.process, port

    @property
    def output(self):
        return self.program.output

    @property
    def holds(self):
        """The partitions of its last announcement."""
        lines = [line for line in self.output.splitlines() if line.startswith("Working on")]
        return lines[-1].removeprefix("Working on ").split(", ") if lines else []

    def get(self, path):
        try:
            with _DIRECT.open(f"http://{HOST}:{self._port}{path}", timeout=10) as reply:
                return reply.status, reply.read().decode()
        except urllib.error.HTTPError as reply:
            return reply.code, reply.read().decode()
        except OSError:
            return None, ""

    def is_ready(self):
        return self.get("/readyz")[0] == 200

    def metric(self, name, **labels):
        """The sum of the samples that have these labels, or None."""
        families = text_string_to_metric_families(self.get("/metrics")[1])
        samples = [sample for family in families for sample in family.samples]
        found = [s.value for s in samples if s.name == name and labels.items() <= s.labels.items()]
        return sum(found) if found else None

    def send(self, number):
        self.process.send_signal(number)


class Rig(ExitStack):
    def __init__(self, folder, kafka, influx=None, receiver=None, snapshot_s=5.0):
        super().__init__()
        self.folder, self.influx, self.pair = folder, influx, Pair()
        self.kafka = kafka.model_copy(update={"snapshot_s": snapshot_s})
        self.topics = Topics(self.kafka, SITE)
        self.recording = folder / "run.wkr"
        signing = self.pair.saved(folder)
        self.config = write_deployment(
            folder, self.kafka, influx, receiver, site="hall", signing=signing
        )
        self.workers, self.gateways, self._known = [], [], {}

    def add_worker(self, *flags):
        (port,) = free_ports(1)
        command = ["worker", "--listen", port, "--notify", *flags]
        self.workers.append(WorkerProcess(self._run(f"worker{len(self.workers)}", command), port))
        return self.workers[-1]

    def add_gateway(self):
        self.gateways.append(self._run(f"gateway{len(self.gateways)}", ["gateway"]))
        self.gateways[-1].wait_for_output("Reading")

    def start(self, scenario, workers=2, seed=0):
        """If there are gateways, the telemetry goes through them."""
        for _ in range(workers):
            self.add_worker()
        self.recorder = self._run("record", ["record", "--out", self.recording])
        self.recorder.wait_for_output("Recording to")
        self.wait_until_shared()
        (self.folder / "scenario.yaml").write_text(yaml.safe_dump(scenario))
        flags = ["--json", "--seed", seed, *["--samples"] * bool(self.gateways)]
        self.generator = self._run("generate", ["generate", "scenario.yaml", *flags])
        self.wait_for(self.decided, "the first command")

    @property
    def alive(self):
        return [each for each in self.workers if each.process.poll() is None]

    def wait_until_shared(self):
        stages = sorted(map(str, self.topics.stages))

        def shared():
            held = [tp for each in self.alive for tp in each.holds if tp in stages]
            return sorted(held) == stages and all(each.is_ready() for each in self.alive)

        wait_for(shared, "the workers to share the partitions")

    def wait_for(self, condition, what):
        return self.generator.wait_for(condition, what)

    def site_holder(self):
        (holder,) = (each for each in self.alive if str(self.topics.stages[0]) in each.holds)
        return holder

    def timed_cap_commands(self):
        """Each with when it was sent."""
        return [each for each in self._read(self.topics.commands) if type(each[1]) is CapCommand]

    def cap_commands(self):
        return [command for _, command in self.timed_cap_commands()]

    def decided(self):
        return max((each.tick for each in self.cap_commands()), default=0)

    def results(self, kind):
        return [each for _, each in self._read(self.topics.results) if isinstance(each, kind)]

    def wait_for_a_cut(self):
        self.wait_for(lambda: any(each.cap_w for each in self.results(CapChange)), "a cut")

    def run_on(self, ticks):
        """Until so many ticks from now have been decided."""
        last = time.time() + ticks
        self.wait_for(lambda: self.decided() >= last, f"{ticks} more ticks")

    def finish(self):
        """Ends the generator, then the rest once all is stored. Gives the generator's summary."""
        self.generator.process.terminate()
        assert self.generator.process.wait(30) == 0, self.generator.output
        ended = time.time()
        wait_for(lambda: self.decided() >= ended - 1, "the last tick")
        if self.influx:
            query = "SELECT last(limit_w) FROM power WHERE level = 'msb'"
            wait_for(
                lambda: any(row["time"] >= ended * 1e9 for row in self.influx.query(query)),
                "the last tick in InfluxDB",
            )
        for process in [self.recorder.process, *(each.process for each in self.alive)]:
            process.send_signal(signal.SIGTERM)
            assert process.wait(30) == 0
        for each in (*self.workers, *self.gateways):
            assert "Traceback" not in each.output, each.output
        return self.summary()

    def summary(self):
        return json.loads(self.generator.output.splitlines()[-1])

    def dead_letters(self):
        return read_raw(self.kafka, self.topics.dead_letters)

    def _read(self, topic):
        known = self._known.setdefault(topic, [])
        for record in read_raw(self.kafka, topic, len(known)):
            known.append((record.timestamp / 1000, None if record.key else decode(record.value)))
        return known

    def _run(self, name, arguments):
        command = [*WATTKEEP, *arguments, "--config", self.config]
        return self.enter_context(running(command, self.folder / f"{name}.log", cwd=self.folder))
