import asyncio
import json
import os
import signal
import time

import msgspec
import pytest

from tests.cli.test_secured import grant_as_the_manual_says
from tests.servers.deployment import write_deployment
from tests.servers.kafka import PASSWORD
from tests.servers.kafka_access import VARIABLE, login, secured
from tests.support import runs
from tests.support.outside import wattkeep
from tests.support.pages import ask, get, serving
from wattkeep.bus.headers import Position
from wattkeep.bus.kafka.bus import KafkaBus
from wattkeep.bus.kafka.cluster import ensure_topics
from wattkeep.bus.publisher import open_publisher
from wattkeep.bus.records import Record
from wattkeep.bus.snapshot_store import SnapshotStore
from wattkeep.bus.topics import TopicPartition, Topics
from wattkeep.model.messages.frames import Origin
from wattkeep.model.messages.results import Table
from wattkeep.schema.deployment.loading import load_deployment
from wattkeep.schema.site_config import SiteConfig
from wattkeep.services.worker.partition_state import PartitionState, WorkerContext
from wattkeep.wire.codec import encode
from wattkeep.wire.snapshots import seal_snapshot
from wattkeep_cli.choices import choose_trial


def test_a_simulation_stays_on_a_page_that_only_reads_and_only_for_local_names(tmp_path):
    flags = "--site", "row", "--duration", "20s", "--speed", "0", "--dashboard"
    with serving(tmp_path, "simulate", "steady", *flags) as (program, url):
        program.wait_for_output("until Ctrl-C")
        status = ask(url)["status"]
        _, headers, _ = get(url)
        codes = {
            "foreign": get(f"{url}/api/overview", headers={"Host": "example.com"}),
            "lookalike": get(url, headers={"Host": "127.0.0.1.example.com"}),
            "tunnel": get(url, headers={"Host": "localhost:1"}),
            "post": get(f"{url}/api/overview", method="POST"),
            "file": get(f"{url}/run.db"),
            "view": get(f"{url}/api/nothing"),
            "time": get(f"{url}/api/overview?at=soon"),
            "cached": get(url, headers={"If-None-Match": headers["etag"]}),
        }
        program.process.send_signal(signal.SIGINT)
        assert program.process.wait(60) == 0, program.output

    assert url.startswith("http://127.0.0.1:")
    assert (status["origin"], status["last"] - status["first"]) == ("simulated", 19)
    assert status["finished"]
    assert [code for code, *_ in codes.values()] == [403, 403, 200, 405, 404, 404, 400, 304]
    assert "default-src 'none'; script-src 'self';" in headers["content-security-policy"]


def test_a_simulation_is_shown_as_it_goes_and_ctrl_c_ends_both(tmp_path):
    flags = "--site", "row", "--duration", "1h", "--dashboard", "--out", "run"
    with serving(tmp_path, "simulate", "steady", *flags) as (program, url):
        first = program.wait_for(lambda: ask(url)["status"].get("tick"), "a tick")
        program.wait_for(lambda: ask(url)["status"]["tick"] > first, "a later tick")
        assert ask(url)["status"]["finished"] is None
        program.process.send_signal(signal.SIGINT)
        assert program.process.wait(60) == 0, program.output
    assert json.loads((tmp_path / "run/summary.json").read_text())["interrupted"]


def test_with_json_it_ends_with_the_run(tmp_path):
    flags = "--site", "row", "--duration", "2s", "--dashboard", "--listen", "0", "--json"
    done = wattkeep("simulate", "steady", *flags, cwd=tmp_path)
    assert json.loads(done.stdout)["timing"]["simulated_s"] == 2
    assert done.stderr.startswith("Dashboard: http://127.0.0.1:")


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("dashboard nowhere", "no such folder"),
        ("dashboard run --config a.yaml", "give RUN, or --config"),
        ("simulate --listen 0", "add --dashboard"),
    ],
)
def test_bad_usage_gives_one_line(tmp_path, command, words):
    done = wattkeep(*command.split(), cwd=tmp_path)
    assert (done.returncode, done.stderr.count("\n"), words in done.stderr) == (2, 1, True)


