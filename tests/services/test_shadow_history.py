"""A site's history spans starts in shadow and starts that enforce, and each answer knows which."""

import asyncio
import json

import pytest

from tests.support.halls import site_of
from tests.support.one_process import Plant, one_process
from tests.support.outside import wattkeep, wattkeep_json
from tests.support.virtual_clock import START_S, run_on_virtual_clock
from wattkeep.model.units import format_time

SITE = site_of("""
version: 2
name: row
platform: h100
devices:
  - {name: pdu, level: pdu, rating: 18kW}
  - {name: r1, level: rack, parent: pdu, gpus: 16, psus: 4, load: 8kW, hosts: "gpu[1-2]"}
""")
ENFORCED = False, True, False, False
"""For each start. They come every 200 s, and last 150 s."""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")

    async def overload(enforce):
        async with one_process(folder, SITE, Plant(SITE), enforce):
            await asyncio.sleep(150)

    for number, enforce in enumerate(ENFORCED):
        run_on_virtual_clock(overload(enforce), START_S + 200 * number)
    (folder / "site.yaml").write_text(json.dumps({"site": "row", "run": {"folder": "state"}}))
    return folder


def stretch(start_s, end_s):
    start, end = format_time(START_S + start_s), format_time(START_S + end_s)
    return "--config", "site.yaml", "--start", start, "--end", end


def words(*arguments, cwd):
    return " ".join(wattkeep(*arguments, cwd=cwd).stdout.split())


@pytest.mark.parametrize("source", [("state",), stretch(0, 800)], ids=["folder", "excerpt"])
@pytest.mark.parametrize(("number", "enforced"), list(enumerate(ENFORCED)))
def test_a_cap_was_applied_only_if_its_own_start_enforced(folder, source, number, enforced):
    (job,) = wattkeep_json("explain", "state", cwd=folder)["jobs"]
    at = format_time(START_S + 200 * number + 100)

    said = words("explain", *source, "--job", job["job"], "--at", at, cwd=folder)

    assert f"{job['job']} {'was' if enforced else 'would have been'} capped" in said
    later = f"from {format_time(START_S + 400)} to"
    assert f"to {format_time(START_S + 200)}, {later}" in said


@pytest.mark.parametrize(
    ("start_s", "end_s", "in_shadow", "in_part"),
    [
        (0, 150, True, False),
        (200, 350, False, False),
        (400, 750, True, False),
        (0, 350, False, True),
    ],
)
def test_savings_say_when_no_cap_was_applied(folder, start_s, end_s, in_shadow, in_part):
    savings = wattkeep_json("report", "savings", *stretch(start_s, end_s), cwd=folder)
    explained = wattkeep_json("explain", *stretch(start_s, end_s), cwd=folder)

    assert savings["shadow"] == explained["open_loop"] == in_shadow
    assert any("in shadow" in each for each in savings["unknowns"]) == in_part
