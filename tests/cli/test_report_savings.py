"""`report savings` against what the simulator knows to be so."""

import pytest

from tests.support.outside import wattkeep, wattkeep_json


def savings(folder, *simulate):
    summary = wattkeep_json("simulate", *simulate, "--out", "run", cwd=folder)
    return summary, wattkeep_json("report", "savings", "run", cwd=folder)


@pytest.mark.parametrize("scenario", ["steady", "demo"])
def test_the_true_work_and_gain_lie_in_the_range(tmp_path, scenario):
    flags = scenario, "--seed", "1", "--duration", "5m"
    summary, found = savings(tmp_path, *flags)
    static = wattkeep_json("simulate", *flags, "--policy", "static", cwd=tmp_path)

    work = summary["score"]["throughput"]
    gain = work / static["score"]["throughput"] - 1
    assert found["work_range"][0] <= work <= found["work_range"][1]
    assert found["static"]["work_gain_range"][0] <= gain <= found["static"]["work_gain_range"][1]
    assert found["static"]["work_gain"] == pytest.approx(gain, abs=0.01)


def test_at_nameplate_only_what_the_rating_carries_at_full_draw_stands(tmp_path):
    (tmp_path / "site.yaml").write_text(
        "version: 2\nname: x\nplatform: h100\ndevices:\n"
        "  - {name: m, level: msb, rating: 70kW, load: 10kW}\n"
        + "".join(
            f"  - {{name: r{i}, level: rack, parent: m, gpus: 10, load: 1kW}}\n" for i in range(10)
        )
    )

    _, found = savings(tmp_path, "surge", "--site", "site.yaml", "--duration", "1m")

    # 60 kW, at 800 W for each GPU.
    assert (found["nameplate"]["gpus"], found["nameplate"]["more_gpus"]) == (75, 25)


def test_a_run_that_lost_power_claims_no_saving(tmp_path):
    savings(tmp_path, "steady", "--site", "row", "--policy", "none", "--duration", "4m")

    said = wattkeep("report", "savings", "run", cwd=tmp_path).stdout

    assert "msb-1 lost power. No saving is claimed" in said


def test_a_trace_of_unknown_hardware_has_room_for_devices_and_no_savings(tmp_path):
    rows = (f"{1_800_000_000 + s},{name},1000" for s in range(120) for name in "ab")
    (tmp_path / "a.csv").write_text("time,device,power_w\n" + "\n".join(rows))
    wattkeep_json("replay", "a.csv", "--limit", "10kW", "--out", "run", cwd=tmp_path)

    room = wattkeep_json("plan", "headroom", "run", cwd=tmp_path)
    done = wattkeep("report", "savings", "run", cwd=tmp_path)

    assert (room["more_racks"], room["more_gpus"], room["with_dimmer"]) == (7, None, None)
    assert room["devices"][0]["peak_7s_w"] == 2000
    assert done.returncode == 2 and "the hardware is unknown" in done.stderr
