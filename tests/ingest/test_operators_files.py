"""Files in the shapes that operators have, through the whole of `wattkeep replay`."""

import csv
import gzip
import io
import json
from datetime import UTC, datetime, timedelta

import openpyxl
import pandas as pd
import pytest

from tests.ingest.replays import summary
from tests.ingest.traces import NOON, save
from tests.support.outside import ROOT, wattkeep_json
from wattkeep import load_site
from wattkeep.model.errors import InputError


@pytest.fixture
def replay(tmp_path):
    def replay(content, *flags, name="n1.txt"):
        return summary(tmp_path, save(tmp_path, content, name), *flags)

    return replay


def total(found):
    """Its devices and its watts, which must be steady and raise no alert."""
    assert found["alerts"] == []
    assert found["power"]["peak_7s_w"] == pytest.approx(found["power"]["mean_w"])
    return found["input"]["devices"], pytest.approx(found["power"]["mean_w"])


def rows(header, *cells, count=12, step_s=15):
    """Each moment has a row for each of `cells`, which may be a function of the moment."""
    lines = [
        f"{NOON + step_s * i},{each(i) if callable(each) else each}"
        for i in range(count)
        for each in cells
    ]
    return "\n".join([f"time,{header}", *lines]) + "\n"


def scrapes(*series, count=12):
    """Each is a sample with no time, or a function of the moment that gives one or None."""
    given = ((i, each(i) if callable(each) else each) for i in range(count) for each in series)
    return "".join(f"{sample} {(NOON + 15 * i) * 1000}\n" for i, sample in given if sample)


