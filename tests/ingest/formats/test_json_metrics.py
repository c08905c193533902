import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.ingest.formats.collected import collect
from tests.ingest.traces import NOON, save
from wattkeep.ingest.formats import text as text_module
from wattkeep.ingest.formats.batch import Skip
from wattkeep.ingest.formats.metrics import batching, json_stream
from wattkeep.ingest.sources.files.trace import read_trace
from wattkeep.model.errors import InputError

ROWS = [(t, device, 100.5 + t) for t in range(20) for device in "ab"]
FLAT = [{"time": NOON + t, "device": device, "power_w": w} for t, device, w in ROWS]
TELEGRAF = [
    {"name": "m", "tags": {"host": device}, "fields": {"watts": w}, "timestamp": NOON + t}
    for t, device, w in ROWS
]
POWER = {
    "@odata.id": "/redfish/v1/Chassis/1/Power",
    "PowerControl": [
        {
            "PowerConsumedWatts": 600,
            "PowerCapacityWatts": 4000,
            "PowerMetrics": {"AverageConsumedWatts": 590},
        },
        {"Name": "CPU Sub-system Power", "PowerConsumedWatts": 200},
    ],
    "PowerSupplies": [
        {"PowerInputWatts": 305, "PowerOutputWatts": 280},
        {"PowerInputWatts": None, "PowerOutputWatts": None},
        {"PowerInputWatts": 300, "PowerOutputWatts": 270},
        {"PowerInputWatts": None, "Status": {"State": "Absent"}},
    ],
}


def lines(entries, **style):
    return "".join(json.dumps(entry, **style) + "\n" for entry in entries)


def supply(bay, watts):
    return {
        "@odata.id": f"/redfish/v1/Chassis/1/PowerSubsystem/PowerSupplies/Bay{bay}/Metrics",
        "InputPowerWatts": {"Reading": watts},
        "OutputPowerWatts": {"Reading": watts - 20},
        "EnergykWh": {"Reading": 5},
        "RailPowerWatts": [{"Reading": 100}],
    }


def sensor(name, reading, unit, **more):
    path = f"/redfish/v1/Chassis/1/Sensors/{name}"
    return {"@odata.id": path, "Id": name, "Reading": reading, "ReadingUnits": unit, **more}


def report(*values):
    return {
        "MetricValues": [
            {"MetricProperty": path, "MetricValue": str(w), "Timestamp": f"2026-03-17T12:00:{t}Z"}
            for t, path, w in values
        ]
    }


@pytest.mark.parametrize("chunk_bytes", [64, 1 << 20])
@pytest.mark.parametrize(
    "content",
    [
        lines(FLAT),
        lines(FLAT, indent=2),
        json.dumps(FLAT),
        json.dumps(FLAT, indent=2),
        "[" + ",\n".join(map(json.dumps, FLAT)) + "]",
        json.dumps({"readings": FLAT}, indent=2),
        "// saved by hand\n" + lines(FLAT),
        f"```json\n{json.dumps(FLAT, indent=2)}\n```",
        lines(TELEGRAF),
        lines([{"metrics": TELEGRAF[:10]}, {"metrics": TELEGRAF[10:]}]),
    ],
    ids=range(10),
)
def test_every_layout_gives_the_same_readings(tmp_path, monkeypatch, content, chunk_bytes):
    monkeypatch.setattr(text_module, "CHUNK_BYTES", chunk_bytes)
    assert collect(tmp_path, content).rows == ROWS


def test_local_times_take_the_zone_and_the_key_that_are_named(tmp_path):
    content = lines([{"at": "2026-03-17 13:00:05", "watts": 7}])
    found = collect(tmp_path, content, time_column="at", tz="Europe/Paris")
    assert (found.rows, found.assumed["zone"]) == ([(5, "n1", 7)], "Europe/Paris")


