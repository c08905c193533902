import json
import math
import re
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wattkeep.ingest.inventory.jobs import JobRecord, read_job_file, read_jobs
from wattkeep.model.errors import InputError

NEW_YEAR = 1_767_225_600  # 2026-01-01T00:00:00Z
SQUEUE = """\
Thu Jan  1 00:00:00 2026
             JOBID PARTITION     NAME     USER ST       TIME  NODES NODELIST(REASON)
        41_[3-9%2]       gpu    sweep      ann PD       0:00      1 (ReqNodeNotAvail, Reserved)
              41_2       gpu    sweep      ann  R      10:01      1 g3
                40       gpu  big run      bob  R 1-02:00:00      2 g[1-2]
                39       gpu   paused      bob  S       5:00      1 g4
"""
OURS = """\
JOBID|STATE|PARTITION|QOS|NODELIST|TRES_ALLOC|TRES_PER_NODE|NAME
7|RUNNING|gpu|high|g[1-2]|cpu=8,gres/gpu=5,gres/gpu:h100=5,gres/gpumem=80|N/A|a|"b
and more
8|RUNNING|cpu|normal|c1|cpu=8,mem=4G|N/A|compile
"""
SACCT = """\
JobID|JobName|State|NodeList|AllocTRES|Start|End
5|a|b|COMPLETED|g[1-2]|cpu=8,gres/gpu=16|2026-01-01T00:00:00|2026-01-01T01:00:00
5.batch|batch|COMPLETED|g1|cpu=4,gres/gpu=8|2026-01-01T00:00:00|2026-01-01T01:00:00
5.0|python|COMPLETED|g[1-2]|cpu=8,gres/gpu=16|2026-01-01T00:00:05|2026-01-01T01:00:00
6_1|sweep|RUNNING|g3|gres/gpu:a100=1,gres/gpu:h100=2|2026-01-01T00:30:00|Unknown
6_[2-9]|sweep|PENDING|None assigned||Unknown|Unknown
9|never|CANCELLED by 1000|None assigned||None|2026-01-01T00:10:00
"""
TABLE = """\
Job,Hosts,Racks,GPUs,Priority,Pre-training,Min cap (W),Start,End,Owner
train,"g[1,2]",,16,100,yes,400,2026-01-01 00:00,,ann
train,,r2,,100,yes,0.4 kW,2026-01-01 00:00,,ann
eval,g[3,4],,,,,,,1767229200,bob
"""


def places(text):
    return {job.name: dict(job.hosts) for job in read_jobs(text, "jobs")}


def test_plain_squeue_gives_the_running_jobs_with_whole_hosts():
    assert places(SQUEUE) == {"sweep#41_2": {"g3": None}, "big run#40": {"g1": None, "g2": None}}


def test_our_format_counts_gpus_once_and_takes_any_name():
    assert read_jobs(OURS, "squeue") == [
        JobRecord('a|"b#7', hosts={"g1": 3, "g2": 2}, queue=("high", "gpu"))
    ]


@pytest.mark.parametrize(
    ("per_node", "gpus"),
    [("gres/gpu:4", 4), ("gres:gpu:h100:2", 2), ("gpu:3", 3), ("gres/gpu", 1), ("N/A", None)],
)
def test_a_cluster_that_does_not_account_for_gpus_gives_them_by_node(per_node, gpus):
    text = f"{OURS.splitlines()[0]}\n7|RUNNING|gpu|high|g[1-2]|cpu=8|{per_node}|a\n"

    assert places(text) == {"a#7": {"g1": gpus, "g2": gpus}}


def reply(*jobs):
    running = {"job_state": ["RUNNING"], "name": "a", "nodes": "g1"}
    return json.dumps({"jobs": [running | {"job_id": i} | job for i, job in enumerate(jobs, 1)]})


