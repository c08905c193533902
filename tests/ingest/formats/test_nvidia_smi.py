import random

import pytest

from tests.ingest.nvidia_logs import log, stamp
from tests.ingest.traces import read
from wattkeep.ingest.formats import text
from wattkeep.ingest.formats.batch import ReadOptions, Skip
from wattkeep.ingest.formats.readers import read_batches
from wattkeep.model.errors import InputError


def by_gpu(result):
    watts = {}
    for _, device, value in result.rows:
        watts.setdefault(device, set()).add(value)
    return watts


def steady(gpus):
    return {f"power/gpu{gpu}": {100.25 + 50 * gpu} for gpu in range(gpus)}


@pytest.mark.parametrize("chunk_bytes", [50, 1 << 20])
@pytest.mark.parametrize("index", [True, False])
@pytest.mark.parametrize("units", [True, False])
@pytest.mark.parametrize("header", [True, False])
def test_a_log_reads_the_same_with_or_without_header_units_and_index(
    tmp_path, monkeypatch, header, units, index, chunk_bytes
):
    monkeypatch.setattr(text, "CHUNK_BYTES", chunk_bytes)
    result = read(tmp_path, log(4, 3, header=header, units=units, index=index))
    assert (by_gpu(result), len(result.rows), result.skipped) == (steady(4), 12, {})


@pytest.mark.parametrize("period_s", [0.1, 1, 60])
@pytest.mark.parametrize("gpus", [2, 3, 8, 16])
def test_gpus_are_counted_from_the_pauses(tmp_path, gpus, period_s):
    assert by_gpu(read(tmp_path, log(gpus, 30, period_s, index=False))) == steady(gpus)


@pytest.mark.parametrize("period_s", [0.005, 0.1, 1])
def test_one_gpu_sampled_unevenly_stays_one(tmp_path, period_s):
    jitter = random.Random(1)
    times = [(i + jitter.uniform(0, 0.4) + 20 * (i > 70)) * period_s for i in range(200)]
    rows = "".join(f"{stamp(t)}, {100 + i // 9}.50 W\n" for i, t in enumerate(times))
    assert list(by_gpu(read(tmp_path, "timestamp, power.draw [W]\n" + rows))) == ["power"]


def test_a_lost_row_does_not_shift_later_rounds(tmp_path):
    lines = log(4, 20, index=False).splitlines(keepends=True)
    del lines[40]
    assert by_gpu(read(tmp_path, "".join(lines))) == steady(4)


@pytest.mark.parametrize(("rounds", "period_s"), [(1, 1), (40, 0.016)], ids=["once", "no pause"])
def test_a_count_that_cannot_be_told_is_asked_for(tmp_path, rounds, period_s):
    content = log(8, rounds, period_s, index=False)
    with pytest.raises(InputError, match=r"power\.csv:2: .*how many GPUs.*--devices"):
        read(tmp_path, content)
    assert by_gpu(read(tmp_path, content, devices=8)) == steady(8)


def test_one_round_is_one_moment(tmp_path):
    assert {seconds for seconds, _, _ in read(tmp_path, log(8, 1)).rows} == {0}


def test_rounds_with_no_timestamps_need_an_interval(tmp_path):
    once = "index, name, power.draw [W]\n0, NVIDIA RTX 4090, 70.10 W\n1, NVIDIA RTX 4090, 80.20 W\n"
    assert len(read(tmp_path, once).rows) == 2
    with pytest.raises(InputError, match=r":5: the rows have no timestamps.*--interval"):
        read(tmp_path, once * 2)
    result = read(tmp_path, once * 2, interval_s=5)
    assert [seconds - result.rows[0][0] for seconds, _, _ in result.rows] == [0, 0, 5, 5]
    assert result.skipped == {4: Skip.REPEATED_HEADER}


def test_a_lone_column_of_power_needs_both_flags(tmp_path):
    content = "power.draw [W]\n" + "100.25 W\n150.25 W\n" * 2
    with pytest.raises(InputError, match=r"--devices.*--interval"):
        read(tmp_path, content)
    assert by_gpu(read(tmp_path, content, devices=2, interval_s=1)) == steady(2)


@pytest.mark.parametrize(
    ("header", "message"),
    [("timestamp, index, power.limit [W]\n", "no power field"), ("", "--power-column")],
)
def test_a_limit_is_never_power(tmp_path, header, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, header + "".join(f"{stamp(t)}, 0, 700.00 W\n" for t in range(3)))


def test_nameless_columns_of_power_are_not_guessed_between(tmp_path):
    content = "".join(f"{stamp(t)}, 70.10 W, 80.20 W\n" for t in range(3))
    with pytest.raises(InputError, match=r"several could be power.*--power-column"):
        read(tmp_path, content)
    assert by_gpu(read(tmp_path, content, power_column="3")) == {"power": {80.2}}


def test_a_power_field_with_no_values_gives_way_to_one_that_has_them(tmp_path):
    header = "timestamp, index, power.draw [W], power.draw.average [W]\n"
    result = read(tmp_path, f"{header}{stamp(0)}, 0, [N/A], 70.10 W\n")
    assert (result.rows[0][2], result.assumed["power_column"]) == (70.1, "power.draw.average [W]")


def test_a_log_may_go_on_with_other_fields(tmp_path):
    more = f"timestamp, power.draw.instant [W], index\n{stamp(9)}, 150.25 W, 1\n"
    result = read(tmp_path, log(2, 2) + more)
    assert (by_gpu(result), result.rows[-1][0], result.skipped) == (steady(2), 9, {})


def test_the_boxed_report_is_refused_with_the_command_to_use(tmp_path):
    with pytest.raises(InputError, match=r"--query-gpu=timestamp,index,power.draw"):
        read(tmp_path, "Tue Mar 17 12:00:00 2026\n+----+\n| NVIDIA-SMI 550.54.15  Driver |\n")


@pytest.mark.parametrize(("index", "lines_needed"), [(True, 2), (False, 6)])
def test_a_pipe_gives_readings_without_waiting_for_more(index, lines_needed):
    lines = log(4, 5, index=index).encode().splitlines(keepends=True)
    pipe = iter(lines)
    live = text.Text("stdin", "power", lambda _: next(pipe, b""), wait_lines=2)
    next(batch for batch in read_batches(live, ReadOptions()) if len(batch.line))
    assert len(lines) - len(list(pipe)) == lines_needed


def test_a_table_that_only_borrows_a_field_name_is_an_ordinary_one(tmp_path):
    result = read(tmp_path, "time,host,temperature.gpu,power_w\n0,a,40,70.5\n")
    assert by_gpu(result) == {"a": {70.5}}