GPU = 'DCGM_FI_DEV_POWER_USAGE{Hostname="%s",gpu="%s",%s} %s'
DEVICES = {
    "outlets add up": (
        scrapes('load_watts{instance="p",plug="1"} 70', 'load_watts{instance="p",plug="2"} 50'),
        (2, 120),
    ),
    "so do equal ones, and their two labels count once": (
        scrapes(*(f'load_watts{{instance="p",outletIndex="{i}",tag="x{i}"}} 9' for i in "123")),
        (3, 27),
    ),
    "outlets are not added to their PDU": (
        scrapes(
            'load_watts{instance="p"} 125',
            'load_watts{instance="p",outlet="1"} 70',
            'load_watts{instance="p",outlet="2"} 50',
        ),
        (1, 125),
    ),
    "nor lines to an APC's total": (
        scrapes(
            'rPDU2DeviceStatusPower{instance="p"} 300',
            *(f'rPDU2PhaseStatusPower{{instance="p",i="{i}"}} 100' for i in "123"),
        ),
        (1, 3000),
    ),
    "nor sockets to a BMC": (
        'node_ipmi_dcmi_watts 900\nnode_hwmon_power_watt{chip="cpu",sensor="power1"} 200\n',
        (1, 900),
    ),
    "an unknown label that changes with time": (
        scrapes(lambda i: f'load_watts{{instance="p",run="r{i // 4}"}} 70'),
        (1, 70),
    ),
    "such a label beside outlets": (
        scrapes(
            lambda i: f'load_watts{{instance="p",plug="1",run="{i // 4}"}} 70',
            lambda i: f'load_watts{{instance="p",plug="2",run="{i // 4}"}} 50',
        ),
        (2, 120),
    ),
    "a shared GPU": (scrapes(*(GPU % ("n", 0, f'user="{x}"', 60) for x in "abc")), (1, 60)),
    "a GPU whose exporter is renamed": (
        scrapes(lambda i: GPU % (f"exporter-{i // 6}", 0, 'UUID="GPU-1"', 300)),
        (1, 300),
    ),
    "GPUs of hosts with one name": (
        scrapes(GPU % ("n", 0, 'UUID="GPU-1"', 300), GPU % ("n", 0, 'UUID="GPU-2"', 300)),
        (2, 600),
    ),
    "a placeholder for a UUID": (
        scrapes(*(GPU % (host, gpu, 'UUID="x"', 100) for host in "ab" for gpu in "01")),
        (4, 400),
    ),
    "a phase of training": (
        rows("phase,gpu,power_w", *(lambda i, n=n: f"{'ab'[i // 3 % 2]},{n},400" for n in "01")),
        (2, 800),
    ),
    "one with no other name": (rows("stage,power_w", lambda i: f"{'ab'[i // 6]},400"), (1, 400)),
    "phases of a supply": (rows("meter,phase,kw", "m,L1,1", "m,L2,1", "m,L3,1"), (3, 3000)),
    "an unknown column of parts": (
        rows("node,pci_address,power_w", "n,0000:3a:00.0,150", "n,0000:4b:00.0,170"),
        (2, 320),
    ),
    "but not one of samples": (rows("node,sample_index,power_w", "n,0,150", "n,1,170"), (1, 160)),
    "Grafana's titles, as a pod changes": (
        rows(
            ",".join(f'"power_watts{{host=""n"", gpu=""0"", pod=""{x}""}}"' for x in "ab")
            + ',"temperature{host=""n"", gpu=""0""}"',
            lambda i: "300,,60" if i < 6 else ",300,60",
        ),
        (1, 300),
    ),
    "demand": (rows("kW a,kW b,kW tot,kW demand", "1,2,3,2.9"), (2, 3000)),
    "a process's copy": (rows("gpu.0.powerWatts,gpu.process.0.powerWatts", "300,300"), (1, 300)),
    "a calculated copy": (rows("real (W),calculated (W)", "800,790"), (1, 800)),
    "watt-hours beside watts": (rows("Watt,Watt-Hour", lambda i: f"450,{i}"), (1, 450)),
    "a field in each row": (rows("GPUId,Field,Values", "0,power_usage,70", "0,clock,1"), (1, 70)),
    "vSphere": (
        rows("Value,MetricId,Unit,Entity,Instance", "330,power.power.average,watt,e,"),
        (1, 330),
    ),
}
UNITS = {
    "a scale in the help": (
        "# HELP pduPower Load, in tenths of kilowatts\n" + scrapes('pduPower{instance="p"} 84'),
        (1, 8400),
    ),
    "a scale in a title": (rows("Power (0.1 kW)", 84), (1, 8400)),
    "a BMC's code": (
        scrapes(lambda i: f'ipmi_dcmi_power_watts{{instance="b"}} {65535 if i == 3 else 400}'),
        (1, 400),
    ),
    "the same in a table": (
        rows("node,watts", lambda i: f"n,{65535 if i == 3 else 400}"),
        (1, 400),
    ),
    "but not where it is plausible": (rows("rack,watts", "a,65535", "b,60000"), (2, 125_535)),
    "energy by interval": (rows("interval_kwh", 25, step_s=900), (1, 100e3)),
    "a total of energy": (rows("kWh", lambda i: 500 + 25 * i, step_s=900), (1, 100e3)),
}


@pytest.mark.parametrize(("content", "expected"), (DEVICES | UNITS).values(), ids=DEVICES | UNITS)
def test_each_watt_counts_once(replay, content, expected):
    assert total(replay(content)) == expected


TABLES = {name: case for name, case in (DEVICES | UNITS).items() if case[0].startswith("time,")}


@pytest.mark.parametrize(("content", "expected"), TABLES.values(), ids=TABLES)
@pytest.mark.parametrize("case", [str.upper, str.lower])
def test_a_table_saved_another_way_gives_the_same(replay, content, expected, case):
    header, *cells = csv.reader(content.splitlines())
    saved = csv.writer(text := io.StringIO(), delimiter="\t", quoting=csv.QUOTE_ALL)
    saved.writerows([["Export"], [], list(map(case, header)), *cells])
    assert total(replay(text.getvalue().encode("utf-16"))) == expected


def test_copies_under_an_unknown_label_count_once(replay):
    copies = (lambda i, x=x: f'load_watts{{instance="p",path="{x}"}} {100 + i % 2}' for x in "ab")
    assert replay(scrapes(*copies, count=13))["power"]["mean_w"] == pytest.approx(100.5)


