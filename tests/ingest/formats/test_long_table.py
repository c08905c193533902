import gzip

import pytest

from tests.ingest.traces import NOON, read, table
from wattkeep.ingest.formats import text
from wattkeep.ingest.formats.batch import Skip
from wattkeep.model.errors import InputError

ROWS = [(0, "bay é", 700.5), (0, "b", 1250.25), (1, "bay é", 710), (1, "b", 1300)]


def spelt(header, row, watts=str):
    return header + "\n" + "".join(row.format(s=t, d=d, w=watts(w)) + "\n" for t, d, w in ROWS)


def comma(watts):
    return str(watts).replace(".", ",")


ISO = "2026-03-17T12:00:0{s}Z"
PLAIN = spelt("time,device,watts", ISO + ",{d},{w}")
SAVED = {
    "plain": PLAIN,
    "no last line feed": PLAIN.rstrip(),
    "CRLF": PLAIN.replace("\n", "\r\n"),
    "CR": PLAIN.replace("\n", "\r"),
    "BOM": PLAIN.encode("utf-8-sig"),
    "UTF-16": PLAIN.encode("utf-16"),
    "UTF-16 with no BOM": PLAIN.encode("utf-16-be"),
    "Windows-1252": PLAIN.encode("cp1252"),
    "gzip": gzip.compress(PLAIN.encode()),
    "tabs": PLAIN.replace(",", "\t"),
    "bars": PLAIN.replace(",", " | "),
    "spaces": spelt("time  device  Power (W)", '2026-03-17 12:00:0{s}   "{d}"  {w}'),
    "titles": "Power over time, hall 2\nExported,2026-03-18\n\n" + PLAIN + ",,\n\n# end\n",
    "header in a comment": "# by a tool\n# " + PLAIN,
    "no header": PLAIN.partition("\n")[2],
    "order and case": spelt("POWER_W,HostName,TimeStamp", "{w},{d}," + ISO),
    "other columns": spelt(
        "index,time,rack,temp,power limit,power", ISO.join(["{w},", ",{d},41,900,{w}"])
    ),
    "quoted": spelt('"time","device","watts"', '"' + ISO + '","{d}","{w}"'),
    "trailing separators": spelt("time,device,watts", ISO + ",{d},{w},"),
    "decimal commas": spelt("Zeit;Gerät;Leistung [W]", "17.03.2026 12:00:0{s};{d};{w}", comma),
    "quoted decimal commas": spelt("time,device,watts", ISO + ',{d},"{w}"', comma),
    "thousands": spelt("time,device,watts", ISO + ',{d},"{w}"', "{:,}".format),
    "kW in the header": spelt("time,device,powerKW", ISO + ",{d},{w}", lambda w: w / 1000),
    "mW in the header": spelt("time,device,power [mW]", ISO + ",{d},{w}", lambda w: w * 1000),
    "units in cells": spelt("time,device,power", ISO + ",{d},{w} kW", lambda w: w / 1000),
    "a row of units": spelt("time,device,power\n,,kW", ISO + ",{d},{w}", lambda w: w / 1000),
    "a column of units": spelt("time,device,value,unit", ISO + ",{d},{w},MW", lambda w: w / 1e6),
    "Unix seconds": table(ROWS),
    "Unix milliseconds": spelt("ts,device,watts", "177374880{s}000,{d},{w}"),
    "Unix nanoseconds": spelt("ts,device,watts", "177374880{s}000000000,{d},{w}"),
    "offsets": spelt("time,device,watts", "2026-03-17T14:00:0{s}+02:00,{d},{w}"),
    "American": spelt("time,device,watts", "3/17/2026 12:00:0{s} PM,{d},{w}"),
    "named months": spelt("time,device,watts", "Tue Mar 17 12:00:0{s} UTC 2026,{d},{w}"),
    "compact": spelt("time,device,watts", "2026031712000{s},{d},{w}"),
    "date and time apart": spelt("date,time,device,watts", "2026-03-17,12:00:0{s},{d},{w}"),
}


