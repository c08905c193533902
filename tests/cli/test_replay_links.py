"""Port counters and states through `replay`, with no flags."""

import csv
import gzip
import json
from datetime import datetime

import pytest
from typer.testing import CliRunner

from wattkeep.model.errors import InputError
from wattkeep_cli.main import app

T0 = 1_800_000_000


def replay(folder, file, *flags):
    arguments = ["replay", str(file), "--json", "--out", str(folder / "run"), *flags]
    done = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert done.exit_code == 0, done.stderr
    return json.loads(done.stdout)


def table(folder, header, rows_at, seconds):
    rows = (f"{T0 + s},{row}\n" for s in range(0, seconds, 10) for row in rows_at(s))
    (folder / "ports.csv").write_text(f"time,{header}\n" + "".join(rows))
    return folder / "ports.csv"


def unix(text):
    return datetime.fromisoformat(text).timestamp()


@pytest.fixture
def logged(data):
    """The publishers' own log of the port: its name, and when it was shut down and enabled."""
    with gzip.open(data / "links/cisco_leaf7_events_ground_truth.csv.gz", "rt") as file:
        rows = [row for row in csv.DictReader(file) if row["event"].endswith("_interface")]
    (name,) = {f"{row['device']}/{row['interface']}" for row in rows}
    return name, sorted(float(row["timestamp"]) for row in rows)


def test_a_switch_s_counters_give_the_five_logged_transitions(tmp_path, data, logged):
    name, times = logged
    found = replay(tmp_path, data / "links/cisco_leaf7_generic_counters_10s.csv.gz")["link_faults"]
    assert [(each["link"], each["kind"]) for each in found] == [(name, "transition")] * 5
    assert [unix(each["start"]) for each in found] == pytest.approx(times[:5], abs=30, rel=0)


def test_a_switch_s_states_give_the_two_logged_outages(tmp_path, data, logged):
    name, times = logged
    found = replay(tmp_path, data / "links/cisco_leaf7_interface_state_10s.csv.gz")["link_faults"]
    assert [(each["link"], each["kind"]) for each in found] == [(name, "down")] * 2
    edges = [unix(each[edge]) for each in found for edge in ("start", "end")]
    assert edges == pytest.approx(times[:4], abs=30, rel=0)


@pytest.mark.parametrize(
    ("name", "ports", "note"),
    [
        ("links/ethtool_S_mlx5_core.txt", 1, "Counters read: 751."),
        ("collectors/telegraf_ethtool.lp", 2, "one snapshot"),
        ("collectors/telegraf_infiniband.lp", 1, "one snapshot"),
    ],
)
def test_a_healthy_snapshot_gives_no_faults(tmp_path, data, name, ports, note):
    found = replay(tmp_path, data / name)
    assert (found["link_faults"], found["alerts"], found["input"]["devices"]) == ([], [], ports)
    assert note in " ".join(found["notes"])


def test_a_counter_at_its_maximum_is_saturated_and_not_healthy(tmp_path):
    rows = ["a,1,65535,0", "b,1,0,255", "c,1,255,254"]
    file = table(tmp_path, "host,port,symbol_error,link_downed", lambda _: rows, 60)
    found = replay(tmp_path, file)
    assert found["input"]["saturated"] == [
        {"port": "b/1", "counter": "link_downed"},
        {"port": "a/1", "counter": "symbol_error"},
    ]
    faults = sorted((each["link"], each["kind"]) for each in found["link_faults"])
    assert faults == [("a/1", "saturated"), ("b/1", "saturated")]


def test_two_downs_between_samples_that_read_up_are_two_flaps(tmp_path):
    header = "host,port,state,link_downed"
    file = table(tmp_path, header, lambda s: [f"a,1,up,{3 if s < 30 else 5}", "a,2,up,9"], 120)
    (fault,) = replay(tmp_path, file)["link_faults"]
    assert (fault["link"], fault["flaps"], unix(fault["start"])) == ("a/1", 2, T0 + 30)


def test_a_host_whose_ports_fall_and_whose_counters_reset_has_rebooted_once(tmp_path):
    def rows_at(s):
        said = "up,7,900" if s < 30 else "down,7,900" if s < 120 else "up,0,0"
        return [row for p in range(8) for row in (f"a,{p},{said}", f"b,{p},up,1,1")]

    file = table(tmp_path, "host,port,state,link_downed,symbol_error", rows_at, 300)
    (fault,) = replay(tmp_path, file)["link_faults"]
    assert (fault["link"], unix(fault["start"]), unix(fault["end"])) == ("a", T0 + 30, T0 + 120)
    assert "quarantine" not in fault["action"]


def test_counters_that_are_cleared_are_no_fault(tmp_path):
    header = "host,port,state,crc-errors"
    file = table(tmp_path, header, lambda s: [f"a,1,up,{900 * (s < 30)}", "a,2,up,4"], 90)
    assert replay(tmp_path, file)["link_faults"] == []


def test_an_unused_port_is_no_fault_and_one_that_is_shut_down_is(tmp_path):
    def rows_at(s):
        return ["sw,1,down", f"sw,2,{'admin-down' if s >= 30 else 'up'}", "sw,3,up"]

    (fault,) = replay(tmp_path, table(tmp_path, "switch,port,state", rows_at, 90))["link_faults"]
    assert (fault["link"], fault["kind"], unix(fault["start"])) == ("sw/2", "down", T0 + 30)


def test_a_limit_is_refused_for_ports_that_replay_without_one(tmp_path):
    file = table(tmp_path, "interface,link_downed", lambda _: ["e0,3"], 30)
    assert replay(tmp_path, file)["input"]["assumed"]["port_fields"] == "link_downed"
    with pytest.raises(InputError, match=r"--limit: ports\.csv holds ports and no power"):
        replay(tmp_path / "again", file, "--limit", "1kW")


@pytest.mark.parametrize("column", ["power_w", "value"])
def test_a_table_of_power_stays_one_though_its_ports_have_states(tmp_path, column):
    file = table(tmp_path, f"device,port,state,{column}", lambda _: ["pdu,1,on,700"], 30)
    assert replay(tmp_path, file)["power"]["mean_w"] == pytest.approx(700)


def test_metrics_with_power_late_in_the_file_are_still_power(tmp_path):
    ports = [f"net,host=a,interface=e{i} err_in=0i {T0}\n" for i in range(400)]
    (tmp_path / "all.lp").write_text("".join(ports) + f"meter,device=m power_w=700 {T0}\n")
    assert replay(tmp_path, tmp_path / "all.lp")["power"]["mean_w"] == pytest.approx(700)


def test_a_folder_s_other_tables_are_left_out_and_named(tmp_path):
    (folder := tmp_path / "saved").mkdir()
    table(folder, "host,port,state", lambda _: ["a,1,up"], 30)
    (folder / "diary.csv").write_text(f"time,event,duration\n{T0},began,5\n{T0 + 9},ended,0\n")
    found = replay(tmp_path, folder)
    assert found["input"]["devices"] == 1
    assert "diary.csv" in found["notes"][0]