def test_the_summary_says_what_was_added_up_and_left_out(replay):
    given = replay(rows("a_w,b_w,total_w", "1,2,3"))["input"]
    assert given["added_up"] == {"count": 2, "first": ["a", "b"]}
    assert given["left_out"] == {"count": 1, "first": ["total_w"]}


@pytest.mark.parametrize(
    ("content", "flag", "advice", "expected_w"),
    [
        (rows("kWh", 20, step_s=60), "--energy interval", "--energy interval", 1200e3),
        (rows("kWh", 20, step_s=60), "--energy total", "--energy total", 0),
        (
            rows("kWh", lambda i: 21 - (i == 2), count=5, step_s=60),
            "--energy",
            "--energy interval",
            1248e3,
        ),
        (
            rows("Usage (kWh)", lambda i: 20 + i, count=3, step_s=60),
            "--energy",
            "--energy interval",
            1260e3,
        ),
        (rows("Power (W x10)", 842), "--scale", "--scale 10", 8420),
        (rows("gpu0_power,gpu1_power", "9000,8500"), "--unit mW", "--unit mW", 17.5),
    ],
)
def test_a_doubt_is_refused_and_its_advice_gives_the_figure(
    replay, content, flag, advice, expected_w
):
    with pytest.raises(InputError, match=flag):
        replay(content)
    assert replay(content, *advice.split())["power"]["mean_w"] == pytest.approx(expected_w)


def test_rows_with_a_start_and_an_end_hold_their_own_energy_and_a_missing_one_is_a_gap(replay):
    lines = [
        f"2026-03-14,09:{m:02},09:{m + 14:02},{kwh}" for m, kwh in [(0, 10), (15, 20), (45, 30)]
    ]
    found = replay("\n".join(["Date,Start Time,End Time,kWh", *lines, ""]))
    assert found["power"]["peak_7s_w"] == pytest.approx(120e3)


def test_a_field_that_is_renamed_goes_on(replay):
    fields = ["power_draw=400"] * 5 + ["average_power_draw=500"] * 6
    found = replay(
        "".join(f"nvidia_smi,host=n,index=0 {x} {NOON + i}\n" for i, x in enumerate(fields))
    )
    assert (found["input"]["readings"], found["alerts"]) == (11, [])
    assert found["power"]["mean_w"] == pytest.approx(450, abs=0.1)


def test_times_of_day_pass_midnight_for_each_device(replay):
    times = "23:59:58", "23:59:59", "00:00:00", "00:00:01"
    by_device = [f"{at}, {gpu}, 300" for gpu in "01" for at in times]
    found = replay("\n".join(["Timestamp, DeviceId, GPU Power (W)", *by_device, ""]))
    assert (total(found), found["input"]["duration_s"]) == ((2, 600), 3)


def test_telegraf_s_whole_seconds_and_a_result_with_no_name_get_their_notes(replay):
    points = ({"name": "m", "fields": {"power_w": w}, "timestamp": NOON} for w in (1, 2))
    assert "json_timestamp_units" in replay("\n".join(map(json.dumps, points)))["notes"][0]
    result = [{"metric": {"host": "a"}, "value": [NOON, "3000"]}]
    found = replay(json.dumps({"data": {"resultType": "vector", "result": result}}))
    assert (total(found), "taken for watts" in found["notes"][0]) == ((1, 3000), True)


def nvidia_query(bus, watts):
    return (
        f"GPU 00000000:{bus}:00.0\n    GPU Power Readings\n        Average Power Draw   : 1.00 W\n"
        f"        Instantaneous Power Draw : {watts}.00 W\n        Current Power Limit : 700.00 W\n"
        "    Module Power Readings\n        Instantaneous Power Draw : 999.00 W\n"
    )


def nvidia_xml(bus, watts):
    return (
        f'<gpu id="00000000:{bus}:00.0">\n<gpu_power_readings>\n'
        f"<power_draw>{watts}.00 W</power_draw>"
        "\n</gpu_power_readings>\n<module_power_readings><power_draw>9.00 W</power_draw>"
        "</module_power_readings></gpu>\n"
    )


