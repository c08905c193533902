import pandas as pd
import pytest

from tests.ingest.traces import save
from tests.support.outside import wattkeep_json

SENSOR, REFERENCE = "bmc_node_power_watt", "wattmetre_power_watt"


def test_a_real_bmc_is_corrected_against_its_wattmeter(tmp_path, data):
    (path,) = (data / "meter_pair").glob("*.csv")
    rows = pd.read_csv(path)
    minutes = rows.groupby(pd.to_datetime(rows["timestamp"], format="ISO8601").dt.floor("min"))
    p70_error = (minutes[SENSOR].quantile(0.7) / minutes[REFERENCE].mean() - 1).abs().mean()

    flags = ("--power-column", SENSOR, "--reference-column", REFERENCE)
    found = wattkeep_json("replay", path, *flags, cwd=tmp_path)
    (calibration,) = found["calibration"]
    assert calibration["p70_error"] == pytest.approx(p70_error, abs=0.005)
    assert calibration["p70_error"] == pytest.approx(0.127, abs=0.005)
    assert calibration["corrected_error"] <= 0.03
    assert found["input"]["devices"] == 1


def test_each_device_is_calibrated_and_the_power_is_the_references(tmp_path):
    rows = (
        f"{t},{name},{watts + t % 7},{(watts + t % 7) * gain}\n"
        for t in range(182)
        for name, watts, gain in (("a", 1000, 1.1), ("b", 2000, 0.95))
    )
    path = save(tmp_path, "time,device,bmc_w,meter_w\n" + "".join(rows))
    flags = ("--power-column", "bmc_w", "--reference-column", "meter_w")
    found = wattkeep_json("replay", path, *flags, cwd=tmp_path)
    gains = {each["device"]: each["gain"] for each in found["calibration"]}
    assert gains == pytest.approx({"a": 1.1, "b": 0.95}, rel=1e-3)
    assert found["power"]["mean_w"] == pytest.approx(1003 * 1.1 + 2003 * 0.95, rel=1e-3)
    assert any("come from the reference" in note for note in found["notes"])
