"""A live deployment as processes: an exporter, gateways, workers, a host agent and a receiver."""

import asyncio
import threading
import time
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count, pairwise

from tests.faults.rig import WorkerProcess
from tests.servers.bmc import bmc_server
from tests.servers.deployment import read_raw, write_deployment
from tests.servers.programs import HOST, free_ports, running, wait_for
from tests.servers.receiver import http_receiver
from tests.support.keys import Pair
from tests.support.outside import WATTKEEP, wattkeep
from wattkeep.bus.kafka.bus import KafkaBus
from wattkeep.bus.reading import open_tail
from wattkeep.bus.topics import Topics
from wattkeep.model.errors import InputError, RunError
from wattkeep.model.messages.commands import CapCommand
from wattkeep.model.messages.results import Alert, PowerRows
from wattkeep.schema.site.loading import load_site
from wattkeep.wire.codec import decode

LEASE_S = 20
SITE = """\
name: lab
platform: h100
devices:
  - {name: a, level: msb, rating: 62kW}
  - {name: b, level: msb, rating: 62kW}
  - {name: r1, level: rack, parent: a, gpus: 4, psus: 0, load: 28kW, hosts: n1}
  - {name: r2, level: rack, parent: a, gpus: 4, psus: 0, load: 29kW, hosts: n2}
  - {name: r3, level: rack, parent: b, gpus: 4, psus: 0, load: 28kW, hosts: n3}
  - {name: r4, level: rack, parent: b, gpus: 4, psus: 0, load: 29kW, hosts: n4}
"""
STANDING_JOBS = """\
jobs:
  - {name: ja, racks: [r1, r2], priority: 10}
  - {name: jb, racks: [r3, r4], priority: 10}
"""
FALLBACK_W = (62_000 - 57_000) // 8


class _Exporter(BaseHTTPRequestHandler):
    """A site at 80% of its ratings. No meter repeats itself, as a stuck one would."""

    def do_GET(self):
        rack_w = 25_000 + time.time() % 7
        lines = [f'power_watts{{device="r{i}"}} {rack_w}' for i in range(1, 5)]
        lines += [f'power_watts{{device="{msb}"}} {2 * rack_w}' for msb in "ab"]
        for gpu in range(16):
            tags = f'{{gpu="{gpu % 4}",Hostname="n{gpu // 4 + 1}"}}'
            lines.append(f"DCGM_FI_DEV_POWER_USAGE{tags} {rack_w - 24_400}")
        self.send_response(200)
        self.end_headers()
        self.wfile.write("\n".join(lines).encode())

    def log_message(self, *_):
        """A scrape a second is no news."""


class LiveRig(ExitStack):
    def __init__(self, folder, kafka, site=SITE):
        super().__init__()
        self.folder, self.kafka, self.pair = folder, kafka, Pair()
        (folder / "site.yaml").write_text(site)
        self.topics = Topics(kafka, load_site(folder / "site.yaml"))
        self.heard = []
        """Each cap command that could still act, with when a host would have had it."""
        self.processes = []
        self._numbers, self._over = count(), threading.Event()

    def __enter__(self):
        self.receiver, bmc = self.enter_context(http_receiver()), self.enter_context(bmc_server())
        exporter = self.enter_context(ThreadingHTTPServer((HOST, 0), _Exporter))
        threading.Thread(target=exporter.serve_forever, args=(0.02,), daemon=True).start()
        self.callback(exporter.shutdown)
        (self.folder / "password").write_text(bmc.password)
        access = {"user": bmc.user, "password_file": "password", "verify_tls": False}
        self.sections = {
            "site": "site.yaml",
            "signing": self.pair.saved(self.folder),
            "gateway": {"scrape": [{"urls": [f"http://{HOST}:{exporter.server_port}/metrics"]}]},
            "agent": {"bmcs": [{"host": "n1", "url": bmc.url, **access}]},
        }
        self.configure()
        listener = threading.Thread(target=lambda: asyncio.run(self._listen()))
        listener.start()
        self.callback(listener.join)
        self.callback(self._over.set)
        return self

    def configure(self, **sections):
        self.sections |= sections
        self.config = write_deployment(
            self.folder, self.kafka, None, self.receiver, **self.sections
        )

    def add(self, command, *flags, env=None):
        """A worker, a gateway or the agent, once it has begun."""
        (port,), number = free_ports(1), next(self._numbers)
        listen = ["--listen", port] * (command != "agent")
        line = [*WATTKEEP, command, "--config", self.config, *listen, *flags]
        log = self.folder / f"{command}{number}.log"
        program = self.enter_context(running(line, log, cwd=self.folder, env=env))
        begun = {"worker": "Working on", "gateway": "Reading", "agent": "Listening"}
        program.wait_for_output(begun[command])
        self.processes.append(WorkerProcess(program, port))
        return self.processes[-1]

    def start(self, workers=1, env=None):
        self.workers = [self.add("worker", env=env) for _ in range(workers)]
        self.gateway, self.agent = self.add("gateway", env=env), self.add("agent", env=env)
        self.agent.program.wait_for_output("4 of 4 GPUs hold a lease")
        self.run_on(3)

    def control(self, *arguments, code=0, env=None):
        done = wattkeep("control", *arguments, "--config", self.config, cwd=self.folder, env=env)
        assert done.returncode == code, done.stderr
        return done.stdout + done.stderr

    def run_on(self, ticks):
        """Until a host has had the command for so many ticks from now."""
        last = time.time() + ticks
        wait_for(lambda: self.heard and self.heard[-1][1].tick >= last, f"{ticks} more ticks")

    def longest_gap_s(self, since):
        times = [at for at, _ in self.heard]
        return max(later - first for first, later in pairwise(times) if later > since)

    def leases_lost(self):
        return self.agent.output.count("0 of 4 GPUs hold a lease")

    def results(self, kind):
        found = (decode(record.value) for record in read_raw(self.kafka, self.topics.results))
        return [each for each in found if isinstance(each, kind)]

    def site_totals(self):
        return [each for each in self.results(PowerRows) if each.level[0] == "site"]

    def open_alerts(self):
        alerts = {each.id: each for each in self.results(Alert)}.values()
        return {each.rule: each.id for each in alerts if each.end is None}

    def notices(self, rule):
        return [post.json for post in self.receiver.posts if post.json.get("rule") == rule]

    def assert_no_tracebacks(self):
        for each in self.processes:
            assert "Traceback" not in each.output, each.output

    async def _listen(self):
        async def session():
            async with open_tail(KafkaBus(self.kafka), self.topics.commands.tps) as records:
                while True:
                    record = await asyncio.wait_for(anext(records), 2 * LEASE_S)
                    with suppress(InputError):
                        command = decode(record.value)
                        if isinstance(command, CapCommand) and command.expires > time.time():
                            self.heard.append((time.time(), command))

        async def sessions():
            while True:
                with suppress(RunError, TimeoutError):
                    await session()
                await asyncio.sleep(0.5)

        task = asyncio.create_task(sessions())
        await asyncio.to_thread(self._over.wait)
        task.cancel()
        await asyncio.wait([task])
