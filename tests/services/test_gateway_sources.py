import sys

import pytest
import yaml

from tests.support.gateways import Lab
from wattkeep.model.errors import InputError
from wattkeep.schema.deployment.loading import load_deployment
from wattkeep.services.gateway import jobs as gateway_jobs
from wattkeep.services.gateway.jobs import JobSource

JOBS = "job,hosts,priority\ntrain,n1,5\n"


def source(folder, **jobs):
    (folder / "d.yaml").write_text(yaml.safe_dump({"gateway": {"jobs": jobs}}))
    return JobSource(load_deployment(folder / "d.yaml"))


@pytest.mark.parametrize("jobs", [{"file": "jobs.csv"}, {"command": "cat jobs.csv"}])
async def test_a_failed_refresh_keeps_the_last_jobs_and_says_so(tmp_path, jobs):
    lab, listing, file = Lab(), source(tmp_path, **jobs), tmp_path / "jobs.csv"
    file.write_text(JOBS)
    await listing.start(lab.intake)
    file.unlink()
    await listing.refresh(lab.intake)
    lab.send("meter,device=msb power_w=1").at(3)
    assert "train" in lab.slots(0)
    assert "jobs.csv" in lab.conditions(0)["jobs-stale"]

    file.write_text(JOBS.replace("train", "next"))
    await listing.refresh(lab.intake)
    assert "next" in lab.at(4).slots(1)
    assert lab.conditions(1) == {}


async def test_a_command_that_hangs_is_ended(tmp_path, monkeypatch):
    monkeypatch.setattr(gateway_jobs, "_PATIENCE_S", 0.1)
    command = [sys.executable, "-c", "import signal; signal.pause()"]
    intake = Lab().intake
    await source(tmp_path, command=command, refresh_s=0.1).start(intake)
    assert "did not finish" in intake.jobs.trouble[0].summary


async def test_a_command_has_no_shell(tmp_path):
    intake = Lab().intake
    await source(tmp_path, command=["printf", "job,hosts\\n%s,n1\\n", "$HOME"]).start(intake)
    assert [record.name for record in intake.jobs.records] == ["$HOME"]


@pytest.mark.parametrize("jobs", [{"file": "none.csv"}, {"command": "./none"}])
async def test_a_missing_file_or_program_stops_the_start_at_its_line(tmp_path, jobs):
    with pytest.raises(InputError, match=r"d.yaml:3: .*none"):
        await source(tmp_path, **jobs).start(Lab().intake)
