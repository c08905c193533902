import json

import pytest

from tests.support.outside import wattkeep, wattkeep_json
from wattkeep.ingest.formats.batch import ReadOptions
from wattkeep.ingest.formats.readers.coolant import CoolantLog
from wattkeep.ingest.sources.files.coolant_trace import CoolantTrace
from wattkeep.ingest.sources.files.finding import find_files
from wattkeep.model.errors import InputError
from wattkeep.schema.settings import Settings

T0 = 1_800_000_000
UNIT = "/redfish/v1/ThermalEquipment/CDUs/A"


def connector(flow=100, side="Secondary", **more):
    return {
        "@odata.id": f"{UNIT}/{side}CoolantConnectors/1",
        "RatedFlowLitersPerMinute": 120,
        "FlowLitersPerMinute": {"Reading": flow},
        "SupplyTemperatureCelsius": {"Reading": 30},
        "ReturnTemperatureCelsius": {"Reading": 42},
        **more,
    }


def save(path, *documents):
    path.write_text("\n".join(json.dumps(each, indent=1) for each in documents))
    return path


def trace_of(path, **options):
    log = CoolantLog(ReadOptions(**options))
    log.read(*find_files([path]))
    return CoolantTrace(log, None, Settings(), {})


def test_polls_of_a_cooling_unit_give_heat_and_an_alert_and_no_pue(tmp_path):
    (tmp_path / "polls").mkdir()
    pump = {"@odata.id": f"{UNIT}/EnvironmentMetrics", "PowerWatts": {"Reading": 2000}}
    for i, flow in enumerate([100] * 6 + [10] * 2):
        path = tmp_path / f"polls/cdu7_{T0 + 5 * i}.json"
        save(path, connector(flow), connector(500, "Primary"), pump)
    summary = wattkeep_json("replay", "polls", cwd=tmp_path)

    found = summary["efficiency"]
    assert found["heat_w"] == pytest.approx(66.8 * 12 * (6 * 100 + 2 * 10) / 8)
    assert found["pue"] is found["wue_l_per_kwh"] is found["cop"] is None
    assert [(a["rule"], a["subject"]) for a in summary["alerts"]] == [("coolant-lost", "cdu7")]


def test_the_dmtf_mockup_of_a_cooling_unit_gives_the_heat_that_its_water_carries(data, tmp_path):
    (path,) = data.glob("redfish/dmtf_cooling-unit_*")
    given = json.loads(path.read_text())
    flow_l_per_min, supply_c, return_c = (
        given[key]["Reading"]
        for key in ("FlowLitersPerMinute", "SupplyTemperatureCelsius", "ReturnTemperatureCelsius")
    )
    # Water at 40 °C, the middle of this loop: 0.992 kg/L and 4,179 J/(kg K).
    heat_w = flow_l_per_min / 60 * 0.992 * 4179 * (return_c - supply_c)

    summary = wattkeep_json("replay", path, cwd=tmp_path)

    assert summary["efficiency"]["heat_w"] == pytest.approx(heat_w, rel=0.005)
    assert (summary["input"]["readings"], summary["input"]["skipped"]) == (3, 0)
    assert (summary["efficiency"]["pue"], summary["alerts"]) == (None, [])
    # The mockup's own figure is half of what its readings give.
    assert any("HeatRemovedkW says 25.31 kW" in note for note in summary["notes"])


def test_beside_power_and_a_site_a_dry_loop_caps_its_rack(tmp_path):
    (tmp_path / "site.yaml").write_text(
        "name: s\nplatform: catalina\ncooling: {coolant: water}\ndevices:\n"
        "- {name: m, level: msb, rating: 1MW}\n- {name: r, level: rack, parent: m, psus: 0}\n"
    )
    rows = [f"{T0 + i},{name},{w}" for i in range(21) for name, w in (("m", 60e3), ("r", 50e3))]
    (tmp_path / "power.csv").write_text("\n".join(["time,device,power_w", *rows, ""]))
    save(tmp_path / f"r_{T0}.json", connector(5))
    flags = "power.csv", f"r_{T0}.json", "--site", "site.yaml"
    summary = wattkeep_json("replay", *flags, cwd=tmp_path)
    assert summary["efficiency"]["pue"] == pytest.approx(1.2)
    assert summary["efficiency"]["heat_w"] == pytest.approx(69.2 * 5 * 12)
    assert summary["dimmer"]["min_cap_w"] == 200

    save(tmp_path / "x.json", connector())
    done = wattkeep("replay", "x.json", "--site", "site.yaml", cwd=tmp_path)
    assert done.returncode == 2
    assert "name each file of coolant readings after its loop" in done.stderr


@pytest.mark.parametrize("flow", [None, -1, "n/a", True, 1e30], ids=str)
def test_what_is_no_flow_is_skipped_and_never_zero(tmp_path, flow):
    trace = trace_of(save(tmp_path / "c.json", connector(flow)))
    ((_, (frame,)),) = trace.frames()
    assert frame.cooling.sensors.covered_ms[:3].tolist() == [0, 1000, 1000]
    assert trace.describe()["input"]["skipped"] == 1


def test_readings_with_no_time_need_an_interval(tmp_path):
    path = save(tmp_path / "c.json", connector(), connector())
    with pytest.raises(InputError, match=r"c.json:\d+: .*--interval"):
        trace_of(path)
    assert [tick for tick, _ in trace_of(path, interval_s=10).frames()] == [4, 9, 14]


def test_the_units_own_heat_figure_is_checked_and_an_unknown_coolant_refused(tmp_path):
    said = connector(HeatRemovedkW={"Reading": 40}, Coolant={"CoolantType": "Water"})
    notes = trace_of(save(tmp_path / "c.json", said)).describe()["notes"]
    assert "says 40 kW, and its flow and temperatures give 83.04 kW" in notes[0]
    with pytest.raises(InputError, match='"Dielectric" is not known'):
        trace_of(save(tmp_path / "c.json", connector(Coolant={"CoolantType": "Dielectric"})))