@pytest.mark.parametrize("chunk_bytes", [7, 1 << 20])
@pytest.mark.parametrize("way", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, monkeypatch, way, chunk_bytes):
    monkeypatch.setattr(text, "CHUNK_BYTES", chunk_bytes)
    result = read(tmp_path, SAVED[way])
    assert (result.rows, result.skipped) == (ROWS, {})


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        *((f"1,a,{cell}", Skip.NO_VALUE) for cell in ("", "-", "[N/A]", "[Not Supported]")),
        *(
            (f"1,a,{code}", Skip.NO_VALUE_CODE)
            for code in (2**47, 2**47 + 3, 0x7FFFFFF0, 0x7FFFFFF3, 0x7FFFFFFFFFFFFFF2, "1.40737e14")
        ),
        ("1,a,-5", Skip.OUT_OF_RANGE),
        ("1,a,inf", Skip.NOT_A_NUMBER),
        ("1,a,41 C", Skip.NOT_A_NUMBER),
        ("1,a,7\0\0", Skip.NOT_A_NUMBER),
        ("1,,700", Skip.NO_DEVICE),
        ("now,a,700", Skip.BAD_TIME),
        ("1,a,700,5", Skip.WRONG_WIDTH),
        ("1,a", Skip.WRONG_WIDTH),
        ("time,device,watts", Skip.REPEATED_HEADER),
    ],
)
def test_a_bad_line_is_skipped_with_its_reason_and_number(tmp_path, line, reason):
    result = read(tmp_path, f"# note\ntime,device,watts\n0,a,700\n\n{line}\n2,a,700\n3,a,700\n")
    assert [watts for _, _, watts in result.rows] == [700] * 3
    assert result.skipped == {5: reason}


@pytest.mark.parametrize("chunk_bytes", [64, 1000])
def test_lines_keep_their_numbers_across_chunks(tmp_path, monkeypatch, chunk_bytes):
    monkeypatch.setattr(text, "CHUNK_BYTES", chunk_bytes)
    rows = [(t, "a", "N/A" if t % 97 == 0 else 700) for t in range(400)]
    result = read(tmp_path, table(rows).replace("\n", "\r\n"))
    assert list(result.skipped) == [2, 99, 196, 293, 390]


@pytest.mark.parametrize("cut", range(1, 16))
def test_half_a_last_line_is_never_a_reading(tmp_path, cut):
    whole = "time,device,watts\n100,node1,700.25\n101,node1,701.50\n102,node1,702.75"
    result = read(tmp_path, whole[:-cut])
    assert [watts for _, _, watts in result.rows] == [700.25, 701.5]
    assert result.skipped == {4: Skip.CUT_SHORT}


def test_half_a_last_name_is_no_new_device(tmp_path):
    result = read(tmp_path, "time,watts,device\n0,700,node1\n1,700,node1\n2,700,no")
    assert result.skipped == {4: Skip.CUT_SHORT}


@pytest.mark.parametrize(
    ("content", "line", "flag", "options", "row"),
    [
        ('time,device,watts\n0,a,"1,234"\n', 2, "--decimal", {"decimal": "point"}, 1234),
        ("time;device;watts\n0;a;1.234\n", 2, "--decimal", {"decimal": "comma"}, 1234),
        ("time,device,power_mw\n0,a,5000\n", 1, "--unit mW", {"unit": "mW"}, 5),
        ("time,device,watts\n0,gpu0,700000\n", 2, "milliwatts", {"unit": "mW"}, 700),
        ("time,node,in_w,out_w\n0,a,9,8\n", 1, "--power-column", {"power_column": "OUT_W"}, 8),
        ("time,node,load\n0,a,9\n", 1, "--power-column", {"power_column": "3"}, 9),
        ("when,node,watts\n0,a,9\n", 1, "--time-column", {"time_column": "when"}, 9),
        ("time,x,y,watts\n0,a,b,9\n", 1, "--device-column", {"device_column": "x,y"}, 9),
        ("t,slot,w\n0,1,9\n0,2,8\n1,1,9\n", 1, "--device-column", {"device_column": "slot"}, 9),
        ("time,node,watts\n01/02/2026 10:00,a,9\n", 2, "--date-order", {"date_order": "dmy"}, 9),
        ("time,node,watts\n2026-01-02 10:00 IST,a,9\n", 2, "--tz", {"tz": "Asia/Kolkata"}, 9),
    ],
)
def test_doubt_is_refused_with_the_flag_that_ends_it(tmp_path, content, line, flag, options, row):
    with pytest.raises(InputError, match=rf"power\.csv:{line}: .*{flag}"):
        read(tmp_path, content)
    assert read(tmp_path, content, **options).rows[0][2] == row