CURRENT, AVERAGE = (f"{x} Graphics Package Power (W)" for x in ("Current Socket", "Average"))
REPORTS = {
    "nvidia-smi -q": "=====NVSMI LOG=====\n" + nvidia_query("3B", 300) + nvidia_query("5C", 200),
    "its XML": f"<nvidia_smi_log>\n{nvidia_xml('3B', 300)}{nvidia_xml('5C', 200)}"
    "</nvidia_smi_log>\n",
    "dcgmi dmon": "#Entity TMPTR POWER\nID C W\nGPU 0 70 300.000\nGPU-I 3 70 9.0\n"
    "GPU 1 70 200.000\n",
    "rocm-smi": "=== ROCm System Management Interface ===\nGPU Temp AvgPwr SCLK PwrCap GPU%\n"
    "0  31.0c  300.0W  800Mhz  560.0W  0%\n1  31.0c  200.0W  800Mhz  560.0W  0%\n"
    "2  31.0c  N/A  800Mhz  560.0W  0%\n",
    "--showpower": f"GPU[0]\t\t: {CURRENT}: 300.0\nGPU[1]\t\t: {AVERAGE}: 200.0\n",
    "rocm-smi --csv": f"device,{AVERAGE},{CURRENT}\ncard0,N/A,300.0\ncard1,200.0,N/A\n",
    "amd-smi monitor": "GPU  XCP  POWER  GPU_TEMP\n 0 0 300 W 55 °C\n 0 1 N/A N/A\n"
    " 1 0 200 W 55 °C\n",
    "amd-smi metric": "".join(
        f"GPU: {i}\n  POWER:\n    SOCKET_POWER: {w} W\n  LIMIT:\n    SOCKET_POWER: 750 W\n"
        for i, w in enumerate((300, 200))
    ),
}
SNAPSHOTS = {
    "rocm-smi --json": json.dumps({"card0": {CURRENT: "300.0"}, "card1": {AVERAGE: "200.0"}}),
    "amd-smi --json": json.dumps(
        {
            "gpu_data": [
                {"gpu": i, "power": {"socket_power": {"value": w, "unit": "W"}}}
                for i, w in enumerate((300, 200))
            ]
        }
    ),
    "amd-smi --csv": "gpu,socket_power,gfx_voltage\n0,300,N/A\n1,200,N/A\n",
}


@pytest.mark.parametrize("report", (REPORTS | SNAPSHOTS).values(), ids=REPORTS | SNAPSHOTS)
def test_a_tool_s_report_is_read_alone_and_in_a_loop(replay, report):
    assert total(replay(report)) == (2, 500)
    looped = replay((report + "\n") * 3, "--interval", "2s")
    assert (total(looped), looped["input"]["duration_s"]) == ((2, 500), 4)


@pytest.mark.parametrize("report", REPORTS.values(), ids=REPORTS)
@pytest.mark.parametrize("date", ["Tue Mar 17 12:00:0%s UTC 2026", "177374880%s"])
def test_a_line_from_date_gives_a_report_its_time(replay, report, date):
    given = replay("".join(f"{date % second}\n{report}" for second in (0, 3, 6)))["input"]
    assert (given["start"], given["duration_s"], given["readings"]) == (
        "2026-03-17T12:00:00Z",
        6,
        6,
    )


def test_a_bmc_s_reading_counts_at_its_own_time_and_only_while_it_is_active(replay):
    rounds = [(2100, 0, "activated"), (0, 2, "deactivated"), (2100, 4, "activated")]
    found = replay(
        "".join(
            f"Instantaneous power reading: {watts} Watts\n"
            "Maximum during sampling period: 7000 Watts\n"
            f"IPMI timestamp: Tue Mar 17 12:00:0{second} 2026\nPower reading state is: {state}\n"
            for watts, second, state in rounds
        )
    )
    assert (total(found), found["input"]["duration_s"]) == ((1, 2100), 4)


