"""`wattkeep run` on real SNMP and Modbus servers, and beside the same file on Kafka."""

import asyncio
import json
import math
import threading
import time
import urllib.request
from contextlib import ExitStack, contextmanager

import pytest
import yaml

from tests.servers.bmc import bmc_server
from tests.servers.deployment import read_messages, running_worker, write_deployment
from tests.servers.modbus import floats, modbus_meter, pm5000
from tests.servers.programs import HOST, free_ports, running, wait_for
from tests.servers.snmp import SnmpAgent, apc
from tests.support.halls import HALL, VOLTS_TO_NEUTRAL, currents, gpus, site_of
from tests.support.one_process import messages, one_process
from tests.support.outside import WATTKEEP, wattkeep, wattkeep_json
from wattkeep import open_run
from wattkeep.bus.topics import Topics
from wattkeep.model.messages.commands import CapCommand
from wattkeep.wire.codec import encode

pytestmark = pytest.mark.servers

SITE = """
version: 2
name: lab
platform: h100
devices:
  - {name: main, level: msb, rating: 100A, voltage: 415V, phases: 3}
  - {name: pdu, level: pdu, parent: main, rating: 16A, voltage: 415V, phases: 3}
  - {name: n1, level: host, parent: pdu, lines: L1, gpus: 4, load: 1300W}
  - {name: n2, level: host, parent: pdu, lines: L2, gpus: 4, load: 300W}
  - {name: n3, level: host, parent: pdu, lines: L3, gpus: 4, load: 300W}
"""
LOADS_W = 1300, 300, 300
FALLBACK_W = math.floor((16 * VOLTS_TO_NEUTRAL - 1300) / 4)


class Lab:
    """Two hosts behind BMCs and one behind an exporter, whose draw the PDU and the meter show."""

    def __init__(self, folder, exporter):
        self.folder, self._exporter = folder, exporter
        self.stack, self._over = ExitStack(), threading.Event()
        self.bmcs = [self.stack.enter_context(bmc_server()) for _ in range(2)]
        self.want(400, 400)
        self._snmp = SnmpAgent(folder / "snmp")
        self._meter = self.stack.enter_context(modbus_meter(floats(pm5000(0.0, [0.0] * 3))))
        self._show()
        self.stack.enter_context(self._snmp.serving())
        (thread := threading.Thread(target=self._follow)).start()
        self.stack.callback(thread.join)
        self.stack.callback(self._over.set)

    def want(self, *each_w):
        for bmc, wanted_w in zip(self.bmcs, each_w, strict=True):
            for gpu in bmc.gpus:
                gpu.wanted_w = wanted_w

    def limits_w(self):
        return [max(gpu.limit_w for gpu in bmc.gpus) for bmc in self.bmcs]

    def lines_a(self):
        gpus_w = [*(sum(gpu.power_w for gpu in bmc.gpus) for bmc in self.bmcs), 4 * 350]
        return [(a + b) / VOLTS_TO_NEUTRAL for a, b in zip(gpus_w, LOADS_W, strict=True)]

    def write_files(self, **more):
        access = {"user": self.bmcs[0].user, "password_file": "password", "verify_tls": False}
        bmcs = [{"host": f"n{i}", "url": each.url} for i, each in enumerate(self.bmcs, 1)]
        snmp = {"device": "pdu", "address": self._snmp.address, "community_file": "community"}
        gateway = {
            "snmp": [snmp | {"profile": "apc"}],
            "modbus": [{"device": "main", "address": self._meter.address, "profile": "pm5000"}],
            "scrape": [{"urls": [f"{self._exporter.url}/metrics"]}],
        }
        agent = {"defaults": access, "bmcs": bmcs, "lock_folder": "locks"}
        for name, text in {
            "site.yaml": SITE,
            "community": "s3cret",
            "password": self.bmcs[0].password,
        }.items():
            (self.folder / name).write_text(text)
        return write_deployment(self.folder, site="site.yaml", gateway=gateway, agent=agent, **more)

    def _show(self):
        lines_a = self.lines_a()
        power_w = sum(lines_a) * VOLTS_TO_NEUTRAL
        self._snmp.put("s3cret", apc(power_w, *lines_a))
        self._meter.set(floats(pm5000(power_w / 1000, lines_a)))
        draw_w = 350 + time.time() % 1 / 10
        sample = 'DCGM_FI_DEV_POWER_USAGE{{gpu="{}",Hostname="n3"}} {}\n'.format
        self._exporter.pages["/metrics"] = (
            200,
            {},
            "".join(sample(i, draw_w) for i in range(4)).encode(),
        )

    def _follow(self):
        while not self._over.wait(0.3):
            self._show()


@pytest.fixture
def lab(tmp_path, receiver):
    made = Lab(tmp_path, receiver)
    with made.stack:
        yield made


@contextmanager
def enforcing(config, name):
    flags = "--config", config, "--listen", 0, "--enforce", "n[1-2]", "--max-gpus", 8, "--json"
    with running([*WATTKEEP, "run", *flags], config.with_name(f"{name}.log")) as run:
        run.wait_for_output("8 of 8 GPUs hold a lease")
        yield run
    assert "Traceback" not in run.output
    assert "s3cret" not in run.output


