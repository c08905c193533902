"""`replay --prometheus`, against a real Prometheus."""

import asyncio

import numpy as np
import pytest
from aiohttp import web

from tests.ingest.traces import NOON, save
from tests.servers.programs import HOST, free_ports
from tests.servers.prometheus import PASSWORD, USER, prometheus_with
from tests.support.outside import wattkeep, wattkeep_json
from wattkeep.services.monitor import serving

pytestmark = pytest.mark.servers

SCRAPES = 480
SPAN = "--start", NOON, "--end", "2026-03-17T14:00:00Z"
WATTS = np.random.default_rng(0).integers(200, 700, (3, SCRAPES))
DEAD = range(100, 160)
"""The scrapes that the last host misses."""


def samples():
    """Each host is scraped every 15 s at an offset of its own. The first falls on pages' edges."""
    return "".join(
        f'{name}{{Hostname="n{host}",gpu="0"}} {value} {NOON + 15 * i + 4.321 * host:.3f}\n'
        for name, values in [
            ("DCGM_FI_DEV_POWER_USAGE", WATTS),
            ("DCGM_FI_DEV_GPU_TEMP", WATTS // 10),
            ("host:power_watts:sum", WATTS),
        ]
        for host, series in enumerate(values)
        for i, value in enumerate(series)
        if host < 2 or i not in DEAD
    )


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    # It refuses the first page, and any that is longer than 8 minutes or so.
    with prometheus_with(
        tmp_path_factory.mktemp("open"), samples(), "--query.max-samples=100"
    ) as url:
        yield url


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    folder = tmp_path_factory.mktemp("secured")
    with prometheus_with(folder, samples(), secured=True) as url:
        yield url, folder / "ca.pem"


def figures(summary):
    alerts = [
        (each["rule"], each["subject"], each["start"], each["end"]) for each in summary["alerts"]
    ]
    given = {key: summary["input"][key] for key in ("readings", "devices", "start", "duration_s")}
    return summary["power"], summary["dimmer"], alerts, given


def test_history_gives_the_figures_of_the_same_samples_in_a_file(server, tmp_path):
    power = "".join(line for line in samples().splitlines(True) if "POWER_USAGE" in line)
    expected = wattkeep_json("replay", save(tmp_path, power, "same.prom"), cwd=tmp_path)

    found = wattkeep_json("replay", "--prometheus", server, *SPAN, cwd=tmp_path)

    assert figures(found) == figures(expected)
    assert (found["input"]["readings"], found["input"]["skipped"]) == (3 * SCRAPES - len(DEAD), 0)
    # Its last reading is at 12:24:53.6, and is held for 38 s. Prometheus would hold it for 5 min.
    (alert,) = found["alerts"]
    assert (alert["subject"], alert["start"][11:16]) == ("n2/gpu0", "12:25")


def test_a_selector_gives_its_samples_and_a_calculation_is_paged_past_11000_points(
    secured, tmp_path
):
    url, ca_file = secured
    login = "--user", USER, "--password-file", save(tmp_path, PASSWORD + "\n"), "--ca-file", ca_file
    replay = (
        "replay",
        "--prometheus",
        url,
        *login,
        "--start",
        NOON,
        "--end",
        NOON + 15 * (SCRAPES - 1),
    )
    first = 'DCGM_FI_DEV_POWER_USAGE{Hostname="n0"}'

    selected = wattkeep_json(*replay, "--query", first, cwd=tmp_path)
    doubled = wattkeep_json(*replay, "--query", f"2 * {first}", "--interval", "0.5s", cwd=tmp_path)

    assert selected["input"]["readings"] == SCRAPES
    assert selected["power"]["mean_w"] == pytest.approx(WATTS[0, :-1].mean())
    assert doubled["input"]["readings"] == 30 * (SCRAPES - 1) + 1 > 11_000
    assert doubled["power"]["mean_w"] == pytest.approx(2 * WATTS[0, :-1].mean())


def test_each_refusal_names_its_cause_and_no_secret(server, secured, tmp_path):
    url, ca_file = secured
    wrong = "--user", USER, "--password-file", save(tmp_path, "not-it\n")
    cases = {
        "is not trusted": (url, *SPAN),
        "refuses access (401)": (url, *SPAN, *wrong, "--ca-file", ca_file),
        "does not belong in the URL": (url.replace("//", "//reader:not-it@"), *SPAN),
        "refused the query": (server, *SPAN, "--query", "sum("),
        "has no sample of absent": (server, *SPAN, "--query", "absent"),
        "no metric that is known to be power": (
            server,
            "--start",
            "2020-01-01",
            "--end",
            "2020-01-02",
        ),
        "not as Prometheus does": (f"{server}/elsewhere", *SPAN),
        "cannot be reached": (f"http://{HOST}:{free_ports(1)[0]}", *SPAN),
        "--start": (server,),
    }
    for cause, flags in cases.items():
        done = wattkeep("replay", "--prometheus", *flags, cwd=tmp_path)
        assert done.returncode and cause in done.stderr and "not-it" not in done.stderr, done.stderr


async def test_a_token_goes_as_a_bearer_and_never_follows_a_redirect(tmp_path):
    seen = []

    async def redirect(request):
        seen.append((request.path, request.headers["Authorization"]))
        raise web.HTTPFound("/other")

    app = web.Application()
    app.router.add_get("/{path:.*}", redirect)
    async with serving(app, HOST, 0) as url:
        flags = "--prometheus", url, *SPAN, "--token-file", save(tmp_path, "t0ken\n")
        done = await asyncio.to_thread(wattkeep, "replay", *flags, cwd=tmp_path)

    assert "answered 302" in done.stderr
    assert seen == [("/api/v1/label/__name__/values", "Bearer t0ken")]
