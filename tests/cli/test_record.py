"""`record`, and `replay` of what it saves, against the real broker."""

import time

import pytest
from msgspec.structs import replace

from tests.servers.deployment import publish, read_messages, running_worker, write_deployment
from tests.servers.programs import running
from tests.services.test_worker import SITE, decided, embedded, only
from tests.store.test_recording import frames, played, recorded
from tests.support.messages import plain
from tests.support.outside import WATTKEEP, wattkeep, wattkeep_json
from wattkeep.bus.topics import Topics
from wattkeep.core.pipeline import Pipeline
from wattkeep.model.messages.commands import CapCommand
from wattkeep.model.messages.frames import Frame, Origin
from wattkeep.model.messages.results import CapChange
from wattkeep.schema.settings import Settings
from wattkeep.store.recording import Recording

pytestmark = pytest.mark.servers


def entries(path):
    with path.open("rb") as file:
        return len(Recording(path.name, file).tick)


def test_a_killed_recording_gives_the_workers_decisions_and_answers_what_if(kafka, tmp_path):
    kafka = kafka.model_copy(update={"grace_s": 60.0})
    topics, config = Topics(kafka, SITE), write_deployment(tmp_path, kafka, site="hall")
    # Ahead of the clock, so that no lease runs out while the worker starts.
    inputs, _ = embedded("surge", int(time.time()) + 3600, 120)
    path = tmp_path / "run.wkr"
    command = [*WATTKEEP, "record", "--config", config, "--out", path]
    with running(command, tmp_path / "record.log") as recorder:
        recorder.wait_for_output("Recording to")
        publish(kafka, topics, inputs)
        with running_worker(config) as worker:
            worker.wait_for(lambda: decided(kafka, topics) == inputs[-1].tick, "the last tick")
        recorder.wait_for(lambda: entries(path) == len(inputs), "every message")
        recorder.process.kill()

    pipeline = Pipeline(SITE, Settings())
    ticks = played(path.read_bytes())
    outputs = [out for each in ticks for out in pipeline.step(each.tick, each.frames, each.orders)]
    commands = only(CapCommand, read_messages(kafka, topics.commands))
    assert plain(only(CapCommand, outputs)) == plain(
        [replace(each, origin=Origin.REPLAYED) for each in commands]
    )
    changes = only(CapChange, read_messages(kafka, topics.results))
    caps_w = [each.cap_w for each in changes if each.cause != "start"]
    same = wattkeep_json("replay", path, cwd=tmp_path)
    assert (same["dimmer"]["min_cap_w"], same["what_if"]) == (min(filter(None, caps_w)), {})

    other = wattkeep_json("replay", path, "--set", "dimmer.enabled=false", cwd=tmp_path)
    assert (other["what_if"], other["dimmer"]["min_cap_w"]) == ({"dimmer.enabled": False}, None)
    assert "What if dimmer.enabled" in (tmp_path / other["run"] / "report.html").read_text()


def test_into_kafka_frames_are_replayed_and_shifted_to_the_clock(kafka, tmp_path):
    kafka = kafka.model_copy(update={"partitions": 1})
    recorded(tmp_path, frames(100, 101, 102))
    config, before = write_deployment(tmp_path, kafka), int(time.time())
    wattkeep_json("replay", "run.wkr", "--to-kafka", "--config", config, "--speed", 0, cwd=tmp_path)
    sent = only(Frame, read_messages(kafka, Topics(kafka, SITE).power))
    assert {each.origin for each in sent} == {Origin.REPLAYED}
    assert before <= sent[0].tick <= time.time()
    assert [each.tick - sent[0].tick for each in sent] == sorted([0, 1, 2] * SITE.domains)


def test_a_recording_is_not_sent_into_a_live_deployment(kafka, tmp_path):
    recorded(tmp_path, frames(100))
    publish(kafka, Topics(kafka, SITE), frames(int(time.time())))
    config = write_deployment(tmp_path, kafka)
    done = wattkeep("replay", "run.wkr", "--to-kafka", "--config", config, cwd=tmp_path)
    assert (done.returncode, "carries live data" in done.stderr) == (2, True)


def test_silence_for_the_whole_duration_fails_and_leaves_no_file(kafka, tmp_path):
    config = write_deployment(tmp_path, kafka, site="hall")
    done = wattkeep("record", "--config", config, "--out", "r", "--duration", "0.1s", cwd=tmp_path)
    assert (done.returncode, "no frame" in done.stderr) == (1, True)
    assert not (tmp_path / "r").exists()
