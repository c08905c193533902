"""Jobs that share a host, with no labels on its GPUs' metrics."""

import numpy as np
import pytest

from tests.support.gateways import T0
from tests.support.live_site import LiveSite
from tests.support.runs import make_run
from wattkeep.agent.scope import Host
from wattkeep.agent.targets import Targets
from wattkeep.ingest.framing.gpu_jobs import JobList
from wattkeep.ingest.inventory.jobs import JobRecord
from wattkeep.model.messages.commands import CapCommand, JobAssignment
from wattkeep.model.messages.frames import Origin
from wattkeep.model.messages.results import JobPower, Table
from wattkeep.schema.settings import Settings
from wattkeep_sinks.views.explain.answers import explain_job, list_jobs
from wattkeep_sinks.views.explain.wording import sentences

SITE = """\
version: 1
name: lab
platform: h100
devices:
  - {name: main, level: msb, rating: 16kW, meter: false}
  - {name: r1, level: rack, parent: main, gpus: 24, psus: 0, load: 1kW, hosts: "gpu[01-03]"}
"""
HOSTS = "gpu01", "gpu02", "gpu03"
JOBS = [
    JobRecord("top", hosts={"gpu01": 4}, priority=100),
    JobRecord("other", hosts={"gpu01": 2}, priority=50),
    JobRecord("alone", hosts={"gpu02": 8}, priority=70),
]


def lines(draw_w, hosts=HOSTS):
    gpus = [f"gpu,host={host},gpu={gpu} power_w={draw_w}" for host in hosts for gpu in range(8)]
    return [f"meter,device=r1 power_w={1000 + 24 * draw_w}", *gpus]


@pytest.fixture
def site(tmp_path):
    site = LiveSite(tmp_path, SITE)
    site.intake.jobs = JobList(JOBS)
    return site


def written_w(site, host):
    """What the host's agent would write now."""
    frame = site.frames[-1]
    jobs = tuple(frame.placement.jobs[job].name for job in frame.placement.job)
    seats = JobAssignment(frame.tick, Origin.LIVE, 0, 0, ("r1",) * len(jobs), jobs, frame.members)
    host = Host(host, "r1", 8)
    targets = Targets(site.site, [host], Settings(), 0)
    targets.assign(seats, 20, 0)
    targets.obey(site.of_kind(CapCommand)[-1], 20, 0)
    return targets.target(host, 0, 1).limit_w


def as_run(site, folder):
    return make_run(folder, site.of_kind(Table), site.site)


def test_explain_tells_the_cap_that_the_host_was_given_and_whose_it_was(site, tmp_path):
    site.run(10, lines(400)).run(9, lines(640))
    assert site.caps["top"] == 700 > written_w(site, "gpu01")
    run, tick = as_run(site, tmp_path), site.frames[-1].tick - 1

    answer = explain_job(run, "top", tick)
    assert (answer["state"], answer["cap"]["cap_w"]) == ("capped", written_w(site, "gpu01"))
    assert answer["cap"]["taken_from"] == {"job": "unknown@r1", "rack": "r1"}
    assert "that of unknown@r1" in dict(sentences(answer))["Shared rack"]
    assert explain_job(run, "top", T0 + 5)["state"] == "uncapped"
    assert {job["job"]: job["cap_w"] or 700 for job in list_jobs(run, tick)["jobs"]} == {
        "top": written_w(site, "gpu01"),
        "other": written_w(site, "gpu01"),
        "unknown@r1": written_w(site, "gpu03"),
        "alone": written_w(site, "gpu02"),
    }


def test_a_job_stops_taking_anothers_cap_once_it_has_its_host_to_itself(site, tmp_path):
    site.run(10, lines(400)).run(9, lines(640))
    site.intake.jobs = JobList([JobRecord("top", hosts={"gpu01": 8}, priority=100), JOBS[2]])
    site.run(4, lines(600))
    assert site.caps["unknown@r1"] < written_w(site, "gpu01") == 700
    answer = explain_job(as_run(site, tmp_path), "top", site.frames[-1].tick - 1)
    assert answer["state"] == "uncapped"
    assert [stretch["end"] is not None for stretch in answer["stretches"]] == [True]


def test_a_shared_host_raises_an_alert_only_when_it_is_really_silent(site):
    assert site.run(60, lines(400)).firing == {}
    assert set(site.run(60, lines(400, HOSTS[1:])).firing) == {("sensor-missing", "r1")}


def test_a_draw_that_cannot_be_told_is_left_out(site):
    rollup = site.run(10, lines(400)).of_kind(JobPower)[-1]
    draw_w = dict(zip(rollup.job, rollup.draw_w, strict=True))
    assert draw_w["alone"] == 400
    assert np.isnan([draw_w["top"], draw_w["other"]]).all()