@pytest.mark.parametrize(
    ("detail", "gpus", "indices"),
    [
        ("gpu:h100:3(IDX:0,3-4)", 3, (0, 3, 4)),
        ("gpu(IDX:6-7)", 2, (6, 7)),
        ("gpu:a100:1(IDX:0),gpu:h100:2(IDX:4-5)", 3, (0, 4, 5)),
        ("shard:3(IDX:1)", 1, (1,)),
        ("shard:h100:3(0/4,3/4)", 1, (1,)),
        ("gpu:h100(CNT:2)", 2, None),
        ("gpu:2(IDX:N/A)", 2, None),
        ("gpu:1g.10gb:7(IDX:0-6)", 1, None),
        ("gpu:nvidia_a100_3g.20gb:3(IDX:0-2),gpu:a100:1(IDX:3)", 3, None),
    ],
)
def test_each_nodes_devices_give_its_gpus_and_where_they_can_their_indices(detail, gpus, indices):
    (job,) = read_jobs(reply({"gres_detail": [detail]}), "squeue")

    assert (job.hosts, job.gpu_indices.get("g1")) == ({"g1": gpus}, indices)


def test_a_job_that_asks_for_no_gpu_has_none_where_slurm_hands_them_out():
    plain, with_gpu = {"gres_detail": []}, {"gres_detail": ["gpu:1(IDX:0)"]}

    assert places(reply(plain, with_gpu)) == {"a#2": {"g1": 1}}
    assert read_jobs(reply(plain), "squeue", has_gres=True) == []
    assert places(reply(plain)) == {"a#1": {"g1": None}}


def test_array_tasks_and_heterogeneous_jobs_have_one_name_live_and_in_history():
    def number(value):
        return {"set": value is not None, "infinite": False, "number": value or 0}

    unset = {"array_job_id": number(0), "array_task_id": number(None), "het_job_id": number(0)}
    live = reply(
        unset | {"array_job_id": number(9), "array_task_id": number(0), "tres_per_job": "gpu:1"},
        unset | {"het_job_id": number(2), "tres_per_task": "gres/gpu=2", "tasks": number(2)},
        unset | {"het_job_id": number(2), "tres_per_job": "gres/gpu:8", "nodes": "g2"},
    )
    history = "JobID|JobName|NodeList|AllocTRES\n9_0|a|g1|gres/gpu=1\n"
    history += "2+0|a|g1|gres/gpu=4\n2+1|a|g2|gres/gpu=8\n"

    assert places(live) == places(history) == {"a#9_0": {"g1": 1}, "a#2": {"g1": 4, "g2": 8}}
    assert [job.labels for job in read_jobs(live, "squeue")] == [("1",), ("3",)]


def test_slices_and_shards_take_the_gpus_that_they_lie_on():
    text = f"{OURS.splitlines()[0]}\n20|RUNNING|p|q|g1|gres/gpu=7,gres/gpu:1g.10gb=7|N/A|mig\n"
    text += "21|RUNNING|p|q|g[2-3]|cpu=4,gres/shard=4|gres/shard:2|shards\n"

    assert places(text) == {"mig#20": {"g1": 1}, "shards#21": {"g2": 1, "g3": 1}}


def test_a_name_with_a_line_break_and_a_separator_costs_no_other_job():
    text = f"{OURS.splitlines()[0]}\n6|RUNNING|p|q|g1|cpu=1|gpu:1|two\nlines|x\n"

    assert places(text + "7|RUNNING|p|q|g2|cpu=1|gpu:1|b\n").keys() == {"two#6", "b#7"}


def test_an_idle_cluster_has_no_jobs():
    assert read_jobs(OURS.splitlines()[0] + "\n", "squeue") == []


