"""Tables as their owners published them. The figures were computed separately with numpy."""

import pytest

from tests.ingest.replays import read_all, summary
from wattkeep.model.errors import InputError

A5000 = "gpu/nvidia_smi_A5000_draw_average_instant.csv"
DMON = "gpu/nvidia_smi_dmon_H100.txt"
METER_PAIR = "meter_pair/grid5000_wattmeter_vs_bmc_wide.csv"


@pytest.mark.parametrize(
    ("file", "flags", "devices", "readings", "mean_w"),
    [
        (A5000, [], 1, 2383, 128.5),
        (A5000, ["--power-column", "power.draw"], 1, 2383, 130.4),
        ("gpu/nvidia_smi_H100_all_fields_NA.csv", [], 1, 1, 625.68),
        (DMON, ["--interval", "1s"], 1, 5, 633.6),
        ("gpu/nlr_wattameter_4gpu_mW.log", [], 4, 560, 927),
        ("facility/sustainlc_25cdu_power_wetbulb_15s.csv", [], 25, 25 * 5761, 16.12e6),
    ],
)
def test_a_public_table_gives_its_power(tmp_path, data, file, flags, devices, readings, mean_w):
    found = summary(tmp_path, data / file, *flags)
    assert [found["input"][key] for key in ("devices", "readings", "skipped")] == [
        *(devices, readings, 0)
    ]
    assert found["power"]["mean_w"] == pytest.approx(mean_w, rel=1e-6 if file == DMON else 0.001)


def test_an_alias_is_not_claimed_as_an_oscillation(tmp_path, data):
    found = summary(tmp_path, data / "gpu/nvidia_smi_A100_squarewave_nounits.csv")
    assert (found["input"]["devices"], found["oscillations"]) == (1, [])
    assert any("alias" in note for note in found["notes"])


@pytest.mark.parametrize(
    ("file", "message"),
    [
        (DMON, "no timestamps.*--interval"),
        (METER_PAIR, "not added up.*--power-column.*--reference-column"),
        ("collectors/flux_annotated_grouping.csv", 'no power field, only "load1"'),
        ("collectors/flux_annotated_multiple.csv", 'no power field, only "f", "i"'),
    ],
)
def test_a_public_table_that_lacks_something_says_what(tmp_path, data, file, message):
    with pytest.raises(InputError, match=message):
        summary(tmp_path, data / file)


def test_a_flux_field_that_is_named_is_read(tmp_path, data):
    path = data / "collectors/flux_annotated_grouping.csv"
    found = summary(tmp_path, path, "--power-column", "load15")["input"]
    assert (found["devices"], found["readings"]) == (1, 2)


def test_every_value_of_a_meter_pair_goes_to_its_own_meter(tmp_path, data):
    content = (data / METER_PAIR).read_text()
    rows = [line.split(",") for line in content.splitlines()[1:]]
    batches = read_all(
        tmp_path,
        content,
        power_column="bmc_node_power_watt",
        reference_column="wattmetre_power_watt",
    )
    for column, is_reference in ((1, True), (3, False)):
        watts = [w for batch in batches for w in batch.watts[batch.reference == is_reference]]
        assert watts == pytest.approx([float(row[column]) for row in rows if row[column]])
