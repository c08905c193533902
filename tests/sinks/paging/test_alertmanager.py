"""Against the real Alertmanager, which sends on to a receiver of the test's."""

import json
import time
import urllib.request
from datetime import datetime

import pytest
import yaml

from tests.servers.programs import HOST, find_program, free_ports, running
from tests.sinks.paging.hooks import AT_ONCE, notifier, span, total, until
from tests.support.messages import TICK
from tests.support.outside import require
from wattkeep_sinks.paging.alertmanager import Alertmanager

pytestmark = pytest.mark.servers
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@pytest.fixture
def alertmanager(receiver, tmp_path):
    program = find_program("prometheus-alertmanager")
    require(program, "needs Alertmanager: apt install prometheus-alertmanager")
    route = {"receiver": "test", "group_by": ["..."], "group_wait": "0s", "group_interval": "1s"}
    hook = {"name": "test", "webhook_configs": [{"url": receiver.url}]}
    (tmp_path / "am.yaml").write_text(yaml.safe_dump({"route": route, "receivers": [hook]}))
    address = f"{HOST}:{free_ports(1)[0]}"
    flags = f"--web.listen-address={address}", "--cluster.listen-address="
    files = f"--config.file={tmp_path}/am.yaml", f"--storage.path={tmp_path}/data"
    with running([program, *flags, *files], tmp_path / "am.log") as server:
        server.wait_for_output("Listening on")
        yield f"http://{address}"


async def test_an_incident_fires_grows_graver_is_kept_alive_and_resolves(
    alertmanager, receiver, tmp_path, monkeypatch
):
    def active():
        with _DIRECT.open(f"{alertmanager}/api/v2/alerts", timeout=10) as reply:
            return {each["labels"]["alertname"]: each for each in json.load(reply)}

    def passed_on():
        return {
            (post.json["commonLabels"]["alertname"], post.json["status"]) for post in receiver.posts
        }

    monkeypatch.setattr(Alertmanager, "REPEAT_S", 2.0)
    # The first peer is dead, and the data is far from the clock.
    peers = [f"http://{HOST}:{free_ports(1)[0]}", alertmanager]
    route = {"type": "alertmanager", "url": peers, "events": ["alert", "heartbeat"]}
    made = notifier(tmp_path, route, paging=AT_ONCE)
    capping = span("capping", "msb-1", "info", 0, 9)
    overload = span("overload", "msb-1", "critical", 1, 9, '<b>"a,b c=d"')
    await made.start()
    made.offer([total(TICK), capping[0]])
    await until(lambda: ("capping", "firing") in passed_on())
    made.offer([total(TICK + 1), overload[0]])
    await until(lambda: active().keys() == {"overload", "WattkeepHeartbeat"})
    first = active()["overload"]
    await until(lambda: active()["overload"]["endsAt"] > first["endsAt"])
    await until(lambda: ("overload", "firing") in passed_on())
    made.offer([capping[1], overload[1]])
    await until(lambda: ("overload", "resolved") in passed_on())
    await made.let_go()

    assert "overload" not in active()
    assert ("capping", "resolved") in passed_on()
    assert first["labels"] == {
        "alertname": "overload",
        "subject": "msb-1",
        "severity": "critical",
        "incident": capping[0].id,
        "site": "hall",
        "origin": "live",
        "run": "wattkeep",
    }
    assert first["annotations"]["summary"] == '<b>"a,b c=d"'
    assert datetime.fromisoformat(first["startsAt"]).timestamp() <= time.time()
