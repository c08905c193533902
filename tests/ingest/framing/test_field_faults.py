"""Faults that real telemetry files have, each from the file to the summary of its replay."""

import random

import pytest

from tests.ingest.nvidia_logs import log, stamp
from tests.ingest.replays import summary
from tests.ingest.traces import NOON, missing_fields, save, table
from wattkeep.ingest.formats import text
from wattkeep.model.errors import InputError

SMI = "timestamp, index, temperature.gpu, power.draw [W]\n"


@pytest.fixture
def replay(tmp_path):
    return lambda content, *flags: summary(tmp_path, save(tmp_path, content), *flags)


def skipped(found):
    """The first lines that were skipped, by reason."""
    return {
        reason: [int(place.rpartition(":")[2]) for place in skips["first"]]
        for reason, skips in found["input"]["skipped_by_reason"].items()
    }


@pytest.mark.parametrize("code", [2**47, 2**47 + 2, 0x7FFFFFF1, 0x7FFFFFFFFFFFFFF3])
def test_a_dcgm_no_value_code_is_skipped(replay, code):
    found = replay(table([(0, "gpu0", 700), (1, "gpu0", code), (2, "gpu0", 700)]))
    assert found["power"]["mean_w"] == pytest.approx(700)
    assert skipped(found) == {"DCGM no-value code": [3]}


def test_cells_with_no_value_are_counted_and_never_zero(replay):
    cells = ["700.25 W", "[N/A]", "700.25 W", "[Not Supported]", "700.25 W", "-", "700.25 W", ""]
    rows = "".join(f"{stamp(t)}, 0, 60, {cell}\n" for t, cell in enumerate(cells))
    found = replay(f"{SMI}{rows}{SMI}{stamp(8)}, 0, 60, 700.25 W\n{stamp(9)}, 0, 60, 70")
    assert found["power"]["mean_w"] == pytest.approx(700.25)
    assert found["input"]["skipped"] == 6
    assert skipped(found) == {
        "no value": [3, 5, 7],
        "repeated header": [10],
        "last line cut short": [12],
    }


def test_eight_rows_and_a_pause_are_eight_gpus(replay):
    found = replay(log(8, 20, index=False))
    assert found["input"]["devices"] == 8
    assert found["power"]["mean_w"] == pytest.approx(8 * 100.25 + 50 * 28, rel=0.001)


def test_a_count_of_gpus_that_cannot_be_told_names_the_flag(replay):
    with pytest.raises(InputError, match="--devices"):
        replay(log(8, 1, index=False))
    assert replay(log(8, 1, index=False), "--devices", "8")["input"]["devices"] == 8


def test_three_power_fields_are_one_device(replay):
    header = "timestamp, power.draw.average [W], power.draw [W], power.draw.instant [W]\n"
    found = replay(header + "".join(f"{stamp(t)}, 290.00, 300.00, 310.00\n" for t in range(5)))
    assert (found["input"]["devices"], found["power"]["mean_w"]) == (1, pytest.approx(310))
    assert found["input"]["assumed"]["power_column"] == "power.draw.instant [W]"


def smi_rows(seconds, cell):
    return "".join(f"{stamp(t)}, 0, 60{cell}\n" for t in seconds)


BEFORE = SMI + smi_rows(range(10), ", 300.25 W")
VANISHING = {
    "goes N/A": (BEFORE + smi_rows(range(10, 90), ", [N/A]"), "power/gpu0", "power.draw [W]"),
    "leaves the header": (
        BEFORE + "timestamp, index, temperature.gpu\n" + smi_rows(range(10, 90), ""),
        *("power/gpu0", "power.draw [W]"),
    ),
    "leaves the metrics": (
        "time,host,metric,value\n"
        + "".join(
            f"{NOON + t},a,temp,60\n" + f"{NOON + t},a,power,7\n" * (t < 10) for t in range(90)
        ),
        *("a", "power"),
    ),
    "leaves a wide table": (
        "time,a_w,b_w\n" + "".join(f"{NOON + t},5,{7 if t < 10 else ''}\n" for t in range(90)),
        *("b", "b_w"),
    ),
}


@pytest.mark.parametrize("chunk_bytes", [100, 1 << 20])
@pytest.mark.parametrize("way", VANISHING)
def test_a_power_field_that_vanishes_is_named(tmp_path, monkeypatch, way, chunk_bytes):
    monkeypatch.setattr(text, "CHUNK_BYTES", chunk_bytes)
    content, device, field = VANISHING[way]
    assert list(missing_fields(tmp_path, content)) == [(device, field)]


