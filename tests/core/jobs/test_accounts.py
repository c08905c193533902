"""Timelines of one domain's reports, with sums worked out by hand."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wattkeep.core.jobs import accounts
from wattkeep.core.jobs.accounts import JobAccounts
from wattkeep.core.power.domain_reports import DomainReports
from wattkeep.model.jobs import Job, digest
from wattkeep.model.messages.frames import JobProgress, Origin, Throttle
from wattkeep.model.messages.reports import DomainReport, JobLoads
from wattkeep.schema.settings import Settings
from wattkeep.schema.site.loading import load_site
from wattkeep.schema.site_config import SiteConfig
from wattkeep.wire.snapshots import open_snapshot, pack_snapshot, seal_snapshot
from wattkeep_sinks.summary.job_totals import TIMES, LatestJobTotals

ROW = load_site("row")
TERMS = "jobs.checkpoint_s=30", "jobs.restart_s=10", "jobs.stall_s=20", "jobs.return_s=100"
WORK, IDLE, GONE, SILENT, GAP = {}, {"draw_w": 140}, {"name": "other"}, {"coverage": 0}, None
SPARES = "jobs.spares=8/72"


def report(tick, name="job", gpus=72, draw_w=1000, throttle=0, coverage=1, read=None, told=()):
    def one(value, kind=np.int32):
        return np.array([value], kind)

    loads = JobLoads(
        *(digest(f"{name}{gpus}".encode()), (Job(name, gpus),), one(gpus), one(200), one(1200)),
        *(one(draw_w, np.float32), one(1200, np.float32), one(throttle, np.uint8), one(1200)),
        *(one(each, np.float32) for each in read or ()),
    )
    return DomainReport(tick, 0, Origin.SIMULATED, 0.0, 0, coverage, 1.0, loads, progress=told)


def play(timeline, *overrides, floor_w=0, restore=False):
    chosen = Settings().with_overrides([*TERMS, *overrides])
    board, books = DomainReports(ROW, chosen.dimmer), JobAccounts(ROW, chosen)
    results, seconds = [], [state for span_s, state in timeline for _ in range(span_s)]
    for tick, state in enumerate(seconds):
        if state is GAP:
            continue
        if restore and tick % 13 == 0:
            packed = pack_snapshot(SiteConfig(ROW, chosen), books.snapshot())
            books = JobAccounts(ROW, chosen)
            books.restore(open_snapshot(seal_snapshot(packed))[1])
        loads = (given := report(tick, **state)).loads
        board.take(tick, {0: given})
        results += books.step(
            tick, board, loads.draw_w, loads.throttle, np.array([floor_w]), 1, given.progress
        )
    latest = LatestJobTotals()
    for each in (*results, *books.finish()):
        latest.add(each)
    return [each for each in latest.figures() if each["job"] == "job"], books


def times(timeline, *overrides):
    (job,), _ = play(timeline, *overrides)
    return tuple(job[key] for key in (*TIMES, "interruptions"))


CASES = {
    "a pause": ([(19, IDLE)], (119, 0, 0, 0, 0)),
    "a slow checkpoint": ([(50, {"draw_w": 360})], (150, 0, 0, 0, 0)),
    "a deep cap": ([(50, {"draw_w": 150, "throttle": Throttle.CAP})], (150, 0, 0, 0, 0)),
    "a stall": ([(25, IDLE)], (90, 10, 10, 15, 1)),
    "a requeue": ([(15, GONE)], (80, 10, 10, 15, 1)),
    "a requeue and a load": ([(15, GONE), (4, IDLE)], (84, 10, 10, 15, 1)),
    "a moment's absence": ([(2, GONE)], (102, 0, 0, 0, 0)),
    "lost GPUs": ([(25, IDLE | {"gpus": 64})], (80, 10, 10, 25, 1)),
    "going on with fewer": ([(50, {"gpus": 64})], (130, 10, 10, 0, 1)),
    "a fault in the restart": ([(15, GONE), (5, WORK), (15, GONE)], (80, 10, 15, 30, 2)),
    "silence": ([(50, IDLE | SILENT)], (100, 0, 0, 0, 0)),
    "a gap": ([(50, GAP)], (100, 0, 0, 0, 0)),
}


@pytest.mark.parametrize("case", CASES)
def test_between_40_and_60_seconds_of_work(case):
    middle, expected = CASES[case]
    assert times([(40, WORK), *middle, (60, WORK)]) == expected


def test_starting_growing_and_ending_are_no_interruptions():
    timeline = (30, IDLE), (20, {"gpus": 36}), (20, WORK), (15, IDLE | {"gpus": 8}), (50, GONE)
    assert times(timeline) == (55, 0, 0, 30, 0)


def test_spares_cover_a_loss_up_to_their_number_and_cost_gpu_time():
    (job,), _ = play([(40, WORK), (60, {"gpus": 64})], SPARES)
    assert (job["interruptions"], job["spare_gpus"], job["effective_share"]) == (0, 8, 1)
    assert job["effective_gpu_share"] == pytest.approx(64 / 72)
    assert times([(40, WORK), (60, {"gpus": 63})], SPARES) == (80, 10, 10, 0, 1)


def test_a_job_that_stalls_as_it_takes_a_spare_restarts_without_waiting_for_a_repair():
    timeline = (40, WORK), (20, IDLE | {"gpus": 68}), (60, {"gpus": 68})
    assert times(timeline, SPARES) == (90, 10, 10, 10, 1)
    assert times(timeline) == (80, 10, 10, 20, 1)


def test_energy_holds_only_what_was_read_and_says_how_much_that_was():
    half = {"draw_w": 1200, "read": (36, 36_000)}
    (job,), _ = play([(10, WORK), (10, half), (10, SILENT), (10, GAP), (10, WORK)])
    assert job["energy_kwh"] == pytest.approx(25 * 72_000 / 3.6e6)
    assert (job["energy_coverage"], job["time_coverage"]) == (0.5, 0.6)


def test_a_job_that_was_never_read_is_unknown():
    (job,), _ = play([(30, SILENT), (15, GONE), (30, SILENT)])
    assert [job[key] for key in ("energy_kwh", "interruptions", "effective_share")] == [None] * 3


def test_a_job_that_draws_only_its_floor_may_or_may_not_be_working():
    (job,), _ = play([(30, WORK), (10, {"draw_w": 800})], floor_w=800)
    assert (job["effective_s"], job["time_coverage"], job["energy_coverage"]) == (30, 0.75, 1)


def test_a_name_that_returns_too_late_is_a_new_job():
    jobs, _ = play([(40, WORK), (101, GONE), (20, WORK)])
    assert [(job["effective_s"], job["interruptions"]) for job in jobs] == [(40, 0), (20, 0)]


def test_churn_leaves_only_recent_jobs_and_no_more_than_a_fixed_number(monkeypatch):
    churn = [(1, {"name": f"job-{i}"}) for i in range(400)]
    assert len(play(churn)[1].snapshot().fields["gone"]) == 101
    monkeypatch.setattr(accounts, "GONE_KEPT", 30)
    assert len(play(churn)[1].snapshot().fields["gone"]) == 30


STATES = WORK, IDLE, GONE, SILENT, GAP, {"gpus": 60}, IDLE | {"gpus": 60}, {"gpus": 66}


@settings(max_examples=40)
@given(st.lists(st.tuples(st.integers(1, 30), st.sampled_from(STATES)), max_size=8))
def test_every_second_is_booked_once_whatever_the_rollup_and_the_snapshots(middle):
    timeline, terms = [(5, WORK), *middle, (1, WORK)], (SPARES, "jobs.return_s=1h")
    (job,), _ = play(timeline, *terms, "results.rollup_s=1")
    assert [job] == play(timeline, *terms, "results.rollup_s=1h", restore=True)[0]
    seen_s = sum(job[key] for key in TIMES)
    assert seen_s / job["time_coverage"] == pytest.approx(sum(span_s for span_s, _ in timeline))


def told(step_s=2.0, saved_at=0, floor_w=0):
    return {"told": (JobProgress("job", step_s, 15, saved_at, floor_w),)}


@pytest.mark.parametrize("restore", [False, True])
def test_an_interruption_loses_the_work_since_the_checkpoint_that_the_job_told_of(restore):
    timeline = [(22, told()), (78, told(saved_at=20)), (25, IDLE), (10, told())]

    (job,), _ = play(timeline, restore=restore)

    assert [job[key] for key in TIMES] == [30, 80, 10, 15]


def test_under_a_floor_only_the_jobs_own_steps_count_as_training():
    filled = {"draw_w": 800}
    (job,), _ = play([(60, told(floor_w=800) | filled), (40, told(0, floor_w=800) | filled)])

    assert (job["effective_s"], job["time_coverage"]) == (60, 0.6)