def test_bad_lines_nulls_and_half_a_last_line_are_skipped_and_counted(tmp_path):
    odd = [
        FLAT[2] | {"power_w": None},
        FLAT[3] | {"power_w": float("nan")},
        FLAT[4] | {"time": "?"},
    ]
    found = collect(tmp_path, '{"time": 17\n' + lines([*FLAT[:2], *odd]) + '{"time": 17')
    assert found.rows == ROWS[:2]
    assert found.skipped == {
        Skip.BAD_JSON: 1,
        Skip.NO_VALUE: 2,
        Skip.BAD_TIME: 1,
        Skip.CUT_SHORT: 1,
    }


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"watts": 1,}\n', ":1: invalid JSON at line 1, column 13"),
        ("{'watts': 1}\n{'watts': 2}\n", ":1: invalid JSON at line 1, column 2"),
        ("[\n" + ' {"watts": 1},\n' * 50 + ' {"watts": x}\n]', "at line 52, column 12"),
        ('[\n{"watts": 1}\n{"watts": 1}\n]', r"line 3, column 1 \(expecting ','"),
        ('{\n "watts": 1,\n', ":2: invalid JSON: the file ends inside a value"),
        ('[\n{"watts": 1}\n', ":2: invalid JSON: the file ends inside a value"),
        ("[" * 100_000, "nested more than 100 levels"),
        ('{"a":' * 101 + "1" + "}" * 101, "nested more than 100 levels"),
        ("[[1, 2]]", "not an object"),
        ("[]", "there is no power field"),
        ('{"watts": 1}\n{"watts": 2}\n', ":2: there are no timestamps"),
        ('{"time": "soon", "watts": 1}', "'soon' is not a time"),
        ('{"status": "error", "errorType": "bad_data", "error": "no"}', "query failed with 'no'"),
        ('{"data": {"resultType": "vector", "result": []}}', "matched no series"),
    ],
    ids=lambda value: value[:30],
)
def test_json_that_cannot_be_read_is_told_where_and_why(tmp_path, monkeypatch, content, message):
    monkeypatch.setattr(text_module, "CHUNK_BYTES", 64)
    with pytest.raises(InputError, match=message):
        collect(tmp_path, content)


def test_the_size_limit_is_on_one_object_and_not_on_an_array(tmp_path, monkeypatch):
    monkeypatch.setattr(text_module, "CHUNK_BYTES", 64)
    monkeypatch.setattr(json_stream, "MAX_DOCUMENT_BYTES", 1000)
    assert collect(tmp_path, json.dumps(FLAT, indent=2)).rows == ROWS
    with pytest.raises(InputError, match=":1: the JSON object is larger than"):
        collect(tmp_path, json.dumps({"readings": FLAT}, indent=2))


def test_a_folder_s_file_that_breaks_after_its_first_readings_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(batching, "_OPENING_METRICS", 1)
    save(tmp_path, lines(FLAT), "whole.json")
    save(tmp_path, json.dumps(FLAT, indent=2)[:-20], "cut.json")
    with pytest.raises(InputError, match=r"cut\.json:\d+: invalid JSON"):
        read_trace(tmp_path)


def test_a_range_query_gives_each_series_over_time(tmp_path):
    result = [
        {
            "metric": {"__name__": "DCGM_FI_DEV_POWER_USAGE", "Hostname": "n1", "gpu": gpu},
            "values": [[NOON, "70"], [NOON + 0.5, second]],
        }
        for gpu, second in (("0", "80"), ("1", "NaN"))
    ]
    found = collect(tmp_path, json.dumps({"data": {"resultType": "matrix", "result": result}}))
    assert found.rows == [(0, "n1/gpu0", 70), (0, "n1/gpu1", 70), (0.5, "n1/gpu0", 80)]
    assert found.skipped == {Skip.NO_VALUE: 1}


@pytest.mark.parametrize(
    ("field", "watts"),
    [
        (None, {"n1/total": 600}),
        ("PowerInputWatts", {"n1/psu1": 305, "n1/psu3": 300}),
        ("AverageConsumedWatts", {"n1/total": 590}),
    ],
)
def test_a_power_resource_is_read_at_one_level(tmp_path, field, watts):
    assert collect(tmp_path, json.dumps(POWER), power_column=field).watts == watts