def test_a_power_field_that_vanishes_raises_an_alert_that_names_it(replay):
    assert "power.draw" in str(replay(VANISHING["goes N/A"][0])["alerts"])


def test_a_power_field_is_missing_only_from_when_it_is_stale_until_it_comes_back(tmp_path):
    def missing(until_s):
        after = smi_rows(range(until_s, until_s + 5), ", 300.25 W")
        return missing_fields(tmp_path, BEFORE + smi_rows(range(10, until_s), ", [N/A]") + after)

    assert missing(17) == {}
    assert missing(40) == {("power/gpu0", "power.draw [W]"): list(range(18, 40))}


def test_mig_slices_count_their_gpu_once(replay):
    rows = "".join(f"{NOON + t},a,0,{part},52.6\n" for t in range(3) for part in range(4))
    found = replay("time,Hostname,gpu,GPU_I_ID,DCGM_FI_DEV_POWER_USAGE\n" + rows)
    assert found["power"]["mean_w"] == pytest.approx(52.6)


@pytest.mark.parametrize(
    "content",
    [
        "time,device,power [W]\n0,gpu0,700000\n",
        "time,gpu0 [W],gpu1 [W]\n0,700000,0\n",
        f"{SMI}{stamp(0)}, 0, 60, 700000\n",
    ],
)
def test_milliwatts_in_a_column_of_watts_are_refused(replay, content):
    with pytest.raises(InputError, match=r":2: 700000 W .*milliwatts"):
        replay(content)
    assert replay(content.replace("[W]", "[mW]"))["power"]["mean_w"] == pytest.approx(700)


def test_an_energy_counter_that_wraps_gives_no_spike(replay):
    joules = [3_999_998_600, 3_999_999_300, 4_000_000_000, 10_000, 10_700, 11_400]
    found = replay("time,energy_j\n" + "".join(f"{t},{j}\n" for t, j in enumerate(joules)))
    assert [found["power"][key] for key in ("mean_w", "peak_7s_w")] == pytest.approx([700, 700])
    assert skipped(found)["energy counter wrapped or was reset"] == [5]


def test_a_reading_ten_years_ahead_is_set_aside(replay):
    rows = [(t, "a", 700) for t in range(20)]
    found = replay(table([*rows[:5], (10 * 365 * 86_400, "a", 9000), *rows[5:]]))
    assert (found["input"]["duration_s"], found["power"]["peak_7s_w"]) == (19, pytest.approx(700))
    assert skipped(found) == {"dated far from the rest": [7]}


def test_whole_second_timestamps_give_a_warning_and_no_fast_frequency(replay):
    swinging_at_2_hz = [(i // 10, "a", 9e4 if i % 5 < 2 else 1e4) for i in range(3000)]
    found = replay(table(swinging_at_2_hz))
    assert any("share a timestamp" in note for note in found["notes"])
    assert (found["input"]["interval_s"], found["oscillations"]) == (1, [])


def test_the_repeated_autumn_hour_is_resolved_by_order(replay):
    clocks = ["02:59:58", "02:59:59", "02:00:00", "02:00:01"]
    content = "timestamp, index, power.draw [W]\n" + "".join(
        f"2026/10/25 {clock}.000, 0, 300.25 W\n" for clock in clocks
    )
    found = replay(content, "--tz", "Europe/Paris")["input"]
    assert (found["start"], found["duration_s"]) == ("2026-10-25T00:59:58Z", 3)
    assert (found["readings"], found["assumed"]["zone"]) == (4, "Europe/Paris")


def test_the_zone_is_stated_when_none_is_given(replay):
    assert replay(log(1, 2))["input"]["assumed"]["zone"].startswith("UTC")


def test_disorder_and_duplicates_change_nothing_and_a_gap_is_not_averaged(replay):
    stretches = ((range(30), 100), (range(4 * 3600, 4 * 3600 + 30), 300))
    rows = [(t, device, watts) for times, watts in stretches for t in times for device in "ab"]
    mixed = random.Random(1).sample(rows + rows[:9], len(rows) + 9)
    tidy, untidy = replay(table(rows)), replay(table(mixed))
    assert untidy["power"] == tidy["power"]
    assert tidy["power"]["mean_w"] == pytest.approx(400)
    assert [gap["duration_s"] for gap in untidy["input"]["gaps"]] == [4 * 3600 - 29]
