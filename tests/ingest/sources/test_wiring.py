from dataclasses import replace

import pytest

from tests.ingest.traces import NOON, save, table
from wattkeep.core.pipeline import Pipeline
from wattkeep.ingest.inventory.jobs import JobRecord
from wattkeep.ingest.sources.files.trace import read_trace
from wattkeep.model.errors import InputError
from wattkeep.model.messages.results import PowerRows
from wattkeep.model.topology.devices import Device, Level
from wattkeep.model.topology.site import Site
from wattkeep.model.topology.tree import build_tree

RACK = Device("r1", Level.RACK, ("msb",), load_w=500, metered=False, gpus=4, psus=1, max_cap_w=700)
TREE = build_tree([Device("msb", Level.MSB, metered=False), RACK])
SITE = Site("lab", TREE, hosts={"n1": "r1", "n2": "r1"})
GPUS = {"n1/0": 700, "n1/1": 600, "n2/0": 100, "n2/1": 50}


def replay(folder, watts, seconds=range(3), **options):
    rows = [(t, name, each) for t in seconds for name, each in watts.items()]
    with read_trace(save(folder, table(rows)), **{"site": SITE} | options) as trace:
        return [frame for _, (frame,) in trace.frames()], trace.describe()


def by_job(frame):
    names = [frame.placement.jobs[job].name for job in frame.placement.job]
    return dict(zip(names, frame.gpus.power.values.tolist(), strict=True))


def test_gpus_stand_in_for_a_rack_that_has_no_sensor_in_the_trace(tmp_path):
    frames, described = replay(tmp_path, GPUS)
    assert by_job(frames[0]) == {"unknown@r1": 1450}
    with read_trace(tmp_path / "power.csv", site=SITE) as trace:
        pipeline = Pipeline(trace.site, trace.settings)
        outputs = [each for tick, own in trace.frames() for each in pipeline.step(tick, own)]
    totals = [each for each in outputs if isinstance(each, PowerRows) and each.level[0] == "site"]
    assert [each.power_w[0] for each in totals] == [1950] * 3
    assert "estimate" in described["notes"][0]


def test_a_rack_with_a_sensor_keeps_it_beside_its_gpus(tmp_path):
    frames, described = replay(tmp_path, {"n1.example.org": 1300, "n2": 150, "r1/psu1": 0})
    assert by_job(frames[0]) == {"unknown@r1": 1450}
    assert frames[0].sensors.values[SITE.sensors.psu_power].tolist() == [0]
    assert not described["notes"]


def test_a_host_is_not_summed_with_its_own_gpus(tmp_path):
    frames, described = replay(tmp_path, GPUS | {"n1": 1800})
    assert by_job(frames[0]) == {"unknown@r1": 1450}
    assert described["input"]["skipped"] == 3


def test_a_job_draws_what_its_own_hosts_draw_while_it_runs(tmp_path):
    job = JobRecord("train", hosts={"n1": None}, start=NOON + 1, end=NOON + 2)
    frames, _ = replay(tmp_path, GPUS, jobs=[job])
    idle, busy = {"unknown@r1": 1450}, {"train": 1300, "unknown@r1": 150}
    assert list(map(by_job, frames)) == [idle, busy, idle]


def test_jobs_that_miss_the_trace_or_the_site_are_noted(tmp_path):
    job = JobRecord("train", hosts={"n9": None})
    assert any("n9" in note for note in replay(tmp_path, GPUS, jobs=[job])[1]["notes"])
    notes = replay(tmp_path, GPUS, jobs=[replace(job, start=NOON + 3600)])[1]["notes"]
    assert any("time zones" in note for note in notes)


def test_a_missing_gpu_is_unknown_power_and_not_zero(tmp_path):
    some = {name: watts for name, watts in GPUS.items() if name != "n2/1"}
    frames, _ = replay(tmp_path, some | {"r1/psu1": 2000})
    assert frames[0].gpus is None
    with pytest.raises(InputError, match="lacks some or all GPUs of n2"):
        replay(tmp_path, some)


def test_more_gpus_than_the_site_has_are_refused(tmp_path):
    with pytest.raises(InputError, match="one GPU more than the 4"):
        replay(tmp_path, GPUS | {"n1/2": 700})
