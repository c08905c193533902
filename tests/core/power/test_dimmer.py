"""Timelines on a bench with no noise, where the right cap can be worked out by hand."""

from dataclasses import replace

import numpy as np
import pytest

from tests.support.sites import START, Bench, settings, small_site
from wattkeep.agent.leases import Leases
from wattkeep.model.messages.commands import CapCommand
from wattkeep.model.messages.results import (
    Alert,
    CapChange,
    CapConfirmed,
    DimmerEpisode,
    HeatReached,
)
from wattkeep.model.topology.tree import build_tree

# 97% of 1,100 W a GPU is 88.5% of 1,200 W, in steps of 0.5%. That is stored as a float32.
FALLBACK_W = int(1200 * float(np.float32(0.885)))
ONE_JOB = {"job": (0, ["r1"])}


def one_rack(rating_w=110_000):
    return small_site({"msb": (rating_w, ["r1"])}, ONE_JOB)


def test_nothing_is_capped_just_under_the_trigger():
    bench = Bench(one_rack(124_000)).run(60)

    assert bench.caps == {"job": 1200}
    assert not bench.results(DimmerEpisode)


def test_cutting_starts_when_the_seven_second_mean_passes_the_trigger():
    bench = Bench(one_rack(), want_w=1000).run(20)
    bench.want_w["job"] = 1200
    bench.run(20)

    # The mean climbs 20/7 kW a second from 100 kW, and passes 106.7 kW with the third reading.
    first = bench.results(CapChange)[0]
    assert (first.tick, first.cause, first.device) == (START + 22, "overload", "msb")
    assert (first.reading_w, first.limit_w) == (108_571, 110_000)


def test_one_reading_far_over_the_limit_cuts_at_once():
    bench = Bench(one_rack(100_000), want_w=500).run(20)
    bench.want_w["job"] = 1200
    bench.run(1)

    (cut,) = bench.results(CapChange)
    assert (cut.cause, cut.reading_w) == ("step", 120_000)
    # 969 W is exact, and the bound on the slope makes the first step fall short of it.
    assert 969 <= cut.cap_w <= 969 + 0.07 * (1200 - 969)


@pytest.mark.parametrize("delay_s", [0, 3, 6, 12])
def test_the_cap_settles_without_hunting_at_any_delay(delay_s):
    bench = Bench(one_rack(), delay_s=delay_s).run(300)

    caps_w = [caps["job"] for caps in bench.commanded[delay_s + 1 :]]
    assert max(caps_w) - min(caps_w) <= 10
    assert 0.95 * 110_000 <= bench.power_w["msb"][-1] <= 0.97 * 110_000


def test_where_the_cap_does_not_bind_the_cut_starts_from_the_draw():
    bench = Bench(one_rack(70_000), want_w=670).run(20)
    bench.want_w["job"] = 700
    bench.run(15)

    assert 678 < bench.results(CapChange)[0].cap_w < 700
    assert bench.caps["job"] == pytest.approx(678, abs=1)


def test_without_host_telemetry_the_racks_draw_stands_for_the_cap():
    bench = Bench(one_rack(), hosts_report=False).run(120)

    assert {caps["job"] for caps in bench.commanded[3:]} == {1062}


def test_only_jobs_under_the_device_are_cut_and_a_job_is_cut_everywhere():
    domains = {"tight": (220_000, ["r1", "r2"]), "loose": (400_000, ["r3", "r4"])}
    jobs = {"wide": (0, ["r1", "r3"]), "top": (9, ["r2"]), "apart": (-5, ["r4"])}
    bench = Bench(small_site(domains, jobs)).run(60)

    assert (bench.caps["top"], bench.caps["apart"]) == (1200, 1200)
    assert bench.power_w["r3"][-1] == bench.power_w["r1"][-1] < 94_000


def test_a_second_device_stays_under_its_limit_when_the_first_clears():
    domains = {"first": (200_000, ["r1", "r2"]), "second": (110_000, ["r3"])}
    bench = Bench(small_site(domains, {"wide": (0, ["r1", "r3"]), "top": (9, ["r2"])}), delay_s=6)
    held_w = bench.run(100).caps["wide"]
    bench.want_w["top"] = 300
    bench.run(300)

    assert held_w < 750
    assert max(bench.power_w["second"][100:]) <= 0.97 * 110_000
    assert bench.caps["wide"] > 1040


def test_release_is_gradual_and_ends_uncapped():
    bench = Bench(small_site({"m": (200_000, ["r1", "r2"])}, {"a": (0, ["r1"]), "b": (9, ["r2"])}))
    bench.run(60).want_w["b"] = 300
    bench.run(320)

    steps_w = np.diff([caps["a"] for caps in bench.commanded[60:]])
    assert (steps_w.min(), steps_w.max()) == (0, 48)
    assert np.diff(np.flatnonzero(steps_w)).min() >= 7
    assert bench.results(CapChange)[-1].cap_w is None
    assert [episode.end is None for episode in bench.results(DimmerEpisode)] == [True, False]


