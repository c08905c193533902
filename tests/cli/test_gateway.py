"""`gateway` as a user runs it."""

import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.servers.deployment import (
    publish,
    read_messages,
    read_raw,
    running_worker,
    write_deployment,
    write_raw,
)
from tests.servers.programs import HOST, free_ports, running
from tests.support.gateways import ROUGH_MINUTE, assert_same_readings, decisions
from tests.support.outside import ROOT, WATTKEEP, wattkeep, wattkeep_json
from wattkeep import load_site
from wattkeep.bus.topics import Topics
from wattkeep.model.messages.frames import Origin
from wattkeep.schema.deployment.file import KafkaConfig
from wattkeep.schema.deployment.loading import load_deployment
from wattkeep.schema.settings import Settings
from wattkeep_generators.scenario import load_scenario
from wattkeep_generators.simulator import Simulator

SITE = load_site("row")


@contextmanager
def running_gateway(config):
    command = [*WATTKEEP, "gateway", "--config", config, "--json"]
    with running(command, config.with_name("gateway.log"), cwd=config.parent) as gateway:
        gateway.wait_for_output("Reading")
        yield gateway
    assert gateway.process.returncode == 0, gateway.output
    assert "Traceback" not in gateway.output


@contextmanager
def exporter(text):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(text.encode())

        def log_message(self, *_):
            """A scrape a second is no news."""

    with ThreadingHTTPServer((HOST, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://{HOST}:{server.server_port}/metrics"
        finally:
            server.shutdown()


def commands_of(worker, kafka, count):
    def published():
        commands = read_messages(kafka, Topics(kafka, SITE).commands)
        return commands if len(commands) >= count else None

    return worker.wait_for(published, f"{count} commands")


@pytest.mark.servers
def test_samples_through_the_gateway_give_the_same_decisions_as_frames(kafka, tmp_path):
    # With no deadline in reach, a busy machine cannot change what a tick holds.
    sampled = kafka.model_copy(update={"grace_s": 60.0})
    framed = sampled.model_copy(update={"prefix": f"{kafka.prefix}-frames"})
    (tmp_path / "rough.yaml").write_text(ROUGH_MINUTE)
    config = write_deployment(tmp_path, sampled, site="row", gateway={"grace_s": 60})
    # No worker runs yet, so the hosts hear no command and the seed alone gives the readings.
    (tmp_path / "writer").mkdir()
    impatient = write_deployment(tmp_path / "writer", kafka.model_copy(update={"grace_s": 0.1}))
    with running_gateway(config) as gateway:
        flags = ["--samples", "--speed", 0, "--config", impatient]
        assert wattkeep_json("generate", "rough.yaml", *flags, cwd=tmp_path)["samples"] > 20_000
        topics = Topics(sampled, SITE)
        gateway.wait_for(lambda: len(read_raw(sampled, topics.nic)) == 60, "every tick")
    sealed = read_messages(sampled, topics.power)
    start = sealed[0].tick
    ticks = list(Simulator(SITE, load_scenario(tmp_path / "rough.yaml"), Settings(), start=start))
    for ours, given in zip(sealed, ticks, strict=True):
        assert_same_readings(ours, given.frames[0])

    publish(framed, Topics(framed, SITE), [frame for given in ticks for frame in given.frames])
    found = []
    for each in (sampled, framed):
        # Leases must outlast the test, or the first ticks would count as a backlog.
        config = write_deployment(tmp_path, each, site="row", settings={"lease": {"lease_s": 900}})
        with running_worker(config) as worker:
            found.append(decisions(commands_of(worker, each, 2 * 60)))

    assert found[0] == found[1]
    caps, reroutes = found[0]
    assert len({min(cap_w) for _, _, cap_w, _, _ in caps}) > 2
    assert any(denied for _, denied in reroutes)


@pytest.mark.servers
def test_live_samples_scrapes_and_rejects_and_then_silence(kafka, tmp_path):
    topics, (msb, board, *_) = Topics(kafka, SITE), SITE.tree.names
    stranger = (topics.samples["rack"], b"meter,device=nowhere power_w=1")
    with exporter(f'panel_power_watts{{device="{board}"}} 4321\n') as url:
        own = {"scrape": [{"urls": [url]}], "grace_s": 3}
        settings = {"sensors": {"stale_s": 2}}
        config = write_deployment(tmp_path, kafka, site="row", gateway=own, settings=settings)
        with running_gateway(config) as gateway:
            good = (topics.samples["rpp"], f"meter,device={msb} power_w=1234".encode())
            write_raw(kafka, [good, (topics.samples["psu"], b"\xff"), *[stranger] * 20])

            def heard_and_lost():
                rows = [frame.sensors for frame in read_messages(kafka, topics.power)]
                seen = [row.values[:2][row.covered_ms[:2] > 0].tolist() for row in rows]
                return [1234, 4321] in seen and seen[-1] == [4321]

            gateway.wait_for(heard_and_lost, "the meter to be heard and then lost")

    assert {frame.origin for frame in read_messages(kafka, topics.power)} == {Origin.LIVE}
    assert json.loads(gateway.output.splitlines()[-1])["rejected"] == 21
    letters = {each.value: dict(each.headers) for each in read_raw(kafka, topics.dead_letters)}
    assert b"not UTF-8" in letters[b"\xff"]["reason"]
    assert letters[b"\xff"]["source"].decode() == f"{topics.samples['psu'].name}/0@0"
    assert b'no device "nowhere"' in letters[stranger[1]]["reason"]
    assert len(read_raw(kafka, topics.dead_letters)) <= 1 + 2 * 3


@pytest.mark.servers
def test_a_topic_that_does_not_exist_is_named(kafka, tmp_path):
    config = write_deployment(tmp_path, kafka, site="row", gateway={"topics": ["telegraph"]})
    done = wattkeep("gateway", "--config", config, cwd=tmp_path)
    assert done.returncode == 1
    assert 'topic "telegraph" is unknown' in done.stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rules:\n    - {reads: power, device: msb-9}", ':4: the site has no device "msb-9"'),
        ("rules:\n    - {reads: watts, device: a}", ':4: gateway.rules.reads: "watts" should be'),
        ("rules:\n    - {reads: power}", ':4: gateway.rules: "device" is missing'),
        ("rules:\n    - {reads: power, device: '{a'}", ":4: gateway.rules.device: the braces"),
        ("scrape:\n    - urls: [gpu001]", ":4: gateway.scrape.urls: this is not a URL"),
        ("jobs: {file: a, priorities: [{match: x}]}", ":3: gateway.jobs: priorities are for job"),
        ("topic: [a]", ':3: key "gateway.topic" is unknown; did you mean "gateway.topics"?'),
        ("topics: []", ":2: gateway: there is nothing to read"),
    ],
)
def test_a_mistake_in_the_file_is_reported_at_its_line(tmp_path, text, message):
    kafka = KafkaConfig(bootstrap=f"{HOST}:{free_ports(1)[0]}")
    (tmp_path / "d.yaml").write_text(
        f"site: row\ngateway:\n  {text}\nkafka: {{bootstrap: '{kafka.bootstrap[0]}'}}"
    )
    done = wattkeep("gateway", "--config", "d.yaml", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert f"d.yaml{message}" in done.stderr


def test_the_manuals_examples_load(tmp_path):
    examples = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/guides/collect.md").read_text(), re.S)
    assert examples
    for example in examples:
        (tmp_path / "d.yaml").write_text(example)
        assert load_deployment(tmp_path / "d.yaml").gateway != load_deployment(None).gateway
