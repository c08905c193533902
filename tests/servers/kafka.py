"""One real Apache Kafka node in KRaft mode, from Maven's jars."""

import fcntl
import hashlib
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.outside import ROOT, require
from tests.servers.programs import HOST, find_program, free_ports, running

POM = Path(__file__).with_name("pom.xml")
_COPY = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"
_CLUSTER_ID = "d2F0dGtlZXAtdGVzdHMtMQ"
_PROPERTIES = """\
process.roles=broker,controller
node.id=1
controller.quorum.voters=1@{host}:{controller}
controller.listener.names=CONTROLLER
listeners=PLAINTEXT://{host}:{port},CONTROLLER://{host}:{controller}
advertised.listeners=PLAINTEXT://{host}:{port}
log.dirs={folder}/data
auto.create.topics.enable=false
group.initial.rebalance.delay.ms=0
log.cleaner.dedupe.buffer.size=4194304
offsets.topic.num.partitions=1
offsets.topic.replication.factor=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
"""


def _jars():
    folder = ROOT / ".cache" / f"kafka-{hashlib.sha256(POM.read_bytes()).hexdigest()[:12]}"
    complete = folder / "complete"
    folder.mkdir(parents=True, exist_ok=True)
    # Tests run in several processes, and only one may fetch.
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not complete.exists():
            require(find_program("mvn"), "Kafka's jars come through Maven: apt install maven")
            command = ["mvn", "-B", "-q", "-f", POM, _COPY, f"-DoutputDirectory={folder}"]
            done = subprocess.run(command, capture_output=True, text=True, timeout=900)
            require(done.returncode == 0, f"Maven could not fetch Kafka:\n{done.stdout[-2000:]}")
            complete.touch()
    return folder


@contextmanager
def kafka_broker(folder):
    """Gives the broker's address."""
    remedy = "Kafka needs Java 17 or later: apt install default-jre-headless"
    require(find_program("java"), remedy)
    java = [
        "java",
        "-Xmx512m",
        "-XX:+UseSerialGC",
        "-XX:TieredStopAtLevel=1",
        "-cp",
        f"{_jars()}/*",
    ]
    port, controller = free_ports(2)
    properties = folder / "server.properties"
    properties.write_text(
        _PROPERTIES.format(host=HOST, port=port, controller=controller, folder=folder)
    )
    command = [*java, "kafka.tools.StorageTool", "format", "-t", _CLUSTER_ID, "-c", properties]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    require("UnsupportedClassVersionError" not in done.stderr, remedy)
    assert done.returncode == 0, done.stdout + done.stderr
    with running([*java, "kafka.Kafka", properties], folder / "kafka.log") as broker:
        broker.wait_for_output("Kafka Server started")
        yield f"{HOST}:{port}"
