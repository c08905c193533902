"""The `agent` section and the scope, up to the point where hardware would be reached."""

import re

import pytest

from tests.docs.manual import text_of
from tests.servers.bmc import bmc_server
from tests.support.agents import HOSTS, saved_site
from wattkeep import load_site
from wattkeep.agent.connection import BusConnection
from wattkeep.agent.hosts import build_actuators
from wattkeep.agent.scope import enforced_hosts, named_hosts
from wattkeep.agent.summary import Summary
from wattkeep.bus.kafka.bus import KafkaBus
from wattkeep.bus.topics import Topics
from wattkeep.model.errors import DeviceError, InputError
from wattkeep.schema.deployment.file import KafkaConfig
from wattkeep.schema.deployment.loading import load_deployment
from wattkeep.schema.settings import Settings
from wattkeep.schema.site_config import SiteConfig

DEFAULTS = "{user: operator, password_env: BMC_PASSWORD}"
URL = "https://127.0.0.1:1"


@pytest.fixture
def reach(tmp_path, monkeypatch):
    monkeypatch.setenv("BMC_PASSWORD", "open-sesame")

    def load(*entries, defaults=DEFAULTS, hosts=None):
        bmcs = "".join(f"    - {{{entry}}}\n" for entry in entries) or "    []"
        (tmp_path / "d.yaml").write_text(f"agent:\n  defaults: {defaults}\n  bmcs:\n{bmcs}")
        return build_actuators(load_deployment(tmp_path / "d.yaml"), saved_site(tmp_path), hosts)

    return load


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ([f"host: gpu1, url: '{URL}'"], ':4: host "gpu1" is unknown; did you mean'),
        ([f"host: 'gpu[01-02]', url: '{URL}'"], ":4: agent.bmcs: several hosts need a URL each"),
        ([f"host: gpu01, url: '{URL}/{{name}}'"], "only {host} can stand in braces"),
        (["host: gpu01, url: 'http://127.0.0.1:1'"], ":4: plain HTTP shows the password"),
        (["host: gpu01, url: 'https://a:open-sesame@127.0.0.1'"], "may hold no password"),
        ([f"host: gpu01, url: '{URL}', password: open-sesame"], '"agent.bmcs.password" is unknown'),
        ([f"host: gpu01, url: '{URL}', password_env: open-sesame"], "not its value"),
        ([f"host: gpu01, url: '{URL}', password_env: UNSET_1"], "UNSET_1 holds no password"),
        ([f"host: gpu01, url: '{URL}', password_file: absent"], "no such file"),
        ([f"host: gpu01, url: '{URL}', ca_file: site.yaml"], "holds no certificate"),
        ([f"host: gpu01, url: '{URL}'"] * 2, ':5: host "gpu01" is listed twice'),
        ([f"host: {host}, url: '{URL}'" for host in HOSTS[:2]], ':5: "gpu02" has the URL of'),
    ],
)
def test_a_mistake_is_reported_at_its_line_with_no_secret(reach, entries, message):
    with pytest.raises(InputError, match=re.escape(message)) as raised:
        reach(*entries)
    assert "sesame" not in str(raised.value)


def test_a_range_gives_each_host_a_bmc_and_an_agent_may_serve_some(reach):
    entry = "host: 'gpu[01-10]', url: 'https://127.0.0.1:1/{host}'"
    assert [each.host for each in reach(entry)] == HOSTS
    assert [each.host for each in reach(entry, hosts="gpu[03-04]")] == ["gpu03", "gpu04"]


def test_with_no_bmcs_the_host_must_be_one_of_the_sites(reach):
    assert [each.host for each in reach(hosts="gpu02.example.org")] == ["gpu02"]
    with pytest.raises(InputError, match='host "login" is unknown'):
        reach(hosts="login")


async def test_tls_is_verified_unless_the_file_says_otherwise(reach):
    with bmc_server(tls=True) as bmc:
        entry = f"host: gpu01, url: '{bmc.url}'"
        (doubting,) = reach(entry)
        with pytest.raises(DeviceError, match="certificate"):
            await doubting.read()
        await doubting.close()
        assert bmc.requests == []

        for trust in (f"ca_file: '{bmc.ca_file}'", "verify_tls: false"):
            (trusting,) = reach(f"{entry}, {trust}")
            assert len(await trusting.read()) == 4
            await trusting.close()


def test_a_scope_names_hosts_or_any_device_above_them(tmp_path):
    site, row = saved_site(tmp_path), load_site("row")
    for scope in ("all", "main", "r1", "gpu[01-10]"):
        assert enforced_hosts(SiteConfig(site, Settings()), HOSTS[:3], scope, 12) == set(HOSTS[:3])
    assert enforced_hosts(SiteConfig(site, Settings()), HOSTS[:3], "gpu02,gpu09", 4) == {"gpu02"}

    panel = row.tree.devices[row.tree.racks[0]].feeds[0]
    racks = {each.name for each in row.tree.devices if panel in each.feeds and each.gpus}
    found = {row.hosts.get(host, host) for host in named_hosts("--enforce", panel, row)}
    assert found == racks
    assert len(racks) < len(row.tree.racks)


@pytest.mark.parametrize(
    ("scope", "bound", "message"),
    [
        ("r1", 39, "holds 40 GPUs here, and --max-gpus is 39"),
        ("r1", None, "give --max-gpus too"),
        ("r2", 40, '"r2" is unknown'),
        ("", 40, "names nothing"),
        ("gpu[01-", 40, "brackets"),
    ],
)
def test_a_scope_that_is_unclear_or_over_its_bound_is_refused(tmp_path, scope, bound, message):
    with pytest.raises(InputError, match=message):
        enforced_hosts(SiteConfig(saved_site(tmp_path), Settings()), HOSTS, scope, bound)


def test_telemetry_that_cannot_be_sent_is_bounded_and_counted(tmp_path):
    summary, kafka = Summary(), KafkaConfig()
    link = BusConnection(KafkaBus(kafka), Topics(kafka, saved_site(tmp_path)), 8, summary)
    for number in range(20):
        link.send([f"gpu power_w={number}"])
    assert summary.telemetry_dropped == 12


def test_the_manuals_examples_load(tmp_path):
    examples = re.findall(r"```yaml\n(.*?)```", text_of("guides/enforce.md#the-host-agent"), re.S)
    assert len(examples) > 1
    for example in examples:
        (tmp_path / "d.yaml").write_text(example)
        assert load_deployment(tmp_path / "d.yaml").site
