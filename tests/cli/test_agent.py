"""`agent` as a user runs it, against the real broker and ten Redfish servers."""

import asyncio
import itertools
import json
import select
import socket
import socketserver
import threading
import time
from contextlib import ExitStack, contextmanager, suppress

import pytest

from tests.agent.nvml_stand_in import StandIn
from tests.servers.bmc import bmc_server
from tests.servers.deployment import read_messages, read_raw, running_worker, write_deployment
from tests.servers.kafka import PASSWORD
from tests.servers.kafka_access import secured
from tests.servers.programs import HOST, free_ports, running
from tests.support.agents import FALLBACK_W, HOSTS, command, saved_site, seats
from tests.support.keys import Pair
from tests.support.outside import WATTKEEP, wattkeep
from wattkeep.bus.kafka.bus import KafkaBus
from wattkeep.bus.publisher import open_publisher
from wattkeep.bus.topics import Topics
from wattkeep.model.messages.commands import CapCommand
from wattkeep.model.messages.frames import Origin
from wattkeep.schema.deployment.file import KafkaConfig

ENFORCE = ("--enforce", "r1", "--max-gpus", 40)


class Rack:
    def __init__(self, folder, bmcs):
        self.folder, self.bmcs, self.pair = folder, bmcs, Pair()
        self.site = saved_site(folder)
        (folder / "password").write_text(bmcs[0].password)
        self._ticks = itertools.count(int(time.time()) - 100)

    def deploy(self, kafka, timeout_s=10, stop_s=15, **rest):
        access = {"user": self.bmcs[0].user, "password_file": "password", "verify_tls": False}
        agent = {
            "defaults": {**access, "timeout_s": timeout_s},
            "bmcs": [{"host": h, "url": b.url} for h, b in zip(HOSTS, self.bmcs, strict=True)],
            "lock_folder": "locks",
            "stop_s": stop_s,
        }
        rest = {"site": "site.yaml", "signing": self.pair.saved(self.folder), "agent": agent} | rest
        self.kafka, self.topics = kafka, Topics(kafka, self.site)
        self.config = write_deployment(self.folder, kafka, **rest)

    @contextmanager
    def agent(self, *flags, ready="Listening", status=0, program=WATTKEEP):
        line = [*program, "agent", "--config", self.config, "--json", *flags]
        with running(line, self.folder / "agent.log") as agent:
            agent.wait_for_output(ready)
            yield agent
        assert agent.process.returncode == status, agent.output
        assert "Traceback" not in agent.output
        assert self.bmcs[0].password not in agent.output
        (summary,) = (line for line in agent.output.splitlines() if line.startswith("{"))
        agent.summary = json.loads(summary)

    def publish(self, signer, *messages):
        async def send():
            async with open_publisher(KafkaBus(self.kafka), self.topics, signer) as publisher:
                await publisher.publish(messages)

        asyncio.run(send())

    def command(self, cap_w, **options):
        """Newer than the last, with a lease that outlasts the test."""
        return command(next(self._ticks), {"a": cap_w}, **{"lease_s": 900} | options)

    def order(self, cap_w, **options):
        sent = self.command(cap_w, **options)
        self.publish(self.pair.signer, seats(sent.tick, {"a": ()}, 900), sent)
        return sent

    def draw(self, wanted_w):
        for gpu in gpus(self.bmcs):
            gpu.wanted_w = wanted_w

    def telemetry(self):
        return b"\n".join(r.value for r in read_raw(self.kafka, self.topics.samples["rack"]))


def gpus(bmcs):
    return [gpu for bmc in bmcs for gpu in bmc.gpus]


def limits_w(bmcs):
    return {gpu.limit_w for gpu in gpus(bmcs)}


def writes(bmcs):
    return [write for bmc in bmcs for write in bmc.writes]


def no_broker():
    return KafkaConfig(bootstrap=f"{HOST}:{free_ports(1)[0]}")


