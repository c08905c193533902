import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.ingest.formats.collected import collect, dcgm, points
from tests.ingest.traces import NOON, missing_fields, save
from wattkeep.ingest.formats import text as text_module
from wattkeep.ingest.formats.batch import ReadOptions, Skip
from wattkeep.ingest.formats.metrics import batching
from wattkeep.ingest.formats.readers import read_batches
from wattkeep.ingest.formats.readers.metrics import METRIC_READERS
from wattkeep.ingest.formats.text import Text
from wattkeep.ingest.sources.files.pipe import STDIN
from wattkeep.ingest.sources.files.trace import read_trace
from wattkeep.model.errors import InputError


def ipmi(host="n1", **sensors):
    return points(
        *(f"ipmi_sensor,server={host},name={n},unit=watts value={w}" for n, w in sensors.items())
    )


def test_four_mig_slices_are_one_gpu(tmp_path):
    scrape = "".join(dcgm("POWER_USAGE", 52.6, labels=f',GPU_I_ID="{i}"') for i in range(4))
    found = collect(tmp_path, scrape * 2, interval_s=30)
    assert found.rows == [(0, "n1/gpu0", 52.6), (30, "n1/gpu0", 52.6)]
    assert found.skipped == {Skip.MIG_SLICE: 6}


@pytest.mark.parametrize("code", [2**47, 2**47 + 3, 0x7FFFFFF0, 0x7FFFFFFFFFFFFFF2, "1.40737e+14"])
def test_a_dcgm_code_is_skipped_and_counted(tmp_path, code):
    content = "".join(dcgm("POWER_USAGE", w, t) for t, w in enumerate([700, code, 700]))
    found = collect(tmp_path, content)
    assert found.rows == [(0, "n1/gpu0", 700), (2, "n1/gpu0", 700)]
    assert found.skipped == {Skip.NO_VALUE_CODE: 1}


@pytest.mark.parametrize("chunk_bytes", [100, 1 << 20])
def test_a_power_field_that_stops_while_others_go_on_is_reported_once(
    tmp_path, monkeypatch, chunk_bytes
):
    monkeypatch.setattr(text_module, "CHUNK_BYTES", chunk_bytes)
    monkeypatch.setattr(batching, "_OPENING_METRICS", 1)
    content = "".join(
        points(
            "nvidia_smi,host=n1,index=0 temperature_gpu=50i" + ",power_draw=70" * (t < 4),
            "nvidia_smi,host=n1,index=1 temperature_gpu=50i,power_draw=70",
            t=t,
        )
        for t in range(20)
    )
    assert missing_fields(tmp_path, content) == {("n1/gpu0", "power_draw"): list(range(12, 20))}


@pytest.mark.parametrize("after", ["", dcgm("POWER_USAGE", 2**47)])
def test_a_series_that_leaves_the_scrapes_or_loses_its_value_has_vanished(tmp_path, after):
    temperature = dcgm("GPU_TEMP", 50)
    content = (temperature + dcgm("POWER_USAGE", 70)) * 2 + (temperature + after) * 2
    found = missing_fields(tmp_path, content, interval_s=10)
    assert list(found) == [("n1/gpu0", "DCGM_FI_DEV_POWER_USAGE")]


def test_slow_power_or_a_device_that_goes_wholly_silent_has_not_vanished(tmp_path):
    slow = "".join(
        dcgm("GPU_TEMP", 50, t) + dcgm("POWER_USAGE", 70, t) * (t % 10 == 0) for t in range(29)
    )
    assert missing_fields(tmp_path, dcgm("POWER_USAGE", 70, 0, gpu=1) + slow) == {}


def test_an_energy_counter_that_wraps_gives_no_negative_power_and_no_spike(tmp_path):
    counts_mj = [3_999_300_000, 4_000_000_000, 10_000, 510_000]
    content = "".join(dcgm("TOTAL_ENERGY_CONSUMPTION", mj, t) for t, mj in enumerate(counts_mj))
    found = collect(tmp_path, content)
    assert found.rows == [(1, "n1/gpu0", 700), (3, "n1/gpu0", 500)]
    assert found.skipped == {Skip.COUNTER_START: 1, Skip.COUNTER_RESET: 1}
    assert found.assumed["unit"] == "mJ"


def test_energy_is_not_read_where_there_is_power(tmp_path):
    content = "".join(
        dcgm("TOTAL_ENERGY_CONSUMPTION", 9000 * t, t) + dcgm("POWER_USAGE", 70, t) for t in range(2)
    )
    assert collect(tmp_path, content).rows == [(0, "n1/gpu0", 70), (1, "n1/gpu0", 70)]


