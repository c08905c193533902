"""From a fault on a whole site to what a receiver gets."""

import sys
from dataclasses import replace

import pytest
import yaml

from tests.servers.deployment import write_deployment
from tests.sinks.paging.hooks import HALL, notifier, play, queued, span, total
from tests.support.outside import wattkeep, wattkeep_json
from tests.support.sites import START, Bench, small_site
from wattkeep.model.messages.results import Alert
from wattkeep.model.topology.devices import Device, Level
from wattkeep.model.topology.tree import build_tree


def paged(folder, receiver, scenario, *flags):
    (folder / "s.yaml").write_text(yaml.safe_dump({"name": "fault", **scenario}))
    config = write_deployment(folder, receivers=[{"url": receiver.url}])
    summary = wattkeep_json(
        "simulate", "s.yaml", "--config", config, "--notify", *flags, cwd=folder
    )
    return summary, [post.json for post in receiver.posts if post.status < 300]


@pytest.mark.parametrize(("policy", "rule"), [("dimmer", "capping"), ("none", "overload")])
def test_an_overload_of_a_whole_msb_on_150mw_is_one_page_and_one_resolve(
    receiver, tmp_path, policy, rule
):
    jobs = [{"name": "train", "share": 1, "per_msb": True, "demand": 0.55, "communication": 0}]
    surge = {"event": "demand", "job": "train", "msb": 7, "demand": 1, "at": "10s", "until": "55s"}
    scenario = {"site": "150mw", "duration": "250s", "jobs": jobs, "events": [surge]}
    summary, posts = paged(tmp_path, receiver, scenario, "--policy", policy)

    subjects = {each["subject"] for each in summary["alerts"] if each["rule"] == rule}
    (msb,) = (name for name in subjects if name.startswith("msb"))
    assert len(summary["alerts"]) > 3
    assert [(each["status"], each["rule"], each["subject"]) for each in posts] == [
        ("firing", rule, msb),
        ("resolved", rule, msb),
    ]


def test_a_lost_panel_is_one_incident_at_that_panel(receiver, tmp_path):
    loss = {"event": "feed-loss", "device": "rpp-1-1-1", "at": "10s", "until": "70s"}
    jobs = [{"name": "train", "share": 1, "demand": 0.7, "communication": 0}]
    summary, posts = paged(tmp_path, receiver, {"duration": "3m", "jobs": jobs, "events": [loss]})
    grave = [(x["rule"], x["subject"]) for x in summary["alerts"] if x["severity"] != "info"]
    assert grave == [("feed-lost", "rpp-1-1-1")]
    assert [each["status"] for each in posts] == ["firing", "resolved"]


async def test_one_panel_fault_over_500_hosts_is_one_incident_and_outlasts_a_429(
    receiver, tmp_path
):
    racks = [Device(f"r{i}", Level.RACK, ("panel",)) for i in range(50)]
    tree = build_tree([Device("msb", Level.MSB), Device("panel", Level.RPP, ("msb",)), *racks])
    hosts = {f"h{i}": f"r{i % 50}" for i in range(500)}
    site = replace(HALL, tree=tree, hosts=hosts, buildings=(), networks=())
    spans = [span("capacity-lost", rack.name, "warning", 0, 90) for rack in racks]
    spans += [
        span("agent-unreachable", host, "warning", i % 40, 99) for i, host in enumerate(hosts)
    ]
    receiver.replies = [(429, {"Retry-After": "1"}, b"")]
    made = notifier(tmp_path, {"url": receiver.url}, site=site)
    await made.start()
    play(made, spans, range(120))
    await made.close()
    assert [(post.status, post.json["status"], post.json["place"]) for post in receiver.posts] == [
        (429, "firing", "panel"),
        (204, "firing", "panel"),
        (204, "resolved", "panel"),
    ]


def told(folder, bench):
    made = notifier(folder, {"url": "http://127.0.0.1:1"}, site=bench.site)
    alerts = bench.results(Alert)
    for tick in range(START, bench.tick):
        made.offer([total(tick), *(each for each in alerts if each.tick == tick)])
    return [(each["status"], each["rule"]) for each in queued(made)]


def one_rack():
    return small_site({"msb": (110_000, ["r1"])}, {"job": (0, ["r1"])})


def test_an_overload_of_twenty_minutes_pages_once_and_resolves_once(tmp_path):
    bench = Bench(one_rack(), "dimmer.enabled=false").run(1200)
    assert told(tmp_path, bench) == [("firing", "overload")]
    bench.want_w["job"] = 500
    assert told(tmp_path, bench.run(60)) == [("firing", "overload"), ("resolved", "overload")]


def test_one_reading_and_then_silence_pages_no_data_and_no_cap_rises(tmp_path):
    bench = Bench(one_rack()).run(1)
    first = dict(bench.caps)
    bench.lost = {0}
    bench.run(60)
    assert ("firing", "no-data") in told(tmp_path, bench)
    assert bench.caps["job"] <= first["job"]


def test_alerts_test_tries_every_receiver_and_names_those_that_fail(receiver, tmp_path):
    receivers = [
        {"name": "pager", "url": receiver.url, "severity": "critical", "places": ["msb-1"]},
        {"name": "dead-man", "url": receiver.url, "events": ["heartbeat"]},
        {"type": "command", "command": [sys.executable, "-c", "raise SystemExit(3)"]},
    ]
    flags = "alerts", "test", "--config", write_deployment(tmp_path, receivers=receivers)
    done = wattkeep(*flags, cwd=tmp_path)
    assert done.returncode == 1
    assert done.stdout == "ok      pager\nok      dead-man\nFAILED  command 3: it exited with 3\n"
    kinds = [post.json.get("status", post.json["type"]) for post in receiver.posts]
    assert sorted(kinds) == ["firing", "heartbeat", "resolved"]
    assert wattkeep_json(*flags, "--receiver", "pager", cwd=tmp_path)["ok"]
    assert 'did you mean "pager"' in wattkeep(*flags, "--receiver", "pagr", cwd=tmp_path).stderr