def test_a_job_whose_own_draw_falls_is_let_go_once_its_worst_load_is_forgotten():
    bench = Bench(one_rack()).run(60)
    held_w = bench.caps["job"]
    bench.want_w["job"] = 500

    assert bench.run(115).caps["job"] == held_w
    assert bench.run(60).caps["job"] == 1200
    assert min(caps["job"] for caps in bench.commanded) == held_w


def test_a_step_seen_without_host_telemetry_is_cut_no_deeper_than_it_needs():
    bench = Bench(one_rack(100_000), want_w=500, hosts_report=False).run(20)
    bench.want_w["job"] = 1200

    # 960 W is exact, and the bound on the slope may overstate the 700 W step by 5%.
    assert 925 <= min(caps["job"] for caps in bench.run(60).commanded) <= 960


def test_a_cut_is_confirmed_when_hosts_report_it():
    bench = Bench(one_rack(), delay_s=4).run(10)

    confirmed = bench.results(CapConfirmed)[0]
    assert (confirmed.decided, confirmed.tick) == (START, START + 5)


def test_with_every_job_at_its_floor_it_pages_and_names_what_to_pause():
    jobs = {"batch": (0, ["r1"], False, 900), "prod": (9, ["r2"], False, 1100)}
    bench = Bench(small_site({"msb": (150_000, ["r1", "r2"])}, jobs)).run(60)

    (page,) = bench.results(Alert, rule="caps-exhausted")
    assert bench.caps == {"batch": 900, "prod": 1100}
    assert page.severity == "critical"
    assert page.summary.endswith("Pause batch.")


def test_a_long_overload_is_one_alert_that_resolves_once():
    bench = Bench(one_rack(), "dimmer.enabled=false").run(1200)
    bench.want_w["job"] = 500
    bench.run(60)

    fired, resolved = bench.results(Alert, rule="overload")
    assert (fired.end, resolved.id) == (None, fired.id)
    assert resolved.end == pytest.approx(START + 1200, abs=7)
    assert bench.caps["job"] == 1200


def test_a_missing_rack_counts_at_its_limit_when_the_meter_is_out_too():
    site = small_site({"msb": (200_000, ["r1", "r2"])}, {"a": (0, ["r1"]), "b": (9, ["r2"])})
    bench = Bench(site, want_w=900).run(20)
    bench.mute = {"msb", "r2"}
    bench.run(30)

    # 192 kW less the 120 kW that r2 may be drawing.
    assert bench.caps["a"] == pytest.approx(720, abs=20)
    assert bench.results(CapChange)[0].cause == "blind"


def test_no_cap_rises_while_a_reading_behind_it_is_missing():
    site = small_site({"msb": (200_000, ["r1", "r2"])}, {"a": (0, ["r1"]), "b": (9, ["r2"])})
    bench = Bench(site).run(60)
    held_w = bench.caps["a"]
    bench.mute, bench.want_w["b"] = {"msb", "r1"}, 300

    assert bench.run(120).caps["a"] <= held_w
    bench.mute = set()
    assert bench.run(30).caps["a"] > held_w


@pytest.mark.parametrize("how", ["empty frames", "no frames"])
def test_a_silent_domain_holds_its_caps_and_then_takes_the_fallback(how):
    domains = {"quiet": (220_000, ["r1", "r2"]), "other": (400_000, ["r3"])}
    jobs = {"low": (0, ["r1"]), "top": (9, ["r2"]), "apart": (0, ["r3"])}
    bench = Bench(small_site(domains, jobs)).run(60)
    before = bench.caps
    if how == "no frames":
        bench.lost = {0}
    else:
        bench.mute = {"quiet", "r1", "r2"}

    assert bench.run(10).caps == before
    assert bench.run(1).caps == before | {"top": FALLBACK_W}
    assert [alert.subject for alert in bench.results(Alert, rule="no-data")] == ["quiet"]


def test_a_limit_on_the_site_is_held_like_any_other():
    domains = {"m1": (400_000, ["r1"]), "m2": (400_000, ["r2"])}
    site = small_site(domains, {"low": (0, ["r1"]), "top": (9, ["r2"])}, limit_w=220_000)
    bench = Bench(site).run(60)

    assert bench.caps["top"] == 1200
    assert 0.95 <= (bench.power_w["m1"][-1] + 120_000) / 220_000 <= 0.97
    assert bench.results(CapChange)[0].device == "site"


def test_commands_are_leased_from_the_frame_and_carry_the_fallback():
    (command,) = Bench(one_rack()).run(1).results(CapCommand)

    assert (command.expires, command.origin) == (START + 20, "live")
    assert command.fallback_w.tolist() == [FALLBACK_W]


def test_the_heat_of_hidden_peaks_is_told_when_the_trip_curve_says():
    bench = Bench(one_rack(100_000), "dimmer.enabled=false", want_w=500).run(7)
    for second in range(200):
        bench.want_w["job"] = 1050 if second % 7 < 5 else 500
        bench.run(1)

    # It trips after 600 s at 105%. A tenth of that takes 12 steps, and cooling adds three seconds.
    (alert,) = bench.results(Alert, rule="breaker-heat")
    assert alert.tick - START - 7 == pytest.approx(12 * 7 + 3, abs=2)
    assert not bench.results(Alert, rule="overload")


