"""Hand-made frames of a small site, whose figures a reader can check in the head."""

from dataclasses import replace

import numpy as np
import pytest
from msgspec.structs import replace as with_fields

from tests.support.messages import plain
from tests.support.sites import START, readings, settings, small_site
from wattkeep.core.domain_stage import DomainStage
from wattkeep.core.pipeline import Pipeline
from wattkeep.model.messages.commands import CapCommand
from wattkeep.model.messages.frames import CoolingReadings, Origin, PowerFrame
from wattkeep.model.messages.reports import Cause, DomainReport
from wattkeep.model.messages.results import Advice, Alert, CapChange, CoolantLoops, Efficiency
from wattkeep.model.topology.cooling import Cooling, Gauge, Loop
from wattkeep.schema.site_config import SiteConfig
from wattkeep.wire.codec import decode, encode

NAN = float("nan")
USUAL = {"flow": 150, "supply": 30, "return": 40, "pump": 500, "die": 60, "chiller": 20e3}
RACKS = [f"r{i}" for i in range(10)]


class Hall:
    """Ten racks of 100 GPUs at 1 kW each, and 350 kW beside them: 1 MW + 0.35 MW."""

    def __init__(self, *overrides, domains=None, **cooling):
        domains = domains or {"msb": (9e6, RACKS)}
        jobs = {"train": (0, RACKS[:5]), "other": (0, RACKS[5:])}
        self.site = small_site(domains, jobs, cooling=Cooling(design_l_per_min=150, **cooling))
        self.settings = settings(*overrides)
        self.pipeline, self.tick, self.outputs = Pipeline(self.site, self.settings), START, []
        self.said = {"rack": 100e3, "beside": 350e3, "water": 30, **USUAL}

    def frames(self):
        site, said, layout = self.site, self.said, self.site.cooling_layout
        values = [said.get(f"{name}/{gauge}", said[gauge]) for gauge, name in layout.sensors]
        for domain, placement in enumerate(site.placements):
            racks = site.tree.part([domain]).names[1:]
            msb_w = len(racks) * said["rack"] + said["beside"]
            sensors = readings([msb_w, *(said.get(rack, said["rack"]) for rack in racks)])
            own = readings(values).cut(*layout.domain_bounds[domain : domain + 2])
            cooling = CoolingReadings(said.get("layout", layout.digests[domain]), own)
            digest = site.sensors.digests[domain]
            frame = PowerFrame(self.tick, domain, Origin.LIVE, digest, sensors, placement)
            yield decode(encode(with_fields(frame, cooling=cooling)))

    def run(self, seconds, **said):
        self.said |= said
        for _ in range(seconds):
            self.outputs += self.pipeline.step(self.tick, self.frames())
            self.tick += 1
        return self

    def all(self, kind):
        return [each for each in self.outputs if isinstance(each, kind)]

    def figure(self, name):
        return getattr(self.all(Efficiency)[-1], name).item(0)

    def open_alerts(self):
        latest = {each.id: each for each in self.all(Alert)}
        return sorted((a.rule, a.subject) for a in latest.values() if a.end is None)

    @property
    def caps(self):
        command = self.all(CapCommand)[-1]
        return dict(zip(command.jobs, command.cap_w.tolist(), strict=True))


def test_less_it_load_with_the_same_cooling_raises_pue_and_wue():
    hall = Hall().run(11)
    assert hall.figure("pue") == pytest.approx(1.35)
    assert hall.figure("wue_l_per_kwh") == pytest.approx(30 * 60 / 1000)
    hall.run(20, rack=95e3)
    assert round(hall.figure("pue"), 2) == 1.37
    assert hall.figure("wue_l_per_kwh") == pytest.approx(30 * 60 / 950)


@pytest.mark.parametrize(("coolant", "kw"), [("glycol-25", 0.0668), ("water", 0.0692)])
def test_heat_follows_flow_and_rise_and_cop_follows_heat(coolant, kw):
    hall = Hall(coolant=coolant).run(11)
    assert hall.all(CoolantLoops)[0].heat_w == pytest.approx([kw * 150 * 10 * 1000] * 10)
    assert hall.figure("cop") == pytest.approx(10 * kw * 150 * 10 / (10 * 0.5 + 20))


def test_a_plant_on_its_own_feed_is_added_to_the_facility():
    assert Hall(own_feed=True).run(11).figure("pue") == pytest.approx(1.375)


@pytest.mark.parametrize(
    ("said", "unknown"),
    [
        ({"beside": NAN}, {"pue"}),
        ({"beside": -200e3}, {"pue"}),
        ({"r3": NAN}, {"pue", "wue_l_per_kwh"}),
        ({"water": NAN}, {"wue_l_per_kwh"}),
        ({"r3/flow": NAN}, {"heat_w", "cop"}),
        ({"r3/return": NAN}, {"heat_w", "cop"}),
        ({"r3/pump": NAN}, {"cop"}),
        ({"chiller": NAN}, {"cop"}),
        ({"layout": 1}, {"wue_l_per_kwh", "heat_w", "cop"}),
    ],
)
def test_one_missing_sensor_makes_unknown_just_what_needs_it(said, unknown):
    hall = Hall().run(11, **said)
    names = ("pue", "wue_l_per_kwh", "heat_w", "cop")
    assert {name for name in names if np.isnan(hall.figure(name))} == unknown


