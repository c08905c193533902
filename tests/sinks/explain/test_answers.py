"""Timelines on the noiseless bench, stored as a run and then explained."""

import asyncio
import json
import sqlite3
from contextlib import closing

import msgspec
import numpy as np
import pytest

from tests.support import runs
from tests.support.sites import START, Bench, settings, small_site
from wattkeep.model.messages.commands import Curtail, Freeze
from wattkeep.model.messages.frames import Origin, Throttle
from wattkeep.model.messages.reports import Cause
from wattkeep.model.messages.results import Table
from wattkeep.store.reading import open_run
from wattkeep.store.writing import RunWriter
from wattkeep_sinks.views.explain import answers, listings, wording


@pytest.fixture
def keep(tmp_path):
    def stored(bench, *overrides, origin=Origin.LIVE):
        async def write():
            writer = RunWriter(tmp_path, bench.site, settings(*overrides), origin, "bench")
            await writer.start()
            outputs = [*bench.outputs, *bench.pipeline.finish()]
            writer.offer([each for each in outputs if isinstance(each, Table)])
            await writer.close()

        asyncio.run(write())
        return open_run(tmp_path)

    return stored


def explain(run, job="job", second=None):
    """The answer after a trip through JSON, and all its words."""
    answer = answers.explain_job(run, job, None if second is None else START + second)
    answer = json.loads(json.dumps(answer, allow_nan=False))
    lines = [line.text for line in wording.sentences(answer)]
    return answer, " ".join([wording.headline(answer), *lines, *wording.notes(answer)])


def one_rack(rating_w=110_000):
    return small_site({"msb": (rating_w, ["r1"])}, {"job": (0, ["r1"])})


def overload(*overrides, **options):
    """The 7 s mean passes 97% of 110 kW at second 22, with (4 × 100 + 3 × 120) / 7 kW."""
    bench = Bench(one_rack(), *overrides, want_w=1000, **options).run(20)
    bench.want_w["job"] = 1200
    return bench.run(40)


def made(folder, *results):
    return runs.make_run(folder, [*(runs.power(second, 900) for second in range(100)), *results])


def test_a_cut_names_its_device_reading_threshold_and_confirmation(keep):
    answer, words = explain(keep(overload(delay_s=3)), second=22)

    cut = answer["cap"]["cut"]
    assert (cut["device"], cut["reading_w"], cut["threshold_w"]) == ("msb", 108_571, 106_700)
    assert cut["confirmation"]["after_s"] == 4
    assert "108.6 kW, over the trigger of 106.7 kW (97% of its limit of 110 kW)" in words
    assert "the only job under msb" in words
    assert "Not by the end of the record" in words


def test_the_threshold_follows_the_settings_of_the_run(keep):
    answer, _ = explain(keep(overload("dimmer.trigger=0.95"), "dimmer.trigger=0.95"))

    assert answer["cap"]["cut"]["threshold_w"] == 104_500


def test_a_step_is_held_against_the_fast_trigger(keep):
    bench = Bench(one_rack(100_000), want_w=500).run(20)
    bench.want_w["job"] = 1200

    answer, words = explain(keep(bench.run(10)), second=20)

    assert answer["cap"]["cut"]["threshold_w"] == 110_000
    assert "read 120 kW, over the fast trigger" in words


def test_the_fast_trigger_of_a_rack_is_its_limit(tmp_path):
    cut = msgspec.structs.replace(runs.cap(5, "job", 900), cause=Cause.STEP, device="rack-1")

    answer, _ = explain(made(tmp_path, cut, runs.job_power(0, "job", 900)))

    assert answer["cap"]["cut"]["threshold_w"] == 1000


def test_a_curtailment_is_held_against_the_ordered_line(keep):
    order = Curtail(START + 10, 90_000, START + 40, START + 200, 10_000)
    bench = Bench(one_rack(200_000)).run(10).run(80, [order])

    answer, words = explain(keep(bench), second=80)

    assert answer["cap"]["cut"]["cause"] == "curtailment"
    assert answer["cap"]["cut"]["threshold_w"] == pytest.approx(0.995 * 90_000, abs=1)
    assert "the line that holds the curtailment, then at 89.55 kW" in words


