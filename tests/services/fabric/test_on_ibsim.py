"""From `ibnetdiscover` to a port that is switched off and on, with real OpenSM over ibsim."""

import asyncio
import re
from itertools import count

import pytest
import yaml

from tests.servers.infiniband import Subnet, fat_tree
from tests.servers.programs import running
from tests.support.outside import WATTKEEP, wattkeep_json
from wattkeep import load_site, open_run
from wattkeep.ingest.sources.pollers.infiniband import InfinibandPoller
from wattkeep.schema.deployment.ports import InfinibandConfig

pytestmark = pytest.mark.servers

SITE = """
version: 2
name: lab
platform: h100
fabric: {cables: cables.yaml}
devices:
  - {name: pdu, level: pdu, rating: 100kW}
  - {name: r1, level: rack, parent: pdu, gpus: 64, psus: 0, hosts: "host[1-8]"}
"""
UPLINK = "leaf2/3:spine1/2"


@pytest.fixture
def subnet(tmp_path):
    with Subnet(tmp_path, fat_tree(4, 2, 2)) as started:
        (tmp_path / "found.txt").write_text(started.run("ibnetdiscover"))
        made = wattkeep_json("fabric", "import", "found.txt", cwd=tmp_path)
        assert (made["hosts"], made["cables"], made["switches"]) == (8, 16, [4, 2])
        (tmp_path / "site.yaml").write_text(SITE)
        yield started


def switched_off(subnet):
    lines = subnet.run("iblinkinfo", "--line")
    return re.findall(r'" *(\w+)" +\d+ +(\d+)\[.*Disabled\)==>', lines)


def spines_to_leaf2(subnet):
    """By `ibtracert`, from each host of another leaf to each of its hosts."""
    lids = dict(re.findall(r'# "(host\d)" lid (\d+)', subnet.run("ibnetdiscover")))
    pairs = ((lids[f"host{a}"], lids[f"host{b}"]) for a in (1, 5, 7) for b in (3, 4))
    return {"".join(re.findall(r'"(spine\d)"', subnet.run("ibtracert", *each))) for each in pairs}


def test_errors_are_found_and_a_flapping_uplink_alone_goes_out_and_comes_back(subnet, tmp_path):
    tools = {"prefix": ["ibsim-run"]}
    deployment = {
        "site": "site.yaml",
        "settings": {"fabric": {"isolate_s": 20, "probation_s": 3, "half_life_s": 3}},
        "gateway": {"infiniband": [{**tools, "interval_s": 0.5}]},
        "agent": {"ports": {"ibportstate": tools, "host": "host1", "refresh_s": 0.5}},
        "run": {"folder": "state"},
    }
    (tmp_path / "lab.yaml").write_text(yaml.safe_dump(deployment))
    logs, config = count(), ("--config", "lab.yaml")

    def start(*words):
        log = tmp_path / f"{next(logs)}.log"
        return running([*WATTKEEP, *words, *config], log, cwd=tmp_path, env=subnet.env)

    def faults():
        rows = open_run(tmp_path / "state").table("link_fault")
        return {row.link: row for row in rows.itertuples()}

    def taken_out():
        return [
            x["link"] for x in wattkeep_json("fabric", "status", *config, cwd=tmp_path)["taken_out"]
        ]

    assert spines_to_leaf2(subnet) == {"spine1", "spine2"}
    with start("run", "--listen", "0") as site:
        with start("fabric", "agent", "--enforce", "all") as agent:
            agent.wait_for((tmp_path / "ports-taken-out.json").exists, "the first command")
            subnet.tell('PerformanceSet "leaf4"[4] PortCounters.SymbolErrorCounter=500')
            downs = count(1)

            def flaps_until_off():
                subnet.tell(
                    f'PerformanceSet "leaf2"[3] PortCounters.LinkDownedCounter={next(downs) // 5}'
                )
                return switched_off(subnet)

            assert agent.wait_for(flaps_until_off, "a port to be off") == [("leaf2", "3")]
            # ibsim drops the traffic of a disabled port, and does not take its link down.
            subnet.tell('Unlink "leaf2"[3]')
            agent.wait_for(lambda: spines_to_leaf2(subnet) == {"spine2"}, "routes to leave")
            agent.wait_for(lambda: switched_off(subnet) == [("leaf2", "3")], "it to be off still")
        assert taken_out() == [UPLINK]

        with start("fabric", "agent", "--enforce", "all") as successor:
            successor.wait_for_output(f"{UPLINK} is put back")
            assert switched_off(subnet) == [] == taken_out()
            subnet.tell('ReLink "leaf2"[3]')
            site.wait_for(lambda: spines_to_leaf2(subnet) == {"spine1", "spine2"}, "their return")
            site.wait_for(lambda: faults()[UPLINK].end > 0, "the incident to end")

        found = {link: (row.kind, row.action) for link, row in faults().items()}
        assert found == {UPLINK: ("flapping", "denied"), "leaf4/4:spine2/4": ("lossy", "reported")}
        assert (agent.output + successor.output).count("is taken out") == 1


@pytest.mark.parametrize("tool", ["ibqueryerrors", "perfquery"])
def test_either_tool_gives_each_switch_port_its_state_and_counters(
    subnet, tmp_path, tool, monkeypatch
):
    for name in ("PATH", "IBSIM_SOCKNAME"):
        monkeypatch.setenv(name, subnet.env[name])
    subnet.tell('PerformanceSet "leaf1"[3] PortCounters.SymbolErrorCounter=7')
    subnet.tell('Unlink "leaf3"[4]')
    config = InfinibandConfig(prefix=["ibsim-run"], counters=tool)
    poller = InfinibandPoller(config, load_site(tmp_path / "site.yaml"), tmp_path)

    *_, poll = (asyncio.run(poller.poll()) for _ in range(3))

    ports = {each.tags["port"]: each.fields for each in poll.metrics}
    assert len(ports) == 32
    assert {name for name, x in ports.items() if x["state"] != "up"} == {"leaf3/4", "spine2/3"}
    assert [ports[x]["SymbolErrorCounter"] for x in ("leaf1/3", "leaf1/4")] == [7, 0]