@pytest.fixture
def rack(tmp_path):
    with ExitStack() as stack:
        bmcs = [stack.enter_context(bmc_server()) for _ in HOSTS]
        yield Rack(tmp_path, bmcs)
    assert [bmc.sessions for bmc in bmcs] == [{}] * len(HOSTS)
    assert [bmc.violations for bmc in bmcs] == [[]] * len(HOSTS)


@pytest.mark.servers
def test_an_overload_is_capped_and_a_dead_worker_leaves_the_fallback(rack, kafka):
    lease_s, ramp_s, bmcs = 7, 2, rack.bmcs
    quick = {"lease": {"lease_s": lease_s, "ramp_s": ramp_s}}
    rack.deploy(kafka, settings=quick)
    rack.draw(400)
    gateway = [*WATTKEEP, "gateway", "--config", rack.config]

    def commands():
        return [m for m in read_messages(kafka, rack.topics.commands) if isinstance(m, CapCommand)]

    def in_control():
        return time.time() - commands()[-1].tick < 4 and limits_w(bmcs) == {700}

    with (
        # The agent's own setting is only its first wait, which must outlast the others' start.
        rack.agent(*ENFORCE, "--set", "lease.lease_s=900") as agent,
        running(gateway, rack.folder / "gateway.log") as gateway,
    ):
        gateway.wait_for_output("Reading")
        # A first frame that lacks some hosts would bring a cap under the fallback, and hide it.
        # With no margin in the fallback, the second worker has something to cut.
        watching = "--set", "dimmer.enabled=false", "--set", "dimmer.trigger=1"
        with running_worker(rack.config, *watching) as worker:
            agent.wait_for_output("40 of 40 GPUs hold a lease")
            agent.wait_for(in_control, "the worker to catch up")
            worker.process.kill()
        (fallback_w,) = commands()[-1].fallback_w.tolist()
        assert 0.9 * FALLBACK_W < fallback_w <= FALLBACK_W
        agent.wait_for(lambda: limits_w(bmcs) == {fallback_w}, "the fallback")
        # A round of the agent may pass before the last step is written.
        due = commands()[-1].tick + lease_s
        assert due < max(write.wall_s for write in writes(bmcs)) <= due + ramp_s + 2

        rack.draw(700)
        with running_worker(rack.config):
            agent.wait_for(lambda: max(limits_w(bmcs)) < fallback_w, "a cut")
            cut_w = bmcs[0].gpus[0].limit_w
            assert cut_w in [each.cap_w[0] for each in commands()]
            read_back = f"gpu,host=gpu01,gpu=0 power_w={cut_w}.0,power_limit_w={cut_w}.0"
            agent.wait_for(lambda: read_back.encode() in rack.telemetry(), "the read-back")
    assert 2_000 + sum(gpu.power_w for gpu in gpus(bmcs)) < 24_000
    assert agent.summary["unsafe"] == []


@pytest.mark.servers
def test_in_shadow_nothing_is_written_even_at_the_end(rack, kafka):
    rack.deploy(kafka)
    with rack.agent() as agent:
        rack.order(400)
        rack.order(400)
        agent.wait_for(lambda: agent.output.count("GPU 3 to 400 W") == 10, "every host's say")
        rack.draw(333)
        agent.wait_for(lambda: b"host=gpu10,gpu=3 power_w=333" in rack.telemetry(), "telemetry")

    assert agent.output.count("GPU 3 to 400 W") == 10
    assert "PATCH" not in {request.method for bmc in rack.bmcs for request in bmc.requests}