def test_a_job_that_pauses_keeps_the_cap_that_it_needs_when_it_returns():
    bench = Bench(one_rack()).run(60)
    for want_w, seconds in [(300, 60), (1200, 100)] * 2:
        bench.want_w["job"] = want_w
        bench.run(seconds)

    assert 0.967 * 110_000 <= max(bench.power_w["msb"][60:]) <= 0.97 * 110_000


def test_with_no_memory_that_cap_rises_in_the_pause_and_overloads_after_it():
    bench = Bench(one_rack(), "dimmer.memory_s=0").run(60)
    for want_w, seconds in [(300, 60), (1200, 10)]:
        bench.want_w["job"] = want_w
        bench.run(seconds)

    assert max(bench.power_w["msb"][60:]) == 120_000


@pytest.mark.parametrize(
    ("setting", "own", "line"), [(0.01, 0, 0.985), (0.005, 0, 0.99), (0.005, 0.03, 0.965)]
)
def test_auto_holds_the_worst_second_under_what_the_meter_can_vouch_for(setting, own, line):
    site = one_rack()
    board, rack = site.tree.devices
    site = replace(site, tree=build_tree([replace(board, accuracy=own), rack]))
    bench = Bench(site, "dimmer.trigger=auto", f"sensors.meter_accuracy={setting}")
    for second in range(300):
        bench.want_w["job"] = 1200 if second % 7 < 5 else 500
        bench.run(1)

    assert line - 0.003 <= max(bench.power_w["msb"][60:]) / 110_000 <= line


def test_auto_falls_back_to_97_percent_while_the_meter_is_out():
    bench = Bench(one_rack(), "dimmer.trigger=auto").run(60)
    assert bench.power_w["msb"][-1] > 0.98 * 110_000
    bench.mute = {"msb"}

    assert 0.96 <= bench.run(30).power_w["msb"][-1] / 110_000 <= 0.97
    bench.mute = set()
    assert bench.run(60).power_w["msb"][-1] > 0.98 * 110_000


def test_idle_gpus_wait_at_a_cap_that_the_breaker_bears_until_a_cut_could_land():
    site = small_site({"msb": (180_000, ["r1", "r2"])}, {"busy": (0, ["r1"]), "idle": (0, ["r2"])})
    bench = Bench(site, want_w=140)
    bench.want_w["busy"] = 1200
    bench.run(30)

    # A tenth of a trip in 74 s is a load of 104.1%, which leaves 67.4 kW. Less the slope's 5%,
    # that is 642 W, and caps go in steps of 48 W.
    assert bench.caps == {"busy": 1200, "idle": 624}
    assert {each.cause for each in bench.results(CapChange)} == {"start"}
    bench.want_w["idle"] = 1200
    assert bench.run(200).caps["idle"] == pytest.approx(872, abs=48)
    assert max(bench.power_w["msb"][30:]) <= 1.041 * 180_000


def test_a_site_with_room_for_every_gpu_has_no_start_cap():
    assert not Bench(one_rack(118_000), want_w=140).run(30).results(CapChange)


def test_the_whole_heat_of_an_overload_is_told_each_minute_and_at_its_end():
    bench = Bench(one_rack(100_000), "dimmer.enabled=false", want_w=1050).run(150)
    bench.want_w["job"] = 500

    # It trips after 600 s at 105%.
    told = [(each.tick - START, each.heat) for each in bench.run(60).results(HeatReached)]
    assert told == [(59, pytest.approx(0.1)), (119, pytest.approx(0.2)), (149, pytest.approx(0.25))]


def test_a_limit_on_the_site_has_its_margin_in_the_fallback_too():
    domains = {"m1": (400_000, ["r1"]), "m2": (400_000, ["r2"])}
    site = small_site(domains, {"job": (0, ["r1", "r2"])}, limit_w=220_000)

    assert Bench(site).run(1).results(CapCommand)[0].fallback_w.tolist() == [FALLBACK_W]


def test_a_job_that_follows_a_capped_one_starts_at_the_fallback():
    command = Bench(one_rack()).run(30).results(CapCommand)[-1]
    leases = Leases([], 1200, 1000, command.tick, settings().lease)
    leases.accept(command, command.tick)

    leases.follow(["next"], 1200, 1000)

    assert leases.caps(command.tick).tolist() == [FALLBACK_W]


def test_a_job_that_idles_in_one_domain_and_works_in_another_is_not_held_at_a_start_cap():
    domains = {"tight": (70_000, ["r1"]), "loose": (400_000, ["r2"])}
    bench = Bench(small_site(domains, {"job": (0, ["r1", "r2"])}))
    bench.rack_want_w = {"r1": 150}

    assert bench.run(120).caps == {"job": 1200}