def test_a_header_that_changes_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"power\.csv:3: a different header"):
        read(tmp_path, "time,device,power [W]\n0,a,700\ntime,device,power [kW]\n1,a,0.7\n")


def test_host_and_gpu_together_name_a_device(tmp_path):
    result = read(tmp_path, "time,host,gpu,power\n0,a,0,1\n0,a,1,2\n0,b,0,3\n")
    assert [device for _, device, _ in result.rows] == ["a/0", "a/1", "b/0"]


def test_rows_of_other_metrics_are_not_power(tmp_path):
    result = read(tmp_path, "time,host,metric,value\n0,a,temp,41\n0,a,power_kw,0.7\n")
    assert ([row[2] for row in result.rows], result.skipped) == ([700], {2: Skip.NOT_POWER})


def test_the_file_names_the_device_when_no_column_does(tmp_path):
    assert read(tmp_path, f"time,watts\n{NOON},700\n", "pdu-3.csv").rows == [(0, "pdu-3", 700)]


def test_relative_times_take_their_unit_from_the_header(tmp_path):
    result = read(tmp_path, "elapsed [ms],device,watts\n0,a,1\n250,a,1\n")
    assert [seconds + NOON for seconds, _, _ in result.rows] == [0, 0.25]


def test_the_zone_is_always_stated(tmp_path):
    content = "time,device,watts\n2026-03-17 13:00:00,a,1\n"
    assert read(tmp_path, content).assumed["zone"].startswith("UTC")
    paris = read(tmp_path, content, tz="Europe/Paris")
    assert (paris.rows[0][0], paris.assumed["zone"]) == (0, "Europe/Paris")


@pytest.mark.parametrize("step", [1, -1])
def test_the_repeated_autumn_hour_is_placed_by_row_order(tmp_path, step):
    clocks = ["01:30", "02:00", "02:30", "02:00", "02:30", "03:00"][::step]
    lines = [f"2026-10-25 {clock}:00,{device},1\n" for device in "ab" for clock in clocks]
    rows = read(tmp_path, "time,device,watts\n" + "".join(lines), tz="Europe/Paris").rows
    assert [seconds - rows[0][0] for seconds, _, _ in rows] == [
        step * 1800 * i for i in range(6)
    ] * 2


@pytest.mark.parametrize("chunk_bytes", [7, 1 << 20])
def test_a_quoted_cell_may_hold_line_breaks(tmp_path, monkeypatch, chunk_bytes):
    monkeypatch.setattr(text, "CHUNK_BYTES", chunk_bytes)
    result = read(tmp_path, 'time,note,device,watts\n0,"x\n5,y,b,9\nz",a,1\n1,,a,-\n2,,a,3\n')
    assert ([row[2] for row in result.rows], result.skipped) == ([1, 3], {5: Skip.NO_VALUE})


def test_a_stray_quote_costs_only_its_line(tmp_path):
    result = read(tmp_path, 'time,device,watts\n0,a,1\n1,"a,2\n2,a,3\n3,"a",4\n')
    assert ([row[2] for row in result.rows], list(result.skipped)) == ([1, 3, 4], [3])


@pytest.mark.parametrize("content", ["node,watts\na,1\na,2\n", "Power (W)\n1\n2\n"])
def test_a_table_with_no_times_needs_an_interval(tmp_path, content):
    with pytest.raises(InputError, match=r":1: .*no timestamps.*--interval"):
        read(tmp_path, content)
    rows = read(tmp_path, content, interval_s=0.5).rows
    assert [(seconds + NOON, watts) for seconds, _, watts in rows] == [(0, 1), (0.5, 2)]
