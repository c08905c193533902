"""Live data is read by lists and rules, so that no flag or setting passes for watts."""

import numpy as np
import pytest

from tests.support.live_site import LiveSite
from wattkeep.model.messages.results import JobPower

GPUS_ONLY = """\
version: 1
name: lab
platform: h100
devices:
  - {name: main, level: msb, rating: 60kW, meter: false}
  - {name: r1, level: rack, parent: main, gpus: 16, load: 2kW, psus: 0, meter: false,
     hosts: "gpu[01-02]"}
"""
GPUS = [(host, gpu) for host in ("gpu01", "gpu02") for gpu in range(8)]


def telegraf(fields):
    return [f"nvidia_smi,host={host},index={gpu} {fields}" for host, gpu in GPUS]


def dcgm(**fields):
    samples = (
        f'DCGM_FI_DEV_{name}{{gpu="{gpu}",Hostname="{host}"}} {value}'
        for name, value in fields.items()
        for host, gpu in GPUS
    )
    return ["\n".join(samples)]


def applied_w(site):
    return site.of_kind(JobPower)[-1].applied_w[0]


@pytest.mark.parametrize("flag", [0, 1])
@pytest.mark.parametrize(
    "name", ["clocks_event_reason_sw_power_cap", "power_cap", "sw_power_cap_active", "power_capped"]
)
def test_a_flag_with_power_and_cap_in_its_name_is_no_limit(tmp_path, name, flag):
    lines = telegraf(f"power_draw=499,power_limit=700,{name}={flag}i")
    site = LiveSite(tmp_path, GPUS_ONLY).run(20, lines)
    assert (site.every_cap, applied_w(site), site.rejects) == ({700}, 700, [])


@pytest.mark.parametrize("limit_w", [1, 150, 5000])
def test_a_limit_outside_the_platforms_range_is_no_reading(tmp_path, limit_w):
    site = LiveSite(tmp_path, GPUS_ONLY).run(20, telegraf(f"power_draw=499,power_limit={limit_w}"))
    assert site.every_cap == {700}
    assert np.isnan(applied_w(site))


@pytest.mark.parametrize(
    "other",
    [
        {"PWR_SMOOTHING_APPLIED_TMP_FLOOR": 0},
        {"CLOCKS_EVENT_REASON_SW_POWER_CAP_NS": 0},
        {"CLOCKS_EVENT_REASON_SW_POWER_CAP_NS": 8_123_456},
        {"POWER_MGMT_LIMIT_DEF": 500},
        {"POWER_USAGE_INSTANT": 100},
    ],
    ids=str,
)
def test_dcgms_other_fields_about_power_change_nothing(tmp_path, other):
    site = LiveSite(tmp_path, GPUS_ONLY)
    site.run(10, dcgm(POWER_USAGE=690, ENFORCED_POWER_LIMIT=700, **other))
    assert (site.power_w("r1"), applied_w(site), site.rejects) == (2000 + 16 * 690, 700, [])


def test_dcgms_newer_names_are_read(tmp_path):
    site = LiveSite(tmp_path, GPUS_ONLY)
    site.run(10, dcgm(BOARD_POWER_WATTS=600, BOARD_POWER_LIMIT_ENFORCED_WATTS=650))
    assert (site.power_w("r1"), applied_w(site)) == (2000 + 16 * 600, 650)


def test_a_field_on_no_list_is_read_only_by_a_rule(tmp_path):
    lines = telegraf("power_floor_w=300")
    assert LiveSite(tmp_path, GPUS_ONLY).run(10, lines).of_kind(JobPower) == []
    rules = [{"field": "power_floor_w", "reads": "gpu_power", "device": "{host}/{index}"}]
    assert LiveSite(tmp_path, GPUS_ONLY, rules=rules).run(10, lines).power_w("r1") == 6800
