"""One rack of 100 GPUs draws 120 kW. A switchboard holds 115% for 60 s and 140% for 10 s."""

import pytest

from tests.support.sites import settings, small_site
from wattkeep.model.topology.devices import Device, Level
from wattkeep.model.topology.site import Building, Site
from wattkeep.model.topology.tree import build_tree
from wattkeep.planning.breaker_safety import fallback_caps_w, judge_site
from wattkeep.schema.documents import builtin_names
from wattkeep.schema.site.loading import load_site


def one_msb(rating_w, job=(0, ["r"]), **options):
    return small_site({"main": (rating_w, ["r"])}, {"job": job}, **options)


def judged(site, *overrides):
    return [
        f"{f.severity}: {f.subject}: {f.message}" for f in judge_site(site, settings(*overrides))
    ]


def test_the_lease_path_may_take_up_to_the_trip_time_and_no_longer():
    # At 120% the breaker holds 60 × (10 / 60) ^ (5 / 25) = 41.9 s.
    assert judged(one_msb(100_000), "lease.lease_s=25") == []
    (finding,) = judged(one_msb(100_000), "lease.lease_s=26")

    assert finding.startswith("error: main: at full draw it carries 120 kW, 120% of its 100 kW")
    assert "trips in 41.9 s" in finding
    assert "42 s (lease.lease_s 26 + lease.ramp_s 10 + lease.actuation_s 6)" in finding


def test_the_offered_gpu_limit_is_the_highest_that_passes():
    # 36 s is held up to 1.15 + 0.25 × ln(60 / 36) / ln 6 = 1.2213 times 96 kW: 1172.4 W a GPU.
    site = one_msb(96_000)

    assert judged(site)[0].endswith("dimmer.gpu_limit_w to 1172 W or less")
    assert judged(site, "dimmer.gpu_limit_w=1172") == []
    assert judged(site, "dimmer.gpu_limit_w=1173") != []


def test_a_job_floor_outranks_the_gpu_limit():
    site = one_msb(96_000, job=(0, ["r"], False, 1200))

    findings = judged(site, "dimmer.gpu_limit_w=900")

    assert ["no fallback" in findings[0], "trips in 29.3 s" in findings[1]] == [True, True]
    assert "gpu_limit_w" not in findings[1]


def test_a_silent_domain_must_fall_back_in_time_too():
    assert judged(one_msb(100_000), "dimmer.silent_hold_s=27") == []
    (finding,) = judged(one_msb(100_000), "dimmer.silent_hold_s=28")

    assert "42 s (sensors.stale_s 8 + dimmer.silent_hold_s 28 + lease.actuation_s 6)" in finding


def test_the_worst_board_of_a_level_stands_for_the_rest():
    ratings_w = {"a": 96_000, "b": 95_000, "c": 120_000}
    site = small_site({name: (w, [f"r{name}"]) for name, w in ratings_w.items()}, {})

    (finding,) = judged(site)

    assert finding.startswith("error: b:")
    assert "1 more MSB)" in finding


def test_the_fallback_is_the_highest_cap_that_fits():
    assert fallback_caps_w(one_msb(100_050), None)[1] == 1000
    assert fallback_caps_w(one_msb(100_050), 900)[1] == 900


@pytest.mark.parametrize(
    ("subject", "make"),
    [
        ("main", one_msb),
        ("site", lambda w: one_msb(1e6, limit_w=w)),
        ("north", lambda w: one_msb(1e6, buildings=(Building("north", (0,), w),))),
    ],
)
def test_a_limit_under_the_lowest_caps_leaves_no_fallback(subject, make):
    assert judged(make(20_000), "dimmer.gpu_limit_w=200") == []
    (finding,) = judged(make(19_900), "dimmer.gpu_limit_w=200")

    assert finding.startswith(f"error: {subject}: no fallback cap fits")
    assert "20 kW, 101% of its 19.9 kW" in finding


@pytest.mark.parametrize("key", ["dimmer.enabled", "dimmer.worst_case", "lease.fallback"])
def test_a_safeguard_may_be_off_only_where_nothing_can_trip(key):
    assert judged(one_msb(120_000), f"{key}=false") == []
    (finding,) = judged(one_msb(110_000), f"{key}=false")

    assert finding.startswith("error: main:")
    assert key in finding
    assert "1100 W or less" in finding


def dual_fed(board_w, level=Level.RPP, **rack):
    """The rack hangs on `a` and `b`, through a roomy panel each if they are switchboards."""
    devices = [Device("main", Level.MSB, rating_w=1e6)]
    devices += [Device(name, level, ("main",), board_w) for name in "ab"]
    feeds = ("a", "b")
    if level is Level.SB:
        devices += [Device(f"p{name}", Level.RPP, (name,), 1e6) for name in "ab"]
        feeds = ("pa", "pb")
    devices.append(Device("r", Level.RACK, feeds, gpus=100, min_cap_w=200, max_cap_w=1200, **rack))
    return Site("pair", build_tree(devices))


def test_a_panel_that_cannot_carry_its_partners_load_until_a_cap_lands_is_a_warning():
    # A panel holds 200% for 10 s, and 171% for 23 s. A cap takes 8 + 6 s.
    (finding,) = judged(dual_fed(60_000))

    assert finding.startswith("warning: a: if b is lost at full draw, it carries 120 kW, 200%")
    assert "trips in 10 s" in finding
    assert "14 s to land" in finding
    assert judged(dual_fed(70_000)) == []


def test_the_psus_that_are_left_bound_what_a_lost_feed_moves():
    assert judged(dual_fed(60_000, psus=12, psu_rating_w=11_000)) == []


def test_a_lost_switchboard_takes_its_panels_with_it():
    (finding,) = judged(dual_fed(80_000, Level.SB))

    assert finding.startswith("warning: a: if b is lost at full draw, it carries 120 kW, 150%")


def test_an_unmetered_msb_is_a_warning():
    msb = Device("main", Level.MSB, rating_w=1e6, metered=False)
    rack = Device("r", Level.RACK, ("main",), gpus=1, max_cap_w=1200)

    (finding,) = judged(Site("dark", build_tree([msb, rack])))

    assert finding.startswith("warning: main: it has no meter")


def test_unknown_hardware_is_never_accepted():
    devices = [Device("main", Level.MSB), Device("r", Level.RACK, ("main",), gpus=1)]

    assert judged(Site("bare", build_tree(devices)))[0].startswith("error: bare:")


@pytest.mark.parametrize("name", builtin_names("sites"))
def test_the_built_in_sites_are_safe(name):
    assert judged(load_site(name)) == []


def test_a_device_that_no_cap_fits_lowers_no_fallback_outside_it():
    site = small_site({"typo": (10_005, ["r"]), "sound": (100_050, ["s"])}, {})
    caps_w = dict(zip(site.tree.names, fallback_caps_w(site, None).tolist(), strict=True))

    assert (caps_w["r"], caps_w["s"]) == (200, 1000)
