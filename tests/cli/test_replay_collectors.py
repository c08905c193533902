"""Collectors' files through `replay`, with no flags."""

import json

import pytest
from typer.testing import CliRunner

from tests.ingest.formats.collected import points
from tests.ingest.traces import save
from wattkeep.model.errors import InputError
from wattkeep_cli.main import app

DGX_REPORT = "redfish/nvidia_dgxh100_MetricReports_HGX_PlatformEnvironmentMetrics_0.json"


def replay(file, folder):
    arguments = ["replay", str(file), "--json", "--out", str(folder / "run")]
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


@pytest.mark.parametrize(
    ("name", "devices", "total_w", "field", "note"),
    [
        ("collectors/telegraf_ipmi_sensor.lp", 2, 110 + 120, "power_supply_1", ""),
        ("collectors/telegraf_ipmi_sensor_v2.lp", 2, 110 + 125, "power_supply_2", ""),
        ("collectors/telegraf_redfish.lp", 1, 325, "last_power_output_watts", ""),
        ("collectors/dcgm_exporter_8xH100.prom", 8, 583.8, "DCGM_FI_DEV_POWER_USAGE", ""),
        ("collectors/dcgm_power_instant_query.json", 16, 1129.2, "DCGM_FI_DEV_POWER_USAGE", ""),
        ("redfish/dell_System.Embedded.1_Power.json", 1, 614, "PowerConsumedWatts", "Left out"),
        ("redfish/supermicro_1_Power.json", 1, 2161, "PowerConsumedWatts", "(no value)"),
        ("redfish/nvidia_dgxh100_GPU_SXM_1_EnvironmentMetrics.json", 1, 71.586, "Power", "700 W"),
        ("redfish/nvidia_gh200_GPU_0_EnvironmentMetrics.json", 1, 84.821, "PowerWatts", "900 W"),
        ("redfish/dmtf_pdu_PowerEquipment_RackPDUs_1_Metrics.json", 1, 6438, "PowerWatts", ""),
        ("redfish/powershelf_liteon_Sensors_expanded.json", 1, 4252, "chassis_input", "p0_pin"),
        (DGX_REPORT, 1, 825.825, "TotalHSC", "GPU_SXM_1"),
        # The report's own total of its four GPUs, and its two CPUs.
        (DGX_REPORT.replace("dgxh100", "gb200"), 6, 656.994 + 95.749 + 98.121, "GPU_0", "TotalGPU"),
    ],
)
def test_a_snapshot_s_mean_is_its_total(tmp_path, data, name, devices, total_w, field, note):
    done = replay(data / name, tmp_path)
    assert done.exit_code == 0, done.stderr
    found = json.loads(done.stdout)
    assert found["power"]["mean_w"] == pytest.approx(total_w, rel=1e-4)
    assert (found["input"]["devices"], found["input"]["duration_s"]) == (devices, 0)
    assert field in found["input"]["assumed"]["power"]
    assert note in " ".join(found["notes"])


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("collectors/telegraf_nvidia_smi.lp", "there is no power field"),
        ("redfish/nvidia_gb200_GPU_0_*", "there is no power field"),
        ("redfish/dmtf_pdu_*_Mains_AC1.json", "may overlap; name one with --power-column"),
        ("redfish/lenovo_*", "invalid JSON at line 51, column 5"),
    ],
)
def test_a_file_without_usable_power_is_told_what_it_lacks(tmp_path, data, pattern, message):
    (file,) = data.glob(pattern)
    with pytest.raises(InputError, match=message):
        replay(file, tmp_path)


def test_a_power_field_that_vanishes_raises_an_alert_that_names_it(tmp_path):
    gpu = "nvidia_smi,host=n1,index={} temperature_gpu=50i{}".format
    content = "".join(
        points(gpu(0, ",power_draw=70" * (t < 4)), gpu(1, ",power_draw=60"), t=t) for t in range(20)
    )
    alerts = json.dumps(json.loads(replay(save(tmp_path, content), tmp_path).stdout)["alerts"])
    assert "power_draw" in alerts
    assert ("n1/gpu0" in alerts, "n1/gpu1" in alerts) == (True, False)