async def demo_with_its_results_gone(kafka, seconds):
    """Runs the demo in real seats, and leaves their snapshots. Gives its last second's results."""
    trial = choose_trial(load_deployment(None), "demo", None, None, 0, None)
    topics, simulator = Topics(kafka, trial.site), trial.simulator(int(time.time()) - seconds)
    seating = WorkerContext(topics, SiteConfig(trial.site, trial.settings))
    seats = {place: PartitionState(seating, place) for place in topics.stages}
    async for given in simulator.ticks():
        waiting, results = list(given.frames), []
        for message in waiting:
            if isinstance(message, Table):
                results.append(message)
            elif (place := topics.route(message)) in seats:
                record = Record(place, 0, encode(message), {}, given.tick * 1000)
                waiting += seats[place].begin(record, 0, 0) + seats[place].conclude()
            elif place.topic == topics.commands.name:
                simulator.obey(message)
        if simulator.elapsed_s >= seconds:
            break
    await ensure_topics(kafka, topics.all)
    async with open_publisher(KafkaBus(kafka), topics) as publisher:
        # The site stage's is last, since its set-up has the dashboard read all the others.
        for place, seat in reversed(seats.items()):
            await SnapshotStore(topics.snapshot_partition(place)).put(
                publisher, seal_snapshot(seat.pack())
            )
    return topics, results


async def send(kafka, topics, results, offset, garbage=()):
    headers = {"origin": Origin.SIMULATED.value}
    async with open_publisher(KafkaBus(kafka), topics) as publisher:
        place = TopicPartition(topics.results.name, 0)
        await publisher.confirm(await publisher.enqueue_raw(place, garbage, headers))
        await publisher.confirm(await publisher.enqueue(results, headers, Position("a", offset, 0)))


@pytest.mark.servers
def test_a_late_start_on_kafka_knows_what_began_before_and_ignores_repeats_and_garbage(
    kafka_server, kafka, tmp_path
):
    grant_as_the_manual_says(kafka_server, kafka.prefix, "dashboard")
    own = secured(kafka_server, kafka, sasl=login("dashboard", "PLAIN"))
    # The workers' site wins over the one in its own file.
    config, secret = write_deployment(tmp_path, own, site="row"), {VARIABLE: PASSWORD}

    with serving(tmp_path, "dashboard", "--config", config, env=os.environ | secret) as (page, url):

        def rules():
            return {each["rule"] for each in ask(url, "alerts")["view"]["alerts"]["listed"]}

        def first_cells(view):
            return [row[0] for row in ask(url, view)["view"]["listings"][0]["rows"]]

        page.wait_for(lambda: "start a worker" in (ask(url)["status"]["trouble"] or ""), "trouble")
        topics, last = asyncio.run(demo_with_its_results_gone(kafka, 95))
        asyncio.run(send(kafka, topics, last, 1))
        page.wait_for(lambda: ask(url)["status"].get("title") == "hall", "the workers' site")
        assert ask(url)["status"]["trouble"] is None
        overview = ask(url)["view"]
        assert rules() == {"capping", "oscillation", "link-fault"}
        assert [row[0]["name"] for row in overview["capped"]["rows"]] == ["batch", "finetune"]
        assert first_cells("fabric") == ["rack-2-2-2-1/nic0/plane3"]
        assert min(ask(url, "fabric")["view"]["networks"][0]["planes"]) < 1
        assert [each["name"] for each in first_cells("tree?name=rack-1-2-4-1")] == ["batch"]
        cause = dict(ask(url, "job?name=batch")["view"]["lines"])["Cause"]
        assert cause.startswith("It was cut before this record begins. msb-")

        def alert(rule, end=None):
            when = {"tick": last[0].tick, "start": last[0].tick, "end": end}
            return msgspec.structs.replace(runs.alert(0, None), id=rule, rule=rule, **when)

        wild = encode(msgspec.structs.replace(alert("wild"), start=2**63 + 1))
        asyncio.run(send(kafka, topics, [alert("ended"), alert("ended", last[0].tick)], 2))
        asyncio.run(send(kafka, topics, [alert("ended")], 2, [b"\xff", b"WK\x01\xc1", wild]))
        asyncio.run(send(kafka, topics, [alert("new")], 3))
        page.wait_for(lambda: "new" in rules(), "the new alert")
        assert not rules() & {"ended", "wild"}

    assert page.process.returncode == 0, page.output
    assert "User:dashboard is Denied" not in kafka_server.program.output