def test_a_sensor_that_the_site_does_not_declare_is_not_read():
    hall = Hall(sensors=(Gauge.WATER,)).run(11, die=99)
    assert np.isnan(hall.figure("heat_w"))
    assert hall.figure("wue_l_per_kwh") == pytest.approx(1.8)
    assert hall.open_alerts() == []


def test_a_high_pue_gives_advice_with_its_effect_on_total_energy():
    hall = Hall("cooling.max_pue=1.3", "cooling.pue_window_s=30", "cooling.advice_cut=0.05").run(40)
    advice = hall.all(Advice)[0]
    assert advice.action == ("less-overhead", "lower-caps", "fewer-senders")
    # 950 W lies between the curve's 0.9 at 900 W and 0.94 at 960 W. An idle GPU draws 140 W.
    speed = (0.9 + 0.04 * 50 / 60) / 0.95
    assert advice.total_w == pytest.approx([1300e3, 1300e3, 1350e3 - 50 * 860])
    assert advice.pue == pytest.approx([1.3, 1300 / 950, 1307 / 957])
    changes = [1300 / 1350 - 1, 1300 / 1350 / speed - 1, 1307 / 1350 / 0.95 - 1]
    assert advice.energy_change == pytest.approx(changes, rel=1e-4)
    (alert,) = hall.all(Alert)
    assert "50 kW less in total, -2.0% total energy for the same work, PUE 1.37" in alert.summary
    assert hall.all(CapChange) == []

    assert ("high-pue", "site") in hall.run(60, beside=NAN).open_alerts()
    assert hall.run(60, beside=200e3).open_alerts() == []


def test_a_hot_rack_caps_its_own_job_and_a_silent_sensor_releases_nothing():
    hall = Hall().run(5, **{"r1/die": 80})
    assert hall.caps == {"train": 1000 * (67 - 30) // (80 - 30), "other": 1200}
    (change,) = hall.all(CapChange)
    assert (change.cause, change.device) == (Cause.OVERHEAT, "r1")

    assert hall.run(120, **{"r1/die": NAN}).caps["train"] == 740
    assert hall.open_alerts() == [("cooling-blind", "msb"), ("overheating", "r1")]
    assert hall.run(150, **{"r1/die": 45}).caps["train"] == 1200
    assert hall.open_alerts() == []


def test_a_shared_loop_that_runs_dry_caps_all_its_racks_until_the_flow_is_well_back():
    loops = (Loop("cdu", "msb", ("r4", "r5")),)
    hall = Hall(loops=loops).run(5, flow=37.5)
    assert hall.caps == {"train": 300, "other": 300}
    for flow in (48, NAN):
        assert hall.run(60, flow=flow).caps == {"train": 300, "other": 300}
        assert ("coolant-lost", "cdu") in hall.open_alerts()
    assert hall.run(300, flow=150, die=40).caps == {"train": 1200, "other": 1200}


@pytest.mark.parametrize("off", ["cooling.cap=false", "dimmer.enabled=false"])
def test_with_capping_off_it_only_alerts(off):
    hall = Hall(off).run(5, **{"r1/die": 71, "r7/flow": 0})
    assert hall.open_alerts() == [("coolant-lost", "r7"), ("overheating", "r1")]
    assert hall.all(CapChange) == []


def test_a_reload_keeps_a_thermal_cap_and_survives_losing_the_cooling():
    hall = Hall().run(5, **{"r1/die": 80})
    hall.pipeline.reload(hall.tick, hall.site, settings("cooling.max_pue=2"))
    assert hall.run(30, **{"r1/die": 68}).caps["train"] == 740
    hall.pipeline.reload(hall.tick, replace(hall.site, cooling=None), hall.settings)
    assert hall.run(100).caps["train"] == 1200


def test_no_domain_depends_on_which_others_share_its_stage():
    hall = Hall(domains={"a": (9e6, RACKS[:4]), "b": (9e6, RACKS[4:])})
    setup = SiteConfig(hall.site, hall.settings)
    both, alone = DomainStage(setup, [0, 1]), [DomainStage(setup, [i]) for i in (0, 1)]
    together, apart = [], []
    for second in range(90):
        hall.tick = START + second
        hall.said |= {"r1/die": 80 - second / 2, "r7/flow": 150 * (second > 20)}
        # A stage does not wait for a domain that was silent, so that one speaks first.
        for frame in reversed(list(hall.frames())):
            if frame.domain == 0 or second not in (12, 33, 34, 35):
                together += both.push(frame)
                apart += alone[frame.domain].push(frame)
        together += both.flush(hall.tick)
    together += both.finish()
    apart += [each for stage in alone for each in stage.finish()]
    assert sorted(map(repr, map(plain, together))) == sorted(map(repr, map(plain, apart)))
    reports = [each for each in apart if isinstance(each, DomainReport)]
    assert {demand.device for each in reports for demand in each.demands} == {"r1", "r7"}