@pytest.mark.parametrize(
    ("content", "watts"),
    [
        (ipmi(ps1_input=310, ps2_input=300, pwr_consumption=600), {"n1": 600}),
        (ipmi(ps1_input=310, ps1_output=280, cpu1_power=90), {"n1/psu1": 310}),
        (ipmi(ps1_input=310, pwr_consumption=0), {"n1/psu1": 310}),
        (ipmi(pwr_consumption=600, ps1=1) + ipmi("n2", ps1=310), {"n1": 600, "n2/psu1": 310}),
        (ipmi(sys_power=600) + points("nvidia_smi,host=n1,index=0 power_draw=70"), {"n1": 600}),
        (points("nvidia_smi,host=n1,index=0 power_draw=70,module_power_draw=99"), {"n1/gpu0": 70}),
        (points("m,host=n1 gpu0_w=70,gpu1_w=60,gpu_total_w=130"), {"n1/gpu0": 70, "n1/gpu1": 60}),
        (points("m,pdu=a,phase=L1 watts=5", "m,pdu=a,phase=total watts=9"), {"a": 9}),
        (points("rack,rack=r1 power=9000", "psu,rack=r1,psu=1 power=4000"), {"r1": 9000}),
    ],
)
def test_a_total_is_never_added_to_its_parts(tmp_path, content, watts):
    found = collect(tmp_path, content)
    assert found.watts == watts
    assert "Left out, so that nothing counts twice" in found.notes


@pytest.mark.parametrize(
    ("lines", "watts"),
    [
        (["gpu,host=n1 power=70", "cpu,host=n1 power=30"], 100),
        (["m,pdu=a,phase=L1 watts=5", "m,pdu=a,phase=L2 watts=6"], 11),
        (["rack1 power=5", "rack2 power=6"], 11),
        (["pdu,host=a outlet1_watts=5,outlet2_watts=6"], 11),
    ],
)
def test_parts_that_do_not_overlap_are_all_read(tmp_path, lines, watts):
    assert sum(collect(tmp_path, points(*lines)).watts.values()) == watts


def test_a_total_on_a_last_line_with_no_line_end_is_still_preferred(tmp_path):
    assert collect(tmp_path, ipmi(ps1=310, pwr_consumption=600).rstrip()).watts == {"n1": 600}


def test_a_scrape_of_localhost_is_named_by_its_file(tmp_path):
    scrape = dcgm("POWER_USAGE", 70).replace("n1", "localhost")
    assert collect(tmp_path, scrape, "n7.prom").watts == {"n7/gpu0": 70}


def test_flags_name_the_field_the_tags_and_the_unit(tmp_path):
    content = points("ups,room=a,feed=1 load=2,power=9", "ups,room=a,feed=2 load=3,power=9")
    polled_twice = points("ups,server=a,host=1 power=9", "ups,server=a,host=2 power=9")
    assert 'differ in "host"' in collect(tmp_path, polled_twice).notes
    found = collect(tmp_path, content, power_column="load", device_column="room,feed", unit="kW")
    assert found.watts == {"a/1": 2000, "a/2": 3000}
    assert (found.assumed["power"], found.assumed["device"]) == ("load", "room,feed")


def test_a_pattern_picks_the_parts_instead_of_the_total(tmp_path):
    content = ipmi(ps1_input=310, ps2_input=300, pwr_consumption=600)
    found = collect(tmp_path, content, power_column="ps*_input")
    assert found.watts == {"n1/psu1": 310, "n1/psu2": 300}


def test_a_reference_meter_s_readings_are_marked(tmp_path):
    content = points("m,host=n1 bmc_watts=90,wall_watts=100")
    batch = collect(tmp_path, content, reference_column="wall_watts").batches[0]
    assert (batch.watts.tolist(), batch.reference.tolist()) == ([90, 100], [False, True])
    assert batch.names == ("n1",)


def test_a_gpu_whose_job_label_changes_stays_one_device_in_the_right_scrape(tmp_path):
    content = "".join(
        dcgm("POWER_USAGE", 70, labels=f',pod="{pod}"') + dcgm("POWER_USAGE", 60, gpu=1)
        for pod in "ab"
    )
    found = collect(tmp_path, content, interval_s=5)
    assert [row[:2] for row in found.rows] == [(t, f"n1/gpu{i}") for t in (0, 5) for i in (0, 1)]
    assert found.notes == ""


@pytest.mark.parametrize("kept", range(1, 36))
def test_a_last_line_that_is_cut_anywhere_gives_no_wrong_reading(tmp_path, kept):
    content = points("m,host=n1 watts=700") + points("m,host=n1 watts=700", t=1)[:kept]
    found = collect(tmp_path, content)
    assert {watts for _, _, watts in found.rows} == {700}
    assert all(0 <= t <= 1 for t, _, _ in found.rows)
    assert len(found.rows) + found.skipped[Skip.CUT_SHORT] == 2