@pytest.mark.servers
def test_only_a_signed_live_current_new_command_is_written_and_only_in_scope(rack, kafka):
    rack.deploy(kafka, settings={"lease": {"lease_s": 900}})
    signer, (first, *others) = rack.pair.signer, rack.bmcs
    with rack.agent("--enforce", "gpu01", "--max-gpus", 4) as agent:
        old = rack.order(650)
        agent.wait_for(lambda: limits_w([first]) == {650}, "the first cap")
        rack.order(600)
        agent.wait_for(lambda: limits_w([first]) == {600}, "the second cap")
        rack.publish(None, *[rack.command(201) for _ in range(20)])
        rack.publish(Pair().signer, rack.command(202))
        rack.publish(
            signer,
            old,
            rack.command(203, lease_s=20),
            rack.command(204, origin=Origin.SIMULATED),
            rack.command(205, origin=Origin.REPLAYED),
            command(int(time.time()) + 3600, {"a": 206}),
        )
        agent.wait_for_output("refused as future")
        read = len(first.requests)
        agent.wait_for(lambda: len(first.requests) > read + 10, "two more rounds")

    assert [write.watts for write in first.writes] == [650] * 4 + [600] * 4 + [FALLBACK_W] * 4
    assert writes(others) == []
    once = dict.fromkeys(("forged", "repeated", "expired", "simulated", "replayed", "future"), 1)
    assert agent.summary["refused"] == {"unsigned": 20, **once}
    assert agent.output.count("refused as unsigned") == 5


@pytest.mark.servers
def test_faulty_bmcs_are_reported_and_delay_no_other(rack, kafka):
    rack.deploy(kafka, timeout_s=120, settings={"lease": {"lease_s": 900}})
    hung, busy, *sound = rack.bmcs
    stale, strict, deaf, meddled, *_ = sound
    hung.hang, busy.status = True, 503
    with rack.agent(*ENFORCE) as agent:
        stale.stale_etags = 1
        monitored = "/redfish/v1/Systems/HGX_Baseboard_0/Processors/GPU_SXM_1/EnvironmentMetrics"
        strict.overrides["PATCH", monitored] = [(428, {}, None)]
        rack.order(500)
        sent_s = time.monotonic()
        agent.wait_for(lambda: limits_w(sound) == {500}, "eight hosts to be capped")
        # `lease.actuation_s` is what the controller allows a host.
        assert max(write.monotonic_s for write in writes(sound)) < sent_s + 6
        assert [request.status for request in hung.requests] == [None]

        agent.wait_for(lambda: b"gpu06,gpu=2 power_w=500" in rack.telemetry(), "a read-back")
        meddled.gpus[2].limit_w = 700
        agent.wait_for(lambda: limits_w([meddled]) == {500}, "the repair")
        deaf.ignore_writes = True
        rack.order(450, floor_w=300)
        problems = [
            b"host=gpu02,gpu=0,problem=unreachable",
            b"host=gpu05,gpu=0,problem=write-failed",
            b"host=gpu06,gpu=2,problem=drift",
            b"host=gpu07,gpu=0,problem=floor-unsupported",
        ]
        agent.wait_for(lambda: all(map(rack.telemetry().__contains__, problems)), "the reports")
        hung.hang, busy.status, deaf.ignore_writes = False, None, False
        agent.wait_for(lambda: limits_w([hung]) == {450}, "the hung BMC to catch up")

    assert limits_w(rack.bmcs) == {450}
    assert [write.watts for write in hung.writes] == [450] * 4
    met = [line for line in agent.output.splitlines() if "set to 500 W (" in line]
    assert any("gpu03/" in line and "412" in line for line in met), met
    assert any("gpu04/" in line and "428" in line for line in met), met