@pytest.mark.parametrize("ending", ["\n", "|\n", "\r\n"])
def test_sacct_counts_no_step_and_no_job_that_never_started(ending):
    jobs = read_jobs(SACCT.replace("\n", ending), "sacct")

    assert [(job.name, job.hosts, job.start, job.end) for job in jobs] == [
        ("a|b#5", {"g1": 8, "g2": 8}, NEW_YEAR, NEW_YEAR + 3600),
        ("sweep#6_1", {"g3": 3}, NEW_YEAR + 1800, math.inf),
    ]


def test_local_times_take_the_given_zone_even_across_the_repeated_hour():
    text = "JobID|NodeList|Start|End\n1|g1|2026-10-25T02:50:00|2026-10-25T02:10:00\n"
    paris = ZoneInfo("Europe/Paris")

    (job,) = read_jobs(text, "sacct", paris)

    assert job.end - job.start == 20 * 60
    assert read_jobs(SACCT, "sacct", paris)[0].start == NEW_YEAR - 3600


@pytest.mark.parametrize("state", ["RUNNING", ["RUNNING"]])
def test_squeue_json_is_read_in_old_and_new_versions(state):
    running = {"job_id": 7, "name": "a", "job_state": state, "nodes": "g[1-2]"}
    jobs = [running | {"tres_alloc_str": "gres/gpu=8"}, {"job_id": 8, "job_state": ["PENDING"]}]

    assert places(json.dumps({"jobs": jobs, "errors": []})) == {"a#7": {"g1": 4, "g2": 4}}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_plain_table_joins_the_rows_of_one_job(tmp_path, encoding):
    (tmp_path / "jobs.csv").write_text(f"Jobs, week 1\n\n{TABLE}", encoding)

    assert read_job_file(tmp_path / "jobs.csv") == [
        JobRecord("train", 100, True, 400, {"g1": 8, "g2": 8}, {"r2": None}, NEW_YEAR),
        JobRecord("eval", hosts={"g3": None, "g4": None}, end=NEW_YEAR + 3600, queue=("", "")),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", ":1: found no header"),
        ("squeue: error: Unable to contact slurm controller", ":1: found no header"),
        ('{"jobs": [], "errors": [{"description": "down"}]}', ": squeue failed: 'down'"),
        ('{"jobs": [', ": not a whole reply"),
        ("JobID|JobName|State\n1|a|RUNNING", ":1: no column lists nodes"),
        ("JobID  JobName  NodeList\n----- ------ ----", ":1: without --parsable2"),
        (SACCT[:-30], ":7: 4 cells stand under 7 columns"),
        (SQUEUE.replace("g[1-2]", "g[1-"), ":5: the brackets"),
        ("job,priority\na,1", ":1: no column gives the jobs' places"),
        ("job,hosts,priorty\na,g1,1", ':1: column "priorty" is unknown; did you mean "priority"'),
        (TABLE.replace("0.4 kW", "500"), ':3: "train" has other terms'),
        (TABLE.replace("1767229200", "01/02/26"), ':4: "01/02/26" could have the day or the month'),
        (
            "job,hosts,priority\na,g1,high\nb,,1",
            ':2: priority: "high" .*\njobs:3: "b" has no hosts',
        ),
    ],
)
def test_a_bad_list_is_refused_with_its_lines(text, message):
    with pytest.raises(InputError, match=f"jobs{message}"):
        read_jobs(text, "jobs")


@given(
    st.sampled_from([SQUEUE, OURS, SACCT, TABLE, ""]),
    st.lists(st.tuples(st.integers(0, 500), st.integers(0, 9), st.text('|,"[]-9 \n#') | st.text())),
)
def test_any_text_gives_jobs_or_a_message_that_names_the_source(text, edits):
    for at, length, new in edits:
        text = text[:at] + new + text[at + length :]
    try:
        jobs, message = read_jobs(text, "jobs"), "jobs: "
    except InputError as error:
        jobs, message = [], str(error)

    assert re.match(r"jobs(:\d+)?: ", message)
    assert all(job.name.isprintable() and (job.hosts or job.racks) for job in jobs)
