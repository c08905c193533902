import pytest

from tests.support.messages import alert, reroute
from wattkeep.model.messages.frames import Origin
from wattkeep.schema.deployment.loading import load_deployment
from wattkeep.schema.site.loading import load_site
from wattkeep_sinks.configured import network_sinks


@pytest.mark.parametrize(
    ("origin", "notify", "kinds"),
    [
        (Origin.LIVE, False, ["InfluxSink", "Notifier"]),
        (Origin.SIMULATED, False, ["InfluxSink"]),
        (Origin.REPLAYED, False, ["InfluxSink"]),
        (Origin.REPLAYED, True, ["InfluxSink", "Notifier"]),
    ],
)
def test_data_that_is_not_live_calls_hooks_only_when_asked(tmp_path, origin, notify, kinds):
    (tmp_path / "d.yaml").write_text("influxdb: {}\nreceivers: [{url: 'http://127.0.0.1:1'}]")
    sinks = network_sinks(
        load_deployment(tmp_path / "d.yaml"), load_site("row"), origin, "r", notify
    )
    assert [type(sink).__name__ for sink in sinks] == kinds


@pytest.mark.parametrize(
    ("events", "posted"),
    [
        ("", ["alert"]),
        ("events: [alert, reroute]", ["alert", "reroute"]),
        ("events: [alert]", ["alert"]),
        ("events: [reroute]", ["reroute"]),
    ],
)
async def test_a_hook_gets_the_events_that_it_asks_for(receiver, tmp_path, events, posted):
    (tmp_path / "d.yaml").write_text(
        f"receivers:\n- url: {receiver.url}\n  {events}\npaging: {{hold: {{critical: 0}}}}"
    )
    deployment = load_deployment(tmp_path / "d.yaml")
    (hook,) = network_sinks(deployment, load_site("row"), Origin.LIVE, "r", notify=False)
    await hook.start()
    hook.offer([alert(), reroute({"a": 1})])
    await hook.close()
    assert sorted(post.json["type"] for post in receiver.posts) == posted
