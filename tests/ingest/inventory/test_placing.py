from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from wattkeep.ingest.inventory.jobs import JobRecord, place_jobs
from wattkeep.model.jobs import LOWEST_PRIORITY, Job
from wattkeep.schema.documents import parse_document
from wattkeep.schema.site.loading import build_site

TEXT = """\
name: lab
platform: h100
devices:
  - {name: m1, level: msb, rating: 1MW}
  - {name: m2, level: msb, rating: 1MW}
  - {name: r1, level: rack, parent: m1, hosts: "g[1-4]"}
  - {name: r2, level: rack, parent: m1}
  - {name: r3, level: rack, parent: m2, hosts: "g[5-8]"}
job_classes:
  - {qos: High, partition: train, priority: 100, pretraining: true, min_cap: 400W}
  - {qos: high, priority: 50}
"""
SITE = build_site(parse_document(TEXT, "lab.yaml"))


def slots(*records, at=0):
    reports = []
    rows = [
        (placement.jobs[job].name, SITE.tree.names[first + rack], gpus)
        for first, placement in zip(
            SITE.tree.heads, place_jobs(SITE, records, at, reports.append), strict=True
        )
        for job, rack, gpus in zip(placement.job, placement.rack, placement.gpus, strict=True)
    ]
    return rows, reports


def test_a_job_spans_domains_and_the_rest_of_each_rack_has_the_lowest_priority():
    record = JobRecord("a", 5, hosts={"g1": None, "g2.example.org": 3, "g5": None})

    first, second = place_jobs(SITE, [record], 0)

    assert slots(record) == (
        [
            ("a", "r1", 11),
            ("unknown@r1", "r1", 21),
            ("unknown@r2", "r2", 32),
            ("a", "r3", 8),
            ("unknown@r3", "r3", 24),
        ],
        [],
    )
    assert first.jobs[0] == second.jobs[0] == Job("a", 19, 5)
    assert first.jobs[1] == Job("unknown@r1", 21, LOWEST_PRIORITY)


def test_with_no_jobs_the_placements_are_the_sites_own():
    assert [each.key for each in place_jobs(SITE, [], 0)] == [each.key for each in SITE.placements]


def test_a_job_runs_from_its_start_until_just_before_its_end():
    record = JobRecord("a", racks={"r1": None}, start=10, end=20)

    holders = [slots(record, at=at)[0][0][0] for at in (9, 10, 19, 20)]

    assert holders == ["unknown@r1", "a", "a", "unknown@r1"]


def test_jobs_that_state_no_number_share_what_is_left_of_a_host():
    records = [JobRecord(name, hosts={"g1": n}) for name, n in (("a", None), ("b", None), ("c", 2))]

    rows, reports = slots(*records)

    assert (rows[:3], reports) == ([("a", "r1", 3), ("b", "r1", 3), ("c", "r1", 2)], [])


def test_strangers_and_crowded_racks_are_reported_and_the_higher_priority_keeps_its_gpus():
    low = JobRecord("low", 1, hosts={"x1": 8}, racks={"r2": 20, "r9": 1})

    rows, reports = slots(low, JobRecord("high", 2, racks={"r2": 20}))

    assert rows[1:3] == [("high", "r2", 20), ("low", "r2", 12)]
    for report, words in zip(reports, ("1 host (x1)", "1 rack (r9)", "1 rack (r2)"), strict=True):
        assert words in report


def test_the_first_class_that_matches_sets_the_terms():
    queues = {"a": ("high", "train"), "b": ("high", "debug"), "c": ("low", "train"), "d": None}
    records = [JobRecord(name, hosts={"g1": 1}, queue=queue) for name, queue in queues.items()]

    jobs = place_jobs(SITE, records, 0)[0].jobs

    assert jobs[:4] == (Job("a", 1, 100, True, 400), Job("b", 1, 50), Job("c", 1), Job("d", 1))


COUNTS = st.none() | st.integers(0, 40)
RECORDS = st.builds(
    JobRecord,
    name=st.sampled_from(["a", "a~2", "b", "unknown@r1"]),
    priority=st.integers(0, 2),
    hosts=st.dictionaries(st.sampled_from(["g1", "g2", "g5", "r2", "x"]), COUNTS),
    racks=st.dictionaries(st.sampled_from(["r1", "r2", "r3", "m1"]), COUNTS),
)


@given(st.lists(RECORDS, max_size=6))
def test_every_gpu_is_in_one_slot_and_every_name_means_one_job(records):
    rows, _ = slots(*records)
    jobs = {job for each in place_jobs(SITE, records, 0, print) for job in each.jobs}
    by_rack, by_job = Counter(), Counter()
    for job, rack, gpus in rows:
        by_rack[rack] += gpus
        by_job[job] += gpus

    assert by_rack == {"r1": 32, "r2": 32, "r3": 32}
    assert sorted(by_job.items()) == sorted((job.name, job.gpus) for job in jobs)
    assert rows == sorted(rows, key=lambda row: row[1])
    assert all(gpus > 0 for _, _, gpus in rows)