def test_a_gradual_release_leads_back_to_its_cut(keep):
    site = small_site({"msb": (200_000, ["r1", "r2"])}, {"job": (0, ["r1"]), "top": (9, ["r2"])})
    bench = Bench(site).run(60)
    bench.want_w["top"] = 300
    caps_w = [caps["job"] for caps in bench.run(320).commanded[3:]]
    rise = next(second for second in range(180, 300) if caps_w[second] > caps_w[second - 1])

    answer, words = explain(keep(bench), second=rise)

    cap = answer["cap"]
    assert (cap["easing"], cap["cap_w"]) == (True, caps_w[rise])
    assert (cap["cut"]["device"], cap["cut"]["cap_w"]) == ("msb", min(caps_w))
    assert cap["stretch"]["duration_s"] == caps_w.index(1200, 60)
    assert answer["hosts"]["slowed_by"] == []
    assert "The cap rose to" in words


def test_gpu_hours_lost_are_the_sum_over_every_second(keep):
    bench = overload()
    caps_w = [caps["job"] for caps in bench.commanded[3:]]
    lost = sum(100 * (1 - bench.site.platform.speed(cap_w)) for cap_w in caps_w) / 3600

    answer, words = explain(keep(bench))

    assert answer["modelled_gpu_hours_lost"] == pytest.approx(lost)
    assert answer["cap"]["cap_w"] == min(caps_w)
    assert "Modelled, not measured" in words


@pytest.fixture
def two_jobs(keep):
    site = small_site({"msb": (230_000, ["r1", "r2"])}, {"high": (9, ["r1"]), "low": (1, ["r2"])})
    return keep(Bench(site).run(30))


def test_the_cut_job_is_set_against_the_others_under_the_device(two_jobs):
    answer, words = explain(two_jobs, "low")

    assert "priority 1, and 100 of the 200 GPUs under msb" in words
    assert "At higher priorities, high was not cut" in words
    neighbours, _ = listings.job_listings(answer)
    assert neighbours.rows[1] == ("high", "9", "100", "-", "200 W")


def test_a_spared_job_learns_who_gave_instead(two_jobs):
    answer, words = explain(two_jobs, "high", 20)

    assert answer["state"] == "uncapped"
    assert "msb capped low (priority 1), and asked nothing of this job (priority 9)" in words
    assert explain(two_jobs, "high")[0]["state"] == "never_capped"


def test_jobs_are_listed_most_affected_first(two_jobs):
    jobs = answers.list_jobs(two_jobs, START + 20)["jobs"]

    assert [(job["job"], job["capped_s"]) for job in jobs] == [("low", 30), ("high", 0)]
    assert [job["cap_w"] for job in jobs] == [jobs[0]["min_cap_w"], None]


def test_a_run_with_no_record_of_neighbours_claims_nothing_about_them(two_jobs):
    with closing(sqlite3.connect(two_jobs.path / "run.db")) as database:
        database.execute("DROP TABLE job_device")

    assert "does not record which other jobs" in explain(two_jobs, "low")[1]


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ({"delay_s": 30}, "late"),
        ({"delay_s": 100}, "never"),
        ({"hosts_report": False}, "not_reported"),
    ],
)
def test_hosts_that_do_not_confirm_in_time_are_told_apart(keep, options, status):
    answer, words = explain(keep(overload(**options)), second=45)

    assert answer["cap"]["first_cut"]["confirmation"]["status"] == status
    assert ("hosts were not applying that" in words) == (status != "not_reported")


def test_hosts_are_not_blamed_while_a_cut_is_on_its_way(keep):
    answer, words = explain(keep(Bench(one_rack(100_000), delay_s=6).run(4)))

    assert answer["cap"]["cut"]["confirmation"]["status"] == "run_ended"
    assert "not applying" not in words


def test_a_replay_says_that_no_cap_was_applied(keep):
    _, words = explain(keep(overload(), origin=Origin.REPLAYED))

    assert "would have been capped" in words
    assert "no cap was really applied" in words
    assert "Hosts reported" not in words


def test_with_dimmer_off_it_says_so(keep):
    run = keep(overload("dimmer.enabled=false"), "dimmer.enabled=false")

    _, words = explain(run, second=40)

    assert "wattkeep did not cap job" in words
    assert "Dimmer was off" in words


def test_a_freeze_is_named_beside_the_cap_that_it_holds(keep):
    bench = overload()
    bench.run(20, [Freeze(bench.tick)])

    assert "Caps are frozen" in explain(keep(bench), second=70)[1]


def test_a_silent_domain_is_no_data_and_then_a_fallback(keep):
    bench = Bench(small_site({"msb": (110_000, ["r1"])}, {"job": (0, ["r1"])}), want_w=900).run(20)
    bench.lost.add(0)
    run = keep(bench.run(30))

    assert explain(run, second=25)[0]["state"] == "no_data"
    assert "msb had been silent too long" in explain(run, second=45)[1]


