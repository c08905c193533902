"""`fabric import` and `fabric paths`, and what pages say of a fabric's faults."""

import json
from ipaddress import IPv6Address

import numpy as np
import pytest
import yaml

from tests.support.outside import wattkeep, wattkeep_json
from wattkeep import InputError, Origin, RerouteCommand, live_paths, load_site, open_run
from wattkeep.ingest.inventory.cables.reading import read_cabling
from wattkeep.ingest.inventory.cables.table import read_cable_table
from wattkeep.model.fabric.paths import Hop, decode_address
from wattkeep.schema.site.cables import load_cabling
from wattkeep_sinks.views.dashboard.state import DashboardState
from wattkeep_sinks.views.report.page import views

DISCOVERED = """
Switch	41 "S-00000000000000a1"		# "MF0;leaf1:MQM8700/U1" enhanced port 0 lid 3 lmc 0
[1]	"H-00000000000000b1"[1](b1) 		# "gpu01 mlx5_0" lid 5 4xHDR
[3]	"S-00000000000000a2"[1]		# "Quantum Mellanox Technologies" lid 4 4xNDR
Switch	41 "S-00000000000000a2"		# "Quantum Mellanox Technologies" base port 0 lid 4 lmc 0
[1]	"S-00000000000000a1"[3]		# "MF0;leaf1:MQM8700/U1" lid 3 4xNDR
[41]	"H-00000000000000c1"[1](c1) 		# "Mellanox Technologies Aggregation Node" lid 9 4xHDR
Ca	1 "H-00000000000000c1"		# "Mellanox Technologies Aggregation Node"
[1](c1) 	"S-00000000000000a2"[41]		# lid 9 lmc 0 "Quantum Mellanox Technologies" lid 4
Ca	1 "H-00000000000000b1"		# "gpu01 mlx5_0"
[1](b1) 	"S-00000000000000a1"[1]		# lid 5 lmc 0 "MF0;leaf1:MQM8700/U1" lid 3 4xHDR
"""


def cables(folder, files, switches=()):
    for name, text in files.items():
        (folder / name).write_text(text)
    cabling = read_cabling([folder / name for name in files], switches, ["mgmt*"])
    return [(each.lower.name, each.upper.name, each.gbps) for each in cabling.cables]


def test_a_discovery_names_nodes_as_people_do_and_is_stored_whole(tmp_path):
    assert cables(tmp_path, {"a.txt": DISCOVERED}) == [
        ("gpu01/mlx5_0/1", "leaf1/1", 200),
        ("leaf1/3", "0xa2/1", 400),
    ]
    wattkeep_json("fabric", "import", "a.txt", cwd=tmp_path)

    stored = load_cabling(tmp_path / "cables.yaml")
    assert (stored.switches, stored.tier) == (
        {"leaf1": 0xA1, "0xa2": 0xA2},
        {"leaf1": 0, "0xa2": 1},
    )
    assert "name a new file" in wattkeep("fabric", "import", "a.txt", cwd=tmp_path).stderr