def test_bad_lines_are_skipped_by_reason(tmp_path):
    good = points("m watts=1")
    bad = "m watts=\nm watts=1\n" + points('m watts="N/A"', "m watts=-5", 'm watts="many"')
    reasons = (Skip.BAD_LINE_PROTOCOL, Skip.BAD_TIME, Skip.NO_VALUE, Skip.OUT_OF_RANGE)
    found = collect(tmp_path, good * 3 + bad)
    assert found.skipped == dict.fromkeys((*reasons, Skip.NOT_A_NUMBER), 1)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (dcgm("POWER_USAGE", 70) * 2, {}, r":2: there are no timestamps.*--interval"),
        (dcgm("GPU_TEMP", 50), {}, r':1: there is no power field among "DCGM_FI_DEV_GPU_TEMP"'),
        (points("m avg_watts=1"), {}, r'no power field, only "avg_watts".*--power-column'),
        (dcgm("TOTAL_ENERGY_CONSUMPTION", 5), {}, "only from its second reading"),
        (dcgm("POWER_USAGE", 2**47), {}, r"no power field has a usable reading \(DCGM no-value"),
        (dcgm("POWER_USAGE", 700000), {}, "cannot draw 700,000 W.*--unit mW"),
        (points("m power_mw=3"), {}, "milliwatts or megawatts"),
        (points("m bank1_w=1,outlet1_w=1"), {}, "may overlap; name one with --power-column"),
        (points("m watts=1"), {"power_column": "wats"}, 'did you mean "watts"'),
        (points("m,room=a watts=1"), {"device_column": "rom"}, 'did you mean "room"'),
    ],
)
def test_a_file_that_lacks_something_is_told_what(tmp_path, content, options, message):
    with pytest.raises(InputError, match=message):
        collect(tmp_path, content, **options)


@pytest.mark.parametrize(
    "content", ["node1 700 1773748800\n", "time,watts\n1,2\n", "12:00:00 power=700\n", "[W],t\n"]
)
def test_tables_and_logs_are_left_to_other_readers(content):
    for reader in METRIC_READERS.values():
        blocks = iter([content.encode()])
        text = Text("a", "a", lambda _, blocks=blocks: next(blocks, b""))
        assert reader(text, ReadOptions()) is None


@pytest.mark.parametrize(
    "sample",
    [
        lambda t: points("m watts=70", t=t),
        lambda t: dcgm("POWER_USAGE", 70, t),
        lambda t: json.dumps({"time": NOON + t, "watts": 70}) + "\n",
        lambda t: json.dumps({"time": NOON + t, "watts": 70}, indent=1) + "\n",
    ],
)
def test_a_pipe_gives_each_reading_before_the_next_is_written(sample):
    written = []

    def read(_):
        written.append(sample(len(written)))
        return written[-1].encode()

    batches = read_batches(Text(STDIN, STDIN, read, wait_lines=1), ReadOptions())
    for count in range(1, 4):
        assert (next(batches).watts.tolist(), len(written)) == ([70], count)


SEEDS = [
    ipmi(ps1_input=310, pwr_consumption=600) + points('nvidia_smi,index=0 power_draw=7,a="b"', t=1),
    "# TYPE a gauge\n" + dcgm("POWER_USAGE", 70, 0) + dcgm("TOTAL_ENERGY_CONSUMPTION", 7, 1, 1),
    dcgm("TOTAL_ENERGY_CONSUMPTION", 70) + dcgm("TOTAL_ENERGY_CONSUMPTION", 90),
    '{"time": "2026-03-17 12:00:00", "gpu": 0, "power": "7 W"}\n{"time": 5, "power": null}\n',
    '[\n{"name": "a", "tags": {}, "fields": {"watts": 1}, "timestamp": 1},\n{"watts": 2}\n]\n',
]
EDITS = st.tuples(
    st.integers(0, 300), st.integers(0, 6), st.text('019e.-,=" \\{}[]:\n#é', max_size=9)
)


@pytest.mark.parametrize("seed", SEEDS, ids=range(len(SEEDS)))
@given(edits=st.lists(EDITS, max_size=3), interval_s=st.sampled_from([None, 1.0]))
def test_a_damaged_file_gives_readings_or_a_clear_error(tmp_path, seed, edits, interval_s):
    for at, removed, added in edits:
        at %= len(seed)
        seed = seed[:at] + added + seed[at + removed :]
    options = ReadOptions(interval_s=interval_s)
    with suppress(InputError), read_trace(save(tmp_path, seed), options=options) as trace:
        assert trace.describe()["input"]["readings"] > 0