@pytest.mark.parametrize(
    ("fields", "reason", "phrase"),
    [
        ({"throttle": np.array([Throttle.THERMAL], np.uint8)}, "thermal", "thermal limit"),
        ({"throttle": np.array([Throttle.BRAKE], np.uint8)}, "power_brake", "power brake"),
        ({"applied_w": runs.f32(700)}, "lower_limit", "a lower limit than wattkeep set"),
    ],
)
def test_an_uncapped_job_learns_what_else_slowed_it(tmp_path, fields, reason, phrase):
    slowed = msgspec.structs.replace(runs.job_power(10, "job", 700), **fields)
    run = made(tmp_path, runs.job_power(0, "job", 900), slowed)

    answer, words = explain(run)

    assert (answer["at"], answer["state"]) == ("2027-01-15T08:00:10Z", "uncapped")
    assert answer["hosts"]["slowed_by"] == [reason]
    assert phrase in words
    assert explain(run, second=5)[0]["hosts"]["slowed_by"] == []


def test_a_job_that_ends_is_released_and_then_not_running(tmp_path):
    caps = runs.cap(2, "job", 900), runs.cap(10, "job", None)
    run = made(tmp_path, *caps, runs.job_power(0, "job", 900), runs.job_power(20, "other", 900))

    assert "At 08:00:10, as the job ended" in explain(run, second=9)[1]
    assert explain(run, second=10)[0]["state"] == "not_running"


def test_a_staged_start_is_laid_to_the_grid_and_not_to_a_device_or_the_hosts(tmp_path):
    no_device = {"device": None, "reading_w": None, "limit_w": None}
    start = msgspec.structs.replace(runs.cap(5, "job", 400), cause=Cause.RAMP, **no_device)
    climb = msgspec.structs.replace(
        start, tick=runs.T0 + 8, cap_w=500, previous_w=400, cause=Cause.RELEASE
    )
    run = made(tmp_path, runs.job_power(0, "job", 390), start, climb)

    answer, words = explain(run, second=runs.T0 + 9 - START)

    assert "the job was new, so it started at a low cap" in words
    assert "rose to 500 W at 08:00:08, at the grid profile's ramp" in words
    assert answer["cap"]["cut"]["confirmation"]["status"] == "already_applied"
    assert next(listings.job_listings(answer)).rows[0][3] == "grid: ramp"


@pytest.fixture
def floored(tmp_path):
    changes = [(10, 800, "start"), (20, 700, "release"), (30, 600, "release")]
    changes += [(40, 750, "swing"), (50, 0, "shed")]
    floors = [runs.floor(second, "job", *change) for second, *change in changes]
    return made(tmp_path, *(runs.job_power(s, "job", 900) for s in range(0, 100, 10)), *floors)


@pytest.mark.parametrize(
    ("second", "said"),
    [
        (None, "Its first was 800 W a GPU, from 08:00:10: a new job that is large enough"),
        (9, "None then. Its first was 800 W"),
        (35, "600 W a GPU since 08:00:30: the floor came down"),
        (40, "750 W a GPU since 08:00:40: the site swung by 14 MW peak to peak"),
        (60, "None since 08:00:50: the floor was shed"),
    ],
)
def test_an_answer_says_which_floor_stood_and_why(floored, second, said):
    assert said in explain(floored, second=second and runs.T0 + second - START)[1]


def test_floors_are_listed_with_one_row_for_each_run_of_a_cause(floored):
    (listing,) = listings.job_listings(explain(floored)[0])

    assert [row[1] for row in listing.rows] == ["800 W", "700 W to 600 W", "750 W", "none"]
    assert listings.jobs_listing(answers.list_jobs(floored)).rows[0][-1] == "floor up to 800 W"


def test_a_run_from_before_grid_control_is_still_explained(tmp_path):
    run = made(tmp_path, runs.job_power(0, "job", 900), runs.cap(5, "job", 900))
    run = runs.before_grid_control(run)

    answer, _ = explain(run)

    assert (answer["state"], answer["floors"], answer["floor"]) == ("capped", [], None)
    assert answers.list_jobs(run)["jobs"][0]["max_floor_w"] is None


def test_a_slurm_job_can_be_asked_for_by_its_id_alone(keep):
    jobs = {"train#4711": (0, ["r1"]), "eval#711": (9, ["r2"])}
    run = keep(Bench(small_site({"msb": (200_000, ["r1", "r2"])}, jobs)).run(30))

    assert [explain(run, job)[0]["job"] for job in ("4711", "711")] == [*jobs]