def test_check_prints_what_each_device_reads_beside_its_rating(lab):
    config = lab.write_files()
    printed = " ".join(wattkeep("check", "--config", config, cwd=lab.folder).stdout.split())
    (lab.folder / "community").write_text("wrong")
    failed = wattkeep("check", "--config", config, "--json", cwd=lab.folder)

    # 2900, 1900 and 1700 W on the three lines, at 239.6 V.
    assert "pdu: 6500 W of 11.5 kW (57%); L1 12.1 A of 16.0 A (76%); L2 7.9 A" in printed
    assert "main: 6500 W of 71.88 kW (9%)" in printed
    assert "/metrics: 4 readings" in printed
    assert failed.returncode == 1
    polls = json.loads(failed.stdout)["live"]["pollers"]["polls"]
    assert [each["answered"] for each in polls] == [False, True, True]


def test_one_phase_is_capped_and_released_and_a_freeze_outlasts_sigkill(lab, receiver):
    config = lab.write_files(
        receiver=receiver, settings={"dimmer": {"release_s": 2, "max_raise": 0.2, "memory_s": 10}}
    )

    def control(order):
        assert wattkeep_json("control", order, "--config", config, cwd="/")["ok"]

    def overload(run):
        lab.want(700, 700)
        run.wait_for(lambda: lab.limits_w()[0] < 700 and lab.lines_a()[0] < 16, "a cut")

    def notices(rule):
        return [each.json for each in receiver.posts if each.json.get("rule") == rule]

    with enforcing(config, "first") as run:
        assert lab.limits_w() == [700, 700]
        overload(run)
        assert lab.bmcs[1].writes == []
        lab.want(400, 400)
        run.wait_for(lambda: lab.limits_w() == [700, 700], "the release")
        control("freeze")
        overload(run)
        run.wait_for(lambda: notices("frozen"), "the notice")
        run.process.kill()
    frozen_w = lab.limits_w()[0]
    lab.want(300, 300)
    calm = time.time()

    with enforcing(config, "second") as run:
        history = open_run(lab.folder / "runs/live-lab")
        run.wait_for(lambda: len(history.table("power", device="site", start=calm)) > 20, "calm")
        assert lab.limits_w()[0] <= frozen_w
        control("resume")
        run.wait_for(lambda: lab.limits_w() == [700, 700], "the release")
        run.wait_for(lambda: len(notices("frozen")) > 1, "the end of the alert")

    assert run.process.returncode == 0, run.output
    assert all(0.85 * FALLBACK_W < each <= FALLBACK_W for each in lab.limits_w())
    assert [each["status"] for each in notices("frozen")] == ["firing", "resolved"]
    assert len({each["id"] for each in notices("frozen")}) == 1
    assert set(history.table("cap")["device"].dropna()) == {"pdu/L1"}


def readings(second):
    """A line passes its rating, and comes back. The hosts do not follow their caps."""
    amps = 53 if 12 <= second < 24 else 40
    lines = [*currents("r1-a", amps, 38, 37 + second % 3), *currents("r1-b", 40, 38, 37)]
    return lines + [line for i in range(1, 5) for line in gpus(f"gpu0{i}", 600 + second)]


async def test_the_same_input_gives_the_same_commands_here_and_on_kafka(tmp_path, kafka):
    (tmp_path / "site.yaml").write_text(HALL)
    site, ports, seconds = site_of(HALL), free_ports(2), 45
    keys = {"site": "site.yaml", "kafka": kafka.model_dump(mode="json") | {"grace_s": 30}}
    keys["settings"] = {"lease": {"lease_s": 60}, "dimmer": {"release_s": 3}}
    here, there = (keys | {"gateway": {"listen": {"address": port}}} for port in ports)
    (config := tmp_path / "kafka.yaml").write_text(yaml.safe_dump(there))

    def feed():
        """Each second is sent well before its time, so that a busy machine makes none late."""
        first = int(time.time()) + 3
        for second in range(seconds):
            wait_for(lambda tick=first + second: time.time() > tick - 8, "the clock")
            stamp = (first + second) * 10**9
            body = "".join(f"{line} {stamp}\n" for line in readings(second)).encode()
            for port in ports:
                urllib.request.urlopen(f"http://{HOST}:{port}/write", body).close()
        return range(first, first + seconds)

    def on_kafka(ticks):
        found = read_messages(kafka, Topics(kafka, site).commands)
        own = [each for each in found if isinstance(each, CapCommand) and each.tick in ticks]
        return own if own and own[-1].tick == ticks[-1] else None

    gateway = [*WATTKEEP, "gateway", "--config", config]
    with running_worker(config), running(gateway, tmp_path / "gateway.log") as program:
        program.wait_for_output("Reading")
        async with one_process(tmp_path, site, **here) as run:
            await asyncio.to_thread(wait_for, lambda: run.site._gateway._relay, "run")
            ticks = await asyncio.to_thread(feed)
            theirs = await asyncio.to_thread(wait_for, lambda: on_kafka(ticks), "the commands")
            ours = []
            while not ours or ours[-1].tick < ticks[-1]:
                await asyncio.sleep(0.2)
                found = await messages(run, "commands", CapCommand)
                ours = [each for each in found if each.tick in ticks]

    assert [each.tick for each in ours] == list(ticks)
    assert list(map(encode, ours)) == list(map(encode, theirs))
    assert len({each.cap_w.min() for each in ours}) > 2
