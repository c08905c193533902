"""The sensor faults that operators meet, on two panels with two racks of six PSUs each."""

import numpy as np
import pytest

from tests.support.sites import START, readings, settings
from wattkeep.core.pipeline import Pipeline
from wattkeep.model.jobs import Job
from wattkeep.model.messages.commands import CapCommand
from wattkeep.model.messages.frames import GpuReadings, Origin, PowerFrame
from wattkeep.model.messages.results import Alert, PowerRows
from wattkeep.model.topology.devices import Device, Level
from wattkeep.model.topology.site import Site
from wattkeep.model.topology.tree import build_tree
from wattkeep.schema.platforms import load_platform

RACKS = {"r1": "a", "r2": "a", "r3": "b", "r4": "b"}
RACK = {"metered": False, "gpus": 50, "min_cap_w": 200, "max_cap_w": 1200, "psus": 6}
SITE = Site(
    "panels",
    build_tree(
        [
            Device("msb", Level.MSB, rating_w=210_000),
            *(Device(panel, Level.RPP, ("msb",)) for panel in "ab"),
            *(Device(r, Level.RACK, (p,), psu_rating_w=12e3, **RACK) for r, p in RACKS.items()),
        ]
    ),
    load_platform("catalina"),
    jobs={Job("job", 200): tuple(RACKS)},
)


def run(seconds, true_w, spoil=lambda t, sensors: None, hosts=False):
    """`true_w(t)` is what each rack draws, and `spoil` changes what the sensors say of it."""
    pipeline, outputs, rng = Pipeline(SITE, settings()), [], np.random.default_rng(0)
    for t in range(seconds):
        racks_w = np.broadcast_to(np.array(true_w(t), float), 4)
        sensors = {
            "meters": np.array([racks_w.sum(), racks_w[:2].sum(), racks_w[2:].sum()]),
            "psus": np.repeat(racks_w / 6, 6).reshape(4, 6),
            "hosts": racks_w.copy(),
        }
        sensors["noise"] = lambda shape: 1 + 0.002 * rng.standard_normal(shape)
        spoil(t, sensors)
        given = readings([*sensors["meters"], *sensors["psus"].ravel(), *[1] * 24])
        blank = np.zeros(4, np.float32), np.zeros(4, np.uint8)
        gpus = GpuReadings(readings(sensors["hosts"]), *blank) if hosts else None
        layout, placement = SITE.sensors.digests[0], SITE.placements[0]
        frame = PowerFrame(START + t, 0, Origin.LIVE, layout, given, placement, gpus)
        outputs += pipeline.step(frame.tick, [frame])
    return outputs


def fired(outputs):
    alerts = [each for each in outputs if isinstance(each, Alert) and each.end is None]
    return {(each.rule, each.subject): each for each in alerts if each.severity != "info"}


def caps_w(outputs):
    return [int(each.cap_w[0]) for each in outputs if isinstance(each, CapCommand)]


def msb_w(outputs):
    return [each.power_w[1] for each in outputs if isinstance(each, PowerRows) and each.span_s == 1]


def test_a_psu_sum_that_stands_still_while_the_panel_climbs_is_frozen_and_no_cap_rises():
    def spoil(t, sensors):
        sensors["psus"] *= sensors["noise"]((4, 6))
        sensors["psus"][0] = 40_000 / 6

    outputs = run(55, lambda t: [40_000 + 350 * t, 55_000, 55_000, 55_000], spoil)

    assert {subject for rule, subject in fired(outputs) if rule == "sensor-frozen"} == {"r1"}
    assert caps_w(outputs)[-1] < 1200
    assert np.diff(caps_w(outputs)).max() == 0


def test_a_steady_load_that_both_sensors_confirm_is_not_flagged():
    assert not fired(run(300, lambda t: 40_000, hosts=True))


def test_a_steady_rack_is_not_blamed_when_its_neighbour_moves_and_the_meter_lags():
    def true_w(t):
        return [30_000, 20_000 if t % 60 < 30 else 55_000, 30_000, 30_000]

    def lag(t, sensors):
        sensors["meters"][:2] += true_w(t - 4)[1] - true_w(t)[1]

    assert not fired(run(200, true_w, lag, hosts=True))


def test_a_frozen_meter_hides_no_overload_and_is_believed_again_when_it_moves():
    def spoil(t, sensors):
        sensors["meters"][0] = 180_000 if t < 60 else sensors["meters"][0] + 7

    outputs = run(90, lambda t: 45_000 if t < 20 else 52_000, spoil)

    assert list(fired(outputs)) == [("sensor-frozen", "msb")]
    assert (msb_w(outputs)[25], msb_w(outputs)[35], msb_w(outputs)[65]) == (180e3, 208e3, 208_007)
    assert caps_w(outputs)[40] < 1040


def test_frozen_hosts_are_told_from_the_psus():
    def spoil(t, sensors):
        sensors["hosts"][2] = 30_000

    outputs = run(50, lambda t: 30_000 if t < 20 else 45_000, spoil, hosts=True)

    assert "the hosts of r3" in fired(outputs)["sensor-frozen", "r3"].summary
    assert len(fired(outputs)) == 1


def test_a_rack_at_zero_under_gpus_at_50_kw_is_a_contradiction_and_not_headroom():
    def spoil(t, sensors):
        sensors["psus"][0], sensors["meters"][:] = 0, np.nan

    outputs = run(40, lambda t: [50_000, 53_000, 53_000, 53_000], spoil, hosts=True)

    assert ("sensor-contradicted", "r1") in fired(outputs)
    assert caps_w(outputs)[-1] < 1045


def test_when_five_of_six_psus_report_the_alert_names_the_sixth():
    def spoil(t, sensors):
        sensors["psus"][1, 5] = np.nan

    (alert,) = fired(run(30, lambda t: 40_000, spoil)).values()

    assert (alert.rule, alert.subject, alert.start) == ("sensor-missing", "r2", START + 10)
    assert "from r2/psu6." in alert.summary


def test_many_missing_sensors_make_one_alert():
    def spoil(t, sensors):
        sensors["psus"][:], sensors["meters"][1:] = np.nan, np.nan

    assert list(fired(run(30, lambda t: 40_000, spoil))) == [("sensor-missing", "msb")]


def test_panels_that_are_off_by_opposite_amounts_suggest_a_rack_on_the_wrong_one():
    def spoil(t, sensors):
        sensors["meters"][1:] += [15_000, -15_000]
        sensors["psus"] *= 1.06 * sensors["noise"]((4, 6))
        sensors["meters"] *= sensors["noise"](3)

    alerts = fired(run(70, lambda t: [45_000, 45_000, 15_000, 55_000], spoil))

    assert "puts under b probably hangs on a" in alerts["wrong-panel", "a"].summary
    assert "15" in alerts["wrong-panel", "a"].summary
    assert not [rule for rule, _ in alerts if rule == "calibration-drift"]


@pytest.mark.parametrize(
    ("gain", "why"),
    [(lambda t: 1.3, "more than may be"), (lambda t: 1.1 if t < 240 else 1, "not what")],
)
def test_psus_that_drift_or_pass_the_clamp_raise_an_alert(gain, why):
    def spoil(t, sensors):
        sensors["psus"] *= gain(t) * sensors["noise"]((4, 6))
        sensors["meters"] *= sensors["noise"](3)

    alerts = fired(run(370, lambda t: 40_000, spoil))

    assert set(alerts) == {("calibration-drift", "a"), ("calibration-drift", "b")}
    assert why in alerts["calibration-drift", "a"].summary