def test_psu_inputs_stand_in_for_a_total_that_is_null(tmp_path):
    found = collect(tmp_path, json.dumps(POWER | {"PowerControl": [{"PowerConsumedWatts": None}]}))
    assert found.watts == {"n1/psu1": 305, "n1/psu3": 300}
    assert (found.assumed["power"], found.skipped) == ("PowerInputWatts", {Skip.NO_VALUE: 2})


def test_one_machine_s_replies_in_one_file_count_once(tmp_path):
    supplies = lines([supply(1, 305), supply(2, 300)], indent=2)
    assert collect(tmp_path, supplies).watts == {"n1/psu1": 305, "n1/psu2": 300}
    assert collect(tmp_path, supplies + json.dumps(POWER)).watts == {"n1/total": 600}


def test_a_folder_s_total_is_not_added_to_the_psus_that_make_it_up(tmp_path):
    for name, resource in {"power": POWER, "bay1": supply(1, 305), "bay2": supply(2, 300)}.items():
        save(tmp_path, json.dumps(resource), f"{name}.json")
    with read_trace(tmp_path) as trace:
        read = trace.describe()["input"]
    assert (read["devices"], read["skipped_by_reason"][Skip.TOTAL]["count"]) == (2, 1)


@pytest.mark.parametrize("stamp", ["20260317T120005", "2026-03-17T12-00-05Z", NOON + 5])
def test_a_poll_takes_its_time_from_its_file_s_name(tmp_path, stamp):
    found = collect(tmp_path, json.dumps(POWER), f"bmc7_{stamp}.json")
    assert found.rows == [(5, "bmc7/total", 600)]


def test_a_sensor_is_power_by_its_unit(tmp_path):
    members = [
        sensor("PS1Input", 305, "W"),
        sensor("PS1Rail", 280, "W", PhysicalSubContext="Output"),
        sensor("PS2PowerVoltage", 240, "V"),
    ]
    collection = {"@odata.id": "/redfish/v1/Chassis/1/Sensors", "Members": members}
    assert collect(tmp_path, json.dumps(collection)).watts == {"n1/psu1": 305}


def test_a_meter_with_only_energy_gives_power_between_its_readings(tmp_path):
    polls = [sensor("Mains", kwh, "kW.h", ReadingTime=NOON + t) for t, kwh in ((0, 7), (36, 7.5))]
    assert [(t, w) for t, _, w in collect(tmp_path, lines(polls)).rows] == [(36, 50_000)]


def test_a_report_is_one_moment_unless_it_repeats_a_sensor(tmp_path):
    gpu = "/redfish/v1/Chassis/GPU_{0}/Sensors/GPU_{0}_Power_0".format
    sweep = report(("00.1", gpu(0), 70), ("02", gpu(1), 60))
    assert collect(tmp_path, json.dumps(sweep)).rows == [(2, "n1/gpu0", 70), (2, "n1/gpu1", 60)]
    total = "/redfish/v1/Chassis/1/Power#/PowerControl/0/PowerConsumedWatts"
    history = report(("00", total, 600), ("05", total, 650))
    assert collect(tmp_path, json.dumps(history)).rows == [
        (0, "n1/total", 600),
        (5, "n1/total", 650),
    ]


KEYS = (
    "@odata.id PowerControl PowerSupplies PowerConsumedWatts Members MetricValues MetricProperty "
    "MetricValue Timestamp Reading ReadingUnits PowerWatts EnergykWh Status Id name tags fields "
    "metrics timestamp time watts energy_j power_limit gpu host unit data resultType result metric "
    "value values"
)
LEAVES = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.sampled_from(["W", "vector", "matrix", "7 kW", "1 J", "\ud800", "a#/b", NOON, 10**400])
)
VALUES = st.recursive(
    LEAVES,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=5)
    ),
    max_leaves=12,
)


@given(st.lists(st.dictionaries(st.sampled_from(KEYS.split()), VALUES), min_size=1, max_size=3))
def test_any_json_gives_readings_or_a_clear_error(tmp_path, documents):
    for content in (lines(documents), json.dumps(documents, indent=1)):
        with suppress(InputError), read_trace(save(tmp_path, content)) as trace:
            assert trace.describe()["input"]["readings"] > 0