def test_infiniband_s_tools_show_saturated_counters_and_rises_from_zero(replay):
    query = "# Port %scounters: Lid 12 port 1\nSymbolErrorCounter:....65535\n"
    assert replay(query % "")["input"]["saturated"] == [
        {"port": "lid12/1", "counter": "SymbolErrorCounter"}
    ]
    assert replay(query % "extended ")["input"]["saturated"] == []

    end = "## Summary: 14 nodes checked, 0 bad nodes found\n"
    errors = 'Errors for 0x20 "leaf1"\n  GUID 0x20 port ALL: [LinkDownedCounter == 3]\n'
    errors += "  GUID 0x20 port 3: [LinkDownedCounter == 3]\n"
    (fault,) = replay(f"{NOON}\n{end}{NOON + 60}\n{errors}{end}")["link_faults"]
    assert (fault["link"], fault["flaps"], fault["start"]) == ("leaf1/3", 3, "2026-03-17T12:01:00Z")


def test_a_scrape_of_power_and_ports_gives_both(replay):
    downs = 'node_infiniband_link_downed_total{instance="n",device="ib",port="1"}'
    found = replay(
        scrapes(
            'node_power_watts{instance="n"} 100',
            lambda i: f"{downs} {3 * (i > 5)}",
        )
    )
    assert found["power"]["mean_w"] == 100
    assert [(each["link"], each["flaps"]) for each in found["link_faults"]] == [("n/ib/1", 3)]


def readings():
    start = datetime.fromtimestamp(NOON, UTC)
    return [
        (start + timedelta(seconds=i), n, w) for i in range(5) for n, w in [("a", 1.234), ("b", 2)]
    ]


@pytest.mark.parametrize("zone", [None, "Europe/Paris"])
def test_parquet_is_read_with_its_index_categories_and_zone(tmp_path, zone):
    frame = pd.DataFrame(readings(), columns=["time", "node", "power_kw"])
    frame = frame.assign(time=frame["time"].dt.tz_convert(zone), nested=[[1]] * 10)
    frame.astype({"node": "category"}).set_index("time").to_parquet(path := tmp_path / "t.parquet")

    found = summary(tmp_path, path)

    assert (total(found), found["input"]["start"]) == ((2, 3234), "2026-03-17T12:00:00Z")


def test_every_sheet_of_a_workbook_is_read_and_one_of_notes_is_named(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Exported for the facilities team"])
    for device in "ab":
        sheet = book.create_sheet(device)
        own = [(at.replace(tzinfo=None), watts) for at, name, watts in readings() if name == device]
        for row in [["Hall 2"], [], ["Time", "Power (kW)"], *own]:
            sheet.append(row)
    book.save(path := tmp_path / "t.xlsx")

    found = summary(tmp_path, path)

    assert total(found) == (2, 3234)
    assert "t.xlsx[Sheet]" in found["notes"][0]


@pytest.mark.parametrize(
    "content", [b"PAR1 cut", b"PK\x03\x04 cut", gzip.compress(b"PAR1 x", mtime=0)]
)
def test_a_damaged_binary_table_is_refused(replay, content):
    with pytest.raises(InputError, match=r"damaged|Parquet"):
        replay(content)


def test_a_job_list_takes_a_spreadsheet_s_dates_in_the_order_that_any_of_them_shows(tmp_path):
    jobs = save(tmp_path, "job,hosts,start,end\nt,gpu01,03/02/2026 8:00 AM,03/14/2026 8:00 PM\n")
    found = wattkeep_json("check", ROOT / "docs/examples/site.yaml", "--jobs", jobs, cwd=tmp_path)
    assert "2026-03-02T08:00:00Z" in json.dumps(found)


def test_a_site_file_may_have_capital_levels_and_no_break_spaces(tmp_path):
    text = (ROOT / "docs/examples/site.yaml").read_text()
    typed = text.replace("level: msb", "level: MSB").replace("name: lab", "name: my\u00a0lab")
    assert load_site(save(tmp_path, typed, "site.yaml")).name == "my lab"