@contextmanager
def relay(port, broker):
    """Brings the broker to an address where there was none."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with suppress(OSError), socket.create_connection(broker.split(":")) as far:
                other = {far: self.request, self.request: far}
                while data := (near := select.select(list(other), [], [])[0][0]).recv(65536):
                    other[near].sendall(data)

    class Server(socketserver.ThreadingTCPServer):
        allow_reuse_address, daemon_threads, block_on_close = True, True, False

    with Server((HOST, port), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()


@pytest.mark.servers
def test_with_no_broker_gpus_fall_back_and_the_agent_resumes_by_itself(rack, kafka):
    (port,) = free_ports(1)
    absent = kafka.model_copy(update={"bootstrap": (f"{HOST}:{port}",)})
    rack.deploy(absent, settings={"lease": {"lease_s": 1, "ramp_s": 1}})
    rack.bmcs[0].gpus[0].limit_w = 300
    with ExitStack() as stack, rack.agent(*ENFORCE, ready="No commands") as agent:
        agent.wait_for(lambda: limits_w(rack.bmcs) == {300, FALLBACK_W}, "the fallback")
        stack.enter_context(relay(port, kafka.bootstrap[0]))
        agent.wait_for_output("Listening")
        rack.order(620)
        agent.wait_for(lambda: limits_w(rack.bmcs) == {620}, "the cap")
    assert limits_w(rack.bmcs) == {FALLBACK_W}


@pytest.mark.servers
def test_a_secret_that_is_away_while_it_reconnects_does_not_end_it(rack, kafka_server, kafka):
    (port,), secret = free_ports(1), rack.folder / "kafka-password"
    secret.write_text(PASSWORD)
    sasl = {"mechanism": "SCRAM-SHA-512", "username": "wattkeep", "password_file": str(secret)}
    rack.deploy(secured(kafka_server, kafka, sasl=sasl, bootstrap=f"{HOST}:{port}"))
    with ExitStack() as stack, rack.agent(ready="No commands") as agent:
        secret.unlink()
        agent.wait_for_output("kafka-password: no such file")
        secret.write_text(PASSWORD)
        stack.enter_context(relay(port, kafka_server.addresses["SASL_SSL"]))
        agent.wait_for_output("Listening")


def test_falling_back_is_bounded_needs_no_broker_and_names_what_it_missed(rack):
    rack.deploy(no_broker(), timeout_s=120, stop_s=3)
    hung, low, sound, *others = rack.bmcs
    hung.hang, low.gpus[0].limit_w = True, 300
    flags = "--enforce", "gpu[01-03]", "--max-gpus", 12, "--host", "gpu[01-04]", "--fall-back"
    done = wattkeep("agent", "--config", rack.config, *flags, "--json", cwd=rack.folder)

    assert done.returncode == 1
    assert "4 of 12 GPUs are not known to be at their safe limit" in done.stderr
    assert json.loads(done.stdout)["unsafe"] == [f"gpu01/{index}" for index in range(4)]
    assert [gpu.limit_w for gpu in gpus([low, sound])] == [300] + [FALLBACK_W] * 7
    assert writes(others) == []


def test_nvml_gets_milliwatts_and_a_lost_gpu_stops_no_other(rack):
    driver = StandIn.create(rack.folder / "nvml", gpus=4)
    driver.set(1, errors={"*": 15})
    quick = {"lease": {"lease_s": 1, "ramp_s": 1}}
    rack.deploy(no_broker(), agent={"lock_folder": "locks", "stop_s": 1}, settings=quick)
    flags = *ENFORCE, "--host", "gpu01"
    with rack.agent(*flags, ready="gpu01/1: unreachable", status=1, program=driver.command()) as it:
        fallen = {(index, FALLBACK_W * 1000) for index in (0, 2, 3)}
        it.wait_for(lambda: fallen <= set(driver.writes()), "the fallback")
    assert it.summary["unsafe"] == ["gpu01/1"]


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ({"signing": {}}, "commands must be verified"),
        ({"site": None}, "the agent needs your site"),
        ({"settings": {"lease": {"fallback": False}}}, "lease.fallback is off"),
    ],
)
def test_an_unsafe_set_up_is_refused_before_any_bmc_is_reached(rack, section, message):
    rack.deploy(no_broker(), **section)
    done = wattkeep("agent", "--config", rack.config, *ENFORCE, cwd=rack.folder)

    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
    assert not any(bmc.requests for bmc in rack.bmcs)
