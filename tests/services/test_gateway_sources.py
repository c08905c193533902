import asyncio
import sys

import pytest
import yaml
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from tests.servers.programs import HOST
from tests.support.gateways import Lab
from wattkeep.model.errors import InputError
from wattkeep.schema.deployment.file import ScrapeConfig, load_deployment
from wattkeep.services.gateway import jobs as gateway_jobs
from wattkeep.services.gateway.jobs import JobSource
from wattkeep.services.gateway.scrape import scrape_forever
from wattkeep.system.tasks import until_first_ends

JOBS = "job,hosts,priority\ntrain,n1,5\n"


async def test_endpoints_that_hang_or_fail_delay_no_other_and_are_named_once(caplog):
    over, bodies = asyncio.Event(), []

    async def answer(request):
        if request.path == "/hangs":
            await over.wait()
            return web.Response(status=503)
        return web.Response(text="up 1", status=503 if request.path == "/fails" else 200)

    async def take(name, body):
        bodies.append((name.rpartition("/")[2], body))
        named = "/fails answered" in caplog.text and "/hangs did not" in caplog.text
        if len(bodies) >= 5 and named:
            over.set()

    async with RawTestServer(answer, host=HOST) as server, asyncio.timeout(60):
        urls = [f"http://{HOST}:{server.port}/{path}" for path in ("hangs", "fails?s3cret", "ok")]
        config = ScrapeConfig(urls=urls, interval_s=0.05, timeout_s=5)
        await until_first_ends(scrape_forever([config], take), over.wait())
    assert set(bodies) == {("ok", b"up 1")}
    assert caplog.text.count("/fails answered 503") == caplog.text.count("/hangs did not") == 1
    assert "s3cret" not in caplog.text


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
