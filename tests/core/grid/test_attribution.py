import msgspec
import numpy as np
import pytest

from tests.core.grid import three_jobs
from tests.core.grid.loads import START, finished, reports, run, sine, times, white
from wattkeep.core.grid.oscillation.watch import OscillationWatch
from wattkeep.model.jobs import Job
from wattkeep.model.messages.reports import JobLoads
from wattkeep.model.messages.results import Oscillation
from wattkeep.schema.settings.grid import OscillationSettings

GPU_W = 800


def domain(jobs, rate_hz=1, number=0, plant_w=0.0):
    """`jobs` gives each name its GPUs and their watts in each sample, NaN while it is not there."""
    total_w = sum(gpus * np.nan_to_num(draw_w) for gpus, draw_w in jobs.values()) + plant_w
    total_w *= 1 + white(np.random.default_rng(number), len(total_w), share=0.001)
    means_w = {name: draw_w.reshape(-1, rate_hz).mean(axis=1) for name, (_, draw_w) in jobs.items()}
    joined = []
    for second, report in enumerate(reports(total_w, rate_hz, domain=number)):
        names = [name for name in jobs if np.isfinite(means_w[name][second])]
        gpus = np.array([jobs[name][0] for name in names], np.int32)
        draw_w = np.array([means_w[name][second] for name in names], np.float32)
        key = sum(1 << list(jobs).index(name) for name in names)
        seated, none = tuple(Job(name, jobs[name][0]) for name in names), 0 * gpus
        loads = JobLoads(key, seated, gpus, none, none, draw_w, 0 * draw_w, none.astype("u1"), none)
        joined.append(msgspec.structs.replace(report, loads=loads))
    return joined


def swinging(frequency_hz, time_s, amplitude_w=150):
    return GPU_W + amplitude_w * sine(frequency_hz * time_s)


def steady(time_s):
    return GPU_W + np.random.default_rng(9).normal(0, 3, len(time_s))


def watched(seconds):
    watch = OscillationWatch(["msb"], OscillationSettings())
    for each in seconds:
        watch.step(each.tick, [each])
    return watch


def test_the_swinging_job_is_named_and_not_the_largest():
    time_s = times(300)
    seconds = domain({"big": (900, steady(time_s)), "small": (200, swinging(0.1, time_s))})
    (episode,) = finished(run(seconds))
    assert (episode.job, episode.job_share) == ("small", pytest.approx(1, abs=0.03))
    (condition,) = watched(seconds).conditions
    assert 'job "small" makes 100% of it, so give that job a power floor' in condition.summary


@pytest.mark.parametrize(("gpus", "named"), [(750, "a"), (520, None)])
def test_jobs_in_step_share_a_swing_and_only_a_dominant_one_is_named(gpus, named):
    draw_w = swinging(0.1, times(300))
    seconds = domain({"b": (1000 - gpus, draw_w), "a": (gpus, draw_w)})
    assert [each.job for each in finished(run(seconds))] == [named]
    assert list(watched(seconds).culprits) == [
        ("a", pytest.approx(150 * gpus, rel=0.05)),
        ("b", pytest.approx(150 * (1000 - gpus), rel=0.05)),
    ]


@pytest.mark.parametrize("rate_hz", [1, 10])
def test_a_swing_of_the_cooling_plant_is_not_blamed_on_the_only_job(rate_hz):
    time_s = times(300, rate_hz)
    seconds = domain({"a": (1000, steady(time_s))}, rate_hz, plant_w=5e4 * sine(0.1 * time_s))
    assert [each.job for each in finished(run(seconds))] == [None]
    assert not watched(seconds).culprits


def test_a_fast_swing_is_traced_at_its_alias_with_the_watts_that_the_meter_sees():
    time_s = times(90, 30)
    seconds = domain({"a": (500, swinging(2.3, time_s)), "b": (500, steady(time_s))}, 30)
    assert list(watched(seconds).culprits) == [("a", pytest.approx(150 * 500, rel=0.05))]


@pytest.mark.parametrize(("spread", "named"), [((600, 400), "a"), ((500, 500), None)])
def test_at_a_whole_hertz_only_the_spread_over_msbs_can_name_a_job(spread, named):
    time_s = times(60, 20)
    draws_w = swinging(2, time_s), steady(time_s)
    domains = [
        domain({"a": (gpus, draws_w[0]), "b": (1000 - gpus, draws_w[1])}, 20, number)
        for number, gpus in enumerate(spread)
    ]
    results = run(*domains)
    for subject in ("site", "msb-0", "msb-1"):
        assert [each.job for each in finished(results, subject)] == [named]


def test_a_job_at_twice_the_frequency_of_another_has_its_own_episode():
    time_s = times(600)
    seconds = domain({"a": (500, swinging(0.07, time_s)), "b": (400, swinging(0.14, time_s))})
    found = {each.job: each.frequency_hz for each in finished(run(seconds))}
    assert found == pytest.approx({"a": 0.07, "b": 0.14}, rel=0.02)


def test_the_blame_passes_to_a_job_that_takes_over_the_gpus_and_the_swing():
    time_s = times(900)
    draw_w, early = swinging(0.1, time_s), time_s < 200
    jobs = {
        "first": (500, np.where(early, draw_w, np.nan)),
        "other": (500, steady(time_s)),
        "second": (500, np.where(early, np.nan, draw_w)),
    }
    sent = [each for each in run(domain(jobs)) if isinstance(each, Oscillation)]
    assert [job for job in dict.fromkeys(each.job for each in sent) if job] == ["first", "second"]
    assert all(each.job != "first" for each in sent if each.tick > START + 216)
    assert sent[-1].job == "second"


def test_silent_seconds_do_not_hide_the_job():
    time_s = times(300)
    seconds = domain({"a": (500, steady(time_s)), "b": (500, swinging(0.1, time_s))})
    heard = [None if second % 70 == 69 else each for second, each in enumerate(seconds)]
    assert {each.job for each in finished(run(heard))} == {"b"}


def test_a_job_is_no_culprit_once_its_swing_has_stopped():
    time_s = times(400)
    seconds = domain({"a": (1000, swinging(0.1, time_s, 150 * (time_s < 250)))})
    assert [job for job, _ in watched(seconds[:250]).culprits] == ["a"]
    assert not watched(seconds).culprits


@pytest.mark.parametrize(("seed", "msb_hz"), [(0, 1), (1, 1), (1, 60), (9, 60)])
def test_three_simulated_jobs_are_told_apart(seed, msb_hz):
    outcome = three_jobs.outcome(three_jobs.trial(seed, msb_hz))
    assert len({each.job for each in outcome.episodes}) >= 2
    assert not outcome.wrong
