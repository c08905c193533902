import pytest

from wattkeep.model.deployment import load_deployment
from wattkeep.model.frames import Origin
from wattkeep.model.site_file import load_site
from wattkeep_cli.outputs import network_sinks


@pytest.mark.parametrize(
    ("origin", "notify", "kinds"),
    [
        (Origin.LIVE, False, ["InfluxSink", "WebhookSink"]),
        (Origin.SIMULATED, False, ["InfluxSink"]),
        (Origin.REPLAYED, False, ["InfluxSink"]),
        (Origin.REPLAYED, True, ["InfluxSink", "WebhookSink"]),
    ],
)
def test_data_that_is_not_live_calls_hooks_only_when_asked(tmp_path, origin, notify, kinds):
    (tmp_path / "d.yaml").write_text("influxdb: {}\nwebhooks: [{url: 'http://127.0.0.1:1'}]")
    sinks = network_sinks(
        load_deployment(tmp_path / "d.yaml"), load_site("row"), origin, "r", notify
    )
    assert [type(sink).__name__ for sink in sinks] == kinds