def test_lldp_in_either_form_and_a_table_give_the_same(tmp_path):
    mac = {"type": "mac", "value": "02:00:00:00:00:01"}
    by_key = [
        {port: {"via": "LLDP", "chassis": {name: {"id": mac}}, "port": far}}
        for port, name, far in (
            ("swp1", "gpu01.lab.example", {"id": mac, "descr": "eth2"}),
            ("swp9", "spine1", {"id": {"type": "ifname", "value": "swp1"}, "descr": "to leaf1"}),
            ("eth0", "mgmt1", {"id": {"type": "local", "value": "7"}}),
        )
    ]
    chassis, port = (
        [{"id": [mac], "name": [{"value": "leaf1"}]}],
        [{"id": [{"type": "ifname", "value": "swp9"}]}],
    )
    listed = [{"name": "swp1", "via": "LLDP", "chassis": chassis, "port": port}]
    files = {
        "leaf1.json": {"lldp": {"interface": by_key}},
        "spine1.json": {"lldp": [{"interface": listed}]},
    }
    table = "Device A;Port A;Device B;Port B;Speed\n"
    table += "spine1;swp1;leaf1;swp9;400G\ngpu01;eth2;leaf1;swp1;\n"

    expected = [("gpu01/eth2", "leaf1/swp1", 400), ("leaf1/swp9", "spine1/swp1", 400)]
    for given in ({name: json.dumps(each) for name, each in files.items()}, {"c.csv": table}):
        assert cables(tmp_path, given, ["leaf*", "spine*"]) == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("node,port,peer,peer_port\na,1,b,1\n", "give --switches"),
        (
            "host,port,switch,switch port\na,1,s,1\nb,1,s,1\n",
            "c.csv:3: s/1 is cabled to a/1 already",
        ),
        ("host,port,switch,switch port\na,1,s,\n", 'c.csv:2: "switch port" is empty'),
        ("host,port,switch,switch port\na,1,--all,1\n", "is no name"),
        ("host,port,switch,switch port,speed\na,1,s,1,400MB\n", "is not a speed"),
        (DISCOVERED.rpartition("Ca")[0], "it is cut short"),
        ('{"lldp": {"interface": [{"swp1": {}}]}}', "lists no LLDP neighbours"),
        ("hello", "has no header"),
    ],
)
def test_a_file_that_gives_no_sure_fabric_is_refused(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        cables(tmp_path, {"c.csv": text})


def test_live_paths_leave_out_each_denied_link_and_share_the_traffic():
    site = load_site("hall")
    network, pair = site.networks[0], ("rack-1-1-1-1/nic0", "rack-2-4-4-3/nic35")
    denied = [
        network.port(0, 1),
        network.uplink(2, 0, 7),
        network.uplink(2, 13, 9),
        network.uplink(3, 5, 0),
    ]
    command = RerouteCommand(0, Origin.LIVE, 30, 0, np.array(denied, np.int32))

    paths = live_paths(site, *pair, [command])

    routes = [decode_address(each.address) for each in paths]
    wanted = {(p, t1) for p in range(8) for t1 in range(256) if p != 1} - {(2, 7), (2, 9)}
    assert {(each.plane, each.hops[1][1]) for each in routes} == wanted
    assert {(each.hops[0], *each.hops[2:]) for each in routes} == {
        ((Hop.T0, 0), (Hop.T0, 13), (Hop.PORT, 127))
    }
    assert sum(each.weight for each in paths if each.plane == 2) == pytest.approx(1 / 7)


def test_a_long_link_that_the_far_building_denied_is_left_out():
    site = load_site("150mw")
    near, far = site.networks[:2]
    denied = np.array([far.long_link(0, 3, far.peers.index(near.name))], np.int32)
    pair = (f"{each.racks[0]}/nic0" for each in (near, far))

    paths = live_paths(site, *pair, [RerouteCommand(0, Origin.LIVE, 30, 1, denied)])

    assert len(paths) == 8 * 256 - 1 and 3 << 6 not in {each.entropy for each in paths}


def test_the_command_lists_addresses_and_refuses_a_stranger(tmp_path):
    paths = "fabric", "paths", "--site", "row", "--all", "rack-1-1-1-1/nic0"

    found = wattkeep_json(*paths, "rack-1-1-1-1/nic1", cwd=tmp_path)["paths"]

    assert [IPv6Address(x["address"]) for x in found] == [
        IPv6Address(f"5f00:{p}:2000:8001::") for p in range(8)
    ]
    assert "has no NIC" in wattkeep(*paths, "rack-1-1-1-1/nic36", cwd=tmp_path).stderr


@pytest.mark.parametrize("stalls", [True, False])
def test_a_fault_and_the_stall_that_it_brings_are_one_story(tmp_path, stalls):
    events = [{"event": "link-down", "at": 42}]
    events += [{"event": "job-stall", "job": "train", "at": 45, "until": 100}] * stalls
    jobs = [{"name": "train", "share": 1, "demand": 0.7}]
    (tmp_path / "s.yaml").write_text(
        yaml.safe_dump({"name": "s", "duration": 120, "jobs": jobs, "events": events})
    )
    (fault,) = wattkeep_json("simulate", "s.yaml", "--site", "row", "--out", "run", cwd=tmp_path)[
        "link_faults"
    ]

    report = views(run := open_run(tmp_path / "run"))

    (lane,) = (each for each in report["timeline"]["lanes"] if each["name"] == "Links")
    assert lane["events"][0]["label"] == fault["link"] + " stalled train" * stalls
    assert (
        "train stalled with it, and its power fell from 8" in report["story"][0]["text"]
    ) == stalls
    (live := DashboardState()).show(run)
    view = live.answer("fabric")["view"]
    assert [(link, job.name) for link, job in view["listings"][1].rows] == [
        (fault["link"], "train")
    ]
    rack, _, plane = fault["link"].split("/")
    assert [x[:2] for x in view["networks"][0]["topology"]["wires"] if x[2]] == [
        [f"T0s of plane {plane[-1]}", rack]
    ]


def test_a_port_that_a_spreadsheet_wrote_as_a_decimal_is_its_number():
    (cable,) = read_cable_table("node,port,switch,switch port\na,eth1.10,b,3.0\n", "c.csv").cables

    assert (cable.one.port, cable.other.port) == ("eth1.10", "3")
