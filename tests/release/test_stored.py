"""What users stored with the release opens whole."""

import asyncio
import base64
import gzip
import json
import shutil
import sqlite3
from contextlib import closing
from itertools import pairwise

import msgspec
import pytest

import wattkeep
from tests.release.checkout import FIXTURES
from tests.release.test_surface import differences, stored
from tests.support.outside import wattkeep_json
from tests.support.pages import get, serving
from wattkeep.bus.records import Record
from wattkeep.bus.topics import Topics
from wattkeep.model.messages.commands import CapCommand
from wattkeep.model.messages.frames import Frame, Origin
from wattkeep.model.messages.results import Alert, Calibrations, PowerRows
from wattkeep.schema.deployment.file import KafkaConfig
from wattkeep.schema.deployment.loading import load_deployment
from wattkeep.schema.site_config import SiteConfig
from wattkeep.services.worker.partition_state import PartitionState, WorkerContext
from wattkeep.store.recording import Recording
from wattkeep.wire.checkpoints import open_checkpoint
from wattkeep.wire.codec import decode, encode
from wattkeep.wire.signing import TrustedKeys, read_public_key
from wattkeep_sinks.configured import hooks
from wattkeep_sinks.influx.lines import LineWriter

MESSAGES = stored("messages.json")
THEN = stored("at-the-snapshots.json")
SETUP = SiteConfig(wattkeep.load_site(FIXTURES / "files/site.yaml"), wattkeep.Settings())


@pytest.mark.parametrize("kind", MESSAGES)
def test_every_kind_of_message_keeps_its_fields_its_signature_and_its_series(kind):
    entry = MESSAGES[kind]
    payload = base64.b64decode(entry["value"])
    message = decode(payload)

    then, now = (msgspec.msgpack.decode(each[3:]) for each in (payload, encode(message)))
    assert [line for line in differences(then, now) if "nan" not in line] == []
    if "headers" in entry:
        keys = TrustedKeys([read_public_key((FIXTURES / "worker.pub").read_bytes())])
        keys.verify(payload, entry["headers"])
    if lines := entry.get("first_influxdb_lines"):
        assert list(LineWriter("lab", Origin.LIVE, "wattkeep").lines(message))[:2] == lines


@pytest.fixture
def run_folder(tmp_path):
    (folder := tmp_path / "run").mkdir()
    (folder / "run.db").write_bytes(gzip.decompress((FIXTURES / "run.db.gz").read_bytes()))
    shutil.copy(FIXTURES / "summary.json", folder)
    return folder


def test_a_run_gives_every_row_and_column_that_sqlite_finds_in_it(run_folder):
    run = wattkeep.open_run(run_folder)
    with closing(sqlite3.connect(run_folder / "run.db")) as database:
        names = {name for (name,) in database.execute("SELECT name FROM sqlite_master")}
        assert all(run.table(table).empty for table in {*run.tables} - names)
        for table in {*run.tables} & names:
            rows = database.execute(f'SELECT * FROM "{table}"')
            columns = {name for name, *_ in rows.description} - {"tick"}
            assert len(run.table(table)) == len(rows.fetchall()), table
            assert columns <= {*run.table(table).columns}, table

    assert {"power", "cap", "alert", "calibration", "link_fault"} <= {*run.tables} & names
    assert (run.site.gpus, run.settings.lease.lease_s) == (64, 20)
    assert (
        list(differences(stored("summary.json") | {"run": run.summary["run"]}, run.summary)) == []
    )


def test_a_run_is_explained_and_shown_at_every_route(run_folder):
    assert wattkeep_json("explain", run_folder, "--job", "batch", cwd=run_folder.parent)
    with serving(run_folder.parent, "dashboard", run_folder) as (_, url):
        routes = stored("routes.json")["dashboard"]
        named = {route: "?name=batch" * (route == "/api/job") for route in routes}
        codes = {route: get(url + route + query)[0] for route, query in named.items()}

    assert codes == dict.fromkeys(routes, 200)


def outputs_after_the_snapshots():
    """Restore the three stages, and give them the rest of the recording."""
    topics = Topics(KafkaConfig(), SETUP.site)
    seats = {
        tp: PartitionState.restored(
            WorkerContext(topics, SETUP), tp, (FIXTURES / name).read_bytes()
        )
        for tp, name in zip(
            topics.stages, ("site.snapshot", "fabric.snapshot", "domain.snapshot"), strict=True
        )
    }
    outputs = []

    def give(message):
        if (state := seats.get(topics.route(message))) is None:
            outputs.append(message)
            return
        record = Record(state.tp, state.next_offset, encode(message), {}, message.tick * 1000)
        for output in state.begin(record, 0, message.tick) + state.conclude():
            give(output)

    with (FIXTURES / "recording.wkr").open("rb") as file:
        recording = Recording("recording", file)
        for message in map(recording.message, range(len(recording.tick))):
            if isinstance(message, Frame) and message.tick >= THEN["tick"]:
                give(message)
    return outputs


def test_snapshots_keep_their_freeze_curtailment_alerts_and_calibration():
    outputs = outputs_after_the_snapshots()
    caps = [each.cap_w for each in outputs if isinstance(each, CapCommand)]
    limits_w = {e.limit_w[0] for e in outputs if isinstance(e, PowerRows) and e.level[0] == "site"}
    alerts = [each for each in outputs if isinstance(each, Alert)]
    learnt = next(each for each in outputs if isinstance(each, Calibrations))

    assert caps[0].min() < 600
    assert all((later <= first).all() for first, later in pairwise(caps))
    assert limits_w == {THEN["curtailed_w"]}
    assert not {each.rule for each in alerts} & {"frozen", "curtailment"}
    assert [THEN["open_alerts"].get(a.id) for a in alerts if a.rule == "link-fault"] == [
        "link-fault"
    ]
    assert dict(zip(learnt.device, learnt.gain, strict=True)) == pytest.approx(THEN["next_gains"])


async def test_a_checkpoint_delivers_the_notices_that_it_holds(receiver, tmp_path):
    files = shutil.copytree(FIXTURES / "files", tmp_path / "files")
    config = files / "deployment.yaml"
    config.write_text(config.read_text().replace("http://127.0.0.1:8099/hook", receiver.url))
    kept = open_checkpoint((FIXTURES / "hooks.checkpoint").read_bytes())
    (notifier,) = hooks(load_deployment(config), SETUP, Origin.LIVE, "wattkeep", True, True)

    await notifier.start()
    notifier.resume(kept.sinks[Origin.LIVE][notifier.name])
    await asyncio.wait_for(notifier.close(), 30)

    assert (kept.next_offset, kept.committed) == (1234, 1200)
    assert kept.paged == THEN["open_alerts"].keys()
    assert [json.loads(post.body) for post in receiver.posts] == THEN["unsent_notices"]


def test_encoded_gradients_decode_to_the_same_values():
    for each in stored("gradients.json"):
        data = base64.b64decode(each["bytes"])
        assert wattkeep.decode_gradient(data, 40).tolist() == each["values"]
