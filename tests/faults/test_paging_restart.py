import signal
import time

import pytest

from tests.faults.rig import Rig, overload
from tests.servers.deployment import committed, read_raw
from wattkeep.model.messages.results import PowerRows

pytestmark = pytest.mark.servers


def test_a_fault_that_clears_while_the_worker_is_dead_resolves_once_under_its_id(
    kafka, receiver, tmp_path
):
    def posts():
        return [post.json for post in receiver.posts if post.json.get("rule") == "link-fault"]

    def wait_for_the_feed():
        results = len(read_raw(kafka, rig.topics.results))
        rig.wait_for(lambda: committed(kafka, "hooks", rig.topics.results) > results, "the feed")

    with Rig(tmp_path, kafka, receiver=receiver) as rig:
        fault = {"event": "link-down", "at": "1s", "until": "14s"}
        flags = "--set", "alerts.resolve_s=1s"
        rig.add_worker(*flags)
        rig.start(overload(at_s=3000, events=[fault]), workers=0)
        began = rig.results(PowerRows)[0].tick
        rig.wait_for(posts, "a page")
        wait_for_the_feed()
        rig.workers[0].send(signal.SIGKILL)
        rig.wait_for(lambda: time.time() > began + 16, "the link to be back")
        rig.add_worker(*flags)
        rig.wait_for(lambda: len(posts()) > 1, "the resolve")
        wait_for_the_feed()

    fired, resolved = posts()
    assert (fired["status"], resolved["status"], fired["id"]) == (
        "firing",
        "resolved",
        resolved["id"],
    )
