"""Real Apache Kafka nodes in KRaft mode, from Maven's jars."""

import fcntl
import hashlib
import shutil
import signal
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.servers.kafka_certificates import write_certificates
from tests.servers.programs import HOST, find_program, free_ports, running
from tests.support.outside import ROOT, require

POM = Path(__file__).with_name("pom.xml")
_COPY = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"
_JAVA_REMEDY = "Kafka needs Java 17 or later: apt install default-jre-headless"
_CLUSTER_ID = "d2F0dGtlZXAtdGVzdHMtMQ"
_PROPERTIES = """\
process.roles=broker,controller
node.id={node}
controller.quorum.voters={voters}
controller.listener.names=CONTROLLER
listeners={listeners},CONTROLLER://{host}:{controller}
advertised.listeners={advertised}
log.dirs={folder}/data
auto.create.topics.enable={auto_create}
group.initial.rebalance.delay.ms=0
log.cleaner.dedupe.buffer.size=4194304
offsets.topic.num.partitions=1
offsets.topic.replication.factor={nodes}
min.insync.replicas={in_sync}
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
"""
PASSWORD = "opens-the-test-broker"
"""Of every user. `wattkeep` may do anything, and the others only what a test's ACLs allow."""
_PLAIN_USERS = ("wattkeep", "worker", "gateway", "generate", "check", "dashboard")
_SECURED = ("SSL", "SASL_SSL", "SASL_PLAINTEXT", "MISNAMED")
_SECURITY = """\
listener.security.protocol.map=CONTROLLER:PLAINTEXT,{protocols}
ssl.keystore.type=PEM
ssl.keystore.location={folder}/broker.pem
ssl.truststore.type=PEM
ssl.truststore.location={folder}/ca.pem
listener.name.ssl.ssl.client.auth=required
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512
listener.name.sasl_ssl.plain.sasl.jaas.config={plain}
listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config={scram}
listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config={scram}
listener.name.sasl_plaintext.sasl.enabled.mechanisms=SCRAM-SHA-512
listener.name.sasl_plaintext.scram-sha-512.sasl.jaas.config={scram}
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:ANONYMOUS;User:wattkeep;User:CN=wattkeep
"""
_LOGINS = {
    "plain": "org.apache.kafka.common.security.plain.PlainLoginModule required "
    + " ".join(f'user_{name}="{PASSWORD}"' for name in _PLAIN_USERS)
    + ";",
    "scram": "org.apache.kafka.common.security.scram.ScramLoginModule required;",
}
_SCRAM_USERS = [
    f"--add-scram=SCRAM-SHA-{bits}=[name={user},password={PASSWORD}]"
    for bits in (256, 512)
    for user in ("wattkeep", "guest")
]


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


class Broker:
    """A broker that can be ended, and started again on the same ports and data.

    As a context manager it starts on entry and is killed on exit. `address` takes plain text.
    If `secured`, `addresses` also has a listener for each other security protocol, of which SSL
    wants a client certificate, and `folder` has the files of `write_certificates`. MISNAMED
    speaks TLS, and advertises a name that the certificate lacks.
    """

    def __init__(self, folder, secured=False, auto_create=False, node=1, controllers=()):
        """In a cluster, `controllers` has the port of each node's controller."""
        require(find_program("java"), _JAVA_REMEDY)
        protocols = ["PLAINTEXT", *(_SECURED if secured else ())]
        controller, *ports = free_ports(1 + len(protocols))
        controllers = controllers or [controller]
        self.folder, self.node = folder, node
        self.addresses = {
            name: f"{HOST}:{port}" for name, port in zip(protocols, ports, strict=True)
        }
        self.address = self.addresses["PLAINTEXT"]
        self.program = None
        """The running broker, or None."""
        self._starts = 0
        self._stack = ExitStack()
        self._java = [
            "java",
            f"-Xmx{256 if controllers[1:] else 512}m",
            "-XX:+UseSerialGC",
            "-XX:TieredStopAtLevel=1",
            "-XX:+UnlockDiagnosticVMOptions",
            "-XX:-BytecodeVerificationRemote",
            "-XX:-UsePerfData",
        ]
        self._java += ["-cp", f"{_jars()}/*"]
        self._properties = folder / "server.properties"
        listeners = ",".join(f"{name}://{at}" for name, at in self.addresses.items())
        advertised = listeners.replace(f"MISNAMED://{HOST}", "MISNAMED://localhost")
        text = _PROPERTIES.format(
            host=HOST,
            listeners=listeners,
            advertised=advertised,
            controller=controllers[node - 1],
            voters=",".join(f"{i}@{HOST}:{port}" for i, port in enumerate(controllers, 1)),
            node=node,
            nodes=len(controllers),
            in_sync=len(controllers) // 2 + 1,
            auto_create=str(auto_create).lower(),
            folder=folder,
        )
        if secured:
            write_certificates(folder)
            named = ",".join(f"{name}:{name}" for name in protocols).replace(":MISNAMED", ":SSL")
            text += _SECURITY.format(folder=folder, protocols=named, **_LOGINS)
        self._properties.write_text(text)
        self._users = _SCRAM_USERS if secured else ()
        self.format()

    def format(self):
        """Give it an empty disk."""
        shutil.rmtree(self.folder / "data", ignore_errors=True)
        command = [*self._java, "kafka.tools.StorageTool", "format", "-t", _CLUSTER_ID]
        command += ["-c", self._properties, *self._users]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120)
        require("UnsupportedClassVersionError" not in done.stderr, _JAVA_REMEDY)
        assert done.returncode == 0, done.stdout + done.stderr

    def start(self):
        """Returns once it serves."""
        assert self.program is None, "the broker is running already"
        self._starts += 1
        command = [*self._java, "kafka.Kafka", self._properties]
        log = self.folder / f"kafka-{self._starts}.log"
        self.program = self._stack.enter_context(running(command, log))
        try:
            self.program.wait_for_output("Kafka Server started")
        except BaseException:
            self.kill()
            raise

    def pause(self):
        """It keeps its sockets and answers nothing, as when its rack loses power."""
        self.program.process.send_signal(signal.SIGSTOP)

    def resume(self):
        self.program.process.send_signal(signal.SIGCONT)

    def stop(self):
        """With SIGTERM. Returns once it has ended."""
        self._stack.close()
        self.program = None

    def kill(self):
        """With SIGKILL. Returns once it has ended."""
        if self.program:
            self.program.process.kill()
        self.stop()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()


@contextmanager
def kafka_broker(folder):
    """Gives the broker's address."""
    with Broker(folder) as broker:
        yield broker.address
