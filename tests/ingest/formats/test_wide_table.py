import pytest

from tests.ingest.replays import read_all
from tests.ingest.traces import NOON, read
from wattkeep.ingest.formats import text
from wattkeep.model.errors import InputError

RACKS = [(0, "rack1", 700.5), (0, "rack2", 1250), (1, "rack1", 710), (1, "rack2", 1300)]


def spelt(header, row, scale=1):
    loads = [(NOON, 700.5 * scale, 1250 * scale), (NOON + 1, 710 * scale, 1300 * scale)]
    return header + "\n" + "".join(row.format(t=t, a=a, b=b, s=a + b) + "\n" for t, a, b in loads)


SAVED = {
    "suffixes": spelt("time,rack1_power_w,rack2_power_w", "{t},{a},{b}"),
    "kilowatts": spelt("time,rack1 (kW),rack2 (kW)", "{t},{a},{b}", 0.001),
    "a unit split in two": spelt("time,rack1 (K W),rack2 (K W)", "{t},{a},{b}", 0.001),
    "bare names": spelt("time,rack1,rack2,temp", "{t},{a},{b},41"),
    "units in cells": spelt("Time,rack1,rack2,inlet", "{t},{a} W,{b} W,41 °C"),
    "a row of units": spelt("time,rack1,rack2,inlet\ns,W,W,C", "{t},{a},{b},41"),
    "spaces under a comment": spelt("# time rack1[mW] rack2[mW] rack1[C]", " {t} {a} {b} 4", 1000),
    "a named total": spelt("time,Total W,rack1 W,rack2 W", "{t},9000,{a},{b}"),
    "an unnamed total": spelt("time,rack1_w,rack2_w,hall_w", "{t},{a},{b},{s}"),
    "a total named like its parts": spelt("time,rack_w,rack1_w,rack2_w", "{t},{s},{a},{b}"),
    "line breaks": spelt('time,"rack1\n(W)","rack2\n(W)",note', '{t},{a},{b},"one,\n""two"""'),
    "decimal commas": spelt("time;rack1 W;rack2 W", "{t};{a};{b}").replace(".", ","),
}


@pytest.mark.parametrize("chunk_bytes", [7, 1 << 20])
@pytest.mark.parametrize("way", SAVED)
def test_each_power_column_is_a_device(tmp_path, monkeypatch, way, chunk_bytes):
    monkeypatch.setattr(text, "CHUNK_BYTES", chunk_bytes)
    result = read(tmp_path, SAVED[way])
    assert (result.rows, result.skipped) == (RACKS, {})


def test_columns_that_are_left_out_are_named(tmp_path):
    (batch,) = read_all(tmp_path, "time,a_w,b_w,total_w,inlet temp\n0,1,2,3,20\n")
    total, other = batch.notes
    assert ("total_w" in total, "inlet temp" in other) == (True, True)


def test_a_device_that_happens_to_equal_the_others_is_kept(tmp_path):
    assert len(read(tmp_path, "time,gpu0_w,gpu1_w,gpu2_w\n0,100,100,200\n").rows) == 3


def test_each_column_has_its_own_unit(tmp_path):
    rows = read(tmp_path, "time,pump [W],chiller [kW]\n0,500,1.5\n").rows
    assert [row[1:] for row in rows] == [("pump", 500), ("chiller", 1500)]


def test_a_bad_cell_costs_only_its_own_reading(tmp_path):
    result = read(tmp_path, "time;a_w;b_w\n0;1,5;1,234\n1;oops;2,5\n")
    assert ([row[2] for row in result.rows], list(result.skipped)) == ([1.5, 1.234, 2.5], [3])


def test_a_device_column_and_power_columns_name_devices_together(tmp_path):
    rows = read(tmp_path, "time,host,gpu0_w,gpu1_w\n0,a,1,2\n0,b,3,4\n").rows
    assert [row[1] for row in rows] == ["a/gpu0", "a/gpu1", "b/gpu0", "b/gpu1"]


@pytest.mark.parametrize(
    "header",
    [
        *("meter_w,bmc_w", "node_w,gpu0_w", "power,gpu0_power", "in_w,out_w", "total_w,gpu0_w"),
        *("power_w,power_kw", "hall [W],hall [kW]"),
    ],
)
def test_columns_that_may_overlap_are_added_only_on_request(tmp_path, header):
    content = f"time,{header}\n0,900,800\n"
    with pytest.raises(InputError, match=r":1: .*may measure the same power.*--power-column"):
        read(tmp_path, content)
    assert len(read(tmp_path, content, power_column=header).rows) == 2


def test_a_pattern_picks_columns(tmp_path):
    rows = read(tmp_path, "time,node_w,GPU0_w,GPU1_w\n0,900,1,2\n", power_column="gpu*").rows
    assert [row[2] for row in rows] == [1, 2]


def test_a_reference_column_reads_the_same_device(tmp_path):
    content = "time,meter_w,bmc_w\n1,990,\n0,980,\n2,,\n0,,880\n"
    (batch,) = read_all(tmp_path, content, reference_column="meter_w")
    assert (batch.names, batch.device.tolist()) == (("power",), [0, 0, 0])
    assert batch.watts.tolist() == [990, 980, 880]
    assert batch.reference.tolist() == [True, True, False]
    assert [lines.tolist() for lines in batch.skipped.values()] == [[4]]


@pytest.mark.parametrize(
    ("title", "joules"),
    [
        ("energy [J]", 1),
        ("energy_mJ", 1e-3),
        ("Wh", 3600),
        ("meter_kwh", 3.6e6),
        ("energyKWh", 3.6e6),
    ],
)
def test_an_energy_counter_gives_power(tmp_path, title, joules):
    rows = "".join(f"{NOON + 10 * i},a,{(5e6 + 7000 * i) / joules}\n" for i in range(3))
    assert read(tmp_path, f"time,host,{title}\n{rows}").rows == [(10, "a", 700), (20, "a", 700)]


@pytest.mark.parametrize(("title", "cause"), [("energy", "no unit"), ("energy_mj", "millijoules")])
def test_an_unclear_unit_of_energy_is_asked_for(tmp_path, title, cause):
    content = f"time,{title}\n0,0\n1,5000\n"
    with pytest.raises(InputError, match=rf"{cause}.*--unit"):
        read(tmp_path, content)
    assert read(tmp_path, content, unit="mJ").rows[0][2] == 5


def test_energy_for_each_interval_is_not_taken_for_a_counter(tmp_path):
    with pytest.raises(InputError, match="falls too often"):
        read(tmp_path, "time,kWh\n" + "".join(f"{900 * i},{20 + i % 3}\n" for i in range(20)))
