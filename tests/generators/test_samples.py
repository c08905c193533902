import pytest

from tests.support.gateways import ROUGH_MINUTE, T0, assert_same_readings, decisions
from wattkeep import load_site
from wattkeep.core.pipeline import Pipeline
from wattkeep.ingest.sources.live.intake import Intake
from wattkeep.model.messages.commands import Command
from wattkeep.model.messages.frames import Origin
from wattkeep.schema.deployment.file import GatewayConfig
from wattkeep.schema.settings import Settings
from wattkeep.wire.codec import decode, encode
from wattkeep_generators.samples import SampleWriter
from wattkeep_generators.scenario import load_scenario
from wattkeep_generators.simulator import Simulator

SITE = load_site("row")


def simulator_of(tmp_path, text, **options):
    (tmp_path / "s.yaml").write_text(text)
    return Simulator(SITE, load_scenario(tmp_path / "s.yaml"), Settings(), seed=1, **options)


def through_gateway(intake, topics):
    for messages in topics.values():
        assert not list(intake.seal(T0)), "a tick waits for its last topic"
        for message in messages:
            assert intake.take(message, Origin.SIMULATED, 0, T0) == []
    (frames,) = intake.seal(T0)
    return [decode(encode(frame)) for frame in frames]


def test_samples_are_sealed_into_the_same_readings_and_decisions(tmp_path):
    simulator, samples = simulator_of(tmp_path, ROUGH_MINUTE), SampleWriter(SITE)
    intake = Intake(SITE, GatewayConfig(), Settings().sensors)
    direct, relayed = Pipeline(SITE), Pipeline(SITE)
    expected, found = [], []
    for given in simulator:
        sealed = through_gateway(intake, samples.of(given.frames))
        for ours, theirs in zip(sealed, given.frames, strict=True):
            assert_same_readings(ours, theirs)
        found += relayed.step(given.tick, sealed)
        outputs = direct.step(given.tick, given.frames)
        expected += outputs
        for command in (each for each in outputs if isinstance(each, Command)):
            simulator.obey(command)

    caps, reroutes = decisions(expected)
    assert decisions(found) == (caps, reroutes)
    assert len({min(cap_w) for _, _, cap_w, _, _ in caps}) > 2
    assert max(len(denied) for _, denied in reroutes) == 2
    assert intake.counts.late == intake.counts.ignored == 0


def test_a_fast_meter_keeps_its_samples(tmp_path):
    scenario = ROUGH_MINUTE.replace("plant: {", "plant: {msb_hz: 10, ")
    intake, samples = Intake(SITE, GatewayConfig(), Settings().sensors), SampleWriter(SITE)
    for given in simulator_of(tmp_path, scenario, duration_s=2):
        sealed = through_gateway(intake, samples.of(given.frames))[0]
        assert sealed.interval_ms == 100
        assert sealed.fast_w == pytest.approx(given.frames[0].fast_w)


def test_a_supply_graphs_currents_come_through_the_gateway_and_lead_to_the_same_caps():
    site = load_site("mixed")
    simulator = Simulator(site, load_scenario("phase-imbalance"), Settings(), duration_s=70)
    intake, samples = Intake(site, GatewayConfig(), Settings().sensors), SampleWriter(site)
    direct, relayed = Pipeline(site), Pipeline(site)
    for given in simulator:
        sealed = through_gateway(intake, samples.of(given.frames))
        assert sealed[0].sensors.values == pytest.approx(given.frames[0].sensors.values)
        ours, theirs = relayed.step(given.tick, sealed), direct.step(given.tick, given.frames)

    (found,), (expected,) = ([e for e in o if isinstance(e, Command)] for o in (ours, theirs))
    assert decode(encode(found)).cap_w == pytest.approx(expected.cap_w, abs=1)
    assert found.cap_w.min() < 500
    assert intake.counts.late == intake.counts.ignored == 0
