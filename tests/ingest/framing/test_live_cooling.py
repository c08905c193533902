from dataclasses import replace

import numpy as np
import pytest

from tests.support.invariants import trial
from wattkeep import load_site
from wattkeep.ingest.sources.live.intake import Intake
from wattkeep.model.messages.frames import Origin
from wattkeep.schema.deployment.file import GatewayConfig
from wattkeep.schema.settings import Settings
from wattkeep_generators.samples import SampleWriter

SITE, RACK, T0 = load_site("row"), "rack-1-1-1-1", 1_800_000_000


def sealed(*messages, rules=(), site=SITE):
    """What the first sample's frame holds, and why messages were refused."""
    intake = Intake(site, GatewayConfig(rules=rules), Settings().sensors)
    refused = [r for m in messages for r in intake.take(m.encode(), Origin.LIVE, T0 * 1000, T0)]
    parts = [frames[0].cooling for frames in intake.seal(T0 + 9) if frames[0].tick == T0 + 4]
    if not any(parts):
        return {}, refused
    sensors, names = parts[0].sensors, site.cooling_layout.sensors
    return {names[i]: sensors.values.item(i) for i in np.flatnonzero(sensors.covered_ms)}, refused


@pytest.mark.parametrize(
    "form",
    [
        'DCGM_FI_DEV_GPU_TEMP{{gpu="{}",Hostname="rack-1-1-1-1"}} {}',
        "nvidia_smi,host=rack-1-1-1-1,index={} power_draw=500,temperature_gpu={}i",
        "gpu,host=rack-1-1-1-1,gpu={} power_w=500.0,temperature_c={}.0",
    ],
    ids=["dcgm", "nvidia-smi", "agent"],
)
def test_a_rack_is_as_hot_as_its_hottest_gpu_and_a_code_is_no_reading(form):
    lines = [form.format(*each) for each in enumerate([61, 74, 2147483632])]
    assert sealed(*lines) == ({("die", RACK): 74}, [])
    assert sealed(*lines, site=replace(SITE, cooling=None)) == ({}, [])


def test_rules_feed_a_loop_in_its_collectors_units():
    rules = [
        {"field": "flow", "reads": "coolant_flow", "device": "{rack}", "unit": "m3/h"},
        {"field": "in", "reads": "coolant_supply", "device": "{rack}", "unit": "F"},
        {"field": "out", "reads": "coolant_return", "device": "{rack}"},
        {"field": "chiller", "reads": "chiller_power", "device": "msb-1", "unit": "kW"},
    ]
    line = f"cdu,rack={RACK} flow=6,in=86,out=41,chiller=70"
    found, (refusal,) = sealed(line, "cdu,rack=nowhere flow=1", rules=rules)
    loop = {("flow", RACK): 100, ("supply", RACK): 30, ("return", RACK): 41}
    assert found == pytest.approx(loop | {("chiller", "msb-1"): 70e3})
    assert 'the site has no loop "nowhere"' in refusal
    with pytest.raises(ValueError, match='"kW" is no unit of coolant_flow'):
        GatewayConfig(rules=[rules[0] | {"unit": "kW"}])


def test_the_simulators_samples_are_sealed_into_the_same_cooling():
    intake, samples = Intake(SITE, GatewayConfig(), Settings().sensors), SampleWriter(SITE)
    for given in replace(trial("demo", 0, site="row"), duration_s=5).simulator():
        for message in (m for topic in samples.of(given.frames).values() for m in topic):
            assert intake.take(message, Origin.SIMULATED, 0, T0) == []
        (frames,) = intake.seal(T0)
    ours, theirs = frames[0].cooling, given.frames[0].cooling
    assert ours.layout == theirs.layout
    np.testing.assert_array_equal(ours.sensors.values, theirs.sensors.values)
    np.testing.assert_array_equal(ours.sensors.age_ms, theirs.sensors.age_ms)
